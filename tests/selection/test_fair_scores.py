"""Scores over several folds: their weights, pairs and baselines."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn import model_selection as ms
from sklearn.dummy import DummyClassifier

import jaxlasso as jl
from tests.linear.reference import simulate
from tests.parameters.r import r  # noqa: F401

NOISE = np.random.default_rng(0).standard_normal((48, 6))
EMPTY = {"alpha": [1000]}


def folds(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


def classes(*counts):
    return np.repeat(np.arange(len(counts)), counts)


def empty(y, model=None, grid=EMPTY, **options):
    return jl.nested_cv(model or jl.LogisticNet(), NOISE[: len(y)], y, grid, **{"inner": 2, "final": None} | options)


@pytest.mark.parametrize(
    ("y", "outer"),
    [
        (classes(35, 5), 8),
        (classes(20, 20), 8),
        (classes(20, 20), ms.LeaveOneOut()),
        (classes(20, 20), 40),
        (classes(20, 20), folds(np.arange(40) // 5)),
        (classes(14, 13, 13), ms.LeaveOneOut()),
    ],
    ids=["rare", "even", "leave-one-out", "as many folds as rows", "one class in each fold", "three classes"],
)
def test_an_empty_model_scores_chance(y, outer):
    result = empty(y, outer=outer)
    for scores in (result.pooled, result.baseline):
        assert scores["auc"] == 0.5
        assert scores["balanced_accuracy"] == pytest.approx(1 / (y.max() + 1))
        assert scores["accuracy"] >= np.bincount(y).min() / 40


def test_leave_one_out_still_ranks_a_real_signal_and_says_what_it_left_out():
    y = 1 * (NOISE[:40, 0] > 0)
    result = empty(y, grid={"alpha": [0.1]}, outer=ms.LeaveOneOut())
    assert {tuple(np.bincount(y[train])) for train, _ in result.splits} == {tuple(np.bincount(y) - 1)}
    assert result.pooled["auc"] == pytest.approx(metrics.roc_auc_score(y, result.predictions))
    assert result.pooled["auc"] > 0.95 and "same class counts" in str(result)


@pytest.mark.parametrize(
    ("y", "weight", "cause"),
    [(classes(39, 1), None, "wholly in one fold"), (classes(20, 20), np.linspace(1, 2, 40), "weights differ")],
)
def test_leave_one_out_is_refused_where_the_counts_cannot_be_made_equal(y, weight, cause):
    with pytest.raises(jl.InputError, match=f"{cause}.*fewer, larger folds"):
        empty(y, outer=ms.LeaveOneOut(), sample_weight=weight)


def test_pooled_auc_counts_the_pairs_within_each_fold():
    y, fold = np.arange(48) % 3, np.repeat(np.arange(4), [20, 14, 12, 2])
    result = empty(y, grid={"alpha": [0.02]}, outer=folds(fold))
    each = []
    for k in range(3):
        p = result.predictions[:, k]
        pairs = [p[i] > p[j] for i in np.flatnonzero(y == k) for j in np.flatnonzero((y != k) & (fold == fold[i]))]
        each.append(np.mean(pairs))
    assert result.pooled["auc"] == pytest.approx(np.mean(each))
    assert np.isnan(result.scores["balanced_accuracy"]).tolist() == [False, False, False, True]


def test_a_constant_model_tunes_at_a_balanced_accuracy_of_a_half():
    y = classes(37, 3)
    tuning = jl.tune(jl.LogisticNet(), NOISE[:40], y, EMPTY, cv=8, scoring="balanced_accuracy")
    assert tuning.mean_loss == pytest.approx([0.5])


@pytest.mark.parametrize("scoring", ["rmse", "r2", "mae", "balanced_accuracy", "accuracy", "auc"])
def test_a_points_loss_is_the_pooled_score_of_its_folds(scoring):
    X, y = simulate(48, 6)
    is_class = scoring.endswith(("accuracy", "auc"))
    model, y = (jl.LogisticNet(), y > np.quantile(y, 0.7)) if is_class else (jl.Lasso(), y)
    splits, weight = folds(np.repeat(np.arange(5), [24, 14, 7, 2, 1])), np.linspace(1, 3, 48)
    options = {"grid": {"alpha": [0.05]}, "sample_weight": weight}
    loss = jl.tune(model, X, y, cv=splits, scoring=scoring, **options).mean_loss[0]
    pooled = jl.nested_cv(model, X, y, outer=splits, inner=2, **options).pooled[scoring]
    assert loss == pytest.approx(pooled if scoring in ("rmse", "mae") else 1 - pooled, rel=1e-5)


def test_mse_rmse_and_r2_choose_alike():
    X, y = simulate(48, 6)
    for rule in ("min", "1se"):
        assert len({jl.tune(jl.Lasso(), X, y, rule=rule, scoring=s).best_index for s in ("mse", "rmse", "r2")}) == 1


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("sizes", [[60, 40, 14, 3, 3], [24] * 5], ids=["uneven folds", "uneven weights"])
def test_folds_count_by_their_weight_as_in_cv_glmnet(family, sizes, r):  # noqa: F811
    X, y = simulate(120, 30)
    model, y = (
        (jl.Lasso(tol=1e-11), y) if family == "gaussian" else (jl.LogisticNet(l1_ratio=1, tol=1e-11), 1 * (y > 0))
    )
    fold, alphas = np.repeat(np.arange(5), sizes), np.geomspace(0.5, 0.03, 25)
    weight = 1.0 + (sizes[0] == 24) * fold**2
    script = """
    fit <- glmnet::cv.glmnet(X, y, weights = w, foldid = fold, lambda = alphas, family = family, thresh = 1e-15)
    list(cvm = fit$cvm, cvsd = fit$cvsd, chosen = c(fit$lambda.min, fit$lambda.1se))
    """
    peer = r(script, X=X, y=y, w=weight, fold=fold + 1, alphas=alphas, family=family)
    tuning = jl.tune(model, X, y, {"alpha": alphas}, folds(fold), sample_weight=weight)
    assert_allclose([tuning.mean_loss, tuning.standard_error], [peer["cvm"], peer["cvsd"]], rtol=1e-4)
    assert_allclose([tuning.under(rule).best_params["alpha"] for rule in ("min", "1se")], peer["chosen"])


def test_a_comparison_weighs_its_folds_too():
    X, y = simulate(48, 6)
    splits, models = folds(np.repeat(np.arange(4), [30, 14, 2, 2])), {"a": jl.Lasso(0.1), "b": jl.Lasso(1.0)}
    summary = jl.compare(models, X, y, splits).summary
    for name, model in models.items():
        predicted = ms.cross_val_predict(model, X, y, cv=splits)
        assert summary[name]["mean"] == pytest.approx(metrics.mean_squared_error(y, predicted), rel=1e-5)


OFFSET = np.linspace(-3, 3, 48)
NO_SPLIT = {"gamma": [1e9]}


@pytest.mark.parametrize(
    ("model", "grid", "y", "offset"),
    [
        (jl.LogisticNet(), EMPTY, classes(24, 23, 1), None),
        (jl.LogisticNet(), EMPTY, np.arange(48) % 4 == 0, OFFSET),
        (jl.LogisticNet(fit_intercept=False), EMPTY, classes(36, 12), None),
        (jl.PoissonNet(), EMPTY, np.arange(48) % 5, OFFSET),
        (jl.PoissonNet(), EMPTY, 3 * (np.arange(48) == 7), None),
        (jl.Lasso(), EMPTY, np.arange(48.0), OFFSET),
        (jl.BoostedTreesClassifier(5), NO_SPLIT, classes(24, 23, 1), None),
        (jl.BoostedTreesClassifier(5), NO_SPLIT, np.arange(48) % 4 == 0, OFFSET),
        (jl.LassoBoostClassifier(), EMPTY, classes(24, 23, 1), None),
        (DummyClassifier(), None, classes(24, 23, 1), None),
    ],
)
def test_an_empty_model_ties_the_baseline(model, grid, y, offset):
    result = empty(y, model, grid, offset=offset)
    assert result.pooled == pytest.approx(result.baseline, rel=1e-6)
    assert not result.beats_mean


@pytest.mark.parametrize("seed", range(12))
def test_four_groups_make_four_folds(seed):
    groups = np.repeat(np.arange(4), [2, 3, 2, 3])
    y = np.random.default_rng(seed).permutation(np.arange(10) % 3)
    result = empty(y, groups=groups, outer=4, seed=seed)
    assert sorted(np.unique(groups[test]).item() for _, test in result.splits) == [0, 1, 2, 3]


def test_one_validation_fold_has_no_standard_error():
    X, y = simulate(48, 6)
    split = [(np.arange(36), np.arange(36, 48))]
    tuning = jl.tune(jl.Lasso(), X, y, cv=split)
    assert np.isnan(tuning.standard_error).all()
    for call in (lambda: tuning.under("1se"), lambda: jl.tune(jl.Lasso(), X, y, cv=split, rule="1se")):
        with pytest.raises(jl.InputError, match=r"1se needs a standard error.*more folds, or min"):
            call()


def test_fits_that_fall_short_are_warned_of_and_a_tuning_says_whether_they_matter():
    X, y = simulate(48, 6)
    X[:, 1], y = X[:, 0] + 1e-3 * X[:, 1], np.random.default_rng(1).standard_normal(48)
    model = jl.Lasso(solver="cd", max_iter=20)
    with pytest.warns(jl.JaxlassoWarning, match="1 of 2 fits did not converge"):
        assert jl.fit_grid(model, X, y, {"alpha": [9, 1e-7]}).converged.tolist() == [[True, False]]
    with pytest.warns(jl.JaxlassoWarning, match="the choice is not affected"):
        jl.tune(model, X[:16], y[:16], {"alpha": [9, 1e-7]}, cv=2)
    with pytest.warns(jl.JaxlassoWarning, match="the choice may be affected"):
        jl.tune(model, X, y + 3 * X[:, 2], {"alpha": [9, 1e-7]})


def test_given_folds_that_put_the_baseline_below_chance_say_so():
    features, y = np.random.default_rng(0).normal(size=(40, 5)), np.repeat([0, 1], 20)
    folds = list(ms.KFold(8, shuffle=True, random_state=0).split(y))
    given, drawn = (jl.nested_cv(jl.LogisticNet(), features, y, {"alpha": [1000]}, outer) for outer in (folds, 8))
    plain = np.concatenate([y[test] == np.bincount(y[train]).argmax() for train, test in folds]).mean()
    assert given.baseline["accuracy"] == pytest.approx(plain) and plain < 0.45
    assert any("with 0.50, the share" in note and "A number of folds" in note for note in given.notes)
    assert not any("the share" in note for note in drawn.notes)
