"""Responses, groups, weights and offsets, put in the order of the rows of X."""

from __future__ import annotations

import re
import sys
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from jaxlasso.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Values = TypeVar("Values")


def aligned(values: Values, X: object, name: str) -> Values:
    """Where X and `values` both have a pandas index, rows are matched by name. Otherwise they go by position."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not all(isinstance(each, pandas.Series | pandas.DataFrame) for each in (values, X)):
        return values
    labelled, wanted = cast("pd.Series", values), cast("pd.DataFrame", X).index
    given = labelled.index
    if given.equals(wanted):
        return values
    by_position = f"pass {name}.to_numpy() to match them by position"
    if not (is_found := wanted.isin(given)).any():
        if respelt := _respelt(wanted, given):
            raise InputError(
                f"X and {name} seem to name the same rows in another order, but write the names differently: "
                f"{respelt[0]!r} in X is {respelt[1]!r} in {name}. Write them alike, or {by_position}."
            )
        return values
    if _is_numbers(wanted) or _is_numbers(given):
        is_reordered = is_found.all() and len(given) == len(wanted)
        # An index that only counts rows says nothing of them, as after a step that returns a new frame.
        if len(given) != len(wanted) or (not is_reordered and (_counts_rows(wanted) or _counts_rows(given))):
            return values
        raise InputError(
            f"X and {name} label their rows with {'the same' if is_reordered else 'different'} numbers in another "
            f"order. Pass {name}.loc[X.index] to match them by label, or {by_position}."
        )
    if not is_found.all():
        raise InputError(
            f"{name} has no value for {(~is_found).sum()} rows of X, the first being {wanted[~is_found][0]!r}. "
            f"Correct the names, or {by_position}."
        )
    if not given.is_unique:
        raise InputError(
            f"The rows of X and {name} are in different orders, and cannot be matched by name since "
            f"{given[given.duplicated()][0]!r} repeats. Put them in one order, or {by_position}."
        )
    return cast("Values", labelled.iloc[given.get_indexer(wanted)])


def _respelt(wanted: pd.Index, given: pd.Index) -> tuple[object, object] | None:
    """One name in both spellings, if only case, punctuation or type parts the indexes, and their orders differ."""
    own, other = ([_bare(label) for label in index.tolist()] for index in (wanted, given))
    position = {key: row for row, key in enumerate(other)}
    shared = [row for row, key in enumerate(own) if key in position]
    # Two counts of the rows, one from 0 and one from 1, share all numbers but one by accident.
    enough = len(own) if _is_numbers(wanted) or _is_numbers(given) else len(own) / 2
    moved = [row for row in shared if row >= len(other) or other[row] != own[row]]
    if len(shared) < enough or not moved:
        return None
    return wanted.tolist()[moved[0]], given.tolist()[position[own[moved[0]]]]


def _bare(label: object) -> str:
    text = str(int(label) if isinstance(label, float) and label.is_integer() else label)
    return re.sub(r"[\W_]", "", text).casefold()


def _is_numbers(index: pd.Index) -> bool:
    return index.inferred_type in ("integer", "floating", "mixed-integer-float")


def _counts_rows(index: pd.Index) -> bool:
    return bool((index == np.arange(len(index))).all())
