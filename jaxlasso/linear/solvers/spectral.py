"""Ridge regression at every point from one eigendecomposition. Every usable column must be penalised and unbounded."""

from __future__ import annotations

import jax.numpy as jnp
from jaxtyping import Array

from jaxlasso.linear.design import reciprocal
from jaxlasso.linear.indexing import gram_of, transposed
from jaxlasso.linear.quadratic import DataForm, Limits, Path, Quadratic, Solved, Terms
from jaxlasso.linear.ridge import by_eigenvalues


def solve(problem: Quadratic, terms: Terms, path: Path, limits: Limits, start: Array, slots: int = 0) -> Solved:
    """Rounding can defeat it where l2 is tiny, so the caller must certify the result."""
    stretch = reciprocal(jnp.sqrt(terms.l2_factor))  # makes the penalty the same on every column
    if isinstance(problem, DataForm):  # the unknowns are one weight for each row
        by_row = transposed(problem.rows * stretch[:, None])
        coef = by_eigenvalues(gram_of(by_row), problem.target, path.l2)[0] @ by_row
    else:
        coef = by_eigenvalues(problem.rows * stretch[:, None] * stretch, problem.target * stretch, path.l2)[0]
    return Solved(coef * stretch, jnp.ones(len(path.l2), jnp.int32), path.count)
