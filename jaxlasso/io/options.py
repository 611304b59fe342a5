"""What a user can say about a file and its columns. Each field is the command's option of the same name."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """How to read a file. `None` leaves the choice to the reader."""

    sheet: str | None = None
    header: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class Roles:
    """What each column is for. Columns go by name or number; lists may hold ranges and patterns."""

    target: str
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    unpenalized: Sequence[str] = ()
    groups: str | None = None
    weights: str | None = None
    offset: str | None = None
    fold_column: str | None = None
    test_set: str | None = None
