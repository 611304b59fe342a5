"""Tables drawn at random from the kinds that users bring, each with a model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import jaxlasso as jl

KINDS = ("independent", "modules", "factors", "markers", "spectra", "twins")
FAMILIES = ("gaussian", "gaussian", "binomial", "poisson", "multinomial")
_BANDS = 15  # in a spectrum


class Job(NamedTuple):
    name: str
    model: object
    X: NDArray
    y: NDArray


def columns(kind: str, n: int, p: int, random: np.random.Generator) -> tuple[NDArray, NDArray]:
    """The table, and the variables that the response may depend on.

    For spectra those are the bands' heights, and for twins the difference of two nearly equal columns.
    """
    X = random.standard_normal((n, p))
    if kind == "modules":
        within = random.uniform(0.2, 0.9)
        X = np.sqrt(1 - within) * X + np.sqrt(within) * random.standard_normal((n, p))[:, np.arange(p) // 20]
    elif kind == "factors":
        X += random.uniform(0.5, 3) * random.standard_normal((n, 3)) @ random.standard_normal((3, p))
    elif kind == "markers":
        X = 1.0 * random.binomial(2, random.uniform(0.05, 0.5, p), (n, p))
    elif kind == "twins":
        differences = random.standard_normal((n, 1))
        X[:, 1:2] = X[:, :1] + random.uniform(0.05, 0.4) * differences
        return X, differences
    elif kind == "spectra":
        heights = random.standard_normal((n, _BANDS))
        apart = (np.linspace(0, 1, p) - random.random((_BANDS, 1))) / random.uniform(0.03, 0.3, (_BANDS, 1))
        noise = 10 ** random.uniform(-4, -1.5) * X
        return heights * np.geomspace(1, 0.01, _BANDS) @ np.exp(-(apart**2)) + noise, heights
    return X, X


def draw(random: np.random.Generator, n: int, p: int) -> Job:
    """From no signal to a strong one, in one to 300 variables."""
    kind, family, l1_ratio = random.choice(KINDS), random.choice(FAMILIES), float(random.choice([1, 0.5]))
    X, causes = columns(kind, n, p, random)
    count, strength = min(random.choice([1, 5, 15, 50, 300]), causes.shape[1]), random.choice([0, 0.5, 1, 2, 4])
    slopes = random.standard_normal((count, {"multinomial": 3}.get(family, 1)))
    signal = causes[:, random.choice(causes.shape[1], count, replace=False)] @ slopes
    signal = strength * (signal - signal.mean(axis=0)) / signal.std(axis=0)
    if family == "gaussian":
        model, y = jl.ElasticNet, signal[:, 0] + random.standard_normal(n)
    elif family == "poisson":
        model, y = jl.PoissonNet, random.poisson(np.exp(1.5 + signal[:, 0] / 4))
    else:
        by_class = signal if family == "multinomial" else np.c_[np.zeros(n), signal]
        model, y = jl.LogisticNet, (1.5 * by_class + random.gumbel(size=by_class.shape)).argmax(axis=1)
    name = f"{n} × {p} {kind}, {family}, l1_ratio {l1_ratio:g}, {count} effects of strength {strength:g}"
    return Job(name, model(l1_ratio=l1_ratio), X, y)
