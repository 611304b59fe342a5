"""Rows that are matched by name, and labels that a fold never saw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from tests.linear.reference import simulate

X, Y = simulate(48, 7)
GRID = {"alpha": [1.0, 0.1, 0.01]}
FRAME = pd.DataFrame(X, [f"s{i}" for i in range(48)]).add_prefix("g")
GIVEN = {"y": Y, "groups": np.arange(48) // 3, "sample_weight": 1 + np.arange(48) % 3, "offset": np.linspace(0, 4, 48)}


def shuffled(values, index=FRAME.index):
    return pd.Series(values, index).sample(frac=1, random_state=len(set(values)))


@pytest.mark.parametrize("name", GIVEN)
def test_rows_are_matched_by_name(name):
    moved = GIVEN | {name: shuffled(GIVEN[name])}
    for outcome in (
        lambda given: jl.nested_cv(jl.Lasso(), FRAME, grid=GRID, **given).predictions,
        lambda given: jl.LassoCV().fit(FRAME, **given).predict(FRAME, offset=given["offset"]),
        lambda given: jl.compare([jl.Lasso(0.1), jl.LassoCV()], FRAME, **given).scores["LassoCV"],
        lambda given: jl.stability_selection(jl.Lasso(), FRAME, pairs=3, **given).frequency,
    ):
        assert_allclose(outcome(moved), outcome(GIVEN))


def test_fit_score_and_fit_grid_match_rows_too():
    y, weight = GIVEN["y"], GIVEN["sample_weight"]
    expected, moved = jl.Lasso(0.1).fit(X, y, weight), (shuffled(y), shuffled(weight))
    assert jl.Lasso(0.1).fit(FRAME, *moved).score(FRAME, *moved) == pytest.approx(expected.score(X, y, weight))
    assert_allclose(jl.fit_grid(jl.Lasso(), FRAME, moved[0], {"alpha": [0.1]}, moved[1]).coef[0, 0], expected.coef_)


def test_a_sample_sheet_may_have_more_rows():
    assert_allclose(jl.Lasso(0.1).fit(FRAME[:40], shuffled(Y)).coef_, jl.Lasso(0.1).fit(X[:40], Y[:40]).coef_)


@pytest.mark.parametrize(
    ("frame", "y", "message"),
    [
        (FRAME.reset_index(drop=True), shuffled(Y, range(48)), r"same numbers in another order.*y\.loc\[X\.index\]"),
        (FRAME, shuffled(Y).rename({"s7": "S7"}), "no value for 1 rows of X, the first being 's7'"),
        (FRAME.rename({"s7": "s8"}), shuffled(Y).rename({"s7": "s8"}), "'s8' repeats"),
    ],
)
def test_labels_that_cannot_be_matched_safely_are_refused(frame, y, message):
    with pytest.raises(jl.InputError, match=message):
        jl.tune(jl.Lasso(), frame, y)


def test_a_frame_with_a_new_index_goes_by_position():
    y = pd.Series(Y, 2 * np.arange(48)[::-1])
    assert_allclose(jl.Lasso(0.1).fit(pd.DataFrame(X), y).coef_, jl.Lasso(0.1).fit(X, Y).coef_)


@pytest.mark.parametrize("factor", [None, {"site": 0}], ids=["penalised", "unpenalised"])
def test_a_fold_takes_a_label_that_it_never_saw_as_the_average(factor):
    site = np.array(["rare", *np.resize(["a", "a", "b", "c"], 47)])
    frame, y = FRAME.assign(site=site), Y + 9 * (site == "a")
    model, split = jl.Lasso(0.05, penalty_factor=factor, tol=1e-11), [(np.arange(12, 48), np.arange(12))]
    fitted = model.fit(frame[12:], y[12:])
    expected = np.r_[fitted.predict(frame.iloc[[0] * 36].assign(site=site[12:])).mean(), fitted.predict(frame[1:12])]
    result = jl.nested_cv(model, frame, y, {"alpha": [0.05]}, split, 2)
    assert_allclose(result.predictions[:12], expected, rtol=1e-6)
    assert_allclose(result.fold_models[0].predict(frame[:12]), expected, rtol=1e-6)
    assert_allclose(jl.tune(model, frame, y, {"alpha": [0.05]}, split).loss, np.mean((y[:12] - expected) ** 2), 1e-5)


@pytest.mark.parametrize(
    ("in_x", "in_y"),
    [
        ("TCGA-S{}".format, "TCGA.S{}".format),
        ("S{}".format, "s{}".format),
        (lambda k: str(1000 + k), lambda k: 1000 + k),
    ],
    ids=["punctuation", "case", "type"],
)
def test_names_that_are_written_differently_must_be_in_one_order(in_x, in_y):
    values = np.random.default_rng(0).normal(size=(30, 3))
    frame = pd.DataFrame(values, index=map(in_x, range(30)))
    y = pd.Series(values.sum(axis=1), index=map(in_y, range(30)))
    with pytest.raises(jl.InputError, match=rf"{in_x(0)!r} in X is {in_y(0)!r} in y"):
        jl.Lasso(0.01).fit(frame, y.iloc[::-1])
    for by_position in (y, y.set_axis([f"other{k}" for k in range(30)]), y.reset_index(drop=True)):
        assert jl.Lasso(0.01).fit(frame, by_position).score(frame, y.to_numpy()) > 0.99
