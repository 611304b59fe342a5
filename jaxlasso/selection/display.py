"""Results as plain text and as JSON-ready values."""

from __future__ import annotations

import inspect
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

SCORE_LABELS = {"r2": "R²", "mse": "MSE", "rmse": "RMSE", "mae": "MAE", "auc": "AUC", "brier": "Brier score"}
_MOST_COEFFICIENTS = 40


def is_code(value: object) -> bool:
    """Whether a parameter is a function or an Optax optimiser, whose own text is an address in memory."""
    return (
        inspect.isfunction(value) or isinstance(value, partial) or (hasattr(value, "init") and hasattr(value, "update"))
    )


def name_of(value: object) -> str:
    """`optax.adam` is adam, and `partial(optax.sgd, momentum=0.9)` is sgd(momentum=0.9). Other values are as ever."""
    if isinstance(value, partial):
        given = [*map(cell, value.args), *(f"{name}={cell(own)}" for name, own in value.keywords.items())]
        return f"{name_of(value.func)}({', '.join(given)})"
    if inspect.isfunction(value):
        return value.__name__.replace("<lambda>", "function")
    return "Optax optimiser" if is_code(value) else str(value)


def readable(points: Sequence[Mapping[str, Any]], among: Sequence[Mapping[str, Any]] = ()) -> list[dict[str, Any]]:
    """With names in place of code. Any that would share one are numbered, in their order `among` a grid's points."""
    names = {id(value): name_of(value) for point in (*among, *points) for value in point.values() if is_code(value)}
    for name, count in Counter(names.values()).items():
        if count > 1:
            alike = [key for key, own in names.items() if own == name]
            names |= {key: f"{name} {number}" for number, key in enumerate(alike, 1)}
    return [{name: names.get(id(value), value) for name, value in point.items()} for point in points]


def cell(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return "-" if math.isnan(value) else f"{value:.0f}" if 1e4 <= abs(float(value)) < 1e9 else f"{value:.4g}"
    return name_of(value)


def table(columns: Mapping[str, Sequence[Any]]) -> str:
    """Aligned columns under their names: the first to the left, the others to the right."""
    texts = [[name, *map(cell, values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in texts]
    return "\n".join(
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in zip(*texts, strict=True)
    )


def settings(params: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={cell(value)}" for name, value in params.items()) or "the model's own parameters"


def by_column(points: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """None stands where a point lacks a parameter."""
    names = dict.fromkeys(name for point in points for name in point)
    return {name: [point.get(name) for point in points] for name in names}


def notes(sentences: Sequence[str]) -> str:
    """A last paragraph, if there are any."""
    return "\n" * bool(sentences) + "".join(f"\nNote: {sentence}" for sentence in sentences)


def modelled_class(classes: np.ndarray | None) -> dict[str, object]:
    """What coefficients describe: the log-odds of the second of two classes, or a score for each of more."""
    if classes is None:
        return {}
    return {"log_odds_of": classes[1], "against": classes[0]} if len(classes) == 2 else {"classes": classes}


def log_odds(model: object) -> str:
    """What the coefficients of a linear model of two classes mean. For any other model, nothing."""
    classes = list(getattr(model, "classes_", ()))
    return f"log-odds of {classes[1]} against {classes[0]}" if len(classes) == 2 and hasattr(model, "coef_") else ""


def effects(model: Any) -> dict[str, Any]:
    """A fitted model's coefficients, or else its importances, by feature name."""
    names = getattr(model, "encoded_names_", None)
    if names is not None and hasattr(model, "coef_"):
        coef = np.asarray(model.coef_).reshape(-1, len(names))
        values = coef[0] if len(coef) == 1 else coef.T
        equation = {"intercept": np.squeeze(model.intercept_)[()], "coef": dict(zip(names, values, strict=True))}
        return modelled_class(getattr(model, "classes_", None)) | equation
    if names is not None and hasattr(model, "feature_importances_"):
        return {"importance": dict(zip(names, model.feature_importances_, strict=True))}
    return {}


def effects_table(model: Any) -> str:
    """The non-zero coefficients or importances, in the table's order, up to a screenful."""
    found = effects(model)
    if not found:
        return ""
    kind = "coef" if "coef" in found else "importance"
    used = [(name, value) for name, value in found[kind].items() if np.count_nonzero(value)]
    rows = [("(intercept)", found.get("intercept"))] * (kind == "coef") + used[:_MOST_COEFFICIENTS]
    values = np.array([value for _, value in rows]).reshape(len(rows), -1 if rows else 1).T
    heads = ["coefficient" if kind == "coef" else kind] if len(values) == 1 else list(map(str, model.classes_))
    text = table({"feature": [name for name, _ in rows], **dict(zip(heads, values, strict=True))})
    more = f"; the first {_MOST_COEFFICIENTS} are shown" if len(used) > _MOST_COEFFICIENTS else ""
    meaning = log_odds(model) and f" The coefficients are {log_odds(model)}."
    return f"{text}\n{len(used)} of {len(found[kind])} features are used{more}.{meaning}"


def plain(value: Any) -> Any:
    """Lists, dicts, numbers, text and None only. JSON has no NaN or infinity, so those become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple) and not is_code(value):
        return [plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if hasattr(value, "get_params"):
        return plain({"name": type(value).__name__, "params": value.get_params(deep=False), **effects(value)})
    return name_of(value)


class Printable:
    """A result whose table is also what a notebook or a prompt shows."""

    def __repr__(self) -> str:
        return str(self)

    def _export(self, names: str) -> dict[str, Any]:
        return {name: plain(getattr(self, name)) for name in names.split()}
