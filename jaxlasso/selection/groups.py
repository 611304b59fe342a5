"""The groups of a call in Python: those that are given, a column that is named, or a data frame's subjects."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.selection.frame_columns import (
    as_frame,
    has_number_dtype,
    interpret,
    keeps_all,
    kept_columns,
    read_series,
    verdict,
)
from jaxlasso.selection.identifiers import Column, few_whole, find_identifiers, may_tell
from jaxlasso.selection.subjects import Subjects, Suspects, Wording, evenly

if TYPE_CHECKING:
    import pandas as pd

_MOST_TEXT_COLUMNS = 100  # text columns past these are genotypes or answers, and are judged by name alone
_WORDING = Wording('groups="{}"', 'groups="none"')


def named_groups(X: object, name: str) -> pd.Series:
    """The column, or the level of the index, that has this name."""
    if (frame := as_frame(X)) is None:
        raise InputError(f"groups={name!r} names a column, but X is no data frame. Give a label for each row.")
    if (position := np.flatnonzero(frame.columns.astype(str) == name)).size:
        return frame.iloc[:, position[0]]
    if name not in (levels := _index_levels(frame)):
        raise InputError(f'groups={name!r} is no column of X. Give a name, a label for each row, or "none".')
    return levels[name]


def subject_groups(X: object, y: object = None) -> Subjects | None:
    """The subjects of a data frame in which they repeat. It is an error if a column only may hold them."""
    return None if (suspects := _suspects(X)) is None else suspects.choose(y)


def refuse_parted_subjects(X: object, labels: np.ndarray) -> None:
    if (suspects := _suspects(X)) is not None:
        suspects.refuse_parted(labels, "drop '{}' from X or its index")


def _index_levels(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """The levels that say something of the rows. Numbers with no name do not: `pd.concat` leaves them repeated."""
    index = frame.index
    names = ["index"] if index.names == [None] and index.inferred_type == "string" else index.names
    return {
        str(name): index.get_level_values(level).to_series(index=index, name=name)
        for level, name in enumerate(names)
        if name is not None
    }


def _suspects(X: object) -> Suspects | None:
    frame = as_frame(X)
    if frame is None or frame.empty or keeps_all(frame) or verdict.get() is not None:
        return None
    names = [str(name) for name in frame.columns.tolist()]
    is_number = has_number_dtype(frame, names)
    telling = np.array([may_tell(name) for name in names])
    head = frame.head().iloc[:, is_number].to_numpy(np.float64, na_value=np.nan)
    telling[np.flatnonzero(is_number)[few_whole(head)]] = True
    numeric = np.union1d(evenly(np.flatnonzero(is_number)), np.flatnonzero(is_number & telling))
    text = np.union1d(np.flatnonzero(~is_number)[:_MOST_TEXT_COLUMNS], np.flatnonzero(~is_number & telling))
    labelled = {name: series for name, series in _index_levels(frame).items() if name not in names}
    labelled |= {names[j]: frame.iloc[:, j] for j in text}
    others: list[Column] = []
    for name, series in labelled.items():
        with suppress(InputError):  # `encode` says what is wrong with it, if the model cannot take it
            others.append(interpret(read_series(series, name))[0])
    numbers = frame.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    own = [names[j] for j in numeric]
    first = names[0] if isinstance(frame.columns[0], str) else ""  # numbered columns are an array's
    return Suspects(find_identifiers(own, numbers, others, first), kept_columns(frame), own, numbers, _WORDING)
