"""Tables as CSV text that a spreadsheet opens safely."""

from __future__ import annotations

import re
from typing import Any

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def to_csv(frame: Any) -> str:
    """Without the index. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    safe = frame.set_axis(range(frame.shape[1]), axis=1)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            safe[j] = safe[j].astype(object).map(_as_text)
    # The writer quotes only the characters of its own line ending, and a bare CR would start a new row.
    text = safe.to_csv(header=[_as_text(name) for name in frame.columns], index=False, lineterminator="\r\n")
    return re.sub(r'("[^"]*")|\r\n', lambda found: found[1] or "\n", text)


def csv_bytes(frame: Any) -> bytes:
    """UTF-8, with the byte-order mark that Excel needs for anything but ASCII."""
    text = to_csv(frame)
    return text.encode("ascii" if text.isascii() else "utf-8-sig", "backslashreplace")


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula else cell
