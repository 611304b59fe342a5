"""Control flow that stays cheap when a kernel for one lane is vmapped over a batch.

Under `vmap`, a `while_loop` whose lanes may disagree selects between its old and new carry, all of it, on every trip,
and a `cond` runs both of its sides. Given one predicate for the whole batch, they do neither. The price is that a body
also runs for lanes that did not ask for it, and must be harmless there. For a lone lane nothing changes.

Any loop in a batch runs its body for the lanes that have stopped too. So a loop inside it must be told that such a lane
is idle, or the whole batch waits for work that is thrown away.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

State = TypeVar("State")


@jax.custom_batching.custom_vmap
def most_of_lanes(value: Array) -> Array:
    """`value` itself for a lone lane. In a batch it is the greatest of all lanes' values, which for flags is `any`."""
    return value


@most_of_lanes.def_vmap
def _over_the_batch(size: int, is_mapped: list[bool], values: Array) -> tuple[Array, bool]:
    return most_of_lanes(values.max(axis=0) if is_mapped[0] else values), False  # an outer batch reduces it again


def while_any_lane(is_going: Callable[[State], Array], body: Callable[[State], State], state: State) -> State:
    """Repeat `body` until no lane is going. It must not change the result of a lane that has stopped."""
    return lax.while_loop(lambda now: most_of_lanes(is_going(now)), body, state)


@jax.custom_batching.custom_vmap
def unless_in_a_batch(is_going: Array) -> Array:
    """True throughout a batch, so that a short loop runs to its limit: a device then never waits for the host."""
    return is_going


@unless_in_a_batch.def_vmap
def _always(size: int, is_mapped: list[bool], is_going: Array) -> tuple[Array, bool]:
    return jnp.bool_(True), False


def once_if(is_due: Array, change: Callable[[State], State], state: State) -> State:
    """`change(state)` if it is due, and otherwise `state`.

    It is a loop of one trip or none. Unlike a `cond`, that copies nothing, and is skipped by a batch with no lane due.
    """
    return lax.while_loop(lambda now: now[0], lambda now: (jnp.bool_(False), change(now[1])), (is_due, state))[1]


@jax.custom_batching.custom_vmap
def with_common_row(array: Array, index: Array, value: Array) -> Array:
    """`array` with `value` at an index that a batch's lanes usually share. A plain update would become a scatter."""
    return lax.dynamic_update_index_in_dim(array, value, index, 0, allow_negative_indices=False)


@with_common_row.def_vmap
def _in_all_lanes(size: int, is_mapped: list[bool], array: Array, index: Array, value: Array) -> tuple[Array, bool]:
    array, value = (
        own if mapped else lax.broadcast(own, [size]) for own, mapped in ((array, is_mapped[0]), (value, is_mapped[2]))
    )
    if is_mapped[1]:
        return jax.vmap(with_common_row.fun)(array, index, value), True
    return lax.dynamic_update_index_in_dim(array, value, index, 1, allow_negative_indices=False), True
