"""How `scripts/gpu` goes on after a step that is impossible, slow or wrong."""

import math
import sys
import time

import pytest

from bench import gpu, gpu_steps
from bench.gpu_jobs import JOBS, SMALL
from bench.measure import Measurement

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="steps run in process groups")


def test_steps_go_on_after_one_that_cannot_run_or_fails(capsys):
    schedule = gpu.Schedule(seconds=2000)
    assert schedule.run("first", "no_such_package", math.sqrt, 4) is None
    assert schedule.run("second", None, math.sqrt, -1) is None
    assert schedule.run("third", "numpy", math.sqrt, 9) == 3
    assert schedule.failed == ["second"]
    assert "first: skipped, as no_such_package is not installed" in capsys.readouterr().out


def test_a_step_is_stopped_at_its_share_of_the_time(capsys):
    schedule = gpu.Schedule(seconds=4, start=math.inf)
    assert schedule.run("slow", None, time.sleep, 1000) is None
    schedule.start = -math.inf
    assert schedule.run("late", None, math.sqrt, 4) is None
    assert [line.partition(";")[0] for line in capsys.readouterr().out.splitlines()] == [
        "slow: stopped after 1 s",
        "late: skipped, as the time is up",
    ]


@pytest.mark.parametrize(
    ("on_card", "failed"),
    [
        ({}, []),
        ({"scores": [1.0, 2.1, math.inf]}, ["enet on cpu"]),
        ({"scores": [1.0, math.nan, math.inf]}, ["enet on cpu"]),
        ({"repeats": False}, ["enet on cuda"]),
        ({"ran_on": "cpu"}, ["enet on cuda"]),
    ],
)
def test_a_card_must_be_used_and_repeat_itself_and_agree_with_the_cpu(monkeypatch, on_card, failed):
    def measured(schedule, title, needs, function, name, is_small, device):
        figures = {"scores": [1.0, 2.0, math.inf], "repeats": True, "ran_on": "cuda", "device_peak": 0}
        return Measurement(2, 1, 2**20, figures if device == "cpu" else figures | on_card)

    monkeypatch.setattr(gpu.Schedule, "run", measured)
    gpu.run(["enet"], "cuda", False, schedule := gpu.Schedule(seconds=1))
    assert schedule.failed == failed


@pytest.mark.parametrize("name", ["paths", "study", "sweep", "grid"])
def test_each_kind_of_result_gives_scores_to_compare(monkeypatch, name):
    monkeypatch.setattr(gpu_steps, "SMALL", SMALL._replace(share=0.01, path_table=(40, 8)))
    call, check = gpu_steps.job(name, True, "cpu")
    call()
    figures = check(call())
    assert figures["repeats"] and figures["ran_on"] == "cpu", JOBS[name].title
    assert min(figures["scores"]) > 0
