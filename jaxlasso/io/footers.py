"""Rows that are no samples: totals, limits of detection and footnotes."""

import re

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import Cells
from jaxlasso.io.numbers import Parsed

_SUMMARY = re.compile(
    r"(((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|mean|average|avg|median|stdev|std\.? dev|standard deviation)"
    r"|[lu]?lo[dq]|limit of (detection|quanti\w+)|detection limit|missing data( freq\w*)?)\W*",
    re.I,
)
# Each of these is also a name or a code, as SD is South Dakota's.
_SUMMARY_OR_NAME = re.compile(r"(sd|std|sem?|cv|%cv|n|count|min|max|minimum|maximum|range|missing)\W*", re.I)
_LONGEST_FOOTER = 10  # rows; more than a spreadsheet has kinds of summary
_MOST_GAPS = 2  # more empty rows than this separate groups of samples, and mark no end
_LEAST_NAMES = 5  # fewer labels may all differ and still be a category's


def split_footer(
    cells: Cells, parsed: Parsed, rows: NDArray[np.int64], numeric: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], list[int]]:
    """Take totals, averages and footnotes off the end, and ask about any other row that may be no sample."""
    if not len(rows):
        return rows, []
    end, probed = len(rows), np.flatnonzero(numeric)[:50]
    used = np.flatnonzero((~parsed.empty[rows[: len(rows) // 2 + 1]]).any(axis=0))
    unsure = list[int]()
    while end > 1:
        row, above, text = rows[end - 1], rows[: end - 1], cells.row(rows[end - 1])
        words = np.flatnonzero(parsed.word[row])
        filled = (~parsed.empty[row]).sum()
        is_note = len(words) == 1 == filled and (len(used) > 2 or cells.lengths[row] == 1 < len(used))
        labels = [text[j] for j in words[:2] if _labels_a_summary(cells, parsed, above, row, j)]
        values, sums = parsed.numbers[row, probed], np.nansum(parsed.numbers[np.ix_(above, probed)], axis=0)
        given = ~np.isnan(values)
        summed = end > 4 and (values[given] != 0).sum() > 1 and np.allclose(values[given], sums[given], 1e-6, 0)
        if summed or any(map(_SUMMARY.fullmatch, labels)):
            unsure.clear()  # whatever follows a summary is one too
        elif not is_note:
            if len(above) < _LONGEST_FOOTER or next(filter(None, text)) not in labels:
                break
            unsure.append(row)
        end -= 1
    if unsure:
        raise _question(cells, rows[rows <= unsure[0]], np.array(unsure[::-1]), "which may name a summary")
    _check_after_gap(cells, parsed, rows[:end], int(used[0]))
    for column in used[:2]:
        _check_among_samples(cells, parsed, rows[:end], int(column))
    return rows[:end], rows[end:].tolist()


def _labels_a_summary(cells: Cells, parsed: Parsed, above: NDArray[np.int64], row: int, column: int) -> bool:
    """False for a level that only sounds like a summary, such as 'Average' among ratings."""
    label = cells.take(np.array([row]), column)[0]
    if not (_SUMMARY.fullmatch(label) or _SUMMARY_OR_NAME.fullmatch(label)):
        return False
    others = cells.take(above, column)
    if label.lower() == "average" and len(set(others[parsed.word[above, column]])) < parsed.word[above, column].sum():
        values = np.ma.masked_invalid(parsed.numbers[above])
        return not (abs(parsed.numbers[row] - values.mean(axis=0)) > 0.2 * values.std(axis=0)).filled(False).any()
    return label not in others


def _check_after_gap(cells: Cells, parsed: Parsed, rows: NDArray[np.int64], column: int) -> None:
    """A few rows below an empty one are samples only if their first cells are like those above."""
    gaps = np.flatnonzero(np.diff(rows) > 1) + 1
    for start in gaps if len(gaps) <= _MOST_GAPS else ():
        above, below = rows[:start], rows[start:]
        if len(below) > min(_LONGEST_FOOTER, len(above) // 4):
            continue
        known = set(_shapes(cells, parsed, above, column))
        if known.isdisjoint(_shapes(cells, parsed, below, column)):
            raise _question(cells, rows, below, "unlike the rows above the empty row")


def _shapes(cells: Cells, parsed: Parsed, rows: NDArray[np.int64], column: int) -> list[str]:
    """The cells without their digits, so that S47 is like S48. All numbers are alike."""
    is_number = ~np.isnan(parsed.numbers[rows, column])
    return [re.sub(r"\d+", "0", text) for text in np.where(is_number, "0", cells.take(rows, column))]


def _check_among_samples(cells: Cells, parsed: Parsed, rows: NDArray[np.int64], column: int) -> None:
    """Ask about a subtotal, or a row called Mean where the others have names of their own."""
    if not parsed.word[rows, column].any():
        return
    labels = cells.take(rows, column)
    distinct = set(labels)
    summaries = set(filter(_SUMMARY.fullmatch, distinct))
    samples = [label for label in labels if label not in summaries]
    if len(set(samples)) < max(_LEAST_NAMES, 0.75 * len(samples)):
        summaries = set()  # a category, whose levels may well be Total and Subtotal
    summaries |= {label for label in distinct if label.endswith(" Total") and label[:-6] in distinct}  # as Excel's
    if summaries:
        raise _question(cells, rows, rows[[label in summaries for label in labels]], "which may name a summary")


def _question(cells: Cells, rows: NDArray[np.int64], suspects: NDArray[np.int64], why: str) -> InputError:
    first = next(filter(None, cells.row(suspects[0])))
    samples = np.setdiff1d(np.arange(rows[0], np.setdiff1d(rows, suspects).max() + 1), suspects) + 1
    runs = np.split(samples, np.flatnonzero(np.diff(samples) > 1) + 1)
    without = ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
    return InputError(
        f"row {suspects[0] + 1} starts with '{first[:40]}', {why}, so it may be no sample. Say which rows are "
        f"samples: --rows {without}, or --rows {rows[0] + 1}-{rows[-1] + 1} for all of them."
    )
