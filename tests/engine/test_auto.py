"""`device="auto"` beside a GPU. The card is a pretence: a solve that is sent there is noted, and runs on the CPU."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxlasso as jl
from jaxlasso.core.data import Columns, Data
from jaxlasso.core.grid import Grid
from jaxlasso.core.work import Work
from jaxlasso.engine import devices

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((40, 6))
Y = X[:, 0] + RANDOM.standard_normal(40)
GRID = {"alpha": [0.3, 0.1]}


@pytest.fixture(autouse=True)
def beside_a_card(monkeypatch, pytestconfig):
    if pytestconfig.getoption("--device") == "cuda":
        pytest.skip("this run sends every solve to the card")
    host = devices.local_devices("cpu")
    monkeypatch.setattr(devices, "local_devices", lambda platform: host)


@pytest.fixture
def solves(monkeypatch):
    """The lanes and the device of each solve of a lasso. Every lane counts as a second's work."""
    seen, solve = [], jl.Lasso.solve

    def noted(model, data, lanes, *rest):
        seen.append((lanes.size, data.device))
        return solve(model, replace(data, device="cpu"), lanes, *rest)

    monkeypatch.setattr(jl.Lasso, "solve", noted)
    monkeypatch.setattr(jl.Lasso, "work", lambda model, data, grid: Work(1, 1.0))
    monkeypatch.setattr(jl.Lasso, "refits_with_folds", lambda model, data: False)
    return seen


def test_the_folds_go_to_the_card_and_the_refits_stay(solves):
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID)
    assert solves == [(36, "cuda"), (9, "cpu")]
    assert result.device == result.to_dict()["device"] == "cuda" and "on cuda" in str(result)


def test_a_few_lanes_stay_on_the_cpu_however_slow(solves):
    assert jl.tune(jl.Lasso(), X, Y, GRID).device == "cpu"
    jl.Lasso().fit(X, Y)
    assert solves == [(5, "cpu"), (1, "cpu"), (1, "cpu")]


def test_many_quick_lanes_stay_on_the_cpu():
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID)
    assert result.device == "cpu" and "on cpu" in str(result)


def test_a_named_device_is_obeyed_whatever_the_size(solves):
    assert jl.tune(jl.Lasso(), X, Y, GRID, device="cuda").device == "cuda"
    assert jl.nested_cv(jl.Lasso(), X, Y, GRID, device="cpu").device == "cpu"
    assert solves == [(5, "cuda"), (1, "cuda"), (36, "cpu"), (9, "cpu")]


def test_a_pipeline_solves_its_lone_lanes_on_the_cpu(solves):
    model = make_pipeline(StandardScaler(), jl.Lasso())
    assert jl.tune(model, X, Y, {"lasso__alpha": [0.1]}, cv=40).device == "cpu"
    assert set(solves) == {(1, "cpu")}


@pytest.mark.parametrize(
    "call",
    [
        lambda: jl.fit_grid(jl.Lasso(), X, Y, GRID, np.ones((32, 40))),
        lambda: jl.compare({"ridge": jl.Ridge(), "lasso": jl.Lasso()}, X, Y, cv=40),
        lambda: jl.permutation_test(jl.Lasso(), X, Y, GRID, permutations=2),
        lambda: jl.stability_selection(jl.Lasso(), X, Y, GRID, pairs=16),
    ],
)
def test_every_verb_says_that_it_used_the_card(solves, call):
    assert call().device == "cuda"
    assert "cuda" in [device for _, device in solves]


def test_what_is_derived_for_the_card_is_kept_apart_and_made_once():
    data = jl.tune(jl.Lasso(), X, Y, GRID)._found.data
    assert len(data.cache) > 1 and list(data.on_card().cache) == ["host"] and data.on_card().on_host is data.on_host
    assert data.on_card().cache is data.on_card().cache


TREES = {"reg_lambda": list(range(12)), "n_estimators": [250, 500]}


@pytest.mark.parametrize(
    ("model", "shape", "axes", "lanes", "expected"),
    [
        (jl.Lasso(), (200, 5000), {"alpha": list(range(100))}, 1000, "cuda"),
        (jl.Lasso(), (200, 5000), {"alpha": list(range(100))}, 36, "cpu"),
        (jl.Lasso(), (96, 8), {"alpha": list(range(100))}, 1000, "cpu"),
        (jl.BoostedTrees(), (223, 62), TREES, 5, "cuda"),
        (jl.BoostedTrees(), (223, 62), {"n_estimators": list(range(500))}, 5, "cpu"),
        (jl.BoostedTrees(), (40, 6), TREES, 5, "cpu"),
        (jl.SubgradientLasso(), (96, 8), {"lam": list(range(28))}, 41, "cpu"),
        (jl.SubgradientLasso(), (200, 200), {"lam": list(range(280))}, 41, "cuda"),
    ],
)
def test_the_choice_for_the_documented_jobs(model, shape, axes, lanes, expected):
    data = Data(np.empty(shape), np.empty((1, shape[0])), Columns(shape[1]))
    assert devices.choose("auto", model.work(data, Grid.product(axes, lanes)).times(lanes)) == expected
