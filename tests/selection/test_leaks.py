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


@pytest.mark.parametrize("last", [KNeighborsRegressor(1), jl.Lasso()], ids=["theirs", "ours"])
@pytest.mark.parametrize("names", [[f"s{row}" for row in range(96)], 1000 + 7 * np.arange(96)], ids=["text", "numbers"])
def test_sample_names_do_not_hide_copies_from_a_pipeline(last, names):
    frame = pd.DataFrame(np.tile(X, (2, 1))).add_prefix("g").assign(sample=names)
    model = make_pipeline(make_column_transformer(("drop", ["sample"]), remainder="passthrough"), last)
    splits = jl.nested_cv(model, frame, np.tile(Y, 2), outer=3, inner=2, final=None).splits
    assert all(not set(train % 48) & set(test % 48) for train, test in splits)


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
        (jl.Lasso(), Y, Y.round(4)),
        (jl.Lasso(), Y / np.ptp(Y) * 5, (Y / np.ptp(Y) * 5).round(2)),
        (jl.Lasso(), Y, [float(f"{value:.4g}") for value in Y]),
        (jl.LogisticNet(), np.where(Y.mean() < Y, "case", "control"), 1 * (Y.mean() < Y)),
        (jl.LogisticNet(), np.where(Y.mean() < Y, "case", "control"), 1 * (Y.mean() > Y)),
        (jl.LogisticNet(), 1 + (Y.mean() < Y), 1 + (Y.mean() < Y)),
        (jl.LogisticNet(), np.where(Y.mean() < Y, "case", "control"), np.where(Y.mean() < Y, "case", "control")),
    ],
)
def test_the_target_among_the_features_is_refused(verb, model, y, copy):
    with pytest.raises(jl.InputError, match=r"'outcome' is the target itself.*Leave it out"):
        verb(model, pd.DataFrame(X).add_prefix("g").assign(outcome=copy), y)


@pytest.mark.parametrize("column", [Y / 3, 1.001 * Y, Y + 0.001, -Y, Y + X[:, 0] / 1000, (Y / np.ptp(Y) * 5).round(1)])
def test_a_column_that_only_follows_the_target_is_a_feature(column):
    assert jl.nested_cv(jl.Lasso(), np.c_[X, column], Y, GRID).pooled["r2"] > 0.98


@pytest.mark.parametrize("model", [jl.LogisticNet(), make_pipeline("passthrough", jl.LogisticNet())])
def test_text_that_predicts_the_class_under_other_labels_is_a_feature(model):
    frame = pd.DataFrame(X).add_prefix("g").assign(smear=np.where(Y.mean() < Y, "dark", "pale"))
    result = jl.nested_cv(model, frame, np.where(Y.mean() < Y, "case", "control"), outer=3, inner=2, final=None)
    assert result.pooled["accuracy"] == 1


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


@pytest.mark.filterwarnings("error::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("rule", ["min", "1se"])
@pytest.mark.parametrize(
    "model",
    [
        ms.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 10]}),
        ms.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 10]}, cv=ms.TimeSeriesSplit(2)),
        linear_model.RidgeCV(),
        jl.LassoCV(),
        KNeighborsRegressor(),
    ],
    ids=["search", "splitter", "RidgeCV", "LassoCV", "neighbours"],
)
def test_an_estimator_with_no_grid_runs_on_a_short_series(model, rule):
    result = jl.nested_cv(model, X, Y, outer=ms.TimeSeriesSplit(), rule=rule)
    assert result.inner_loss.shape == (5, 1, 1) and np.isfinite(result.inner_loss).all()
    assert np.isfinite(result.predictions[8:]).all()


def test_forward_folds_are_fewer_where_rows_are_few_and_keep_their_gap(monkeypatch):
    seen = lanes_of(monkeypatch)
    result = jl.nested_cv(jl.Lasso(), X, Y, GRID, ms.TimeSeriesSplit(4, gap=3, test_size=9), final=None)
    assert np.isfinite(result.inner_loss[:, :, 0]).sum(axis=1).tolist() == [2, 4, 4, 4]
    assert all(train.max() + 3 < test.min() for train, test in seen)
    with pytest.raises(jl.InputError, match=r"takes 7 rows, but a training set has only 3.*smaller test_size"):
        jl.nested_cv(jl.Lasso(), X, Y, GRID, ms.TimeSeriesSplit(5, gap=5))


def test_foreign_folds_that_would_part_groups_are_refused():
    groups = np.arange(48) % 16
    with pytest.raises(jl.InputError, match=r"The cv of GridSearchCV split 1 puts group .* on both sides"):
        jl.nested_cv(ms.GridSearchCV(linear_model.Ridge(), GRID, cv=ms.KFold(3)), X, Y, groups=groups)
    with pytest.raises(jl.InputError, match="RidgeCV inside BaggingRegressor makes folds that would ignore"):
        jl.nested_cv(BaggingRegressor(linear_model.RidgeCV()), X, Y, groups=groups)
