"""The LAXGB study, and the one figure of its paper that can be reproduced."""

import json

import jax
import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.linear.solvers.coordinate import sweep
from jaxlasso.selection.inputs import check_data
from jaxlasso.studies import laxgb

TREES = {"reg_lambda": 0.1, "learning_rate": 0.1, "n_estimators": 30, "max_depth": 3}


def test_the_papers_stopping_rule_gives_its_subset_sizes(data_file):
    """RSS + λ Σ|b| from zero, until a sweep changes RSS by under 0.1: far short of convergence."""
    sheet = pd.read_excel(data_file("Residential-Building-Data-Set.xlsx"), header=1, engine="openpyxl")
    table = sheet.to_numpy(float)[:, 4:108]
    table = (table - table.mean(axis=0)) / table.std(axis=0)
    Z, y = table[:, :103], table[:, 103]
    zero, free, sizes = np.zeros(103), np.full(103, np.inf), []
    with jax.enable_x64(True):
        step = jax.jit(sweep)
        for lam in np.exp(np.arange(10, 15) - 11):
            coef, gradient, rss, before = zero, Z.T @ y, y @ y, np.inf
            while abs(before - rss) >= 0.1:
                coef, gradient = step(Z.T @ Z, coef, gradient, zero + lam / 2, zero, -free, free)
                before, rss = rss, np.sum((y - Z @ np.asarray(coef)) ** 2)
            sizes.append(np.count_nonzero(coef))
    assert sizes == [90, 62, 42, 26, 17]


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    return pd.DataFrame(rng.normal(size=(48, 512))).add_prefix("g"), rng.normal(size=48)


def quick_study(X, y):
    """With few and shallow trees, for speed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(laxgb, "TREES", TREES)
        patch.setattr(laxgb, "CURVES", {"reg_lambda": [0.1, 3.0], "n_estimators": [10, 30, 60]})
        patch.setattr(jl.BoostedTrees, "default_grid", {"max_depth": [3], "n_estimators": [1, 5]})
        patch.setattr(jl.LassoBoost, "default_grid", {"n_estimators": [0, 10]})
        return laxgb.laxgb_study(X, y, splits=3)


@pytest.fixture(scope="module")
def study(noise):
    return quick_study(*noise)


def test_on_noise_only_the_published_recipe_seems_to_predict(study, noise):
    rmse = dict(zip(study.comparison["method"], study.comparison["test_rmse"], strict=True))
    assert study.leak == pytest.approx(rmse[laxgb.INSIDE] - rmse[laxgb.PUBLISHED])
    assert study.leak > 0.1 and min(rmse, key=rmse.get) == laxgb.PUBLISHED
    assert rmse[laxgb.INSIDE] > 0.9 * noise[1].std()


def test_the_published_row_is_the_recipe_run_by_hand(study, noise):
    X, y = noise
    best = np.argmin(study.subsets["test_rmse"])
    lasso = jl.Lasso(alpha=study.subsets["alpha"][best], screen=jl.ANOVA()).fit(X, y)
    assert study.features == list(X.columns[lasso.coef_ != 0])
    train, test = np.split(np.random.default_rng(0).permutation(48), [29])
    X = X[study.features].to_numpy()
    error = jl.BoostedTrees(**TREES).fit(X[train], y[train]).predict(X[test]) - y[test]
    assert study.test_rmse[laxgb.PUBLISHED][0] == pytest.approx(np.sqrt(np.mean(error**2)))


def test_every_curve_passes_through_the_starting_point(study):
    for name, curve in study.curves.items():
        at = curve[name].index(TREES[name])
        assert curve["test_rmse"][at] == pytest.approx(min(study.subsets["test_rmse"]))
    assert np.all(np.diff(study.curves["n_estimators"]["train_rmse"]) < 0)


def test_the_result_prints_and_exports(study):
    exported = json.loads(json.dumps(study.to_dict(), allow_nan=False))
    assert exported["comparison"] == study.to_frame().to_dict("list")
    assert len(exported["test_rmse"]) == 8 and all(method in str(study) for method in exported["test_rmse"])


def test_unusable_input_is_refused(noise):
    X, y = noise
    with pytest.raises(jl.InputError, match="at least 14 rows"):
        laxgb.laxgb_study(X[:5], y[:5])
    with pytest.raises(jl.InputError, match="splits"):
        laxgb.laxgb_study(X, y, splits=1)
    with pytest.raises(jl.InputError, match="no feature varies"):
        laxgb.laxgb_study(0 * X, y)
    with pytest.raises(jl.InputError, match="target itself"):
        laxgb.laxgb_study(X.assign(outcome=y), y)
    with pytest.raises(jl.InputError, match="only 4 groups"):
        laxgb.laxgb_study(X, y, groups=np.arange(48) % 4)


def test_no_method_finds_a_signal_in_repeated_measures_of_noise(noise):
    X, y = noise
    patient = np.arange(48) // 3
    visits = (X.iloc[patient].reset_index(drop=True) + 0.05 * X).assign(patient_id=100 + patient)
    with pytest.warns(jl.JaxlassoWarning, match="patient_id"):
        study = quick_study(visits, y[patient])
    honest = {name: rmse.mean() for name, rmse in study.test_rmse.items() if name != laxgb.PUBLISHED}
    assert min(honest.values()) > 0.9 * honest["training mean"]
    assert "patient_id" in study.notes[0]


def test_copies_of_a_row_stay_on_one_side():
    X = np.tile(np.random.default_rng(0).standard_normal((30, 3)), (2, 1))
    train, test = laxgb._split(check_data(jl.Lasso(), X, X[:, 0]), np.random.default_rng(0))
    assert len(train) + len(test) == 60 and len(test) > 10 and set(train % 30).isdisjoint(test % 30)
