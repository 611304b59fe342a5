"""The losses. Arrays are (..., classes, rows), where two classes and counts have a single class."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxlasso.core.losses.poisson import Poisson


class Family(NamedTuple):
    """An exponential family with its canonical link."""

    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]  # of each class alone, from its mean
    loss: Callable[[Array, Array], Array]  # half the deviance of each row, from y and the linear predictor
    pearson: Callable[[Array, Array], Array]  # the χ² distance of each row, from y and the mean


def _binomial_loss(y: Array, eta: Array) -> Array:
    return (jnp.maximum(eta, 0) - y * eta + jnp.log1p(jnp.exp(-jnp.abs(eta)))).sum(axis=-2)


def _poisson_loss(y: Array, eta: Array) -> Array:
    return Poisson().value(y, eta)


def _softmax(eta: Array) -> Array:
    odds = jnp.exp(eta - eta.max(axis=-2, keepdims=True))
    return odds / odds.sum(axis=-2, keepdims=True)


def _multinomial_loss(y: Array, eta: Array) -> Array:
    shifted = eta - eta.max(axis=-2, keepdims=True)
    return jnp.log(jnp.exp(shifted).sum(axis=-2)) - (y * shifted).sum(axis=-2)


def _bernoulli(mean: Array) -> Array:
    return mean * (1 - mean)


def _pearson(spread: Callable[[Array], Array]) -> Callable[[Array, Array], Array]:
    return lambda y, mean: ((y - mean) ** 2 / jnp.maximum(spread(mean), 1e-200)).sum(axis=-2)


FAMILIES = {
    "binomial": Family(
        lambda eta: 1 / (1 + jnp.exp(-eta)),
        _bernoulli,
        _binomial_loss,
        _pearson(_bernoulli),
    ),
    "multinomial": Family(_softmax, _bernoulli, _multinomial_loss, _pearson(lambda mean: mean)),
    "poisson": Family(jnp.exp, lambda mean: mean, _poisson_loss, _pearson(lambda mean: mean)),
}
