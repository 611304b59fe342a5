"""The values that parameters may take."""

from __future__ import annotations

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

Seed = int | np.random.RandomState | None  # as in scikit-learn, where None is NumPy's global generator
SEEDS = 2**32


class Range(NamedTuple):
    description: str  # completes "alpha must be ..."
    holds: Callable[[Any], bool]

    def or_none(self) -> Range:
        return Range(f"{self.description}, or None", lambda value: value is None or self.holds(value))


def number(description: str, holds: Callable[[Any], bool]) -> Range:
    return Range(description, lambda v: isinstance(v, float | Real) and math.isfinite(v) and holds(v))


def integer(least: int) -> Range:
    return Range(f"an integer, {least} or more", lambda v: isinstance(v, Integral) and int(v) >= least)


def integer_between(least: int, most: int) -> Range:
    return Range(f"an integer from {least} to {most:,}", lambda v: integer(least).holds(v) and v <= most)


def one_of(*choices: str | None) -> Range:
    return Range(" or ".join(map(repr, choices)), lambda v: (v is None or isinstance(v, str)) and v in choices)


NON_NEGATIVE = number("a number, 0 or more", lambda v: v >= 0)
POSITIVE = number("a positive number", lambda v: v > 0)
FRACTION = number("a number from 0 to 1", lambda v: 0 <= v <= 1)
FLAG = Range("True or False", lambda v: isinstance(v, bool | np.bool_))
SEED = Range(
    f"an integer from 0 to {SEEDS - 1:,}, a RandomState or None",
    lambda v: v is None or isinstance(v, np.random.RandomState) or integer_between(0, SEEDS - 1).holds(v),
)
