"""The command as a real process: killed, interrupted, and run twice at once."""

import json
import random
import signal
import subprocess
import sys
import time

import pandas as pd
import pytest

import jaxlasso as jl

# A test runner may have been started with Ctrl-C ignored, which its children would inherit.
MAIN = """
import signal
from jaxlasso.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""
PATIENCE = 600


@pytest.fixture
def start():
    started = []

    def start(*arguments):
        command = [sys.executable, "-c", MAIN, "sweep", *map(str, arguments)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def pieces(out):
    """A piece that was written again would be a new file."""
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in out.glob("pieces/*/*.parquet")}


def wait_for(process, out, count):
    deadline = time.monotonic() + PATIENCE
    while len(pieces(out)) < count:
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_killed_at_random_moments_it_gives_the_uninterrupted_table(start, spec_file, tmp_path):
    spec, out, rng, saved = spec_file(seeds=120), tmp_path / "out", random.Random(0), {}
    for _ in range(3):
        process = start(spec, "--out", out)
        wait_for(process, out, len(saved) + rng.randint(1, 10))
        time.sleep(rng.uniform(0, 0.02))
        process.send_signal(signal.SIGSTOP)
        with pytest.raises(jl.InputError, match="Another sweep is running"):
            jl.sweep(spec, out)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        assert saved.items() < pieces(out).items()
        saved = pieces(out)
    resumed = jl.sweep(spec, out)
    assert resumed.computed == 120 - len(saved) and saved.items() < pieces(out).items()
    expected = jl.sweep(spec, tmp_path / "whole").to_frame()
    pd.testing.assert_frame_equal(resumed.to_frame(), expected, check_exact=True)


def test_ctrl_c_does_not_wait_for_the_piece_in_flight(start, spec_file, tmp_path):
    spec, out = spec_file(seeds=1), tmp_path / "out"
    endless = '{model = "subgradient", set = {max_iter = 2_000_000_000, tol = 0}}'
    spec.write_text(spec.read_text().replace("0.01]}}]", f"0.01]}}}}, {endless}]"))
    process = start(spec, "--out", out)
    wait_for(process, out, 1)
    time.sleep(2)
    process.send_signal(signal.SIGINT)
    _, errors = process.communicate(timeout=PATIENCE / 4)
    assert process.returncode == 130 and "Traceback" not in errors
    assert "the same command resumes" in errors and list(pieces(out)) == ["0.parquet"]


def test_workers_give_the_same_table_and_a_failed_piece_sets_the_exit_status(start, spec_file, tmp_path):
    spec = spec_file(seeds=3)
    spec.write_text(spec.read_text().replace("outer = 3", "outer = [3, 99]"))
    process = start(spec, "--out", tmp_path / "out", "--workers", 2, "--json")
    with pytest.warns(jl.JaxlassoWarning):
        expected = jl.sweep(spec, tmp_path / "alone").to_frame()
    printed, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1 and "3 of 6 pieces failed" in errors and "Traceback" not in errors
    found = json.loads(printed)
    assert (found["pieces"], found["failed"], found["failures"][0]["outer"]) == (6, 3, "99")
    pd.testing.assert_frame_equal(pd.read_parquet(found["table"]), expected, rtol=1e-9)
