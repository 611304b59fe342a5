"""What a user should know about a choice, in sentences."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator
from numbers import Real

import numpy as np

from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.fits import Status
from jaxlasso.selection import rules
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.search import Refit, Search

_ADVICE = "A larger max_iter may help."
_CLEARLY_SHORT = 0.05  # of accuracy: two rows in a table of forty


def check_outcome(found: Search, best: np.ndarray, refits: list[Refit]) -> None:
    """Refuse a diverged refit, and warn if a fit that missed its tolerance took part in a choice."""
    if any(refit.status == Status.DIVERGED for refit in refits):
        raise InputError("The chosen point has no finite solution on all training rows. Use stronger penalties.")
    if found.model.certified and (note := _unfinished_choices(found, np.arange(len(best)), best, refits)):
        warnings.warn(note, JaxlassoWarning, stacklevel=4)


def warn_unfinished(model: Model, status: np.ndarray) -> None:
    if model.certified and (count := (status == Status.UNFINISHED).sum()):
        warnings.warn(f"{_unfinished(count, (status != Status.ABSENT).sum())} {_ADVICE}", JaxlassoWarning, stacklevel=3)


def of_fits(final: object, folds: list[object]) -> list[str]:
    """What fitted models say of themselves: the final one, and then the outer folds' where they say more."""
    own = _own_notes(final)
    others = Counter(note for model in folds for note in _own_notes(model) if note not in own)
    return own + [f"In {count} of {len(folds)} outer folds: {note}" for note, count in others.items()]


def _own_notes(model: object) -> list[str]:
    return _own_notes(model.steps[-1][1]) if hasattr(model, "steps") else list(getattr(model, "notes_", []))


def of_baseline(accuracy: float, y: np.ndarray, weight: np.ndarray) -> list[str]:
    """Under given folds, whose tested rows have these classes and weights, where the baseline has this accuracy."""
    share = np.bincount(y.astype(int), weight).max() / weight.sum()
    if accuracy >= share - _CLEARLY_SHORT:
        return []
    return [
        f"Compare the accuracy with {share:.2f}, the share of the commonest class, and not with the baseline's "
        f"{accuracy:.2f}. The given folds do not keep the classes in proportion, so each training set leans away from "
        "the classes that it is tested on. A number of folds avoids that."
    ]


def describe_choices(found: Search, tasks: np.ndarray, best: np.ndarray, refits: list[Refit]) -> list[str]:
    notes = list(found.data.notes)
    tunes_itself = any(name.rpartition("__")[2] == "cv" for name in found.model.get_params())
    if not found.grid.shape and not tunes_itself:
        notes.append("Nothing was tuned: the model was fitted with the parameters that it has. A grid would tune it.")
    diverged = ((found.status[tasks] == Status.DIVERGED).any(axis=1) | found.refit_diverged[tasks]).any(axis=0)
    if diverged.any():
        notes.append(
            f"{diverged.sum()} of {len(diverged)} grid points diverged{_common_values(found, tasks[0], diverged)} "
            f"and could not be chosen there.{found.why_diverged()}"
        )
    if note := _unfinished_choices(found, tasks, best, refits):
        notes.append(note)
    return notes + [note for axis in found.model.penalty_axes for note in _edges(found, tasks, best, axis)]


def _edges(found: Search, tasks: np.ndarray, best: np.ndarray, axis: str) -> Iterator[str]:
    """Where a choice is the least or the greatest of the user's values that it was held against."""
    grid = found.grid
    if grid.shape.get(axis, 0) <= 1 or (grid.automatic == axis and grid.is_given is None):
        return
    values = grid.column(axis, None)[tasks]
    chosen, compared = values[np.arange(len(tasks)), best], np.where(rules.rivals(grid, axis, best), values, np.nan)
    is_given = ~grid.is_automatic[best] | (grid.automatic != axis)
    for word, extreme in (("least", np.fmin), ("greatest", np.fmax)):
        is_on_edge = is_given & (chosen == extreme.reduce(compared, axis=1)) & (chosen > 0)
        for edge, count in Counter(chosen[is_on_edge].tolist()).items():
            how_often = f" in {count} of {len(tasks)} tunings" if len(tasks) > 1 else ""
            yield (
                f"The choice is on the edge of the grid{how_often}: {axis}={edge:g} is its {word} value. "
                "A wider grid may do better."
            )


def _unfinished(count: int, total: int) -> str:
    return f"{count} of {total} fits did not converge to their tolerance."


def _unfinished_choices(found: Search, tasks: np.ndarray, best: np.ndarray, refits: list[Refit]) -> str | None:
    """A choice is in doubt if such a fit is at the chosen point, or within a standard error of the least loss."""
    missed, each = found.status[tasks] == Status.UNFINISHED, np.arange(len(tasks))
    missed_refits = sum(refit.status == Status.UNFINISHED for refit in refits)
    if not (count := missed.sum() + missed_refits):
        return None
    mean, error = (values[tasks] for values in found.mean_and_error)
    contends = np.isfinite(mean) & (mean <= (mean + np.nan_to_num(error))[each, mean.argmin(axis=1), None])
    contends[each, best] = True
    if missed_refits or (missed.any(axis=1) & contends).any():
        effect = f"Some are at or near a chosen point, so the choice may be affected. {_ADVICE}"
    else:
        effect = "None is at a chosen point or within a standard error of one, so the choice is not affected."
    return f"{_unfinished(count, (found.status[tasks] != Status.ABSENT).sum() + len(refits))} {effect}"


def _common_values(found: Search, task: int, marked: np.ndarray) -> str:
    """Name the values on an axis at which every point is marked. Scattered points have no values in common."""
    if not found.grid.is_product:
        return ""
    for name, column in found.grid.values.items():
        values = column[task]
        distinct = dict.fromkeys(value for value in values[marked].tolist() if isinstance(value, Real))
        if whole := [value for value in distinct if marked[values == value].all()]:
            return f" (all with {name} = {', '.join(f'{value:g}' for value in whole[:6])})"
    return ""
