"""Several devices, and a device's memory. Run as a script, this file is the process with several devices."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

import jaxlasso as jl
from jaxlasso.engine import devices, launch, memory
from jaxlasso.engine.programs import Program
from tests.contract.models import CASES, ROWS

# A case of the contract for each kernel.
KERNELS = {
    "lasso": "jaxlasso.linear.program",
    "lasso-working-set": "jaxlasso.linear.program",
    "subgradient": "jaxlasso.linear.subgradient",
    "ridge": "jaxlasso.linear.ridge",
    "adaptive-isis": "jaxlasso.linear.adaptive",
    "mcp-sis": "jaxlasso.linear.program",  # its screen takes all lanes in one block
    "trees": "jaxlasso.trees.boosting",
}
RUNS = [*((name, True) for name in KERNELS), ("subgradient", False)]
DEVICES, LANES = 3, 7  # the lanes do not divide evenly
MIB = 2**20


def fit(name, device):
    """Row sets of very different sizes, so that lanes in lockstep finish at different times."""
    case = CASES[name]
    X, y = case.data()
    weight = np.random.default_rng(0).random((LANES, ROWS)) < np.linspace(0.4, 0.95, LANES)[:, None]
    fits = jl.fit_grid(case.make(), X, y, case.grid, 1.0 * weight, device=device)
    return fits.predict(X), fits.converged


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    """The number of devices is fixed when JAX starts, so these fits need a process of their own."""
    file = tmp_path_factory.mktemp("sharded") / "fits.pickle"
    forced = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(DEVICES)}
    forced["PJRT_NPROC"] = str(4 * DEVICES)  # spare threads, which LAPACK needs on a CPU under vmap
    command = [sys.executable, "-m", "tests.engine.test_devices", file]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | forced, check=True, timeout=900)
    return pickle.loads(file.read_bytes())


@pytest.mark.xdist_group("sharded")
@pytest.mark.parametrize(("name", "lockstep"), RUNS)
def test_sharded_lanes_equal_unsharded_ones(sharded, name, lockstep):
    """In lockstep under vmap, as on CUDA; and in turn, as on CPU devices, where lockstep can deadlock."""
    (predictions, converged), programs = sharded[name, lockstep]
    assert (KERNELS[name], DEVICES, lockstep) in programs
    expected, expected_converged = fit(name, "auto")
    np.testing.assert_allclose(predictions, expected, rtol=1e-7, atol=1e-7)
    np.testing.assert_array_equal(converged, expected_converged)


def scaled(shared, lane):
    return shared * lane


def run_scaled(count, device="cpu", lane_bytes=MIB, **options):
    lanes = np.arange(float(count))
    return launch.run(scaled, np.array(2.0), lanes, device=device, lane_bytes=lane_bytes, **options)


@pytest.fixture
def card(monkeypatch):
    """A GPU's stand-in, which computes on the host. It has `free` bytes, and fails past `holds` lanes."""
    card = SimpleNamespace(free=2**40, holds=10**9, launches=[], error="RESOURCE_EXHAUSTED: Out of memory")
    card.raises = jax.errors.JaxRuntimeError
    card.memory_stats = lambda: {"bytes_limit": card.free + 5 * MIB, "bytes_in_use": 5 * MIB}
    host, compile = devices.local_devices("cpu")[:1], Program.compile

    def failing(program, shared, batch):
        assert program.platform == "cuda" and program.lockstep

        def call(*arguments):
            card.launches.append(len(batch))
            if len(batch) > card.holds:
                raise card.raises(card.error)
            return compile(program._replace(platform="cpu"), shared, batch)(*arguments)

        return call

    monkeypatch.setattr(devices, "local_devices", lambda platform: host)
    monkeypatch.setattr(launch, "local_devices", lambda platform: host)
    monkeypatch.setattr(memory, "local_devices", lambda platform: (card,))
    monkeypatch.setattr(Program, "compile", failing)
    return card


def test_a_card_with_room_takes_thousands_of_lanes_in_one_launch(card):
    np.testing.assert_array_equal(run_scaled(4096, "auto"), 2 * np.arange(4096))
    assert card.launches == [4096]


def test_batches_take_half_of_the_free_memory(card):
    card.free = 201 * MIB
    np.testing.assert_array_equal(run_scaled(250, "cuda"), 2 * np.arange(250))
    assert card.launches == [100, 100, 100]


def test_the_fullest_card_sets_the_budget(monkeypatch):
    stats = [{"bytes_limit": 1000, "bytes_in_use": used} for used in (100, 600)]
    monkeypatch.setattr(memory, "local_devices", lambda _: [SimpleNamespace(memory_stats=s.copy) for s in stats])
    assert memory.budget("cuda") == 200


def test_a_lane_larger_than_the_card_is_refused_before_any_launch(card):
    card.free = 100 * MIB
    with pytest.raises(jl.TooLargeError, match="A single fit needs 200"):
        run_scaled(3, "cuda", 200 * MIB)
    assert not card.launches


@pytest.mark.parametrize("raises", [jax.errors.JaxRuntimeError, ValueError, MemoryError])
@pytest.mark.parametrize("count", [11, 100])
def test_a_batch_is_halved_until_it_fits(card, count, raises):
    card.holds, card.raises = 4, raises
    parts = run_scaled(count, "cuda", finish=lambda values, lanes: (values, lanes))
    np.testing.assert_array_equal(np.concatenate([values for values, _ in parts]), 2 * np.arange(count))
    assert all(np.array_equal(values, 2 * np.arange(count)[lanes]) for values, lanes in parts)
    assert card.launches[:2] == [count, -(-count // 2)]


def test_a_size_that_ran_out_of_memory_is_not_tried_again(card):
    """On a card, each such failure takes seconds."""
    card.free, card.holds = 201 * MIB, 30
    np.testing.assert_array_equal(run_scaled(250, "cuda"), 2 * np.arange(250))
    assert card.launches == [100, 50, *[25] * 10]


def test_running_out_of_memory_on_one_lane_is_a_clear_error(card):
    card.holds = 0
    with pytest.raises(jl.TooLargeError, match="ran out of memory"):
        run_scaled(4, "cuda")
    assert card.launches == [4, 2, 1]


@pytest.mark.parametrize("raises", [jax.errors.JaxRuntimeError, ValueError])
def test_other_errors_of_the_device_are_not_retried(card, raises):
    card.holds, card.raises, card.error = 0, raises, "INTERNAL: the device is lost"
    with pytest.raises(raises, match="the device is lost"):
        run_scaled(4, "cuda")
    assert card.launches == [4]


def test_cuda_without_a_card_is_refused_and_auto_takes_the_cpu(monkeypatch):
    real = devices.local_devices
    monkeypatch.setattr(devices, "local_devices", lambda platform: real(platform) if platform == "cpu" else ())
    X, y = CASES["lasso"].data()
    with pytest.raises(jl.InputError, match="finds no CUDA device"):
        jl.nested_cv(jl.Lasso(), X, y, device="cuda")
    with pytest.raises(jl.InputError, match="auto, cpu or cuda"):
        jl.nested_cv(jl.Lasso(), X, y, device="gpu0")
    assert devices.resolve("auto") == "cpu"


def fit_all(file):
    found, programs, compile = {}, set(), Program.compile

    def recorded(program, *arguments):
        programs.add((program.kernel.__module__, program.devices, program.lockstep))
        return compile(program, *arguments)

    def in_lockstep(*fields):
        return Program(*fields)._replace(lockstep=True)

    Program.compile = recorded
    for name, lockstep in RUNS:
        launch.Program = in_lockstep if lockstep else Program
        found[name, lockstep] = fit(name, "cpu"), set(programs)
        programs.clear()
    Path(file).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    fit_all(sys.argv[1])
