"""Programs that compile on several threads, and ahead of their launch."""

import subprocess
import sys
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from jaxlasso.engine import resident
from jaxlasso.engine.devices import numerics
from jaxlasso.engine.programs import Program

PATIENCE = 60  # seconds; only a failing test waits for them


@pytest.fixture(autouse=True)
def no_programs(monkeypatch):
    monkeypatch.setattr(resident, "_programs", OrderedDict())


def test_different_programs_are_made_at_once_and_each_only_once():
    both, made = threading.Barrier(2, timeout=PATIENCE), []

    def ask(key):
        def make():
            made.append(key)
            both.wait()
            return key.upper()

        return resident.find_or_make(key, make)

    with ThreadPoolExecutor(6) as pool:
        assert "".join(pool.map(ask, "aaabbb")) == "AAABBB"
    assert sorted(made) == ["a", "b"]


def test_a_prepared_program_is_traced_once_on_another_thread_in_float64():
    begun, returned, threads = threading.Event(), threading.Event(), []

    def kernel(shared, lane):
        threads.append(threading.current_thread())
        begun.set()
        assert returned.wait(PATIENCE)
        return shared + lane

    program = Program(kernel, (), "cpu", lockstep=True)
    program.prepare(jax.ShapeDtypeStruct((), np.float64), jax.ShapeDtypeStruct((2,), np.float64))
    assert begun.wait(PATIENCE)
    returned.set()
    shared, lanes = np.array(1.0), np.array([1e-12, 2e-12])
    with numerics("cpu"):
        np.testing.assert_array_equal(program.compile(shared, lanes)(shared, lanes, np.int32(2)), shared + lanes)
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_failure_to_prepare_shows_at_the_launch():
    begun = threading.Event()

    def kernel(shared, lane):
        begun.set()
        raise ValueError("no such kernel")

    program = Program(kernel, (), "cpu", lockstep=True)
    program.prepare((), np.zeros(2))
    assert begun.wait(PATIENCE)
    with pytest.raises(ValueError, match="no such kernel"):
        program.compile((), np.zeros(2))


UNUSED = """
import sys, threading, jax.numpy as jnp, numpy as np, jaxlasso as jl
from jaxlasso.engine.programs import Program
begun = threading.Event()

def kernel(shared, lane):
    print("traced")
    begun.set()
    threading.main_thread().join()
    return jnp.sort(jnp.sin(lane))

with jl.settings(threads=1):
    for width in range(2, 20):
        Program(kernel, (), "cpu", lockstep=True).prepare((), np.zeros((2, width)))
begun.wait()
sys.exit(7)
"""


def test_the_exit_is_clean_and_drops_the_programs_that_have_not_begun():
    done = subprocess.run([sys.executable, "-c", UNUSED], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (7, "traced\n", "")
