"""Which cells are numbers, missing values or words, in the spellings that spreadsheets use."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.selection.labels import MISSING

_MOST_REMEMBERED = 2**17  # spellings such as $1,200, whose readings are kept from block to block
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII = _FULL_WIDTH | str.maketrans("−–’\u00a0\u2009\u202f", "--'   ")
_PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_STARTS_A_NUMBER = np.isin(np.arange(256), list(b"+-.0123456789"))
_EITHER_MARK = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"
_DRESSED = re.compile(
    r"(?P<open>\()?(?P<sign>[+-])?[$€£¥]? ?(?P<inner>-)?(?P<digits>[.,]?\d[\d.,' ]*?)"
    r"(?P<exponent>[eE][+-]?\d+)? ?(?P<unit>[%$€£¥])?(?P<trailing>-)?(?(open)\))",
    re.ASCII,
)
_UNDER_MARK = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}([{other}' ])\d{{3}}(\2\d{{3}})*)(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


@dataclass
class Parsed:
    """A rectangle of cells by kind. A cell that is none of empty, number and word marks a missing value."""

    numbers: NDArray[np.float64]  # NaN where the cell is no number
    empty: NDArray[np.bool_]
    word: NDArray[np.bool_]
    ambiguous: NDArray[np.bool_]  # like 1,234, where nothing in the file says which mark is decimal
    decimal_comma: bool


def readings(text: str) -> tuple[float, float]:
    """The value of a cell if the decimal mark is a point, and if it is a comma; NaN where it has none."""
    text = text.translate(_TO_ASCII)
    match = _DRESSED.fullmatch(text) if len(text) < 100 else None
    if not match or sum(bool(match[sign]) for sign in ("open", "sign", "inner", "trailing")) > 1:
        return np.nan, np.nan
    negative = match["open"] or match["inner"] or match["trailing"] or match["sign"] == "-"

    def under(mark: str) -> float:
        if not _UNDER_MARK[mark].fullmatch(match["digits"]):
            return np.nan
        digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
        value = float(digits + (match["exponent"] or "")) / (100 if match["unit"] == "%" else 1)
        return -value if negative else value

    return under("."), under(",")


class _Reading(NamedTuple):
    """Cells as they read if the decimal mark is a point. The arrays are flat."""

    point: NDArray[np.float64]
    plain: NDArray[np.bool_]  # matches `_PLAIN`
    empty: NDArray[np.bool_]
    marked: NDArray[np.bool_]  # holds a code for a missing value

    @property
    def rest(self) -> NDArray[np.int64]:
        return np.flatnonzero(~(self.plain | self.empty | self.marked))


def parse(
    blocks: Sequence[pa.Array],
    stored_as_number: NDArray[np.bool_],
    decimal: str | None,
    missing: Sequence[str],
    semicolons: bool = False,
) -> Parsed:
    """Read every cell. `blocks` list the cells row after row; `stored_as_number` gives their shape."""
    shape, size = stored_as_number.shape, stored_as_number.size
    if decimal not in (None, "point", "comma", ".", ","):
        raise InputError(f"--decimal takes point or comma, not '{decimal}'.")
    given = None if decimal is None else decimal in ("comma", ",")
    whole = _Reading(np.empty(size), *(np.zeros(size, bool) for _ in range(3)))
    spans = [slice(*ends) for ends in pairwise(accumulate(map(len, blocks), initial=0))]
    parts = [_Reading._make(values[span] for values in whole) for span in spans]
    known = lru_cache(_MOST_REMEMBERED)(readings)
    rest_comma = [_read_block(text, part, missing, known) for text, part in zip(blocks, parts, strict=True)]

    numbers, ambiguous, decimal_comma = whole.point.reshape(shape), np.zeros(shape, bool), False
    differ = (np.isfinite(own) & (own != part.point[part.rest]) for own, part in zip(rest_comma, parts, strict=True))
    if given or semicolons or any(map(np.any, differ)):
        comma = np.empty(size)
        for text, part, span in zip(blocks, parts, spans, strict=True):
            comma[span] = _under_comma(text, part, rest_comma.pop(0), stored_as_number.ravel()[span])
        ambiguous, decimal_comma = _choose_mark(numbers, comma.reshape(shape), given)

    word = np.isnan(numbers) & ~(whole.empty | whole.marked).reshape(shape)
    for value in (reading for code in missing for reading in readings(code)[:1]):
        numbers[numbers == value] = np.nan  # -999 also stands for -999.0
    return Parsed(numbers, whole.empty.reshape(shape), word, ambiguous, decimal_comma)


def _read_block(
    text: pa.Array, out: _Reading, missing: Sequence[str], known: Callable[[str], tuple[float, float]]
) -> NDArray[np.float64]:
    """Fill `out`. Returns the values that its `rest` have if the decimal mark is a comma."""
    point, plain, empty, marked = out
    plain[:], point[:] = _plain_numbers(text.cast(pa.large_string()))
    unsure = np.arange(len(text)) if missing else np.flatnonzero(~plain)  # a user's code may be a number
    others, codes = text.take(unsure), pa.array([*MISSING, *missing], text.type)
    empty[unsure], marked[unsure] = _mask(pc.equal(others, "")), _mask(pc.is_in(others, codes))
    plain[marked], point[marked] = False, np.nan

    # Everything else is rarer, and is read once per distinct spelling.
    rest = out.rest
    others = text.take(rest)
    simple = _matches(others, _PLAIN.replace(r"\.", ",")) & ~_matches(others, _EITHER_MARK.replace(r"\.", ","))
    distinct = others.filter(~simple).dictionary_encode()
    pairs = np.array([known(word) for word in distinct.dictionary.to_pylist()]).reshape(-1, 2)
    comma = np.empty(len(rest))
    comma[simple] = _to_float(pc.replace_substring(others.filter(simple), ",", "."))
    point[rest[~simple]], comma[~simple] = pairs[distinct.indices.to_numpy()].T
    return comma


def _under_comma(
    text: pa.Array, read: _Reading, rest: NDArray[np.float64], stored_as_number: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """Each cell's value if the decimal mark is a comma, given those of `read.rest`."""
    comma, typed = read.point.copy(), read.plain & ~stored_as_number
    comma[typed & _mask(pc.match_substring(text, "."))] = np.nan
    either = typed & _matches(text, _EITHER_MARK)
    comma[either] = np.round(read.point[either] * 1000)
    comma[read.rest] = rest
    return comma


def _plain_numbers(text: pa.Array) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Which cells match `_PLAIN`, and their values. Matching is slow, and as a rule a cell's first character tells."""
    _, offsets, content = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    plain = bounds[1:] > bounds[:-1]
    if plain.any():
        plain &= _STARTS_A_NUMBER[np.frombuffer(content, np.uint8).take(bounds[:-1], mode="clip")]
    try:
        values = _to_float(text.filter(plain))
    except pa.ArrowInvalid:
        values = np.array([np.nan])
    if not np.isfinite(values).all():  # Arrow also reads -inf and -nan
        plain = _matches(text, _PLAIN)
        values = _to_float(text.filter(plain))
    point = np.full(len(text), np.nan)
    point[plain] = values
    return plain, point


def _choose_mark(
    point: NDArray[np.float64], comma: NDArray[np.float64], given: bool | None
) -> tuple[NDArray[np.bool_], bool]:
    """A cell with two readings follows the cells that have one: those of its column, else of the file.

    The choices overwrite `point`. Returns the cells that are still ambiguous, and whether any took the comma.
    """
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    both = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
    says_point, says_comma = only_point.any(axis=0), only_comma.any(axis=0)
    silent = ~says_point & ~says_comma
    says_point, says_comma = (says | (silent & says.any()) for says in (says_point, says_comma))
    if given is not None:
        says_point, says_comma = np.bool_(not given), np.bool_(given)
    use_comma = only_comma | (both & says_comma)
    np.copyto(point, comma, where=use_comma)
    return both & (says_point == says_comma), bool(use_comma.any())


def _mask(flags: pa.Array) -> NDArray[np.bool_]:
    return flags.to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return _mask(pc.match_substring_regex(text, pattern))


def _to_float(text: pa.Array) -> NDArray[np.float64]:
    return text.cast(pa.float64()).to_numpy()
