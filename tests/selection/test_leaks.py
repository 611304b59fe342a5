"""Ways for a test row's answer to reach its model, other than through the fit."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn import model_selection as ms
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingRegressor
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxlasso as jl
from tests.linear.reference import simulate

X, Y = simulate(48, 7)
GRID = {"alpha": [1.0, 0.1, 0.01]}


def lanes_of(monkeypatch):
    """The training and test rows of every fold that the lasso is given."""
    seen, solve = [], jl.Lasso.solve

    def record(self, data, lanes, *others, **options):
        pairs = [] if lanes.test is None else zip(lanes.train, lanes.test, strict=True)
        seen.extend((np.flatnonzero(train), np.flatnonzero(test)) for train, test in pairs if test.any())
        return solve(self, data, lanes, *others, **options)

    monkeypatch.setattr(jl.Lasso, "solve", record)
    return seen


@pytest.mark.parametrize("outer", [8, ms.KFold(8, shuffle=True, random_state=0)], ids=["default", "given"])
def test_copied_rows_of_genotypes_predict_nothing(outer):
    rng = np.random.default_rng(0)
    genotypes, y = np.tile(rng.integers(0, 3, (50, 1000)), (2, 1)), np.tile(rng.standard_normal(50), 2)
    result = jl.nested_cv(jl.Lasso(), genotypes, y, GRID, outer, final=None)
    assert all(not set(train % 50) & set(test % 50) for train, test in result.splits)
    assert result.pooled["r2"] < 0.05


def test_copies_among_few_columns_are_known_by_their_response():
    rng = np.random.default_rng(0)
    answers, y = np.tile(rng.integers(0, 2, (50, 7)), (2, 1)), np.tile(rng.standard_normal(50), 2)
    splits = jl.nested_cv(jl.Lasso(), answers, y, GRID, final=None).splits
    assert all(not set(train % 50) & set(test % 50) for train, test in splits)


@pytest.mark.parametrize("coded", [lambda frame: frame, pd.get_dummies], ids=["text", "indicators"])
def test_rows_that_are_equal_by_chance_stay_free(coded, data_file):
    frame = pd.read_csv(data_file("quine.csv"))
    result = jl.nested_cv(jl.Ridge(), coded(frame.drop(columns="y")), frame["y"], GRID, final=None)
    for (_, test), (_, expected) in zip(
        result.splits, ms.KFold(8, shuffle=True, random_state=0).split(frame), strict=True
    ):
        assert_array_equal(test, expected)


def patients():
    rng, number = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    frame = pd.DataFrame(rng.standard_normal((30, 60))[number] + 0.05 * rng.standard_normal((90, 60))).add_prefix("g")
    return frame.assign(patient_id=1000 + 7 * number), rng.standard_normal(30)[number]


def test_a_subject_column_in_a_frame_becomes_the_groups():
    frame, y = patients()
    with pytest.warns(jl.JaxlassoWarning, match="Left out 'patient_id'"):
        found, ignored = (jl.nested_cv(jl.Lasso(), frame, y, GRID, groups=g, final=None) for g in (None, "none"))
    assert found.pooled["r2"] < 0.1 < 0.8 < ignored.pooled["r2"]
    assert "'patient_id' names 30 subjects" in str(found) and "patient_id" not in str(ignored)


def test_another_librarys_estimator_may_not_use_an_identifier():
    frame = pd.DataFrame(X).add_prefix("g").assign(sample_id=1000 + 3 * np.argsort(np.argsort(Y)))
    with pytest.raises(jl.InputError, match=r"'sample_id' is an identifier.*Leave it out"):
        jl.nested_cv(linear_model.Ridge(), frame, Y, GRID)
    blind = make_pipeline(make_column_transformer((StandardScaler(), ["g0", "g1"])), linear_model.Ridge())
    assert jl.nested_cv(blind, frame, Y).pooled == jl.nested_cv(blind, frame.drop(columns="sample_id"), Y).pooled


@pytest.mark.parametrize(
    "verb",
    [jl.nested_cv, jl.tune, jl.permutation_test, lambda model, *table: jl.compare([model, model], *table)],
    ids=["nested_cv", "tune", "permutation_test", "compare"],
)
@pytest.mark.parametrize(
    ("model", "y", "copy"),
    [
        (jl.Lasso(), Y, Y),
        (linear_model.Ridge(), Y + 1000, (Y + 1000).astype(np.float32)),
        (jl.Lasso(missing="mean"), Y, np.where(np.arange(48) % 9, Y, np.nan)),
        (jl.LogisticNet(), 1 + (Y.mean() < Y), 1 + (Y.mean() < Y)),
        (jl.LogisticNet(), np.where(Y.mean() < Y, "case", "control"), np.where(Y.mean() < Y, "case", "control")),
    ],
)
def test_the_target_among_the_features_is_refused(verb, model, y, copy):
    with pytest.raises(jl.InputError, match=r"'outcome' is the target itself.*Leave it out"):
        verb(model, pd.DataFrame(X).add_prefix("g").assign(outcome=copy), y)


def test_an_estimators_own_fit_takes_the_target_among_the_features():
    for model in (jl.Lasso(1e-4), jl.LassoCV()):
        assert model.fit(np.c_[X, Y], Y).score(np.c_[X, Y], Y) > 0.999


def test_a_rare_variant_that_matches_a_rare_class_by_chance_is_no_copy():
    variants, y = np.tile(np.eye(48), 2), np.arange(48) == 3
    assert jl.tune(jl.LogisticNet(), variants, y, {"alpha": [1000]}).best_index == 0


@pytest.mark.parametrize("given", [lambda s: s, lambda s: list(s.split(X))], ids=["splitter", "list"])
def test_inner_folds_run_forward_if_the_outer_ones_do(given, monkeypatch):
    seen = lanes_of(monkeypatch)
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID, given(ms.TimeSeriesSplit(2, gap=2)), 3)
    assert len(seen) == 3 * 3 and all(train.max() + 2 < test.min() for train, test in seen)
    assert_allclose(result.final_tuning.loss, jl.tune(jl.Lasso(), X, Y, GRID, ms.TimeSeriesSplit(3, gap=2)).loss)


class Spy(KNeighborsRegressor):
    """Its first feature is the row's number."""

    splits = []  # noqa: RUF012

    def predict(self, X):
        Spy.splits.append((self._fit_X[:, 0].astype(int), np.asarray(X)[:, 0].astype(int)))
        return super().predict(X)


@pytest.mark.parametrize("cv", [3, None, ms.GroupKFold(3)])
@pytest.mark.parametrize("wrap", [lambda search: search, lambda search: make_pipeline("passthrough", search)])
def test_a_foreign_search_keeps_groups_whole(cv, wrap):
    Spy.splits.clear()
    search = wrap(ms.GridSearchCV(Spy(), {"n_neighbors": [1, 3]}, cv=cv))
    result = jl.nested_cv(search, np.c_[np.arange(48), X], Y, outer=3, inner=3, groups=np.arange(48) % 16)
    assert len(Spy.splits) > 50 and all(not set(train % 16) & set(test % 16) for train, test in Spy.splits)
    assert repr(result.final_model.get_params()) == repr(search.get_params())


def test_a_foreign_search_runs_forward_in_time():
    Spy.splits.clear()
    search = ms.GridSearchCV(Spy(), {"n_neighbors": [1, 2]}, cv=2)
    jl.nested_cv(search, np.c_[np.arange(48), X], Y, outer=ms.TimeSeriesSplit(2), inner=2)
    assert len(Spy.splits) > 20 and all(train.max() < test.min() for train, test in Spy.splits)


def test_foreign_folds_that_would_part_groups_are_refused():
    groups = np.arange(48) % 16
    with pytest.raises(jl.InputError, match=r"The cv of GridSearchCV split 1 puts group .* on both sides"):
        jl.nested_cv(ms.GridSearchCV(linear_model.Ridge(), GRID, cv=ms.KFold(3)), X, Y, groups=groups)
    with pytest.raises(jl.InputError, match="RidgeCV inside BaggingRegressor makes folds that would ignore"):
        jl.nested_cv(BaggingRegressor(linear_model.RidgeCV()), X, Y, groups=groups)
