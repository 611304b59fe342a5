"""Screened tunings with tables as lanes. A device's form, compiled and vmapped, runs here on the CPU."""

import json
import threading
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import jaxlasso as jl
from bench import tuning_loop as loop
from jaxlasso.engine import devices, steps
from jaxlasso.engine.paths import stacking
from jaxlasso.engine.programs import Program
from jaxlasso.engine.threads import one_blas_thread
from jaxlasso.simulations import methods, plan
from jaxlasso.simulations.batch import Batch
from jaxlasso.simulations.conditions import conditions_of
from jaxlasso.simulations.fit import Kept
from jaxlasso.simulations.screened.group import Group
from jaxlasso.simulations.screened.sets import screened
from jaxlasso.simulations.screened.tunings import Once, Tunings
from jaxlasso.simulations.truth import Truth

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
N, P = 48, 90
DESIGN = jl.Design(n=N, coef=[3, -2, 2], noise=3)


@pytest.fixture
def as_on_a_device(monkeypatch):
    def switch():
        monkeypatch.setattr(steps, "is_compiled", lambda platform: True)

    with one_blas_thread():
        yield switch


def awkward(rng, p):
    """Tables of four kinds, of which the fast forms cannot rank the shifted ones."""
    X, y, coef, covariance = DESIGN(rng, p)
    X, kind = X.copy(), rng.integers(4)
    if kind == 1:
        X += 1e7
    elif kind == 2:
        X[:, 40:50] = X[:, :10]
    elif kind == 3:
        X[:, 10:20] = 0
    return X, y, coef, covariance


def study_rows(count, seed=0, **options):
    return jl.tuning_study(P, count, seed, **options).rows


def grouped(design, count):
    (condition,) = conditions_of(design, {"p": P}, 0)
    group = Group(steps.Steps("cpu"), count, N, P)
    assert all(group.add(Truth(condition, number)) for number in range(count))
    return group


def assert_same_rows(found, expected):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert one == other | {"emse": pytest.approx(other["emse"], rel=1e-7)} and one["converged"]


@pytest.mark.xdist_group("batched study")
@pytest.mark.parametrize(("design", "screen"), [(DESIGN, jl.ISIS()), (awkward, jl.ISIS()), (DESIGN, jl.SIS())])
def test_the_batched_kernels_give_the_rows_of_those_that_take_lanes_in_turn(design, screen, as_on_a_device):
    """Six replicates draw each kind of awkward table."""
    expected = study_rows(6, design=design, screen=screen)
    as_on_a_device()
    assert_same_rows(study_rows(6, design=design, screen=screen), expected)


@pytest.mark.xdist_group("batched study")
def test_on_a_device_a_new_seed_compiles_nothing_and_a_table_s_place_changes_no_bit(as_on_a_device, monkeypatch):
    as_on_a_device()
    first, compiles, kernels, compile = study_rows(7, design=DESIGN), [], set(), Program.compile

    rows = Batch.rows

    def noted(program, shared, lanes):
        kernels.add((program.kernel.__name__, program.lockstep, len(lanes)))
        return compile(program, shared, lanes)

    def listen(event, seconds, **_):
        compiles.append("backend_compile" in event)

    monkeypatch.setattr(Program, "compile", noted)
    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        monkeypatch.setattr(Batch, "rows", lambda own, *a: rows(replace(own, replicates=own.replicates[::-1]), *a))
        assert study_rows(5, design=DESIGN) == first[:5]
        assert len(study_rows(6, seed=1, design=DESIGN)) == 6
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not any(compiles) and kernels == {("pilot_round", True, 16 * 12), ("fit_table", True, 16)}


@pytest.mark.parametrize("screen", [jl.ISIS(), jl.SIS(5), jl.ANOVA(), jl.ISIS(4, "scad")], ids=repr)
def test_a_group_keeps_the_columns_of_an_ordinary_fit(screen):
    train = 1.0 * (np.arange(N) % 3 != np.arange(1, 4)[:, None])
    group = grouped(awkward, 9)
    for sample, kept, columns in zip(group.truths, *screened(screen, group, train), strict=True):
        for weight, own, gathered in zip(train, kept, columns, strict=True):
            model = jl.Ridge(screen=screen).fit(sample.X, sample.y, weight)
            assert own[own >= 0].tolist() == np.flatnonzero(model.coef_).tolist()
            assert np.array_equal(gathered[own >= 0], sample.X.T[own[own >= 0]])


def test_columns_that_float32_cannot_tell_apart_are_ranked_as_the_loop_does():
    def twins(rng, p):
        X, y, *truth = DESIGN(rng, p)
        X[:, p // 2 :] = X[:, : p // 2] + 1e-8 * X[:, p // 2 :]
        return X, y, *truth

    group = grouped(twins, 20)
    for sample, kept in zip(group.truths, screened(jl.SIS(7), group, np.ones((1, N)))[0], strict=True):
        assert kept[0, :7].tolist() == loop.sis(sample.X, sample.y, 7).tolist()


SCREENED = jl.AdaptiveElasticNet(screen=jl.SIS(6), gamma=2, standardize=False)
TUNINGS = {
    "folds": jl.Tuned(SCREENED, {"l2": [0, 0.3], "alpha_ratio": [1, 0.3, 0.1, 0.01]}, 3, random_state=4),
    "halves": jl.Tuned(SCREENED, {"l2": [0, 0.3], "alpha_ratio": [1, 0.3, 0.1, 0.01]}, jl.FiveByTwo(1)),
    "criterion": jl.Tuned(SCREENED, {"alpha_ratio": [1, 0.1, 0.01]}, rule="aic"),
    "once": jl.Tuned(jl.AdaptiveElasticNet(screen=Once(jl.SIS(6))), cv=2),
}


@pytest.mark.parametrize("has_copies", [False, True])
def test_any_screened_tuning_gives_the_fit_that_it_gives_alone(has_copies, monkeypatch):
    """Only tables whose rows repeat take the ordinary way, whose folds keep the copies together."""

    def design(rng):
        X, y, coef, _ = DESIGN(rng, P)
        rows = np.arange(N) // 2 if has_copies else np.arange(N)
        return X[rows] * np.linspace(1, 3, P), y[rows] + 10, coef

    alone, fit = [], methods.Method.fit
    monkeypatch.setattr(methods.Method, "fit", lambda *arguments: alone.append(1) or fit(*arguments))
    rows = jl.simulate(design, TUNINGS, 3).rows.to_pylist()
    assert len(alone) == 12 * has_copies
    for row in rows:
        X, y, _ = design(np.random.Generator(np.random.SFC64([0, 0, row["replicate"]])))
        model = clone(TUNINGS[row["method"]]).fit(X, y)
        assert row["best_index"] == model.best_index_ and json.loads(row["fit_params"]) == model.best_params_
        assert row["fit_columns"] == np.flatnonzero(model.coef_).tolist()
        assert [*row["fit_intercept"], *row["fit_coef"]] == pytest.approx(
            [model.intercept_, *model.coef_[row["fit_columns"]]]
        )


def test_a_table_with_a_missing_value_fails_alone():
    def design(rng):
        X, y, coef, _ = DESIGN(rng, P)
        X[0, 50] = np.nan if rng.bit_generator.seed_seq.entropy[2] == 1 else X[0, 50]
        return X, y, coef

    with pytest.warns(jl.JaxlassoWarning, match="1 of 3 rows.*\n.*replicate=1.*NaN"), jl.settings(threads=1):
        assert jl.simulate(design, {"a": TUNINGS["folds"]}, 3).to_frame()["emse"].isna().tolist() == [
            False,
            True,
            False,
        ]


@pytest.fixture
def capacities(as_on_a_device, monkeypatch):
    """Runs a simulation on a pretended device that holds so many tables, and gives the sizes that it tried."""

    def run(count, most=200):
        def fits(tunings, group):
            tried.append(group.capacity)
            if group.capacity > most:
                raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
            empty = Kept(np.zeros(0, int), np.zeros(0), [0.0], "gaussian", "{}", 0, True, "cpu")
            return [{0: empty}] * len(group.truths)

        tried = []
        monkeypatch.setattr(Tunings, "fits", fits)
        assert jl.simulate(DESIGN, {"a": TUNINGS["folds"]}, count, factors={"p": P}).computed == count * (most > 0)
        return tried

    as_on_a_device()
    return run


@pytest.mark.parametrize(
    ("count", "limits", "expected"),
    [
        (3, {}, [4]),
        (60, {}, [200]),
        (230, {}, [50, 200]),
        (40, {"batch_size": 70}, [16] * 3),
        (8, {"memory": 2**21}, [4] * 2),
    ],
)
def test_a_device_s_groups_come_in_a_few_sizes_within_the_limits(count, limits, expected, capacities):
    with jl.settings(**limits):
        assert sorted(capacities(count)) == expected


def test_a_group_that_runs_out_of_memory_is_done_again_in_smaller_ones(capacities):
    assert capacities(18, most=4) == [50, 16, *[4] * 5]
    with pytest.warns(jl.JaxlassoWarning, match="out of memory for a single replicate"):
        capacities(3, most=0)


def test_the_next_tables_are_drawn_while_the_device_works(as_on_a_device, monkeypatch):
    as_on_a_device()
    has_begun, waited = threading.Event(), []

    def design(rng, p):
        if p == 9 and threading.current_thread() is not threading.main_thread():
            has_begun.set()
        return DESIGN(rng, p)

    def fits(tunings, group):
        waited.append(has_begun.wait(60))
        raise ZeroDivisionError

    monkeypatch.setattr(Tunings, "fits", fits)
    with pytest.warns(jl.JaxlassoWarning, match="4 of 4 rows.*\n.*ZeroDivisionError"):
        jl.simulate(design, {"a": TUNINGS["folds"]}, 2, factors={"p": [8, 9]})
    assert waited == [True, True]


def test_a_design_that_changes_its_rows_is_refused():
    with pytest.raises(jl.InputError, match="same number of rows"):
        jl.tuning_study(P, 4, design=lambda rng, p: jl.Design(n=int(rng.integers(30, 90)))(rng, p))


@pytest.mark.parametrize(("replicates", "expected"), [(5, "cpu"), (200, "cuda")])
def test_beside_a_card_only_a_large_study_goes_there(replicates, expected, monkeypatch):
    host, platforms = devices.local_devices("cpu"), set()
    monkeypatch.setattr(devices, "local_devices", lambda platform: host)
    monkeypatch.setattr(plan.memory, "budget", lambda platform="cpu": 2**36)
    monkeypatch.setattr(Batch, "rows", lambda batch, capacity: platforms.add(batch.platform) or 1 / 0)
    with pytest.raises(jl.InputError, match="ZeroDivisionError"):
        jl.tuning_study(replicates=replicates)
    assert platforms == {expected}


def test_on_a_device_the_paths_of_all_replicates_go_down_as_one_batch(as_on_a_device, monkeypatch):
    def run():
        lasso = {"lasso": jl.Tuned(jl.Lasso(), {"alpha": [3, 2, 1.5, 1]}, "validation")}
        return jl.simulate(DESIGN, lasso, 3, factors={"p": 300, "snr": [1, 4]}).to_frame()

    expected, stacked, solve = run(), [], stacking._solve
    monkeypatch.setattr(stacking, "_solve", lambda parts, size: stacked.append(len(parts)) or solve(parts, size))
    as_on_a_device()
    pd.testing.assert_frame_equal(run(), expected, rtol=1e-7)
    assert stacked[0] == 3
