"""Gram matrices shared between folds. Folds are unions of a few row blocks, so each block is multiplied out once.

Each block is centred on its own mean, and blocks are only ever added. Subtracting the held-out rows from a total would
be as fast, but would let those rows into the fold through rounding.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.core.fusion import stored
from jaxlasso.linear import design
from jaxlasso.linear.indexing import gram_of, row, rows
from jaxlasso.linear.quadratic import GramForm

_CHUNK = 2048  # rows


class Block(NamedTuple):
    """Weighted means, and mean products about them, of the columns x and the responses y."""

    weight: Array
    x_mean: Float[Array, " features"]
    y_mean: Float[Array, " responses"]
    xx: Float[Array, "features features"]
    yx: Float[Array, "responses features"]
    yy: Float[Array, " responses"]


def block_moments(shared: tuple[Float[Array, "features n"], Float[Array, "responses n"]], block: Rows) -> Block:
    """A long block goes by chunks, so that its rows stay in cache and its scratch memory does not grow."""
    chunks = math.gcd(len(block.weight), 1 << ((len(block.weight) - 1) // _CHUNK).bit_length())
    if chunks == 1:
        return _moments(shared, block)
    parts = Rows(*(values.reshape(chunks, -1) for values in block))
    features, responses = map(len, shared)
    shapes = ((), features, responses, (features, features), (responses, features), responses)
    nothing = Block(*(jnp.zeros(shape) for shape in shapes))
    return lax.scan(lambda total, part: (_merged(total, _moments(shared, part)), None), nothing, parts)[0]


def _merged(a: Block, b: Block) -> Block:
    share = b.weight * design.reciprocal(a.weight + b.weight)
    x_apart, y_apart = b.x_mean - a.x_mean, b.y_mean - a.y_mean

    def product(own: Array, other: Array, between: Array) -> Array:
        return (1 - share) * (own + share * between) + share * other

    return Block(
        a.weight + b.weight,
        a.x_mean + share * x_apart,
        a.y_mean + share * y_apart,
        product(a.xx, b.xx, x_apart[:, None] * x_apart),
        product(a.yx, b.yx, y_apart[:, None] * x_apart),
        product(a.yy, b.yy, y_apart**2),
    )


def _moments(shared: tuple[Array, Array], block: Rows) -> Block:
    weight = block.weight.sum()
    share = block.weight * design.reciprocal(weight)
    (x, x_mean), (y, y_mean) = (design.deviations(design.take_rows(part, block), share) for part in shared)
    x, y = x * jnp.sqrt(share), y * jnp.sqrt(share)
    return Block(weight, x_mean, y_mean, gram_of(x), y @ x.T, (y * y).sum(axis=1))


def combine(
    blocks: Block, members: Int[Array, " blocks"], response: Array, pivot: Array, frame: design.Frame
) -> tuple[GramForm, design.Scaling, Array]:
    """The standardised problem on a union of blocks, its scaling, and the centre of y."""
    index = jnp.where(members < 0, members[0], members)
    weight = jnp.where(members < 0, 0, blocks.weight[index])
    share = weight / weight.sum()
    x_apart, x_mean = design.deviations(blocks.x_mean[index].T, share)
    y_apart, y_mean = (part[0] for part in design.deviations(blocks.y_mean[index, response][None], share))
    xx = jnp.tensordot(share, rows(blocks.xx, index), 1) + (x_apart * share) @ x_apart.T
    yx = share @ blocks.yx[index, response] + x_apart @ (share * y_apart)
    yy = share @ (blocks.yy[index, response] + y_apart**2)
    own = design.scaling(x_mean, jnp.diagonal(xx), pivot, frame)
    level = jnp.where(frame.intercept, y_mean, 0)
    (x_off, scale), y_off = stored(jnp.stack([x_mean - own.center, own.inverse_scale])), y_mean - level
    gram = (xx + x_off[:, None] * x_off) * scale[:, None] * scale
    return GramForm(gram, (yx + y_off * x_off) * scale, yy + y_off**2), own, level


def mean_square_error(
    blocks: Block, index: Array, response: Array, own: design.Scaling, level: Array, coef: Float[Array, "... features"]
) -> Float[Array, "..."]:
    """Of a fit's predictions on one block, from the block's moments alone. NaN if `index` is -1."""
    block, slopes = Block(*(row(part, jnp.maximum(index, 0)) for part in blocks)), coef * own.inverse_scale
    bias = block.y_mean[response] - level - slopes @ (block.x_mean - own.center)
    spread = block.yy[response] + (slopes * (slopes @ block.xx - 2 * block.yx[response])).sum(axis=-1)
    return jnp.where(index < 0, jnp.nan, bias**2 + jnp.maximum(spread, 0))
