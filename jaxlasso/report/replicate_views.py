"""The views of a simulation and of a sweep: means over replicates, by factor and method."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import FigureBase

from jaxlasso.report import style
from jaxlasso.report.view import Plot, View

_MOST_PANELS, _PANELS_ACROSS = 12, 3
_MOST_TICKS = 6  # levels that are each given a tick
_ON_PAGE = 4  # measures, beside the first one's differences
_NAMES = {"emse": "EMSE", "pve": "proportion of variance explained", "fdr": "false discovery rate", "f1": "F1"}


def simulation(study: Any) -> View:
    lead = f"{study.replicates:,} simulated tables for each combination of the factors, which all methods share."
    view = _view("Simulation", lead, study.replicated, "replicates")
    view.notes = list(study.notes)
    view.settings = {**study.levels, "replicates": study.replicates, "seed": study.seed, "devices": study.devices}
    view.tables["replicates"] = study.to_frame
    return view


def sweep(result: Any) -> View:
    replicated = result.replicated
    seeds = replicated.frame["seed"].nunique()
    view = _view("Sweep", f"Nested cross-validation under {seeds:,} seed{'s' * (seeds > 1)}.", replicated, "seeds")
    if result.data:
        view.notes.append(
            "On a table that was read, the seeds differ only in their folds. A standard error then says how much the "
            "folds matter, and not how the result would vary with another sample."
        )
    if result.failed:
        view.notes.append(result.describe_failures())
    view.settings = {"seeds": seeds, "devices": result.devices}
    view.tables["replicates"] = lambda: replicated.frame
    return view


def _view(title: str, lead: str, replicated: Any, unit: str) -> View:
    means, reference = replicated.summary(), replicated.methods[0]
    view = View(title, f"{lead} Each mean has its Monte Carlo standard error, over the {unit}.")
    view.shown["Means"], view.tables["summary"] = replicated.shown(means), replicated.summary
    measures = [name for name in replicated.measures if np.isfinite(means[name]).any()]
    for at, name in enumerate(measures):
        chart = _Chart(replicated, means, name)
        caption = f"The mean over the {unit}, with one standard error on either side."
        view.plots[name] = Plot(_title(name), caption + chart.remark, chart.draw, chart.height, at < _ON_PAGE)
    if len(replicated.methods) > 1:
        differences = replicated.summary(reference)
        view.shown[f"Paired differences from {reference}"] = replicated.shown(differences)
        view.tables["differences"] = partial(replicated.summary, reference)
        for at, name in enumerate(measures):
            chart = _Chart(replicated, differences, name, reference)
            caption = f"Each method less {reference} on the same rows, with the standard error of that difference."
            title = f"{_title(name)}: paired differences"
            view.plots[f"{name}_difference"] = Plot(title, caption + chart.remark, chart.draw, chart.height, at == 0)
    return view


def _unit(measure: str) -> str:
    score = measure.removeprefix("test_")
    return style.label(_NAMES.get(measure) or "test " * (score != measure) + style.score_name(score), 40)


def _title(measure: str) -> str:
    unit = _unit(measure)
    return unit[:1].upper() + unit[1:]


class _Chart:
    """Lines along the numeric factor with the most levels, in a panel for each level of the others; or else dots."""

    def __init__(self, replicated: Any, summary: pd.DataFrame, measure: str, reference: str | None = None) -> None:
        self._measure, self._method, self._reference = measure, replicated.method, reference
        self._colours = {name: style.colour(at) for at, name in enumerate(replicated.methods)}
        varying = list(replicated.varying)
        numeric = [name for name in varying if summary[name].dtype.kind in "iuf" and summary[name].notna().all()]
        self._along = max(numeric, key=lambda name: summary[name].nunique(), default=None)
        others = [name for name in varying if name != self._along]
        levels = zip(*(summary[name].tolist() for name in others), strict=True)
        names = [[f"{name} = {style.label(level)}" for name, level in zip(others, own, strict=True)] for own in levels]
        groups = summary.groupby(others, sort=False, dropna=False).ngroup() if others else 0
        summary = summary.assign(_panel=groups, _title=list(map("\n".join, names)) or "")
        self._panels = [own for _, own in summary.groupby("_panel")]
        self.remark = f" The first {_MOST_PANELS} panels are shown." if len(self._panels) > _MOST_PANELS else ""
        self._panels = self._panels[:_MOST_PANELS]
        most, last = _PANELS_ACROSS if self._along else 2, summary[others[-1]].nunique() if others else 1
        self._across = last if len(others) > 1 and last <= most else min(len(self._panels), most)
        self._shares_scale = "data" not in others  # tables have their own units
        self._down = math.ceil(len(self._panels) / self._across)
        each = 2.0 if self._along else 0.7 + 0.2 * len(self._colours)
        self.height = max(3.6 if self._along else 2.2, 0.6 + each * self._down)

    def draw(self, figure: FigureBase) -> None:
        sharex, sharey = self._shares_scale or bool(self._along), self._shares_scale or not self._along
        grid = figure.subplots(self._down, self._across, sharex=sharex, sharey=sharey, squeeze=False)
        unit = _unit(self._measure) + (f", less {style.label(self._reference)}" if self._reference else "")
        for at, ax in enumerate(grid.flat):
            if at >= len(self._panels):
                ax.remove()
                continue
            is_lowest = at + self._across >= len(self._panels)
            (self._lines if self._along else self._dots)(ax, self._panels[at])
            ax.set_title(self._panels[at]["_title"].iloc[0], **style.PLAIN)
            ax.tick_params(labelbottom=is_lowest or not sharex)
            ax.set_xlabel((style.label(self._along) if self._along else unit) if is_lowest else "", **style.PLAIN)
        if self._along:
            figure.supylabel(unit, fontsize=9, **style.PLAIN)
            lines = {line.get_label(): line for ax in grid.flat for line in ax.containers}
            legend = figure.legend(lines.values(), list(lines), loc="outside lower center", ncols=min(len(lines), 4))
            for text in legend.get_texts():
                text.set(**style.PLAIN)

    def _lines(self, ax: Axes, panel: pd.DataFrame) -> None:
        levels = sorted({level for own in self._panels for level in own[self._along].tolist()})
        style.place_on_x(ax, str(self._along), levels)
        if len(levels) <= _MOST_TICKS:
            ax.set_xticks(levels, [style.label(level) for level in levels])
        for name, own in panel.sort_values(self._along, kind="stable").groupby(self._method, sort=False):
            mean, error = own[self._measure], own[f"{self._measure}_se"]
            look: dict[str, Any] = {"color": self._colours[name], "markersize": 3, "linewidth": 1.2, "elinewidth": 0.9}
            ax.errorbar(own[self._along], mean, error, fmt="o-", label=style.label(name, 24).lstrip("_"), **look)
        if self._reference:
            ax.axhline(0, color=style.GREY, linewidth=0.9)
        ax.grid()

    def _dots(self, ax: Axes, panel: pd.DataFrame) -> None:
        names = [name for name in self._colours if name != self._reference]
        for name, mean, error in panel[[self._method, self._measure, f"{self._measure}_se"]].to_numpy():
            ax.errorbar(mean, names.index(name), xerr=error, fmt="o", color=self._colours[name], markersize=4)
        style.name_rows(ax, names)
        if self._reference:
            ax.axvline(0, color=style.GREY, linewidth=0.9)
        ax.grid(axis="x")
