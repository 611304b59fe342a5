"""The views of the studies."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxlasso.report import score_plots, style
from jaxlasso.report.selection_views import nested
from jaxlasso.report.style import GREY, ORANGE
from jaxlasso.report.view import Card, Plot, View
from jaxlasso.selection.display import cell


def prostate(study: Any) -> View:
    view = nested(study.result)
    view.title = "The prostate study"
    view.cards[:0] = [
        Card(
            f"Mean {style.score_name(name)} of the folds",
            f"{entry['mean']:.3f}",
            f"sd {entry['sd']:.3f}, with divisor 8",
        )
        for name, entry in study.summary.items()
        if name in ("mse", "r2")
    ]
    view.plots = {"heatmap": view.plots["heatmap"]} | view.plots
    view.settings["seed"] = study.seed
    return view


def tuning(study: Any) -> View:
    summary = study.to_frame()
    return View(
        "The tuning study",
        f"{study.replicates:,} simulated tables for each number of columns p. "
        "EMSE is the expected squared error "
        "of the fitted slopes' prediction on a new row, so less is better.",
        notes=list(study.notes),
        plots={
            "emse": Plot(
                "Error of each selector",
                "The mean EMSE over the replicates, with one sd on either side.",
                partial(_selectors, summary=summary, column="emse", unit="EMSE"),
                4.4,
            ),
            "false": Plot(
                "False selections",
                "The mean number of chosen columns whose true coefficient is zero.",
                partial(_selectors, summary=summary, column="false", unit="false selections"),
                4.4,
            ),
        },
        shown={f"p = {p}": own.drop(columns="p").to_dict("list") for p, own in summary.groupby("p")},
        tables={"selectors": study.to_frame, "replicates": partial(_replicates, study)},
        settings={"p": study.p, "replicates": study.replicates, "seed": study.seed, "device": study.device},
    )


def _selectors(figure: Any, summary: Any, column: str, unit: str) -> None:
    ax, widths = figure.subplots(), summary["p"].nunique()
    for i, (p, own) in enumerate(summary.groupby("p")):
        rows = np.arange(len(own)) + 0.7 * ((i + 0.5) / widths - 0.5)
        if column == "emse":
            ax.hlines(rows, own["low"], own["high"], color=style.colour(i), linewidth=0.9)
        ax.plot(own[column], rows, "o", color=style.colour(i), markersize=3, label=f"p = {p}")
    style.name_rows(ax, summary["selector"].unique())
    ax.set(xlabel=unit, xlim=(0, None))
    ax.grid(axis="x")
    style.legend_above(ax, 5)


def _replicates(study: Any) -> Any:
    figures = ("emse", "true_selections", "false_selections")
    return pd.DataFrame(
        {"p": row["p"], "replicate": row["replicate"], "selector": name} | {key: row[key][name] for key in figures}
        for row in study.rows
        for name in study.selectors
    )


def laxgb(study: Any) -> View:
    splits = len(next(iter(study.test_rmse.values())))
    curves = [pd.DataFrame(curve).rename(columns={name: "value"}) for name, curve in study.curves.items()]
    return View(
        "The LAXGB study",
        f"{study.rows:,} rows and {study.columns:,} features, in {splits} random splits of 6:4.",
        [
            Card(
                "The leak",
                cell(study.leak),
                "how much lower the test RMSE looks with features chosen on all rows",
            ),
            Card("The recipe's subset", f"{len(study.features):,} features", "the one with the least test RMSE"),
        ],
        notes=list(study.notes),
        plots={
            "methods": Plot(
                "Test error of each method",
                "A dot for each split, and a bar at their mean. Features chosen on all rows have seen the test rows.",
                partial(score_plots.by_method, scores=study.test_rmse, unit="test RMSE"),
            ),
            "subsets": Plot(
                "Trees on each lasso subset",
                "The subsets come from the filter and the lasso on all rows, as published.",
                lambda figure: _errors(figure.subplots(), "size", study.subsets, first=True),
            ),
            "curves": Plot(
                "One setting at a time",
                "On the best subset, with the other settings at the paper's starting point.",
                partial(_curves, curves=study.curves),
            ),
        },
        shown={
            "Methods": study.comparison,
            "Subsets": study.subsets,
            "The recipe's subset": {"feature": study.features},
        },
        tables={
            "methods": study.to_frame,
            "subsets": lambda: pd.DataFrame(study.subsets),
            "curves": lambda: pd.concat(curves, keys=list(study.curves), names=["parameter"]).reset_index(0),
        },
        settings={"splits": splits, "seed": study.seed, "device": study.device},
    )


def _errors(ax: Any, name: str, table: dict[str, list[Any]], first: bool) -> None:
    x = style.place_on_x(ax, name, table[name])
    order = np.argsort(x)
    for side, ink in (("test", ORANGE), ("train", GREY)):
        ax.plot(x[order], np.array(table[f"{side}_rmse"])[order], "o-", color=ink, markersize=3, label=side)
    ax.grid()
    if first:
        ax.set_ylabel("RMSE")
        style.legend(ax)


def _curves(figure: Any, curves: dict[str, dict[str, list[Any]]]) -> None:
    for i, (ax, name) in enumerate(zip(figure.subplots(1, len(curves), sharey=True), curves, strict=True)):
        _errors(ax, name, curves[name], first=i == 0)
