import json
from itertools import islice

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import jaxlasso as jl
from jaxlasso.selection.permutation import _orders

X = np.random.default_rng(0).standard_normal((48, 7))
NOISE = np.random.default_rng(1).standard_normal(48)
FOLDS = {"outer": 3, "inner": 2}


def orders(y, groups=None, rows=None, count=50):
    rows = np.arange(len(y)) if rows is None else rows
    return list(islice(_orders(y, rows, groups, np.random.default_rng(0)), count))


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
