"""Subgradient descent on RSS + lam · Σ|b|, for a row set and a block of grid points.

The points lie on the last axis, so one step of all of them is a few vector operations.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxlasso.core.data import Rows
from jaxlasso.core.fits import Status
from jaxlasso.core.metrics import Metric
from jaxlasso.linear import design, optimizers
from jaxlasso.linear.indexing import transposed

if TYPE_CHECKING:
    from optax import GradientTransformation, OptState

SAFE_SHARE = 0.9  # of the stability bound: the step when none is given
# The step when none is given, for an optimiser such as Adam that ignores the gradient's size. It is in sd(y), for
# independent columns: a hundred steps cover the largest likely slope, and the rest of the default 1000 settle it.
_STRIDE = 0.01
_GROWTH = 10  # a fit whose objective ends this many times higher than it began has diverged
_HOPELESS = 1e30  # a squared step this many times the problem's own scale will never come back
_SQUARINGS = 32  # the eigenvalue's relative error is then under about 2^-32, however close the next one is
_STEPS_PER_CHECK = 50
_MOVING, _STOPPED = 1.0, 0.0  # floats, so that they share vector registers with b
_UNROLLED = 16  # up to this many columns, a product written as a sum fuses with the rest of the step


class Shared(NamedTuple):
    table: design.Table
    y: Float[Array, "responses n"]
    frame: design.Frame
    max_iter: Array


class Lane(NamedTuple):
    train: Rows
    test: Rows | None
    response: Array
    step: Float[Array, " points"]  # NaN stands for a safe share of the bound
    lam: Float[Array, " points"]
    decay: Float[Array, " points"] | None
    tol: Float[Array, " points"]  # in sd(y), on the length of a plain step at the safe share of the bound
    shortest: Float[Array, " points"] | None  # if given, plain descent stops on its own step's length instead
    start: Float[Array, "coefficients #points"] | None  # the intercept first; None is the intercept-only fit
    columns: Int[Array, " features"] | None = None  # those that a screen kept, padded with -1


class Descent(NamedTuple):
    status: Array
    steps: Array
    bound: Array
    loss: Float[Array, " points"] | None
    coef: Float[Array, "points features"] | None
    intercept: Float[Array, " points"] | None
    fill: Float[Array, " features"] | None
    objective: Float[Array, "points recorded"] | None = None  # from the start on; the last value repeats


class _State(NamedTuple):
    steps: Array
    b: Float[Array, "coefficients points"]
    before: Float[Array, "coefficients points"]
    optimizer: Any
    phase: Float[Array, " points"]
    history: Float[Array, "recorded points"] | None  # the objective before each step


def recorded_steps(max_iter: int) -> int:
    """The `record` that holds the start and so many steps."""
    return _STEPS_PER_CHECK * (max_iter // _STEPS_PER_CHECK + 1)


def descend(
    shared: Shared, lane: Lane, *, optimizer: Any, metric: Metric | None, keep: bool, missing: bool, record: int = 0
) -> Descent:
    """`optimizer` is None for plain descent, an Optax optimiser, a function from a step schedule to one, or its name.

    `record` is how many values of the objective to keep for each point: 0, or `recorded_steps`.
    """
    if isinstance(optimizer, str):
        optimizer = optimizers.named(optimizer)
    if lane.columns is not None:
        shared = shared._replace(table=shared.table.take(lane.columns))
    m = lane.train.weight.sum()
    share = lane.train.weight / m
    x = design.take_rows(shared.table.columns, lane.train)
    z, own = design.standardised(x, share, shared.table.pivot, shared.frame, missing)
    y, level = design.centred_response(shared.y[lane.response, lane.train.position], share, shared.frame)
    # The intercept's column is orthogonal to the others, so it descends by itself towards `level`.
    rows = jnp.sqrt(m) * jnp.concatenate([jnp.sqrt(share)[None] * shared.frame.intercept, z])
    y = jnp.sqrt(m) * y
    slope, smaller_gram = _rss_gradient(rows, y)
    bound = design.reciprocal(_largest_eigenvalue(smaller_gram))
    safe, variance = SAFE_SHARE * bound, y @ y / m
    step = jnp.where(jnp.isnan(lane.step), safe, lane.step)
    is_slope = (jnp.arange(len(rows)) > 0)[:, None]
    lam = lane.lam * jnp.concatenate([jnp.zeros(1), own.unit])[:, None]
    start = jnp.zeros(lam.shape)
    if lane.start is not None:
        usable = jnp.concatenate([shared.frame.intercept[None], own.inverse_scale > 0])[:, None]
        start += usable * jnp.where(is_slope, lane.start, lane.start - level)
    longest = _HOPELESS * (variance + (start**2 + (step * lam) ** 2).sum(axis=0) + (optimizer is not None))
    # A step may be short because it was told to be. Only a short subgradient shows that the optimum is near.
    flat = variance * (lane.tol * design.reciprocal(safe)) ** 2
    last_step = step if lane.decay is None else step / (1 + lane.decay * (shared.max_iter - 1))
    shortest = flat * last_step**2 if lane.shortest is None else lane.shortest**2

    def gradient(b: Array) -> Array:
        smooth = slope(b)
        if optimizer is not None:  # Adam would blow the rounding in the intercept's gradient up into whole steps
            smooth = jnp.where(is_slope, smooth, 2 * m * shared.frame.intercept * b)
        return smooth + jnp.where(b > 0, lam, jnp.where(b < 0, -lam, 0))

    def is_steep(b: Array) -> Array:
        return _squared_length(gradient(b)) > flat

    def is_far(b: Array, squared_step: Array) -> Array:
        """A plain step is a known multiple of the subgradient, which then need not be measured again."""
        return squared_step > shortest if optimizer is None else is_steep(b)

    stepper = _per_point(optimizer, step, lane.decay)
    if callable(optimizer):
        stride = jnp.where(jnp.isnan(lane.step), _STRIDE * jnp.sqrt(m * bound), step)
        unit = jnp.where(jnp.isnan(lane.step) & (variance > 0), jnp.sqrt(variance), 1)
        stepper = _rescaled(_per_point(optimizer, stride, lane.decay), unit, step * design.reciprocal(stride))

    def objective(b: Array) -> Array:
        return y @ y + ((slope(b) / 2 - (rows @ y)[:, None]) * b + lam * jnp.abs(b)).sum(axis=0)

    end = _iterate(gradient, start, stepper, is_far, longest, shared.max_iter, objective, record)
    steps, b = end.steps, end.b
    # Around zero, each coefficient swings by step · lam without ever diverging.
    grew = ~(objective(b) <= _GROWTH * (objective(start) + step * (lam**2).sum(axis=0)))
    grew &= (optimizer is not None) | (step >= bound)  # under the bound, plain descent only ever oscillates
    unstable = (optimizer is None) & (bound > 0) & (last_step >= bound)
    status = jnp.select([grew | unstable, is_steep(b)], [Status.DIVERGED, Status.UNFINISHED], Status.CONVERGED)
    # Where lam zeroes every slope, the default step would leave swings around zero that can dwarf y itself.
    is_null = jnp.isnan(lane.step) & (2 * jnp.abs(rows @ y)[:, None] <= lam)[1:].all(axis=0)
    b, status = jnp.where(is_null, 0, b), jnp.where(is_null, Status.CONVERGED, status)
    history = None
    if end.history is not None:
        history = jnp.where((jnp.arange(record) < steps)[:, None] & ~is_null, end.history, objective(b)).T
    steps = jnp.minimum(steps, shared.max_iter)
    coef, level = b[1:].T, b[0] + level
    loss = None
    if metric is not None and lane.test is not None:
        eta = level[:, None] + coef @ own.apply(design.take_rows(shared.table.columns, lane.test), missing)
        loss = metric(shared.y[lane.response, lane.test.position], eta, lane.test.weight)
    if not keep:
        return Descent(status.astype(jnp.int8), steps, bound, loss, None, None, None)
    coef, intercept = design.in_data_units(coef, level, own, shared.table.pivot)
    return Descent(status.astype(jnp.int8), steps, bound, loss, coef, intercept, own.mean + shared.table.pivot, history)


def _rss_gradient(rows: Array, y: Array) -> tuple[Callable[[Array], Array], Array]:
    """b ↦ 2 Zᵀ(Zb − y) in its cheaper form, and the smaller of ZᵀZ and ZZᵀ."""
    coefficients, count = rows.shape
    if coefficients > max(count, _UNROLLED):
        by_row = transposed(rows)
        return lambda b: rows @ (2 * (by_row @ b - y[:, None])), by_row @ rows
    gram = rows @ rows.T
    twice, cross = 2 * gram, 2 * (rows @ y)[:, None]
    if coefficients > _UNROLLED:
        return lambda b: twice @ b - cross, gram
    return lambda b: sum((twice[:, j, None] * b[j] for j in range(coefficients)), -cross), gram


def _largest_eigenvalue(gram: Float[Array, "k k"]) -> Array:
    """By repeated squaring. A batched LAPACK call waits on XLA's own threads, and two at once can deadlock."""

    def square(_: Array, power: Array) -> Array:
        power = power * design.reciprocal(jnp.trace(power))
        return power @ power

    power = lax.fori_loop(0, _SQUARINGS, square, gram)
    return (power * gram).sum() * design.reciprocal(jnp.trace(power))


def _per_point(optimizer: Any, step: Array, decay: Array | None) -> Any:
    """The optimiser with a state of its own for each point."""
    import optax

    def schedule(step: Array, decay: Array | None) -> Any:
        return lambda t: step if decay is None else step / (1 + decay * t)

    if optimizer is None:
        return optax.sgd(schedule(step, decay))  # elementwise, so points need no separating

    def build(step: Array, decay: Array | None) -> Any:
        return optimizer(schedule(step, decay)) if callable(optimizer) else optimizer

    init = jax.vmap(lambda b, *own: build(*own).init(b), -1, -1)
    update = jax.vmap(lambda g, state, b, *own: build(*own).update(g, state, b), -1, -1)
    return optax.GradientTransformation(
        lambda b: init(b, step, decay), lambda g, state, params=None: update(g, state, params, step, decay)
    )


def _rescaled(optimizer: GradientTransformation, unit: Array, gain: Array) -> GradientTransformation:
    """The optimiser on b / `unit`, with gradients times `gain`. To a linear one, that only multiplies the step."""
    import optax

    def update(gradient: Array, state: OptState, b: Array) -> tuple[Array, OptState]:
        move, state = optimizer.update(gradient * (gain / unit), state, b / unit)
        return move * unit, state

    return optax.GradientTransformation(lambda b: optimizer.init(b / unit), update)


def _squared_length(vectors: Float[Array, "coefficients points"]) -> Float[Array, " points"]:
    if len(vectors) > _UNROLLED:
        return (vectors * vectors).sum(axis=0)
    return sum((row * row for row in vectors[1:]), vectors[0] * vectors[0])


def _iterate(
    gradient: Callable[[Array], Array],
    start: Array,
    optimizer: GradientTransformation,
    is_far: Callable[[Array, Array], Array],
    longest: Array,
    max_iter: Array,
    objective: Callable[[Array], Array],
    record: int,
) -> _State:
    """Step each point while it `is_far`, given b and its last step's squared length, and that is under `longest`."""

    def judged(state: _State) -> _State:
        # Judging the last step from b, as the next begins, keeps XLA from computing each update twice.
        length = _squared_length(state.b - state.before)
        going = is_far(state.b, length) & ((length <= longest) | (state.steps == 0)) & (state.steps < max_iter)
        return state._replace(phase=jnp.where(going, state.phase, _STOPPED))

    def one_step(_: Array, state: _State) -> _State:
        phase = judged(state).phase
        update, optimizer_state = optimizer.update(gradient(state.b), state.optimizer, state.b)
        b = jnp.where(phase == _MOVING, state.b + update, state.b)
        return _State(state.steps + 1, b, state.b, optimizer_state, phase, state.history)

    def some_steps(state: _State) -> _State:
        if (history := state.history) is None:
            return lax.fori_loop(0, _STEPS_PER_CHECK, one_step, state, unroll=2)
        end, values = lax.scan(
            lambda own, _: (one_step(_, own), objective(own.b)), state._replace(history=None), length=_STEPS_PER_CHECK
        )
        return end._replace(history=lax.dynamic_update_slice_in_dim(history, values, state.steps, axis=0))

    history = jnp.zeros((record, len(longest))) if record else None
    return lax.while_loop(
        lambda state: (state.phase == _MOVING).any(),
        lambda state: judged(some_steps(state)),
        _State(jnp.int32(0), start, start + jnp.inf, optimizer.init(start), jnp.full(longest.shape, _MOVING), history),
    )
