"""Paths as a GPU runs them: compiled steps, padded batches and every solver in lockstep, beside the CPU's own form.

Run as a script, this file is the process that stands in for the GPU.
"""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxlasso as jl
from jaxlasso.engine import launch, steps
from jaxlasso.engine.programs import Program
from jaxlasso.linear.program import SOLVERS
from tests.linear.reference import simulate

pytestmark = pytest.mark.xdist_group("card form")
WIDE = 32, 400
CASES = {  # the model, its table, and a solver that it must use
    "lasso": (jl.Lasso(), WIDE, "homotopy"),
    "tall lasso": (jl.Lasso(), (1200, 128), "homotopy"),
    "elastic net": (jl.ElasticNet(), (60, 30), "splitting"),
    "relaxed, with gaps and bounds": (jl.Lasso(missing="mean", lower=0, relax=0.5), WIDE, "active_set"),
    "relaxed": (jl.Lasso(relax=0.5), WIDE, "homotopy"),
    "reweighted": (jl.MCP(), WIDE, "active_set"),
    "reweighted classes": (jl.LogisticNet(l1_ratio=1, penalty="mcp"), (60, 8), "active_set"),
    "nearly ridge": (jl.ElasticNet(l1_ratio=0.01), WIDE, "dual_newton"),
    "ridge": (jl.ElasticNet(l1_ratio=0), WIDE, "spectral"),
    "coordinate descent": (jl.Lasso(solver="cd"), (60, 8), "cd"),
    "three classes": (jl.LogisticNet(l1_ratio=1, penalty_factor={0: 0}), WIDE, "active_set"),
    "three classes, split": (jl.LogisticNet(), (90, 400), "splitting"),
    "three classes, ridge": (jl.LogisticNet(l1_ratio=0), (32, 60), "splitting"),
}


def tuned(name):
    """The folds differ much in size, so that lanes finish in different rounds."""
    model, shape, _ = CASES[name]
    X, y = simulate(*shape)
    if model.missing == "mean":
        X[::7, ::5] = np.nan
    y = np.argsort(np.argsort(y)) * 3 // len(y) if hasattr(model, "predict_proba") else y / y.std()
    rows = np.random.default_rng(0).permutation(len(y))
    folds = [np.split(np.roll(rows, 5 * k), [int(share * len(y))]) for k, share in enumerate([0.5, 0.7, 0.85])]
    tuning = jl.tune(model, X, y, {"alpha": np.geomspace(0.5, 0.05, 40)}, cv=folds)
    assert tuning.converged.all()
    return tuning.loss, tuning.model.coef_


@pytest.fixture(scope="module")
def on_card(tmp_path_factory):
    file = tmp_path_factory.mktemp("card") / "found.pickle"
    spare = {"JAX_PLATFORMS": "cpu", "PJRT_NPROC": "8"}  # threads that LAPACK needs on a CPU under vmap
    command = [sys.executable, "-m", "tests.linear.test_card_form", file]
    subprocess.run(command, cwd=Path(__file__).parents[2], env=os.environ | spare, check=True, timeout=900)
    return pickle.loads(file.read_bytes())


@pytest.mark.parametrize("name", CASES)
def test_the_cards_form_equals_the_hosts(on_card, name):
    (loss, coef), solvers, _ = on_card[name]
    expected_loss, expected_coef = tuned(name)
    assert CASES[name][2] in solvers
    assert_allclose(loss, expected_loss, rtol=2e-5)
    assert_allclose(coef, expected_coef, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_the_cards_form_repeats_bit_for_bit(on_card, name):
    first, _, second = on_card[name]
    for one, other in zip(first, second, strict=True):
        assert_array_equal(one, other)


def test_the_cases_cover_every_solver():
    assert {solver for _, _, solver in CASES.values()} == set(SOLVERS)


def tune_all(file):
    found, solvers = {}, set()

    def in_lockstep(kernel, static, *fields):
        solvers.add(dict(static).get("solver", "homotopy"))
        return Program(kernel, static, *fields)._replace(lockstep=True)

    launch.Program, steps.is_compiled, steps._LANE_COUNTS = in_lockstep, lambda platform: True, (4,)
    for name in CASES:
        solvers.clear()
        found[name] = tuned(name), set(solvers), tuned(name)
    Path(file).write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    tune_all(sys.argv[1])
