"""Responses, groups, weights and offsets, put in the order of the rows of X."""

from __future__ import annotations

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
    if given.equals(wanted) or not (is_found := wanted.isin(given)).any():
        return values
    by_position = f"pass {name}.to_numpy() to match them by position"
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


def _is_numbers(index: pd.Index) -> bool:
    return index.inferred_type in ("integer", "floating", "mixed-integer-float")


def _counts_rows(index: pd.Index) -> bool:
    return bool((index == np.arange(len(index))).all())
