"""The estimate's counts. They skip until `scripts/gpu --estimate` has made its environment."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from bench import gpu_page
from bench.estimate import budgets, page

ROOT = Path(__file__).parents[2]
VENV = Path(os.environ.get("JAXLASSO_ESTIMATE_VENV", ROOT / ".venv-estimate"))
N, MATRIX_BYTES = 1024, 4 * 1024**2
pytestmark = pytest.mark.xdist_group("estimate")


@pytest.fixture(scope="module")
def found():
    if not (VENV / "installed.txt").exists():
        pytest.skip("the estimate's environment has not been made")
    command = [VENV / "bin" / "python", "-m", "tests.gpu.known_programs"]
    environment = os.environ | {"XLA_FLAGS": "", "PYTHONPATH": ""}
    return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment, timeout=500))


def test_a_large_product_costs_its_arithmetic(found):
    figures = found["product figures"]
    assert figures["flops"] == pytest.approx(2 * N**3, rel=0.01)
    assert 2 * N**3 / 30e12 <= figures["kernel_seconds"] <= 2 * N**3 / 30e12 + 20e-6
    assert (figures["launches"], figures["host_reads"], figures["transfer_bytes"]) == (1, 0, 0)
    assert figures["compile_core_seconds"] > 0 and figures["new_seed_programs"] == 0


def test_a_product_in_cublas_costs_the_same_and_reads_each_operand(found):
    figures = found["cublas figures"]
    assert figures["flops"] == pytest.approx(2 * 8 * 64 * 512 * 96, rel=0.01)
    assert figures["bytes"] == pytest.approx(4 * 8 * (64 * 512 + 512 * 96 + 2 * 64 * 96), rel=0.2)


def test_an_array_is_fetched_once_however_often_it_is_read(found):
    figures = found["transfers figures"]
    assert (figures["host_reads"], figures["transfer_bytes"]) == (1, 2 * MATRIX_BYTES)
    parts = figures["kernel_seconds"] + 15e-6 + 2 * MATRIX_BYTES / 20e9 + figures["host_seconds"]
    assert figures["seconds"] == pytest.approx(parts)


def test_loops_and_branches_count_as_they_ran(found):
    """The host reads 13 tests of the loop, 12 choices of a branch, and the result. The inner loop needs no read."""
    figures = found["branches figures"]
    assert found["trips"] == 12
    assert figures["host_reads"] == 13 + 12 + 1
    sines = 4 * 5 * 8 * 10
    assert sines <= figures["flops"] < 1.5 * sines
    assert figures["kernel_seconds"] == pytest.approx(4e-6 * figures["kernels"])


def test_a_vmapped_loop_lasts_as_long_as_its_slowest_lane(found):
    assert found["lanes"] == [1, 1, 1]
    assert found["lanes figures"]["host_reads"] == 7 + 1 + 1


def test_slices_and_gathers_cost_what_they_touch(found):
    assert 2 * MATRIX_BYTES * (N - 1) / N <= found["in place figures"]["bytes"] < 6 * MATRIX_BYTES
    assert found["gather figures"]["bytes"] == pytest.approx(2 * 4 * 4 * N, rel=0.01)


def test_a_factorisation_waits_for_each_column(found):
    figures = found["cholesky figures"]
    assert figures["flops"] == pytest.approx(N**3 / 3, rel=0.05)
    assert N * 1e-6 < figures["kernel_seconds"] < 1.1 * N * 1e-6


def test_only_threaded_work_is_spread_over_the_cores(found):
    """32 equal tasks take two rounds, and two unequal ones take as long as the longer. Threads cost a little more."""
    figures = found["host figures"]
    assert figures["host_core_seconds"] >= 0.05 + 0.32 + 0.031
    assert 0.05 + 0.02 + 0.03 <= figures["host_seconds"] < figures["host_core_seconds"] - 0.25
    assert found["turns figures"]["host_seconds"] >= 0.16


def test_an_array_takes_the_cards_memory_until_it_is_dropped(found):
    assert found["freed"] == MATRIX_BYTES


def test_a_program_for_the_cpu_is_host_work(found):
    figures = found["cpu program figures"]
    assert (figures["kernels"], figures["transfer_bytes"]) == (0, 0)
    assert figures["host_seconds"] > 2 * N**3 / 1e12  # no core does a teraflop


def test_stray_operations_are_programs_too(found):
    figures = found["eager figures"]
    assert figures["launches"] == figures["new_seed_programs"] == 2


FIGURES = dict.fromkeys(["programs", "launches", "kernels", "host_reads", "bytes", "flops", "transfer_bytes"], 1000)
FIGURES |= dict.fromkeys(["kernel_seconds", "read_seconds", "transfer_seconds", "host_seconds"], 0.1)
FIGURES |= {"seconds": 0.4, "host_core_seconds": 1, "compile_core_seconds": 9, "new_seed_programs": 0}


def test_budgets_leave_room_for_rounding_but_none_for_a_new_program(tmp_path, monkeypatch):
    monkeypatch.setattr(budgets, "FILE", tmp_path / "budgets.json")
    budgets.set_from({"paths": FIGURES})
    budgets.set_from({"trees": FIGURES})
    assert budgets.overruns({"paths": FIGURES | {"kernels": 1200}, "trees": FIGURES}) == []
    assert budgets.overruns({"paths": FIGURES | {"kernels": 1300, "new_seed_programs": 1}}) == [
        "paths has 1 new seed programs, and a budget of 0.",
        "paths has 1,300 kernels, and a budget of 1,250.",
    ]


def test_the_docs_take_one_job_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_page, "PAGE", tmp_path / "gpu.md")
    gpu_page.PAGE.write_text("before\n<!-- estimate -->\n<!-- end of estimate -->\nafter\n")
    slower = FIGURES | {"seconds": 7.0}
    for name, figures in (("trees", FIGURES), ("paths", FIGURES), ("trees", slower)):
        page.update(name, figures)
    tables = page.tables({"paths": FIGURES, "trees": slower}, is_full=True)
    assert gpu_page.PAGE.read_text("utf-8") == f"before\n<!-- estimate -->\n{tables}<!-- end of estimate -->\nafter\n"
