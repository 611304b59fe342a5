"""Finding the column that says which rows come from one subject, so that folds keep those rows together."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.selection.identifiers import (
    FEW_LEVELS,
    LEFT_OUT,
    Column,
    Finding,
    Kind,
    Naming,
    is_whole,
    may_be_initials,
    may_tell,
    names_rows,
    naming,
)
from jaxlasso.selection.likeness import ALIKE, NEARLY_SAME, fixes_target, lies_within, rows_are_alike
from jaxlasso.selection.splits import group_name

SAMPLED_COLUMNS = 200  # enough to tell whether two rows are alike; more would cost time on a wide table
_MOST_ROWS_EACH = 20  # a level with more rows on average is a category, unless its name says otherwise
_FEW_ROWS_EACH = 4  # on average; with fewer, most levels of a category could teach a model nothing
_FEWEST_SUBJECTS = 5  # fewer numbered labels are arms or kinds, however alike their rows
_FEWEST_COLUMNS = 5  # one cause, such as a dose, may well set fewer measurements than this
_MOST_BLANKS = 0.25  # of the rows; with more, a subject may be named on its first row only
_OF_PEOPLE = (Naming.SUBJECT_ID, Naming.SUBJECT)
_STEM = re.compile(r"(.+)[-_. ][^-_. ]+|(.*\d)[^\W\d_]+\d*")  # of P01_rep2, or of P01b and P01r2
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d")


class Subjects(NamedTuple):
    column: str
    labels: np.ndarray
    by_stem: bool = False  # the labels are the first parts of the column's names

    @property
    def finding(self) -> str:
        """The start of a sentence that tells the user."""
        count = len(np.unique(self.labels))
        if self.by_stem:
            return (
                f"The names in '{self.column}' begin with {count:,} stems, such as '{self.labels[0]}', that mark "
                "subjects whose rows are much alike"
            )
        return f"'{self.column}' names {count:,} subjects that repeat"


class Wording(NamedTuple):
    """How the user gives groups, says that there are none, and counts rows."""

    groups: str
    none: str
    row_numbers: np.ndarray | None = None

    def row(self, position: int) -> str:
        return f"row {position} (counting from 0)" if self.row_numbers is None else f"row {self.row_numbers[position]}"


def evenly(positions: np.ndarray) -> np.ndarray:
    """At most about `SAMPLED_COLUMNS` of these."""
    return positions[:: max(1, len(positions) // SAMPLED_COLUMNS)]


@dataclass(frozen=True)
class Suspects:
    """The columns of a table that may hold its subjects."""

    found: Mapping[str, Finding]
    kept: Container[str]  # these have another use, so only a name such as patient_id makes them subjects
    names: list[str]
    numbers: np.ndarray  # measurements on the rows, with these `names`
    wording: Wording

    def choose(self, y: object) -> Subjects | None:
        """The subjects, if they repeat. It is an error if a column only may hold them.

        `y` is optional evidence: a target with one value for each label gives a subject column away.
        """
        sure, wording = self._sure(), self.wording
        if not any(self._names_people(column) for column in sure):  # a column of patients leaves no doubt
            self._refuse_doubts(sure, y)
        if not sure:
            return None
        widest, *others = sure
        for other in others:
            if not lies_within(other, widest):
                raise InputError(
                    f"Both '{widest.name}' and '{other.name}' name subjects that repeat, and they divide the rows "
                    f"differently. Choose one, as in {wording.groups.format(widest.name)}, or give {wording.none}."
                )
        if (blank := widest.codes < 0).any():
            raise InputError(
                f"Column '{widest.name}' names subjects that repeat, but {wording.row(int(blank.argmax()))} has none, "
                f"so its fold is unknown. Fill it in, or give {wording.none} if the rows are independent."
            )
        labels = widest.distinct[widest.codes]
        return Subjects(widest.name, labels.astype(str) if widest.is_text else labels, self._is_stem(widest))

    def refuse_parted(self, groups: np.ndarray, if_meant: str) -> None:
        """Given groups must keep subjects whole; of two columns of subjects, either will do.

        `if_meant` says how to overrule this, and may have a place for the column's name.
        """
        given, sure = Column("", *np.unique(groups, return_inverse=True)), self._sure()
        if not sure or any(lies_within(column, given) for column in sure):
            return
        column = sure[0]
        pairs = np.unique([column.codes, given.codes], axis=1)[0]
        parted = column.distinct[np.bincount(pairs[pairs >= 0]).argmax()]
        by_subject = (
            "Leave the groups unset" if self._is_stem(column) else f"Give {self.wording.groups.format(column.name)}"
        )
        blanks = ", with its blank cells filled in," if (column.codes < 0).any() else ""
        raise InputError(
            f"The groups part subject {group_name(parted)} of '{column.name}', so it would lie on both sides of a "
            f"split, which makes the scores too good for new subjects. {by_subject}{blanks} to keep subjects whole. "
            f"To predict new rows of known subjects, {if_meant.replace('{}', column.name)}."
        )

    def _sure(self) -> list[Column]:
        """The columns that do hold subjects, from the widest subjects to the narrowest."""
        sure = [column for kind, column in self.found.values() if kind is Kind.SUBJECT]
        if not (people := [column for column in sure if self._names_people(column)]):
            sure += [stems for finding in self.found.values() if (stems := self._telling_stems(*finding))]
        return sorted(people or sure, key=lambda column: len(column.distinct))

    def _names_people(self, column: Column) -> bool:
        return naming(column.name) in _OF_PEOPLE

    def _is_stem(self, column: Column) -> bool:
        return column is not self.found[column.name].column

    def _telling_stems(self, kind: Kind, column: Column) -> Column | None:
        """The first parts of names such as P01_rep2, if rows that share one are much alike."""
        if kind not in LEFT_OUT or not column.is_text or column.name in self.kept or _DATE.match(column.distinct[0]):
            return None
        if not (names_rows(column.name) or column.is_serial):
            return None
        labels = [(match[1] or match[2]) if (match := _STEM.fullmatch(label)) else label for label in column.distinct]
        distinct, position = np.unique(np.array(labels, object), return_inverse=True)
        stems = Column(column.name, distinct, np.append(position, -1)[column.codes])
        is_coarser = len(column.codes) / _MOST_ROWS_EACH < len(distinct) < len(column.distinct)
        return stems if is_coarser and self._are_alike(stems) else None

    def _refuse_doubts(self, sure: list[Column], y: object) -> None:
        settled = {column.name for column in sure}
        for name, (kind, column) in self.found.items():
            if name in settled or name in self.kept or not (why := self._doubt(kind, column, y)):
                continue
            option = self.wording.groups.format(name)
            if_so = f"Fill in its blank cells and give {option}" if (column.codes < 0).any() else f"Give {option}"
            raise InputError(
                f"Column '{name}' may say which rows come from one subject: {why}. A subject on both sides of a "
                f"split makes the scores too good. {if_so} if it does, or give {self.wording.none} if the rows are "
                "independent."
            )

    def _doubt(self, kind: Kind, column: Column, y: object) -> str | None:
        """The reason to suspect that a column holds subjects, or None."""
        count, rows = len(column.distinct), len(column.codes)
        if kind is Kind.MAYBE_SUBJECT:
            return f"it has the name of an identifier, and {count:,} values in {rows:,} rows"
        if not column.repeats:
            is_sparse = kind is Kind.IDENTIFIER and column.filled < (1 - _MOST_BLANKS) * rows
            if is_sparse and column.codes[0] >= 0 and self._names_people(column):
                return f"it is blank in {rows - column.filled:,} rows, which may belong to the subject above them"
            return None
        if count <= 2 or not (column.is_text or is_whole(column)):
            return None
        alike = f"rows that share one of its {count:,} values are much alike"
        is_hinted = may_be_initials(column.name) or (may_tell(column.name) and self._names_people(column))
        if is_hinted and self._compare(column, ALIKE):
            return alike
        if count <= rows / _MOST_ROWS_EACH or naming(column.name) in (Naming.QUANTITY, Naming.DESIGN, Naming.DESIGN_ID):
            return None
        if count <= FEW_LEVELS:
            is_numbered = column.is_serial or naming(column.name) is Naming.OTHER_ID
            return alike if is_numbered and self._are_alike(column) else None
        if column.is_serial and (column.is_arranged or count > rows / _FEW_ROWS_EACH):
            return f"it has {count:,} numbered labels, such as '{column.distinct[0]}', in {rows:,} rows"
        if (column.is_text or is_hinted) and y is not None and fixes_target(column, np.asarray(y)):
            return f"each of its {count:,} labels has a target of its own"
        return alike if self._are_alike(column) else None

    def _are_alike(self, column: Column) -> bool:
        """Sites or arms may be as few as this column's values. It then takes rows that are nearly the same."""
        if (count := len(column.distinct)) > FEW_LEVELS:
            return self._compare(column, ALIKE)
        return count >= _FEWEST_SUBJECTS and len(self.names) >= _FEWEST_COLUMNS and self._compare(column, NEARLY_SAME)

    def _compare(self, column: Column, ratio: float) -> bool:
        found = self.found
        measured = [name != column.name and not (name in found and found[name].kind in LEFT_OUT) for name in self.names]
        return any(measured) and rows_are_alike(column, self.numbers[:, measured], ratio)
