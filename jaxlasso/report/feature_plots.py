"""Plots of features: coefficient paths, their sizes across folds, and how often each was chosen."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxlasso.report import style
from jaxlasso.report.style import BLUE, GREY, INK, ORANGE, PLAIN

MOST_FEATURES = 20
MOST_PATHS, _NAMED_PATHS = 200, 10
PER_SD = "coefficient × the column's sd"


def paths(figure: Any, path: Any, model: Any, unit: str = PER_SD) -> None:
    """A `CoefficientPath`. With several classes, each feature has a line for each."""
    from matplotlib.collections import LineCollection

    ax = figure.subplots()
    order = np.argsort(path.values)
    x = style.place_on_x(ax, path.axis, path.values[order].tolist())
    lines = (path.coef * path.sd).reshape(len(x), -1)[order]
    reach, at_choice = np.abs(lines).max(axis=0), lines[(x == path.chosen).argmax()]
    ranked = np.lexsort((-reach, -np.abs(at_choice)))[:MOST_PATHS]
    ranked = ranked[reach[ranked] > 0]
    named, others = ranked[:_NAMED_PATHS], ranked[_NAMED_PATHS:]
    ax.add_collection(LineCollection([np.c_[x, lines[:, j]] for j in others], color=GREY, linewidth=0.5, alpha=0.6))
    ax.axhline(0, color=INK, linewidth=0.6)
    # Names sit beside the plot, in the order of their lines at the choice.
    named = named[np.argsort(-at_choice[named], kind="stable")]
    drawn = [ax.plot(x, lines[:, j], color=style.colour(i), linewidth=1.4)[0] for i, j in enumerate(named)]
    if drawn:
        key = ax.legend(drawn, ["-"] * len(drawn), loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.2)
        for text, j in zip(key.get_texts(), named, strict=True):  # set late, or a leading _ would hide the entry
            k, column = divmod(j, len(path.sd))
            whose = f" ({style.label(model.classes_[k], 10)})" if len(lines[0]) > len(path.sd) else ""
            text.set(text=style.label(path.feature_names[column], 22) + whose, **PLAIN)
    if np.isfinite(path.chosen):
        ax.axvline(path.chosen, color=INK, linestyle="--", linewidth=0.8)
    ax.autoscale_view()
    ax.set_ylabel(unit)


def sizes(figure: Any, names: Sequence[str], final: np.ndarray | None, folds: np.ndarray | None, unit: str) -> None:
    """Bars for the final model, and a dot for each fold's. `folds` is (folds, features)."""
    ax, rows = figure.subplots(), np.arange(len(names))
    if final is not None:
        ax.barh(rows, final, 0.7, color=BLUE, alpha=0.75, label="final model")
    if folds is not None:
        dots = {
            "color": INK,
            "markersize": 3,
            "alpha": 0.55,
            "markeredgewidth": 0,
            "rasterized": folds.size > 2000,
        }
        ax.plot(folds.ravel(), np.tile(rows, len(folds)), "o", label="an outer fold's model", **dots)
    ax.axvline(0, color=INK, linewidth=0.6)
    style.name_rows(ax, names)
    ax.set_xlabel(unit)
    ax.grid(axis="x")
    style.legend_above(ax)


def frequencies(
    figure: Any,
    names: Sequence[str],
    share: np.ndarray,
    marked: np.ndarray,
    meanings: tuple[str, str],
    unit: str,
) -> Any:
    """Bars of `share`. `meanings` names the marked ones and the others."""
    ax, rows = figure.subplots(), np.arange(len(names))
    for own, ink, meaning in zip((marked, ~marked), (BLUE, ORANGE), meanings, strict=True):
        if own.any():
            ax.barh(rows[own], share[own], 0.7, color=ink, alpha=0.8, label=meaning)
    style.name_rows(ax, names)
    ax.set(xlim=(0, 1), xlabel=unit)
    ax.grid(axis="x")
    if len(names):
        style.legend_above(ax)
    return ax
