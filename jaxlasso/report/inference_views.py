"""The views of the permutation test, stability selection and comparisons."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxlasso.report import feature_plots, score_plots, style
from jaxlasso.report.style import BLUE, GREY, INK
from jaxlasso.report.view import Card, Plot, View
from jaxlasso.selection.display import cell


def permutation(test: Any) -> View:
    name, least = style.score_name(test.scoring), 1 / (1 + test.permutations)
    caption = "The p-value is the share of all these runs, the real one included, that score at least as well."
    return View(
        "Permutation test",
        f"The whole nested cross-validation was repeated on {test.permutations:,} permutations of the "
        f"{test.exchanged}' responses, which show what it scores when there is nothing to find.",
        [
            Card(
                "p-value",
                cell(test.p_value),
                f"the least that this many permutations can give is {least:.2g}",
            ),
            Card(
                f"Pooled {name}",
                cell(test.score),
                f"the permutations' median is {cell(np.median(test.null_scores))}",
            ),
        ],
        notes=list(test.notes),
        plots={"permutation": Plot("Scores on permuted responses", caption, partial(_null, test=test), 3.0)},
        tables={"permutations": test.to_frame},
        settings={"permutations": test.permutations, "tested": test.scoring, "device": test.device},
    )


def _null(figure: Any, test: Any) -> None:
    ax, null = figure.subplots(), test.null_scores[np.isfinite(test.null_scores)]
    # Scores that differ by rounding alone leave no room for bins between them.
    span = np.quantile(null, [0, 1]) + np.array([-1e-3, 1e-3]) * np.abs(null).max() if len(null) else None
    counts, edges = np.histogram(null, int(np.clip(2 * np.sqrt(len(null)), 5, 40)), span)
    ax.stairs(counts, edges, fill=True, color=GREY, label="permuted responses")
    ax.axvline(test.score, color=BLUE, linewidth=2, label="the real response")
    ax.set(xlabel=f"pooled {style.score_name(test.scoring)}", ylabel="permutations")
    style.legend_above(ax)


def comparison(result: Any) -> View:
    name, splits = style.score_name(result.scoring), len(result.scores[result.best])
    tests = result.to_frame()
    tests["df"] = [", ".join(map(str, df)) for df in tests["df"]]
    scores = pd.DataFrame(
        {"model": model, "split": split, result.scoring: value}
        for model, own in result.scores.items()
        for split, value in enumerate(own, 1)
    )
    draw = partial(score_plots.by_method, scores=result.scores, unit=name)
    caption = "A dot for each split, and a bar at their mean."
    return View(
        "Comparison of models",
        f"Every model was scored on the same {splits} splits, and {result.best} has the best mean {name}. "
        "A difference is the first model's mean score minus the second's; p_adjusted allows for the number "
        "of pairs.",
        notes=list(result.notes),
        plots={"comparison": Plot("Score of each model", caption, draw, 1.4 + 0.4 * len(result.scores))},
        shown={"Tests": tests.to_dict("list")},
        tables={"comparison": lambda: scores, "differences": lambda: tests},
        settings={"models": list(result.scores), "splits": splits, "device": result.device},
    )


def stability(result: Any) -> View:
    frame = result.to_frame()
    top = frame[frame["frequency"] > 0].head(feature_plots.MOST_FEATURES)

    def draw(figure: Any) -> None:
        share, selected = top["frequency"].to_numpy(), top["selected"].to_numpy()
        unit = f"share of the {2 * result.pairs} half-samples"
        ax = feature_plots.frequencies(figure, list(top["feature"]), share, selected, ("stable", "not stable"), unit)
        ax.axvline(result.threshold, color=INK, linestyle="--", linewidth=0.8)

    caption = "The most frequent features. The dashed line is the threshold."
    stable = frame[frame["selected"]].drop(columns="selected")
    return View(
        "Stability selection",
        f"The model was fitted on {2 * result.pairs:,} random halves of the rows. On average a half chose "
        f"{result.mean_size:.3g} of {result.candidates:,} features.",
        [
            Card("Stable features", f"{len(stable):,}", f"chosen by a share of {result.threshold:g} or more"),
            Card(
                "Expected false selections",
                f"at most {result.false_selections:.2g}",
                "among the stable features",
            ),
        ],
        notes=list(result.notes),
        plots={"stability": Plot("How often a half chose each feature", caption, draw, style.rows_height(len(top)))},
        shown={"Stable features": stable.to_dict("list")} if len(stable) else {},
        tables={"stability": result.to_frame},
        settings={
            "pairs": result.pairs,
            "threshold": result.threshold,
            "size": result.size,
            "device": result.device,
        },
    )
