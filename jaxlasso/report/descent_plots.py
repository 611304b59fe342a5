"""The subgradient lasso's objective at each step, beside the certified optimum."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxlasso.core.grid import Params
from jaxlasso.report import style
from jaxlasso.report.style import INK, PLAIN, label
from jaxlasso.report.tuning_plots import varying
from jaxlasso.report.view import Plot, View
from jaxlasso.selection import display
from jaxlasso.selection.descents import Descents

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import FigureBase

    from jaxlasso.models.subgradient import SubgradientLasso

_MOST_PANELS, _MOST_CURVES = 4, len(style.PALETTE)
_HEADROOM = 0.15  # above the start, as a share of the way down to the optimum
_ROUNDING = 1e-14  # of the starting objective; a smaller excess is lost in its error


class _Curve(NamedTuple):
    panel: str
    name: str
    objective: np.ndarray
    optimum: float
    diverged: bool


def add_objective(view: View, descents: Descents | None, params: list[Params], point: int, where: str) -> None:
    """If the fits recorded their objective. `point` is the one whose problem is shown."""
    if descents is None:
        return
    caption = f"RSS + lam · Σ|b| on {where}. The dashed line is its least value, from a certified lasso fit. "
    caption += "Below is the excess over that, which levels off where a fixed step makes the slopes swing."
    view.plots["objective"] = Plot(
        "Objective at each step", caption, partial(_draw, descents=descents, params=params, point=point), 5.0
    )


def fitted(model: SubgradientLasso) -> View:
    view = View(f"A fitted {type(model).__name__}", text=str(model))
    if hasattr(model, "objective_"):
        descents = Descents(model.objective_[None], np.array([model.optimum_]), np.zeros(1, bool))
        add_objective(view, descents, [{}], 0, "the training rows")
    return view


def _curves(descents: Descents, params: list[Params], point: int) -> tuple[list[_Curve], str]:
    """A panel for each optimiser, and a curve for each setting of the rest. Also says which lam is held, if one is."""
    params = display.readable(params)
    points = np.flatnonzero(~np.isnan(descents.objective[:, 0])).tolist()
    same_lam = [i for i in points if params[i].get("lam") == params[point].get("lam")]
    held = f"lam = {display.cell(params[point]['lam'])}" if 1 < len(same_lam) < len(points) else ""
    points = same_lam if held else points
    names = varying([params[i] for i in points])[::-1]
    is_by_panel = "optimizer" in names and len(names) > 1

    def curve(i: int) -> _Curve:
        optimizer = label(params[i].get("optimizer") or "plain descent", 24)
        parts = [optimizer if n == "optimizer" else f"{n} {label(params[i][n], 12)}" for n in names]
        name = ", ".join(part for n, part in zip(names, parts, strict=True) if n != "optimizer" or not is_by_panel)
        own = descents.objective[i], float(descents.optimum[i]), bool(descents.diverged[i])
        return _Curve(optimizer if is_by_panel else "", name, *own)

    return [curve(i) for i in points], held


def _spread(names: Sequence[str], most: int) -> list[str]:
    distinct = list(dict.fromkeys(names))
    return [distinct[i] for i in np.unique(np.linspace(0, len(distinct) - 1, most).round().astype(int))]


def _draw(figure: FigureBase, descents: Descents, params: list[Params], point: int) -> None:
    from matplotlib.lines import Line2D

    curves, held = _curves(descents, params, point)
    panels = _spread([curve.panel for curve in curves], _MOST_PANELS)
    names = _spread([curve.name for curve in curves if curve.panel in panels], _MOST_CURVES)
    curves = [curve for curve in curves if curve.panel in panels and curve.name in names]
    axes = figure.subplots(2, len(panels), sharex=True, sharey="row", squeeze=False)
    start = max(curve.objective[0] for curve in curves)
    floor, is_one_problem = _ROUNDING * start, len({f"{curve.optimum:.9g}" for curve in curves}) == 1
    for curve in curves:
        (above, below), ink = axes[:, panels.index(curve.panel)], style.colour(names.index(curve.name))
        look = {"color": ink, "linewidth": 1.0, "alpha": 0.85, "linestyle": ":" if curve.diverged else "-"}
        above.plot(curve.objective, **look)  # type: ignore[arg-type]
        above.axhline(curve.optimum, color=INK if is_one_problem else ink, linestyle="--", linewidth=0.8)
        below.plot(np.maximum(curve.objective - curve.optimum, floor), **look)  # type: ignore[arg-type]
    for name, (above, below) in zip(panels, axes.T, strict=True):
        above.set_title(name, **PLAIN)
        below.set_xlabel("steps taken")
        above.grid()
        below.grid()
    _set_scales(axes[0, 0], axes[1, 0], curves, start)
    axes[0, 0].set_ylabel(", at ".join(filter(None, ("objective", held))))
    keys = {name: Line2D([], [], color=style.colour(i)) for i, name in enumerate(names) if name}
    keys["certified optimum"] = Line2D([], [], color=INK, linestyle="--", linewidth=0.8)
    if any(curve.diverged for curve in curves):
        keys["diverged"] = Line2D([], [], color=INK, linestyle=":")
    columns = 3 if max(map(len, keys)) < 24 else 2
    for text in figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns).get_texts():
        text.set(**PLAIN)


def _set_scales(above: Axes, below: Axes, curves: list[_Curve], start: float) -> None:
    """From the start down, whatever a diverging fit does."""
    from matplotlib import ticker

    above.set_xscale("symlog", linthresh=1, linscale=0.4)
    above.xaxis.set_major_formatter("{x:g}")
    above.xaxis.set_minor_locator(ticker.NullLocator())
    above.set_xlim(0, len(curves[0].objective) - 1)
    below.set_ylabel("excess over the optimum")
    if (drop := start - min(curve.optimum for curve in curves)) > _ROUNDING * start:
        above.set_ylim(start - 1.05 * drop, start + _HEADROOM * drop)
        nearest = min(np.nanmin(curve.objective) - curve.optimum for curve in curves)
        style.log_scale(below, "y")
        below.set_ylim(max(nearest, _ROUNDING * start) / 3, 30 * drop)
