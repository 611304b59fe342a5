"""Which cells are numbers, missing values or words, in the spellings that spreadsheets use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError
from jaxlasso.selection.labels import MISSING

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


def parse(
    text: pa.Array,
    stored_as_number: NDArray[np.bool_],
    decimal: str | None,
    missing: Sequence[str],
    semicolons: bool = False,
) -> Parsed:
    """Read every cell. `text` lists the cells row after row; `stored_as_number` gives their shape."""
    shape = stored_as_number.shape
    if decimal not in (None, "point", "comma", ".", ","):
        raise InputError(f"--decimal takes point or comma, not '{decimal}'.")
    given = None if decimal is None else decimal in ("comma", ",")
    plain, point = _plain_numbers(text)
    empty, marked = np.zeros((2, len(text)), bool)
    unsure = np.arange(len(text)) if missing else np.flatnonzero(~plain)  # a user's code may be a number
    others, codes = text.take(unsure), pa.array([*MISSING, *missing], text.type)
    empty[unsure], marked[unsure] = _mask(pc.equal(others, "")), _mask(pc.is_in(others, codes))
    plain[marked], point[marked] = False, np.nan

    # Everything else is rarer, and is read once per distinct spelling.
    rest = np.flatnonzero(~(plain | empty | marked))
    simple = _matches(text.take(rest), _PLAIN.replace(r"\.", ",")) & ~_matches(
        text.take(rest), _EITHER_MARK.replace(r"\.", ",")
    )
    distinct = text.take(rest[~simple]).dictionary_encode()
    pairs = np.array([readings(word) for word in distinct.dictionary.to_pylist()]).reshape(-1, 2)
    rest_comma = np.empty(len(rest))
    rest_comma[simple] = _to_float(pc.replace_substring(text.take(rest[simple]), ",", "."))
    point[rest[~simple]], rest_comma[~simple] = pairs[distinct.indices.to_numpy()].T

    numbers, ambiguous, decimal_comma = point.reshape(shape), np.zeros(shape, bool), False
    if given or semicolons or (np.isfinite(rest_comma) & (rest_comma != point[rest])).any():
        comma = point.copy()
        typed = plain & ~stored_as_number.ravel()
        comma[typed & _mask(pc.match_substring(text, "."))] = np.nan
        either = typed & _matches(text, _EITHER_MARK)
        comma[either] = np.round(point[either] * 1000)
        comma[rest] = rest_comma
        numbers, ambiguous, decimal_comma = _choose_mark(numbers, comma.reshape(shape), given)

    word = np.isnan(numbers) & ~(empty | marked).reshape(shape)
    for value in (reading for code in missing for reading in readings(code)[:1]):
        numbers[numbers == value] = np.nan  # -999 also stands for -999.0
    return Parsed(numbers, empty.reshape(shape), word, ambiguous, decimal_comma)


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
) -> tuple[NDArray[np.float64], NDArray[np.bool_], bool]:
    """A cell with two readings follows the cells that have one: those of its column, else of the file."""
    only_point, only_comma = np.isnan(comma) & ~np.isnan(point), np.isnan(point) & ~np.isnan(comma)
    both = ~np.isnan(point) & ~np.isnan(comma) & (point != comma)
    says_point, says_comma = only_point.any(axis=0), only_comma.any(axis=0)
    silent = ~says_point & ~says_comma
    says_point, says_comma = (says | (silent & says.any()) for says in (says_point, says_comma))
    if given is not None:
        says_point, says_comma = np.bool_(not given), np.bool_(given)
    use_comma = only_comma | (both & says_comma)
    return np.where(use_comma, comma, point), both & (says_point == says_comma), bool(use_comma.any())


def _mask(flags: pa.Array) -> NDArray[np.bool_]:
    return flags.to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return _mask(pc.match_substring_regex(text, pattern))


def _to_float(text: pa.Array) -> NDArray[np.float64]:
    return text.cast(pa.float64()).to_numpy()
