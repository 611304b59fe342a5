"""The small languages of the command and of sweep specs: grids, screens, rules and split schemes."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.io.options import Roles

MAX_POINTS = 1_000_000
_WORDS = {"true": True, "false": False, "none": None}
_SCREENS = ("sis", "isis", "anova")
_RULES = ("min", "1se", "aic", "bic", "mbic")


class Call(NamedTuple):
    """One of the library's classes and its arguments. Building it waits, since that imports JAX."""

    name: str
    arguments: tuple[Any, ...]


def build(value: Any) -> Any:
    return getattr(jaxlasso, value.name)(*value.arguments) if isinstance(value, Call) else value


class OptionError(InputError):
    """An option's value that is wrong whatever the data."""

    def __init__(self, option: str, message: str) -> None:
        super().__init__(option, message)

    def __str__(self) -> str:
        return ": ".join(self.args)


def scalar(text: str) -> Any:
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            pass
    return _WORDS.get(text.strip().lower(), text.strip())


def _call(text: str, names: Collection[str]) -> Call | None:
    """sis, sis:20 or SIS(20)."""
    match = re.fullmatch(r"([a-z]+)(?:[:(]?([\d.e-]+)\)?)?", text.strip().lower())
    if not match or match[1] not in names or (match[2] and isinstance(scalar(match[2]), str)):
        return None
    return Call(match[1].upper(), (scalar(match[2]),) if match[2] else ())


def screen(text: str, option: str = "--screen") -> Call | None:
    if (call := _call(text, _SCREENS)) is None and text.strip().lower() != "none":
        raise OptionError(option, f"'{text}' is not sis[:SIZE], isis[:SIZE], anova[:P] or none.")
    return call


def rule(text: str) -> str | Call:
    if text.lower() in _RULES:
        return text.lower()
    if (call := _call(text, ("ebic", "hbic"))) is None:
        raise OptionError("--rule", f"'{text}' is not {', '.join(_RULES)}, ebic[:GAMMA] or hbic[:GAMMA].")
    return call


def grid(texts: Sequence[str], option: str = "--grid", draws: int | None = None) -> dict[str, list[Any]]:
    """With `draws`, only that many of its points will be tried."""
    axes: dict[str, list[Any]] = {}
    for text in texts:
        name, _, items = text.partition("=")
        name = name.strip().replace("-", "_")
        if not name.isidentifier() or not items.strip(", "):
            raise OptionError(option, f"'{text}' is not NAME=VALUE{'S' * (option == '--grid')}.")
        if name in axes:
            raise OptionError(option, f"{name} is given twice.")
        parts = re.split(r",(?![^(]*\))", items)  # not within a call, such as adam(b1=0.8,b2=0.9)
        axes[name] = [value for item in parts if item.strip() for value in _values(name, item, option)]
    if draws is not None and not axes:
        raise OptionError("--draws", "it draws from the points of --grid, and there are none.")
    if (points := min(math.prod(map(len, axes.values())), draws or math.inf)) > MAX_POINTS:
        raise OptionError(option, f"the grid has {points:,} points; the limit is {MAX_POINTS:,}.")
    return axes


def fixed(texts: Sequence[str]) -> dict[str, Any]:
    axes = grid(texts, "--set")
    for name, values in axes.items():
        if len(values) > 1:
            raise OptionError("--set", f"{name} has {len(values)} values. To try several, use --grid.")
    return {name: values[0] for name, values in axes.items()}


def _values(name: str, item: str, option: str) -> list[Any]:
    if name == "screen":
        return [screen(item, option)]
    if ":" not in item:
        return [scalar(item)]
    match [scalar(part) for part in item.split(":")]:
        case [int() | float() as first, int() | float() as last, int() as count] if (
            0 < first < math.inf and 0 < last < math.inf and 2 <= count <= MAX_POINTS
        ):
            return [first * (last / first) ** (k / (count - 1)) for k in range(count - 1)] + [float(last)]
    raise OptionError(option, f"'{item}' is not FIRST:LAST:COUNT, with positive ends and 2 to {MAX_POINTS:,} values.")


def scheme(text: str, option: str) -> tuple[str, int]:
    """The kind of split and its count: 8, loo, 3x2, 5x2 or mc:20."""
    text = text.strip().lower().replace("×", "x")
    if text in ("loo", "3x2", "5x2"):
        return text, 0
    if (match := re.fullmatch(r"(mc:)?([0-9]{1,9})", text)) and int(match[2]) >= (1 if match[1] else 2):
        return "mc" if match[1] else "folds", int(match[2])
    raise OptionError(option, f"'{text}' is not a number of folds (2 or more), loo, 3x2, 5x2 or mc:COUNT.")


def integers(text: str, option: str) -> list[int]:
    if not re.fullmatch(r"\s*[1-9][0-9]*(\s*,\s*[1-9][0-9]*)*\s*", text):
        raise OptionError(option, f"'{text}' is not a list of positive whole numbers, such as 200,400.")
    return [int(item) for item in text.split(",")]


def whole_table_scheme(text: str, option: str, repeats: int, roles: Roles) -> tuple[str, int]:
    found = scheme(text, option)
    if repeats > 1 and (found[0] != "folds" or roles.fold_column or roles.test_set):
        raise OptionError("--repeats", f"only a number of shuffled folds can be repeated, as in {option} 8.")
    return found
