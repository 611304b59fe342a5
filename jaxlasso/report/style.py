"""The look that all plots share, and users' text on them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jaxlasso.selection.display import SCORE_LABELS, cell

WIDTH = 5.6  # inches
BLUE, ORANGE, RED, GREY, INK = "#1f6fb2", "#d98200", "#c4302b", "#a3adb8", "#1d2630"
PALETTE = (BLUE, ORANGE, "#1b8f6b", "#a2519e", RED, "#3aa8cf", "#7a5c3a", "#7d8a1c", "#d96a94", "#4b4f9c")
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#6b7785",
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "grid.color": "#e6eaee",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "text.usetex": False,
}
# For any text that holds a user's name or label, in which `$a$` is not mathematics.
PLAIN: dict[str, Any] = {"parse_math": False}


def label(value: Any, most: int = 30) -> str:
    """One short line. A long name loses its middle, as names tend to differ at their ends."""
    text = "".join(c if c.isprintable() else " " for c in cell(value))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def score_name(name: str) -> str:
    return SCORE_LABELS.get(name, name.replace("_", " "))


def colour(i: int) -> str:
    return PALETTE[i % len(PALETTE)]


def name_rows(ax: Any, names: Iterable[Any], most: int = 30) -> None:
    """Label the rows 0, 1, ... from the top."""
    texts = [label(name, most) for name in names]
    ax.set_yticks(range(len(texts)), texts, **PLAIN)
    ax.set_ylim(len(texts) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def rows_height(rows: int) -> float:
    return max(2.2, 1.0 + 0.16 * rows)


def legend(ax: Any, **options: Any) -> None:
    for text in ax.legend(**options).get_texts():
        text.set(**PLAIN)


def legend_above(ax: Any, columns: int = 3) -> None:
    legend(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1, columnspacing=1.2)


def is_geometric(values: np.ndarray) -> bool:
    return bool(values.min() > 0 and values.max() >= 20 * values.min())


def log_scale(ax: Any, which: str = "x") -> None:
    """With plain numbers and no minor ticks: typesetting those would take most of a plot's time."""
    from matplotlib import ticker

    getattr(ax, f"set_{which}scale")("log")
    axis = getattr(ax, f"{which}axis")
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(ticker.NullLocator())


def place_on_x(ax: Any, name: str, values: Sequence[Any]) -> np.ndarray:
    """Set up the x axis for a parameter, and return where its `values` lie on it."""
    ax.set_xlabel(label(name), **PLAIN)
    if not all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
        texts = [label(value, 18) for value in values]
        distinct = list(dict.fromkeys(texts))
        ax.set_xticks(range(len(distinct)), distinct, **PLAIN)
        return np.array([distinct.index(text) for text in texts], float)
    x = np.array(values, float)
    if is_geometric(x):
        log_scale(ax)
    elif x.min() == 0 < x.max() and x.max() >= 200 * (least := x[x > 0].min()):
        ax.set_xscale("symlog", linthresh=least)
    return x
