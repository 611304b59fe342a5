"""A spec's pieces are the nested CVs that it names, and its mistakes are refused before any work."""

import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.engine import devices
from jaxlasso.io.recipe import MODELS
from jaxlasso.sweeps.nested import NestedPlan
from jaxlasso.sweeps.spec import read_spec

ALPHAS = {"alpha": [1, 0.1, 0.01]}
RIDGE = {"model": "ridge", "grid": ALPHAS}
DESIGN = {"design": "ar", "n": 48, "p": 7, "coef": [2, -1], "noise": 1}
SMALL = {"data": DESIGN, "models": RIDGE, "splits": {"outer": 3, "inner": 2}}


def draw(seed):
    return jl.Design(n=48, coef=[2, -1], noise=1)(np.random.default_rng(seed), 7)


def test_the_table_is_that_of_a_plain_loop(spec_file, tmp_path):
    file, grids = spec_file().with_name("table.csv"), [ALPHAS, {"alpha": [30, 3, 0.3]}]
    spec = {
        "data": [{"file": file, "target": "y"}, DESIGN],
        "models": [{"model": "Ridge", "grid": grids}, {"model": "ridge", "grid": ALPHAS, "rule": "1se"}],
        "splits": [{"outer": [3, "3x2"], "inner": 2}],
        "seeds": [5, 2],
    }
    result = jl.sweep(spec, tmp_path / "out")
    assert (result.pieces, result.fits) == (24, 12 * (3 + 6) * (2 * 3 + 1))
    values = np.loadtxt(file, delimiter=",", skiprows=1)
    pieces = result.to_frame().groupby(["data", "model", "grid", "outer", "seed"])
    assert len(pieces) == 24
    for (data, model, grid, outer, seed), rows in pieces:
        X, y = (values[:, 1:], values[:, 0]) if data == "table" else draw(seed)[:2]
        rule = {"ridge": "min", "ridge rule=1se": "1se"}[model]
        outer = 3 if outer == "3" else jl.Blocked3x2(seed)
        alone = jl.nested_cv(jl.Ridge(), X, y, grids[grid - 1], outer, 2, rule, seed=seed, final=None)
        np.testing.assert_allclose(rows["mse"], alone.scores["mse"], rtol=1e-9)
        np.testing.assert_allclose(rows["pooled_r2"], alone.pooled["r2"], rtol=1e-9)
        np.testing.assert_allclose(rows["baseline_mse"], alone.baseline["mse"], rtol=1e-9)
        assert set(rows["notes"]) == {"\n".join(alone.notes)}
        assert rows["alpha"].tolist() == [point["alpha"] for point in alone.best_params]
        if data == "ar":
            errors = np.array([fitted.coef_ for fitted in alone.fold_models]) - draw(seed).coef
            covariance = 0.5 ** np.abs(np.arange(7)[:, None] - np.arange(7))
            np.testing.assert_allclose(rows["emse"], np.diag(errors @ covariance @ errors.T), rtol=1e-9)


def test_arrays_with_groups_and_a_row_for_each_point(tmp_path):
    X, y, *_ = draw(0)
    groups = np.arange(48) // 2
    spec = SMALL | {"data": {"X": X, "y": y, "groups": groups}, "detail": "points"}
    table = jl.sweep(spec, tmp_path / "out").to_frame()
    alone = jl.nested_cv(jl.Ridge(), X, y, ALPHAS, 3, 2, groups=groups)
    np.testing.assert_allclose(table["inner_loss"], alone.inner_loss.mean(axis=1).ravel(), rtol=1e-9)
    assert table["alpha"][table["chosen"]].tolist() == [point["alpha"] for point in alone.best_params]


def test_an_empty_model_ties_its_baseline_under_leave_one_out(tmp_path):
    data = {"X": draw(0).X[:20], "y": ["case", "control"] * 10}
    spec = {"data": data, "models": {"model": "lasso", "grid": {"alpha": 1000}}, "splits": {"outer": "loo", "inner": 2}}
    table = jl.sweep(spec, tmp_path / "out").to_frame()
    assert table["auc"].isna().all() and set(table["pooled_auc"]) == set(table["baseline_auc"]) == {0.5}


def test_a_piece_that_cannot_run_is_warned_of(tmp_path):
    with pytest.warns(jl.JaxlassoWarning, match="1 of 2 pieces failed(?s:.*)asks for 99 folds"):
        result = jl.sweep(SMALL | {"splits": {"outer": [99, 3], "inner": 2}}, tmp_path / "out")
    assert result.to_frame()["error"].isna().tolist() == [False, True, True, True]


def test_fits_that_missed_their_tolerance_are_counted_and_warned_of_once(tmp_path):
    model = {"model": "lasso", "grid": {"alpha": [0.01, 0.001]}, "set": {"solver": "cd", "max_iter": 1}}
    with pytest.warns(jl.JaxlassoWarning, match="did not converge") as caught:
        result = jl.sweep(SMALL | {"models": model, "seeds": 2}, tmp_path / "out")
    assert len(caught) == 1
    assert 0 < result.unconverged == result.to_frame()["unconverged"].sum() <= result.fits


def test_a_spec_names_every_model_and_screen():
    models = [*MODELS, {"model": "adaptive", "screen": "sis:5", "rule": "ebic:0.5"}]
    grid = {"screen": ["none", "isis", "anova:0.1"], "alpha": "1:0.01:3"}
    models += [{"model": "scad", "name": "screened", "grid": grid}]
    plan = NestedPlan(read_spec({"data": DESIGN | {"p": [7, 9], "rho": [0, 0.5]}, "models": models}))
    assert plan.shape == (4 * len(models), 1)
    assert plan.labels(len(models) + len(MODELS), 0) == {
        **{"data": "ar p=7 rho=0.5", "model": "adaptive screen=sis:5 rule=ebic:0.5", "grid": 0},
        **{"outer": "8", "inner": "4", "repeats": 1, "seed": 0},
    }


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 3}, "unknown key 'seed'"),
        ({"seeds": [1, 1]}, "the seed 1 is given twice"),
        ({"seeds": 2.5}, "seeds must be an integer"),
        ({"seeds": 10**6, "models": ["lasso", "ridge"]}, "2,000,000 pieces; the limit is 1,000,000"),
        ({"seeds": range(10**12)}, "the limit is 1,000,000"),
        ({"detail": "all"}, "folds or points"),
        ({"models": []}, "models is empty"),
        ({"models": ["lasso", "laso"]}, "entry 2 of models: model: 'laso' is not one of lasso"),
        ({"models": ["lasso", "lasso"]}, "'lasso' is given twice"),
        ({"models": RIDGE | {"seeds": 3}}, "seeds belongs at the top"),
        ({"models": RIDGE | {"alpha": 3}}, "unknown key 'alpha'"),
        ({"models": RIDGE | {"grid": {"alpah": 1}}}, "'ridge': Unknown grid key 'alpah'"),
        ({"models": RIDGE | {"grid": {"alpha": [-1]}}}, "alpha must be"),
        ({"models": RIDGE | {"grid": "alpha=1"}}, "grid: expected a table"),
        ({"models": RIDGE | {"set": {"depth": 1}}}, "no parameter 'depth'"),
        ({"models": RIDGE | {"scoring": "auc"}}, "auc"),
        ({"splits": {"outer": 1}}, "outer: '1' is not a number of folds"),
        ({"splits": {"outer": "loo", "repeats": 2}}, "can be repeated"),
        ({"data": {"design": "ar"}}, "the key 'p' is missing"),
        ({"data": DESIGN | {"design": "toeplitz"}}, "toeplitz"),
        ({"data": DESIGN | {"p": 1}}, "2 coefficients"),
        ({"data": {"file": "absent.csv", "target": "y"}}, "absent.csv"),
        ({"data": {"X": np.eye(3), "y": [1, 2]}}, "each of the 3 rows"),
        ({"data": {"name": "mine"}}, "give a file, or a design"),
    ],
)
def test_a_mistake_is_refused_before_the_folder_is_made(tmp_path, change, message):
    with pytest.raises(jl.InputError, match=message):
        jl.sweep(SMALL | change, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_that_is_not_toml_names_the_line(tmp_path):
    (tmp_path / "spec.toml").write_text("seeds = 2\n[[models]]\nmodel = lasso\n")
    with pytest.raises(jl.InputError, match="line 3"):
        jl.sweep(tmp_path / "spec.toml", tmp_path / "out")


def test_a_missing_gpu_stops_the_sweep_instead_of_failing_every_piece(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "local_devices", lambda platform: ())
    with pytest.raises(jl.InputError, match="finds no CUDA device"):
        jl.sweep(SMALL, tmp_path / "out", device="cuda")
    assert not (tmp_path / "out" / "pieces").exists()


def test_the_tuning_study_in_pieces_is_the_study_in_one(tmp_path):
    whole = jl.tuning_study([60, 50], 3, seed=1)
    with jl.settings(threads=2):
        jl.tuning_sweep(tmp_path, [60, 50], 3, seed=1)
    kept, lost = (tmp_path / "pieces" / "0" / f"{number}.parquet" for number in (0, 3))
    lost.unlink()
    written = kept.stat().st_ino
    resumed = jl.tuning_sweep(tmp_path, [50, 60], 3, seed=1)
    assert kept.stat().st_ino == written and resumed.device == whole.device
    pd.testing.assert_frame_equal(resumed.to_frame(), whole.to_frame(), rtol=1e-6)

    with pytest.raises(jl.InputError, match="seed was 1 and is now 0"):
        jl.tuning_sweep(tmp_path, [50, 60], 3)
    afresh = jl.tuning_sweep(tmp_path, 50, 1, overwrite=True)
    pd.testing.assert_frame_equal(afresh.to_frame(), jl.tuning_study(50, 1).to_frame(), rtol=1e-6)
    assert len(list(lost.parent.iterdir())) == 1
