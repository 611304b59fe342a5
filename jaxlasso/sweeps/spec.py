"""A spec, from a TOML file or a dict: data × models × grids × split schemes × seeds."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.io import values
from jaxlasso.io.options import ModelOptions
from jaxlasso.io.recipe import Recipe
from jaxlasso.sweeps.entries import check_distinct, keyed, listed, text, within
from jaxlasso.sweeps.objects import Given
from jaxlasso.sweeps.pieces import MAX_PIECES, check_size
from jaxlasso.sweeps.sources import Source, read_sources

T = TypeVar("T")
SpecLike = str | os.PathLike[str] | Mapping[str, Any]
NAME_IT = " Give each a name of its own."


class Method(NamedTuple):
    """A model with one of its grids, which count from 1. Grid 0 is the model's own."""

    name: str
    grid: int
    recipe: Recipe

    @property
    def title(self) -> str:
        return f"{self.name}, grid {self.grid}" if self.grid > 1 else self.name

    def describe(self) -> dict[str, Any]:
        if isinstance(self.recipe, Given):
            return self.recipe.describe()
        options = self.recipe.options
        settings = {"model": self.recipe.name, "set": sorted(options.fixed), "rule": options.rule}
        draws = {} if options.draws is None else {"draws": options.draws}
        return settings | {"scoring": options.scoring, "grid": list(options.grid)} | draws


class Scheme(NamedTuple):
    outer: str
    inner: str
    repeats: int


class Spec(NamedTuple):
    sources: list[Source]
    methods: list[Method]
    schemes: list[Scheme]
    seeds: Sequence[int]
    detail: str
    only_opens: bool = False  # it was read to find another version's results, and need not be able to run


def read_spec(spec: SpecLike | Spec, only_opens: bool = False) -> Spec:
    if isinstance(spec, Spec):
        return spec
    with opened(spec) as (content, base):
        return _parse(content, base, only_opens)


@contextmanager
def opened(spec: SpecLike) -> Iterator[tuple[Mapping[str, Any], Path]]:
    """Its keys, and the folder that its paths are relative to. A mistake found meanwhile names the file."""
    if isinstance(spec, Mapping):
        yield spec, Path()
        return
    if not isinstance(spec, str | os.PathLike):
        raise InputError(f"The spec must be the path of a TOML file or a dict, not {type(spec).__name__}.")
    path = Path(spec).expanduser()
    try:
        content = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not a TOML file in UTF-8: {error}.") from None
    with within(path.name):
        yield content, path.parent


def _parse(content: Mapping[str, Any], base: Path, only_opens: bool) -> Spec:
    top = keyed(content, ("data", "models", "splits", "seeds", "detail"), needs=("data", "models"))
    if (detail := top.get("detail", "folds")) not in ("folds", "points"):
        raise InputError(f"detail must be folds or points, not {detail!r}.")
    seeds = _seeds(top.get("seeds", 1))
    methods = each_entry(top["models"], "models", read_methods)
    check_distinct((method.name for method in methods if method.grid < 2), "the model", NAME_IT)
    schemes = each_entry(top.get("splits", {}), "splits", _schemes)
    check_distinct(schemes, "the split scheme")
    check_size(len(methods) * len(schemes) * len(seeds))
    sources = each_entry(top["data"], "data", lambda entry: read_sources(entry, base, only_opens))
    check_distinct((source.name for source in sources), "the data", NAME_IT)
    check_size(len(sources) * len(methods) * len(schemes) * len(seeds))
    return Spec(sources, methods, schemes, seeds, detail, only_opens)


def each_entry(entries: Any, key: str, parse: Callable[[Any], list[T]]) -> list[T]:
    found = []
    for number, entry in enumerate(listed(entries), 1):
        with within(f"entry {number} of {key}"):
            if isinstance(entry, Mapping) and (
                misplaced := entry.keys() & {"seeds", "splits", "detail", "replicates", "measures"}
            ):
                raise InputError(f"{min(misplaced)} belongs at the top of the spec, above the first [[...]].")
            found += parse(entry)
    if not found:
        raise InputError(f"{key} is empty.")
    return found


def _seeds(given: Any) -> Sequence[int]:
    if isinstance(given, Integral):
        return range(check_integer(given, "seeds, as a count,", 1, MAX_PIECES))
    check_size(len(given) if isinstance(given, range) else 0)
    seeds = [check_integer(seed, "each of the seeds", 0, 2**32 - 1) for seed in listed(given)]
    if not seeds:
        raise InputError("seeds is empty.")
    check_distinct(seeds, "the seed")
    return seeds


def read_methods(entry: Any) -> list[Method]:
    known = ("model", "name", "grid", "draws", "set", "screen", "rule", "scoring")
    given = keyed(
        {"model": entry} if isinstance(entry, str) or hasattr(entry, "fit") else entry, known, needs=["model"]
    )
    if hasattr(given["model"], "fit"):
        return _objects(given)
    options = {key: text(given[key], key).strip().lower() for key in ("model", "rule", "scoring") if key in given}
    fixed = _assignments(given.get("set", {}), "set")
    fixed += _assignments({"screen": given["screen"]}, "screen") if "screen" in given else []
    grids = [_assignments(grid, "grid") for grid in listed(given.get("grid", {}))] or [[]]
    draws = check_integer(given["draws"], "draws", 1) if "draws" in given else None
    recipes = [Recipe(ModelOptions(**options, fixed=fixed, grid=grid, draws=draws)) for grid in grids]
    choices = [f"{key}={options[key]}" for key in ("rule", "scoring") if key in options]
    name = text(given.get("name", " ".join([recipes[0].name, *sorted(fixed), *choices])), "name")
    return [Method(name, number, recipe) for number, recipe in enumerate(recipes, int(grids != [[]]))]


def _objects(given: Mapping[str, Any]) -> list[Method]:
    if unused := given.keys() & {"set", "screen", "draws"}:
        raise InputError(f"{min(unused)} does not apply to an estimator object. Give it parameters, and a grid.")
    grids = given["grid"] if type(given.get("grid")) is list and given["grid"] else [given.get("grid") or None]
    recipes = [Given(given["model"], grid, given.get("rule", "min"), given.get("scoring")) for grid in grids]
    choices = [f"{key}={given[key]}" for key in ("rule", "scoring") if key in given]
    name = text(given.get("name", " ".join([recipes[0].name, *choices])), "name")
    return [Method(name, number, recipe) for number, recipe in enumerate(recipes, int(grids[0] is not None))]


def _assignments(table: Any, key: str) -> list[str]:
    """{alpha = [1, 0.1]} as the command takes it: alpha=1,0.1."""
    with within(key):
        return [
            f"{name}={','.join(text(value, name).replace(' ', '') for value in listed(axis))}"
            for name, axis in keyed(table).items()
        ]


def _schemes(entry: Any) -> list[Scheme]:
    given = keyed(entry, ("outer", "inner", "repeats"))
    repeats = check_integer(given.get("repeats", 1), "repeats", 1, 1000)
    outers, inners = (
        [text(scheme, key).strip().lower() for scheme in listed(given.get(key, folds))]
        for key, folds in (("outer", 8), ("inner", 4))
    )
    if any(values.scheme(inner, "inner")[0] == "mc" for inner in inners):
        raise InputError("mc is for the outer folds.")
    if {values.scheme(outer, "outer")[0] for outer in outers} - {"folds"} and repeats > 1:
        raise InputError("only a number of shuffled folds can be repeated, as in outer = 8.")
    return [Scheme(outer, inner, repeats) for outer in outers for inner in inners]
