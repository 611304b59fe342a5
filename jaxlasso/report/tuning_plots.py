"""Plots over a grid: validation curves, heat maps, scattered points and convergence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.grid import Params
from jaxlasso.core.metrics import HIGHER_IS_BETTER
from jaxlasso.report import style
from jaxlasso.report.style import BLUE, GREY, INK, ORANGE, PLAIN, RED, label
from jaxlasso.selection import display

MOST_LINES = 24
_MOST_WRITTEN_CELLS = 12  # in a row of a heat map
_PANELS_ACROSS = 3
_EVENLY_SPREAD = 0.3  # of the greatest value: with a higher median, a few small draws do not call for a log scale
_HEADROOM = 4  # a loss over this many times the least is off the scale


class Surface(NamedTuple):
    """The mean loss at each point of one grid, infinite where the point cannot be chosen."""

    params: list[Params]
    loss: np.ndarray
    error: np.ndarray
    diverged: np.ndarray
    best: int

    @classmethod
    def of(cls, tuning: Any) -> Surface:
        diverged = tuning.diverged.any(axis=0)
        error = np.nan_to_num(tuning.standard_error)  # where there is none, no band is drawn
        return cls(display.readable(tuning.params), tuning.mean_loss, error, diverged, tuning.best_index)

    def lines(self, axis: str) -> dict[str, np.ndarray]:
        """For each setting of the other axes, the points along `axis`, rising if they are numbers."""
        others = [name for name in varying(self.params) if name != axis]
        lines: dict[str, list[int]] = {}
        for i, point in enumerate(self.params):
            if _is_present(point):
                lines.setdefault(", ".join(f"{name}={_key(point.get(name))}" for name in others), []).append(i)
        values = display.by_column(self.params)[axis]
        is_ordered = all(isinstance(value, int | float) for value in values)
        return {
            name: np.array(sorted(points, key=values.__getitem__) if is_ordered else points)
            for name, points in lines.items()
        }

    def line_of_best(self, axis: str) -> tuple[str, np.ndarray]:
        return next((name, points) for name, points in self.lines(axis).items() if self.best in points)

    @property
    def is_scattered(self) -> bool:
        """Whether most points, or the best, have no other on their line, so that curves would show next to nothing."""
        axis = varying(self.params)[-1]
        lines = self.lines(axis).values()
        alone = [points[0] for points in lines if len(points) == 1]
        return self.best in alone or 2 * len(alone) > sum(map(len, lines))


def _key(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _is_present(point: Params) -> bool:
    return not any(isinstance(value, float) and np.isnan(value) for value in point.values())


def varying(params: list[Params]) -> list[str]:
    """The axes that have several values. The last, which has the most, is the one to plot along."""
    counts = {name: len(set(map(_key, values))) for name, values in display.by_column(params).items()}
    return sorted((name for name in counts if counts[name] > 1), key=counts.__getitem__)


def loss_name(scoring: str) -> str:
    return "1 − " * (scoring in HIGHER_IS_BETTER) + style.score_name(scoring)


def _ceiling(losses: np.ndarray, scoring: str) -> float:
    """The top of the scale. A few fits that are far off would otherwise flatten all that matters."""
    finite = losses[np.isfinite(losses)]
    is_ratio_scale = finite.min() > 0 and "IC" not in scoring
    return float(
        min(finite.max(), max(_HEADROOM * finite.min(), np.median(finite))) if is_ratio_scale else finite.max()
    )


def curves(figure: Any, final: Surface | None, folds: Sequence[Surface], scoring: str) -> None:
    """Each surface's line through its own choice."""
    from matplotlib.collections import LineCollection

    surfaces = [*folds, *([] if final is None else [final])]
    ax, axis = figure.subplots(), varying(surfaces[-1].params)[-1]
    lines = [surface.line_of_best(axis)[1] for surface in surfaces]
    values = [s.params[i].get(axis) for s, points in zip(surfaces, lines, strict=True) for i in points]
    x = np.split(style.place_on_x(ax, axis, values), np.cumsum([len(points) for points in lines])[:-1])
    y = [np.where(np.isfinite(s.loss[at]), s.loss[at], np.nan) for s, at in zip(surfaces, lines, strict=True)]
    chosen = np.array([(own[at == s.best][0], s.loss[s.best]) for s, at, own in zip(surfaces, lines, x, strict=True)])
    low, high = np.nanmin(np.concatenate(y)), max(_ceiling(np.concatenate(y), scoring), chosen[:, 1].max())
    if folds:
        segments = [np.c_[x[k], y[k]] for k in range(len(folds))]
        ax.add_collection(LineCollection(segments, color=GREY, linewidth=0.8, label="inside an outer fold"))
        ax.plot(*chosen[: len(folds)].T, "o", color=INK, markersize=3, alpha=0.6, markeredgewidth=0)
    if final is not None:
        error, (name, points) = final.error[lines[-1]], final.line_of_best(axis)
        ax.fill_between(x[-1], y[-1] - error, y[-1] + error, color=BLUE, alpha=0.15, linewidth=0)
        ax.plot(x[-1], y[-1], color=BLUE, marker="." * (len(points) < 30), label=label(name, 40) or "on all rows")
        ax.plot(*chosen[-1], "o", color=ORANGE, markersize=7, markeredgecolor="white", label="chosen")
        low, high = min(low, np.nanmin(y[-1] - error)), max(high, chosen[-1, 1] + final.error[final.best])
    failed = np.unique(np.concatenate([own[s.diverged[at]] for s, at, own in zip(surfaces, lines, x, strict=True)]))
    _mark_diverged(ax, failed)
    ax.autoscale_view()
    _limit_loss(ax, low, high)
    ax.set_ylabel(loss_name(scoring))
    ax.grid()
    style.legend_above(ax)


def scatter_rows(surface: Surface) -> int:
    return -(-len(varying(surface.params)) // _PANELS_ACROSS)


def scatter(figure: Any, surface: Surface, scoring: str) -> None:
    """Every point's loss against each parameter in turn."""
    names, rows = varying(surface.params)[::-1], scatter_rows(surface)
    panels = figure.subplots(rows, -(-len(names) // rows), sharey=True, squeeze=False)
    low, high = surface.loss.min(), max(_ceiling(surface.loss, scoring), surface.loss[surface.best])
    present = [i for i, point in enumerate(surface.params) if _is_present(point)]
    for ax, name in zip(panels.flat, names, strict=False):
        own = np.array([i for i in present if name in surface.params[i]])
        x, loss = style.place_on_x(ax, name, [surface.params[i][name] for i in own]), surface.loss[own]
        ax.plot(
            x, np.where(np.isfinite(loss), loss, np.nan), "o", color=BLUE, markersize=3.5, alpha=0.5, markeredgewidth=0
        )
        if ax.get_xscale() != "linear" and np.median(x) > _EVENLY_SPREAD * x.max():
            ax.set_xscale("linear")
        is_best = own == surface.best
        ax.plot(x[is_best], loss[is_best], "o", color=ORANGE, markersize=7, markeredgecolor="white", label="chosen")
        _mark_diverged(ax, x[surface.diverged[own]])
        ax.grid()
    for ax in panels.flat[len(names) :]:
        ax.remove()
    _limit_loss(panels[0, 0], low, high)
    for ax in panels[:, 0]:
        ax.set_ylabel(loss_name(scoring))
    style.legend_above(panels[0, 0])


def _mark_diverged(ax: Any, x: np.ndarray) -> None:
    if x.size:
        ax.plot(x, [0.97] * len(x), "x", color=RED, transform=ax.get_xaxis_transform(), label="diverged")


def _limit_loss(ax: Any, low: float, high: float) -> None:
    if high > low:
        ax.set_ylim(low - 0.05 * (high - low), high + 0.08 * (high - low))


def heat_map(figure: Any, surface: Surface, scoring: str, chosen: Sequence[int]) -> None:
    """One row for each setting of the other axes. `chosen` lists a point once for each time that it won."""
    from matplotlib.patches import Rectangle

    ax, (*others, axis) = figure.subplots(), varying(surface.params)
    lines = surface.lines(axis)
    by_loss = sorted(lines, key=lambda name: (surface.best not in lines[name], surface.loss[lines[name]].min()))
    lines = {name: points for name, points in lines.items() if name in by_loss[:MOST_LINES]}
    loss = np.full((len(lines), max(map(len, lines.values()))), np.nan)
    cells = {int(point): (j, i) for i, points in enumerate(lines.values()) for j, point in enumerate(points)}
    for point, (j, i) in cells.items():
        loss[i, j] = surface.loss[point] if np.isfinite(surface.loss[point]) else np.nan
    low, high = np.nanmin(loss), _ceiling(loss, scoring)
    image = ax.imshow(loss, cmap="viridis_r", vmin=low, vmax=high, aspect="auto", interpolation="none")
    extend = "max" if np.nanmax(loss) > high else "neither"
    figure.colorbar(image, ax=ax, label=loss_name(scoring), extend=extend, aspect=30, pad=0.02).outline.set_visible(
        False
    )
    if loss.shape[1] <= _MOST_WRITTEN_CELLS and len(lines) <= _MOST_WRITTEN_CELLS and high < 1000:
        for i, j in np.argwhere(np.isfinite(loss)):
            ink = "white" if loss[i, j] > (low + high) / 2 else INK
            text, size = f"{loss[i, j]:.3g}", 7.5 if loss.shape[1] <= 8 else 6
            ax.text(j, i, text, ha="center", va="center", fontsize=size, color=ink, in_layout=False)
    if failed := [cell for point, cell in cells.items() if surface.diverged[point]]:
        ax.plot(*np.transpose(failed), "x", color=RED, label="diverged")
    for point in set(chosen) & set(cells):
        j, i = cells[point]
        ax.add_patch(Rectangle((j - 0.47, i - 0.47), 0.94, 0.94, fill=False, color=RED, linewidth=1.2))
    ax.plot([], [], "s", color=RED, markerfacecolor="none", label="chosen")
    rows = [[surface.params[point].get(axis) for point in points] for points in lines.values()]
    ticks = np.arange(0, loss.shape[1], -(-loss.shape[1] // 12) if loss.shape[1] <= 24 else loss.shape[1] // 6)
    is_shared = all(list(map(_key, row)) == list(map(_key, rows[0])) for row in rows)
    texts = [f"{v:.3g}" if isinstance(v, float) else label(v, 14) for v in rows[0]]
    ax.set_xticks(ticks, [texts[j] if is_shared else str(j + 1) for j in ticks], fontsize=7.5, **PLAIN)
    ax.set_xlabel(label(axis) + ", by rank among each row's own values" * (not is_shared), **PLAIN)
    settings = (surface.params[points[0]] for points in lines.values())
    style.name_rows(ax, [", ".join(label(point.get(name), 16) for name in others) for point in settings])
    ax.set_ylabel(label(", ".join(others), 44), **PLAIN)
    ax.spines[:].set_visible(False)
    style.legend_above(ax)


def count_fits(solved: np.ndarray, converged: np.ndarray, diverged: np.ndarray) -> dict[str, np.ndarray]:
    """For each point, how many of its fits ended in each way."""
    stopped = solved & ~converged & ~diverged
    ends = {"converged": solved & converged & ~diverged, "stopped at max_iter": stopped, "diverged": diverged}
    return {name: marked.reshape(-1, marked.shape[-1]).sum(axis=0) for name, marked in ends.items()}


def convergence(figure: Any, counts: dict[str, np.ndarray], gap: np.ndarray | None, tol: float | None) -> None:
    """How the fits at each point ended, unless all converged and there are gaps to show instead."""
    counted = gap is None or sum(count.any() for count in counts.values()) > 1 or not counts["converged"].any()
    panels = figure.subplots(counted + (gap is not None), sharex=True, squeeze=False)[:, 0]
    below = np.zeros(len(counts["converged"]))
    edges = np.arange(len(below) + 1) + 0.5
    panels[-1].set(xlabel="grid point", xlim=edges[[0, -1]])
    if counted:
        for (name, count), ink in zip(counts.items(), (BLUE, ORANGE, RED), strict=True):
            if count.any():
                panels[0].stairs(below + count, edges, baseline=below, fill=True, color=ink, alpha=0.8, label=name)
            below = below + count
        panels[0].set_ylabel("fits")
        style.legend_above(panels[0])
    if gap is not None:
        worst = np.fmax.reduce(gap.reshape(-1, gap.shape[-1]), axis=0)
        panels[-1].plot(edges[:-1] + 0.5, np.maximum(worst, 1e-16), ".", color=BLUE, markersize=3)
        panels[-1].set_ylabel("largest duality gap")
        if tol:
            panels[-1].axhline(tol, color=INK, linestyle="--", linewidth=0.8)
        style.log_scale(panels[-1], "y")
