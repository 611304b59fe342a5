"""`compare`: score several models on the same splits, and test their differences."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Grid
from jaxlasso.core.metrics import HIGHER_IS_BETTER, Metric
from jaxlasso.selection import display, paired
from jaxlasso.selection.blocked import Blocked3x2, FiveByTwo
from jaxlasso.selection.inputs import as_model, check_data, check_groups, check_weight
from jaxlasso.selection.nested import nested_cv
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.solving import solve
from jaxlasso.selection.splits import as_lanes, make_splits, reusable

_ROUNDING = 1e-10  # scores this close, relative to their size, are equal


class Comparison(display.Printable):
    """Each model's score on each split, and a test for each pair of models.

    scores: for each model's name, an array over the splits.
    tests: one dict for each test and pair. `difference` is the first model's mean score minus the second's,
        `p_value` is two-sided, and `p_adjusted` allows for the number of pairs by Holm's method.
    best: the model with the best mean score, whether or not a test sets it apart.
    """

    def __init__(self, scores: dict[str, np.ndarray], cv: Any, lanes: Lanes, scoring: str, device: str) -> None:
        self.scores, self.scoring, self.device = scores, scoring, device
        self.summary = {name: {"mean": own.mean(), "sd": own.std(ddof=1)} for name, own in scores.items()}
        self.best = (max if scoring in HIGHER_IS_BETTER else min)(scores, key=lambda name: scores[name].mean())
        pairs = list(itertools.combinations(scores, 2))
        differences = [_differences(scores[first], scores[second]) for first, second in pairs]
        self.tests: list[dict[str, Any]] = []
        for outcomes in zip(*(_tests(own, cv, lanes) for own in differences), strict=True):
            adjusted = paired.holm(np.array([outcome.p_value for outcome in outcomes]))
            self.tests += [
                {"first": a, "second": b, "difference": own.mean(), **outcome._asdict(), "p_adjusted": p_value}
                for (a, b), own, outcome, p_value in zip(pairs, differences, outcomes, adjusted, strict=True)
            ]

    def to_frame(self) -> Any:
        """One row for each test and pair."""
        import pandas as pd

        return pd.DataFrame(self.tests)

    def to_dict(self) -> dict[str, Any]:
        return self._export("device scoring scores summary best tests")

    def __str__(self) -> str:
        tests = display.by_column(self.tests)
        tests["df"] = [", ".join(map(str, df)) for df in tests["df"]]
        parts = [
            f"Comparison by {self.scoring} over {len(self.scores[self.best])} splits, on {self.device}",
            display.table({"model": list(self.summary), **display.by_column(list(self.summary.values()))}),
            display.table(tests),
        ]
        return "\n\n".join(parts)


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
    y = y if y is None else np.ravel(y)
    plain = {name: as_model(m._untuned() if _tunes_itself(m) else m) for name, m in named.items()}
    if len({model.outcome == "class" for model in plain.values()}) > 1:
        raise InputError("Classifiers and regressors cannot be compared with each other.")
    tables = {name: check_data(model, X, y, offset, device, groups) for name, model in plain.items()}
    data = next(iter(tables.values()))
    if len({own.family for own in tables.values()}) > 1:
        scoring = scoring or "mse"  # counts beside numbers: they have no deviance in common
    metrics = {name: Metric.named(own.family, scoring) for name, own in tables.items()}
    weight, groups = check_weight(sample_weight, len(data.X)), check_groups(groups, len(data.X))
    cv = Blocked3x2(seed) if cv is None else reusable(cv)
    splits = make_splits(cv, "cv", data, 0, np.arange(len(data.X)), groups, seed)
    if len(splits) < 2:
        raise InputError("cv gives one split, and a test needs at least two.")
    lanes, scores = as_lanes(splits, weight, np.zeros(len(splits), int)), {}
    for name, model in named.items():
        scoring = metrics[name].name
        if _tunes_itself(model):  # all of its tunings are then one set of lanes, and groups reach them
            own = (model._grid(), splits, model.cv, model.rule, None, groups, weight, model.random_state)
            result = nested_cv(model._untuned(), X, y, *own, scoring=model.scoring, offset=offset, device=device)
            scores[name] = result.scores[scoring]
        else:
            scores[name] = _scores(name, plain[name], tables[name], lanes, metrics[name])
        if not (defined := np.isfinite(scores[name])).all():
            raise InputError(
                f"The {scoring} of {name} is undefined on split {defined.argmin() + 1}. "
                "Use larger test sets or another scoring."
            )
    return Comparison(scores, cv, lanes, str(scoring), data.device)


def _tunes_itself(model: Any) -> bool:
    return hasattr(model, "_untuned") and not isinstance(model, type)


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


def _tests(differences: np.ndarray, cv: Any, lanes: Lanes) -> list[paired.Outcome]:
    if isinstance(cv, Blocked3x2):
        return [paired.blocked_3x2_t(differences)]
    if isinstance(cv, FiveByTwo):
        return [paired.five_by_two_f(differences), paired.five_by_two_t(differences)]
    assert lanes.test is not None
    return [paired.corrected_t(differences, lanes.test.sum() / lanes.train.sum())]
