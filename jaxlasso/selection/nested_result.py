"""The result of a nested cross-validation."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jaxlasso.core.fits import Status
from jaxlasso.core.grid import Params
from jaxlasso.core.metrics import Metric
from jaxlasso.core.null import null_level
from jaxlasso.selection import display, notes
from jaxlasso.selection.coefficient_path import CoefficientPath, column_sd, path_through
from jaxlasso.selection.criteria import Criterion, Rule
from jaxlasso.selection.out_of_fold import OutOfFold
from jaxlasso.selection.search import Refit, Search
from jaxlasso.selection.splits import Split
from jaxlasso.selection.tuning import Tuning


class NestedResult(display.Printable):
    """Scores of the outer folds, the choice made in each, and the final model.

    scores: for each score, its value in each outer fold.
    pooled: each score over all out-of-fold predictions together, AUC counting the pairs within each fold. This is
        the estimate to report.
    baseline: the same for the model with no features, fitted on each fold's training rows.
    predictions: out of fold, in the rows' order; averaged over repeats, and NaN for a row never tested.
        For classes they are probabilities.
    solved, inner_loss, converged, diverged, gap: (outer, inner, points). Past the end of a fold's grid, where `solved`
        is false, the numbers are NaN and no fit has failed to converge.
    """

    seed: int | None = None
    stratified = True  # False where the outer folds were given

    def __init__(
        self,
        found: Search,
        tasks: np.ndarray,
        best: np.ndarray,
        refits: list[Refit],
        splits: list[Split],
        weight: np.ndarray,
        rule: Rule,
        final: str | None,
        metric: Metric,
    ) -> None:
        self._found, self._tasks, self._best, self._refits = found, tasks, best, refits
        self._rule, self._metric = rule, metric
        data, outer = found.data, tasks[: len(splits)]
        self.device, self.family, self.classes = data.ran_on, data.family, data.classes
        self.rule, self.final, self.splits = str(rule), final, splits
        self.scoring = self.rule if isinstance(rule, Criterion) else metric.name
        self.y, self.sample_weight = data.y[found.row_sets.response[tasks[0]]], weight
        self.best_index = best[: len(splits)]
        self.best_params = [found.grid.point(task, point) for task, point in zip(outer, best, strict=False)]
        self.final_params = found.grid.point(tasks[-1], best[-1]) if final else None
        solved = (found.status[outer] != Status.ABSENT).any(axis=0)
        own = (outer, slice(solved.any(axis=1).sum()), slice(np.flatnonzero(solved.any(axis=0))[-1] + 1))
        self.inner_loss = found.loss[own]
        self.gap = found.measures["gap"][own] if "gap" in found.measures else None
        self.solved = found.status[own] != Status.ABSENT
        self.converged = (found.status[own] == Status.CONVERGED) | ~self.solved
        self.diverged = (found.status[own] == Status.DIVERGED) | found.refit_diverged[outer, None, own[2]]
        self.bound = found.bound
        # Predicted now: X belongs to the caller, who may change it later.
        etas = [refit.predict(data, test) for refit, (_, test) in zip(refits, splits, strict=False)]
        self.out_of_fold = OutOfFold(data.loss, self.y, weight, splits, etas)

    @cached_property
    def scores(self) -> dict[str, np.ndarray]:
        return self.out_of_fold.by_fold()

    @cached_property
    def pooled(self) -> dict[str, float]:
        return self.out_of_fold.pooled()

    @cached_property
    def baseline(self) -> dict[str, float]:
        data, lanes = self._found.data, self._found.row_sets.take(self._tasks[: len(self.splits)])
        own = getattr(self._found.model, "fit_intercept", True)
        has_intercept = np.array([[point.get("fit_intercept", own)] for point in self.best_params])
        levels = np.where(has_intercept, null_level(data, lanes), 0)
        etas = [data.offset_at(test)[:, None] + level for level, (_, test) in zip(levels, self.splits, strict=True)]
        return replace(self.out_of_fold, etas=[eta if eta.shape[1] > 1 else eta[:, 0] for eta in etas]).pooled()

    @cached_property
    def summary(self) -> dict[str, dict[str, float]]:
        """Each score's mean and sd (divisor K − 1) over the outer folds in which it is defined."""
        defined = {name: values[~np.isnan(values)] for name, values in self.scores.items()}
        return {
            name: {
                "mean": float(values.mean()) if len(values) else np.nan,
                "sd": float(values.std(ddof=1)) if len(values) > 1 else np.nan,
            }
            for name, values in defined.items()
        }

    @cached_property
    def predictions(self) -> np.ndarray:
        means, rows = self._metric.loss.mean(self.out_of_fold.eta), self.out_of_fold.rows
        total = np.zeros((len(self.y), *means.shape[1:]))
        np.add.at(total, rows, means)
        times = np.bincount(rows, minlength=len(self.y))
        return np.asarray((total.T / np.where(times, times, np.nan)).T)

    @cached_property
    def fold_predictions(self) -> list[np.ndarray]:
        """Each outer fold's predictions of its test rows."""
        return [self._metric.loss.mean(eta) for eta in self.out_of_fold.etas]

    @property
    def row_labels(self) -> np.ndarray:
        """The index of a data frame X, and otherwise each row's position."""
        index = getattr(self._found.data.source, "index", None)
        return np.asarray(index.to_flat_index() if hasattr(index, "to_flat_index") else range(len(self.y)))  # type: ignore[union-attr]

    @cached_property
    def feature_sd(self) -> np.ndarray:
        return column_sd(self._found.data.X, self.sample_weight)

    @cached_property
    def path(self) -> CoefficientPath | None:
        """The final linear model's coefficients along its penalty, through the chosen point."""
        return path_through(self._found, self._tasks[-1], int(self._best[-1]), self.final_model)

    @cached_property
    def params(self) -> list[list[Params]]:
        return [self._found.grid.params(task) for task in self._tasks[: len(self.splits)]]

    @property
    def feature_names(self) -> list[str]:
        return self._found.data.columns.encoded_names()

    @cached_property
    def tunings(self) -> list[Tuning]:
        """The tuning inside each outer fold."""
        return [self._tuning(i) for i in range(len(self.splits))]

    @cached_property
    def final_tuning(self) -> Tuning | None:
        """The tuning on all rows, where `final` is "tune"."""
        return self._tuning(-1) if self.final == "tune" else None

    @cached_property
    def fold_models(self) -> list[Any]:
        return [tuning.model for tuning in self.tunings]

    @cached_property
    def final_model(self) -> Any:
        if self.final_params is None:
            return None
        return self._found.model.fitted(self._found.data, self.final_params, self._refits[-1].state())

    @cached_property
    def beats_mean(self) -> bool:
        """Whether the pooled loss is under that of each fold's training mean."""
        loss = Metric.named(self._metric.loss, None).name
        return self.pooled[loss] < (1 - 1e-9) * self.baseline[loss]

    @cached_property
    def notes(self) -> list[str]:
        tuned = slice(len(self.splits) + (self.final == "tune"))
        lost = "The model loses to predicting the mean: on new rows it does no better than ignoring every feature."
        weak = "The pooled R² is negative: the model beats the training mean, but loses to the tested rows' own mean."
        verdict = [weak] * (self.pooled.get("r2", 0) < 0) if self.beats_mean else [lost]
        choices = notes.describe_choices(self._found, self._tasks[tuned], self._best[tuned], self._refits)
        return verdict + self._lean() + choices + notes.of_fits(self.final_model, self.fold_models)

    def _lean(self) -> list[str]:
        """A test set, or folds that run forward in time, may truly hold other classes than their training rows."""
        data, rows = self._found.data, self.out_of_fold.rows
        is_cross_validation = len(self.splits) > 1 and data.time_gap is None
        if self.classes is None or self.stratified or not is_cross_validation or data.offset is not None:
            return []
        return notes.of_baseline(self.baseline["accuracy"], self.y[rows], self.sample_weight[rows])

    def _tuning(self, i: int) -> Tuning:
        return Tuning(self._found, self._tasks[i], int(self._best[i]), self._refits[i], self._rule, self._metric)

    def _table(self) -> dict[str, Any]:
        mean = self._found.mean_and_error[0]
        return {
            "fold": np.arange(1, len(self.splits) + 1),
            "rows": [len(test) for _, test in self.splits],
            **display.by_column(display.readable(self.best_params, self._found.grid.params(self._tasks[0]))),
            "inner_loss": mean[self._tasks[: len(self.splits)], self.best_index],
            **self.scores,
        }

    def headline(self) -> dict[str, Any]:
        return {name: self.pooled[name] for name in self._metric.loss.headline}

    def to_frame(self) -> Any:
        """One row for each outer fold."""
        import pandas as pd

        return pd.DataFrame(self._table())

    def to_dict(self) -> dict[str, Any]:
        return self._export(
            "device family classes rule scoring final pooled baseline beats_mean scores summary best_params "
            "final_params final_model feature_names predictions params inner_loss converged diverged bound notes"
        )

    def __str__(self) -> str:
        model = getattr(self._found.model, "estimator", self._found.model)
        summary: dict[str, list[Any]] = {
            "score": list(self.scores),
            "pooled": list(self.pooled.values()),
            "fold mean": [entry["mean"] for entry in self.summary.values()],
            "fold sd": [entry["sd"] for entry in self.summary.values()],
            "predict the mean": list(self.baseline.values()),
        }
        headline = ", ".join(f"{display.SCORE_LABELS.get(k, k)} {display.cell(v)}" for k, v in self.headline().items())
        parts = [
            f"Nested CV of {type(model).__name__}: {len(self.splits)} outer folds, rule {self.rule}, on {self.device}",
            display.table(self._table()),
            display.table(summary),
            f"Pooled out-of-fold {headline}",
        ]
        if self.final_params is not None:
            how = "tuned on all rows" if self.final == "tune" else "the point chosen most often"
            parts += [f"Final model ({how}): {display.settings(self.final_params)}"]
            parts += [display.effects_table(self.final_model)]
        return "\n\n".join(filter(None, [*parts, "\n".join(f"Note: {note}" for note in self.notes)]))
