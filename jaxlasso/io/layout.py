"""Where the table lies among a file's cells: titles, header rows, data rows, totals and footnotes."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import Cells
from jaxlasso.io.numbers import MISSING_AMONG_NUMBERS, Parsed

_SUMMARY_LABEL = re.compile(
    r"((grand|sub) ?)?(totals?|totale|sum|summe|gesamt|mean|average|avg|median|sd|std|stdev|sem)\W*", re.I
)
_TOP = 100  # the header is looked for among this many filled rows


@dataclass
class Layout:
    rows: NDArray[np.int64]  # indices of the data rows
    names: list[str]  # one per column of the file; empty where the header has none
    has_header: bool
    notes: list[str]


def tidy(text: str) -> str:
    """One spelling for text that looks the same: composed accents, single spaces, no control codes."""
    if text.isascii() and text.isprintable() and "  " not in text:
        return text
    return " ".join(re.sub(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1f]", "", unicodedata.normalize("NFC", text)).split())


def find_layout(cells: Cells, parsed: Parsed, header: str | None) -> Layout:
    filled = np.flatnonzero(~parsed.empty.all(axis=1))
    if not len(filled):
        raise InputError("the file is empty.")
    is_number = ~np.isnan(parsed.numbers)
    body = filled[len(filled) // 2 :]
    numeric = is_number[body].sum(axis=0) >= np.maximum(1, parsed.word[body].sum(axis=0))

    if header is None:
        name_row, extra, start = _detect_header(cells, parsed, filled[:_TOP], body, numeric)
    else:
        name_row, extra, start = _given_header(header, parsed)
    rows = filled[filled >= start]
    rows, footer = _split_footer(cells, parsed, rows, numeric)
    if not len(rows):
        raise InputError("there are no rows of data below the header.")

    width = Counter(cells.lengths[rows].tolist()).most_common(1)[0][0]
    names = [""] * cells.shape[1]
    if name_row is not None:
        names = _names(cells, name_row, extra, _has_row_names(cells, parsed, name_row, rows, width))
    _check_widths(cells, parsed, rows, width, names)
    header_rows = sorted(extra if name_row is None else [name_row, *extra])
    skipped = [i for i in filled[filled < start] if i not in header_rows]
    notes = [f"The header is in {row_list(header_rows)}."] if header_rows not in ([], [0]) else []
    if name_row is None:
        notes.append("There is no header, so columns are named by their number.")
    if skipped:
        notes.append(f"Skipped {row_list(skipped)}, above the table.")
    if footer:
        notes.append(f"Skipped {row_list(footer)}: totals or notes below the table.")
    return Layout(rows, names, name_row is not None, notes)


def row_list(indices: list[int], most: int = 8) -> str:
    numbers = [str(i + 1) for i in indices[:most]]
    more = f" and {len(indices) - most:,} more" if len(indices) > most else ""
    return f"row{'s' * (len(indices) > 1)} {', '.join(numbers)}{more}"


def _given_header(header: str, parsed: Parsed) -> tuple[int | None, list[int], int]:
    if header.strip().lower() in ("none", "no", "0"):
        return None, [], 0
    if not re.fullmatch(r"\s*[1-9]\d{0,8}(\s*[,-]\s*[1-9]\d{0,8})*\s*", header):
        raise InputError(f"--header takes a row number, several such as 1,2, or none; not '{header}'.")
    rows = sorted({int(number) - 1 for number in re.findall(r"\d+", header)})
    if rows[-1] >= len(parsed.empty) or parsed.empty[rows].all():
        raise InputError(f"--header {header} points at an empty row.")
    return rows[-1], rows[:-1], rows[-1] + 1


def _detect_header(
    cells: Cells, parsed: Parsed, top: NDArray[np.int64], body: NDArray[np.int64], numeric: NDArray[np.bool_]
) -> tuple[int | None, list[int], int]:
    """The row of names, the other header rows, and the first row that may hold data."""
    used = ~parsed.empty[body].all(axis=0)
    full = 2 * (~parsed.empty[top][:, used]).sum(axis=1) > used.sum()
    numbers = (~np.isnan(parsed.numbers[top][:, numeric])).sum(axis=1)
    words = parsed.word[top][:, numeric].sum(axis=1)
    if not numeric.any():
        first = int(top[np.argmax(full)])
        return first, [], first + 1
    dense = int(np.argmax(full & (numbers > words)))

    # A first row of data whose numbers are missing or mistyped still shares its labels with the rows below.
    for j in np.flatnonzero(used & ~numeric)[:20] if dense > 1 else ():
        known = set(cells.take(body[body >= top[dense]], j)) - {""}
        shared = np.isin(cells.take(top[1:dense], j), list(known)) & parsed.word[top[1:dense], j]
        if (shared & full[1:dense] & full[: dense - 1]).any():
            dense = 1 + int(np.argmax(shared & full[1:dense] & full[: dense - 1]))

    above = [k for k in range(dense) if full[k] and (words[k] or parsed.empty[top[k], numeric].all())]
    if above:
        # Names differ from one another more than group labels or units do.
        k = max(above, key=lambda k: (len(set(cells.row(int(top[k]))) - {""}), -parsed.empty[top[k]].sum()))
    elif _is_numeric_header(cells, parsed, top[dense:], numeric):
        k = dense
    else:
        return None, [], int(top[dense])
    extra = []
    if k and top[k - 1] == top[k] - 1 and (~parsed.empty[top[k - 1], 1:]).any():
        extra.append(int(top[k - 1]))
    last = k
    while last + 1 < dense and not numbers[last + 1] and _has_label(cells, parsed, top[last + 1], numeric):
        last += 1
        extra.append(int(top[last]))
    return int(top[k]), extra, int(top[last]) + 1


def _has_label(cells: Cells, parsed: Parsed, row: int, numeric: NDArray[np.bool_]) -> bool:
    text = cells.row(row)
    return any(text[j].lower() not in MISSING_AMONG_NUMBERS for j in np.flatnonzero(parsed.word[row] & numeric))


def _is_numeric_header(cells: Cells, parsed: Parsed, top: NDArray[np.int64], numeric: NDArray[np.bool_]) -> bool:
    """Whether a first row of mostly numbers names the columns, as wavelengths, years or 0, 1, 2 do."""

    def ordered(row: int) -> int:
        values = parsed.numbers[row][~np.isnan(parsed.numbers[row])]
        steps = np.diff(values)
        return len(values) if (steps > 0).all() or (steps < 0).all() else 0

    first = parsed.numbers[top[0]][~np.isnan(parsed.numbers[top[0]])]
    if _has_label(cells, parsed, top[0], numeric):
        if ordered(top[0]) >= 3 and (len(first) >= 8 or np.ptp(np.diff(first)) == 0):
            return True
        raise InputError(
            f"row {top[0] + 1} mixes words and numbers, so it may be the header or the first row of data. "
            f"Say which with --header {top[0] + 1} or --header none."
        )
    if any(ordered(row) for row in top[1:4]) and ordered(top[0]) >= 8:
        return False
    return ordered(top[0]) >= 8 or (len(first) >= 3 and np.array_equal(first, np.arange(len(first))))


def _split_footer(
    cells: Cells, parsed: Parsed, rows: NDArray[np.int64], numeric: NDArray[np.bool_]
) -> tuple[NDArray[np.int64], list[int]]:
    """Take totals, averages and footnotes off the end."""
    end, probed = len(rows), np.flatnonzero(numeric)[:50]
    used = (~parsed.empty[rows[: len(rows) // 2 + 1]]).any(axis=0).sum()
    while end > 1:
        row, text = rows[end - 1], cells.row(rows[end - 1])
        words = np.flatnonzero(parsed.word[row])
        values = parsed.numbers[row, probed]
        note = len(words) == 1 == (~parsed.empty[row]).sum() and (used > 2 or cells.lengths[row] == 1 < used)
        labelled = any(
            _SUMMARY_LABEL.fullmatch(text[j]) and _labels_a_summary(cells, parsed, rows[: end - 1], row, j)
            for j in words[:2]
        )
        sums = np.nansum(parsed.numbers[np.ix_(rows[: end - 1], probed)], axis=0)
        given = ~np.isnan(values)
        summed = end > 4 and (values[given] != 0).sum() > 1 and np.allclose(values[given], sums[given], 1e-6, 0)
        if not (note or labelled or summed):
            break
        end -= 1
    return rows[:end], rows[end:].tolist()


def _labels_a_summary(cells: Cells, parsed: Parsed, above: NDArray[np.int64], row: int, column: int) -> bool:
    """False for a level that only sounds like a summary, such as 'Average' among ratings."""
    label = cells.row(row)[column]
    others = cells.take(above, column)
    if label.lower() == "average" and len(set(others[parsed.word[above, column]])) < parsed.word[above, column].sum():
        values = np.ma.masked_invalid(parsed.numbers[above])
        return not (abs(parsed.numbers[row] - values.mean(axis=0)) > 0.2 * values.std(axis=0)).filled(False).any()
    return label not in others


def _has_row_names(cells: Cells, parsed: Parsed, name_row: int, rows: NDArray[np.int64], width: int) -> bool:
    """R gives row names no header cell. Any other short header leaves the names in doubt."""
    length = cells.lengths[name_row]
    if parsed.empty[rows, length:width].all():
        return False
    labelled = parsed.word[rows, 0].all() or cells.source.get("separator") != "comma"
    distinct = len(set(cells.take(rows, 0))) == len(rows)
    counted = len(rows) > 3 and np.array_equal(parsed.numbers[rows, 0], np.arange(len(rows)) + 1)
    if length == width - 1 and distinct and (labelled or counted):
        return True
    raise InputError(
        f"the header has {length} cells and the rows below it {width}. Do values hold the separator, as "
        "decimal commas would? See --separator and --header."
    )


def _names(cells: Cells, name_row: int, extra: list[int], row_names: bool) -> list[str]:
    """Unique names. The other header rows fill in blanks and tell repeated names apart."""
    # pandas writes "Unnamed: 0" where it once read a blank.
    names = [re.sub(r"^Unnamed: \d+$", "", tidy(name)) for name in cells.row(name_row)]
    if row_names:
        names = ["", *names[:-1]]
    names[0] = names[0].removeprefix("# ")  # numpy.savetxt
    for row in extra:
        labels, repeated, label = [tidy(text) for text in cells.row(row)], Counter(names), ""
        for j, name in enumerate(names):
            # A group label stands over its first column only.
            label = labels[j] or (label if row < name_row else "")
            if not name:
                names[j] = labels[j]
            elif repeated[name] > 1 and label:
                names[j] = f"{name} ({label})"
    return names


def _check_widths(cells: Cells, parsed: Parsed, rows: NDArray[np.int64], width: int, names: list[str]) -> None:
    """A row with too few or too many cells has its values under the wrong names."""
    needed = max((j + 1 for j, name in enumerate(names) if name), default=width)
    short = cells.lengths[rows] < min(width, needed)
    long = (cells.lengths[rows] > max(width, needed)) & ~parsed.empty[rows, max(width, needed) :].all(axis=1)
    for row in rows[short | long][:1]:
        raise InputError(
            f"row {row + 1} has {cells.lengths[row]} cells where the others have {width}. Is it cut short, "
            "or does a value hold the separator or an open quotation mark?"
        )
