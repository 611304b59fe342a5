import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

import jaxlasso as jl
from jaxlasso.selection import stability

RNG = np.random.default_rng(0)
X = RNG.standard_normal((96, 56))
Y = 2 * X[:, 3] - 2 * X[:, 7] + RNG.standard_normal(96)


@pytest.fixture
def halves(monkeypatch):
    """The row weights of the half-samples that are solved."""
    seen, solve = [], stability.solve

    def record(model, data, lanes, *rest, **options):
        seen.extend(lanes.train)
        return solve(model, data, lanes, *rest, **options)

    monkeypatch.setattr(stability, "solve", record)
    return seen


def test_frequencies_match_a_loop_over_complementary_halves(halves):
    result = jl.stability_selection(jl.Lasso(), X, Y, {"alpha": [0.6, 0.3]}, pairs=10)
    rows = np.array(halves) > 0
    assert (rows.sum(axis=1) == 48).all()
    assert (rows[::2] ^ rows[1::2]).all()
    assert len(np.unique(rows, axis=0)) == 20
    fits = [[Lasso(alpha, tol=1e-10).fit(scale(X[r]), Y[r]).coef_ for alpha in (0.6, 0.3)] for r in rows]
    chosen = np.any(fits, axis=1)
    assert (result.chosen == chosen).all()
    assert result.false_selections == pytest.approx(chosen.sum(axis=1).mean() ** 2 / (0.5 * 56))


def test_the_default_finds_the_true_features_with_a_bound_of_one():
    frame = pd.DataFrame(X).add_prefix("g")
    result = jl.stability_selection(jl.Lasso(), frame, Y)
    assert sorted(result.selected) == ["g3", "g7"]
    assert result.chosen.sum(axis=1).max() == result.size == 5
    assert result.false_selections <= 1
    assert result.to_frame()["frequency"].is_monotonic_decreasing
    assert json.loads(json.dumps(result.to_dict()))["selected"] == result.selected
    assert "Expected false selections: at most" in str(result)


def test_false_selections_on_noise_stay_under_the_bound():
    results = jl.stability_selection(jl.Lasso(), X, RNG.standard_normal((96, 20)), pairs=10)
    assert np.mean([len(names) for names in results.selected]) < np.mean(results.false_selections)


def test_halves_keep_groups_whole_and_skip_rows_without_weight(halves):
    groups, weight = np.arange(96) // 4, np.resize([2, 1, 1, 1], 96)
    weight[:8] = 0
    jl.stability_selection(jl.Lasso(), X, Y, pairs=3, groups=groups, sample_weight=weight)
    assert (np.array(halves[::2]) + halves[1::2] == weight).all()
    assert all(len({*(half[groups == g] > 0)}) == 1 for half in halves for g in range(24))


def test_halves_keep_classes_in_proportion(halves):
    y = np.sort(Y)[-25] < Y
    result = jl.stability_selection(jl.LogisticNet(l1_ratio=1), X, y, pairs=10)
    assert {half @ y for half in halves} == {12}
    assert sorted(result.selected) == ["x3", "x7"]


def test_unpenalised_and_excluded_features_do_not_compete():
    result = jl.stability_selection(jl.Lasso(penalty_factor={0: 0, 7: np.inf}), X, Y, pairs=5, size=1)
    assert (result.candidates, result.mean_size) == (54, 1)
    assert result.selected == ["x0", "x3"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (jl.Ridge(), {}, "sets coefficients to zero"),
        (jl.BoostedTrees(), {}, "sets coefficients to zero"),
        (jl.Lasso(penalty_factor=0), {}, "No feature is penalised"),
        (jl.Lasso(), {"threshold": 0.5}, "threshold must be over 0.5"),
        (jl.Lasso(), {"pairs": 0}, "pairs must be an integer"),
        (jl.Lasso(), {"size": 0.5}, "size must be an integer"),
    ],
)
def test_bad_input_is_refused(model, options, message):
    with pytest.raises(jl.InputError, match=message):
        jl.stability_selection(model, X, Y, **options)


def test_the_adaptive_nets_own_grid_is_limited_too():
    found = jl.stability_selection(jl.AdaptiveElasticNet(), X[:, 8:32], Y, pairs=10)  # columns of pure noise
    assert found.size == 3 and found.false_selections <= 1 and len(found.selected) <= 1
