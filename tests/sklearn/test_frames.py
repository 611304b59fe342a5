"""Data frames as users have them: text, missing values, every dtype, and other libraries' frames."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import jaxlasso as jl
from jaxlasso.core.data import Columns
from jaxlasso.selection.features import encode

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")
ROWS = 48


def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=ROWS).round(2), "age": rng.integers(20, 80, ROWS).astype(float)})
    X["smokes"] = (rng.random(ROWS) < 0.4).astype(float)
    X["site"] = rng.choice(["Bern", "Genève", "Zug"], ROWS)
    y = 2 * X["dose"] + (X["site"] == "Bern") + X["smokes"] + rng.normal(size=ROWS) / 2
    X.loc[[3, 20], "age"] = X.loc[5, "smokes"] = X.loc[[7, 30], "site"] = np.nan
    X.loc[0, "site"] = "Chur"  # the first fold never trains on it
    return X, y.to_numpy()


X, Y = table()
FORMS = {
    "nullable": lambda: X.astype({"dose": "Float64", "age": "Int64", "smokes": "boolean", "site": "string"}),
    "arrow dtypes": lambda: X.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda: X.astype(object).where(X.notna(), None),
    "object flags": lambda: X.assign(smokes=X["smokes"].map({0.0: False, 1.0: True})),
    "category with unused levels": lambda: X.assign(
        site=pd.Categorical(X["site"], ["Zug", "Basel", "Genève", "Chur", "Bern"], ordered=True)
    ),
    "text with words for missing": lambda: X.astype(str).fillna({"age": "?", "smokes": " NA", "site": ""}),
    "decimals": lambda: X.assign(dose=[Decimal(str(value)) for value in X["dose"]]),
    "sparse": lambda: X.astype({"smokes": pd.SparseDtype(float, 0.0)}),
    "repeated index": lambda: X.set_axis(["a", "b"] * (ROWS // 2)),
    "arrow table": lambda: pa.Table.from_pandas(X),
    "polars": lambda: pytest.importorskip("polars").from_pandas(X),
    "polars category": lambda: pytest.importorskip("polars").from_pandas(X.astype({"site": "category"})),
}


@pytest.fixture(scope="module")
def model():
    return jl.Lasso(0.02, missing="mean").fit(X, Y)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_is_the_same_table(form, model):
    (matrix, columns), (expected, expected_columns) = encode(form()), encode(X)
    assert columns == expected_columns
    assert_array_equal(matrix, expected)
    assert_array_equal(model.predict(form()), model.predict(X))


def test_levels_and_imputed_values_are_learnt_inside_each_fold():
    numbers = (SimpleImputer(), ["dose", "age", "smokes"])
    columns = make_column_transformer(numbers, (OneHotEncoder(handle_unknown="ignore"), ["site"]))
    peer = make_pipeline(columns, StandardScaler(), linear_model.ElasticNet(0.05, tol=1e-12))
    ours = jl.ElasticNet(missing="mean", tol=1e-12)
    result = jl.nested_cv(ours, X, Y, {"alpha": [0.05]}, outer=KFold(3), inner=2)
    expected = cross_val_predict(peer, X, Y, cv=KFold(3))
    # The first row's site is new to its fold, so it is predicted as the average of the sites in training.
    expected[0] = peer.fit(X[16:], Y[16:]).predict(X.iloc[[0] * 32].assign(site=X["site"][16:].to_numpy())).mean()
    assert_allclose(result.predictions, expected, atol=1e-7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: jl.Lasso(missing="mean", screen=jl.SIS(4)),
        lambda: jl.BoostedTrees(20, max_depth=2, learning_rate=0.2),
    ],
)
def test_new_levels_in_the_test_rows_change_nothing(make):
    spoilt, test = X.copy(), np.arange(16)
    spoilt.loc[test, "site"] = ["Aarau", "Zzz"] * 8
    spoilt.loc[test, "age"] = [np.nan, 1e6] * 8
    outer = [(np.arange(16, ROWS), test)]
    one, other = (jl.nested_cv(make(), each, Y, outer=outer, inner=2, final=None) for each in (X, spoilt))
    assert_allclose(one.inner_loss, other.inner_loss, rtol=1e-8)
    assert_allclose(one.fold_models[0].predict(X[16:]), other.fold_models[0].predict(X[16:]), rtol=1e-8)


def test_columns_are_matched_by_name(model):
    shuffled = X.assign(extra=datetime.date(2020, 1, 1)).iloc[:, ::-1]
    assert_array_equal(model.predict(shuffled), model.predict(X))
    assert_array_equal(model.predict(pa.Table.from_pandas(shuffled)), model.predict(X))
    with pytest.raises(jl.InputError, match="lacks 1 of the model's columns: 'age'"):
        model.predict(X.drop(columns="age"))


def test_one_row_is_predicted_as_it_is_among_the_others(model):
    alone = [model.predict(pd.DataFrame([X.iloc[i].to_dict()]))[0] for i in range(10)]
    assert_allclose(alone, model.predict(X[:10]))


def smokers():
    X = pd.DataFrame({"smokes": ["yes"] * 12 + ["no"] * 36, "dose": np.random.default_rng(2).normal(size=ROWS)})
    return jl.Lasso(0.01).fit(X, 4.0 * (X["smokes"] == "yes") + X["dose"])


def test_another_spelling_of_a_label_is_that_label():
    no, *others = smokers().predict(pd.DataFrame({"smokes": ["no", "No", " NO.", "no"], "dose": 0.0}))
    assert no == pytest.approx(0, abs=0.05)
    assert_array_equal(others, no)


@pytest.mark.parametrize(("label", "named"), [("maybe", "'maybe'"), (None, r"'\(missing\)'")])
def test_an_unseen_label_is_the_average_of_the_known_ones(label, named):
    model = smokers()
    with pytest.warns(jl.JaxlassoWarning, match=f"never saw {named} in 'smokes'") as caught:
        yes, no, unseen, again = model.predict(pd.DataFrame({"smokes": ["yes", "no", label, label], "dose": 0.0}))
    assert len(caught) == 1
    assert unseen == again == pytest.approx(0.25 * yes + 0.75 * no)


def test_a_level_that_was_trained_on_is_never_taken_for_another():
    known = Columns(1, ("v",), {"v": ["N/A", "No", "no"]})
    assert_array_equal(encode(pd.DataFrame({"v": ["N/A", "No", "no"]}), known)[0], np.eye(3))
    with pytest.warns(jl.JaxlassoWarning, match="never saw 'NO'.*none of its levels"):
        assert not encode(pd.DataFrame({"v": ["NO"]}), known)[0].any()


def test_numbered_categories_keep_their_levels_whatever_the_dtype():
    grade = np.arange(ROWS) % 3
    _, columns = encode(pd.DataFrame({"grade": pd.Categorical(grade)}))
    for again in (grade, grade.astype(np.float32), grade.astype(str), pd.array(grade, "Int64")):
        assert_array_equal(encode(pd.DataFrame({"grade": again}), columns)[0], np.eye(3)[grade])


def test_an_identifier_is_left_out_unless_it_is_declared_a_category(model):
    named = X.assign(patient=[f"P{i}" for i in range(ROWS)])
    with pytest.warns(jl.JaxlassoWarning, match="Left out 'patient'"):
        fitted = jl.Lasso(0.02, missing="mean").fit(named, Y)
    assert fitted.encoded_names_ == model.encoded_names_
    assert_allclose(fitted.predict(named), model.predict(X))
    assert len(encode(named.astype({"patient": "category"}))[1].levels["patient"]) == ROWS


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([*map(str, range(ROWS - 1)), "lost"], r"'new' holds numbers, but has the text 'lost' in row 47"),
        (pd.date_range("2020", periods=ROWS), "'new' holds datetime"),
        ([datetime.date(2020, 1, 1)] * ROWS, "'new' holds date"),
        ([[1, 2]] * ROWS, "'new' holds lists"),
        ([np.inf] * ROWS, "infinity in row 0, column 'new'"),
    ],
)
def test_a_column_that_cannot_be_a_feature_is_named(column, message):
    with pytest.raises(jl.InputError, match=message):
        jl.Lasso(missing="mean").fit(X.assign(new=column), Y)


@pytest.mark.parametrize("dtype", ["Float64", "double[pyarrow]", object])
def test_the_response_may_have_any_number_dtype(model, dtype):
    y = pd.Series(Y, dtype=dtype)
    assert_array_equal(jl.Lasso(0.02, missing="mean").fit(X, y).coef_, model.coef_)
    with pytest.raises(jl.InputError, match="y contains NaN in row 2"):
        jl.Lasso(missing="mean").fit(X, y.mask(y.index == 2))


@pytest.mark.parametrize("outer", [3, jl.Blocked3x2()], ids=str)
def test_copies_of_a_row_stay_together_in_default_splits(outer):
    origin = np.random.default_rng(1).permutation(np.arange(ROWS) % 24)
    result = jl.nested_cv(jl.Lasso(missing="mean"), X.iloc[origin], Y[origin], outer=outer, inner=2)
    for train, test in result.splits:
        assert not set(origin[train]) & set(origin[test])
