"""What a column holds: numbers, categories, or something that is no feature."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import spell
from jaxlasso.io.layout import tidy
from jaxlasso.io.numbers import MISSING_AMONG_NUMBERS
from jaxlasso.io.selectors import loosely
from jaxlasso.io.table import Table

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d{{1,2}}\2\d{{2,4}}|\d{{1,2}}\.?[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})"
    r"([ T]\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d(\.\d+)?)?( [ap]m)?",
    re.I,
)
_MEASUREMENT = re.compile(r"[<>≤≥~]? ?-?\d+([.,]\d+)?( ?[^\d\s]{1,8})?")
_GENOTYPE = re.compile(r"((\w)/?\2)+")
_ID_NAME = re.compile(r"(.*[\W_])?(id|no|nr|num|number|index|row|subject|patient|sample)\W*", re.I)
_DATE_NAME = re.compile(r"\b(date|datum|fecha|dob)\b")
_SPLIT_NAMES = {"train", "test", "is train", "is test", "training", "train test", "holdout", "split", "fold"}
_SPLIT_LABELS = {"train", "training", "test", "testing", "val", "valid", "validation", "holdout"}


def holds_numbers(table: Table, j: int) -> bool:
    """Whether a column is meant as numbers, so that any word in it is a mistake and not a category."""
    if not table.word[:, j].any():
        return True
    numbers = table.numbers[:, j][~np.isnan(table.numbers[:, j])]
    words = [word for word in table.text(j)[table.word[:, j]] if word.lower() not in MISSING_AMONG_NUMBERS]
    if len(numbers) >= max(1, len(words)) or len(set(numbers)) > max(5, len(set(words))):
        return True
    # Values such as "12.5 mg" or "<0.1" would otherwise become one category each.
    distinct = set(words)
    return (
        len(distinct) > 10
        and all(_MEASUREMENT.fullmatch(word) for word in distinct)
        and len({re.sub(r"[\d.,-]", "", word) for word in distinct}) <= 2
        and any(re.search(r"[ <>.,]", word) for word in distinct)
    )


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
            if text[i].lower() not in MISSING_AMONG_NUMBERS:
                raise InputError(
                    f"{table.cell(i, j)}, which is not a finite number. Correct it, or count it as missing "
                    f"with --missing.{advice}"
                )
    return values


def label_key(label: str) -> str:
    """Labels with one key are one category. Yes and 'yes.' are; the genotypes AA, Aa and aa are not."""
    key = loosely(label).rstrip(".") or label
    return label if _GENOTYPE.fullmatch(key) else key


def labels_of(table: Table, j: int, as_typed: bool = False) -> tuple[NDArray[np.object_], dict[str, str]]:
    """A column's labels, with None for missing values; and the spellings that were merged into another."""
    labels = np.full(len(table.rows), None, object)
    word, number = table.word[:, j], ~np.isnan(table.numbers[:, j])
    labels[word] = [tidy(text) for text in table.text(j)[word]]
    labels[number] = [spell(value) for value in table.numbers[number, j]]
    commonest: dict[str, str] = {}
    merged = {}
    for label, _ in Counter(() if as_typed else labels[word]).most_common():
        if (usual := commonest.setdefault(label_key(label), label)) != label:
            merged[label] = usual
    if merged:
        labels[word] = [merged.get(label, label) for label in labels[word]]
    return labels, merged


def why_no_feature(table: Table, j: int, is_numeric: bool) -> str | None:
    """The reason to leave a column out unless it is asked for, or None."""
    present = table.word[:, j] | ~np.isnan(table.numbers[:, j])
    if not present.any():
        return "empty"
    name = table.names[j]
    if is_numeric:
        values = table.numbers[:, j]
        if _is_row_number(values, name):
            return "row number"
        if _DATE_NAME.search(loosely(name)) and (abs(values[present] - 40_000) < 25_000).all():
            return "dates"  # a spreadsheet's day numbers, 1941 to 2077
        distinct = {spell(value) for value in values[present]} if loosely(name) in _SPLIT_NAMES else set()
    else:
        distinct = set(table.text(j)[present])
        if 2 * sum(bool(_DATE.fullmatch(text)) for text in distinct) > len(distinct):
            return "dates"
        if len(distinct) == present.sum() > 1 or len(distinct) > max(10, 0.75 * present.sum()):
            return "identifier"
    by_name = loosely(name) in _SPLIT_NAMES and len(distinct) <= (20 if loosely(name) == "fold" else 2)
    if by_name or (len(distinct) > 1 and {text.lower() for text in distinct} <= _SPLIT_LABELS):
        return "split marker"
    return "no name" if table.unnamed[j] else None


def _distinct_integers(values: NDArray[np.float64]) -> bool:
    """A few cells may be missing or repeated, as they are after rows have been added or copied."""
    present = values[~np.isnan(values)]
    return len(set(present)) >= max(5, 0.95 * len(values)) and bool((present == np.round(present)).all())


def _is_row_number(values: NDArray[np.float64], name: str) -> bool:
    """A count of the rows: in any order, or in order with some rows deleted since."""
    if not _distinct_integers(values):
        return False
    values = values[~np.isnan(values)]
    steps, span, count = np.diff(values), np.ptp(values) + 1, len(set(values))
    ordered, from_start = (steps >= 0).all() or (steps <= 0).all(), values.min() in (0, 1)
    if span == count:
        return bool(ordered or from_start or count >= 10)
    dense = span <= 1.5 * count and (from_start or count >= 20)
    return bool(ordered and (dense or _ID_NAME.fullmatch(name)))


def looks_like_identifier(table: Table, j: int) -> bool:
    """Whole numbers that never repeat, in a column with a telling name or at the table's edge."""
    values = table.numbers[:, j]
    telling = _ID_NAME.fullmatch(table.names[j]) or table.names[j].endswith(("ID", "Id"))
    return bool(telling or (j == 0 and len(values) >= 20)) and _distinct_integers(values)
