import json
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import model_selection as ms

import jaxlasso as jl
from jaxlasso.selection.exchange import Exchange

X = np.random.default_rng(0).standard_normal((48, 7))
NOISE = np.random.default_rng(1).standard_normal(48)
FOLDS = {"outer": 3, "inner": 2}


def orders(y, groups=None, rows=None, count=50):
    rows = np.arange(len(y)) if rows is None else rows
    return list(islice(Exchange(y, rows, groups).orders(np.random.default_rng(0)), count))


@pytest.mark.parametrize("weight", [None, np.resize([1.0, 2, 0, 1], 48)])
def test_each_permutation_is_a_whole_nested_cv(weight):
    y, offset = 0.4 * X[:, 0] + NOISE, None if weight is None else np.linspace(0, 3, 48)
    test = jl.permutation_test(jl.Lasso(), X, y, None, 35, **FOLDS, sample_weight=weight, offset=offset)
    expected = []
    for order in orders(np.arange(48), rows=None if weight is None else np.flatnonzero(weight), count=36):
        moved = {} if weight is None else {"sample_weight": weight[order], "offset": offset[order]}
        expected.append(jl.nested_cv(jl.Lasso(), X, y[order], **FOLDS, final=None, **moved).pooled["mse"])
    assert_allclose(test.to_frame()["mse"], expected)
    assert test.p_value == (1 + np.sum(np.array(expected[1:]) <= expected[0])) / 36 == test.p_values["r2"]


def test_a_clear_signal_gets_the_least_p_value():
    test = jl.permutation_test(jl.Lasso(), X, 3 * X[:, 0] + NOISE, permutations=19, scoring=None, **FOLDS)
    assert test.p_value == 0.05
    assert "p = 0.05 for mse, the least" in str(test)
    assert len(json.loads(json.dumps(test.to_dict()))["null_scores"]) == 19


def test_ties_count_against_the_model():
    test = jl.permutation_test(jl.LogisticNet(), X, X[:, 0] > 0, {"alpha": [10]}, 9, **FOLDS)
    assert test.p_values == dict.fromkeys(test.observed, 1.0)


def test_groups_with_one_response_each_trade_it():
    groups = np.repeat(np.arange(5), [1, 2, 3, 4, 5])
    y = np.array([10, 20, 30, 40, 50])[groups]
    found = [y[order] for order in orders(y, groups)]
    for shuffled in found:
        assert sorted({*zip(groups, shuffled, strict=True)}) == [*enumerate(shuffled[[0, 1, 3, 6, 10]])]
        assert set(shuffled) == set(y)
    assert {shuffled[0] for shuffled in found} == set(y)


def test_other_groups_trade_with_those_of_their_size_and_are_shuffled_inside():
    groups = np.array(list("abcabcdde" + "ddfff"))
    members = {frozenset(np.flatnonzero(groups == g)) for g in groups}
    found = orders(np.arange(len(groups)), groups)
    for order in found:
        assert {frozenset(order[list(own)]) for own in members} == members
    assert {order[0] for order in found} == set(range(6))


def test_p_values_are_uniform_on_noise_that_is_shared_within_groups():
    groups, rng = np.arange(48) // 4, np.random.default_rng(0)
    grouped = rng.standard_normal((12, 7))[groups] + 0.1 * X
    Y = rng.standard_normal((12, 40))[groups] + 0.1 * rng.standard_normal((48, 40))
    tests = jl.permutation_test(jl.Lasso(), grouped, Y, {"alpha": [0.3, 0.1]}, 15, **FOLDS, groups=groups)
    assert stats.kstest(np.array(tests.p_value) - rng.random(40) / 16, "uniform").pvalue > 0.01


def test_screening_noise_inside_the_folds_finds_nothing_and_screening_first_seems_to():
    rng = np.random.default_rng(0)
    wide, Y = rng.standard_normal((48, 600)), rng.permuted(np.tile(np.arange(48) % 2, (40, 1)), axis=1).T
    model, grid = jl.LogisticNet(screen=jl.SIS(7)), {"alpha": [0.3, 0.1, 0.03]}
    honest = jl.nested_cv(model, wide, Y, grid, **FOLDS, final=None).scores["auc"].mean(axis=1)
    assert abs(honest.mean() - 0.5) < 3 * stats.sem(honest) < 0.06
    kept = np.argsort(np.abs(np.corrcoef(Y[:, 0], wide.T)[0, 1:]))[-7:]
    assert jl.nested_cv(jl.LogisticNet(), wide[:, kept], Y[:, 0], grid, **FOLDS).scores["auc"].mean() > 0.8


@pytest.mark.parametrize("permutations", [0, 2.5, 10**9])
def test_a_bad_number_of_permutations_is_refused(permutations):
    with pytest.raises(jl.InputError, match="permutations must be an integer from 1"):
        jl.permutation_test(jl.Lasso(), X, NOISE, permutations=permutations)


def test_fixed_folds_that_were_stratified_on_the_classes_do_not_make_noise_significant():
    rng, y = np.random.default_rng(0), np.arange(40) % 2
    outer = list(ms.StratifiedKFold(8).split(y, y))
    tables = rng.standard_normal((40, 40, 8))
    tests = [jl.permutation_test(jl.LogisticNet(), own, y, {"alpha": [1, 0.1]}, 19, outer, 2) for own in tables]
    assert sum(test.p_value <= 0.05 for test in tests) <= stats.binom.ppf(0.99, 40, 0.05)


class Stored:
    def __init__(self, splits):
        self.splits = splits

    def split(self, X, y=None, groups=None):
        return iter(self.splits)


@pytest.mark.parametrize("wrap", [lambda splitter: splitter, lambda splitter: Stored(list(splitter.split()))])
def test_a_splitter_of_fixed_folds_is_tested_as_its_list_is(wrap):
    fixed = ms.PredefinedSplit(np.arange(48) % 3)
    one, other = (jl.permutation_test(jl.Lasso(), X, NOISE, None, 5, o, 2) for o in (wrap(fixed), list(fixed.split())))
    assert_allclose(one.null_scores, other.null_scores)


@pytest.mark.parametrize("groups", [None, np.arange(48) // 2])
@pytest.mark.parametrize("y", [np.arange(48), np.arange(48) // 2], ids=["by row", "by pair"])
def test_under_fixed_folds_a_response_stays_in_its_fold(y, groups):
    side = np.arange(48) // 2 % 3
    found = list(islice(Exchange(y, np.arange(48), groups, side).orders(np.random.default_rng(0)), 200))
    assert all((side[order] == side).all() and sorted(y[order]) == sorted(y) for order in found)
    assert {y[order[0]] for order in found} == set(y[side == 0])


@pytest.mark.parametrize(
    ("outer", "message"),
    [
        (list(ms.LeaveOneOut().split(X)), "too few can. Give outer as a number of folds or a splitter"),
        (list(ms.ShuffleSplit(30, test_size=0.3, random_state=0).split(X)), "too few can"),
        (ms.TimeSeriesSplit(), "run forward in time"),
    ],
    ids=["leave-one-out", "many shuffles", "time"],
)
def test_folds_that_allow_no_valid_permutation_are_refused(outer, message):
    with pytest.raises(jl.InputError, match=message):
        jl.permutation_test(jl.Lasso(), X, NOISE, outer=outer)


def test_an_effect_between_groups_of_unequal_sizes_is_found():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), np.arange(2, 14))
    table = rng.standard_normal((12, 3))[groups] + 0.05 * rng.standard_normal((90, 3))
    y = 3 * table[:, 0] + 0.1 * rng.standard_normal(90)
    test = jl.permutation_test(jl.Lasso(), table, y, permutations=39, groups=groups, **FOLDS)
    assert test.p_value == 0.025 and "72 of 90 rows" in str(test)


def test_groups_too_unequal_to_trade_are_refused():
    with pytest.raises(jl.InputError, match="differ too much in size"):
        jl.permutation_test(jl.Lasso(), X, NOISE, groups=np.repeat(np.arange(4), [1, 2, 3, 42]), **FOLDS)
