"""A real Dask cluster on loopback, and how workers share a machine's cards."""

import os
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

import jaxlasso as jl
from jaxlasso.engine import memory
from jaxlasso.sweeps.folder import Folder
from jaxlasso.sweeps.run import run_plan
from tests.sweep.toy import Limits, Toy

dask = pytest.importorskip("dask")
workers = pytest.importorskip("jaxlasso.sweeps.workers")
on_cluster = pytest.mark.xdist_group("cluster")


@pytest.fixture(scope="module")
def client():
    # A worker takes seconds to restart, so Dask gives up on a piece at the second death, not the fourth.
    with dask.config.set({"distributed.scheduler.allowed-failures": 1}), workers.started(2, "cpu") as client:
        yield client


@on_cluster
def test_the_cluster_listens_on_loopback_only(client):
    ours = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [socket for process in ours for socket in process.net_connections()]
    assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@on_cluster
def test_a_killed_worker_costs_only_its_pieces_and_data_reaches_each_worker_once(client, tmp_path):
    toy = Toy(tmp_path, (4, 10), seconds=0.02, kills_once=(17,))
    result = run_plan(toy, tmp_path / "out", client=client.scheduler.address)
    assert result.failed == 0 and result.to_frame()["value"].tolist() == toy.values()
    calls, arrivals = toy.noted("calls"), toy.noted("arrivals")
    assert calls[17] == 2 and calls.total() <= 40 + 4  # four pieces are in flight
    assert set(arrivals.values()) == {1} and len(arrivals) in (2, 3) and os.getpid() not in arrivals
    assert not any(client.run(lambda dask_worker: [n for n in dask_worker.plugins if "jaxlasso" in n]).values())
    assert set(client.run(os.getenv, "XLA_PYTHON_CLIENT_PREALLOCATE").values()) != {None}


@on_cluster
def test_a_piece_that_kills_every_worker_is_recorded_alone(client, tmp_path):
    result = run_plan(Toy(tmp_path, (1, 4), kills=(1,), raises=(3,)), tmp_path / "out", client=client)
    errors = {failure["repeat"]: failure["error"] for failure in result.failures}
    assert errors.keys() == {1, 3} and "died" in errors[1] and "by request" in errors[3]
    resumed = run_plan(toy := Toy(tmp_path, (1, 4)), tmp_path / "out")
    assert resumed.computed == 2 and resumed.to_frame()["value"].tolist() == toy.values()


def test_when_every_worker_has_died_the_sweep_stops_and_can_resume(tmp_path):
    """Nothing restarts this cluster's only worker."""
    patience = {"distributed.scheduler.no-workers-timeout": "1s"}
    with workers.started(1, "cpu") as client, dask.config.set(patience):
        client.cluster.workers[0].close_gracefully()
        with pytest.raises(jl.InputError, match=r"Every Dask worker has died.* none joined in 1 s.*pieces are kept"):
            run_plan(Toy(tmp_path, (1, 8), kills=(5,)), tmp_path / "out", client=client)
    resumed = run_plan(toy := Toy(tmp_path, (1, 8)), tmp_path / "out")
    assert 3 <= resumed.computed < 8 and resumed.to_frame()["value"].tolist() == toy.values()


def test_workers_that_die_as_they_start_are_a_clear_error(tmp_path):
    (tmp_path / "unguarded.py").write_text(
        "import jaxlasso\njaxlasso.sweep({'data': {'design': 'ar', 'p': 7}, 'models': 'ridge'}, 'out', workers=1)"
    )
    done = subprocess.run([sys.executable, "unguarded.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "InputError: The Dask workers died as they started" in done.stderr and '"__main__"' in done.stderr


def test_a_lost_scheduler_stops_the_sweep(tmp_path, monkeypatch):
    def write_and_close(*arguments):
        write(*arguments)
        with suppress(OSError):
            own.cluster.sync(own.cluster.scheduler.close)

    write = Folder.write
    monkeypatch.setattr(Folder, "write", write_and_close)
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        workers.started(1, "cpu") as own,
        pytest.raises(jl.InputError, match="Lost the Dask scheduler"),
    ):
        run_plan(Toy(tmp_path, (1, 8)), tmp_path / "out", client=own.scheduler.address)


@pytest.mark.parametrize(("chosen", "budget"), [(None, 2**23), (2**30, 2**29)])
def test_workers_divide_the_callers_memory_and_cores(tmp_path, monkeypatch, chosen, budget):
    """The caller has 32 MiB free, of which a job may take half."""
    monkeypatch.setattr(memory.cgroups, "free_memory", lambda: 2**25)
    with jl.settings(threads=6, memory=chosen):
        table = run_plan(Limits(tmp_path, (1, 2)), tmp_path / "out", workers=2, device="cpu").to_frame()
    assert table[["budget", "threads"]].to_numpy().tolist() == [[budget, 3]] * 2


def test_on_a_running_cluster_a_piece_keeps_to_its_workers_memory(tmp_path):
    def limit(dask_worker):
        dask_worker.memory_manager.memory_limit = 2**25

    with workers.started(1, "cpu") as client:
        client.run(limit)
        table = run_plan(Limits(tmp_path, (1, 1)), tmp_path / "out", client=client).to_frame()
    assert table[["budget", "threads"]].to_numpy().tolist() == [[2**24, 1]]


@pytest.mark.parametrize(
    ("count", "cards", "shares"),
    [
        (2, ["4", "6"], [0.75, 0.75]),
        (1, ["4,6"], [0.75]),
        (5, ["4", "6", "4", "6", "4"], [0.25, 0.375, 0.25, 0.375, 0.25]),
    ],
)
def test_workers_divide_the_cards_and_their_memory(monkeypatch, count, cards, shares):
    monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "4,6"})
    found = workers.environments(count, "auto")
    assert [own["CUDA_VISIBLE_DEVICES"] for own in found] == cards
    assert [float(own["XLA_CLIENT_MEM_FRACTION"]) for own in found] == shares


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "integer, 1 or more"),
        ({"workers": 2, "client": "tcp://127.0.0.1:1"}, "not both"),
        ({"client": 2}, "must be a Dask Client"),
    ],
)
def test_a_wrong_cluster_is_refused(tmp_path, options, message):
    with pytest.raises(jl.InputError, match=message):
        run_plan(Toy(tmp_path), tmp_path / "out", **options)


def test_starting_workers_leaves_the_environment_as_it_was():
    before = dict(os.environ)
    with workers.started(1, "cpu") as client:
        assert client.submit(os.getenv, "MALLOC_TRIM_THRESHOLD_").result() == before.get("MALLOC_TRIM_THRESHOLD_")
    assert dict(os.environ) == before
