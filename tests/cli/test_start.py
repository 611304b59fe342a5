"""The command as a process: light help and usage errors, the compile cache, and any terminal encoding."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from jaxlasso.cli.app import app

SCRIPT = """
import atexit, sys
heavy = {"jax", "numpy", "pandas", "sklearn", "scipy", "matplotlib", "pyarrow"}
atexit.register(lambda: print("imported:", sorted(heavy & sys.modules.keys())))
from jaxlasso.cli import main
main()
"""


def start(line, folder, **environment):
    command = [sys.executable, "-c", SCRIPT, *line.split()]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("line", "status", "text"),
    [
        ("--help", 0, "predict"),
        ("cv --help", 0, "Reading the file:"),
        ("cv a.csv", 2, "--target"),
        ("cv a.csv --target y --model forest", 2, "'forest' is not one of lasso"),
        ("cv a.csv --target y --grid alpha=1:0:5", 2, "FIRST:LAST:COUNT"),
        ("cv a.csv --target y --outer loo --repeats 2", 2, "--repeats"),
        ("fit a.csv --target y --out m --rule best", 2, "--rule"),
        ("study tuning --p many", 2, "--p"),
    ],
)
def test_help_and_usage_errors_import_nothing_heavy(tmp_path, line, status, text):
    done = start(line, tmp_path)
    assert done.returncode == status
    assert text in done.stdout + done.stderr
    assert "imported: []" in done.stdout
    assert "Traceback" not in done.stderr


def test_a_real_run_fills_the_cache_and_prints_to_an_ascii_terminal(lab, tmp_path):
    cache = tmp_path / "cache"
    line = "fit lab.csv --target y --model subgradient --out m.jlm"
    done = start(line, tmp_path, JAXLASSO_CACHE=str(cache), PYTHONIOENCODING="ascii")
    assert done.returncode == 0, done.stderr
    assert r"Z\xfcrich" in done.stdout
    assert any(path.is_file() for path in cache.rglob("*"))


@pytest.mark.parametrize(
    ("line", "status", "text"), [("--version", 0, "jaxlasso"), ("cv a.csv --target y", 1, "a.csv")]
)
def test_the_exit_does_not_wait_for_work_in_the_background(tmp_path, line, status, text):
    program = """
import threading
from jaxlasso.cli import main
from jaxlasso.engine import background
begun, never = threading.Event(), threading.Event()
background.start(lambda: (begun.set(), never.wait()))
begun.wait()
main()
"""
    command, buffered = [sys.executable, "-c", program, *line.split()], os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, cwd=tmp_path, env=buffered, capture_output=True, text=True, timeout=120)
    assert done.returncode == status and text in done.stdout + done.stderr


def test_the_manual_names_every_option():
    def options(command):
        yield from (name for parameter in command.params for name in parameter.opts if name.startswith("--"))
        for name, inner in getattr(command, "commands", {}).items():
            yield from options(inner) if name != "sweep" else ()

    manual = (Path(__file__).parents[2] / "docs" / "command.md").read_text("utf-8")
    assert set(options(typer.main.get_command(app))) <= set(re.findall(r"--[a-z-]+", manual))
