"""An automatic grid ends once its loss has clearly turned, and nothing else about a tuning changes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import jaxlasso as jl
from jaxlasso.engine.paths import driver

FOLDS = list(KFold(4).split(np.arange(48)))


def table(family="gaussian", n=48, p=400, seed=4):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    y = X[:, 0] + 1.5 * rng.standard_normal(n)
    return X, {"gaussian": y, "binomial": y > 0, "poisson": rng.poisson(np.exp(1 + X[:, 0] / 4))}[family]


def whole(verb, *arguments, **options):
    with jl.settings(end_early=False):
        return verb(*arguments, **options)


def expected(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "predict_proba") else model.predict(X)


def plain_end(model, X, y, tuning):
    """The rule, as a loop over the whole grid's losses and the folds' own fits."""
    weight = np.array([np.isin(np.arange(len(y)), train) for train, _ in FOLDS], float)
    fits = jl.fit_grid(model, X, y, {"alpha": [params["alpha"] for params in tuning.params]}, weight)
    mean = np.array([[expected(fits.model(fold, point), X) for point in range(100)] for fold in range(len(FOLDS))])
    misfit = ((y - mean) ** 2 * weight[:, None]).sum(axis=(0, 2))
    for point, loss in enumerate(tuning.mean_loss):
        best = tuning.mean_loss[: point + 1].argmin()
        least, error = tuning.mean_loss[best], tuning.standard_error[best]
        if point - best >= 15 and loss > least + max(1.5 * error, 0.1 * least) and misfit[point] <= 0.2 * misfit[best]:
            return point + 1
    return len(tuning.mean_loss)


@pytest.mark.parametrize(
    ("model", "family"),
    [(jl.Lasso(), "gaussian"), (jl.LogisticNet(l1_ratio=1), "binomial"), (jl.PoissonNet(l1_ratio=1), "poisson")],
    ids=repr,
)
def test_a_grid_ends_where_the_rule_says_with_the_whole_grids_losses_and_choices(model, family):
    X, y = table(family)
    early, full = jl.tune(model, X, y, cv=FOLDS), whole(jl.tune, model, X, y, cv=FOLDS)
    end = len(early.params)
    assert end == plain_end(model, X, y, full) < len(full.params) == 100
    assert early.params == full.params[:end] and len(early.to_frame()) == end
    assert_array_equal(early.loss, full.loss[:, :end])
    assert early.best_params == full.best_params and early.under("1se").best_params == full.under("1se").best_params
    assert_array_equal(early.model.coef_, full.model.coef_)


@pytest.mark.parametrize("shape", [(48, 400), (24, 64)], ids=["in rounds", "with refits along"])
@pytest.mark.parametrize("limits", [{"batch_size": 1}, {"batch_size": 3, "threads": 1}, {"memory": 2**21}], ids=str)
def test_where_it_ends_does_not_depend_on_batching(shape, limits):
    X, y = table("gaussian", *shape)
    usual = jl.nested_cv(jl.Lasso(), X, y, outer=3)
    with jl.settings(**limits):
        limited = jl.nested_cv(jl.Lasso(), X, y, outer=3)
    assert_array_equal(np.isnan(usual.inner_loss), ~usual.solved)
    assert usual.converged.all() and not usual.solved.all()
    assert_allclose(limited.inner_loss, usual.inner_loss, rtol=1e-9)
    assert usual.best_params == whole(jl.nested_cv, jl.Lasso(), X, y, outer=3).best_params


def test_folds_in_different_batches_stop_together(monkeypatch):
    rounds, one_round = [], driver._round
    monkeypatch.setattr(driver, "_round", lambda *given: rounds.append(1) or one_round(*given))
    with jl.settings(batch_size=1, threads=1):
        jl.tune(jl.LogisticNet(l1_ratio=1), *table("binomial"))
        early = len(rounds)
        whole(jl.tune, jl.LogisticNet(l1_ratio=1), *table("binomial"))
    assert early <= 0.8 * (len(rounds) - early)


def test_each_path_of_a_grid_ends_by_itself_and_only_solved_points_are_listed():
    X, y = table()
    grid = {"l1_ratio": [0.9, 1.0]}
    early, full = jl.tune(jl.ElasticNet(), X, y, grid), whole(jl.tune, jl.ElasticNet(), X, y, grid)
    frame = early.to_frame()
    assert early.best_params == full.best_params
    assert len(frame) < len(full.to_frame()) and frame[["alpha", "mean_loss"]].notna().all().all()
    assert frame.loc[frame["chosen"], "alpha"].tolist() == [early.best_params["alpha"]]


def test_given_grids_stepwise_scores_criteria_and_relaxed_fits_are_solved_whole():
    X, y = table("binomial")
    model = jl.LogisticNet(l1_ratio=1)
    alphas = [params["alpha"] for params in jl.fit_grid(model, X, y).params]
    assert len(alphas) == 100
    for options in (
        {"grid": {"alpha": alphas}},
        {"scoring": "auc"},
        {"scoring": "accuracy"},
        {"rule": "bic"},
        {"grid": {"relax": [1]}},
    ):
        assert len(jl.tune(model, X, y, **options).params) >= 100


def test_a_loss_that_stalls_and_later_falls_does_not_end_the_grid():
    """As in spectra: one strong component that says nothing hides a weak one that says all."""
    rng = np.random.default_rng(0)
    strong, weak = rng.standard_normal((2, 40, 1))
    X = strong + 0.003 * weak * np.linspace(-1, 1, 30) + 1e-5 * rng.standard_normal((40, 30))
    tuning = jl.tune(jl.Lasso(), X, weak[:, 0] + 0.1 * rng.standard_normal(40))
    assert tuning.mean_loss.min() < 0.05


@pytest.mark.parametrize(
    ("n", "p", "apart"), [(100, 40, 0.1), (60, 30, 0.05), (110, 90, 0.14), (110, 165, 0.24), (70, 300, 0.3)]
)
def test_the_difference_of_two_nearly_equal_columns_is_still_found(n, p, apart):
    """Noise enters first and raises the loss, which falls steeply once the pair is in."""
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X, difference = rng.normal(size=(n, p)), rng.normal(size=n)
        X[:, 1], y = X[:, 0] + apart * difference, difference + 0.3 * rng.normal(size=n)
        assert jl.tune(jl.Lasso(), X, y).best_params == whole(jl.tune, jl.Lasso(), X, y).best_params


@pytest.mark.parametrize("apart", [0.003, 0.3])
def test_classes_on_few_columns_end_once_their_loss_is_far_higher(apart):
    rng = np.random.default_rng(0)
    X, difference = rng.normal(size=(110, 90)), rng.normal(size=110)
    X[:, 1], y = X[:, 0] + apart * difference, difference + X[:, 2] + 0.3 * rng.normal(size=110) > 0
    early, full = jl.tune(jl.LogisticNet(l1_ratio=1), X, y), whole(jl.tune, jl.LogisticNet(l1_ratio=1), X, y)
    assert early.best_params == full.best_params and len(early.params) < len(full.params)
    assert early.mean_loss[-1] > 1.5 * early.mean_loss.min()


def test_a_sweep_does_not_mix_the_two_settings(tmp_path):
    spec = {"data": {"design": "ar", "n": 48, "p": 20}, "models": "lasso", "seeds": 1}
    jl.sweep(spec, tmp_path)
    with pytest.raises(jl.InputError, match="end_early"):
        whole(jl.sweep, spec, tmp_path)
