"""Subjects wherever a table may hide them, the groups that a user gives, and columns that are neither."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.model_selection import KFold

import jaxlasso as jl
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.options import Roles
from jaxlasso.selection.inputs import check_folded
from jaxlasso.sweeps.sources import read_sources

pytestmark = pytest.mark.filterwarnings("ignore:Left out")
RNG = np.random.default_rng(0)
ROWS = 60
SUBJECT, PLATE = np.arange(ROWS) // 3, np.arange(ROWS) % 6
NUMBERS = (1000 + RNG.permutation(9000)[:20])[SUBJECT]
NOISE = pd.DataFrame(RNG.normal(size=(ROWS, 80))).add_prefix("g")
ALIKE = NOISE / 5 + RNG.normal(size=(20, 80))[SUBJECT]
Y = RNG.normal(size=20)[SUBJECT] + RNG.normal(size=ROWS) / 20
FRAMES = {"pandas": lambda X: X, "polars": lambda X: pl.DataFrame(X.to_dict("list")), "arrow": pa.table}


@pytest.fixture(params=["frame", "file", "sweep"])
def judged(request, tmp_path):
    """The groups of a table, and the names of its features where the caller has decided on them."""

    def judged(X, groups=None):
        if request.param == "frame":
            data, _ = check_folded(jl.Lasso(), X, Y, groups, None, None, "cpu")
            return data.groups, {name.partition("=")[0] for name in data.columns.encoded_names()}
        if request.param == "sweep":
            data = read_sources({"X": X, "y": Y, "groups": groups}, tmp_path)[0].data
            return data.groups, set(X) - set(data.summary.left_out)
        X.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
        data = read_dataset(tmp_path / "t.csv", Roles("y", groups=groups))
        return data.groups, set(data.X)

    return judged


def partition(labels):
    return pd.factorize(labels)[0].tolist()


def nested(X, **options):
    return jl.nested_cv(jl.Lasso(), X, Y, {"alpha": [1, 0.1, 0.01]}, final=None, **options)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(NUMBERS, name="patient_id"),
        pd.MultiIndex.from_arrays([np.arange(ROWS) % 3, NUMBERS], names=["visit", "patient_id"]),
        pd.Index([f"P{k}_rep{row % 3}" for row, k in enumerate(SUBJECT)]),
    ],
    ids=["index", "level", "stems"],
)
def test_subjects_in_the_index_are_the_groups(index, tmp_path):
    X = ALIKE.set_axis(index)
    found = nested(X)
    assert all(not set(SUBJECT[train]) & set(SUBJECT[test]) for train, test in found.splits)
    assert found.pooled["r2"] < 0.2 < 0.7 < nested(X, groups="none").pooled["r2"]
    assert partition(read_sources({"X": X, "y": Y}, tmp_path)[0].data.groups) == partition(SUBJECT)


def test_an_index_that_may_hold_subjects_is_refused_until_it_is_named():
    X = ALIKE.set_axis(pd.Index(NUMBERS, name="cow"))
    with pytest.raises(jl.InputError, match=r'much alike.*groups="cow"'):
        nested(X)
    assert nested(X, groups="cow").pooled == nested(ALIKE, groups=NUMBERS).pooled


@pytest.mark.parametrize("index", [pd.Index(SUBJECT), pd.Index(1990 + SUBJECT, name="year")], ids=["unnamed", "year"])
def test_other_indexes_that_repeat_are_no_subjects(index):
    assert nested(ALIKE.set_axis(index)).pooled == nested(ALIKE).pooled


@pytest.mark.parametrize(
    "column",
    [
        {"patient_id": 1 + SUBJECT // 5 + (1 + SUBJECT % 5) / 1000},
        {"sample_id": [f"P{k:02d}_rep{row % 3 + 1}" for row, k in enumerate(SUBJECT)]},
        {"sample": [f"P{k}{'abc'[row % 3]}" for row, k in enumerate(SUBJECT)]},
        {"SID": 34 + SUBJECT},
    ],
    ids=lambda column: next(iter(column)),
)
def test_subjects_are_found_however_they_are_written(judged, column):
    groups, features = judged(ALIKE.assign(**column))
    assert (partition(groups), features) == (partition(SUBJECT), set(ALIKE))


def test_names_with_a_stem_are_no_subjects_unless_their_rows_are_alike(judged):
    assert judged(NOISE.assign(sample_id=[f"P{k}_{row % 3}" for row, k in enumerate(SUBJECT)])) == (None, set(NOISE))


def test_ten_numbered_labels_with_nearly_the_same_rows_are_refused(judged):
    pig = np.arange(ROWS) // 6
    X = (0.3 * NOISE + RNG.normal(size=(10, 80))[pig]).assign(pig=[f"Pig{k}" for k in pig])
    with pytest.raises(jl.InputError, match="'pig' may say which rows come from one subject"):
        judged(X)
    assert partition(judged(X, "pig")[0]) == partition(pig)


@pytest.mark.parametrize(("stem", "count"), [("batch", 4), ("site", 8)])
def test_numbered_labels_whose_rows_differ_somewhat_are_features(judged, stem, count):
    level = np.arange(ROWS) % count
    X = (NOISE + RNG.normal(size=(count, 80))[level]).assign(source=[f"{stem}{k + 1}" for k in level])
    assert judged(X) == (None, set(X))


@pytest.mark.parametrize(
    "column",
    [
        {"copy_number": np.r_[200 + RNG.permutation(300)[:57], 250, 260, 270]},
        {"copy_number": RNG.permutation(10**5)[:ROWS]},
        {"cell_number": RNG.permutation(10**5)[:ROWS]},
        {"NO": 100 + RNG.permutation(800)[:ROWS]},
        {"SID": RNG.integers(34, 46, ROWS)},
        {"ID": RNG.normal(5, 1, ROWS).round(1)},
        {"donor": RNG.choice(["living", "deceased", "DCD"], ROWS)},
        {"patient": np.sort(RNG.choice(["inpatient", "outpatient", "daycase"], ROWS))},
        {"icd": np.sort(RNG.choice([f"C{k}" for k in range(50, 62)], ROWS))},
        {"cause": RNG.choice([f"C{k}" for k in range(50, 62)], ROWS)},
    ],
    ids=lambda column: next(iter(column)),
)
def test_measurements_and_categories_with_an_identifiers_look_are_features(judged, column):
    X = NOISE.assign(**column)
    assert judged(X) == (None, set(X))


def test_groups_that_part_subjects_are_refused(judged):
    X = ALIKE.assign(patient_id=NUMBERS, plate=PLATE, ward=SUBJECT // 4)
    with pytest.raises(jl.InputError, match=rf"The groups part subject {NUMBERS.min()} of 'patient_id'"):
        judged(X, "plate")
    assert partition(judged(X, "ward")[0]) == partition(SUBJECT // 4)


def test_groups_may_part_subjects_where_that_is_meant(tmp_path):
    X = ALIKE.assign(patient_id=NUMBERS, plate=PLATE)
    X.assign(y=Y).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(jl.InputError, match="--groups 'only:plate'"):
        read_dataset(tmp_path / "t.csv", Roles("y", groups="plate", drop=["patient_id"]))
    data = read_dataset(tmp_path / "t.csv", Roles("y", groups="only:plate"))
    assert partition(data.groups) == partition(PLATE)
    with pytest.raises(jl.InputError, match="drop 'patient_id' from X"):
        nested(X, groups=PLATE, outer=3, inner=2)
    for table in (data.X, X.drop(columns="patient_id")):
        assert nested(table, groups=PLATE, outer=3, inner=2).pooled["r2"] > 0.5


def test_either_of_two_subject_columns_that_cross_may_be_chosen(judged):
    X = NOISE.assign(patient=NUMBERS, donor=np.arange(ROWS) % 15)
    assert partition(judged(X, "donor")[0]) == partition(X["donor"])


@pytest.mark.parametrize("kind", FRAMES)
def test_groups_may_be_the_name_of_a_column(kind):
    X = FRAMES[kind](ALIKE.assign(patient_id=NUMBERS))
    assert nested(X, groups="patient_id").pooled == pytest.approx(nested(ALIKE, groups=NUMBERS).pooled)
    with pytest.raises(jl.InputError, match="'patient' is no column of X"):
        nested(X, groups="patient")


def test_blank_subjects_must_be_filled_in_before_they_can_be_the_groups(judged):
    with pytest.raises(jl.InputError, match="Fill in its blank cells and give"):
        judged(ALIKE.assign(patient_id=[None if row % 3 else f"P{k}" for row, k in enumerate(SUBJECT)]))


@pytest.mark.parametrize("groups", [None, "patient_id"])
def test_a_split_that_parts_a_subject_names_it_as_it_was_written(groups):
    with pytest.raises(jl.InputError, match=r"puts group \d+ of 'patient_id' on both sides"):
        nested(ALIKE.assign(patient_id=NUMBERS), groups=groups, outer=KFold(4, shuffle=True, random_state=0))
