"""The path kernels for classes and counts: on all of a lane's coordinates, or on a working set of them.

Coordinates are numbered class by class. Each class has the table's columns, and then its intercept.
"""

from __future__ import annotations

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.core.losses.base import Loss
from jaxlasso.linear import design, path, working_set
from jaxlasso.linear.certificate import ROUNDING
from jaxlasso.linear.glm import newton
from jaxlasso.linear.glm.families import FAMILIES
from jaxlasso.linear.glm.likelihood import Likelihood
from jaxlasso.linear.indexing import largest, row, rows, with_row, with_rows
from jaxlasso.linear.quadratic import Limits, Path, Terms
from jaxlasso.linear.working_set import ALWAYS, MOST_FAILURES, SEGMENT, Lane, Place, Result

Shared = tuple[path.Shared, Float[Array, " n"]]  # and the offset


def solve_whole(shared: Shared, lane: Lane, *, method: path.Method, family: Loss, columns: int) -> Result:
    """The rest of the path, on `columns` coordinates that include all that the lane may use."""
    task, request = _Task(*shared, lane, method, family), lane.request
    chosen = largest(task.terms.lower < task.terms.upper, columns)
    exact = jnp.broadcast_to(request.exact, request.path.l1.shape)
    problem, solution = task.solve(chosen, request.path, exact, lane.place.coef, lane.place.point)
    eta = problem.offset + problem.effect(solution.coef)
    points = task.describe(chosen, problem, request.path, solution, eta, 0.0)
    place = lane.place._replace(point=solution.reached)
    return Result(points, chosen[None] if method.keep else None, place, jnp.bool_(False))


def advance(shared: Shared, lane: Lane, *, method: path.Method, family: Loss, columns: int) -> Result:
    """Segments of the path on the likeliest coordinates, checked against all, while those are enough."""
    task, request = _Task(*shared, lane, method, family), lane.request
    terms, x, end = task.terms, task.x, len(request.path.l1)
    to_l1 = task.spread(lane.null.scaling.inverse_scale, 0) / jnp.maximum(terms.l1_factor, 1 / ALWAYS)
    upwards, downwards = (jnp.where(bound != 0, to_l1, 0) for bound in (terms.upper, terms.lower))
    center, noise = lane.null.scaling.center, ROUNDING * jnp.sqrt(lane.null.total) * lane.null.curvature

    def entry_l1(products: Array) -> Array:
        return jnp.maximum(products * upwards, -products * downwards)

    def segment(state: tuple[Result, Array]) -> tuple[Result, Array]:
        result, failures = state
        place = result.place
        priority = jnp.where(terms.l1_factor == 0, ALWAYS, jnp.minimum(place.priority, ALWAYS))
        chosen = largest(jnp.where((place.coef != 0) | task.is_intercept, jnp.inf, priority), columns)
        stretch, point = working_set.next_stretch(request.path, place, lane.top)
        step, is_point = jnp.arange(SEGMENT), point < end
        problem, solution = task.solve(chosen, stretch, request.exact & is_point, place.coef, jnp.int32(0))

        eta = problem.offset + problem.effect(solution.coef)
        residual = problem.residual(problem.family.mean(eta)).reshape(-1, eta.shape[-1]) * lane.null.curvature
        on_table = jnp.zeros((x.shape[1], len(residual))).at[lane.train.position].add(residual.T)
        products = (x @ on_table).T - residual.sum(axis=1, keepdims=True) * center
        products = jnp.pad(products, ((0, 0), (0, 1))).reshape(SEGMENT, -1)
        entry = jnp.where(
            with_rows(jnp.ones(len(priority), bool), chosen, jnp.bool_(False)), entry_l1(products), 0
        ).max(axis=1)
        failed = is_point & (entry > stretch.l1 * (1 + 1e-10) + noise) & ~solution.diverged
        outside = jnp.where(entry > noise, entry * design.reciprocal(stretch.l1), 0)
        points = task.describe(chosen, problem, stretch, solution, eta, outside)

        reached = solution.reached
        accepted = jnp.minimum(jnp.where(failed, step, SEGMENT).min(), reached).astype(jnp.int32)
        recorded = jax.tree.map(
            lambda old, new: with_rows(old, jnp.where(step < accepted, point, end), new),
            result[:2],
            (points, jnp.broadcast_to(chosen, (SEGMENT, columns)) if method.keep else None),
        )
        # The first point to be solved again is a better start than the last one that was accepted.
        last = row(solution.coef, jnp.minimum(accepted, stretch.count - 1))
        place = Place(
            place.point + (is_point & (step < accepted)).sum(dtype=jnp.int32),
            jnp.where(accepted > 0, stretch.l1[accepted - 1], place.l1),
            with_rows(jnp.zeros_like(place.coef), chosen, last),
            jnp.where(
                reached > 0, working_set.forecast(products, stretch, accepted, reached, entry_l1), place.priority
            ),
        )
        failures = jnp.where(accepted > 0, 0, failures + 1)
        failures = jnp.where((last != 0).sum() > 0.8 * columns, MOST_FAILURES, failures)
        return Result(recorded[0], recorded[1], place, (reached < stretch.count) & (accepted == reached)), failures

    def unfinished(state: tuple[Result, Array]) -> Array:
        result, failures = state
        return (result.place.point < request.path.count) & ~result.out_of_slots & (failures < MOST_FAILURES)

    empty = working_set.empty_result(end, len(request.shape), columns, method, lane.place)
    return lax.while_loop(unfinished, segment, (empty, jnp.int32(0)))[0]


@dataclass
class _Task:
    """One lane's view of the shared arrays."""

    shared: path.Shared
    offset: Float[Array, " n"]
    lane: Lane
    method: path.Method
    family: Loss

    def __post_init__(self) -> None:
        shared, lane = self.shared, self.lane
        self.classes, self.features = len(lane.null.level), len(shared.lower)
        self.x = design.impute(shared.table.columns, lane.null.scaling.mean, self.method.missing)
        self.response = shared.y[lane.request.response]
        self.share = lane.train.weight / lane.train.weight.sum()
        self.y = self.family.targets(self.response[lane.train.position], self.share)
        self.is_intercept = self.spread(jnp.zeros(self.features, bool), True)
        slopes = path.make_terms(lane.null.scaling, lane.request, shared.lower, shared.upper)
        freedom = jnp.where(shared.frame.intercept, jnp.inf, 0)
        self.terms = Terms(*map(self.spread, slopes, jnp.array([0.0, 0.0, -freedom, freedom])))

    def spread(self, by_column: Array, intercept: Array | float) -> Float[Array, " coordinates"]:
        return jnp.tile(jnp.append(by_column, intercept), self.classes)

    def columns(self, chosen: Int[Array, " coordinates"], of: Rows) -> Float[Array, "coordinates rows"]:
        column = chosen % (self.features + 1)
        own = design.Scaling(*(rows(values, column) for values in self.lane.null.scaling))
        z = own.apply(design.take_rows(rows(self.x, column), of), False)
        return jnp.where((column == self.features)[:, None], 1, z)

    def scaled(self, stretch: Path) -> Path:
        return Path(stretch.l1 / self.lane.null.curvature, stretch.l2 / self.lane.null.curvature, stretch.count)

    def solve(
        self, chosen: Array, stretch: Path, exact: Array, start: Array, first: Array
    ) -> tuple[Likelihood, newton.Solution]:
        train, null, ridge = self.lane.train, self.lane.null, self.lane.request.ridge
        if ridge is not None:
            ridge = self.spread(ridge * null.scaling.inverse_scale**2 / null.curvature, 0)[chosen]
        problem = Likelihood(
            FAMILIES[self.family.name],
            self.columns(chosen, train),
            1.0 * (chosen // (self.features + 1) == jnp.arange(self.classes)[:, None]),
            self.y,
            self.offset[train.position] + null.level[:, None],
            self.share / null.curvature,
            null.total,
            ridge,
        )
        terms, is_intercept = self.terms.take(chosen), self.is_intercept[chosen]
        limits = Limits(self.shared.tol, self.shared.max_iter, exact)
        gram = None if ridge is None else self._gram(problem)
        return problem, newton.solve(
            problem, terms, is_intercept, self.scaled(stretch), limits, start[chosen], first, self.method, gram
        )

    def _gram(self, problem: Likelihood) -> Array | None:
        """Steps in the space of the rows invert no Hessian, and so have no use for it."""
        if self.method.solver == "dual_newton":
            return None
        return problem.hessian(problem.family.mean(jnp.zeros_like(problem.offset)))[0]

    def describe(
        self,
        chosen: Array,
        problem: Likelihood,
        stretch: Path,
        solution: newton.Solution,
        eta: Array,
        outside: Array | float,
    ) -> path.Points:
        """Certify, relax and score. A variant with no finite solution has an infinite mean deviance."""
        request, null, method = self.lane.request, self.lane.null, self.method
        terms, is_intercept = self.terms.take(chosen), self.is_intercept[chosen]
        gap = problem.gap(eta, solution.coef, terms, self.scaled(stretch), outside)
        gap = jnp.where(solution.diverged, jnp.nan, gap)
        coef, diverged = solution.coef[:, None], solution.diverged[:, None]
        if method.then == "relax":
            relaxed, relaxed_gap, escaped = self._relax(problem, terms, is_intercept, solution)
            gap = jnp.maximum(gap, jnp.where(escaped, 0, relaxed_gap))
            coef += request.shape[:, None] * (relaxed[:, None] - coef)
            diverged |= escaped[:, None] & (request.shape > 0)
        deviance = jnp.zeros(coef.shape[:2])  # only criteria need it, and they score no test rows
        loss = slopes = None
        if method.metric is None or request.test is None:
            eta = problem.offset + problem.effect(coef) if method.then else eta[:, None]
            deviance = 2 * problem.loss(eta) * null.curvature
        else:
            eta = null.level[:, None] + problem.effect(coef, self.columns(chosen, request.test))
            eta = jnp.moveaxis(eta, -2, -1) if problem.many else eta[..., 0, :] + self.offset[request.test.position]
            loss = method.metric(self.response[request.test.position], eta, request.test.weight)
        if method.keep:
            slopes = self._in_data_units(chosen, problem.member, coef)
        counted = solution.coef != 0
        if problem.many and problem.ridge is not None:
            # One class's coefficient of an unpenalised column is arbitrary, so all count, even if it is zero.
            counted |= (terms.l1_factor == 0) & (terms.lower < 0) & (terms.upper > 0)
        size = (counted & ~is_intercept).sum(axis=-1, dtype=jnp.int32)
        deviance = jnp.where(diverged, jnp.inf, deviance)
        zeros = jnp.zeros_like(deviance) if method.keep else None  # the intercepts are among the coefficients
        return path.Points(gap, solution.steps, size, deviance, loss, slopes, zeros)

    def _in_data_units(self, chosen: Array, member: Array, coef: Array) -> Array:
        own, is_intercept = self.lane.null.scaling, self.is_intercept[chosen]
        slopes = coef * self.spread(own.inverse_scale, 0)[chosen]
        origin = self.spread(own.center + self.shared.table.pivot, 0)[chosen]
        intercept = self.lane.null.level + jnp.inner(coef * is_intercept - slopes * origin, member)
        if self.classes > 1:
            intercept -= intercept.mean(axis=-1, keepdims=True)
        return jnp.where(is_intercept, intercept @ member, slopes)

    def _relax(
        self, problem: Likelihood, terms: Terms, is_intercept: Array, solution: newton.Solution
    ) -> tuple[Array, Array, Array]:
        """Each point refitted on its support under `ridge` alone: coefficients, gap, and whether it diverged."""
        ridge_only = Path(jnp.zeros(1), jnp.ones(1), jnp.int32(1))
        terms = terms._replace(l2_factor=jnp.zeros_like(terms.l2_factor))
        limits, gram = Limits(self.shared.tol, self.shared.max_iter, jnp.ones(1, bool)), self._gram(problem)

        def refit(point: Array, found: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            start = row(solution.coef, point)
            kept = (start != 0) | is_intercept
            own = terms._replace(lower=jnp.where(kept, terms.lower, 0), upper=jnp.where(kept, terms.upper, 0))
            end = newton.solve(problem, own, is_intercept, ridge_only, limits, start, jnp.int32(0), self.method, gram)
            gap = problem.gap(problem.offset + problem.effect(end.coef), end.coef, own, ridge_only, 0.0)
            return jax.tree.map(lambda old, new: with_row(old, point, new[0]), found, (end.coef, gap, end.diverged))

        start = (solution.coef, jnp.zeros(len(solution.coef)), solution.diverged)
        return lax.fori_loop(0, solution.reached, refit, start)
