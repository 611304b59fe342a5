"""What the library raises and warns about."""

from numbers import Integral
from typing import Any


class InputError(ValueError):
    """Data or options that cannot be used. The message names the row, column or option at fault."""


class TooLargeError(InputError):
    """A job that cannot fit in the memory budget, however it is batched."""


class JaxlassoWarning(UserWarning):
    """A result that needs the user's attention, such as a choice among fits that missed their tolerance."""


def check_integer(value: Any, name: str, least: int, most: int | None = None) -> int:
    """`value` as an int, if it is one within these limits."""
    is_integer = isinstance(value, Integral) and not isinstance(value, bool)
    if not (is_integer and least <= value and (most is None or value <= most)):
        limits = f", {least} or more" if most is None else f" from {least} to {most:,}"
        raise InputError(f"{name} must be an integer{limits}, not {value!r}.")
    return int(value)
