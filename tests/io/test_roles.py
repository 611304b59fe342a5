"""Which columns become features, and what the others are used for."""

import numpy as np
import pandas as pd
import pytest

from jaxlasso.core.errors import InputError
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.options import ModelOptions, Roles
from jaxlasso.io.recipe import Recipe
from jaxlasso.selection.features import encode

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
        ("patient_id", np.arange(N) * 37, "identifier"),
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


def test_codes_are_levels_as_typed(read):
    codes = ["042", "0042", "345.1", "345.10"]
    data = read({"dx": codes * 6}, categorical=["dx"])
    assert data.summary.categories == {"dx": sorted(codes)}
    assert data.X["dx"].tolist() == codes * 6
    assert read({"y": codes * 6}, categorical=["y"]).y.tolist() == codes * 6


@pytest.mark.parametrize("levels", [["1", "2", "7"], [1, 2, 7]], ids=["text", "numbers"])
def test_a_parquet_category_stays_one(tmp_path, levels):
    BASE.assign(dx=pd.Categorical(levels * 8)).to_parquet(tmp_path / "t.parquet")
    assert read_dataset(tmp_path / "t.parquet", Roles("y")).summary.categories == {"dx": ["1", "2", "7"]}


@pytest.mark.parametrize("limit", ["<LOD", "< 0.05", "BLQ", "n.d."])
@pytest.mark.parametrize("below", [5, 15, 20, 23])
def test_a_column_mostly_below_a_limit_is_refused_in_a_file_and_in_a_frame(read, limit, below):
    column = [limit] * below + [str(value % 4 + 1) for value in range(N - below)]
    with pytest.raises(InputError, match=f"row 2, column 'il6' holds '{limit}', which is a limit.*--categorical"):
        read({"il6": column})
    with pytest.raises(InputError, match=f"'il6' holds numbers, but has the text '{limit}'.*dtype category"):
        encode(BASE.assign(il6=column))
    assert limit in read({"il6": column}, categorical=["il6"]).summary.categories["il6"]


@pytest.mark.parametrize(
    ("cells", "features"),
    [
        (["yes", "Yes", "yes", "no.", "no", "no"], ["v=no", "v=yes"]),
        (["A", "a", "A"], ["v=A", "v=a"]),
        (["AA", "Aa", "aa"], ["v=AA", "v=Aa", "v=aa"]),
        (["mild", "N/A", "NULL", "#N/A", "None", "-"], ["v=(missing)", "v=-", "v=None", "v=mild"]),
        (["1.5", "2", "n.a.", "-", "N/A", "2"], ["v"]),
        (["0", "1-3", "1-3", "4 or more"], ["v=0", "v=1-3", "v=4 or more"]),
    ],
)
@pytest.mark.filterwarnings("ignore:Read '")
def test_a_file_and_a_frame_have_the_same_labels_and_missing_values(read, cells, features):
    column = cells * (N // len(cells))
    (from_file, columns), (from_frame, same) = encode(read({"v": column}).X[["v"]]), encode(pd.DataFrame({"v": column}))
    assert columns.encoded_names() == same.encoded_names() == features
    np.testing.assert_array_equal(from_file, from_frame)


@pytest.mark.parametrize(
    ("features", "expected"),
    [(["A"], "a"), (["1,3"], "ac"), (["2-3"], "bc"), (["a:b"], "ab"), (["c", "#1"], "ac"), (["*"], "abc")],
)
def test_features_by_name_number_range_or_pattern(read, features, expected):
    assert list(read(features=features).X) == list(expected)


def test_groups_weights_and_fixed_folds(read):
    extra = {"cage": list("pqr") * 8, "w": [1, 2] * 12, "k": [2, 1, 1, 3] * 6}
    with pytest.raises(InputError, match="subject p of 'cage' on both sides"):
        read(extra, groups="cage", fold_column="k")
    data = read(
        extra | {"pen": list("pqrs") * 6},
        groups="pen",
        weights="w",
        fold_column="k",
        drop=["cage"],
        unpenalized=["A,b"],
    )
    assert list(data.X) == ["a", "b", "c"]
    assert (data.groups.tolist(), data.weights.tolist()) == (list("pqrs") * 6, extra["w"])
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
        ("nki70.csv", Roles("event", drop=["time"], unpenalized=["Diam,N,ER,Grade,Age"]), (144, 75)),
        ("srbct.csv", Roles("y"), (83, 2308)),
        ("wheat.csv", Roles("yield1", drop=["2-4"]), (599, 1279)),
        ("beer-samples.csv", Roles("months"), (86, 1)),
    ],
)
def test_public_data(data_file, name, roles, shape):
    data = read_dataset(data_file(name), roles)
    Recipe(ModelOptions()).prepare(data)
    assert (data.X.shape, data.groups) == (shape, None)
    assert sum(data.summary.missing.values()) == (4 if name == "wpbc.data" else 0)
