"""A real Dask cluster on loopback, and how workers share a machine's cards."""

import os

import psutil
import pytest

import jaxlasso as jl
from jaxlasso.studies.sweep.run import run_plan
from tests.sweep.toy import Toy

dask = pytest.importorskip("dask")
workers = pytest.importorskip("jaxlasso.studies.sweep.workers")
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
