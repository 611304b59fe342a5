import jax
import jax.numpy as jnp
import numpy as np

from jaxlasso.core.lockstep import most_of_lanes, while_any_lane


def halvings(value):
    def halve(state):
        value, count, trips = state
        return value // 2, count + (value > 0), trips + 1

    return while_any_lane(lambda state: state[0] > 0, halve, (value, 0, 0))[1:]


def test_a_lone_lane_stops_when_it_is_done():
    assert [int(v) for v in halvings(jnp.int32(5))] == [3, 3]


def test_a_batch_runs_as_long_as_its_slowest_lane_and_selects_nothing():
    values = np.array([[0, 1, 5], [100, 2, 3]], np.int32)
    batched = jax.vmap(jax.vmap(halvings))
    counts, trips = batched(values)
    assert counts.tolist() == [[int(v).bit_length() for v in row] for row in values]
    assert (trips == 7).all()
    loop = next(step for step in jax.make_jaxpr(batched)(values).eqns if step.primitive.name == "while")
    assert loop.params["cond_jaxpr"].out_avals[0].shape == ()


def test_a_conditional_on_all_lanes_stays_a_conditional():
    def doubled_if_any(value):
        return jax.lax.cond(most_of_lanes(value > 1), lambda: 2 * value, lambda: value)

    assert jax.vmap(doubled_if_any)(jnp.array([0, 1])).tolist() == [0, 1]
    assert jax.vmap(doubled_if_any)(jnp.array([1, 2])).tolist() == [2, 4]
    assert " cond[" in str(jax.make_jaxpr(jax.vmap(doubled_if_any))(jnp.array([1, 2])))
