"""From what the user calls X to a float64 matrix."""

from __future__ import annotations

import sys
import warnings
from collections import Counter
from typing import Any

import numpy as np
from sklearn.utils import check_array

from jaxlasso.core.data import Columns
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.engine import memory

LARGEST = 1e150  # squares of larger values overflow
MISSING_LEVEL = "(missing)"
_MISSING_WORDS = ("", "NA", "?")
_FEW_LEVELS, _IDENTIFIER_SHARE = (10, 0.75)  # text with more levels than both, the latter of its rows, names rows


def encode(
    X: Any, known: Columns | None = None, owner: str = "the model", *, lenient: bool = False
) -> tuple[np.ndarray, Columns]:
    """The matrix and its columns. `known` columns are matched by name, where both sides have names.

    A text column becomes one 0/1 column per level, with no reference level. So a level that a fold lacks is a
    constant column there, which is the same as never having seen it.

    lenient: for another library's estimator, which reads X itself. Any column passes, as codes.
    """
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):  # Polars and Arrow
        X = X.to_pandas()
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(X, pandas.DataFrame):
        matrix, columns = _encode_frame(X, known, lenient)
    elif known is not None and known.levels:
        raise InputError("This model was fitted with text columns, so X must be a data frame that has them.")
    else:
        matrix = _dense(X)
        columns = Columns(matrix.shape[1])
    if known is not None and columns.count != known.count:
        raise InputError(f"X has {columns.count} features, but {owner} is expecting {known.count} features as input.")
    return matrix, known or columns


def check_values(X: np.ndarray, columns: Columns, accepts_nan: bool) -> bool:
    """Refuse infinite and overflowing values, and NaN unless it is accepted. Returns whether there is NaN."""
    if X.min() >= -LARGEST and X.max() <= LARGEST:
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
        X = np.ma.filled(X.astype(float), np.nan)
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


def _encode_frame(frame: Any, known: Columns | None, lenient: bool) -> tuple[np.ndarray, Columns]:
    names = tuple(str(name) for name in frame.columns)
    if len(set(names)) < len(names):
        raise InputError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}.")
    if known is not None and known.names is not None and names != known.names:
        unused = [name for name, own in known.levels.items() if not own and name not in names]
        frame, names = frame.assign(**dict.fromkeys(unused, "")), (*names, *unused)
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
        try:
            blocks[j], own = _encode_column(column, name, known)
        except InputError:
            if not lenient:
                raise
            blocks[j], own = column.astype(str).factorize()[0][:, None], None
        if own == [] and lenient:
            blocks[j] = column.factorize()[0][:, None]
        elif own is not None:
            levels[name] = own
    if known is None and (unused := [name for name, own in levels.items() if not own]):
        warnings.warn(
            f"Left out {', '.join(map(repr, unused))}: text that seldom repeats is an identifier, not a "
            "feature. To use such a column, give it the dtype category.",
            JaxlassoWarning,
            stacklevel=5,
        )
    columns = Columns(len(names), names, levels)
    origin = columns.origin()
    matrix = np.empty((len(frame), len(origin)))
    matrix[:, numeric[origin]] = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    for j, block in blocks.items():
        matrix[:, origin == j] = block
    return _dense(matrix), columns


def _encode_column(column: Any, name: str, known: Columns | None) -> tuple[np.ndarray, list[str] | None]:
    """A column that has no number dtype: its block of X, and its levels, which are None for numbers."""
    from pandas.api.types import infer_dtype

    if (kind := infer_dtype(column)).startswith(("date", "time", "period", "complex")):
        raise InputError(f"Column {name!r} holds {kind} values. Turn it into numbers or leave it out.")
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {name!r} holds lists or other objects, not numbers or text.") from None
    cells = [*distinct, ""]  # the code of a missing value is −1
    labels = np.array([_label(cell) for cell in cells], object)
    present = labels != MISSING_LEVEL
    is_word = present & [not _is_number(cell) for cell in cells]
    is_declared = kind == "categorical" or str(column.dtype).startswith("dictionary")
    # A column that is mostly numbers is a number column, so that a stray word in it is an error.
    is_mostly_words = 2 * is_word[codes].sum() > present[codes].sum()
    if not (is_declared or is_mostly_words if known is None else name in known.levels):
        if (stray := is_word[codes]).any():
            raise InputError(
                f"Column {name!r} holds numbers, but has the text {cells[codes[stray.argmax()]]!r} in row "
                f"{stray.argmax()} (counting from 0). Correct it, or give the column the dtype category."
            )
        numbers = [float(cell) if is_there else np.nan for cell, is_there in zip(cells, present, strict=True)]
        return np.array(numbers)[codes, None], None
    levels = sorted(set(labels[np.unique(codes)])) if known is None else known.levels[name]
    is_identifier = len(set(labels[present])) > max(_FEW_LEVELS, _IDENTIFIER_SHARE * present[codes].sum())
    if known is None and is_identifier and not is_declared:
        levels = []
    memory.require(24 * len(codes) * len(levels), f"Encoding the {len(levels)} levels of {name!r}")
    position = {level: k for k, level in enumerate(levels)}
    return np.array([position.get(label, -1) for label in labels])[codes, None] == np.arange(len(levels)), levels


def _label(cell: Any) -> str:
    """A level as text. A missing value is a level of its own, and 2.0 is the level 2."""
    text = str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell).strip()
    return MISSING_LEVEL if text in _MISSING_WORDS else text
