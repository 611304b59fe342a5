"""The blocked splitters, and comparisons of models on them."""

import itertools
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import RepeatedKFold, cross_val_score

import jaxlasso as jl
from jaxlasso.selection import paired

N = 48
SPLITTERS = pytest.mark.parametrize("splitter", [jl.Blocked3x2(3), jl.FiveByTwo(3)], ids=repr)
FOREIGN = {"mean": DummyRegressor(), "line": LinearRegression()}


def table(seed=0):
    return jl.Design(n=N, coef=[1, -1], noise=1)(np.random.default_rng(seed), 7)[:2]


def errors(model, X, y, cv):
    return -cross_val_score(model, X, y, cv=cv, scoring="neg_mean_squared_error")


def test_training_sets_are_complements_or_share_a_quarter_of_the_rows():
    sets = [set(train) for train, _ in jl.Blocked3x2().split(np.zeros((N, 1)))]
    shared = sorted(len(one & other) for one, other in itertools.combinations(sets, 2))
    assert shared == [0] * 3 + [N // 4] * 12
    assert sets != [set(train) for train, _ in jl.Blocked3x2(1).split(np.zeros((N, 1)))]


@SPLITTERS
@pytest.mark.parametrize("rows", [9, 50])
def test_each_halving_is_used_both_ways_and_keeps_groups_whole(splitter, rows):
    groups = np.array([f"site {i % 7}" for i in range(rows)])
    splits = list(splitter.split(np.zeros((rows, 1)), None, groups))
    assert len(splits) == splitter.get_n_splits()
    for (train, test), (other_train, other_test) in zip(splits[::2], splits[1::2], strict=True):
        assert sorted([*train, *test]) == list(range(rows))
        assert (train.tolist(), test.tolist()) == (other_test.tolist(), other_train.tolist())
        assert not set(groups[train]) & set(groups[test])


@SPLITTERS
def test_the_verbs_keep_copies_together_and_spread_classes(splitter):
    X, y = table()
    copied = jl.nested_cv(DummyRegressor(), np.r_[X, X], np.r_[y, y], outer=splitter, inner=2)
    assert all(not set(train % N) & set(test % N) for train, test in copied.splits)
    rare = np.arange(N) < 4
    classes = jl.nested_cv(DummyClassifier(), X, rare, outer=splitter, inner=2)
    assert all(rare[train].sum() == 2 for train, _ in classes.splits)


def test_the_blocked_t_test_of_our_model_against_a_foreign_one():
    X, y = table()
    result = jl.compare([jl.Ridge(0.3), LinearRegression()], X, y, seed=2)
    d = errors(jl.Ridge(0.3), X, y, jl.Blocked3x2(2)) - errors(LinearRegression(), X, y, jl.Blocked3x2(2))
    t = d.mean() / np.sqrt(((d - d.mean()) ** 2).sum() / 6)
    (test,) = result.tests
    assert (test["first"], test["second"], test["df"]) == ("Ridge", "LinearRegression", (5,))
    assert_allclose([test["difference"], test["statistic"]], [d.mean(), t], rtol=1e-5)
    assert_allclose(test["p_value"], 2 * stats.t.sf(abs(t), 5), rtol=1e-5)
    assert json.loads(json.dumps(result.to_dict()))["tests"][0]["test"] == "blocked 3x2 t"
    assert "blocked 3x2 t" in str(result) and len(result.to_frame()) == 1


def test_the_five_by_two_tests():
    X, y = table()
    f, t = jl.compare(FOREIGN, X, y, jl.FiveByTwo()).tests
    d = np.subtract(*(errors(model, X, y, jl.FiveByTwo()) for model in FOREIGN.values())).reshape(5, 2)
    spread = ((d - d.mean(axis=1, keepdims=True)) ** 2).sum()
    assert t["statistic"] == pytest.approx(d[0, 0] / np.sqrt(spread / 5))
    assert f["p_value"] == pytest.approx(stats.f.sf((d**2).sum() / (2 * spread), 10, 5))


def test_other_splits_get_the_corrected_t_test():
    (X, y), cv = table(), RepeatedKFold(n_splits=4, n_repeats=3, random_state=0)
    result = jl.compare(FOREIGN, X, y, cv, scoring="r2")
    scores = [cross_val_score(model, X, y, cv=cv) for model in FOREIGN.values()]
    expected = stats.ttest_rel(*scores).statistic * np.sqrt((1 / 12) / (1 / 12 + 1 / 3))
    assert result.tests[0]["statistic"] == pytest.approx(expected)
    assert result.best == "line"


def test_a_tuned_model_is_tuned_inside_each_split():
    (X, y), tuned = table(), jl.Tuned(jl.Ridge(), {"alpha": [1, 0.3, 0.1, 0.01]}, cv=3)
    result = jl.compare({"tuned": tuned, "mean": DummyRegressor()}, X, y)
    assert_allclose(result.scores["tuned"], errors(tuned, X, y, jl.Blocked3x2()), rtol=1e-6)


def test_equal_models_do_not_differ_and_pairs_are_adjusted():
    X, y = table()
    result = jl.compare([LinearRegression(), jl.Ridge(1e-14), DummyRegressor(), DummyRegressor()], X, y)
    assert list(result.scores)[2:] == ["DummyRegressor 3", "DummyRegressor 4"]
    assert [test["p_value"] for test in result.tests[::5]] == [1, 1]
    assert result.tests[1]["p_adjusted"] == min(6 * result.tests[1]["p_value"], 1)
    assert_allclose(paired.holm(np.array([0.04, 0.01, 0.03])), [0.06, 0.03, 0.06])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: jl.compare([jl.Lasso()], X, y), "two or more"),
        (lambda X, y: jl.compare([jl.Lasso(), LogisticRegression()], X, y > 0), "cannot be compared"),
        (lambda X, y: jl.compare(FOREIGN, X, np.c_[y, y]), "one response"),
        (lambda X, y: jl.compare(FOREIGN, X, y, [(np.arange(9), [9])]), "one split"),
        (lambda X, y: jl.compare(FOREIGN, X, y, N, scoring="r2"), "undefined on split 1"),
        (lambda X, y: jl.compare(FOREIGN, X, y, groups=np.arange(N) % 3), "only 3 groups"),
        (lambda X, y: jl.Blocked3x2(-1), "seed must be"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(jl.InputError, match=message):
        call(*table())
