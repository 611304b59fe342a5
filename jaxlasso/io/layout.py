"""Where the table lies among a file's cells: titles, header rows, data rows, totals and footnotes."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.io.cells import Cells
from jaxlasso.io.footers import split_footer
from jaxlasso.io.numbers import Parsed
from jaxlasso.io.options import FileOptions
from jaxlasso.selection.labels import MISSING_AMONG_NUMBERS, tidy

_TOP = 100  # the header is looked for among this many filled rows


@dataclass
class Layout:
    rows: NDArray[np.int64]  # indices of the data rows
    names: list[str]  # one per column of the file; empty where the header has none
    has_header: bool
    notes: list[str]


def find_layout(cells: Cells, parsed: Parsed, options: FileOptions) -> Layout:
    filled = everything = np.flatnonzero(~parsed.empty.all(axis=1))
    if not len(filled):
        raise InputError("the file is empty.")
    if options.rows is not None:
        given = given_rows(options.rows, filled)
        filled = filled[filled <= given[-1]]
    is_number = ~np.isnan(parsed.numbers)
    body = filled[len(filled) // 2 :]
    numeric = is_number[body].sum(axis=0) >= np.maximum(1, parsed.word[body].sum(axis=0))

    if options.header is None:
        name_row, extra, start = _detect_header(cells, parsed, filled[:_TOP], body, numeric)
    else:
        name_row, extra, start = _given_header(options.header, parsed)
    rows = filled[filled >= start]
    if options.rows is None:
        rows, footer = split_footer(cells, parsed, rows, numeric)
    else:
        rows = np.intersect1d(rows, given)
        footer = np.setdiff1d(everything[everything >= start], rows).tolist()
    if not len(rows):
        raise InputError("there are no rows of data below the header.")

    width = Counter(cells.lengths[rows].tolist()).most_common(1)[0][0]
    names = [""] * cells.shape[1]
    if name_row is not None:
        names = _names(cells, name_row, extra, _has_row_names(cells, parsed, name_row, rows, width, options.decimal))
    _check_widths(cells, parsed, rows, width, names)
    header_rows = sorted(extra if name_row is None else [name_row, *extra])
    skipped = [i for i in filled[filled < start] if i not in header_rows]
    notes = [f"The header is in {row_list(header_rows)}."] if header_rows not in ([], [0]) else []
    if name_row is None:
        notes.append("There is no header, so columns are named by their number.")
    if skipped:
        notes.append(f"Skipped {row_list(skipped)}, above the table.")
    if footer:
        why = "totals or notes below the table" if options.rows is None else "not in --rows"
        notes.append(f"Skipped {row_list(footer)}: {why}.")
    return Layout(rows, names, name_row is not None, notes)


def row_list(indices: list[int], most: int = 8) -> str:
    numbers = [str(i + 1) for i in indices[:most]]
    more = f" and {len(indices) - most:,} more" if len(indices) > most else ""
    return f"row{'s' * (len(indices) > 1)} {', '.join(numbers)}{more}"


def given_rows(text: str, filled: NDArray[np.int64]) -> NDArray[np.int64]:
    """Those of the `filled` rows, which count from 0, that --rows names."""
    chosen = np.zeros(len(filled), bool)
    for item in text.split(","):
        if not (match := re.fullmatch(r"\s*([1-9]\d{0,8})\s*(-\s*([1-9]\d{0,8})?\s*)?", item)):
            raise InputError(f"--rows takes row numbers and ranges, such as 2-49,52-; not '{text}'.")
        last = int(match[3] or filled[-1] + 1) if match[2] else int(match[1])
        if not (named := (filled + 1 >= int(match[1])) & (filled < last)).any():
            raise InputError(f"--rows {item.strip()} names no row with data; the last is {filled[-1] + 1}.")
        chosen |= named
    return filled[chosen]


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
    if ordered(top[0]) >= 8 or (len(first) >= 3 and np.array_equal(first, np.arange(len(first)))):
        return True
    # Numbers of genes or probes, in no order, above columns that hold no other whole number.
    fractional = (np.modf(parsed.numbers[top[1:]])[0] != 0).all(axis=0) & ~np.isnan(parsed.numbers[top[0]])
    if len(top) > 5 and fractional.sum() >= 3 and not np.modf(first)[0].any() and len(set(first)) == len(first):
        raise InputError(
            f"row {top[0] + 1} holds whole numbers above columns of fractions, so it may be the header or the first "
            f"row of data. Say which with --header {top[0] + 1} or --header none."
        )
    return False


def _has_row_names(
    cells: Cells, parsed: Parsed, name_row: int, rows: NDArray[np.int64], width: int, decimal: str | None
) -> bool:
    """R gives row names no header cell. Any other short header leaves the names in doubt."""
    length = cells.lengths[name_row]
    if parsed.empty[rows, length:width].all():
        return False
    mismatch = f"the header has {length} cells and the rows below it {width}."
    if length != width - 1 or len(set(cells.take(rows, 0))) < len(rows):
        raise InputError(
            f"{mismatch} Do values hold the separator, as decimal commas would? See --separator and --header."
        )
    if cells.source.get("separator") != "comma" or cells.starts_quoted or decimal in ("point", "."):
        return True
    counted = len(rows) > 3 and np.array_equal(parsed.numbers[rows, 0], np.arange(len(rows)) + 1)
    if parsed.word[rows, 0].all() or counted or not _may_split_a_number(cells, parsed, rows):
        return True
    raise InputError(
        f"{mismatch} Either the first cells name the rows, as R writes them, or a comma splits a number in each row. "
        "Give --decimal point if they are names; otherwise save the file with another separator."
    )


def _may_split_a_number(cells: Cells, parsed: Parsed, rows: NDArray[np.int64]) -> bool:
    """Whether two neighbouring cells of each row could be one number, with a comma before decimals or thousands."""
    numbers = parsed.numbers[rows]
    whole = np.modf(numbers)[0] == 0
    if not (np.isfinite(numbers) & ~whole).any():
        return True  # no decimal point shows that commas are not decimal
    leading = (whole & (numbers != 0) & (abs(numbers) < 1000)).all(axis=0)[:-1]
    return any(
        all(re.fullmatch(r"\d{3}(\.\d+)?", text) for text in cells.take(rows, j + 1))
        for j in np.flatnonzero(leading).tolist()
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
