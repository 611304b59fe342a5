"""A data frame's column of text or objects, as numbers or as labels."""

from __future__ import annotations

import sys
from collections.abc import Container, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.selection.identifiers import LONGEST_EXACT, Column, holds_numbers, names_rows
from jaxlasso.selection.labels import MISSING, MISSING_AMONG_NUMBERS, other_spellings, tidy

if TYPE_CHECKING:
    import pandas as pd

KEEP = "keep"  # the key of `DataFrame.attrs` that lists columns to use although they look like identifiers
# While a verb fits another library's estimator: the identifiers of the verb's X. Our models inside that estimator
# leave out these and judge nothing again, since they see only some rows, and the steps before them lose `attrs`.
verdict: ContextVar[list[str] | None] = ContextVar("verdict", default=None)


def as_frame(X: object) -> pd.DataFrame | None:
    """A frame of pandas, Polars or Arrow as one of pandas, and None for anything else."""
    if hasattr(X, "to_pandas") and hasattr(X, "columns"):
        X = X.to_pandas()
    pandas = sys.modules.get("pandas")
    return X if pandas is not None and isinstance(X, pandas.DataFrame) else None


def keeps_all(frame: pd.DataFrame) -> bool:
    """Whether each column is known to be a feature, as those of a file are once it has been read."""
    return frame.attrs.get(KEEP) is True


def kept_columns(frame: pd.DataFrame) -> set[str]:
    kept = frame.attrs.get(KEEP) or ()
    return {kept} if isinstance(kept, str) else set(map(str, kept))


def how_to_keep(name: str) -> str:
    return f"set X.attrs[{KEEP!r}] = [{name!r}] (for Polars or Arrow, after X = X.to_pandas())"


def has_number_dtype(frame: pd.DataFrame, names: Sequence[str]) -> np.ndarray:
    """For each column, whether it can be taken as float64. An identifier that this would round cannot."""
    kinds = np.array([dtype.kind for dtype in frame.dtypes.tolist()], "U1")
    numeric = np.isin(kinds, list("biuf"))
    for j in np.flatnonzero(np.isin(kinds, list("iu"))).tolist():
        if names_rows(names[j]) and (frame.iloc[:, j] > LONGEST_EXACT).any():
            numeric[j] = False
    return numeric


def is_declared(series: pd.Series) -> bool:
    return str(series.dtype).startswith(("category", "dictionary"))


def read_series(series: pd.Series, name: str, levels: Container[str] = ()) -> Column:
    """The column's labels as typed. One of a model's `levels` is taken as it stands, even if it reads as missing."""
    from pandas.api.types import infer_dtype

    if (kind := infer_dtype(series)).startswith(("date", "time", "period", "complex")):
        raise InputError(f"Column {name!r} holds {kind} values. Turn it into numbers or leave it out.")
    try:
        codes, cells = series.factorize()
    except (TypeError, NotImplementedError):
        raise InputError(f"Column {name!r} holds lists or other objects, not numbers or text.") from None
    return _relabelled(name, [_label(cell, levels) for cell in cells.tolist()], codes)


def interpret(column: Column) -> tuple[Column, dict[str, str]]:
    """The column as numbers if it is meant so. Otherwise its labels, and the spellings that were merged into others."""
    values, is_word = _values(column)
    codes = column.codes[column.codes >= 0]
    numbers, words = values[codes[~is_word[codes]]], column.distinct[codes[is_word[codes]]]
    if holds_numbers(column.name, numbers, words):
        return Column.of(column.name, numbers_in(column)), {}
    merged = other_spellings(dict(zip(column.distinct, np.bincount(codes).tolist(), strict=True)))
    if merged:
        column = _relabelled(column.name, [merged.get(label, label) for label in column.distinct], column.codes)
    return column, merged


def numbers_in(column: Column) -> np.ndarray:
    """Each row's number, or NaN. A word that does not mean "missing" is an error."""
    if not column.is_text:
        return np.asarray(np.append(column.distinct, np.nan)[column.codes])
    values, is_word = _values(column)
    is_word &= np.array([label.lower() not in MISSING_AMONG_NUMBERS for label in column.distinct], bool)
    if (stray := np.append(is_word, False)[column.codes]).any():
        row = stray.argmax()
        raise InputError(
            f"Column {column.name!r} holds numbers, but has the text {column.distinct[column.codes[row]]!r} in row "
            f"{row} (counting from 0). Replace it by a number or NaN, or give the column the dtype category."
        )
    return np.asarray(np.append(values, np.nan)[column.codes])


def _values(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Each label's number, and whether it is a word instead."""
    values, is_word = np.full(len(column.distinct), np.nan), np.ones(len(column.distinct), bool)
    for k, label in enumerate(column.distinct):
        if "_" not in label:  # Python would read the code 1_2 as twelve
            with suppress(ValueError):
                values[k], is_word[k] = _FLAGS[label] if isinstance(label, _Flag) else float(label), False
    return values, is_word


class _Flag(str):
    """The label of a boolean cell, which unlike the text "True" is also a number."""


_FLAGS = {"False": 0.0, "True": 1.0}


def _label(cell: object, levels: Container[str]) -> str | None:
    """A cell as text, or None if it is missing. The number 2.0 is the label 2."""
    if isinstance(cell, bool | np.bool_):
        return _Flag(cell)
    text = str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell).strip()
    if text in levels:
        return text
    return None if not text or text in MISSING else tidy(text)


def _relabelled(name: str, labels: Sequence[str | None], codes: np.ndarray) -> Column:
    """The column whose rows have `labels[codes]`, where labels may coincide and the code −1 is missing."""
    distinct = sorted({label for label in labels if label is not None})
    position: dict[str | None, int] = {label: k for k, label in enumerate(distinct)}
    return Column(name, np.array(distinct, object), np.array([*(position.get(x, -1) for x in labels), -1])[codes])
