"""Finding the column that says which rows come from one subject, so that folds keep those rows together."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.selection.frame_columns import as_frame, has_number_dtype, interpret, keeps_all, kept_columns, read_series
from jaxlasso.selection.identifiers import (
    FEW_LEVELS,
    LEFT_OUT,
    Column,
    Finding,
    Kind,
    Naming,
    few_whole,
    find_identifiers,
    is_whole,
    may_tell,
    naming,
)

SAMPLED_COLUMNS = 200  # enough to tell whether two rows are alike; more would cost time on a wide table
_MOST_TEXT_COLUMNS = 100  # text columns past these are genotypes or answers, and are judged by name alone
_MOST_ROWS_EACH = 20  # a level with more rows on average is a category, unless its name says otherwise
_MOST_BLANKS = 0.25  # of the rows; with more, a subject may be named on its first row only
_ALIKE = 0.5  # the ratio of squared distances at which half of the features' variance lies between subjects
_STANDARD_ERRORS = 4  # so that chance raises an alarm in about one table in 10,000
_MOST_ROWS_COMPARED = 2000  # which bounds the cost on a tall table


class Subjects(NamedTuple):
    column: str
    labels: np.ndarray


class Wording(NamedTuple):
    """How the user gives groups, says that there are none, and counts rows."""

    groups: str
    none: str
    row_numbers: np.ndarray | None = None

    def row(self, position: int) -> str:
        return f"row {position} (counting from 0)" if self.row_numbers is None else f"row {self.row_numbers[position]}"


def subject_groups(X: object, y: object = None) -> Subjects | None:
    """The subjects of a data frame in which they repeat. It is an error if a column only may hold them.

    `y` is optional evidence: a target with one value for each label gives a subject column away.
    """
    frame = as_frame(X)
    if frame is None or frame.empty or keeps_all(frame):
        return None
    names = [str(name) for name in frame.columns.tolist()]
    is_number = has_number_dtype(frame, names)
    telling = np.array([may_tell(name) for name in names])
    head = frame.head().iloc[:, is_number].to_numpy(np.float64, na_value=np.nan)
    telling[np.flatnonzero(is_number)[few_whole(head)]] = True
    numeric = np.union1d(evenly(np.flatnonzero(is_number)), np.flatnonzero(is_number & telling))
    text = np.union1d(np.flatnonzero(~is_number)[:_MOST_TEXT_COLUMNS], np.flatnonzero(~is_number & telling))
    others = []
    for j in text:
        with suppress(InputError):  # `encode` says what is wrong with it, if the model cannot take it
            others.append(interpret(read_series(frame.iloc[:, j], names[j]))[0])
    numbers = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    own = [names[j] for j in numeric]
    first = names[0] if isinstance(frame.columns[0], str) else ""  # numbered columns are an array's
    found = find_identifiers(own, numbers, others, first)
    wording = Wording("groups=X[{!r}]", 'groups="none"')
    return choose_subjects(found, kept_columns(frame), own, numbers, y, wording)


def evenly(positions: np.ndarray) -> np.ndarray:
    """At most about `SAMPLED_COLUMNS` of these."""
    return positions[:: max(1, len(positions) // SAMPLED_COLUMNS)]


def choose_subjects(
    found: Mapping[str, Finding],
    kept: Container[str],
    names: list[str],
    numbers: np.ndarray,
    y: object,
    wording: Wording,
) -> Subjects | None:
    """The subjects among the columns in `found`. `numbers` are measurements on the rows, with these `names`."""
    sure = [column for kind, column in found.values() if kind is Kind.SUBJECT]
    people = [column for column in sure if naming(column.name) in (Naming.SUBJECT_ID, Naming.SUBJECT)]
    for name, (kind, column) in found.items():
        if people or kind is Kind.SUBJECT or name in kept:  # a column of patients leaves no doubt
            continue
        if why := _doubt(kind, column, found, names, numbers, y):
            raise InputError(
                f"Column '{name}' may say which rows come from one subject: {why}. A subject on both sides of a "
                f"split makes the scores too good. Give {wording.groups.format(name)} if it does, or "
                f"{wording.none} if the rows are independent."
            )
    if not sure:
        return None
    widest, *others = sorted(people or sure, key=lambda column: len(column.distinct))
    for other in others:
        if not _lies_within(other, widest):
            raise InputError(
                f"Both '{widest.name}' and '{other.name}' name subjects that repeat, and they divide the rows "
                f"differently. Choose one, as in {wording.groups.format(widest.name)}, or give {wording.none}."
            )
    if (blank := widest.codes < 0).any():
        raise InputError(
            f"Column '{widest.name}' names subjects that repeat, but {wording.row(int(blank.argmax()))} has none, so "
            f"its fold is unknown. Fill it in, or give {wording.none} if the rows are independent."
        )
    labels = widest.distinct[widest.codes]
    return Subjects(widest.name, labels.astype(str) if widest.is_text else labels)


def _lies_within(fine: Column, coarse: Column) -> bool:
    named = fine.codes >= 0
    return np.unique([fine.codes[named], coarse.codes[named]], axis=1).shape[1] == len(fine.distinct)


def _doubt(
    kind: Kind, column: Column, found: Mapping[str, Finding], names: list[str], numbers: np.ndarray, y: object
) -> str | None:
    """The reason to suspect that a column holds subjects, or None."""
    count, rows = len(column.distinct), len(column.codes)
    if kind is Kind.MAYBE_SUBJECT:
        return f"it has the name of an identifier, and {count:,} values in {rows:,} rows"
    if not column.repeats:
        is_sparse = kind is Kind.IDENTIFIER and column.filled < (1 - _MOST_BLANKS) * rows
        if is_sparse and column.codes[0] >= 0 and naming(column.name) in (Naming.SUBJECT_ID, Naming.SUBJECT):
            return f"it is blank in {rows - column.filled:,} rows, which may belong to the subject above them"
        return None
    if count <= max(FEW_LEVELS, rows / _MOST_ROWS_EACH) or not (column.is_text or is_whole(column)):
        return None
    if naming(column.name) in (Naming.QUANTITY, Naming.DESIGN, Naming.DESIGN_ID):
        return None
    if column.is_serial:
        return f"it has {count:,} numbered labels, such as '{column.distinct[0]}', in {rows:,} rows"
    if column.is_text and y is not None and _fixes_target(column, np.asarray(y)):
        return f"each of its {count:,} labels has a target of its own"
    measured = [name != column.name and not (name in found and found[name].kind in LEFT_OUT) for name in names]
    if any(measured) and _rows_are_alike(column, numbers[:, measured]):
        return f"rows that share one of its {count:,} values are much alike"
    return None


def _fixes_target(column: Column, y: np.ndarray) -> bool:
    if y.shape != column.codes.shape or y.dtype.kind not in "iuf" or column.filled - len(column.distinct) < FEW_LEVELS:
        return False
    target = Column.of("", np.where(column.codes >= 0, y, np.nan))
    return len(target.distinct) > FEW_LEVELS and _lies_within(column, target)


def _rows_are_alike(column: Column, numbers: np.ndarray) -> bool:
    """Whether rows that share a value are far closer to one another than to the rows of the next value."""
    order = np.argsort(column.codes, kind="stable")[len(column.codes) - column.filled :][:_MOST_ROWS_COMPARED]
    rows = np.ma.masked_invalid(numbers[order])
    with np.errstate(over="ignore", invalid="ignore"):  # values too large to square are refused later, by name
        # Two rows taken at random are at a distance of about 1.
        distance = ((rows[1:] - rows[:-1]) ** 2 / (2 * rows.var(axis=0))).mean(axis=1).filled(0)
    same = np.diff(column.codes[order]) == 0
    # Exact copies are kept together in any case, and equal rows of a few categories prove nothing.
    within, across = distance[same & (distance > 0)], distance[~same & (distance > 0)]
    if min(len(within), len(across)) < FEW_LEVELS:
        return False
    if not column.is_text and across.mean() < _ALIKE:
        return False  # the next value is close too, so this is a measurement that the features follow
    error = np.sqrt(within.var() / len(within) + across.var() / len(across))
    return bool(within.mean() < min(_ALIKE * across.mean(), across.mean() - _STANDARD_ERRORS * error))
