"""Long work says how far it is, in a terminal and in a log. The clock is the tests' own."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import jaxlasso as jl
from jaxlasso.engine import progress
from jaxlasso.engine.progress import track


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, "time", clock)
    return clock


def work(clock, count, seconds, *description):
    for _ in track(range(count), count, *description):
        clock.now += seconds


def test_a_short_run_leaves_nothing_in_a_log(clock, capsys):
    work(clock, 9, 1)
    with jl.settings(progress=False):
        work(clock, 9, 100)
    assert capsys.readouterr() == ("", "")


def test_a_log_gets_occasional_lines_with_the_time_left(clock, capsys):
    work(clock, 8, 5)
    assert capsys.readouterr().err.splitlines() == [
        "Fitting: 25%, about 0:00:30 left",
        "Fitting: 50%, about 0:00:20 left",
        "Fitting: 75%, about 0:00:10 left",
    ]
    work(clock, 10_000, 60)  # a week
    assert 20 < len(capsys.readouterr().err.splitlines()) < 200


def test_a_loop_inside_another_adds_to_its_progress(clock, capsys):
    for _ in track(range(2), 2, "Permuting"):
        work(clock, 4, 0)  # too short to count
        work(clock, 4, 10)
    lines = capsys.readouterr().err.splitlines()
    assert [line.partition("%")[0] for line in lines] == [f"Permuting: {100 * k // 8}" for k in range(1, 8)]
    assert lines[2].endswith("about 0:00:50 left")


def test_a_loop_that_failed_does_not_hold_on_to_the_next(clock, capsys):
    with pytest.raises(TypeError):
        work(clock, 2, None, "Failing")
    work(clock, 2, 20)
    assert capsys.readouterr().err == "Fitting: 50%\n"


def test_a_terminal_gets_a_bar_and_no_lines(clock, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    work(clock, 5, 20)
    assert "━" in stream.getvalue()
    assert "Fitting: 80%, about 0:00:20 left" in stream.getvalue()
    assert "Fitting: 40%, about 0:01:00 left\n" not in stream.getvalue()


def test_the_verbs_report_their_progress_and_several_responses_their_device(monkeypatch, capsys):
    for name in ("_QUIET_SECONDS", "_LOG_SECONDS", "_LOG_SHARE"):
        monkeypatch.setattr(progress, name, 0)
    X, Y = np.split(np.random.default_rng(0).normal(size=(30, 6)), [4], axis=1)
    tests = jl.permutation_test(jl.Ridge(), X, Y, permutations=3, outer=3, inner=2)
    lines = capsys.readouterr().err.splitlines()
    assert lines
    assert all(line.startswith("Permutation test: ") for line in lines)
    assert str(tests).startswith("2 responses, on cpu\n")
