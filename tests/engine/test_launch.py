import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import jaxlasso as jl
from jaxlasso.engine import programs, resident, threads
from jaxlasso.engine.launch import run
from jaxlasso.linear.indexing import gram_of
from jaxlasso.linear.solvers.inverse import inverse_root
from tests.linear.reference import simulate


def scaled(shared, lane):
    return shared * lane


@pytest.mark.parametrize("lockstep", [False, True])
@pytest.mark.parametrize("count", [1, 5, 67])
def test_lanes_come_back_in_order_in_float64(count, lockstep):
    lanes = np.arange(count) + 1e-12
    assert_array_equal(run(scaled, np.ones(2), lanes, device="cpu", lane_bytes=8, lockstep=lockstep)[:, 1], lanes)


def test_a_small_budget_makes_small_batches():
    with jl.settings(memory=5000, threads=2):
        sizes = run(scaled, np.ones(2), np.ones(11), device="cpu", lane_bytes=1000, finish=lambda out, _: len(out))
    assert sum(sizes) == 11
    assert max(sizes) == 2  # in each of two threads


def test_a_job_that_cannot_fit_is_refused_with_its_size():
    with jl.settings(memory=2**20), pytest.raises(jl.TooLargeError, match=r"needs 3\.05 MiB.*1\.00 MiB"):
        jl.Lasso().fit(np.ones((100, 2000)), np.ones(100))
    with pytest.raises(jl.TooLargeError, match="GiB"):
        jl.Lasso().fit(scipy.sparse.eye_array(10**6), np.ones(10**6))


def test_slightly_different_sizes_share_a_program():
    X, y = simulate(48, 24)
    expected = jl.Lasso(0.1).fit(X, y, np.arange(48) < 45).coef_
    before = set(resident._programs)
    assert_allclose(jl.Lasso(0.1).fit(X[:45], y[:45]).coef_, expected)
    jl.Lasso(0.2).fit(X[:43, :21], y[:43])
    assert set(resident._programs) == before


def test_importing_and_fitting_change_no_global_jax_setting():
    program = """
import sys, jaxlasso
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
jaxlasso.Ridge().fit([[1.0], [2.0]], [1.0, 2.0])
assert dict(jax.config.values) == before and jax.numpy.ones(1).dtype == "float32"
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_an_option_that_xla_does_not_know_is_left_out(monkeypatch):
    monkeypatch.setitem(programs._CPU_OPTIONS, "xla_cpu_since_removed", True)
    assert_array_equal(run(lambda shared, lane: lane + 1, (), np.arange(3), device="cpu", lane_bytes=8), [1, 2, 3])


def test_the_limit_on_blas_is_lifted_by_the_last_thread_to_leave():
    def counts():
        return [library["num_threads"] for library in threads._blas().select(user_api="blas").info()]

    before, first, second = counts(), threads.one_blas_thread(), threads.one_blas_thread()
    first.__enter__(), second.__enter__()
    first.__exit__(None, None, None)
    assert set(counts()) == {1}
    second.__exit__(None, None, None)
    assert counts() == before


@pytest.mark.parametrize("size", [40, 200, 400])
def test_matrices_taken_by_halves_equal_whole_ones(size):
    x = np.random.default_rng(0).standard_normal((size, 2 * size))

    def kernel(shared, x):
        return gram_of(x), gram_of(inverse_root(gram_of(x)))

    gram, inverse = run(kernel, (), x[None], device="cpu", lane_bytes=x.nbytes)
    assert_allclose(gram[0], x @ x.T, atol=1e-10)
    assert_allclose(inverse[0], np.linalg.inv(x @ x.T), atol=1e-13)
