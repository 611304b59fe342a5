"""Bounds on partial correlations from products in float32, which take a CPU half as long.

They usually settle which columns are the strongest. Where they do not, only the few in doubt need float64.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.linear import candidates

_ROUNDOFF = 2.0**-24
_SPARE_TERMS = 16  # roundings beside a product's own: of its operands, and of the bounds' arithmetic
_OFF_CENTRE = 0.2  # a variance under this share of the mean square
_LOST = np.float32(1e-30)  # a sum may lose this much to underflow


class Parts(NamedTuple):
    """For each lane and column, the sums that a partial correlation is made of, as in `screening.from_parts`."""

    along: np.ndarray
    left: np.ndarray  # the variance, less what the support explains
    square: np.ndarray  # the mean square, on which the errors of both depend


def rounded(columns: np.ndarray, share: np.ndarray, response: np.ndarray) -> tuple[np.ndarray, Parts]:
    """The table in float32, and its parts with no support. The rest is as from `screening.shares_and_responses`.

    A shift changes no correlation, so a table whose means would loosen the bounds is centred first.
    """
    coarse = columns.astype(np.float32)
    parts = _marginal(coarse, share, response)
    if (parts.left < _OFF_CENTRE * parts.square).any():
        np.subtract(columns, columns.mean(axis=1, keepdims=True), out=coarse, casting="same_kind")
        parts = _marginal(coarse, share, response)
    return coarse, parts


def _marginal(columns: np.ndarray, share: np.ndarray, response: np.ndarray) -> Parts:
    both = np.concatenate([share, response], dtype=np.float32)
    mean, along = np.split(np.ascontiguousarray((columns @ both.T).T), 2)
    square = np.ascontiguousarray((np.square(columns) @ both[: len(share)].T).T)
    return Parts(along, square - mean * mean, square)


def given(columns: np.ndarray, alone: Parts, residuals: np.ndarray, basis: np.ndarray, owner: np.ndarray) -> Parts:
    """From lanes' parts with no support, and their `screening.directions`, which make one product with the table.

    `residuals` has the first direction of each lane. `basis` has their others, and `owner` the lane of each.
    """
    lanes = len(residuals)
    projections = columns @ np.concatenate([residuals, basis], dtype=np.float32).T
    along, owns = projections[:, :lanes].T.copy(), np.append(np.full(lanes, -1), owner)[:, None] == np.arange(lanes)
    explained = np.square(projections, out=projections) @ owns.astype(np.float32)
    return Parts(along, alone.left - explained.T, alone.square)


def contenders(parts: Parts, n: int, count: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Marks each column that may be among the `count` strongest beside the set `taken`. There are at least so many.

    By Cauchy-Schwarz, a product of n terms is off by at most e · √square, with e = n · roundoff. So the variance is
    off by 3e · square, and the sum of k squared products by (2√k + 1) e · square.
    """
    unit = np.float32((n + _SPARE_TERMS) * _ROUNDOFF)
    terms = 4 + 2 * np.sqrt((taken >= 0).sum(axis=1, keepdims=True), dtype=np.float32)
    with np.errstate(all="ignore"):
        size, off = np.abs(parts.along), unit * np.sqrt(parts.square) + _LOST
        doubt = unit * terms * parts.square + _LOST
        least, most = (size - off) / np.sqrt(parts.left + doubt), (size + off) / np.sqrt(parts.left - doubt)
    is_unclear = ~(parts.left > doubt)
    least[is_unclear], most[is_unclear] = 0, np.inf
    is_taken = candidates.marks(taken, size.shape[1])
    least[is_taken] = most[is_taken] = -1
    return most >= candidates.last_of_best(least, count, taken.shape[1])
