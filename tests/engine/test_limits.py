"""What the system allows a process: memory, cores and memory maps."""

import gc
import os
import subprocess
import sys
import threading
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import jaxlasso as jl
from jaxlasso.engine import cache, cgroups, launch, memory, resident
from jaxlasso.engine.programs import Program
from jaxlasso.engine.threads import thread_count

GIB = 2**30
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="the limit is Linux's")
V1, V2 = "cgroup cgroup rw,{}", "cgroup2 cgroup2 rw"
# Each has 4 GiB with 3 in use, of which 1 is cached files, and a quota of 2.5 cores.
MEMORY_1 = {
    "memory.limit_in_bytes": 4 * GIB,
    "memory.usage_in_bytes": 3 * GIB,
    "memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB // 2}\ntotal_active_file {GIB // 2}",
}
CPU_1 = {"cpu.cfs_quota_us": 250000, "cpu.cfs_period_us": 100000}
BOTH_2 = {
    "memory.max": 4 * GIB,
    "memory.high": "max",
    "memory.current": 3 * GIB,
    "memory.stat": f"anon {2 * GIB}\ninactive_file {GIB // 2}\nactive_file {GIB // 2}",
    "cpu.max": "250000 100000",
}
NONE_1 = {"memory.limit_in_bytes": 2**63 - 4096, "cpu.cfs_quota_us": -1, "cpu.cfs_period_us": 100000}
NONE_2 = {"memory.max": "max", "memory.current": GIB, "cpu.max": "max 100000"}
# The process's groups; each mount's root, folder and kind; and the files of each group.
SYSTEMS = {
    "container, version 2": ("0::/", [("/", "all", V2)], {"all": BOTH_2}),
    "container, version 1": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n1:cpuset:/\n0::/",
        [("/docker/abc", "memory", V1.format("memory")), ("/docker/abc", "cpu", V1.format("cpu,cpuacct"))],
        {"memory": MEMORY_1, "cpu": CPU_1},
    ),
    "Slurm, version 2": (
        "0::/slurm/job_7/step_0/task_0",
        [("/", "all", V2)],
        {
            "all/slurm": BOTH_2 | {"memory.max": 50 * GIB, "cpu.max": "1600000 100000"},
            "all/slurm/job_7": BOTH_2,
            "all/slurm/job_7/step_0/task_0": NONE_2,
            "all/slurm/job_8": BOTH_2 | {"memory.max": 3 * GIB, "cpu.max": "100000 100000"},
        },
    ),
    "Slurm, version 1": (
        "4:memory:/slurm/job_7/step_0\n2:cpu:/job_7\n0::/user",
        [("/", "memory", V1.format("memory")), ("/", "cpu", V1.format("cpu")), ("/", "unified", V2)],
        {"memory": NONE_1, "memory/slurm/job_7": MEMORY_1, "memory/slurm/job_7/step_0": NONE_1, "cpu/job_7": CPU_1},
    ),
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine with 64 cores and 100 GiB free. The function lays out its control groups."""

    def lay_out(own, mounts, groups):
        (tmp_path / "cgroup").write_text(own + "\n")
        lines = [f"36 27 0:32 {root} {tmp_path / folder} rw shared:4 - {kind}\n" for root, folder, kind in mounts]
        (tmp_path / "mountinfo").write_text("".join(["20 1 8:1 / / rw - ext4 /dev/sda1 rw\n", *lines]))
        for group, files in groups.items():
            (tmp_path / group).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (tmp_path / group / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    for name in ("_groups", "cores"):
        monkeypatch.setattr(cgroups, name, getattr(cgroups, name).__wrapped__)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=100 * GIB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return lay_out


@pytest.mark.parametrize("system", SYSTEMS)
def test_a_control_groups_limits_set_the_budget_and_the_threads(host, system):
    host(*SYSTEMS[system])
    assert (memory.budget(), thread_count()) == (GIB, 3)
    with pytest.raises(jl.TooLargeError, match=r"needs 2\.0 GiB, and the memory budget is 1\.0 GiB"):
        memory.require(2 * GIB, "A table")


def test_with_no_limit_the_host_sets_them(host):
    assert (memory.budget(), thread_count()) == (50 * GIB, 64)
    host("0::/job", [("/", "all", V2)], {"all/job": NONE_2})
    assert (memory.budget(), thread_count()) == (50 * GIB, 64)
    host("4:memory:/\n2:cpu:/", [("/", "one", V1.format("memory,cpu"))], {"one": NONE_1})
    assert (memory.budget(), thread_count()) == (50 * GIB, 64)


OUT_OF_MEMORY = """
import resource, jax.numpy as jnp, numpy as np, psutil, jaxlasso as jl
from jaxlasso.engine.launch import run

def kernel(shared, lane):
    return jnp.full(2**24, lane)  # 128 MiB

def launch(shared, count):
    def finish(outputs, lanes):
        return outputs[:, 0].tolist()
    try:
        with jl.settings(threads=1, memory=2**40):
            print(run(kernel, shared, np.arange(float(count)), device="cpu", lane_bytes=2**22, finish=finish))
    except jl.TooLargeError as error:
        print(error)

def allow(mib):
    most = psutil.Process().memory_info().vms + mib * 2**20
    resource.setrlimit(resource.RLIMIT_AS, (most, resource.getrlimit(resource.RLIMIT_AS)[1]))

unaligned = np.zeros(2**28 + 1, np.uint8)[1:]  # which JAX has to copy
for batch_size in (1, 2, 4, 4):
    with jl.settings(batch_size=batch_size):
        launch((), 4)
allow(448)
launch((), 4)
allow(64)
launch((), 4)
launch(unaligned, 4)
"""


@on_linux
def test_a_warm_program_that_runs_out_of_memory_takes_smaller_batches_or_is_too_large():
    # With one arena, glibc takes no address space for each new thread's own.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1"}
    done = subprocess.run([sys.executable, "-c", OUT_OF_MEMORY], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    *_, roomy, tight, too_tight, data = done.stdout.splitlines()
    assert roomy == "[[0.0, 1.0, 2.0, 3.0]]"
    assert tight in ("[[0.0, 1.0], [2.0, 3.0]]", "[[0.0, 1.0], [2.0], [3.0]]")  # JAX frees outputs in its own time
    assert "ran out of memory for a single fit" in too_tight
    assert "ran out of memory for the data" in data


def test_a_lane_with_no_room_beside_other_threads_runs_alone(monkeypatch):
    def compiled(shared, batch, count):
        if threading.current_thread() is not threading.main_thread() and 5 in batch:
            raise ValueError("RESOURCE_EXHAUSTED: Out of memory allocating 8 bytes.")
        return 2 * batch

    monkeypatch.setattr(Program, "compile", lambda *_: compiled)
    with jl.settings(threads=2):
        assert launch.run(None, (), np.arange(8), device="cpu", lane_bytes=8).tolist() == list(range(0, 16, 2))


def count_maps():
    return len(Path("/proc/self/maps").read_bytes().splitlines())


@on_linux
@pytest.mark.parametrize("from_disk", [False, True])
def test_programs_are_evicted_and_their_memory_maps_freed(tmp_path, monkeypatch, from_disk):
    """The limit is lowered until half of it leaves room for two programs more than the first."""

    def fit(width):
        X = np.random.default_rng(0).standard_normal((40, width))
        return jl.Lasso(0.1).fit(X, X[:, 0], device="cpu").coef_

    monkeypatch.setattr(cache, "_folder", None)
    monkeypatch.setenv("JAXLASSO_CACHE", str(tmp_path / "cache") if from_disk else "off")
    monkeypatch.setattr(resident, "_programs", OrderedDict())
    monkeypatch.setattr(resident, "_LEAST", 1)
    widths = [8, 16, 24, 32, 48, 64, 80]
    expected, *_ = map(fit, widths if from_disk else widths[:1])
    resident._programs.clear()
    gc.collect()
    before = count_maps()
    fit(8)
    each, (first,) = count_maps() - before, resident._programs
    assert each > 20
    (tmp_path / "limit").write_text(f"{2 * (before + 5 * each // 2)}\n")
    monkeypatch.setattr(resident, "_MAP_LIMIT", tmp_path / "limit")
    for width in widths:
        fit(width)
        assert count_maps() < before + 4.5 * each
    assert len(resident._programs) > 1 and first not in resident._programs
    np.testing.assert_array_equal(fit(8), expected)


def test_the_program_used_longest_ago_goes_first(monkeypatch):
    monkeypatch.setattr(resident, "_programs", OrderedDict())
    monkeypatch.setattr(resident, "_MOST", 3)
    for key in "abcad":
        assert resident.find_or_make(key, key.upper) == key.upper()
    assert list(resident._programs) == ["c", "a", "d"]
