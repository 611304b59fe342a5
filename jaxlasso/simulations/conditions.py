"""A condition is one combination of the factors' levels: a way to draw tables, all of one shape."""

from __future__ import annotations

import inspect
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Set
from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from jaxlasso.core.errors import InputError, TooLargeError, check_integer
from jaxlasso.engine import memory
from jaxlasso.models import ranges
from jaxlasso.sweeps.description import described
from jaxlasso.sweeps.designs import FAMILIES, Design, Drawn, Sample
from jaxlasso.sweeps.entries import check_distinct, listed, within
from jaxlasso.sweeps.pieces import MAX_PIECES, cause
from jaxlasso.sweeps.sources import describe_design

DesignFunction = Callable[..., tuple[object, ...]]
Label = str | int | float | bool
TRAINING, VALIDATION, TEST = (), (1,), (2,)  # a replicate's random streams
_MOST_PROBES = 20  # draws in which a function must repeat a shape


class Outline(NamedTuple):
    """What all tables of a condition have in common."""

    shape: tuple[int, int]
    family: str
    has_slopes: bool
    has_noise: bool

    @classmethod
    def of(cls, sample: Sample) -> Outline:
        return cls(sample.X.shape, sample.family, sample.coef is not None, sample.noise is not None)


@dataclass(frozen=True)
class Source:
    """Replicates of a design at some levels. Only the seed, p and a replicate's number decide its random streams."""

    design: Design | DesignFunction
    levels: Mapping[str, object]
    seed: int

    def generator(self, number: int, stream: tuple[int, ...]) -> np.random.Generator:
        p = self.levels.get("p")
        return np.random.Generator(np.random.SFC64([self.seed, abs(p) if isinstance(p, int) else 0, number, *stream]))

    def draw(self, rng: np.random.Generator, drawn: Drawn | None = None) -> Sample:
        if isinstance(self.design, Design):
            return self.design.draw(rng, check_integer(self.levels["p"], "p", 1), drawn)
        return _checked(self.design(rng, **self.levels))


@dataclass(frozen=True)
class Condition:
    labels: dict[str, Label]
    source: Source
    outline: Outline
    columns: Hashable  # conditions that share this are likely to draw the same X

    @property
    def name(self) -> str:
        return _name(self.labels)

    def describe(self) -> dict[str, object]:
        """A function is known by its tables instead, which each row has a checksum of."""
        design, levels = self.source.design, self.source.levels
        if isinstance(design, Design):
            return describe_design(design, self.outline.shape[1])
        return {"levels": described(levels)}


def conditions_of(design: object, factors: object, seed: int) -> list[Condition]:
    """The factors crossed, the last varying fastest."""
    if not callable(design) or isinstance(design, type):
        raise InputError(f"design must be a Design(), or a function of a generator and the factors, not {design!r}.")
    if not isinstance(factors, Mapping | None) or not all(isinstance(name, str) for name in factors or ()):
        raise InputError(f"factors must map names to levels, such as {{'p': [100, 1000]}}, not {factors!r}.")
    levels = {name: _levels(name, given) for name, given in (factors or {}).items()}
    if (count := math.prod(map(len, levels.values()))) > MAX_PIECES:
        raise InputError(f"The factors have {count:,} combinations; the limit is {MAX_PIECES:,}.")
    _check_names(design, levels)
    found = []
    for chosen in itertools.product(*levels.values()):
        labels = {name: label for name, (label, _) in zip(levels, chosen, strict=True)}
        values = {name: value for name, (_, value) in zip(levels, chosen, strict=True)}
        with within(f"At {_name(labels)}" if labels else "The design"):
            found.append(_condition(design, labels, values, seed))
    check_distinct((condition.name for condition in found), "the combination of levels")
    return found


def _name(labels: Mapping[str, Label]) -> str:
    return ", ".join(f"{name}={label}" for name, label in labels.items()) or "design"


def _levels(name: str, given: object) -> list[tuple[Label, object]]:
    """Each level's label in the results, and its value. A dict gives both."""
    if isinstance(given, Mapping):
        found = [(_label(label), value) for label, value in given.items()]
    else:
        is_lazy = isinstance(given, Iterator | Set)
        values = listed(list(given) if is_lazy else given)  # type: ignore[call-overload]
        found = [(_label(value), value.item() if isinstance(value, np.generic) else value) for value in values]
    if not found:
        raise InputError(f"The factor {name!r} has no levels.")
    check_distinct((label for label, _ in found), f"In the factor {name!r}, the level", " A dict can name the levels.")
    return found


def _label(value: object) -> Label:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str | int | float):
        return value
    return str(getattr(value, "__name__", None) or described(value))


def _check_names(design: Callable[..., object], factors: Mapping[str, object]) -> None:
    if not isinstance(design, Design):
        try:
            inspect.signature(design).bind(None, **factors)
        except TypeError as error:
            raise InputError(f"The design must take a generator, and then each factor by name: {error}.") from None
        return
    known = ["p", *(field.name for field in fields(Design))]
    if unknown := [name for name in factors if name not in known]:
        raise InputError(f"A Design has no factor {unknown[0]!r}. Its factors are {', '.join(known)}.")
    if "p" not in factors:
        raise InputError('A Design needs its number of columns among the factors, as in factors={"p": [1000]}.')
    if "noise" in factors and ("snr" in factors or design.snr is not None):
        raise InputError("snr sets the noise, so the factor noise would do nothing. Give one of the two.")


def _condition(design: DesignFunction, labels: dict[str, Label], values: dict[str, object], seed: int) -> Condition:
    if not isinstance(design, Design):
        source = Source(design, values, seed)
        return Condition(labels, source, *_probed(source))
    p = check_integer(values["p"], "p", 1)
    own = replace(design, **{name: value for name, value in values.items() if name != "p"})  # type: ignore[arg-type]
    memory.require(24 * own.n * p, f"A simulated table of {own.n:,} rows and {p:,} columns")
    if not callable(own.coef):  # a mistake in fixed slopes would fail every replicate
        replace(own, n=1)(np.random.default_rng(0), p)
    outline = Outline((own.n, p), own.family, has_slopes=True, has_noise=own.family == "gaussian")
    return Condition(labels, Source(own, values, seed), outline, (own.law_of_x, p))


def _probed(source: Source) -> tuple[Outline, Hashable]:
    """The first outline that comes twice, so that an odd replicate is the one at fault even if it is the first."""
    seen: dict[Outline, Hashable] = {}
    errors = []
    for number in range(_MOST_PROBES):
        try:
            sample = source.draw(source.generator(number, TRAINING))
        except TooLargeError:
            raise
        except Exception as error:
            errors.append(error)
            continue
        if (outline := Outline.of(sample)) in seen:
            return outline, seen[outline]
        seen[outline] = outline.shape, sample.X[0].tobytes()
    if not seen:
        raise InputError(f"each of the first {_MOST_PROBES} replicates fails. {cause(errors[0])}") from errors[0]
    return next(iter(seen.items()))


def _checked(drawn: object) -> Sample:
    if not isinstance(drawn, tuple) or len(drawn) not in (2, 3, 4):
        raise InputError("A design must return a Sample, or X, y and optionally the true slopes and X's covariance.")
    given = drawn if isinstance(drawn, Sample) else Sample(*drawn)
    X, y = np.asarray(given.X, float), np.asarray(given.y)
    coef = None if given.coef is None else np.asarray(given.coef, float)
    slopes_fit = coef is None or (coef.ndim in (1, 2) and coef.shape[-1:] == X.shape[1:])
    if X.ndim != 2 or not X.size or y.shape != X.shape[:1] or not slopes_fit:
        raise InputError(f"The design's X, y and slopes have the shapes {X.shape}, {y.shape} and {np.shape(coef)}.")
    covariance = given.covariance
    if not (covariance is None or callable(covariance)):
        covariance = np.asarray(covariance, float)
        if covariance.shape != (X.shape[1],) * 2:
            raise InputError(
                f"The design's X has {X.shape[1]} columns, and its covariance the shape {covariance.shape}."
            )
    if given.family not in FAMILIES:
        raise InputError(f"A Sample's family must be one of {', '.join(FAMILIES)}, not {given.family!r}.")
    if not ranges.NON_NEGATIVE.or_none().holds(given.noise):
        raise InputError(f"A Sample's noise must be an sd, 0 or more, not {given.noise!r}.")
    if not (given.more is None or callable(given.more)):
        raise InputError("A Sample's more must be a function of a generator that returns X and y.")
    more = None if given.has_outdated_more else given.more
    return Sample(X, y, coef, covariance, noise=given.noise, family=given.family, more=more)
