"""Which of a file's columns are features, and which says whose rows they are."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.kinds import holds_numbers, labels_of, why_no_measurement
from jaxlasso.io.options import Roles
from jaxlasso.io.selectors import Selector, name_list
from jaxlasso.io.table import Table
from jaxlasso.selection.identifiers import Column, Finding, Kind, find_identifiers, may_tell
from jaxlasso.selection.subjects import Suspects, Wording, evenly

REASONS = {
    "row number": "row number; --keep uses it",
    "identifier": "identifier or free text; --keep uses it",
    "dates": "dates or times",
    "split marker": "marks a split of the rows; see --test-set and --fold-column",
    "no name": "no name in the header; --keep uses it",
}
_LEFT_OUT_AS = {Kind.ROW_NUMBER: "row number", Kind.IDENTIFIER: "identifier", Kind.SUBJECT: "identifier"}


@dataclass
class Survey:
    """What is in each column that has no role yet."""

    table: Table
    free: list[int]
    categorical: Collection[int]  # columns whose labels are kept as typed

    @cached_property
    def labelled(self) -> dict[int, tuple[NDArray[np.object_], dict[str, str]]]:
        """For each column of labels: the labels, and the spellings that were merged."""
        table, has_word = self.table, np.asarray(self.table.word.any(axis=0))
        return {
            j: labels_of(table, j, as_typed=j in self.categorical)
            for j in self.free
            if j in self.categorical or ((has_word[j] or may_tell(table.names[j])) and not holds_numbers(table, j))
        }

    @cached_property
    def numeric(self) -> list[int]:
        return [j for j in self.free if j not in self.labelled]

    @cached_property
    def found(self) -> dict[str, Finding]:
        names = self.table.names
        others = [Column.of(names[j], labels) for j, (labels, _) in self.labelled.items()]
        numbers = self.table.numbers.take(self.numeric, axis=1)
        return find_identifiers([names[j] for j in self.numeric], numbers, others, names[0])

    def why_no_measurement(self, j: int) -> str | None:
        return why_no_measurement(self.table, j, self.labelled[j][0] if j in self.labelled else None)


def named_singly(select: Selector, roles: Roles) -> set[int]:
    """The columns that the user has called features. One that a range in --features sweeps up is not among them."""
    items = [item for text in roles.features for item in (text, *text.split(","))]
    found = (find(item) for item in items for find in (select.by_name, select.by_number))
    return _kept(select, roles) | {j for j in found if j is not None}


def _kept(select: Selector, roles: Roles) -> set[int]:
    return set(select.many(roles.keep, "--keep")) | set(select.many(roles.unpenalized, "--unpenalized"))


def choose_features(
    survey: Survey, select: Selector, roles: Roles, taken: dict[str, int]
) -> tuple[list[int], dict[str, str]]:
    """The feature columns, and the reason for leaving out each of the others."""
    table, kept = survey.table, _kept(select, roles)
    wanted = set(select.many(roles.features, "--features") if roles.features else range(len(table.names))) | kept
    dropped = set(select.many(roles.drop, "--drop"))
    for j in sorted(kept & (dropped | set(taken.values())))[:1]:
        raise InputError(f"Column '{table.names[j]}' cannot be a feature: it is dropped or has another role.")
    asked = named_singly(select, roles) | set(select.many(roles.categorical, "--categorical"))

    values, target, has_word = table.numbers, table.numbers[:, [taken["target"]]], table.word.any(axis=0)
    copies = ((values == target) | (np.isnan(values) & np.isnan(target))).all(axis=0) & ~has_word
    # Most columns of a wide table are plain measurements, which need no second look.
    plain = ((values != np.round(values)) & ~np.isnan(values)).any(axis=0) & ~has_word
    columns, left_out = [], {}
    for j in survey.free:
        if j in taken.values():
            continue
        name, reason = table.names[j], None
        kind = survey.found[name].kind if name in survey.found else Kind.FEATURE
        if j in dropped or j not in wanted:
            reason = "--drop" if j in dropped else "not in --features"
        elif j not in asked:
            reason = (None if plain[j] else survey.why_no_measurement(j)) or _LEFT_OUT_AS.get(kind)
            reason = reason or ("no name" if table.unnamed[j] else "copy of the target" if copies[j] else None)
            if not reason and kind is Kind.MAYBE_IDENTIFIER:
                raise InputError(
                    f"Column '{name}' holds whole numbers that never repeat, so it may be an identifier, which can "
                    "leak the target. Name it in --drop if it is one, or in --keep if it is a measurement."
                )
        if reason:
            left_out[name] = reason
        else:
            columns.append(j)
    if not columns:
        reasons = [f"{name} ({REASONS.get(reason, reason)})" for name, reason in left_out.items()]
        detail = f"Left out: {name_list(reasons)}." if reasons else "If it has more columns, see --separator."
        raise InputError(f"{table.path.name} has no column to use as a feature. {detail}")
    return columns, left_out


def subject_suspects(survey: Survey, cleared: Collection[int]) -> Suspects:
    """Where the subjects may be, even in a dropped column: their rows are alike whether or not the model sees it.

    The `cleared` columns have another use, so only a name such as patient_id makes them subjects.
    """
    table = survey.table
    settled = {table.names[j] for j in cleared}
    settled |= {table.names[j] for j in survey.labelled if survey.why_no_measurement(j)}
    sample = evenly(np.array(survey.numeric, int))
    wording = Wording("--groups '{}'", "--groups none", table.rows)
    return Suspects(survey.found, settled, [table.names[j] for j in sample], table.numbers[:, sample], wording)
