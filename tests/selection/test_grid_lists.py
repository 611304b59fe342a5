"""Grids that are lists of points or of products, or random draws, against a loop and against scikit-learn."""

import copy
import itertools
import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn import linear_model
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, cross_val_score
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import jaxlasso as jl
from jaxlasso.core.grid import Grid
from jaxlasso.selection import rules
from tests.linear.reference import simulate

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
X, Y = simulate(48, 7)
FOLDS = KFold(3)
NET = {"alpha": stats.loguniform(0.01, 1), "l1_ratio": stats.uniform(0.1, 0.9)}
TREES = {"n_estimators": [2, 5, 9], "learning_rate": stats.uniform(0.1, 0.5), "max_depth": stats.randint(1, 4)}
LISTS = {
    "net": (jl.ElasticNet(tol=1e-10), jl.RandomGrid(NET, 6)),
    "relaxed": (
        jl.Lasso(),
        [{"alpha": [0.1, 1], "relax": [1, 0.5]}, {"alpha": 0.3}, {"relax": 0.5, "alpha": [2, 0.1]}],
    ),
    "ridge": (jl.Ridge(), [{"alpha": 3}, {"alpha": [1, 3], "standardize": False}]),
    "subgradient": (
        jl.SubgradientLasso(max_iter=50),
        [{"step": 1e-3, "lam": [1, 10]}, {"lam": 3}, {"decay": 0.1, "max_iter": 20}],
    ),
    "trees": (jl.BoostedTrees(), [jl.RandomGrid(TREES, 4), {"max_depth": 2, "n_estimators": [7, 0, 3]}]),
    "lasso-boost": (jl.LassoBoost(), jl.RandomGrid(TREES | {"alpha": [1.0, 0.3, 0.1]}, 5)),
    "pipeline": (
        Pipeline([("pca", PCA()), ("net", jl.Lasso())]),
        [{"pca__n_components": [3, 0.9], "net__alpha": 0.1}, {"net__alpha": [1, 0.3], "net__relax": 1}],
    ),
}


def loop_loss(model, point):
    own = clone(model).set_params(**point)
    return -cross_val_score(own, X, Y, cv=FOLDS, scoring="neg_mean_squared_error")


@pytest.mark.parametrize(("model", "grid"), LISTS.values(), ids=LISTS)
def test_each_listed_point_is_the_plain_fit(model, grid):
    tuning, fits = jl.tune(model, X, Y, grid, FOLDS), jl.fit_grid(model, X, Y, grid)
    assert_allclose(tuning.loss.T, [loop_loss(model, point) for point in tuning.params], rtol=1e-6)
    plain = [clone(model).set_params(**point).fit(X, Y).predict(X) for point in tuning.params]
    assert_allclose(fits.predict(X)[0], plain, rtol=1e-6, atol=1e-8)
    assert_allclose(fits.model(0, -1).predict(X), plain[-1], rtol=1e-6, atol=1e-8)
    assert_allclose(tuning.model.predict(X), plain[tuning.best_index], rtol=1e-6, atol=1e-8)
    assert len(fits.to_frame()) == len(tuning.to_frame()) == len(plain)


def test_points_keep_their_order_and_the_models_values_and_a_repeat_loses_the_tie():
    grid = [{"alpha": 5.0, "l1_ratio": [1.0, 0.2]}, {"alpha": 0.1}, {"l1_ratio": 0.7, "alpha": 0.1}]
    tuning = jl.tune(jl.ElasticNet(l1_ratio=0.7), X, Y, grid, FOLDS)
    assert [(p["alpha"], p["l1_ratio"]) for p in tuning.params] == [(5, 1), (5, 0.2), (0.1, 0.7), (0.1, 0.7)]
    assert tuning.best_index == 2
    assert_array_equal(tuning.loss[:, 2], tuning.loss[:, 3])


@pytest.mark.parametrize(("rule", "final"), [("min", "vote"), ("1se", "tune"), ("bic", "tune")])
def test_a_product_spelt_out_in_any_order_is_that_product(rule, final):
    axes = {"relax": [0.0, 0.5], "alpha": [1.0, 0.5, 0.3, 0.1]}
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    order = np.random.default_rng(0).permutation(len(points))
    whole, listed, shuffled = (
        jl.nested_cv(jl.Lasso(), X, Y, grid, 4, 3, rule, final) for grid in (axes, points, [points[i] for i in order])
    )
    assert (listed.best_params, listed.final_params, listed.notes) == (
        whole.best_params,
        whole.final_params,
        whole.notes,
    )
    assert shuffled.best_params == whole.best_params
    assert_allclose(shuffled.inner_loss, whole.inner_loss[:, :, order], rtol=1e-9)


def test_each_outer_fold_is_refitted_at_its_own_relax():
    wide, y = simulate(48, 120)
    result = jl.nested_cv(jl.Lasso(), wide, y, {"relax": [0, 0.5, 1], "alpha": [1.0, 0.5, 0.25]})
    assert len({point["relax"] for point in result.best_params}) > 1
    for point, model, (train, _) in zip(result.best_params, result.fold_models, result.splits, strict=True):
        assert_allclose(model.coef_, jl.Lasso(**point).fit(wide[train], y[train]).coef_, atol=1e-8)


def test_a_batched_list_is_one_solve(monkeypatch):
    sizes, solve = [], jl.BoostedTrees.solve
    monkeypatch.setattr(jl.BoostedTrees, "solve", lambda *given: sizes.append(given[3].size) or solve(*given))
    jl.tune(jl.BoostedTrees(), X, Y, jl.RandomGrid(TREES, 20), FOLDS)
    assert sizes == [20, 1]  # the folds, and the refit


@pytest.mark.parametrize(
    ("model", "parts"),
    [
        (jl.ElasticNet(), [{"l1_ratio": 0.9}, {"alpha": [0.01, 30.0], "l1_ratio": 1.0}, {"l1_ratio": 1.0}]),
        (jl.AdaptiveElasticNet(), [{"l2": 0.1}, {"alpha_ratio": 0.2}]),
        (jl.LassoBoost(), [{"n_estimators": 3}, {"n_estimators": 5, "alpha": 0.2}, {"n_estimators": [2, 4]}]),
        (Pipeline([("pca", PCA()), ("net", jl.Lasso())]), [{"pca__n_components": 3}, {"net__relax": 0.5}]),
    ],
    ids=["net", "adaptive", "lasso-boost", "pipeline"],
)
def test_each_part_gains_the_penalties_that_it_would_alone(model, parts):
    joined = jl.tune(model, X, Y, parts, FOLDS).to_frame()
    alone = [jl.tune(model, X, Y, part, FOLDS).to_frame() for part in parts]
    assert_allclose(joined["mean_loss"], np.concatenate([frame["mean_loss"] for frame in alone]), rtol=1e-5)


def test_automatic_penalties_go_deeper_beside_given_ones():
    y = X @ np.arange(7) + 1e-4 * np.random.default_rng(0).standard_normal(len(X))
    alone, joined = (jl.tune(jl.Lasso(), X, y, grid, FOLDS) for grid in (None, [{"alpha": [0.5, 2]}, {}]))
    assert len(alone.params) > 100
    assert joined.params == [{"alpha": 0.5}, {"alpha": 2}, *alone.params]
    assert joined.best_params == alone.best_params
    assert not joined.notes


def test_only_the_automatic_penalties_end_early():
    random = np.random.default_rng(0)
    wide, y = random.standard_normal((48, 400)), random.standard_normal(48)
    alone = jl.tune(jl.Lasso(), wide, y, cv=FOLDS)
    given = np.geomspace(1, 0.005, 100) * alone.params[0]["alpha"]
    joined = jl.tune(jl.Lasso(), wide, y, [{"alpha": given}, {}], FOLDS)
    assert len(alone.params) < 100
    assert joined.solved.all()
    assert joined.params[100:] == alone.params


@pytest.mark.parametrize(
    ("ratio", "mean", "expected"),
    [
        ([1, 1, 1, 0.5], [5, 5.3, 9, 5.1], 1),  # along the best point's own line
        ([0.9, 0.8, 0.7, 0.6], [5, 5.3, 5.4, 9], 2),  # no point has a line, so all compete
        ([0.9, 1, 1, 1], [5, 5.3, 9, 5.2], 3),
    ],
)
def test_one_standard_error_among_scattered_points(ratio, mean, expected):
    grid = Grid.of_list({"alpha": [1, 2, 4, 8], "l1_ratio": ratio}, 4, 1)
    assert rules.one_standard_error(np.array([mean]), np.full((1, 4), 0.5), grid, {"alpha": 1}) == expected


def test_equally_simple_points_go_by_their_loss():
    grid = Grid.of_list({"n_estimators": [50, 10, 10], "gamma": [0, 1, 2]}, 3, 1)
    assert rules.one_standard_error(np.array([[5, 5.4, 5.2]]), np.full((1, 3), 0.5), grid, {"n_estimators": -1}) == 2


def test_a_tied_vote_among_scattered_points_goes_to_the_least_loss():
    grid = jl.RandomGrid({"step": stats.loguniform(1e-3, 5e-3), "lam": stats.loguniform(1, 30)}, 100, seed=3)
    result = jl.nested_cv(jl.SubgradientLasso(max_iter=50), X, Y, grid, 3, 3, final="vote")
    winners, loss = np.unique(result.best_index), result.inner_loss.mean(axis=(0, 1))
    assert len(winners) == 3
    assert loss[winners].argmin() > 0
    assert result.final_params == grid[winners[loss[winners].argmin()]]


def test_the_path_of_a_scattered_choice_holds_its_other_parameters():
    grid = jl.RandomGrid(NET, 6)
    tuning = jl.tune(jl.ElasticNet(), X, Y, grid, FOLDS)
    assert tuning.path.values.tolist() == [point["alpha"] for point in grid]
    plain = [jl.ElasticNet(alpha, l1_ratio=tuning.best_params["l1_ratio"]).fit(X, Y) for alpha in tuning.path.values]
    assert_allclose(tuning.path.coef, [model.coef_ for model in plain], atol=1e-6)


def test_other_estimators_and_replaced_steps_as_in_scikit_learn():
    model = Pipeline([("scale", StandardScaler()), ("last", jl.Lasso())])
    grid = [
        {"last__alpha": [1.0, 0.1]},
        {"last": [DecisionTreeRegressor(random_state=0)], "last__max_features": [1, 1.0]},
        {"last": [linear_model.Ridge()], "scale": ["passthrough"]},
    ]
    tuning = jl.tune(model, X, Y, grid, FOLDS, "1se")
    theirs = GridSearchCV(model, grid, cv=FOLDS, scoring="neg_mean_squared_error").fit(X, Y)
    assert_allclose(tuning.mean_loss, -theirs.cv_results_["mean_test_score"], rtol=1e-9)
    assert ["last__alpha" in point for point in tuning.params] == [True, True, False, False, False]
    assert "last__max_features" in str(tuning)
    assert jl.plot(tuning, figure=Figure()).axes


@pytest.mark.parametrize("distributions", [NET, {"alpha": [1, 0.3, 0.1], "l1_ratio": [0.5, 1]}])
def test_random_points_are_those_of_scikit_learn(distributions):
    theirs = RandomizedSearchCV(linear_model.ElasticNet(), distributions, n_iter=5, random_state=3, cv=FOLDS)
    assert jl.RandomGrid(distributions, 5, seed=3) == theirs.fit(X, Y).cv_results_["params"]


def test_what_a_random_grid_can_draw_from():
    factors = [np.ones(7), np.arange(7.0)]
    grid = jl.RandomGrid({"alpha": stats.Uniform(a=0.1, b=0.2), "penalty_factor": factors, "tol": 1e-8}, 6)
    fits = jl.fit_grid(jl.Lasso(), X, Y, grid)
    assert len({point["alpha"] for point in fits.params if 0.1 <= point["alpha"] <= 0.2}) == 6
    assert {point["penalty_factor"].sum() for point in fits.params} == {7, 21}
    assert len(jl.RandomGrid({"alpha": [1, 2], "relax": [0, 1]}, 50)) == 4
    drawn = jl.RandomGrid(NET, 3, seed=None)
    assert drawn == jl.RandomGrid(NET, 3, drawn.seed) == copy.deepcopy(drawn) == pickle.loads(pickle.dumps(drawn))


def test_a_tuned_model_is_cloned_saved_and_compared(tmp_path):
    tuned = clone(jl.Tuned(jl.ElasticNet(), jl.RandomGrid(NET, 4), FOLDS)).fit(X, Y)
    jl.save(tuned, tmp_path / "model.jlm")
    loaded = jl.load(tmp_path / "model.jlm")
    assert_array_equal(loaded.predict(X), tuned.predict(X))
    assert clone(loaded).fit(X, Y).best_params_ == tuned.best_params_
    scores = jl.compare({"net": tuned, "lasso": jl.Lasso()}, X, Y, FOLDS).scores["net"]
    assert_allclose(scores, loop_loss(tuned, {}), rtol=1e-6)


def test_the_tests_after_a_fit_take_lists():
    product, points = {"alpha": [1.0, 0.3]}, [{"alpha": 1.0}, {"alpha": 0.3}]
    one, other = (jl.permutation_test(jl.Lasso(), X, Y, grid, 3, 3, 2) for grid in (product, points))
    assert_allclose(one.null_scores, other.null_scores)
    one, other = (jl.stability_selection(jl.Lasso(), X, Y, grid, pairs=4) for grid in (product, points))
    assert_array_equal(one.frequency, other.frequency)
    one, other = (jl.stability_selection(jl.Lasso(), X, Y, grid, pairs=4) for grid in (None, [{}, {"alpha": 1e-6}]))
    assert_array_equal(one.frequency, other.frequency)


@pytest.mark.parametrize(
    ("grid", "title", "has_map"),
    [
        (jl.RandomGrid(NET, 6), "Validation losses", False),
        ([{"alpha": [1, 0.3, 0.1]}, {"l1_ratio": 1, "alpha": [0.5, 0.2]}], "Validation curve", True),
    ],
)
def test_the_report_draws_curves_only_where_there_are_lines(grid, title, has_map, tmp_path):
    page = jl.write_folder(tmp_path / "out", jl.nested_cv(jl.ElasticNet(), X, Y, grid, 3, 2)).read_text("utf-8")
    assert title in page
    assert ("The whole grid" in page) == has_map
    assert "Coefficient paths" in page


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: [], "must map parameter names"),
        (lambda: [0.1, 1.0], "It holds 0.1"),
        (lambda: [{"alpha": 1}, {"depth": 2}], "Unknown grid key 'depth'"),
        (lambda: [{"alpha": 1}, {"alpha": []}], "no values for 'alpha'"),
        (lambda: NET, "use RandomGrid"),
        (lambda: jl.RandomGrid({"alpha": stats.norm()}, 20), "alpha must be a number, 0 or more"),
        (lambda: jl.RandomGrid({"alpha": stats.loguniform}, 2), "needs its parameters"),
        (lambda: jl.RandomGrid(NET, 0), "size must be"),
        (lambda: jl.RandomGrid({}, 2), "distributions must map"),
        (lambda: jl.RandomGrid(dict.fromkeys("abcdefg", range(1000)), 2), "too many to draw from"),
        (lambda: [dict.fromkeys(("alpha", "tol", "max_iter", "relax"), range(1000)), {}], "A list of"),
    ],
)
def test_bad_grids_name_their_fault(make, message):
    with pytest.raises(jl.InputError, match=message):
        jl.tune(jl.ElasticNet(), X, Y, make())


def test_a_given_point_does_not_keep_the_automatic_grid_from_extending():
    rng = np.random.default_rng(0)
    table = rng.standard_normal((40, 5))
    response = table @ np.arange(1, 6) + 1e-6 * rng.standard_normal(40)
    alone = jl.tune(jl.Lasso(), table, response)
    beside = jl.tune(jl.Lasso(), table, response, [{}, {"alpha": alone.params[105]["alpha"]}])
    assert alone.best_index > 105 and beside.best_params == alone.best_params
