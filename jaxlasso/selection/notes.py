"""What a user should know about a choice, in sentences."""

from __future__ import annotations

import warnings
from numbers import Real

import numpy as np

from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Status
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.search import Refit, Search


def check_outcome(found: Search, refits: list[Refit]) -> None:
    """Refuse a diverged refit, and warn if a fit that missed its tolerance took part in a choice."""
    if any(refit.status == Status.DIVERGED for refit in refits):
        raise InputError("The chosen point has no finite solution on all training rows. Use stronger penalties.")
    warn_unfinished(found.model, found.status, refits)


def warn_unfinished(model: Model, status: np.ndarray, refits: list[Refit]) -> None:
    if model.certified and (note := _unfinished(status, refits)):
        warnings.warn(note, JaxlassoWarning, stacklevel=5)


def describe_choices(found: Search, tasks: np.ndarray, best: np.ndarray, refits: list[Refit]) -> list[str]:
    notes = []
    diverged = ((found.status[tasks] == Status.DIVERGED).any(axis=1) | found.refit_diverged[tasks]).any(axis=0)
    if diverged.any():
        notes.append(
            f"{diverged.sum()} of {len(diverged)} grid points diverged{_common_values(found, tasks[0], diverged)} "
            f"and could not be chosen there.{found.why_diverged()}"
        )
    if note := _unfinished(found.status[tasks], refits):
        notes.append(note)
    for axis in found.model.penalty_axes:
        if found.grid.shape.get(axis, 0) > 1 and found.grid.automatic != axis:
            values = found.grid.column(axis, None)[tasks]
            chosen = values[np.arange(len(tasks)), best]
            for word, edge in (("least", values.min()), ("greatest", values.max())):
                if edge > 0 and (count := (chosen == edge).sum()):
                    how_often = f" in {count} of {len(tasks)} tunings" if len(tasks) > 1 else ""
                    notes.append(
                        f"The choice is on the edge of the grid{how_often}: {axis}={edge:g} is its {word} value. "
                        "A wider grid may do better."
                    )
    return notes


def _unfinished(status: np.ndarray, refits: list[Refit]) -> str | None:
    count = (status == Status.UNFINISHED).sum() + sum(refit.status == Status.UNFINISHED for refit in refits)
    if not count:
        return None
    total = (status != Status.ABSENT).sum() + len(refits)
    return f"{count} of {total} fits did not converge to their tolerance. A larger max_iter may help."


def _common_values(found: Search, task: int, marked: np.ndarray) -> str:
    """Name the values on an axis at which every point is marked."""
    for name, column in found.grid.values.items():
        values = column[task]
        distinct = dict.fromkeys(value for value in values[marked].tolist() if isinstance(value, Real))
        if whole := [value for value in distinct if marked[values == value].all()]:
            return f" (all with {name} = {', '.join(f'{value:g}' for value in whole[:6])})"
    return ""
