"""A loss on one working set: its derivatives, its quadratic model and its duality gap.

A coordinate is one predictor's coefficient of one column. The first are the intercepts, whose columns are all ones.
Either each coordinate has a row of `z`, or all predictors share their columns, and each row serves as many in turn.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxlasso.core.losses.base import Derivatives, Loss
from jaxlasso.linear.certificate import penalty_gap
from jaxlasso.linear.indexing import gram_of, inner
from jaxlasso.linear.quadratic import DataForm, Path, Terms

_BLEND = 1e-6  # of the residual into the curvature, so that a badly fitted row keeps a weight to divide by
Local = Derivatives[Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Likelihood:
    """Σ weight · loss(y, offset + zᵀb)."""

    loss: Loss = field(metadata={"static": True})
    z: Float[Array, "columns rows"]
    member: Float[Array, "predictors coordinates"]  # 1 at each coordinate's predictor
    y: Float[Array, "predictors rows"]
    offset: Float[Array, "predictors rows"]
    weight: Float[Array, " rows"]  # scaled so that the null model's curvature is about 1
    total: Array  # twice the null model's loss
    # An l2 that is the same at every point but those with no penalty. It is given, if only as zeros, wherever some
    # slope may be unpenalised.
    ridge: Float[Array, " coordinates"] | None

    @property
    def many(self) -> bool:
        return len(self.y) > 1

    @property
    def shares_columns(self) -> bool:
        return len(self.z) < self.member.shape[1]

    def strengths(self, l1: Array, l2: Array, terms: Terms) -> tuple[Array, Array]:
        """Each coordinate's l1 and l2, from those of one point or of a column of points."""
        ridge = 0.0 if self.ridge is None else jnp.where(l1 + l2 > 0, self.ridge, 0)
        return l1 * terms.l1_factor, l2 * terms.l2_factor + ridge

    def effect(self, coef: Float[Array, "... coordinates"]) -> Float[Array, "... predictors rows"]:
        """What `coef` adds to the linear predictor."""
        if self.shares_columns:
            return coef.reshape(*coef.shape[:-1], len(self.z), -1).mT @ self.z
        return (coef[..., None, :] * self.member) @ self.z if self.many else (coef @ self.z)[..., None, :]

    def value(self, eta: Float[Array, "... predictors rows"]) -> Array:
        return self.loss.value(self.y, eta) @ self.weight

    def at(self, eta: Float[Array, "... predictors rows"]) -> Local:
        return self.loss.derivatives(self.y, eta)

    def gradient(self, local: Local) -> Float[Array, "... coordinates"]:
        """Minus the loss's slope."""
        residual = local.residual * self.weight
        if self.shares_columns:
            return jnp.inner(residual, self.z).mT.reshape(*residual.shape[:-2], -1)
        if self.many:
            return (jnp.inner(residual, self.z) * self.member).sum(axis=-2)
        return inner(residual[..., 0, :], self.z)

    def along(self, local: Local, effect: Array) -> tuple[Array, Array]:
        """The loss's curvature along an effect, and its reach r: the move changes that by eʳ at most."""
        if local.coupling is None:
            return (local.diagonal * effect**2).sum(axis=0) @ self.weight, jnp.abs(effect).max()
        apart = effect - (local.coupling * effect).sum(axis=0)
        return (local.diagonal * apart**2).sum(axis=0) @ self.weight, jnp.ptp(effect, axis=0).max()

    def hessian(self, local: Local) -> tuple[Float[Array, "coordinates coordinates"], Array]:
        """The Hessian over its own `scale`, and that scale."""
        scale = self.scale(local)
        weight = self.weight / scale
        if not self.many:
            return gram_of(self.z * jnp.sqrt(local.diagonal[0] * weight)), scale
        by_predictor = jnp.inner(self._spread(local.diagonal * weight), self.z)
        hessian = (self.member.T @ self.member) * self._by_coordinate(by_predictor.T).T
        if local.coupling is not None:
            hessian -= gram_of(self._spread(local.coupling * jnp.sqrt(weight)))
        return hessian, scale

    def _by_coordinate(self, by_column: Array) -> Array:
        return jnp.repeat(by_column, len(self.y), axis=0) if self.shares_columns else by_column

    def _spread(self, values: Float[Array, "predictors rows"]) -> Float[Array, "coordinates rows"]:
        """Each coordinate's column, times its predictor's values."""
        return self._by_coordinate(self.z) * (self.member.T @ values)

    def least_squares(self, local: Local, coef: Array) -> tuple[DataForm, Array]:
        """The quadratic model at `coef` as weighted least squares, over its own `scale`, and that scale."""
        scale = self.scale(local)
        root_weight = jnp.sqrt(self.weight / scale)
        root = jnp.sqrt(jnp.maximum(local.diagonal + _BLEND * jnp.abs(local.residual), 1e-200))
        factor = self.member.T[:, :, None]
        if local.coupling is not None:  # diag(p) − ppᵀ = AAᵀ for A[k, c] = (δ(k, c) − p[k]) √p[c]
            factor = factor - (self.member.T @ local.coupling)[:, None]
        rows = (self._by_coordinate(self.z)[:, None] * factor * (root * root_weight)).reshape(len(coef), -1)
        return DataForm(rows, coef @ rows + (local.residual / root * root_weight).ravel()), scale

    def scale(self, local: Local) -> Array:
        """The mean curvature."""
        return jnp.maximum(local.own.mean(axis=-2) @ self.weight, 1e-30)

    def certify(self, terms: Terms, path: Path, coef: Float[Array, "points coordinates"]) -> tuple[Array, Array]:
        """Each point's gap, and its misfit: the mean square of its residuals."""
        local = self.at(self.offset + self.effect(coef))
        l1, l2 = self.strengths(path.l1[:, None], path.l2[:, None], terms)
        gap = self.gap(local, self.gradient(local), coef, l1, l2, terms)
        return gap, (local.residual**2).sum(axis=-2) @ self.weight

    def gap(self, local: Local, gradient: Array, coef: Array, l1: Array, l2: Array, terms: Terms) -> Array:
        """Primal minus dual objective over the null model's loss, at the residual scaled down until feasible.

        Scaling the residual by 1 − t costs at most t² times Pearson's χ² and, by convexity, at most t times the
        loss, which is under the null's.
        """
        gap, shrink = penalty_gap(gradient, coef, self.total, l1, l2, terms)
        pearson = self.loss.pearson(local) @ self.weight
        return 2 * (gap + (1 - shrink) * jnp.minimum((1 - shrink) * pearson, self.total / 2)) / self.total
