"""Rows to predict, read into the columns that a model was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import spell
from jaxlasso.io.dataset import complete_numbers, feature_frame
from jaxlasso.io.kinds import labels_of
from jaxlasso.io.selectors import Selector, name_list
from jaxlasso.io.table import Table


@dataclass
class NewRows:
    X: pd.DataFrame
    offset: NDArray[np.float64] | None
    identifiers: dict[str, NDArray[np.object_]]  # columns to copy beside the predictions, as typed
    notes: list[str]


def match_model(
    table: Table, model: Any, trained_on: dict[str, Any], offset: str | None = None, copy: Sequence[str] = ()
) -> NewRows:
    """`trained_on` is `Dataset.layout` of the training file, or empty for a model saved from Python."""
    select = Selector(table)
    fitted = getattr(model, "model_", model)
    columns = _find_columns(table, select, fitted, trained_on)
    # A model without shares dates from when a code such as 042 was stored as the number that it spells.
    as_typed = hasattr(fitted, "level_shares_")
    labelled = {
        j: _labels(table, j, fitted.levels_[name], as_typed) for name, j in columns.items() if name in fitted.levels_
    }
    offsets = None
    if fitted.uses_offset_:
        if (name := offset or trained_on.get("offset")) is None:
            raise InputError("This model was fitted with an offset. Name its column with --offset.")
        offsets = complete_numbers(table, select.one(name, "--offset"), "an offset")
    elif offset is not None:
        raise InputError("--offset was given, but this model was fitted without one.")
    usual = (select.by_name(name) for name in trained_on.get("identifiers", ()))
    copied = select.many(copy, "--keep") or [j for j in usual if j is not None]
    X = feature_frame(table, columns, labelled)
    incomplete = int(X.isna().any(axis=1).sum())
    notes = [f"Rows with missing values, handled as in training: {incomplete:,}"] * (incomplete > 0)
    return NewRows(X, offsets, {table.names[j]: table.text(j) for j in copied}, notes)


def _find_columns(table: Table, select: Selector, model: Any, trained_on: dict[str, Any]) -> dict[str, int]:
    count, width = model.n_features_in_, len(table.names)
    names = list(getattr(model, "feature_names_in_", ()))
    # Where names are only positions, one column more or less would shift all the others unseen.
    trained_width = trained_on.get("columns") if trained_on.get("by_position") else None
    if not names or (trained_width not in (None, width) and not table.has_header):
        if width != count:
            either = f" or all {trained_width} columns of the training file" if trained_width else ""
            raise InputError(
                f"The model's columns have no names, so {table.path.name} must hold its {count} features "
                f"in order{either}. It has {width} columns."
            )
        return {name: j for j, name in enumerate(names or table.names)}
    found = {name: select.by_name(name) for name in names if model.levels_.get(name) != []}  # but for identifiers
    # A loose match must not lend one column to two names, such as CD4 and cd4.
    exact = {j for name, j in found.items() if j is not None and table.names[j] == name}
    absent = [name for name, j in found.items() if j is None or (j in exact and table.names[j] != name)]
    if absent:
        raise InputError(
            f"{table.path.name} lacks {len(absent):,} of the model's {count:,} columns: {name_list(absent)}."
            + " The file was read as having no header; see --header." * (not table.has_header)
        )
    return {name: j for name, j in found.items() if j is not None}


def _labels(table: Table, j: int, levels: list[str], as_typed: bool) -> NDArray[np.object_]:
    """The model itself matches these to its `levels`, and warns of those that it never saw."""
    labels, _ = labels_of(table, j, as_typed=True)
    if not as_typed:
        respelt = ~np.isnan(table.numbers[:, j]) & [label not in levels for label in labels]
        labels[respelt] = [spell(value) for value in table.numbers[respelt, j]]
    return labels
