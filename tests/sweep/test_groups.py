"""Pieces that share their launches, as they do on a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.engine import devices, meeting, steps
from jaxlasso.engine.paths import stacking
from jaxlasso.sweeps import local, pieces
from jaxlasso.sweeps.nested import NestedPlan
from jaxlasso.sweeps.spec import read_spec


def spec(seeds, n=30, p=300, model="lasso"):
    return {"data": {"design": "ar", "n": n, "p": p}, "models": model, "seeds": seeds}


def test_tables_in_one_batch_give_the_pieces_that_they_give_alone(tmp_path, monkeypatch):
    alone = jl.sweep(spec(5), tmp_path / "alone", device="cpu")
    stacked, solve = [], stacking._solve

    def noted(parts, size):
        sheet = solve(parts, size)
        stacked.append((len(parts), size))
        return sheet

    monkeypatch.setattr(stacking, "_solve", noted)
    monkeypatch.setattr(steps, "is_compiled", lambda platform: True)
    monkeypatch.setattr(local, "group_size", lambda *_: 3)
    monkeypatch.setattr(local, "attempt", lambda plan, number, device: pieces.attempt(plan, number, "cpu"))
    together = jl.sweep(spec(5), tmp_path / "together", device="cpu")
    assert {(3, 3), (2, 3)} <= set(stacked) and not together.failed
    assert together.devices == ["cpu"] and "fits on cpu" in str(together)
    pd.testing.assert_frame_equal(together.to_frame(), alone.to_frame(), rtol=1e-9)


@pytest.mark.parametrize(
    ("given", "device", "size"),
    [
        (spec(200, 200, 5000), "auto", 29),  # seven groups of about 1,000 lanes
        (spec(200, 200, 5000), "cpu", 1),
        (spec(4), "auto", 1),  # too small for a card
        (spec(4), "cuda", 4),
        (spec(200, model="boosted-trees"), "cuda", 1),
    ],
)
def test_only_paths_that_are_worth_a_card_go_in_groups(given, device, size, monkeypatch):
    for module in (devices, local):
        monkeypatch.setattr(module, "local_devices", lambda platform: ("a card",))
    assert local.group_size(NestedPlan(read_spec(given)), 0, device) == size


def attend_all(jobs):
    held = meeting.Meeting(len(jobs), len(jobs))

    def attend(member):
        with held.attended(member):
            return jobs[member]()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return [
            future.exception(60) or future.result() for future in [pool.submit(attend, k) for k in range(len(jobs))]
        ]


def test_jobs_share_like_work_in_their_own_order_and_one_that_fails_holds_up_no_other():
    last_is_waiting = threading.Event()

    def listed(parts, seats):
        return [(part, parts) for part in parts]

    def late():
        last_is_waiting.wait()
        return meeting.shared("sums", 0, listed), meeting.shared("sums", 10, listed)

    def early():
        last_is_waiting.set()
        return meeting.shared("sums", 3, listed)

    found = attend_all([late, lambda: 1 / 0, lambda: meeting.shared("other", 2, listed), early])
    assert isinstance(found.pop(1), ZeroDivisionError)
    assert found == [((0, [0, 3]), (10, [10])), (2, [2]), (3, [0, 3])]


def test_when_shared_work_fails_each_job_is_left_to_do_its_own():
    assert attend_all([lambda: meeting.shared("sums", 1, lambda parts, seats: 1 / 0)] * 2) == [None, None]
    assert meeting.shared("sums", 1, lambda parts, seats: parts) is None  # outside a meeting
