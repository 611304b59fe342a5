"""Plots of out-of-fold scores and predictions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.metrics import likeliest
from jaxlasso.report import style
from jaxlasso.report.style import BLUE, GREY, INK, ORANGE, PLAIN, label
from jaxlasso.selection.out_of_fold import OutOfFold

_MOST_VECTOR_POINTS = 1000
_MOST_CLASSES = 10


class Tested(NamedTuple):
    """Every out-of-fold prediction of a row with weight. Under repeats a row appears once for each."""

    y: np.ndarray
    predicted: np.ndarray
    weight: np.ndarray
    classes: np.ndarray | None
    out_of_fold: OutOfFold

    @classmethod
    def of(cls, result: Any) -> Tested:
        rows = result.out_of_fold.rows
        kept = result.sample_weight[rows] > 0
        predicted = np.concatenate(result.fold_predictions)[kept]
        weight = result.sample_weight[rows][kept]
        return cls(result.y[rows][kept], predicted, weight, result.classes, result.out_of_fold)

    def probabilities(self) -> np.ndarray:
        """(rows, classes)."""
        return np.c_[1 - self.predicted, self.predicted] if self.predicted.ndim == 1 else self.predicted

    def shown_classes(self) -> Iterator[tuple[int, str]]:
        """The number and name of the second of two classes, or of each of the largest."""
        assert self.classes is not None
        total = np.bincount(self.y.astype(int), self.weight, len(self.classes))
        for k in [1] if len(total) == 2 else np.sort(np.argsort(-total, kind="stable")[:_MOST_CLASSES]):
            yield int(k), f"class {label(self.classes[k])}"


def _strips(ax: Any, rows: Sequence[np.ndarray]) -> None:
    """A row of dots for each array, spread a little so that ties show."""
    for i, values in enumerate(rows):
        spread = np.linspace(-0.2, 0.2, len(values)) if len(values) > 1 else np.zeros(1)
        dots = {"alpha": 0.7, "markeredgewidth": 0, "rasterized": len(values) > _MOST_VECTOR_POINTS}
        ax.plot(values, i + spread, "o", color=GREY, markersize=5, **dots)
    ax.grid(axis="x")


def by_method(figure: Any, scores: dict[str, np.ndarray], unit: str) -> None:
    ax = figure.subplots()
    _strips(ax, list(scores.values()))
    means = [values.mean() for values in scores.values()]
    ax.plot(means, range(len(means)), "|", color=BLUE, markersize=16, markeredgewidth=2.5)
    style.name_rows(ax, scores, 40)
    ax.set_xlabel(unit)


def scores(figure: Any, result: Any, names: Sequence[str]) -> None:
    panels = figure.subplots(len(names), squeeze=False)[:, 0]
    for ax, name in zip(panels, names, strict=True):
        _strips(ax, [result.scores[name]])
        ax.lines[0].set_label("an outer fold")
        ax.axvline(result.pooled[name], color=BLUE, linewidth=2, label="pooled")
        ax.axvline(result.baseline[name], color=ORANGE, linewidth=2, linestyle="--", label="predict the mean")
        style.name_rows(ax, [style.score_name(name)])
        ax.spines["left"].set_visible(False)
    style.legend_above(panels[0])


def against_truth(figure: Any, tested: Tested) -> None:
    ax, many = figure.subplots(), len(tested.y) > _MOST_VECTOR_POINTS
    dots = {"markersize": 2 if many else 4.5, "alpha": 0.3 if many else 0.65, "markeredgewidth": 0}
    ax.plot(tested.predicted, tested.y, "o", color=BLUE, rasterized=many, **dots)
    ax.axline((np.median(tested.y),) * 2, slope=1, color=INK, linewidth=0.8, linestyle="--")
    limits = (min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1]))
    ax.set(xlabel="predicted out of fold", ylabel="observed", xlim=limits, ylim=limits)
    ax.grid()


def confusion(figure: Any, tested: Tested) -> None:
    assert tested.classes is not None
    ax, count = figure.subplots(), len(tested.classes)
    table = np.zeros((count, count))
    np.add.at(table, (tested.y.astype(int), likeliest(tested.probabilities())), tested.weight)
    share = table / np.maximum(table.sum(axis=1, keepdims=True), np.finfo(float).tiny)
    ax.imshow(share, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    if count <= _MOST_CLASSES:
        for (i, j), value in np.ndenumerate(table):
            ax.text(j, i, label(value), ha="center", va="center", color="white" if share[i, j] > 0.6 else INK)
    if count <= 2 * _MOST_CLASSES:
        style.name_rows(ax, tested.classes, 16)
        turned = {"rotation": 45, "ha": "right"} if count > 4 else {}
        ax.set_xticks(range(count), [label(name, 16) for name in tested.classes], **turned, **PLAIN)
    ax.set(xlabel="likeliest class, out of fold", ylabel="observed")
    ax.spines[:].set_visible(False)


def roc(figure: Any, tested: Tested) -> None:
    ax = _unit_square(figure, "false positive rate", "true positive rate")
    for i, (number, name) in enumerate(tested.shown_classes()):
        if not np.isnan(auc := tested.out_of_fold.class_auc(number)):
            ax.plot(*tested.out_of_fold.roc(number), color=style.colour(i), label=f"{name}: AUC {auc:.3f}")
    if len(ax.lines) > 1:
        style.legend(ax, loc="lower right")


def calibration(figure: Any, tested: Tested) -> None:
    """Rows in bins of about equal size by their rank within their fold, which never part equal ranks."""
    ax = _unit_square(figure, "predicted probability", "observed share")
    bins = int(np.clip(len(tested.y) // 15, 3, 10))
    for i, (number, name) in enumerate(tested.shown_classes()):
        rank, values = tested.out_of_fold.ranks(number), (1, tested.probabilities()[:, number], tested.y == number)
        edges = np.quantile(rank, np.arange(1, bins) / bins)
        group = np.unique(np.searchsorted(edges, rank), return_inverse=True)[1]
        total, predicted, observed = (np.bincount(group, tested.weight * each) for each in values)
        ax.plot(predicted / total, observed / total, "o-", color=style.colour(i), markersize=4, label=name)
    style.legend(ax, loc="upper left")


def _unit_square(figure: Any, across: str, up: str) -> Any:
    ax = figure.subplots()
    ax.plot([0, 1], [0, 1], color=INK, linewidth=0.8, linestyle="--")
    ax.set(xlabel=across, ylabel=up, xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    ax.grid()
    return ax
