"""Estimates of programs whose costs can be worked out on paper. It runs in the estimate's own environment."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from bench.estimate import stand_in, tally

N = 1024
ROWS = np.ones((N, N), np.float32)


@jax.jit
def product(a):
    return a @ a


@jax.jit
def halve_until_small(value):
    """Every third trip takes the branch, which has a loop of five trips."""

    def trip(state):
        count, value = state
        stirred = lax.cond(
            count % 3 == 0, lambda: lax.fori_loop(0, 5, lambda _, v: jnp.sin(v), value[1]), lambda: value[1]
        )
        return count + 1, (value[0] / 2, stirred)

    return lax.while_loop(lambda state: state[1][0] > 1, trip, (0, (value, jnp.arange(8.0) * value)))


@jax.jit
def slowest_lane(values):
    return jax.vmap(lambda v: lax.while_loop(lambda v: v > 1, lambda v: v / 2, v))(values)


def row_by_row(a):
    return lax.fori_loop(1, N, lambda i, a: a.at[i].set(jnp.cos(a[i - 1])), a)


def busy(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def host_work():
    busy(0.05)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(busy, [0.01] * 32))
        list(pool.map(busy, [0.03, 0.001]))


def in_turns():
    def task(_):
        with turn:
            busy(0.01)

    turn = threading.Condition()
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(task, range(16)))


def bytes_held():
    """What the card has in use beside a product, and after it."""
    card, result = jax.local_devices()[0], product(ROWS)
    beside = card.memory_stats()["bytes_in_use"]
    del result
    return beside - card.memory_stats()["bytes_in_use"]


def on_the_host():
    with jax.default_device(jax.local_devices(backend="cpu")[0]):
        return np.asarray(product(ROWS))


def main():
    stand_in.install()
    placed, results = jax.device_put(ROWS), {}
    in_place = jax.jit(row_by_row, donate_argnums=0).lower(placed).compile()
    gather, factor = jax.jit(lambda a, i: a[i]), jax.jit(lambda a: lax.linalg.cholesky(a, symmetrize_input=False))
    by_cublas = jax.jit(lambda a, b, c: c + a @ b, compiler_options={"xla_gpu_enable_triton_gemm": False})
    calls = {
        "cublas": lambda: by_cublas(*(np.ones((8, *shape), np.float32) for shape in [(64, 512), (512, 96), (64, 96)])),
        "product": lambda: product(placed),
        "transfers": lambda: [np.asarray(result) for result in [product(ROWS)] * 2],
        "branches": lambda: results.update(trips=int(halve_until_small(2.0**12)[0])),
        "lanes": lambda: results.update(lanes=np.asarray(slowest_lane(np.float32([2, 2**7, 8]))).tolist()),
        "in place": lambda: in_place(jax.device_put(ROWS)),
        "gather": lambda: gather(placed, np.arange(4)),
        "cholesky": lambda: factor(placed),
        "host": host_work,
        "turns": in_turns,
        "memory": lambda: results.update(freed=bytes_held()),
        "cpu program": on_the_host,
    }
    for name, call in calls.items():
        results[f"{name} figures"] = tally.estimate(call, call).figures()
    results["eager figures"] = tally.estimate(lambda: placed[:3] + 1, lambda: placed[:2] + 1).figures()
    print(json.dumps(results))


if __name__ == "__main__":
    main()
