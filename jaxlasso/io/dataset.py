"""A table split by role into features, target, groups, weights and folds, with an account of each choice."""

import os
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import spell
from jaxlasso.io.feature_choice import REASONS, Survey, choose_features, named_singly, subject_suspects
from jaxlasso.io.kinds import holds_numbers, labels_of, numbers_of
from jaxlasso.io.layout import row_list
from jaxlasso.io.numbers import readings
from jaxlasso.io.options import FileOptions, Roles
from jaxlasso.io.selectors import Selector, name_list
from jaxlasso.io.table import Table, read_table
from jaxlasso.selection.frame_columns import KEEP
from jaxlasso.selection.identifiers import LONGEST_EXACT
from jaxlasso.selection.labels import label_key

Split = tuple[NDArray[np.int64], NDArray[np.int64]]
_SINGLE_ROLES = ("target", "groups", "weights", "offset", "fold_column")
_ONLY = "only:"  # before the column of groups: they may part the subjects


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
    family: str | None = None  # known once the model's options have been applied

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
            lines.append(f"  Left out: {name_list(names, 40)} ({REASONS.get(reason, reason)})")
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
    dataset = _by_role(read_table(path, options), str(path), roles, options)
    pa.default_memory_pool().release_unused()  # it would keep the room of the file's text, which NumPy cannot use
    return dataset


def _by_role(table: Table, file: str, roles: Roles, options: FileOptions | None) -> Dataset:
    select = Selector(table)
    taken = _single_roles(select, roles)
    categorical = set(select.many(roles.categorical, "--categorical")) | table.declared
    notes = list(table.notes)

    y = _target(table, taken["target"], taken["target"] in categorical, notes)
    has_target = ~pd.isna(y)
    if not has_target.any():
        raise InputError(f"The target '{table.names[taken['target']]}' has no values in {table.path.name}.")
    # The column of groups or of fixed folds may be that of the subjects.
    busy = {j for role, j in taken.items() if role not in ("groups", "fold_column")}
    survey = Survey(table, [j for j in range(len(table.names)) if j not in busy], categorical)
    columns, left_out = choose_features(survey, select, roles, taken)
    identifiers = [name for name, why in left_out.items() if why in ("identifier", "row number")]
    text_columns = [j for j in columns if j in survey.labelled]
    without_target = table.rows[~has_target].tolist()
    if without_target:
        table, y = table.take(has_target), y[has_target]
        select, survey = Selector(table), Survey(table, survey.free, categorical)

    splits = _splits(table, roles, taken)
    groups = _complete_labels(table, taken["groups"], "a group") if "groups" in taken else None
    cleared = named_singly(select, roles) | set(taken.values())
    if groups is not None and not str(roles.groups).startswith(_ONLY):
        if_meant = f"give --groups '{_ONLY}{table.names[taken['groups']]}'"
        subject_suspects(survey, cleared).refuse_parted(groups, if_meant)
    if roles.groups is None and (subjects := subject_suspects(survey, cleared).choose(y)):
        groups, taken["groups"] = subjects.labels, select.exact[subjects.column]
        left_out.pop(subjects.column, None)
        notes.append(f"{subjects.finding}, so the rows of each stay in one fold. --groups none splits them.")
    if groups is not None:
        _check_splits(groups, table.names[taken["groups"]], splits or [])

    labelled = {}
    for j in text_columns:
        labelled[j], merged = survey.labelled.get(j) or labels_of(table, j)
        notes += _merge_notes(table.names[j], merged)
    X = feature_frame(table, {table.names[j]: j for j in columns}, labelled)
    missing = X.isna().sum()
    X.attrs[KEEP] = True  # so that the verbs do not judge these columns again

    summary = Summary(
        file=file,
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
        groups=groups,
        weights=_weights(table, taken["weights"]) if "weights" in taken else None,
        offset=complete_numbers(table, taken["offset"], "an offset") if "offset" in taken else None,
        splits=splits,
        unpenalized=[table.names[j] for j in select.many(roles.unpenalized, "--unpenalized")],
        summary=summary,
        layout={
            "target": summary.roles["target"],
            "offset": summary.roles.get("offset"),
            "identifiers": identifiers,
            "missing": list(options.missing) if options else [],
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
    if roles.groups is not None and roles.groups.strip().lower() == "none":
        given["groups"] = None
    elif roles.groups is not None:
        given["groups"] = roles.groups.removeprefix(_ONLY)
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


def _merge_notes(name: str, merged: dict[str, str]) -> list[str]:
    pairs = [f"'{label}' as '{usual}'" for label, usual in merged.items()]
    return [f"In '{name}', read {name_list(pairs, 5)}; --categorical keeps labels as typed."] if merged else []


def _check_splits(groups: np.ndarray, column: str, splits: list[Split]) -> None:
    for train, test in splits:
        if len(shared := np.intersect1d(groups[train], groups[test])):
            raise InputError(
                f"The fixed split has subject {spell(shared[0])} of '{column}' on both sides, which makes "
                "the scores too good for new subjects. To predict new rows of known subjects, give --groups none."
            )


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
    is_text = table.word[:, j].any() or (abs(table.numbers[:, j]) > LONGEST_EXACT).any()
    return labels.astype(str) if is_text else table.numbers[:, j]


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
        tests[0] |= table.numbers[:, j] == readings(value)[0]
        if tests[0].all() or not tests[0].any():
            raise InputError(
                f"--test-set: '{value}' must mark some rows of '{table.names[j]}' and not all. "
                f"Its values are {name_list(sorted(set(spelt)))}."
            )
    else:
        return None
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]
