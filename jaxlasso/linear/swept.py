"""The Gram matrix swept on the support: the linear algebra behind each knot of the homotopy.

With H the inverse of G on the support A, the swept matrix is −H on A, H·G between A and the other columns, and the
Schur complement of G among those. A knot needs one of its columns, and then sweeps that column in or out.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxlasso.linear.indexing import row, transposed, with_row, with_rows
from jaxlasso.linear.quadratic import GramForm, Quadratic


class Swept(NamedTuple):
    """The whole matrix, for a Gram form. Sweeps are rank-one terms, collected and applied as one product."""

    matrix: Float[Array, "features features"]
    vectors: Float[Array, "room features"]
    gains: Float[Array, " room"]
    pending: Array

    @property
    def has_room(self) -> Array:
        return self.pending < len(self.gains)

    def flushed(self) -> Swept:
        matrix = self.matrix + transposed(self.gains[:, None] * self.vectors) @ self.vectors
        return Swept(matrix, self.vectors, jnp.zeros_like(self.gains), jnp.int32(0))

    def column(self, problem: Quadratic, l2: Array, j: Array, support: Bool[Array, " features"]) -> tuple[Array, Any]:
        """Column j, and what `swept` needs to know of it."""
        is_j = jnp.arange(len(support), dtype=jnp.int32) == j
        # Written as a rank-one term, a sweep leaves its own diagonal entry too large by 2.
        column = row(self.matrix, j) + (self.gains * row(self.vectors.T, j)) @ self.vectors - 2 * (is_j & support)
        return column, column + is_j * jnp.where(support, 1, -1)

    def swept(self, vector: Any, gain: Array, changes: Array) -> Swept:
        vectors, gains = (with_row(self.vectors, self.pending, vector), with_row(self.gains, self.pending, -gain))
        return Swept(self.matrix, vectors, gains, self.pending + changes)


class Implicit(NamedTuple):
    """Only H, in slots, for a data form; the rest of a column is a product with the data."""

    position: Int[Array, " slots"]  # the column in each slot; past the end for an empty one
    basis: Float[Array, "slots samples"]
    inverse: Float[Array, "slots slots"]
    # The last change to the inverse, applied at the next knot: XLA would otherwise compute it anew for each entry.
    update: tuple[Float[Array, " slots"], Float[Array, " slots"]]

    @property
    def has_room(self) -> Array:
        return jnp.bool_(True)

    def flushed(self) -> Implicit:
        return self

    def column(self, problem: Quadratic, l2: Array, j: Array, support: Bool[Array, " features"]) -> tuple[Array, Any]:
        features, slot = len(support), jnp.arange(len(self.position), dtype=jnp.int32)
        leaving, new = row(support, j), row(problem.rows, j)
        at = jnp.where(self.position == jnp.where(leaving, j, features), slot, len(slot) - 1).min()
        inverse = self.inverse + self.update[0][:, None] * self.update[1]
        vector = inverse @ jnp.where(leaving, -1.0 * (slot == at), (self.basis @ new) * (self.position < features))
        column = problem.gradient(jnp.where(leaving, 0, new) - vector @ self.basis) + (jnp.arange(features) == j) * l2
        position = jnp.where(slot == at, jnp.where(leaving, features, j), self.position)
        vector_in = jnp.where((slot == at) & ~leaving, -1, vector)
        return with_rows(column, self.position, vector), (inverse, vector_in, position, at, new)

    def swept(self, found: Any, gain: Array, changes: Array) -> Implicit:
        inverse, vector, position, at, new = found
        basis = with_row(self.basis, at, jnp.where(changes, new, row(self.basis, at)))
        return Implicit(jnp.where(changes, position, self.position), basis, inverse, (gain * vector, vector))


def unswept(problem: Quadratic, l2: Float[Array, " features"], slots: int) -> Swept | Implicit:
    features, width = problem.rows.shape
    if isinstance(problem, GramForm):
        room = 16 if features <= 64 else 32
        return Swept(problem.rows + jnp.diag(l2), jnp.zeros((room, features)), jnp.zeros(room), jnp.int32(0))
    zero = jnp.zeros(slots)
    return Implicit(
        jnp.full(slots, features, jnp.int32), jnp.zeros((slots, width)), jnp.zeros((slots, slots)), (zero, zero)
    )
