"""Delimited text and workbooks as a rectangle of cells, before anything is known about headers or types."""

import csv
import zipfile
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import accumulate, chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError, TooLargeError
from jaxlasso.io.options import FileOptions
from jaxlasso.io.sheet_xml import merged_downwards, uncomputed_formulas

MAX_BYTES = 2**30
MAX_CELLS = 60_000_000
# Each step of reading copies its cells several times, so it takes only about so many at once.
_BLOCK_CELLS, _BLOCK_CHARACTERS = 2**18, 2**21
_BLANKS = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
# The three encodings that Excel saves. Tables hold too few letters to tell other code pages apart, or to rank these
# by their language; but text is almost never valid UTF-8 by accident, so their order decides.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_CHAOS = 0.2  # charset-normalizer's own limit, past which text looks like another code page's
SEPARATOR_NAMES = {"tab": "\t", "semicolon": ";", "comma": ",", "bar": "|", "space": " "}


@dataclass
class Cells:
    """Every cell's trimmed text, row after row, in Arrow arrays so that parsing is vectorised."""

    blocks: list[pa.Array]  # each holds whole rows
    shape: tuple[int, int]
    lengths: NDArray[np.int64]  # cells that each row had in the file, before padding
    stored_as_number: NDArray[np.bool_]
    source: dict[str, str] = field(default_factory=dict)
    starts_quoted: bool = False  # whether the rows of a text file begin with a quotation mark
    uncomputed: list[str] = field(default_factory=list)  # the addresses of formulas that have no value

    def row(self, i: int) -> list[str]:
        first = i * self.shape[1]
        for block in self.blocks:
            if first < len(block):
                break
            first -= len(block)
        return block.slice(first, self.shape[1]).to_pylist()

    def take(self, rows: NDArray[np.int64], column: int) -> NDArray[np.object_]:
        parts = [block.take(np.arange(column, len(block), self.shape[1])) for block in self.blocks]
        whole = pa.concat_arrays([part.cast(pa.large_string()) for part in parts])
        return whole.take(rows).to_numpy(zero_copy_only=False)


class _Rows(NamedTuple):
    """Some rows before padding: their cells in one array, and how many each has."""

    text: pa.Array
    lengths: NDArray[np.int64]

    @classmethod
    def trimmed(cls, text: pa.Array, lengths: Sequence[int]) -> "_Rows":
        text = pc.utf8_trim(text, _BLANKS)
        has_short_offsets = text.nbytes < 2**31  # which save 4 bytes a cell
        return cls(text.cast(pa.string()) if has_short_offsets else text, np.asarray(lengths, np.int64))

    def padded(self, width: int) -> pa.Array:
        if (self.lengths == width).all():
            return self.text
        index = np.full((len(self.lengths), width), len(self.text))
        index[np.arange(width) < self.lengths[:, None]] = np.arange(len(self.text))
        return pa.concat_arrays([self.text, pa.array([""], self.text.type)]).take(index.ravel())


def check_size(path: Path, size: int = 0, cells: int = 0) -> None:
    if size > MAX_BYTES:
        raise TooLargeError(f"{path.name} holds {size / 2**30:.1f} GiB; the limit is {MAX_BYTES >> 30} GiB.")
    if cells > MAX_CELLS:
        raise TooLargeError(f"{path.name} has {cells:,} cells; the limit is {MAX_CELLS:,}.")


def cells_from_rows(path: Path, rows: Iterable[Sequence[str]]) -> Cells:
    """`rows`, padded to one width. Blank rows stay, so rows keep their numbers."""
    return _rectangle(path, _in_blocks(rows))


def _in_blocks(rows: Iterable[Sequence[str]]) -> Iterator[_Rows]:
    pending, lengths = list[str](), list[int]()
    for row in rows:
        lengths.append(len(row))
        pending += row
        if len(pending) > _BLOCK_CELLS:
            yield _Rows.trimmed(pa.array(pending, pa.large_string()), lengths)
            pending, lengths = [], []
    yield _Rows.trimmed(pa.array(pending, pa.large_string()), lengths)


def _rectangle(path: Path, blocks: Iterable[_Rows]) -> Cells:
    ragged = list(blocks)
    lengths = np.concatenate([block.lengths for block in ragged])
    shape = len(lengths), int(lengths.max(initial=0))
    check_size(path, cells=shape[0] * shape[1])
    padded = [ragged.pop(0).padded(shape[1]) for _ in range(len(ragged))]
    return Cells([block for block in padded if len(block)], shape, lengths, np.zeros(shape, bool))


def read_text(path: Path, options: FileOptions) -> Cells:
    text, encoding = _decode(path, options.encoding)
    for ending in ("\r\n", "\r") if "\r" in text else ():
        text = text.replace(ending, "\n")
    separator = _separator(path, text, options.separator)
    if len(text) > MAX_CELLS and separator != " ":
        check_size(path, cells=text.count(separator))
    # Below the last quotation mark a separator always separates, and Arrow splits ten times faster.
    quoted = len(text) if separator == " " else _end_of_line(text, text.rfind('"')) if '"' in text else 0
    above = chain.from_iterable(text[own].split("\n") for own in _stretches(text, 0, quoted))
    head = (line.strip() if separator == " " else line + "\n" for line in above)
    reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
    rest = (_split(text[own], separator) for own in _stretches(text, quoted, len(text)))
    try:
        cells = _rectangle(path, chain(_in_blocks(reader), rest))
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Is a quotation mark above it left open?"
        ) from None
    names = {mark: name for name, mark in SEPARATOR_NAMES.items()}
    cells.source = {"encoding": encoding, "separator": names.get(separator, separator)}
    starts_quoted = text.startswith('"') + text.count('\n"', 0, quoted)
    cells.starts_quoted = starts_quoted > 0 and 2 * starts_quoted > text.count("\n", 0, -1) + 1
    return cells


def _end_of_line(text: str, position: int) -> int:
    return text.find("\n", position) + 1 or len(text)


def _stretches(text: str, start: int, stop: int) -> Iterator[slice]:
    """Blocks of whole lines, each without its last line end. A list of all lines would stay in the heap once freed."""
    while start < stop:
        end = min(_end_of_line(text, start + _BLOCK_CHARACTERS), stop)
        yield slice(start, end - (text[end - 1] == "\n"))
        start = end


def _split(lines: str, separator: str) -> _Rows:
    rows = pc.split_pattern(pa.array(lines.split("\n"), pa.large_string()), separator)
    return _Rows.trimmed(rows.flatten(), rows.value_lengths().to_numpy())


def _decode(path: Path, encoding: str | None) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    data = path.read_bytes()
    if encoding:
        try:
            return data.decode(encoding), encoding
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{path.name} cannot be read with --encoding {encoding}: {error}.") from None
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=np.inf)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_CHAOS):
        raise InputError(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. If it is text, name its encoding "
            "with --encoding; a workbook, Parquet or NumPy file needs its usual extension."
        )
    return str(match), match.encoding.replace("_", "-")


def _middle_lines(text: str) -> list[str]:
    """A few that are not blank. The middle of the file is clear of titles and footnotes."""

    def filled(own: slice) -> list[str]:
        return list(filter(str.strip, text[own].split("\n")))

    stretches = list(_stretches(text, 0, len(text)))
    before = [0, *accumulate(len(filled(own)) for own in stretches)]
    if not (count := before[-1]):
        return []
    block = bisect(before, count // 2) - 1
    below = islice(chain.from_iterable(map(filled, stretches[block:])), count // 2 - before[block], None)
    middle = next(below)
    return [middle, *islice(below, min(9, count // 4, 1 + 50_000 // len(middle)))]


def _separator(path: Path, text: str, given: str | None) -> str:
    if given is not None:
        separator = SEPARATOR_NAMES.get(given.lower(), "\t" if given == "\\t" else given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"--separator takes one character or one of {', '.join(SEPARATOR_NAMES)}.")
        return separator
    sample = _middle_lines(text)
    if not sample:
        raise InputError(f"{path.name} is empty.")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(SEPARATOR_NAMES.values())  # semicolons before commas, which may be decimal
    try:
        return sniffer.sniff("\n".join([*sample, ""]), "".join(sniffer.preferred)).delimiter
    except csv.Error:
        raise InputError(
            f"Cannot tell what separates the columns of {path.name}. Name it with --separator: "
            f"{', '.join(SEPARATOR_NAMES)} or any one character."
        ) from None


def read_workbook(path: Path, options: FileOptions) -> Cells:
    import python_calamine as calamine

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(path, size=sum(member.file_size for member in archive.infolist()))
        has_merges = path.suffix.lower() != ".ods"
        is_xlsx = path.suffix.lower() in (".xlsx", ".xlsm")
        with calamine.CalamineWorkbook.from_path(path) as book:
            open_sheet = partial(book.get_sheet_by_name, load_merged_cells=has_merges)
            sheet, others = _choose_sheet(path, book, open_sheet, options.sheet)
            check_size(path, cells=(sheet.total_height + 1) * (sheet.total_width + 1))
            rows = sheet.to_python(skip_empty_area=False)
            merges = sheet.merged_cell_ranges if has_merges else merged_downwards(path, sheet.name)
        uncomputed = uncomputed_formulas(path, sheet.name) if is_xlsx else []
    except (calamine.CalamineError, zipfile.BadZipFile, ParseError, KeyError) as error:
        raise InputError(f"{path.name} cannot be read as a workbook: {error}.") from None
    for (top, left), (bottom, _) in merges:
        # A cell merged downwards shows its value beside every one of its rows.
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    cells = cells_from_rows(path, ([spell(value) for value in row] for row in rows))
    stored = [[type(value) in (int, float, timedelta) for value in row] for row in rows]
    cells.stored_as_number = np.array(stored, bool).reshape(cells.shape)
    cells.uncomputed = uncomputed
    cells.source = {"sheet": sheet.name} | ({"other sheets": ", ".join(others)} if others else {})
    return cells


def _choose_sheet(path: Path, book: Any, open_sheet: Callable[[str], Any], wanted: str | None) -> tuple[Any, list[str]]:
    """The sheet asked for, or the first visible one that holds a table; and the names of the others."""
    from python_calamine import SheetVisibleEnum

    names = book.sheet_names
    if wanted is not None:
        found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
        found += [name for number, name in enumerate(names, 1) if str(number) == wanted]
        if not found:
            raise InputError(f"{path.name} has no sheet '{wanted}'. Its sheets are: {', '.join(names)}.")
        return open_sheet(found[0]), []
    visible = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    for name in visible:
        sheet = open_sheet(name)
        numeric_rows = sum(any(type(v) in (int, float) for v in row) for row in sheet.to_python(nrows=50))
        if sheet.width > 1 and (numeric_rows >= 5 or sheet.height >= 20):
            break
    else:
        sheet = max(map(open_sheet, visible or names), key=lambda s: s.height * s.width)
    return sheet, [name for name in visible if name != sheet.name]


def spell(value: object) -> str:
    """A stored value as a text file would have it: whole numbers without a point, all digits kept."""
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, timedelta):
        value = value / timedelta(days=1)  # the number that a workbook stores for a duration
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0")
    return str(value)
