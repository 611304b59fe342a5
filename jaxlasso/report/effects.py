"""The coefficients or importances of a final model and of the outer folds' models: their plots and tables."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from jaxlasso.report import feature_plots, style
from jaxlasso.report.feature_plots import MOST_FEATURES, MOST_PATHS, PER_SD
from jaxlasso.report.view import Plot, Table, View
from jaxlasso.selection.display import log_odds


@dataclass(frozen=True)
class Effects:
    """With more than two classes, a feature has one entry for each class."""

    final: Any  # a fitted model, or None
    folds: list[Any]
    sd: np.ndarray

    @property
    def _any(self) -> Any:
        return self.folds[0] if self.final is None else self.final

    @cached_property
    def _known(self) -> bool:
        """Whether every model has X's columns as its features. One that reads X itself need not."""
        names = [getattr(model, "encoded_names_", []) for model in [*self.folds, self._any]]
        return all(own == names[0] and len(own) == len(self.sd) for own in names)

    @cached_property
    def _linear(self) -> bool:
        return hasattr(self._any, "coef_")

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self._any.encoded_names_, object)

    @cached_property
    def _values(self) -> np.ndarray:
        """(models, classes or 1, features): the folds', then the final one."""
        models = [*self.folds, *([] if self.final is None else [self.final])]
        return np.array([np.atleast_2d(m.coef_ if self._linear else m.feature_importances_) for m in models])

    @cached_property
    def _scaled(self) -> np.ndarray:
        return self._values * self.sd if self._linear else self._values

    @cached_property
    def _used(self) -> np.ndarray:
        return np.asarray(self._values.any(axis=1))

    @cached_property
    def _share(self) -> np.ndarray:
        return np.asarray(self._used[: len(self.folds)].mean(axis=0))

    def add_to(self, view: View) -> None:
        if not self._known:
            return
        kind = "coefficients" if self._linear else "importances"
        size = np.abs(self._scaled if self.final is None else self._scaled[-1:]).mean(axis=0).ravel()
        ranked = np.argsort(-size, kind="stable")[: np.count_nonzero(size)]
        view.tables[kind] = self._frame
        if len(ranked):
            view.plots[kind] = self._sizes_plot(kind, ranked)
            if self.final is not None:
                meaning = log_odds(self.final) and f", as {log_odds(self.final)}"
                view.shown[f"The final model's {kind}{meaning}, largest first"] = self._final_table(ranked)
        if self.folds:
            view.tables["selection"] = self._selection_frame
            if self._share.any():
                view.plots["selection"] = self._selection_plot()

    def count(self) -> tuple[int, int] | None:
        """How many features the final model uses, and how many there are."""
        return (int(self._used[-1].sum()), len(self._names)) if self.final is not None and self._known else None

    def _entry_names(self, entries: np.ndarray) -> list[str]:
        k, j = np.divmod(entries, len(self._names))
        if self._values.shape[1] == 1:
            return list(self._names[j])
        return [f"{name} ({c})" for name, c in zip(self._names[j], self._any.classes_[k], strict=True)]

    def _sizes_plot(self, kind: str, ranked: np.ndarray) -> Plot:
        shown = ranked[:MOST_FEATURES]
        values = self._scaled.reshape(len(self._scaled), -1)[:, shown]
        unit = PER_SD if self._linear else "share of the gain"
        final, folds = (
            None if self.final is None else values[-1],
            values[: len(self.folds)] if self.folds else None,
        )
        draw = partial(feature_plots.sizes, names=self._entry_names(shown), final=final, folds=folds, unit=unit)
        caption = f"The largest {len(shown)} of the {len(ranked):,} that are not zero. " * (len(shown) < len(ranked))
        caption += log_odds(self._any) and f"In {log_odds(self._any)}. "
        caption += "Dots far apart mean that the value depends on which rows were used." * bool(self.folds)
        return Plot(kind.capitalize(), caption, draw, style.rows_height(len(shown)))

    def _final_table(self, ranked: np.ndarray) -> Table:
        table: dict[str, list[object]] = {"feature": list(self._entry_names(ranked))}
        table["coefficient" if self._linear else "importance"] = list(self._values[-1].ravel()[ranked])
        if self._linear:
            table["× sd"] = list(self._scaled[-1].ravel()[ranked])
        if self.folds:
            table["share of folds"] = list(self._share[ranked % len(self._names)])
        if not self._linear:
            return table
        intercepts = np.ravel(self.final.intercept_)
        whose = [""] if len(intercepts) == 1 else [f" ({name})" for name in self.final.classes_]
        first = {"feature": [f"(intercept){own}" for own in whose], "coefficient": list(intercepts)}
        return {name: [*first.get(name, [np.nan] * len(intercepts)), *values] for name, values in table.items()}

    def _by_share(self) -> np.ndarray:
        return np.lexsort((-np.abs(self._scaled).mean(axis=(0, 1)), -self._share))

    def _selection_plot(self) -> Plot:
        ever = np.count_nonzero(self._share)
        shown = self._by_share()[: min(ever, MOST_FEATURES)]
        draw = partial(
            feature_plots.frequencies,
            names=self._names[shown],
            share=self._share[shown],
            marked=self._used[-1, shown] | (self.final is None),
            meanings=("chosen" if self.final is None else "in the final model", "not in it"),
            unit=f"share of the {len(self.folds)} outer folds",
        )
        caption = (
            f"Of {len(self._names):,} features, {ever:,} were chosen in at least one fold and "
            f"{(self._share == 1).sum():,} in all. "
            "Folds share most of their rows, so this overstates stability."
        )
        is_telling = bool(((self._share > 0) & (self._share < 1)).any())
        return Plot("How often each feature was chosen", caption, draw, style.rows_height(len(shown)), is_telling)

    def _frame(self) -> Any:
        """Entries that are not zero, model by model. The intercept is listed as a feature."""
        import pandas as pd

        models = {str(k): model for k, model in enumerate(self.folds, 1)} | {"final": self.final}
        values, names = self._values, self._names
        listed = values != 0
        if self._linear:
            intercepts = np.array([np.ravel(m.intercept_) for m in models.values() if m is not None])
            values, names = np.dstack([intercepts, values]), np.r_[["(intercept)"], names]
            listed = np.dstack([np.ones(intercepts.shape, bool), listed])
        model, k, j = np.nonzero(listed)
        columns = {"model": np.array(list(models))[model], "feature": names[j]}
        if self._linear:
            columns |= _class_column(self._any, k)
        return pd.DataFrame(columns | {"coefficient" if self._linear else "importance": values[model, k, j]})

    def _selection_frame(self) -> Any:
        import pandas as pd

        columns = {
            "feature": self._names,
            "folds": self._used[: len(self.folds)].sum(axis=0),
            "share": self._share,
        }
        if self.final is not None:
            columns["in_final_model"] = self._used[-1]
        return pd.DataFrame(columns).iloc[self._by_share()]


def add_path(view: View, result: Any, model: Any, params: list[dict[str, Any]]) -> None:
    """The path of a nested result or a tuning, which is solved only when it is drawn or written."""
    axes = getattr(model, "penalty_axes", ()) if hasattr(model, "coef_") else ()
    if not any(len({point.get(axis) for point in params}) > 1 for axis in axes):
        return
    caption = "Fits on all rows as the penalty changes. The dashed line is the choice; the largest there are named."
    caption += log_odds(model) and f" In {log_odds(model)}."
    view.plots["paths"] = Plot(
        "Coefficient paths", caption, lambda figure: feature_plots.paths(figure, result.path, model)
    )
    view.tables["path"] = lambda: _path_frame(result.path, model)


def _path_frame(path: Any, model: Any) -> Any:
    """Only the features that reach furthest: a wide ridge path would take tens of megabytes."""
    import pandas as pd

    reach = np.abs(path.coef * path.sd).reshape(-1, len(path.sd)).max(axis=0)
    is_kept = np.argsort(np.argsort(-reach, kind="stable")) < MOST_PATHS
    slopes = path.coef.reshape(len(path.values), -1, len(path.sd))
    values = np.dstack([path.intercept.reshape(slopes.shape[:2]), slopes])
    point, k, j = np.nonzero(np.dstack([np.ones(slopes.shape[:2], bool), (slopes != 0) & is_kept]))
    columns = {path.axis: path.values[point], "feature": np.array(["(intercept)", *path.feature_names], object)[j]}
    return pd.DataFrame(columns | _class_column(model, k) | {"coefficient": values[point, k, j]})


def _class_column(model: object, predictor: np.ndarray) -> dict[str, np.ndarray]:
    """The class that each coefficient describes. Of two classes, that is the second."""
    if (classes := getattr(model, "classes_", None)) is None:
        return {}
    return {"class": classes[predictor + 1 if len(classes) == 2 else predictor]}
