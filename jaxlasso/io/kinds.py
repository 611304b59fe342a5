"""What a file's column holds: numbers, categories, or something that is no feature."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.table import Table
from jaxlasso.selection import identifiers
from jaxlasso.selection.labels import MISSING_AMONG_NUMBERS, is_past_a_limit, loosely, other_spellings, tidy

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{2,4}}|\d{{1,2}}\.?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})"
    r"([ T]\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( [ap]m)?",
    re.I,
)
_DATE_NAME = re.compile(r"\b(date|datum|fecha|dob)\b")
_SPLIT_NAMES = {"train", "test", "is train", "is test", "training", "train test", "holdout", "split", "fold"}
_SPLIT_LABELS = {"train", "training", "test", "testing", "val", "valid", "validation", "holdout"}


def holds_numbers(table: Table, j: int) -> bool:
    """Whether a column is meant as numbers, so that any word in it is a mistake and not a category."""
    values, word = table.numbers[:, j], table.word[:, j]
    words = table.text(j)[word] if word.any() else ()
    return identifiers.holds_numbers(table.names[j], values[~np.isnan(values)], words)


def numbers_of(table: Table, columns: Sequence[int], advice: str = "") -> NDArray[np.float64]:
    """The columns as a matrix with NaN for missing values. Anything else that is no number is an error."""
    values = table.numbers[:, columns]
    suspect = table.word[:, columns] | table.ambiguous[:, columns] | np.isinf(values)
    for k in np.flatnonzero(suspect.any(axis=0)).tolist():
        j, text = columns[k], table.text(columns[k])
        for i in np.flatnonzero(suspect[:, k]).tolist():
            if table.ambiguous[i, j]:
                raise InputError(
                    f"{table.cell(i, j)}, which reads differently with a decimal point and a decimal comma. "
                    "Say which the file uses: --decimal point or --decimal comma."
                )
            if is_past_a_limit(text[i]):
                raise InputError(
                    f"{table.cell(i, j)}, which is a limit and not a number. Replace such values by numbers, such "
                    f"as half of a lower limit. --missing would treat them as unknown instead.{advice}"
                )
            if text[i].lower() not in MISSING_AMONG_NUMBERS:
                raise InputError(
                    f"{table.cell(i, j)}, which is not a finite number. Correct it, or count it as missing "
                    f"with --missing.{advice}"
                )
    return values


def labels_of(table: Table, j: int, as_typed: bool = False) -> tuple[NDArray[np.object_], dict[str, str]]:
    """A column's labels, with None for missing values; and the spellings that were merged into another."""
    labels = np.full(len(table.rows), None, object)
    present = table.word[:, j] | ~np.isnan(table.numbers[:, j])
    labels[present] = [tidy(text) for text in table.text(j)[present]]
    merged = {} if as_typed else other_spellings(Counter(labels[present]))
    if merged:
        labels[present] = [merged.get(label, label) for label in labels[present]]
    return labels, merged


def why_no_measurement(table: Table, j: int, labels: NDArray[np.object_] | None) -> str | None:
    """Whether a column is empty, holds dates or marks a split. `labels` are None for a column of numbers."""
    name = loosely(table.names[j])
    if labels is None:
        values = table.numbers[:, j][~np.isnan(table.numbers[:, j])]
        if not len(values) and not table.word[:, j].any():
            return "empty"
        if _DATE_NAME.search(name) and (abs(values - 40_000) < 25_000).all():
            return "dates"  # a spreadsheet's day numbers, 1941 to 2077
        distinct = {str(value) for value in values} if name in _SPLIT_NAMES else set()
    else:
        distinct = set(labels) - {None}
        if not distinct:
            return "empty"
        if 2 * sum(bool(_DATE.fullmatch(text)) for text in distinct) > len(distinct):
            return "dates"
    by_name = name in _SPLIT_NAMES and len(distinct) <= (20 if name == "fold" else 2)
    if by_name or (len(distinct) > 1 and {text.lower() for text in distinct} <= _SPLIT_LABELS):
        return "split marker"
    return None
