"""Checks on what the verbs and the estimators are given."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxlasso.core.data import Columns, Data
from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.work import SpareCard
from jaxlasso.engine.devices import resolve
from jaxlasso.selection.alignment import aligned
from jaxlasso.selection.features import LARGEST, check_values, encode
from jaxlasso.selection.frame_columns import as_frame
from jaxlasso.selection.grids import names_in
from jaxlasso.selection.groups import named_groups, refuse_parted_subjects, subject_groups
from jaxlasso.selection.protocol import Model, reads_source
from jaxlasso.selection.subjects import Subjects


class Groups(NamedTuple):
    labels: np.ndarray | None = None
    column: str | None = None
    subjects: Subjects | None = None  # if they were found, and not given


def as_model(model: Any, grid: object = None) -> Model:
    """One of our models as it is, or any other scikit-learn estimator behind the same protocol."""
    if isinstance(model, type) or not hasattr(model, "get_params") or not hasattr(model, "fit"):
        raise InputError(f"model must be an estimator such as jaxlasso.Lasso(), not {model!r}.")
    if hasattr(model, "make_grid"):
        return model  # type: ignore[no-any-return]
    from jaxlasso.selection.foreign import Foreign
    from jaxlasso.selection.piped import Piped, last_step

    if not hasattr(model, "predict"):
        raise InputError(f"model must be able to predict, and {type(model).__name__} has no predict.")
    path, last = last_step(model)
    if not hasattr(last, "make_grid"):
        return Foreign(model)
    is_replaced = any(path.startswith(f"{name}__") for name in names_in(grid))
    return Foreign(model) if is_replaced else Piped(model)


def check_folded(
    model: Model, X: object, y: object, groups: object, sample_weight: object, offset: object, device: str
) -> tuple[Data, np.ndarray]:
    """The table and its weights, for a verb that makes folds. A subject column is the groups, unless they are given."""
    found = choose_groups(X, y, groups)
    data = replace(check_data(model, X, y, offset, device, found.labels), grouped_by=found.column)
    if found.subjects is not None:
        data.note(
            f"{found.subjects.finding}, so each one's rows were kept on one side of every split. "
            'Pass groups="none" if the rows are independent.'
        )
    return data, check_weight(aligned(sample_weight, X, "sample_weight"), len(data.X))


def choose_groups(X: object, y: object, groups: object) -> Groups:
    """From labels, a column's name, "none", or None for a data frame's subjects."""
    if groups is None:
        subjects = subject_groups(X, aligned(y, X, "y"))
        return Groups() if subjects is None else Groups(subjects.labels, subjects.column, subjects)
    if isinstance(groups, str):
        if groups == "none":
            return Groups()
        groups = named_groups(X, groups)
    given = aligned(groups, X, "groups")
    if (frame := as_frame(X)) is not None and (labels := check_groups(given, len(frame))) is not None:
        refuse_parted_subjects(frame, labels)
    name = getattr(groups, "name", None)
    return Groups(np.asarray(given), name if isinstance(name, str) and name else None)


def check_data(model: Model, X: Any, y: Any, offset: Any = None, device: str = "auto", groups: Any = None) -> Data:
    """A matrix `y` holds one response in each column."""
    y, offset, groups = aligned(y, X, "y"), aligned(offset, X, "offset"), aligned(groups, X, "groups")
    platform, spare_card = resolve(device), None
    if device == "auto" and platform == "cuda":
        platform, spare_card = "cpu", SpareCard()
    matrix, columns = encode(X, lenient=reads_source(model))
    has_missing = check_values(matrix, columns, model.accepts_nan)
    if y is None:
        raise InputError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    target = np.asarray(y)
    if target.ndim not in (1, 2) or not target.size:
        raise InputError(
            f"y must be a vector, or a matrix with a response in each column; its shape is {target.shape}."
        )
    _check_length(target, len(matrix), "y")
    classes = None
    if model.has_classes:
        classes, target = _classes(target)
    responses = np.ascontiguousarray(_numbers(target, "y").reshape(len(matrix), -1).T)
    loss = model.make_loss(0 if classes is None else len(classes))
    loss.check(responses)
    offset = _check_offset(offset, len(matrix), loss)
    labels = check_groups(groups, len(matrix))
    return Data(
        matrix, responses, columns, loss, classes, offset, has_missing, platform, X, labels, spare_card=spare_card
    )


def check_new_data(model: Model, X: Any, columns: Columns, loss: Loss, offset: Any = None) -> Data:
    """Rows to predict, in the columns that a model was fitted on."""
    matrix, _ = encode(X, columns, type(model).__name__, lenient=reads_source(model))
    has_missing = check_values(matrix, columns, model.accepts_nan)
    offset = _check_offset(aligned(offset, X, "offset"), len(matrix), loss)
    return Data(matrix, np.empty((0, len(matrix))), columns, loss, None, offset, has_missing, source=X)


def check_weight(sample_weight: Any, rows: int, *, row_sets: bool = False) -> np.ndarray:
    """Weights as (n,), or as (row sets, n) if those are allowed."""
    weight = np.ones(rows) if sample_weight is None else _numbers(np.asarray(sample_weight), "sample_weight")
    if weight.ndim == 0:
        weight = np.full(rows, weight)
    if weight.shape[-1] != rows or weight.ndim > 1 + row_sets or not weight.size:
        raise InputError(f"sample_weight has shape {weight.shape}, but X has {rows} rows.")
    if (weight < 0).any():
        raise InputError(f"sample_weight is negative in row {np.argwhere(weight < 0)[0, -1]} (counting from 0).")
    if not weight.any(axis=-1).all():
        which = f" in row set {weight.any(axis=-1).argmin()}" if weight.ndim == 2 else ""
        raise InputError(f"Every sample weight is zero{which}: at least one must be non-zero.")
    return np.atleast_2d(weight) if row_sets else weight


def check_groups(groups: Any, rows: int) -> np.ndarray | None:
    """Group labels of any type, as (n,) labels with none missing."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise InputError(f"groups must be a vector; its shape is {labels.shape}.")
    _check_length(labels, rows, "groups")
    _check_present(labels, "groups")
    return labels.astype(str) if labels.dtype == object else labels


def _check_offset(offset: Any, rows: int, loss: Loss) -> np.ndarray | None:
    if offset is None:
        return None
    loss.check_offset()
    values = _numbers(np.asarray(offset), "offset")
    if values.shape != (rows,):
        raise InputError(f"offset has shape {values.shape}, but X has {rows} rows.")
    return values


def _check_length(values: np.ndarray, rows: int, name: str) -> None:
    if len(values) != rows:
        raise InputError(f"X has {rows} rows, but {name} has {len(values)}.")


def _check_present(labels: np.ndarray, name: str) -> None:
    if labels.dtype.kind in "fOM":
        from pandas import isna

        if (absent := isna(labels)).any():
            raise InputError(f"{name} contains NaN in row {np.argwhere(absent)[0, 0]} (counting from 0).")


def _numbers(values: np.ndarray, name: str) -> np.ndarray:
    if values.dtype.kind in "cmM":
        raise InputError(f"{'Complex' if values.dtype.kind == 'c' else 'Time'} data not supported in {name}.")
    axis = -1 if name == "sample_weight" else 0
    if values.dtype.kind not in "biuf":
        _check_present(values, name)
        for index, cell in np.ndenumerate(values):
            try:
                float(cell)
            except (TypeError, ValueError):
                place = f" in row {index[axis]} (counting from 0)" if index else ""
                raise InputError(f"{name} must hold numbers, but has {str(cell)!r}{place}.") from None
    numbers = values.astype(np.float64)
    if (bad := ~(np.abs(numbers) <= LARGEST)).any():
        value = numbers[bad][0]
        what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}, past ±{LARGEST:g},"
        raise InputError(f"{name} contains {what} in row {np.argwhere(np.atleast_1d(bad))[0, axis]} (counting from 0).")
    return numbers


def _classes(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _check_present(target, "y")
    if target.dtype.kind in "fc" and (_numbers(target, "y") % 1).any() and len(np.unique(target)) > 2:
        raise InputError("Unknown label type: continuous. A classifier needs class labels in y.")
    try:
        classes, codes = np.unique(target, return_inverse=True)
    except TypeError:
        raise InputError("y mixes labels of different types, such as numbers and text.") from None
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs two or more.")
    return classes, codes.reshape(target.shape)
