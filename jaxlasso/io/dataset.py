"""A table split by role into features, target, groups, weights and folds, with an account of each choice."""

import os
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import spell
from jaxlasso.io.kinds import (
    holds_numbers,
    label_key,
    labels_of,
    looks_like_identifier,
    numbers_of,
    why_no_feature,
)
from jaxlasso.io.layout import row_list
from jaxlasso.io.options import FileOptions, Roles
from jaxlasso.io.selectors import Selector, name_list
from jaxlasso.io.table import Table, read_table
from jaxlasso.selection.frame_columns import KEEP

Split = tuple[NDArray[np.int64], NDArray[np.int64]]
_SINGLE_ROLES = ("target", "groups", "weights", "offset", "fold_column")
_REASONS = {
    "row number": "row number; --keep uses it",
    "identifier": "identifier or free text; --keep uses it",
    "dates": "dates or times",
    "split marker": "marks a split of the rows; see --test-set and --fold-column",
    "no name": "no name in the header; --keep uses it",
}


@dataclass
class Summary:
    """What was read, and what was done with each column."""

    file: str
    source: dict[str, str]
    rows: int
    roles: dict[str, str]
    features: list[str]
    categories: dict[str, list[str]]
    left_out: dict[str, str]
    missing: dict[str, int]
    rows_without_target: list[int]
    notes: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        how = "; ".join(f"{key}: {value}" for key, value in self.source.items())
        lines = [f"Read {self.rows:,} rows from {self.file}" + (f" ({how})" if how else "")]
        lines += [f"  {role.replace('_', ' ').capitalize()}: {name}" for role, name in self.roles.items()]
        lines.append(f"  {len(self.features):,} feature{'s' * (len(self.features) > 1)}: {name_list(self.features)}")
        if self.categories:
            described = [f"{name} ({name_list(levels, 5)})" for name, levels in self.categories.items()]
            lines.append(f"  Categories: {name_list(described, 40)}")
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            lines.append(f"  Left out: {name_list(names, 40)} ({_REASONS.get(reason, reason)})")
        if self.missing:
            counts = [f"{name} ({count})" for name, count in self.missing.items()]
            lines.append(f"  Missing values, handled inside each fold: {name_list(counts)}")
        if gone := self.rows_without_target:
            lines.append(f"  Dropped {len(gone):,} with no target: {row_list([row - 1 for row in gone])}")
        return "\n".join(lines + [f"  {note}" for note in self.notes])


@dataclass
class Dataset:
    """Arguments for the verbs. `X` has float and category columns, indexed by row number in the file."""

    X: pd.DataFrame
    y: NDArray[Any]  # floats, or labels
    groups: NDArray[Any] | None
    weights: NDArray[np.float64] | None
    offset: NDArray[np.float64] | None
    splits: list[Split] | None
    unpenalized: list[str]
    summary: Summary
    layout: dict[str, Any]  # what a model file keeps about the table, for reading new rows like it


def read_dataset(path: str | os.PathLike[str], roles: Roles, options: FileOptions | None = None) -> Dataset:
    """Read a file and give each column its role."""
    table = read_table(path, options)
    select = Selector(table)
    taken = _single_roles(select, roles)
    categorical = set(select.many(roles.categorical, "--categorical"))
    notes = list(table.notes)

    y = _target(table, taken["target"], taken["target"] in categorical, notes)
    has_target = ~pd.isna(y)
    if not has_target.any():
        raise InputError(f"The target '{table.names[taken['target']]}' has no values in {table.path.name}.")
    columns, left_out = _choose_features(table, select, roles, taken, categorical, notes)
    without_target = table.rows[~has_target].tolist()
    if without_target:
        table, y = table.take(has_target), y[has_target]

    labelled = {}
    for j in columns:
        if j in categorical or not holds_numbers(table, j):
            labelled[j], merged = labels_of(table, j, as_typed=j in categorical)
            notes += _category_notes(table.names[j], labelled[j], merged)
    X = feature_frame(table, {table.names[j]: j for j in columns}, labelled)
    missing = X.isna().sum()
    X.attrs[KEEP] = True  # so that the verbs do not judge these columns again

    summary = Summary(
        file=str(path),
        source=table.source,
        rows=len(y),
        roles={role: table.names[j] for role, j in taken.items()},
        features=list(X.columns),
        categories={table.names[j]: list(X[table.names[j]].cat.categories) for j in labelled},
        left_out=left_out,
        missing={str(name): int(count) for name, count in missing[missing > 0].items()},
        rows_without_target=without_target,
        notes=notes,
    )
    return Dataset(
        X=X,
        y=y,
        groups=_complete_labels(table, taken["groups"], "a group") if "groups" in taken else None,
        weights=_weights(table, taken["weights"]) if "weights" in taken else None,
        offset=complete_numbers(table, taken["offset"], "an offset") if "offset" in taken else None,
        splits=_splits(table, roles, taken),
        unpenalized=[table.names[j] for j in select.many(roles.unpenalized, "--unpenalized")],
        summary=summary,
        layout={
            "target": summary.roles["target"],
            "offset": summary.roles.get("offset"),
            "identifiers": [name for name, why in left_out.items() if why in ("identifier", "row number")],
            "columns": len(table.names),
            "by_position": not table.has_header,
        },
    )


def feature_frame(table: Table, columns: dict[str, int], labelled: dict[int, NDArray[np.object_]]) -> pd.DataFrame:
    """The given columns under the given names: as categories where `labelled` has them, else as numbers."""
    numeric = {name: j for name, j in columns.items() if j not in labelled}
    advice = " --drop leaves the column out, and --categorical reads it as categories."
    index = pd.Index(table.rows, name="row")
    frame = pd.DataFrame(numbers_of(table, list(numeric.values()), advice), index, list(numeric), copy=False)
    if not labelled:
        return frame
    categories = {name: pd.Categorical(labelled[j]) for name, j in columns.items() if j in labelled}
    return pd.concat([frame, pd.DataFrame(categories, index)], axis=1)[list(columns)]


def _single_roles(select: Selector, roles: Roles) -> dict[str, int]:
    given = {role: getattr(roles, role) for role in _SINGLE_ROLES}
    if roles.test_set is not None:
        if roles.fold_column is not None:
            raise InputError("--test-set and --fold-column both fix the outer folds; give one of them.")
        if "=" not in roles.test_set:
            raise InputError("--test-set takes COLUMN=VALUE, where VALUE marks the test rows, as in train=F.")
        given["test_set"] = roles.test_set.rpartition("=")[0]
    taken = {role: select.one(text, f"--{role.replace('_', '-')}") for role, text in given.items() if text is not None}
    for role, j in taken.items():
        if role != "target" and j == taken["target"]:
            raise InputError(f"--{role.replace('_', '-')} names the target, '{select.table.names[j]}'.")
    return taken


def _target(table: Table, j: int, as_labels: bool, notes: list[str]) -> NDArray[Any]:
    if holds_numbers(table, j) and not as_labels:
        return numbers_of(table, [j], " For a target of classes, name it in --categorical.")[:, 0]
    labels, merged = labels_of(table, j, as_typed=as_labels)
    notes += _merge_notes(table.names[j], merged)
    return labels


def _choose_features(
    table: Table,
    select: Selector,
    roles: Roles,
    taken: dict[str, int],
    categorical: set[int],
    notes: list[str],
) -> tuple[list[int], dict[str, str]]:
    """The feature columns, and the reason for leaving out each of the others."""
    wanted = set(select.many(roles.features, "--features") if roles.features else range(len(table.names)))
    dropped = set(select.many(roles.drop, "--drop"))
    kept = set(select.many(roles.keep, "--keep")) | set(select.many(roles.unpenalized, "--unpenalized"))
    for j in sorted(kept & (dropped | set(taken.values())))[:1]:
        raise InputError(f"Column '{table.names[j]}' cannot be a feature: it is dropped or has another role.")
    # A column named on its own is asked for; one that a range sweeps up is not.
    items = [item for text in roles.features for item in (text, *text.split(","))]
    asked = kept | categorical | {find(item) for item in items for find in (select.by_name, select.by_number)}

    values, target = table.numbers, table.numbers[:, [taken["target"]]]
    copies = ((values == target) | (np.isnan(values) & np.isnan(target))).all(axis=0) & ~table.word.any(axis=0)
    # Most columns of a wide table are plain measurements, which need no second look.
    plain = ((values != np.round(values)) & ~np.isnan(values)).any(axis=0) & ~table.word.any(axis=0)
    columns, left_out = [], {}
    for j, name in enumerate(table.names):
        if j in taken.values():
            continue
        if j in dropped or (j not in wanted and j not in kept):
            reason = "--drop" if j in dropped else "not in --features"
        elif j in asked or (plain[j] and not table.unnamed[j]):
            reason = None
        else:
            reason = why_no_feature(table, j, holds_numbers(table, j))
        if not reason and copies[j] and j not in asked:
            reason = "copy of the target"
        if reason:
            left_out[name] = reason
            continue
        columns.append(j)
        if not plain[j] and j not in asked and looks_like_identifier(table, j):
            notes.append(f"'{name}' has whole numbers that never repeat. If it is an identifier, --drop it.")
    if not columns:
        reasons = [f"{name} ({_REASONS.get(reason, reason)})" for name, reason in left_out.items()]
        detail = f"Left out: {name_list(reasons)}." if reasons else "If it has more columns, see --separator."
        raise InputError(f"{table.path.name} has no column to use as a feature. {detail}")
    return columns, left_out


def _merge_notes(name: str, merged: dict[str, str]) -> list[str]:
    pairs = [f"'{label}' as '{usual}'" for label, usual in merged.items()]
    return [f"In '{name}', read {name_list(pairs, 5)}; --categorical keeps labels as typed."] if merged else []


def _category_notes(name: str, labels: NDArray[np.object_], merged: dict[str, str]) -> list[str]:
    levels = len(set(labels) - {None})
    many = f"'{name}' has {levels} labels. If they name subjects or batches, give it as --groups."
    return _merge_notes(name, merged) + [many] * (levels > max(10, len(labels) // 10))


def _require(table: Table, j: int, bad: NDArray[np.bool_], need: str) -> None:
    if bad.any():
        raise InputError(f"{table.cell(int(np.argmax(bad)), j)}, but every row needs {need}.")


def complete_numbers(table: Table, j: int, need: str) -> NDArray[np.float64]:
    values = numbers_of(table, [j])[:, 0]
    _require(table, j, np.isnan(values), need)
    return values


def _weights(table: Table, j: int) -> NDArray[np.float64]:
    weights = complete_numbers(table, j, "a weight")
    _require(table, j, weights < 0, "a weight of 0 or more")
    return weights


def _complete_labels(table: Table, j: int, need: str) -> NDArray[Any]:
    labels, _ = labels_of(table, j)
    _require(table, j, pd.isna(labels), need)
    return labels.astype(str) if table.word[:, j].any() else table.numbers[:, j]


def _splits(table: Table, roles: Roles, taken: dict[str, int]) -> list[Split] | None:
    if "fold_column" in taken:
        labels = _complete_labels(table, taken["fold_column"], "a fold")
        tests = [labels == fold for fold in np.unique(labels)]
        if len(tests) < 2:
            raise InputError(f"--fold-column: '{table.names[taken['fold_column']]}' has only one value.")
    elif roles.test_set is not None:
        j, value = taken["test_set"], roles.test_set.rpartition("=")[2].strip()
        spelt = ["" if label is None else label for label in labels_of(table, j)[0]]
        tests = [np.array([label_key(label) == label_key(value) for label in spelt])]
        if tests[0].all() or not tests[0].any():
            raise InputError(
                f"--test-set: '{value}' must mark some rows of '{table.names[j]}' and not all. "
                f"Its values are {name_list(sorted({spell(label) for label in spelt}))}."
            )
    else:
        return None
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
