"""Checks on the entries of a spec, whose keys and values are those of the command's options."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any

from jaxlasso.core.errors import InputError, TooLargeError
from jaxlasso.io.values import OptionError


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in the spec a mistake lies."""
    try:
        yield
    except OptionError as error:
        raise InputError(f"{place}: {str(error).removeprefix('--')}") from None
    except InputError as error:
        raise (TooLargeError if isinstance(error, TooLargeError) else InputError)(f"{place}: {error}") from None


def with_keys(error: InputError) -> InputError:
    """The reader names the command's option that settles a doubt. This adds how a spec gives it."""
    if isinstance(error, OptionError) or not (option := re.search(r"(?<![\w-])--([a-z][a-z-]+)", str(error))):
        return error
    return InputError(
        f'{error} In a spec, an option is a key of the entry, as in {option[1].replace("-", "_")} = "...".'
    )


def keyed(entry: Any, known: Collection[str] | None = None, needs: Iterable[str] = ()) -> dict[str, Any]:
    """An entry's values by key. A misspelt key is refused, or a sweep would run for hours without it."""
    if not isinstance(entry, Mapping):
        raise InputError(f"expected a table of keys and values, not {entry!r}.")
    found = {str(key).replace("-", "_"): value for key, value in entry.items()}
    for key in found:
        if known is not None and key not in known:
            raise InputError(f"unknown key '{key}'. The keys here are {', '.join(known)}.")
    for key in needs:
        if key not in found:
            raise InputError(f"the key '{key}' is missing.")
    return found


def listed(value: Any) -> list[Any]:
    """A list, where one value stands for a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple | range) else [value]


def text(value: Any, key: str) -> str:
    """A value as it would be typed after the command's option."""
    if not (value is None or isinstance(value, str | Real)):
        raise InputError(f"{key} must be one number or text, not {value!r}.")
    return str(value)


def check_distinct(labels: Iterable[Any], what: str, advice: str = "") -> None:
    """Rows of the table could not be told apart otherwise."""
    seen = set()
    for label in labels:
        if label in seen:
            raise InputError(f"{what} {label!r} is given twice.{advice}")
        seen.add(label)
