"""What penalised linear models share: penalty factors, bounds, screening and the automatic grid of alphas."""

from __future__ import annotations

from typing import Any, ClassVar, Protocol

import numpy as np

from jaxlasso.core.data import Data, Lanes
from jaxlasso.core.errors import InputError
from jaxlasso.core.grid import Axes, Grid
from jaxlasso.models import ranges
from jaxlasso.models.linear import Linear

POINTS = 100
_DEEPEST_DECADE = 6
_CRUSHING = 10.0  # an l2 past this shrinks an independent column's slope to under a tenth


class Screen(Protocol):
    """A rule that keeps some columns, from each lane's own training rows."""

    def select(self, model: Any, data: Data, lanes: Lanes, factor: np.ndarray) -> np.ndarray:
        """(lanes, p), true for a kept column. `factor` (p,) is 0 where it must stay and infinite where it must go."""
        ...


class Penalised(Linear):
    """A subclass gives `solve` and `_alpha_range`."""

    alpha: float
    penalty_factor: Any
    lower: Any
    upper: Any
    screen: Screen | None
    solver: str
    tol: float
    max_iter: int

    batched: ClassVar[tuple[str, ...]] = ("alpha",)
    penalty_axes = {"alpha": 1}  # noqa: RUF012
    has_criteria = True
    ranges = Linear.ranges | {
        "alpha": ranges.NON_NEGATIVE,
        "l1_ratio": ranges.FRACTION,
        "relax": ranges.FRACTION,
        "solver": ranges.one_of("auto", "cd"),
        "screen": ranges.Range(
            "a screen such as SIS(), or None", lambda s: s is None or (hasattr(s, "select") and not isinstance(s, type))
        ),
    }

    def make_grid(self, data: Data, row_sets: Lanes, axes: Axes | None) -> Grid:
        grid = Grid.product(axes or {}, row_sets.size)
        if "alpha" in grid.shape:
            return grid
        # Each setting of the other axes has its own top, but for those that cannot move it.
        found: dict[tuple[int, ...], tuple[np.ndarray, np.ndarray]] = {}
        paths = []
        for point, index in enumerate(np.ndindex(*grid.shape.values())):
            key = tuple(i for name, i in zip(grid.shape, index, strict=True) if name not in self.shares_automatic)
            if key not in found:
                found[key] = self.with_params(grid.point(0, point)).automatic_alphas(data, row_sets)
            paths.append(found[key])
        alphas = np.full((row_sets.size, len(paths), max(values.shape[1] for values, _ in paths)), np.nan)
        depth = np.zeros(alphas.shape, int)
        for point, (values, levels) in enumerate(paths):
            alphas[:, point, : values.shape[1]], depth[:, point, : values.shape[1]] = values, levels
        return grid.with_automatic("alpha", alphas, depth)

    def automatic_alphas(self, data: Data, row_sets: Lanes) -> tuple[np.ndarray, np.ndarray]:
        """Log-spaced alphas for each row set, and each one's depth: 0 for the first 100, then by extra decade."""
        top, decades, deepest = self._alpha_range(data, row_sets)
        top = np.where(top > 0, top, 1)  # no column can enter, so any grid will do
        # The top grows with the units of y, while the l2 term acts on columns of variance 1. Until that term is
        # small, the loss is flat, and no decade would seem worth adding.
        ratio = getattr(self, "l1_ratio", 1.0)
        excess = np.log10(np.maximum(top * (1 - ratio) * (ratio > 0) / _CRUSHING, 1))
        needed = np.maximum(np.ceil(excess - decades), 0)[:, None]
        deepest = np.where(excess > 0, np.maximum(deepest, _DEEPEST_DECADE + np.ceil(excess)), deepest)
        per_decade = ((POINTS - 1) / decades)[:, None]
        beyond = (np.arange(int(np.ceil((deepest * per_decade[:, 0]).max())) + 1) - (POINTS - 1)) / per_decade
        alphas = top[:, None] * 10 ** -(np.arange(beyond.shape[1]) / per_decade)
        depth = np.maximum(np.ceil(beyond - 0.51 / per_decade) - needed, 0).astype(int)
        return np.where(beyond <= (deepest - decades)[:, None] + 1e-9, alphas, np.nan), depth

    def _alpha_range(self, data: Data, row_sets: Lanes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each row set: the top alpha, the decades of its first 100 points, and the most decades in all."""
        raise NotImplementedError

    def _range_below(
        self, data: Data, row_sets: Lanes, lasso_top: np.ndarray, l1_ratio: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The usual range. A small l1_ratio lifts the top, so its grid may go that much further down."""
        rows = np.maximum(row_sets.train.sum(axis=1), np.count_nonzero(row_sets.train, axis=1))  # weights may sum to 1
        decades = np.where(data.width(row_sets.train) >= rows, 2.0, 4.0)
        deepest = _DEEPEST_DECADE + np.floor(1e-9 - np.log10(l1_ratio))
        return lasso_top / l1_ratio, decades, np.full(len(decades), deepest)

    def factors(self, data: Data, lanes: Lanes) -> np.ndarray:
        """(lanes or 1, p): the penalty factors, infinite for a column that is screened out."""
        factor = per_column(self.penalty_factor, 1.0, "penalty_factor", data)
        if (factor < 0).any():
            raise InputError(f"penalty_factor is negative for column {_name(data, factor < 0)}.")
        if self.screen is None:
            return factor[None]
        return np.where(self.screen.select(self, data, lanes, factor), factor, np.inf)

    def bounds(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        lower = per_column(getattr(self, "lower", None), -np.inf, "lower", data)
        upper = per_column(getattr(self, "upper", None), np.inf, "upper", data)
        if (bad := (lower > 0) | (upper < 0)).any():
            raise InputError(f"Bounds must include 0, and lower and upper do not for column {_name(data, bad)}.")
        return lower, upper


def per_column(given: Any, default: float, name: str, data: Data) -> np.ndarray:
    """One value for each column of X, from a number, a value per column as the user gave them, or a dict by name."""
    columns = data.columns
    if given is None:
        return np.full(data.X.shape[1], default)
    if hasattr(given, "items") and (isinstance(given, dict) or (columns.names and given.index.dtype.kind not in "iu")):
        position = {key: j for j, key in enumerate(columns.names or range(columns.count))}
        by_name, given = given, [default] * columns.count
        for key, value in by_name.items():
            if (j := position.get(key if columns.names is None else str(key))) is None:
                raise InputError(f"{name} names {key!r}, which is not a column of X.")
            given[j] = value
    try:
        values = np.asarray(given, float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold numbers, not {given!r}.") from None
    if values.shape not in ((), (columns.count,)):
        raise InputError(f"{name} has shape {values.shape}, but X has {columns.count} columns.")
    if np.isnan(values).any():
        raise InputError(f"{name} contains NaN.")
    return np.broadcast_to(values, columns.count)[columns.origin()]


def _name(data: Data, marked: np.ndarray) -> str:
    j = int(marked.argmax())
    return str(j) if data.columns.names is None else repr(data.columns.encoded_names()[j])
