"""`stability_selection`: which features does the model choose, whichever half of the rows it sees?

After Meinshausen and Bühlmann (2010), with the complementary halves of Shah and Samworth (2013).
"""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.core.fits import Fits, Status
from jaxlasso.engine.progress import track
from jaxlasso.selection import display, notes
from jaxlasso.selection.grids import check_axes, make_grid, products_in
from jaxlasso.selection.inputs import as_model, check_folded
from jaxlasso.selection.protocol import Model
from jaxlasso.selection.responses import per_response
from jaxlasso.selection.solving import solve
from jaxlasso.selection.splits import as_weights, check_seed, make_splits

_MOST_PAIRS = 10**4
_SHOWN = 20


class StabilitySelection(display.Printable):
    """How often each feature was chosen, and how many of the stable ones are expected to be false.

    frequency: the share of half-samples that chose each feature. `chosen` is (half-samples, features).
    support, selected: the features with a frequency of `threshold` or more, as a mask and by name.
    mean_size: q, the mean number of features that a half-sample chose, of the p `candidates`.
    false_selections: q² / ((2 · threshold − 1) · p). It bounds the expected number of selected features
        that half-samples choose no more often than a blind draw of q would.

    An unpenalised feature is in every model, and counts in neither q nor p.
    """

    def __init__(
        self, chosen: np.ndarray, competes: np.ndarray, size: int | None, threshold: float, data: Data
    ) -> None:
        self.chosen, self.size, self.threshold, self.device = chosen, size, threshold, data.ran_on
        self.feature_names, self.notes = data.columns.encoded_names(), list(data.notes)
        self.pairs, self.candidates = len(chosen) // 2, int(competes.sum())
        self.frequency = chosen.mean(axis=0)
        self.support = self.frequency >= threshold
        self._order = np.argsort(-self.frequency, kind="stable")
        self.selected = [self.feature_names[j] for j in self._order[: self.support.sum()]]
        self.mean_size = float(self.frequency[competes].sum())
        self.false_selections = self.mean_size**2 / ((2 * threshold - 1) * self.candidates)

    def _table(self, count: int | None = None) -> dict[str, Any]:
        order = self._order[:count]
        names = [self.feature_names[j] for j in order]
        return {"feature": names, "frequency": self.frequency[order], "selected": self.support[order]}

    def headline(self) -> dict[str, Any]:
        return {"selected": len(self.selected), "false_selections": self.false_selections}

    def to_frame(self) -> Any:
        """One row for each feature, the most frequent first."""
        import pandas as pd

        return pd.DataFrame(self._table())

    def to_dict(self) -> dict[str, Any]:
        return self._export(
            "device pairs threshold size mean_size candidates false_selections selected feature_names frequency notes"
        )

    def __str__(self) -> str:
        shown = min(max(len(self.selected), _SHOWN), int((self.frequency > 0).sum()))
        return (
            f"Stability selection: {2 * self.pairs} half-samples each chose {self.mean_size:.3g} of "
            f"{self.candidates} features on average, on {self.device}\n\n"
            f"{display.table(self._table(shown))}\n\n"
            f"Selected at a frequency of {self.threshold:g} or more: {len(self.selected)}. "
            f"Expected false selections: at most {self.false_selections:.2g}.{display.notes(self.notes)}"
        )


def stability_selection(
    model: Any,
    X: Any,
    y: Any,
    grid: Any = None,
    pairs: int = 50,
    threshold: float = 0.75,
    size: int | None = None,
    groups: Any = None,
    sample_weight: Any = None,
    seed: int = 0,
    *,
    offset: Any = None,
    device: str = "auto",
) -> Any:
    """Split the rows in two `pairs` times, and count how often a half chooses each feature.

    A half chooses the features of its sparsest fits on `grid`, for as long as they number at most `size`.
    With the model's own penalties, the default `size` is the largest that keeps the expected false selections within
    1; with given penalties there is no default limit. Halves keep groups whole and classes in proportion.
    Returns a `StabilitySelection`, one per column of a matrix `y`.
    """
    check_selects(model := as_model(model))
    check_integer(pairs, "pairs", 1, _MOST_PAIRS)
    if not isinstance(threshold, Real) or not 0.5 < threshold <= 1:
        raise InputError(f"threshold must be over 0.5 and at most 1, not {threshold!r}.")
    if size is not None:
        check_integer(size, "size", 1)
    axes = check_axes(model, grid)
    data, weight = check_folded(model, X, y, groups, sample_weight, offset, device)
    seeds = np.random.default_rng(check_seed(seed)).integers(2**32, size=pairs).tolist()

    def select(response: int) -> StabilitySelection:
        rows = np.flatnonzero(weight)
        splits = [make_splits(2, "Halving", data, response, rows, data.groups, each)[0] for each in seeds]
        halves = Lanes(as_weights([*sum(splits, ())], weight), np.full(2 * pairs, response))
        competes = _competing(model, data, halves)
        points = make_grid(model, data, halves, axes).to_depth(0)[0]
        limit = size
        if size is None and any(model.penalty_axes.keys().isdisjoint(part) for part in products_in(axes or {})):
            limit = max(int(np.sqrt((2 * threshold - 1) * competes.sum())), 1)
        fits = solve(model, data, halves, points, None, keep=True)
        notes.warn_unfinished(model, fits.status)
        chosen = np.array([_chosen(fits, lane, competes, limit) for lane in range(halves.size)])
        return StabilitySelection(chosen, competes, limit, float(threshold), data)

    responses = track(range(len(data.y)), len(data.y), "Stability selection")
    return per_response([select(response) for response in responses], y)


def check_selects(model: Model) -> None:
    if getattr(model, "l1_ratio", None) == 0 or not model.has_criteria:
        raise InputError(
            "Stability selection needs a jaxlasso model that sets coefficients to zero, such as Lasso or "
            f"LogisticNet with l1_ratio over 0. This {type(model).__name__} is not one."
        )


def _competing(model: Model, data: Data, halves: Lanes) -> np.ndarray:
    """The features that are neither unpenalised nor excluded."""
    if not hasattr(model, "factors"):
        return np.ones(data.X.shape[1], bool)
    unscreened: Any = model.with_params({"screen": None})
    factor = unscreened.factors(data, halves)[0]
    if not (competes := (factor > 0) & (factor < np.inf)).any():
        raise InputError("No feature is penalised, so there is nothing to select.")
    return np.asarray(competes)


def _chosen(fits: Fits, lane: int, competes: np.ndarray, limit: int | None) -> np.ndarray:
    """The union of one lane's supports, from the smallest up, that stays within the limit."""
    assert fits.store is not None
    usable = np.flatnonzero(fits.status[lane] <= Status.UNFINISHED)
    if not usable.size:
        raise InputError("Every point of the grid diverged on one of the halves. Use stronger penalties.")
    union = np.zeros(len(competes), bool)
    for point in usable[np.argsort(fits.measures["size"][lane, usable], kind="stable")]:
        wider = union | np.atleast_2d(fits.store.state(lane, point)["coef_"]).any(axis=0)
        if limit is not None and (wider & competes).sum() > limit:
            break
        union = wider
    return union
