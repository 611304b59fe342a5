"""From what the user calls X to a float64 matrix."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from sklearn.utils import check_array

from jaxlasso.core.data import Columns
from jaxlasso.core.errors import InputError
from jaxlasso.engine import memory

LARGEST = 1e150  # squares of larger values overflow


def encode(X: Any, known: Columns | None = None, owner: str = "the model") -> tuple[np.ndarray, Columns]:
    """The matrix and its columns. With `known` columns, those are matched by name where both sides have names.

    A text column becomes one 0/1 column per level, with no reference level. So a level that a fold lacks is a
    constant column there, which is the same as never having seen it.
    """
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        matrix, columns = _encode_frame(X, known)
    elif known is not None and known.levels:
        raise InputError("This model was fitted with text columns, so X must be a data frame that has them.")
    else:
        matrix = _dense(X)
        columns = Columns(matrix.shape[1])
    if known is not None and columns.count != known.count:
        raise InputError(
            f"X has {columns.count} features, but {owner} is expecting {known.count} features as input."
        )
    return matrix, known or columns


def check_values(X: np.ndarray, columns: Columns, accepts_nan: bool) -> bool:
    """Refuse infinite and overflowing values, and NaN unless it is accepted. Returns whether there is NaN."""
    if -LARGEST <= X.min() and X.max() <= LARGEST:
        return False
    bad = np.abs(X) > LARGEST if accepts_nan else ~(np.abs(X) <= LARGEST)
    if not bad.any():
        return True
    row, column = np.argwhere(bad)[0]
    value = X[row, column]
    name = column if columns.names is None else repr(columns.encoded_names()[column])
    place = f"row {row}, column {name} (counting from 0)"
    if np.isnan(value):
        raise InputError(f'X contains NaN in {place}. Use missing="mean" to impute it inside each fold.')
    if np.isinf(value):
        raise InputError(f"X contains infinity in {place}.")
    raise InputError(f"X contains {value:g} in {place}; values must lie within ±{LARGEST:g}.")


def _dense(X: Any) -> np.ndarray:
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype == np.float64 and X.size:
        return X
    if hasattr(X, "toarray"):
        memory.require(3 * 8 * X.shape[0] * X.shape[-1], f"A dense copy of this sparse {X.shape} matrix")
        X = X.toarray()
    if isinstance(X, np.ma.MaskedArray):
        X = X.astype(float).filled(np.nan)
    try:
        return np.asarray(check_array(X, dtype=np.float64, ensure_all_finite=False, input_name="X"))
    except ValueError as error:
        cells = np.asarray(X, object)
        for (row, column), cell in np.ndenumerate(cells if cells.ndim == 2 else np.empty((0, 0))):
            if isinstance(cell, str) and not _is_number(cell):
                raise InputError(
                    f"X has the text {cell!r} in row {row}, column {column} (counting from 0). "
                    "Pass a data frame if the column holds categories."
                ) from None
        raise InputError(str(error)) from None


def _is_number(cell: Any) -> bool:
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return True


def _encode_frame(frame: Any, known: Columns | None) -> tuple[np.ndarray, Columns]:
    names = tuple(str(name) for name in frame.columns)
    if len(set(names)) < len(names):
        raise InputError(
            f"X has more than one column named {frame.columns[frame.columns.duplicated()][0]!r}."
        )
    if known is not None and known.names is not None and names != known.names:
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in known.names if name not in position]:
            shown = ", ".join(map(repr, absent[:10])) + (", …" if len(absent) > 10 else "")
            raise InputError(f"X lacks {len(absent)} of the model's columns: {shown}.")
        frame, names = frame.iloc[:, [position[name] for name in known.names]], known.names
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes], bool)
    if known is not None and known.levels:
        numeric &= [name not in known.levels for name in names]
    if numeric.all():
        return _dense(frame.to_numpy(np.float64, na_value=np.nan)), Columns(len(names), names)
    levels: dict[str, list[str]] = {}
    blocks = {}
    for j in np.flatnonzero(~numeric):
        column, name = frame.iloc[:, j], names[j]
        if not (_is_category(column, name) if known is None else name in known.levels):
            blocks[j] = _numbers(column, name)[:, None]
            continue
        labels = _labels(column)
        levels[name] = sorted(set(labels.tolist())) if known is None else known.levels[name]
        memory.require(
            24 * len(labels) * len(levels[name]), f"Encoding the {len(levels[name])} levels of {name!r}"
        )
        blocks[j] = labels[:, None] == np.array(levels[name])
    columns = Columns(len(names), names, levels)
    origin = columns.origin()
    matrix = np.empty((len(frame), len(origin)))
    matrix[:, numeric[origin]] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    for j, block in blocks.items():
        matrix[:, origin == j] = block
    return _dense(matrix), columns


MISSING_LEVEL = "(missing)"
_MISSING_WORDS = ("", "NA", "?")


def _is_missing(column: Any) -> np.ndarray:
    return np.asarray(column.isna() | column.astype(str).str.strip().isin(_MISSING_WORDS))


def _labels(column: Any) -> np.ndarray:
    """Levels as text. A missing value is a level of its own, and 2.0 is the level 2."""
    cells = [int(v) if isinstance(v, float) and v.is_integer() else v for v in column.astype(object)]
    return np.where(_is_missing(column), MISSING_LEVEL, [str(cell).strip() for cell in cells])


def _is_category(column: Any, name: str) -> bool:
    """A column that is mostly numbers is a number column, so that a stray word in it is an error."""
    if column.dtype.name == "category":
        return True
    if column.dtype.kind in "mMc":
        raise InputError(
            f"Column {name!r} holds {column.dtype} values. Turn it into numbers or leave it out."
        )
    cells = column[~_is_missing(column)]
    return 2 * sum(map(_is_number, cells)) < len(cells)


def _numbers(column: Any, name: str) -> np.ndarray:
    cells = np.where(_is_missing(column), np.nan, column.to_numpy(object))
    for row, cell in enumerate(cells):
        if not _is_number(cell):
            raise InputError(
                f"Column {name!r} holds numbers, but has the text {cell!r} in row {row} (counting from 0). "
                "Correct it, or give the column the dtype category."
            )
    return np.asarray(cells, np.float64)
