"""From what the user calls X to a float64 matrix."""

from __future__ import annotations

import warnings
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils import check_array

from jaxlasso.core.data import Columns
from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.engine import memory
from jaxlasso.selection.frame_columns import (
    as_frame,
    has_number_dtype,
    how_to_keep,
    interpret,
    is_declared,
    keeps_all,
    kept_columns,
    numbers_in,
    read_series,
    verdict,
)
from jaxlasso.selection.identifiers import FEW_LEVELS, LEFT_OUT, Column, Kind, find_identifiers, names_a_count
from jaxlasso.selection.labels import MISSING_LEVEL, match_levels

if TYPE_CHECKING:
    import pandas as pd

LARGEST = 1e150  # squares of larger values overflow
_MOST_NAMED = 10  # columns or labels in one message


def encode(
    X: Any, known: Columns | None = None, owner: str = "the model", *, lenient: bool = False
) -> tuple[np.ndarray, Columns]:
    """The matrix and its columns. `known` columns are matched by name, where both sides have names.

    A text column becomes one 0/1 column per level, with no reference level, so a level that a fold lacks is a
    constant column there. A label that `known` lacks gets each level's share of the training rows. An identifier is
    a column with no levels: it adds nothing to the matrix, and new rows need not have it.

    lenient: for another library's estimator, which reads X itself. Any column passes, as codes, and identifiers
        are left out in silence, so that they cannot hide copies of a row.
    """
    if (frame := as_frame(X)) is not None:
        matrix, columns = _encode_frame(frame, lenient) if known is None else _encode_new_rows(frame, known, lenient)
    elif known is not None and any(known.levels.values()):
        raise InputError("This model was fitted with text columns, so X must be a data frame that has them.")
    else:
        matrix = _dense(X)
        columns = Columns(matrix.shape[1])
        if known is not None and known.levels and columns.count == known.count:
            matrix = matrix[:, known.origin()]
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


def identifier_columns(X: object) -> list[str]:
    """The columns of a data frame that `encode` leaves out. It is an error if one only may be an identifier."""
    if (frame := as_frame(X)) is None:
        return []
    names = _names(frame)
    numeric = has_number_dtype(frame, names)
    others = []
    for j in np.flatnonzero(~numeric):
        if not is_declared(series := frame.iloc[:, j]):
            with suppress(InputError):  # it is neither labels nor numbers
                others.append(interpret(read_series(series, names[j]))[0])
    return _identifiers(frame, names, numeric, _number_block(frame, numeric), others)


def _names(frame: pd.DataFrame) -> tuple[str, ...]:
    names = tuple(map(str, frame.columns.tolist()))
    if len(set(names)) < len(names):
        raise InputError(f"X has more than one column named {Counter(names).most_common(1)[0][0]!r}.")
    return names


def _number_block(frame: pd.DataFrame, numeric: np.ndarray) -> np.ndarray:
    return np.asarray((frame if numeric.all() else frame.iloc[:, numeric]).to_numpy(np.float64, na_value=np.nan))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (", …" if len(names) > _MOST_NAMED else "")


def _encode_frame(frame: pd.DataFrame, lenient: bool) -> tuple[np.ndarray, Columns]:
    names = _names(frame)
    numeric = has_number_dtype(frame, names)
    numbers = _number_block(frame, numeric)
    read, undeclared, respelt = {}, [], []
    for j in np.flatnonzero(~numeric).tolist():
        series = frame.iloc[:, j]
        try:
            read[j] = read_series(series, names[j])
            if not is_declared(series):
                read[j], merged = interpret(read[j])
                undeclared.append(read[j])
                respelt += [f"{label!r} as {usual!r} in {names[j]!r}" for label, usual in merged.items()]
        except InputError:
            if not lenient:
                raise
            read[j] = Column.of(names[j], _codes(series))
    left_out = _identifiers(frame, names, numeric, numbers, undeclared)
    if lenient:
        # The matrix serves only to find equal rows, so free text need not cost a column for each label.
        read |= {j: Column.of(c.name, c.codes.astype(float)) for j, c in read.items() if len(c.distinct) > FEW_LEVELS}
        if len(left_out) == len(names):  # free text may be all that the estimator reads
            left_out = []
    else:
        _report(left_out, respelt, len(names))

    levels: dict[str, list[str]] = {name: [] for name in left_out}
    blocks = {}
    for j, column in read.items():
        if column.name in left_out:
            continue
        if column.is_text:
            levels[column.name] = sorted(set(_labels(column)))
            blocks[j], _ = _indicators(column, levels[column.name], None)
        else:
            blocks[j] = numbers_in(column)[:, None]
    columns = Columns(len(names), names, levels)
    return _assemble(columns, numeric, numbers, blocks), columns


def _codes(series: pd.Series) -> np.ndarray:
    return np.asarray(series.astype(str).factorize()[0], float)


def _identifiers(
    frame: pd.DataFrame, names: tuple[str, ...], numeric: np.ndarray, numbers: np.ndarray, others: list[Column]
) -> list[str]:
    if frame.empty or keeps_all(frame):
        return []
    if (judged := verdict.get()) is not None:  # a ColumnTransformer puts its own name before a column's
        return [name for name in names if name in judged or name.rpartition("__")[2] in judged]
    if frame.columns.dtype.kind in "iuf":  # numbered columns are an array's, which has no identifiers
        numeric, numbers = np.zeros_like(numeric), numbers[:, :0]
    own = names if numeric.all() else [names[j] for j in np.flatnonzero(numeric)]
    kept = kept_columns(frame)
    kinds = {name: found.kind for name, found in find_identifiers(own, numbers, others, names[0]).items()}
    for name, kind in kinds.items():
        if kind is Kind.MAYBE_IDENTIFIER and name not in kept:
            raise InputError(
                f"Column {name!r} holds whole numbers that never repeat, so it may be an identifier, which can leak "
                f"the target. Drop it or, if it is a measurement, {how_to_keep(name)}."
            )
        if kind is Kind.ROW_NUMBER and not names_a_count(name):  # a frame has an index for its row numbers
            kept.add(name)
    return sorted((name for name, kind in kinds.items() if kind in LEFT_OUT and name not in kept), key=names.index)


def _report(left_out: list[str], respelt: list[str], width: int) -> None:
    if left_out:
        message = (
            f"Left out {_listed(left_out)}: a column that names or counts the rows is an identifier, not a feature. "
            f"To use one, {how_to_keep(left_out[0])}."
        )
        if len(left_out) == width:
            raise InputError(f"X has no features. {message}")
        warnings.warn(message, JaxlassoWarning, stacklevel=6)
    if respelt:
        message = f"Read {', '.join(respelt[:_MOST_NAMED])}. The dtype category keeps labels as typed."
        warnings.warn(message, JaxlassoWarning, stacklevel=6)


def _encode_new_rows(frame: pd.DataFrame, known: Columns, lenient: bool) -> tuple[np.ndarray, Columns]:
    names = _names(frame)
    if known.names is not None and names != known.names:
        unused = [name for name, own in known.levels.items() if not own and name not in names]
        frame, names = frame.assign(**dict.fromkeys(unused, "")), (*names, *unused)
        position = {name: j for j, name in enumerate(names)}
        if absent := [name for name in known.names if name not in position]:
            raise InputError(f"X lacks {len(absent)} of the model's columns: {_listed(absent)}.")
        frame, names = frame.iloc[:, [position[name] for name in known.names]], known.names
    numeric = has_number_dtype(frame, names)
    if known.levels:
        numeric &= [name not in known.levels for name in names]
    blocks, unseen = {}, []
    for j in np.flatnonzero(~numeric).tolist():
        series, name = frame.iloc[:, j], names[j]
        try:
            if name not in known.levels:
                blocks[j] = numbers_in(read_series(series, name))[:, None]
            elif levels := known.levels[name]:
                blocks[j], new = _indicators(read_series(series, name, set(levels)), levels, known.shares.get(name))
                unseen += [f"{_listed(new)} in {name!r}"] if new else []
        except InputError:
            if not lenient or name in known.levels:
                raise
            blocks[j] = _codes(series)[:, None]
    if unseen and not lenient:
        outcome = "the average of the levels that it knows" if known.shares else "none of its levels"
        message = f"The model never saw {'; '.join(unseen[:_MOST_NAMED])}, and takes that as {outcome}."
        warnings.warn(message, JaxlassoWarning, stacklevel=6)
    columns = Columns(len(names), names, known.levels)
    return _assemble(columns, numeric, _number_block(frame, numeric), blocks), columns


def _labels(column: Column) -> list[str]:
    """The label of each code. A missing value is a level of its own, which comes last since its code is −1."""
    labels = [str(label) for label in column.distinct]
    return [*labels, MISSING_LEVEL] if (column.codes < 0).any() else labels


def _indicators(column: Column, levels: list[str], shares: np.ndarray | None) -> tuple[np.ndarray, list[str]]:
    """The column's block of X, and its labels that are none of the levels."""
    memory.require(24 * len(column.codes) * len(levels), f"Encoding the {len(levels)} levels of {column.name!r}")
    labels = _labels(column)
    positions = np.array(match_levels(labels, levels), int)
    block = positions[column.codes, None] == np.arange(len(levels))
    unseen = [label for label, position in zip(labels, positions, strict=True) if position < 0]
    if unseen and shares is not None:
        block = np.where(positions[column.codes, None] < 0, shares, block)
    return block, unseen


def _assemble(columns: Columns, numeric: np.ndarray, numbers: np.ndarray, blocks: dict[int, np.ndarray]) -> np.ndarray:
    """`numbers` holds the columns marked in `numeric`, and `blocks` the encoding of the others."""
    if numeric.all() and not columns.levels:
        return _dense(numbers)
    origin = columns.origin()
    matrix = np.empty((len(numbers), len(origin)))
    used = np.isin(np.flatnonzero(numeric), origin)
    matrix[:, numeric[origin]] = numbers if used.all() else numbers[:, used]
    for j, block in blocks.items():
        start = np.searchsorted(origin, j)
        matrix[:, start : start + block.shape[1]] = block
    return _dense(matrix)
