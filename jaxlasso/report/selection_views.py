"""The views of what the three verbs return."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jaxlasso.report import feature_plots, nested_tables, score_plots, style, tuning_plots
from jaxlasso.report.descent_plots import add_objective
from jaxlasso.report.effects import Effects, add_path
from jaxlasso.report.tuning_plots import MOST_LINES, Surface, count_fits, varying
from jaxlasso.report.view import Card, Plot, View
from jaxlasso.report.views import view_of
from jaxlasso.selection.coefficient_path import CoefficientPath
from jaxlasso.selection.descents import Descents
from jaxlasso.selection.display import by_column, cell, is_code, name_of, readable, settings

_MOST_CURVES = 40


def nested(result: Any) -> View:
    model, folds = result.fold_models[0], len(result.splits)
    rows, features = len(result.y), len(result.feature_names)
    view = View(
        f"Nested cross-validation of {type(model).__name__}",
        f"{rows:,} rows and {features:,} features. In each of {folds} outer folds the model was tuned on the "
        "training rows alone and scored on the others, so the scores estimate the error on new rows.",
        [_score_card(result, name) for name in result.headline()],
        list(result.notes),
        model=result.final_model,
        settings=_settings(result, model, max(result.params, key=len))
        | {
            "folds": f"{folds} outer, {result.inner_loss.shape[1] if result.rule in ('min', '1se') else 'no'} inner",
            "final model": result.final or "none",
        },
    )
    view.tables = {
        "scores": lambda: pd.DataFrame(nested_tables.scores(result)),
        "folds": result.to_frame,
        "predictions": lambda: nested_tables.predictions(result),
        "tuning": lambda: nested_tables.tunings(result),
    }
    view.shown = {"Scores": nested_tables.scores(result), "Outer folds": result.to_frame().to_dict("list")}
    view.plots["scores"] = Plot(
        "The estimate and its spread",
        "The pooled score, over all out-of-fold predictions, is the one to report. "
        "The dashed line ignores every feature.",
        partial(score_plots.scores, result=result, names=list(result.headline())),
    )
    _add_predictions(view, score_plots.Tested.of(result))
    final = None if result.final_tuning is None else Surface.of(result.final_tuning)
    _add_surfaces(view, final, [Surface.of(each) for each in result.tunings[:_MOST_CURVES]], result.scoring)
    add_path(view, result, result.final_model, result.params[0])
    effects = Effects(result.final_model, result.fold_models, result.feature_sd)
    effects.add_to(view)
    if result.final_params is not None:
        view.cards.append(_model_card("Final model", effects, result.final_params))
    last, where = (result.final_tuning, "all rows") if final else (result.tunings[-1], "the last outer fold's rows")
    add_objective(view, last.descents, last.params, last.best_index, where)
    _add_convergence(view, result, result.solved, model)
    return view


def tuning(result: Any) -> View:
    view = View(
        f"Tuning of {type(result.model).__name__}",
        "The least loss is an optimistic estimate of the chosen model's error; "
        "nested cross-validation gives a fair one.",
        notes=list(result.notes),
        tables={"tuning": result.to_frame},
        settings=_settings(result, result.model, result.params),
        model=result.model,
    )
    _add_surfaces(view, Surface.of(result), [], result.scoring)
    add_path(view, result, result.model, result.params)
    effects = Effects(result.model, [], result.feature_sd)
    effects.add_to(view)
    loss = Card(
        tuning_plots.loss_name(result.scoring),
        cell(result.mean_loss[result.best_index]),
        "at the chosen point",
    )
    view.cards = [loss, _model_card("Chosen model", effects, result.best_params)]
    add_objective(view, result.descents, result.params, result.best_index, "all rows")
    _add_convergence(view, result, result.solved, result.model)
    return view


def grid_fits(result: Any) -> View:
    model = result.model(0, int(result.diverged[0].argmin()))
    view = View(f"Fits of {type(model).__name__}", text=str(result), tables={"fits": result.to_frame})
    if result.objective is not None:
        add_objective(
            view,
            Descents(result.objective[0], result.optimum[0], result.diverged[0]),
            result.params,
            0,
            "the first row set",
        )
    if hasattr(model, "encoded_names_") and hasattr(model, "coef_") and (axes := varying(result.params)):
        unscored = np.zeros(len(result.params))
        points = Surface(result.params, unscored, unscored, result.diverged[0], 0).line_of_best(axes[-1])[1]
        points = points[~result.diverged[0, points]]
        values = np.array([result.params[point][axes[-1]] for point in points])
        if values.dtype.kind in "if" and len(points) > 1:
            coef = np.array([result.model(0, point).coef_ for point in points])
            intercept = np.array([result.model(0, point).intercept_ for point in points])
            names, sd = result.feature_names, np.ones(coef.shape[-1])
            path = CoefficientPath(axes[-1], values, np.nan, coef, intercept, names, sd)
            caption = "On the first row set, with any other axes at their first values."
            view.plots["paths"] = Plot(
                "Coefficient paths",
                caption,
                partial(feature_plots.paths, path=path, model=model, unit="coefficient"),
            )
    present = [all(v == v for v in point.values()) for point in result.params]
    _add_convergence(view, result, np.array(present), model)
    return view


def per_response(result: Any) -> View:
    """The tables of all responses, stacked. Each response's plots are those of its own result."""
    views = [view_of(each) for each in result]

    def stacked(name: str) -> Any:
        frames = {
            key: view.tables[name]() for key, view in zip(result.names, views, strict=True) if name in view.tables
        }
        return pd.concat(frames, names=["response"]).reset_index(0)

    headlines = pd.DataFrame([each.headline() for each in result])
    return View(
        f"{views[0].title}, for {len(views)} responses",
        shown={"Responses": {"response": result.names, **headlines.to_dict("list")}},
        tables={name: partial(stacked, name) for view in views for name in view.tables if name != "path"},
        settings=views[0].settings,
    )


def _score_card(result: Any, name: str) -> Card:
    title, sd = style.score_name(name), result.summary[name]["sd"]
    spread = "" if np.isnan(sd) else f"sd over folds {sd:.3g}; "
    return Card(
        f"Pooled {title}",
        cell(result.pooled[name]),
        f"{spread}predicting the mean gives {cell(result.baseline[name])}",
    )


def _model_card(title: str, effects: Effects, params: dict[str, Any]) -> Card:
    count = effects.count()
    value = type(effects.final).__name__ if count is None else f"{count[0]:,} of {count[1]:,} features"
    return Card(title, value, settings(params))


def _settings(result: Any, model: Any, params: list[dict[str, Any]]) -> dict[str, Any]:
    axes = {name: list(dict.fromkeys(map(cell, values))) for name, values in by_column(readable(params)).items()}
    fixed = {name: value for name, value in model.get_params(deep=False).items() if name not in axes}
    given = [f"{name}={name_of(value) if is_code(value) else repr(value)}" for name, value in fixed.items()]
    grid = "; ".join(
        f"{name}: {', '.join(values) if len(values) <= 12 else f'{len(values)} values'}"
        for name, values in axes.items()
    )
    return {
        "model": f"{type(model).__name__}({', '.join(given)})",
        "grid": grid or "one point",
        "rule": result.rule,
        "tuned by": result.scoring,
        "seed": result.seed,
        "device": result.device,
    }


def _add_predictions(view: View, tested: score_plots.Tested) -> None:
    def add(kind: str, title: str, draw: Any, caption: str) -> None:
        view.plots[kind] = Plot(title, caption, partial(draw, tested=tested))

    if tested.classes is None:
        caption = "Each row as predicted by a model that never saw it. Perfect predictions lie on the dashed line."
        add("predictions", "Predictions against truth", score_plots.against_truth, caption)
        return
    each = " Each class is held against all the others." * (len(tested.classes) > 2)
    caption = "Counts of out-of-fold predictions, shaded by their share of the observed class."
    add("predictions", "Predicted against observed classes", score_plots.confusion, caption)
    add(
        "roc",
        "ROC curve",
        score_plots.roc,
        f"The average of the outer folds' curves. The dashed line is chance.{each}",
    )
    caption = f"Rows grouped by their rank within their fold. Trustworthy probabilities lie near the dashed line.{each}"
    add("calibration", "Calibration", score_plots.calibration, caption)


def _add_surfaces(view: View, final: Surface | None, folds: list[Surface], scoring: str) -> None:
    mapped = final or folds[-1]
    if not (axes := varying(mapped.params)):
        return
    where = "the tuning on all rows" if final else "the last outer fold's tuning"
    if mapped.is_scattered:
        caption = f"The loss of each point in {where}, against each parameter in turn. The others vary too."
        dots = partial(tuning_plots.scatter, surface=mapped, scoring=scoring)
        view.plots["validation"] = Plot(
            "Validation losses", caption, dots, 1.2 + 1.9 * tuning_plots.scatter_rows(mapped)
        )
        return
    caption = "The loss that tuning minimised, with a dot at each choice."
    caption += " The band is one standard error." * (final is not None and bool((final.error > 0).any()))
    caption += " Each line holds the other parameters at its own choice." * (len(axes) > 1)
    draw = partial(tuning_plots.curves, final=final, folds=folds, scoring=scoring)
    view.plots["validation"] = Plot("Validation curve", caption, draw)
    if len(axes) == 1:
        return
    chosen = [mapped.best]
    if folds and all(str(fold.params) == str(mapped.params) for fold in folds):
        loss, diverged = np.mean([f.loss for f in folds], axis=0), np.any([f.diverged for f in folds], axis=0)
        if np.isfinite(loss).any():
            where, chosen = "the outer folds' tunings, on average", [fold.best for fold in folds]
            mapped = mapped._replace(loss=loss, diverged=diverged)
    lines = len(mapped.lines(axes[-1]))
    caption = f"The loss in {where}." + f" The best {MOST_LINES} of {lines} rows." * (lines > MOST_LINES)
    caption += " A point that diverged in a fold or in the refit cannot be chosen." * bool(mapped.diverged.any())
    draw = partial(tuning_plots.heat_map, surface=mapped, scoring=scoring, chosen=chosen)
    view.plots["heatmap"] = Plot("The whole grid", caption, draw, max(3.6, style.rows_height(min(lines, MOST_LINES))))


def _add_convergence(view: View, result: Any, solved: np.ndarray, model: Any) -> None:
    if not hasattr(model, "make_grid"):  # another library's fits report nothing
        return
    counts = count_fits(solved, result.converged, result.diverged)
    totals = {name: int(count.sum()) for name, count in counts.items() if count.any()}
    caption = f"Of {sum(totals.values()):,} fits, {', '.join(f'{n:,} {name}' for name, n in totals.items())}."
    if list(totals) == ["converged"]:
        caption = f"All {totals['converged']:,} fits converged."
    if result.gap is not None:
        caption += " The duality gap bounds how far a fit is from its optimum; the dashed line is the tolerance."
    draw = partial(tuning_plots.convergence, counts=counts, gap=result.gap, tol=getattr(model, "tol", None))
    is_telling = result.gap is not None or list(totals) != ["converged"]
    view.plots["convergence"] = Plot("Convergence", caption, draw, 3.0, is_telling)
