"""Which columns become features, and what the others are used for."""

import numpy as np
import pandas as pd
import pytest

from jaxlasso.core.errors import InputError
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.options import Roles

N = 24
RNG = np.random.default_rng(0)
BASE = pd.DataFrame({name: RNG.normal(size=N) for name in ("a", "b", "c", "y")})


@pytest.fixture
def read(tmp_path):
    def read(extra=None, target="y", **roles):
        BASE.assign(**(extra or {})).to_csv(tmp_path / "t.csv", index=False)
        return read_dataset(tmp_path / "t.csv", Roles(target, **roles))

    return read


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("obs", np.arange(1, N + 1), "row number"),
        ("obs", RNG.permutation(N), "row number"),
        ("obs", np.delete(np.arange(101, 104 + N), [3, 4, 9]), "row number"),
        ("obs", [*range(1, N), np.nan], "row number"),
        ("Unnamed: 0", [0, 1, 2] * 8, "no name"),
        ("patient_id", np.arange(N) * 37, "row number"),
        ("name", [f"S{i}" for i in range(N)], "identifier"),
        ("seen", ["2024-03-01", "2024-04-02"] * 12, "dates"),
        ("visit date", [45000, 45100] * 12, "dates"),
        ("train", ["T", "F"] * 12, "split marker"),
        ("part", ["Train", "Test"] * 12, "split marker"),
        ("again", BASE["y"], "copy of the target"),
    ],
)
def test_columns_left_out_unless_asked_for(read, name, values, reason):
    extra, name = {name: values}, name.replace("Unnamed: 0", "column_5")
    data = read(extra)
    assert data.summary.left_out == {name: reason}
    assert f"Left out: {name}" in str(data.summary)
    assert name in read(extra, keep=[name]).X
    assert name in read(extra, features=[f"a,{name}"]).X
    assert name not in read(extra, features=["1-5"]).X


def test_an_integer_identifier_is_pointed_out(read):
    data = read({"ID": RNG.permutation(10_000)[:N]})
    assert "ID" in data.X
    assert "'ID' has whole numbers that never repeat" in str(data.summary)


def test_categories_and_missing_values(read):
    extra = {
        "gene": ["AA", "Aa", "aa"] * 8,
        "grade": ["None", "Mild", "-", "NA"] * 6,
        "zip": [10, 20] * 12,
        "a": ["?", "-", "", *BASE["a"][3:]],
        "y": [*BASE["y"][:-2], "NA", ""],
    }
    data = read(extra, categorical=["zip"])
    assert data.summary.categories == {
        "gene": ["AA", "Aa", "aa"],
        "grade": ["-", "Mild", "None"],
        "zip": ["10", "20"],
    }
    assert data.summary.missing == {"a": 3, "grade": 5}
    assert data.summary.rows_without_target == [24, 25]
    assert data.y.tolist() == BASE["y"][:-2].tolist()


@pytest.mark.parametrize(
    ("features", "expected"),
    [(["A"], "a"), (["1,3"], "ac"), (["2-3"], "bc"), (["a:b"], "ab"), (["c", "#1"], "ac"), (["*"], "abc")],
)
def test_features_by_name_number_range_or_pattern(read, features, expected):
    assert list(read(features=features).X) == list(expected)


def test_groups_weights_and_fixed_folds(read):
    extra = {"cage": list("pqr") * 8, "w": [1, 2] * 12, "k": [2, 1, 1, 3] * 6}
    data = read(extra, groups="cage", weights="w", fold_column="k", unpenalized=["A,b"])
    assert list(data.X) == ["a", "b", "c"]
    assert (data.groups.tolist(), data.weights.tolist()) == (extra["cage"], extra["w"])
    assert [len(test) for _, test in data.splits] == [12, 6, 6]
    assert data.unpenalized == ["a", "b"]
    ((train, test),) = read(extra, test_set="cage=Q").splits
    assert (len(train), test.tolist()) == (16, list(range(1, N, 3)))


@pytest.mark.parametrize(
    ("extra", "roles", "message"),
    [
        ({"price": BASE["a"]}, {"target": "prize"}, "no column 'prize'. Did you mean 'price'"),
        ({}, {"drop": ["2-9"]}, "--drop: t.csv has no column '2-9'"),
        ({}, {"drop": ["a-c"]}, "no column to use as a feature"),
        ({}, {"groups": "y"}, "--groups names the target"),
        ({}, {"unpenalized": ["y"]}, "'y' cannot be a feature"),
        ({"w": [1, -1] * 12}, {"weights": "w"}, "row 3, column 'w' holds '-1'"),
        ({"g": ["a", ""] * 12}, {"groups": "g"}, "row 3, column 'g' is empty"),
        ({"k": 1}, {"fold_column": "k"}, "only one value"),
        ({"k": ["a", "b"] * 12}, {"test_set": "k=c"}, "Its values are a, b"),
        ({"y": ""}, {}, "has no values"),
    ],
)
def test_bad_roles_are_refused(read, extra, roles, message):
    with pytest.raises(InputError, match=message):
        read(extra, **roles)


@pytest.mark.parametrize(
    ("name", "roles", "shape"),
    [
        ("prostate.data", Roles("lpsa"), (97, 8)),
        ("wpbc.data", Roles("3", drop=["1,2"]), (198, 32)),
        ("Residential-Building-Data-Set.xlsx", Roles("v-9", features=["5-107"]), (372, 103)),
        ("riboflavin.csv", Roles("y"), (71, 4088)),
        ("eyedata.csv", Roles("y"), (120, 200)),
        ("cookie.csv", Roles("y"), (72, 700)),
        ("colon.csv", Roles("y"), (62, 2000)),
        ("quine.csv", Roles("y"), (146, 4)),
    ],
)
def test_public_data(data_file, name, roles, shape):
    data = read_dataset(data_file(name), roles)
    assert data.X.shape == shape
    assert sum(data.summary.missing.values()) == (4 if name == "wpbc.data" else 0)
