"""Evidence that the rows which share a column's value come from one subject."""

from __future__ import annotations

import numpy as np

from jaxlasso.selection.identifiers import FEW_LEVELS, Column

# Ratios of squared distances, between rows that share a value and rows that do not.
ALIKE = 0.5  # half of the features' variance lies between subjects
NEARLY_SAME = 0.2  # closer than a site or a treatment leaves its rows, in all features at once
_FOLLOWED = 0.15  # of the variance of the average feature: more than drift in the order of enrolment explains
_STANDARD_ERRORS = 4  # so that chance raises an alarm in about one table in 10,000
_MOST_ROWS_COMPARED = 2000  # which bounds the cost on a tall table


def lies_within(fine: Column, coarse: Column) -> bool:
    """Whether rows that share a value of `fine` always share one of `coarse`."""
    named = fine.codes >= 0
    return np.unique([fine.codes[named], coarse.codes[named]], axis=1).shape[1] == len(fine.distinct)


def fixes_target(column: Column, y: np.ndarray) -> bool:
    if y.shape != column.codes.shape or y.dtype.kind not in "iuf" or column.filled - len(column.distinct) < FEW_LEVELS:
        return False
    target = Column.of("", np.where(column.codes >= 0, y, np.nan))
    return len(target.distinct) > FEW_LEVELS and lies_within(column, target)


def rows_are_alike(column: Column, numbers: np.ndarray, ratio: float) -> bool:
    """Whether rows that share a value are far closer to one another than to the rows of the next value."""
    order = np.argsort(column.codes, kind="stable")[len(column.codes) - column.filled :]
    order = order[:: -(-len(order) // _MOST_ROWS_COMPARED)] if _has_few(column) else order[:_MOST_ROWS_COMPARED]
    rows, codes = np.ma.masked_invalid(numbers[order]), column.codes[order]

    def distances(apart: int, same: bool) -> np.ndarray:
        """Two rows taken at random are at a distance of about 1."""
        pair = np.flatnonzero((codes[apart:] == codes[:-apart]) == same)
        with np.errstate(over="ignore", invalid="ignore"):  # values too large to square are refused later, by name
            found = ((rows[pair + apart] - rows[pair]) ** 2 / (2 * variance)).mean(axis=1).filled(0)
        # Exact copies are kept together in any case, and equal rows of a few categories prove nothing.
        return np.asarray(found[found > 0])

    with np.errstate(over="ignore", invalid="ignore"):
        variance = rows.var(axis=0)
    # A few values have too few borders between them, so each row is compared with one further on.
    within, across = distances(1, True), distances(len(order) // 2 if _has_few(column) else 1, False)
    if min(len(within), len(across)) < FEW_LEVELS:
        return False
    error = np.sqrt(within.var() / len(within) + across.var() / len(across))
    if within.mean() >= min(ratio * across.mean(), across.mean() - _STANDARD_ERRORS * error):
        return False
    # Where the next value is close too, or the features rise and fall with the values, these are measurements.
    return column.is_text or bool(across.mean() >= ALIKE and not _follow(rows, codes))


def _follow(rows: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether lines in `ranks` explain much of the columns. Arbitrary numbers explain about 1 / their count."""
    centred, rank = rows - rows.mean(axis=0), (ranks - ranks.mean())[:, None]
    explained = (centred * rank).mean(axis=0) ** 2 / (rows.var(axis=0) * rank.var())
    return bool(explained.mean() > _FOLLOWED + 1 / len(np.unique(ranks)))


def _has_few(column: Column) -> bool:
    return len(column.distinct) <= FEW_LEVELS
