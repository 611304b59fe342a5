"""Tables drawn at random from the kinds that users bring, each with a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import jaxlasso as jl

KINDS = ("independent", "modules", "factors", "markers", "spectra", "twins")
FAMILIES = ("gaussian", "gaussian", "binomial", "poisson", "multinomial")
_BANDS = 15  # in a spectrum
_ROWS, _COLUMNS = (40, 5000), (10, 50_000)


class Job(NamedTuple):
    name: str
    model: jl.ElasticNet | jl.LogisticNet | jl.PoissonNet
    X: NDArray
    y: NDArray
    weight: NDArray | None = None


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
    elif kind == "counts":
        X = 1.0 * random.poisson(np.exp(random.normal(0.5, 1.5, p) + random.normal(0, 0.3, (n, 1)) + X / 2))
        return X, X / X.std(axis=0).clip(1)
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


def draw(
    random: np.random.Generator,
    n: int,
    p: int,
    kinds: Sequence[str] = KINDS,
    l1_ratios: Sequence[float] = (1, 0.5),
    classes: int = 3,
) -> Job:
    """From no signal to a strong one, in one to 300 variables."""
    kind, family, l1_ratio = random.choice(kinds), random.choice(FAMILIES), float(random.choice(l1_ratios))
    X, causes = columns(kind, n, p, random)
    count, strength = min(random.choice([1, 5, 15, 50, 300]), causes.shape[1]), random.choice([0, 0.5, 1, 2, 4])
    return with_response(random, X, causes, kind, family, l1_ratio, count, strength, classes)


def any_job(random: np.random.Generator) -> Job:
    """Of any size and penalty. One in five has gaps, and one in five has weights."""
    n, p = (round(np.exp(random.uniform(*np.log(ends)))) for ends in (_ROWS, _COLUMNS))
    classes = int(random.integers(3, min(n // 15, 10) + 1)) if n >= 45 else 3
    job = draw(random, n, p, (*KINDS, "counts"), (1, 1, 0.9, 0.5, 0.5, 0.1, 0), classes)
    if random.random() < 0.2:
        job.X[random.random((n, p)) < 0.03] = np.nan
        job = job._replace(name=job.name + ", gaps", model=job.model.set_params(missing="mean"))
    if random.random() < 0.2:
        job = job._replace(name=job.name + ", weights", weight=random.gamma(4, 0.25, n))
    return job


def with_response(
    random: np.random.Generator,
    X: NDArray,
    causes: NDArray,
    kind: str,
    family: str,
    l1_ratio: float,
    count: int,
    strength: float,
    classes: int = 3,
) -> Job:
    """`count` of the `causes` add up to a signal whose sd is `strength`."""
    n, p = X.shape
    slopes = random.standard_normal((count, classes if family == "multinomial" else 1))
    signal = causes[:, random.choice(causes.shape[1], count, replace=False)] @ slopes
    signal = strength * (signal - signal.mean(axis=0)) / signal.std(axis=0)
    if family == "gaussian":
        model, y = jl.ElasticNet, signal[:, 0] + random.standard_normal(n)
    elif family == "poisson":
        model, y = jl.PoissonNet, random.poisson(np.exp(1.5 + signal[:, 0] / 4))
    else:
        by_class = signal if family == "multinomial" else np.c_[np.zeros(n), signal]
        model, y = jl.LogisticNet, (1.5 * by_class + random.gumbel(size=by_class.shape)).argmax(axis=1)
    outcome = f"{classes} classes" if family == "multinomial" else family
    name = f"{n} × {p} {kind}, {outcome}, l1_ratio {l1_ratio:g}, {count} effects of strength {strength:g}"
    return Job(name, model(l1_ratio=l1_ratio), X, y)
