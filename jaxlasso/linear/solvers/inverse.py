"""The inverse Gram matrix of the free coefficients, kept up to date as they come and go.

Each free coefficient holds a slot. Adding or dropping one changes the inverse by a rank-one term; these are collected
and applied together, as one matrix product. The inverse only proposes steps, and gradients always come from the data,
so its errors cost time and never accuracy.
"""

from __future__ import annotations

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear import indexing
from jaxlasso.linear.quadratic import Quadratic

# Added to the diagonal. A dependent column then gives a very long step, which ends where another column leaves.
JITTER = 1e-11


class Inverse(NamedTuple):
    position: Int[Array, " slots"]  # the column in each slot
    free: Bool[Array, " slots"]  # which slots are in use
    matrix: Float[Array, "slots slots"]
    vectors: Float[Array, "room slots"]  # the inverse is matrix + Σ gain · vector vectorᵀ
    gains: Float[Array, " room"]
    pending: Array  # how many of those terms there are

    @classmethod
    def empty(cls, slots: int) -> Inverse:
        room = 64 if slots > 256 else 32 if slots > 16 else 16
        return cls(
            jnp.zeros(slots, jnp.int32),
            jnp.zeros(slots, bool),
            jnp.zeros((slots, slots)),
            jnp.zeros((room, slots)),
            jnp.zeros(room),
            jnp.int32(0),
        )

    def times(self, vector: Float[Array, " slots"]) -> Float[Array, " slots"]:
        return self.matrix @ vector + correction(self.vectors, self.gains, vector)

    def flushed(self) -> Inverse:
        matrix = self.matrix + indexing.transposed(self.gains[:, None] * self.vectors) @ self.vectors
        matrix = jnp.where(self.free[:, None] & self.free, matrix, 0)
        return self._replace(matrix=matrix, gains=jnp.zeros_like(self.gains), pending=jnp.int32(0))

    def rebuilt(self, problem: Quadratic, claim: Array, l2: Float[Array, " features"]) -> Inverse:
        """Factorised afresh for the columns with any `claim`, or those with the most if the slots run out."""
        position = indexing.largest(claim, len(self.free))
        used, own = indexing.rows(claim, position) > 0, indexing.rows(problem.rows, position)
        both, identity = used[:, None] & used, jnp.eye(len(used))
        gram = problem.products(own, position) + identity * (indexing.rows(l2, position) + JITTER)
        root = inverse_root(jnp.where(both, gram, identity))
        matrix = jnp.where(both, indexing.gram_of(root), 0)
        return Inverse(position, used, matrix, self.vectors, jnp.zeros_like(self.gains), jnp.int32(0))


def inverse_root(matrix: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """A triangular R such that R Rᵀ is the inverse of a positive definite matrix."""
    # The transposition is free: it turns rows-first storage into the columns-first storage of LAPACK.
    factor = lax.linalg.cholesky(matrix.T, symmetrize_input=False)
    return _inverse_of_transpose(factor)


def _inverse_of_transpose(lower: Float[Array, "k k"]) -> Float[Array, "k k"]:
    """A solve against the identity spends two thirds of its work on zeros, so a large triangle goes by halves."""
    if not (half := indexing.half_of(len(lower))):
        identity = jnp.eye(len(lower), dtype=lower.dtype)
        return indexing.transposed(lax.linalg.triangular_solve(lower, identity, left_side=True, lower=True))
    first, second = _inverse_of_transpose(lower[:half, :half]), _inverse_of_transpose(lower[half:, half:])
    return jnp.block(
        [[first, -(first @ lower.T[:half, half:]) @ second], [jnp.zeros_like(lower[half:, :half]), second]]
    )


def correction(vectors: Array, gains: Array, vector: Array) -> Array:
    """The pending terms, applied to a vector."""
    return (gains * (vectors @ vector)) @ vectors
