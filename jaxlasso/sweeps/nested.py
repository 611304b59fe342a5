"""A spec as a plan. A piece is what `jaxlasso cv` runs for one table, model, scheme and seed."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import pandas as pd

from jaxlasso.core.errors import InputError
from jaxlasso.core.metrics import Metric
from jaxlasso.core.work import path_work
from jaxlasso.engine.settings import current
from jaxlasso.io import schemes, values
from jaxlasso.models.elastic_net import PenaltyPath
from jaxlasso.models.penalised import POINTS
from jaxlasso.selection.criteria import check_rule
from jaxlasso.selection.grids import check_axes
from jaxlasso.selection.inputs import as_model
from jaxlasso.selection.nested import nested_cv
from jaxlasso.selection.nested_result import NestedResult
from jaxlasso.sweeps.entries import within
from jaxlasso.sweeps.pieces import Paths
from jaxlasso.sweeps.sources import Source
from jaxlasso.sweeps.spec import Method, Spec

_USUAL_FOLDS = 8  # stands in for a scheme that is no plain number, in the size of a batch


class NestedPlan:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.cases = list(itertools.product(spec.sources, spec.methods, spec.schemes))
        self.shape = len(self.cases), len(spec.seeds)
        for method in [] if spec.only_opens else spec.methods:
            with within(f"The model '{method.name}'"):
                _check_usable(method, spec.sources)

    @property
    def description(self) -> dict[str, Any]:
        spec = self.spec
        models = {method.title: method.describe() for method in spec.methods}
        counted = list(spec.seeds) == list(range(len(spec.seeds)))
        return {
            "kind": "sweep",
            "data names": [source.name for source in spec.sources],
            "model names": list(models),
            "data": {source.name: source.describe() for source in spec.sources},
            "models": models,
            "splits": [scheme._asdict() for scheme in spec.schemes],
            "seeds": len(spec.seeds) if counted else spec.seeds,
            "detail": spec.detail,
        } | ({} if current().end_early else {"end_early": False})

    def labels(self, case: int, repeat: int) -> dict[str, Any]:
        source, method, scheme = self.cases[case]
        return {
            "data": source.name,
            "model": method.name,
            "grid": method.grid,
            **scheme._replace(outer="fixed" if source.has_own_folds else scheme.outer)._asdict(),
            "seed": self.spec.seeds[repeat],
        }

    def paths(self, case: int) -> Paths | None:
        source, method, scheme = self.cases[case]
        try:
            data = source.draw(self.spec.seeds[0])
            model = method.recipe.estimator(data, source.family)
        except InputError:  # each of its pieces will say so
            return None
        if not isinstance(model, PenaltyPath):
            return None
        outer, inner = (int(folds) if folds.isdecimal() else _USUAL_FOLDS for folds in (scheme.outer, scheme.inner))
        n, p = data.X.shape
        return Paths(path_work(n, p, POINTS).times(scheme.repeats * outer * inner), 8 * n * p)

    def compute(self, case: int, repeat: int, device: str) -> pd.DataFrame:
        (source, method, scheme), seed = self.cases[case], self.spec.seeds[repeat]
        data, recipe = source.draw(seed), method.recipe
        model = recipe.estimator(data, source.family, seed)
        outer = values.scheme(scheme.outer, "outer")
        arguments = recipe.arguments(data, seed, device)
        if data.groups is None:  # the source has looked for subjects already
            arguments["groups"] = "none"
        result = nested_cv(
            model,
            data.X,
            data.y,
            recipe.axes(model, seed),
            schemes.whole_table(outer, scheme.repeats, data, seed),
            schemes.splitter(values.scheme(scheme.inner, "inner"), seed),
            final=None,
            **arguments,
        )
        rows = _points if self.spec.detail == "points" else _folds
        frame = rows(result, source, as_model(model).certified)
        features = data.X.shape[1] - sum(name in getattr(data.X, "columns", ()) for name in data.summary.left_out)
        return frame.assign(n=data.X.shape[0], p=features, device=result.device, notes="\n".join(result.notes))


def _check_usable(method: Method, sources: list[Source]) -> None:
    """Refuse at once a model that suits none of the data. If it suits some, the other pieces fail."""
    check_rule(values.build(method.recipe.rule))
    errors = []
    for source in sources:
        try:
            estimator = method.recipe.estimator(source.draw(0), source.family)
            grid = method.recipe.axes(estimator)
            check_axes(model := as_model(estimator, grid), grid)
            Metric.named(model.make_loss(2), method.recipe.options.scoring)  # more classes have the same scores
            return
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _tally(tuning: Any, certified: bool) -> tuple[np.ndarray, np.ndarray]:
    """For each point, its fits in the inner folds, and those among them that missed their tolerance."""
    return tuning.solved.sum(axis=0), (~tuning.converged & ~tuning.diverged & certified).sum(axis=0)


def _folds(result: NestedResult, source: Source, certified: bool) -> pd.DataFrame:
    """One row for each outer fold: its choice and its scores.

    A fold's R² or AUC can be undefined, and their mean over small folds is biased, so each row has the piece's too.
    """
    frame = result.to_frame()
    extra: dict[str, Any] = {f"pooled_{name}": score for name, score in result.pooled.items()}
    extra |= {f"baseline_{name}": score for name, score in result.baseline.items()}
    if hasattr(result.fold_models[0], "coef_"):
        slopes = [model.coef_ for model in result.fold_models]
        extra["selected"] = [int(np.atleast_2d(coef).any(axis=0).sum()) for coef in slopes]
        extra |= source.errors(slopes)
    fits, unconverged = np.array([np.sum(_tally(own, certified), axis=1) for own in result.tunings]).T
    missed = [certified and not np.all(getattr(model, "converged_", True)) for model in result.fold_models]
    extra["train_rows"] = [len(train) for train, _ in result.splits]
    return frame.assign(**extra, fits=fits + 1, unconverged=unconverged + missed)


def _points(result: NestedResult, source: Source, certified: bool) -> pd.DataFrame:
    """One row for each outer fold and grid point: its inner loss."""
    frames = []
    for fold, tuning in enumerate(result.tunings, 1):
        frame = tuning.to_frame().drop(columns="converged").rename(columns={"mean_loss": "inner_loss"})
        fits, unconverged = (counts[frame.index] for counts in _tally(tuning, certified))
        frame.insert(0, "fold", fold)
        train_rows = len(result.splits[fold - 1][0])
        frames.append(frame.assign(train_rows=train_rows, fits=fits, unconverged=unconverged)[fits > 0])
    return pd.concat(frames, ignore_index=True)
