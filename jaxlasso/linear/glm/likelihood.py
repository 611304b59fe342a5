"""The loss on one set of coordinates: its derivatives, its quadratic model and its duality gap.

A coordinate is one class's coefficient of one column. An intercept is a coordinate whose column is all ones.
"""

from __future__ import annotations

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.linear.certificate import penalty_gap
from jaxlasso.linear.glm.families import Family
from jaxlasso.linear.quadratic import DataForm, Path, Terms

_BLEND = 1e-6  # of y into the mean, so that a badly fitted row keeps a weight to divide by


@dataclass(frozen=True)
class Likelihood:
    """Σ weight · loss(y, offset + zᵀb). The weights are scaled so that the null model's curvature is 1."""

    family: Family
    z: Float[Array, "coordinates rows"]
    member: Float[Array, "classes coordinates"]  # 1 at each coordinate's class
    y: Float[Array, "classes rows"]
    offset: Float[Array, "classes rows"]
    weight: Float[Array, " rows"]
    total: Array  # twice the null model's loss
    ridge: Float[Array, " coordinates"] | None  # an l2 that is the same at every point but those with no penalty

    @property
    def many(self) -> bool:
        return len(self.y) > 1

    def strengths(self, l1: Array, l2: Array, terms: Terms) -> tuple[Array, Array]:
        """Each coordinate's l1 and l2, from those of one point or of a column of points."""
        ridge = 0.0 if self.ridge is None else jnp.where(l1 + l2 > 0, self.ridge, 0)
        return l1 * terms.l1_factor, l2 * terms.l2_factor + ridge

    def effect(self, coef: Float[Array, "... coordinates"], z: Array | None = None) -> Array:
        """What `coef` adds to the linear predictor, (..., classes, rows), by default on the training rows."""
        z = self.z if z is None else z
        return (coef[..., None, :] * self.member) @ z if self.many else (coef @ z)[..., None, :]

    def loss(self, eta: Float[Array, "... classes rows"]) -> Array:
        return self.family.loss(self.y, eta) @ self.weight

    def residual(self, mean: Float[Array, "... classes rows"]) -> Array:
        return (self.y - mean) * self.weight

    def gradient(self, mean: Float[Array, "... classes rows"]) -> Float[Array, "... coordinates"]:
        """Minus the loss's slope."""
        residual = self.residual(mean)
        if self.many:
            return (jnp.inner(residual, self.z) * self.member).sum(axis=-2)
        return jnp.inner(residual[..., 0, :], self.z)

    def along(self, mean: Array, effect: Array) -> tuple[Array, Array]:
        """The loss's curvature along an effect, and its reach r: the move changes that by eʳ at most."""
        if self.many:
            spread = (mean * (effect - (mean * effect).sum(axis=0)) ** 2).sum(axis=0)
            return spread @ self.weight, jnp.ptp(effect, axis=0).max()
        return (self.family.variance(mean) * effect**2)[0] @ self.weight, jnp.abs(effect).max()

    def hessian(self, mean: Array) -> tuple[Float[Array, "coordinates coordinates"], Array]:
        """The Hessian over its own `scale`, and that scale."""
        scale = self.scale(mean)
        weight = self.weight / scale
        if not self.many:
            return jnp.inner(self.z * (self.family.variance(mean[0]) * weight), self.z), scale
        expected = self.z * (self.member.T @ mean)
        weighted, same_class = expected * weight, self.member.T @ self.member
        return same_class * jnp.inner(weighted, self.z) - jnp.inner(weighted, expected), scale

    def least_squares(self, mean: Array, coef: Array) -> tuple[DataForm, Array]:
        """The quadratic model at `coef` as weighted least squares, over its own `scale`, and that scale."""
        scale = self.scale(mean)
        root_weight, blended = jnp.sqrt(self.weight / scale), mean + _BLEND * (self.y - mean)
        if self.many:
            # diag(p) − ppᵀ = AAᵀ for A[k, c] = (δ(k, c) − p[k]) √p[c].
            root = jnp.sqrt(jnp.maximum(blended, 1e-200))
            factor = self.member.T[:, :, None] - (self.member.T @ blended)[:, None]
        else:
            root, factor = jnp.sqrt(jnp.maximum(self.family.variance(blended), 1e-200)), jnp.ones(())
        rows = (self.z[:, None] * factor * (root * root_weight)).reshape(len(coef), -1)
        return DataForm(rows, coef @ rows + ((self.y - mean) / root * root_weight).ravel()), scale

    def scale(self, mean: Array) -> Array:
        """The mean curvature."""
        return jnp.maximum(self.family.variance(mean).mean(axis=0) @ self.weight, 1e-30)

    def gap(
        self,
        eta: Float[Array, "points classes rows"],
        coef: Float[Array, "points coordinates"],
        terms: Terms,
        path: Path,
        outside: Array | float,
    ) -> Float[Array, " points"]:
        """Primal minus dual objective over the null model's loss, at the residual scaled down until feasible.

        Scaling the residual by 1 − t costs the divergence of mean + t · (y − mean) from the mean. That is
        at most t² times Pearson's χ² and, by convexity, at most t times the loss, which is under the null's.
        """
        mean = self.family.mean(eta)
        l1, l2 = self.strengths(path.l1[:, None], path.l2[:, None], terms)
        gap, shrink = penalty_gap(self.gradient(mean), coef, self.total, l1, l2, terms, outside)
        pearson = self.family.pearson(self.y, mean) @ self.weight
        return 2 * (gap + (1 - shrink) * jnp.minimum((1 - shrink) * pearson, self.total / 2)) / self.total
