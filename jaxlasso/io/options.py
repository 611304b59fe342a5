"""What a user can say about a file, its columns and the model. The fields are the command's options."""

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
    rows: str | None = None


@dataclass(frozen=True)
class Roles:
    """What each column is for. Columns go by name or number; lists may hold ranges and patterns."""

    target: str
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    categorical: Sequence[str] = ()
    unpenalized: Sequence[str] = ()
    groups: str | None = None  # a column; "none"; or None to look for a column of subjects
    weights: str | None = None
    offset: str | None = None
    fold_column: str | None = None
    test_set: str | None = None


@dataclass(frozen=True)
class ModelOptions:
    """The model and its tuning, as typed. `fixed` is the command's --set."""

    model: str = "lasso"
    family: str = "auto"
    grid: Sequence[str] = ()
    draws: int | None = None
    fixed: Sequence[str] = ()
    screen: str | None = None
    rule: str = "min"
    scoring: str | None = None
