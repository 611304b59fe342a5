"""`compare`: score several models on the same splits, and test their differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import HIGHER_IS_BETTER, Metric
from jaxlasso.selection import display, paired
from jaxlasso.selection.balance import lacks_a_class
from jaxlasso.selection.blocked import Blocked3x2, FiveByTwo
from jaxlasso.selection.criteria import check_rule
from jaxlasso.selection.fold_loss import lane_weights
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.nested import run_nested
from jaxlasso.selection.plans import Planner, in_time_order, tuning_scheme
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.solving import solve
from jaxlasso.selection.splits import Split, as_lanes, check_seed, reusable
from jaxlasso.selection.target_copy import refuse_target_copy
from jaxlasso.selection.tuning import FOLDS

_ROUNDING = 1e-10  # scores this close, relative to their size, are equal


class Comparison(display.Printable):
    """Each model's score on each split, and a test for each pair of models.

    scores: for each model's name, an array over the splits.
    tests: one dict for each test and pair. `difference` is the first model's mean score minus the second's,
        `p_value` is two-sided, and `p_adjusted` allows for the number of pairs by Holm's method.
    best: the model with the best mean score, whether or not a test sets it apart.
    """

    def __init__(self, scores: dict[str, np.ndarray], cv: object, lanes: Lanes, metric: Metric, data: Data) -> None:
        self.scores, self.scoring, self.device, self.notes = scores, metric.name, data.ran_on, data.notes
        # The tests on halves are defined for equal weights, which halves nearly have.
        weight = np.ones(lanes.size) if isinstance(cv, Blocked3x2 | FiveByTwo) else lane_weights(metric, data, lanes)
        self.summary = {
            name: dict(zip(("mean", "sd"), paired.mean_and_sd(own, weight), strict=True))
            for name, own in scores.items()
        }
        self.best = (max if metric.name in HIGHER_IS_BETTER else min)(scores, key=lambda k: self.summary[k]["mean"])
        pairs = list(itertools.combinations(scores, 2))
        differences = [_differences(scores[first], scores[second]) for first, second in pairs]
        means = [np.average(own, weights=weight) for own in differences]
        self.tests: list[dict[str, Any]] = []
        for outcomes in zip(*(_tests(own, weight, cv, lanes) for own in differences), strict=True):
            adjusted = paired.holm(np.array([outcome.p_value for outcome in outcomes]))
            self.tests += [
                {"first": a, "second": b, "difference": mean, **outcome._asdict(), "p_adjusted": p_value}
                for (a, b), mean, outcome, p_value in zip(pairs, means, outcomes, adjusted, strict=True)
            ]

    def to_frame(self) -> Any:
        """One row for each test and pair."""
        import pandas as pd

        return pd.DataFrame(self.tests)

    def to_dict(self) -> dict[str, Any]:
        return self._export("device scoring scores summary best tests notes")

    def __str__(self) -> str:
        tests = display.by_column(self.tests)
        tests["df"] = [", ".join(map(str, df)) for df in tests["df"]]
        parts = [
            f"Comparison by {self.scoring} over {len(self.scores[self.best])} splits, on {self.device}",
            display.table({"model": list(self.summary), **display.by_column(list(self.summary.values()))}),
            display.table(tests),
        ]
        return "\n\n".join(parts) + display.notes(self.notes)


def compare(
    models: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    *,
    scoring: str | None = None,
    offset: Any = None,
    device: str = "auto",
) -> Comparison:
    """Fit each model on the same splits, and test each pair for a difference in score.

    models: a dict by name, or a list, of our models or any scikit-learn estimators. Each is fitted with the
        parameters that it has. One wrapped in `Tuned`, or a `LassoCV`, is tuned again inside every split.
    cv: decides the test. `Blocked3x2(seed)`, the default, gives the blocked 3×2 t test, and `FiveByTwo()` the
        5×2 F and t tests. Any other splits give Nadeau and Bengio's corrected t test.
    """
    named = _by_name(models)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        raise InputError(f"compare takes one response, but y has shape {np.shape(y)}.")
    plain = {name: as_model(m._untuned(), m._grid()) if _tunes_itself(m) else as_model(m) for name, m in named.items()}
    if len({model.has_classes for model in plain.values()}) > 1:
        raise InputError("Classifiers and regressors cannot be compared with each other.")
    checked = {name: check_folded(model, X, y, groups, sample_weight, offset, device) for name, model in plain.items()}
    data, weight = next(iter(checked.values()))
    refuse_target_copy(data)
    if len({own.loss for own, _ in checked.values()}) > 1:
        scoring = scoring or "mse"  # counts beside numbers: they have no deviance in common
    metrics = {name: Metric.named(own.loss, scoring) for name, (own, _) in checked.items()}
    metric, seed = next(iter(metrics.values())), check_seed(seed)
    cv = reusable(cv, Blocked3x2(seed))
    splits = Planner(data, weight, seed, metric.name).splits(cv, "cv", 0, np.arange(len(data.X)), all_scores=False)
    if len(splits) < 2:
        raise InputError("cv gives one split, and a test needs at least two.")
    lanes, scores = as_lanes(splits, weight, np.zeros(len(splits), int)), {}
    for name, model in named.items():
        own = replace(in_time_order(checked[name][0], splits), spare_card=data.spare_card)
        if _tunes_itself(model):
            scores[name] = _tuned_scores(model, plain[name], own, weight, splits)[metric.name]
        else:
            scores[name] = _scores(name, plain[name], own, lanes, metrics[name])
        defined = np.isfinite(scores[name])
        if metric.name == "balanced_accuracy":
            defined &= ~lacks_a_class(splits, data.y[0], weight)
        if not defined.all():
            raise InputError(
                f"The {metric.name} of {name} is undefined on split {defined.argmin() + 1}. "
                "Use larger test sets or another scoring."
            )
    return Comparison(scores, cv, lanes, metric, data)


def _tunes_itself(model: object) -> bool:
    return hasattr(model, "_untuned") and not isinstance(model, type)


def _tuned_scores(
    tuned: Any, model: Model, data: Data, weight: np.ndarray, splits: list[Split]
) -> dict[str, np.ndarray]:
    """All of its tunings are one set of lanes, and groups reach them."""
    rule, metric = check_rule(tuned.rule), Metric.named(data.loss, tuned.scoring)
    inner = tuning_scheme(tuned.cv, FOLDS, rule)
    plan = Planner(data, weight, check_seed(tuned.random_state), metric.name).inside(splits, inner, None, 0)
    return run_nested(model, data, weight, [plan], check_axes(model, tuned._grid()), rule, None, metric)[0].scores


def _by_name(models: Any) -> dict[str, Any]:
    if not isinstance(models, Mapping | list | tuple) or len(models) < 2:
        raise InputError("models must be a list or a dict of two or more estimators.")
    if isinstance(models, Mapping):
        names, models = [str(name) for name in models], list(models.values())
    else:
        names = [type(model).__name__ for model in models]
    unique = [name if names.count(name) == 1 else f"{name} {i}" for i, name in enumerate(names, 1)]
    return dict(zip(unique, models, strict=True))


def _scores(name: str, model: Model, data: Data, lanes: Lanes, metric: Metric) -> np.ndarray:
    model.check({})
    fits = solve(model, data, lanes, Grid.product({}, lanes.size), metric, keep=False)
    if (diverged := fits.status[:, 0] == Status.DIVERGED).any():
        raise InputError(f"{name} diverged on split {diverged.argmax() + 1}.")
    if model.certified and (fits.status == Status.UNFINISHED).any():
        message = f"{name} did not converge to its tolerance on every split. A larger max_iter may help."
        warnings.warn(message, JaxlassoWarning, 3)
    loss = fits.measures["loss"][:, 0]
    return np.asarray(1 - loss if metric.name in HIGHER_IS_BETTER else loss)


def _differences(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.where(np.isclose(first, second, rtol=_ROUNDING, atol=0), 0, first - second)


def _tests(differences: np.ndarray, weight: np.ndarray, cv: object, lanes: Lanes) -> list[paired.Outcome]:
    if isinstance(cv, Blocked3x2):
        return [paired.blocked_3x2_t(differences)]
    if isinstance(cv, FiveByTwo):
        return [paired.five_by_two_f(differences), paired.five_by_two_t(differences)]
    assert lanes.test is not None
    return [paired.corrected_t(differences, weight, lanes.test.sum() / lanes.train.sum())]
