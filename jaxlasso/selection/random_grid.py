"""A grid of points drawn at random (Bergstra and Bengio, 2012)."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.model_selection import ParameterSampler

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.core.grid import Params
from jaxlasso.selection.grids import as_values, is_several, products_in
from jaxlasso.selection.splits import check_seed

_MOST_DRAWS = 10**6
_MOST_COMBINATIONS = 2**62  # scikit-learn numbers the points of a product with 64-bit integers


class RandomGrid(list[Params]):
    """A list of `size` points drawn at random, which any verb takes as its `grid`.

    They are the points that scikit-learn's `RandomizedSearchCV` tries with `random_state=seed`. Every fold and every
    call gets the same ones.

    distributions: for each parameter, a distribution of `scipy.stats` such as `loguniform(1e-3, 1)`, a list of equally
        likely values, or one fixed value. From a list of such mappings, each draw first picks one.
    size: the number of points. With lists alone no point is drawn twice, so there are at most as many as in their
        product.
    seed: an integer. None or a `RandomState` draws one, which is kept as `seed`.
    """

    def __init__(
        self,
        distributions: Mapping[str, object] | Sequence[Mapping[str, object]],
        size: int,
        seed: int | np.random.RandomState | None = 0,
    ) -> None:
        self.distributions, self.size = distributions, check_integer(size, "size", 1, _MOST_DRAWS)
        self.seed = check_seed(seed)
        if not isinstance(distributions, Mapping | list | tuple) or not distributions:
            raise InputError(
                f"distributions must map parameter names to distributions or lists, not {distributions!r}."
            )
        parts = [{name: _source(name, given) for name, given in part.items()} for part in products_in(distributions)]
        most = sum(
            math.prod(len(own) if isinstance(own, list) else math.inf for own in part.values()) for part in parts
        )
        if _MOST_COMBINATIONS < most < math.inf:
            raise InputError(f"The lists make {most:.2g} points, too many to draw from. Use shorter ones.")
        order = dict.fromkeys(name for part in parts for name in part)
        draws = ParameterSampler(parts, min(self.size, most), random_state=self.seed)
        super().__init__({name: _as_entry(draw[name]) for name in order if name in draw} for draw in draws)

    def __repr__(self) -> str:
        names = dict.fromkeys(name for point in self for name in point)
        return f"<RandomGrid of {len(self)} points over {', '.join(names)}, from seed {self.seed}>"


class _Variable:
    """One of SciPy's newer random variables, such as `stats.Uniform`, drawn from as the older distributions are."""

    def __init__(self, variable: object) -> None:
        self._sample = variable.sample  # type: ignore[attr-defined]

    def rvs(self, random_state: np.random.RandomState) -> object:
        return self._sample(rng=np.random.default_rng(random_state.randint(2**31)))


def _source(name: object, given: object) -> object:
    if not isinstance(name, str):
        raise InputError(f"A parameter's name must be text, not {name!r}.")
    if hasattr(given, "rvs"):
        if getattr(given, "numargs", 0):
            raise InputError(f"The distribution of {name!r} needs its parameters, as in loguniform(0.001, 1).")
        return given
    if hasattr(given, "icdf"):
        return _Variable(given)
    if not (values := as_values(given)):
        raise InputError(f"The grid has no values for {name!r}.")
    return values


def _as_entry(value: object) -> object:
    """A value that is itself a sequence, such as a vector of penalty factors, must not be read as several."""
    if isinstance(value, np.generic | np.ndarray) and not value.ndim:
        return value.item()
    return [value] if is_several(value) else value
