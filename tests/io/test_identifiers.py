"""A file and a data frame agree on which columns are identifiers, and on which holds the subjects."""

import warnings

import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.options import Roles
from jaxlasso.selection.features import encode
from jaxlasso.selection.groups import subject_groups

RNG = np.random.default_rng(0)
ROWS = 90
SUBJECT = np.repeat(np.arange(30), 3)
NUMBERS = (1000 + RNG.permutation(9000)[:30])[SUBJECT]
CODES = [f"P{number}" for number in NUMBERS]
NAMES = np.array(["".join(RNG.choice(list("abcdefgh"), 6)) for _ in range(30)])[SUBJECT]
SCATTERED = 100_000 + RNG.permutation(900_000)[:ROWS]
NOISE = pd.DataFrame(RNG.normal(size=(ROWS, 40))).add_prefix("g")
ALIKE = NOISE / 10 + RNG.normal(size=(30, 40))[SUBJECT]
Y = RNG.normal(size=ROWS)


def table(features, **first):
    return pd.concat([pd.DataFrame(first), features], axis=1)


@pytest.fixture
def read(tmp_path):
    def read(X, y=Y, **roles):
        X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
        return read_dataset(tmp_path / "t.csv", Roles("y", **roles))

    return read


def features_of(X):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Left out")
        return {name.partition("=")[0] for name in encode(X)[1].encoded_names()}


def same_partition(one, other):
    return pd.factorize(one)[0].tolist() == pd.factorize(other)[0].tolist()


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "Subject", "mouse no.", "ID", "USUBJID", "sample_id"])
@pytest.mark.parametrize("values", [NUMBERS, CODES, NAMES, 10**17 + SUBJECT], ids=["numbers", "codes", "names", "long"])
def test_a_subject_column_that_repeats_gives_the_groups_and_no_feature(read, name, values):
    X = NOISE.assign(**{name: values})
    data, subjects = read(X), subject_groups(X)
    assert data.summary.roles["groups"] == subjects.column == name
    assert same_partition(data.groups, SUBJECT)
    assert same_partition(subjects.labels, SUBJECT)
    assert set(data.X) == features_of(X) == set(NOISE)


@pytest.mark.parametrize(
    ("roles", "is_feature"),
    [({"drop": ["patient_id"]}, False), ({"features": ["g*"]}, False), ({"keep": ["patient_id"]}, True)],
)
def test_subjects_stay_together_whether_or_not_their_column_is_a_feature(read, roles, is_feature):
    data = read(table(ALIKE, patient_id=NUMBERS), **roles)
    assert same_partition(data.groups, SUBJECT)
    assert ("patient_id" in features_of(data.X)) == is_feature


def test_what_the_command_decides_is_not_judged_again(read):
    data = read(table(ALIKE, patient_id=NUMBERS), groups="none", keep=["patient_id"])
    assert data.groups is None
    assert subject_groups(data.X) is None
    assert "patient_id" in features_of(data.X)


def test_a_patient_with_several_samples_is_the_subject(read):
    X = table(ALIKE, sample_id=np.arange(ROWS) // 2, patient=SUBJECT // 2, visit_id=np.arange(ROWS) % 3)
    assert read(X).summary.roles["groups"] == subject_groups(X).column == "patient"


@pytest.mark.parametrize(
    ("X", "y", "why"),
    [
        (table(NOISE, store_id=NUMBERS), Y, "the name of an identifier"),
        (table(NOISE, animal=["Rex", "Tom", "Bo", "Max", "Sam"] * 18), Y, "the name of an identifier"),
        (
            table(
                NOISE / 10 + np.eye(3, 40)[SUBJECT // 10] * 9 + SUBJECT[:, None] // 10, donor=NAMES[SUBJECT // 10 * 3]
            ),
            Y,
            "much alike",
        ),
        (table(NOISE, who=CODES), Y, "30 numbered labels"),
        (table(NOISE, who=NAMES), Y[SUBJECT], "a target of its own"),
        (table(ALIKE, who=NAMES), Y, "much alike"),
        (table(ALIKE, cow=NUMBERS), Y, "much alike"),
        (table(ALIKE).assign(unit=NUMBERS), Y, "much alike"),
        (table(ALIKE, patient=np.where(np.arange(ROWS) % 3, np.nan, NUMBERS)), Y, "blank in 60 rows"),
        (table(ALIKE, patient=[*NUMBERS[:-1], np.nan]), Y, "has none"),
        (table(ALIKE, patient=NUMBERS, donor=np.arange(ROWS) % 20), Y, "divide the rows differently"),
    ],
)
def test_a_doubt_about_subjects_is_refused_with_the_option_that_settles_it(read, X, y, why):
    with pytest.raises(jl.InputError, match=f"{why}.*--groups none"):
        read(X, y)
    with pytest.raises(jl.InputError, match=f'{why}.*groups="none"'):
        subject_groups(X, y)
    assert read(X, y, groups="none").groups is None


def test_a_fixed_split_must_keep_subjects_whole(read):
    X = table(ALIKE, patient_id=NUMBERS, part=["a", "a", "b"] * 30)
    with pytest.raises(jl.InputError, match=r"of 'patient_id' on both sides.*--groups none"):
        read(X, test_set="part=b")
    assert same_partition(read(X, fold_column="patient_id").groups, SUBJECT)


AGE = RNG.integers(5, 20, ROWS)
BATCH = np.arange(ROWS) // 6


@pytest.mark.parametrize(
    "X",
    [
        table(ALIKE, age=20 + 2 * SUBJECT),
        table(NOISE / 10 + AGE[:, None], maturity=AGE),
        table(NOISE, grade=RNG.integers(1, 13, ROWS)),
        table(NOISE + 5 * RNG.normal(size=(15, 40))[BATCH], batch=[f"B{k}" for k in BATCH]),
        table(NOISE, batch_id=BATCH),
        table(NOISE, rs123=RNG.integers(0, 3, ROWS), genotype=RNG.choice(["AA", "Aa", "aa"], ROWS)),
        table(NOISE, country=NAMES),
        table(NOISE, patient=[0, 1] * 45, sample=["blood", "liver", "skin"] * 30),
        table(NOISE, income=SCATTERED, BID=SCATTERED[::-1], lipid=SCATTERED + 1, patient_weight=SCATTERED * 2),
        table(NOISE, ID=RNG.normal(size=ROWS), copy_number=RNG.integers(0, 5, ROWS)),
        table(NOISE, year=1930 + np.arange(ROWS)),
        NOISE.rank().astype(int),
        pd.concat([table(NOISE, weight=RNG.integers(50, 110, ROWS))[:45]] * 2),
    ],
    ids=lambda X: X.columns[0],
)
def test_ordinary_columns_are_features(read, X):
    data = read(X)
    assert data.groups is None
    assert subject_groups(X, Y) is None
    assert set(data.X) == features_of(X) == set(X)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("sample_id", SCATTERED),
        ("SampleNo", SCATTERED),
        ("order id", SCATTERED),
        ("sample", [*SCATTERED[:-1], "17b"]),
        ("Unnamed: 0", SCATTERED),
        ("X", np.arange(1, ROWS + 1)),
        ("Nr", RNG.permutation(ROWS)),
        ("remark", [f"{name} {k}" for k, name in enumerate(NAMES)]),
    ],
)
def test_an_identifier_that_never_repeats_is_left_out_unless_kept(read, name, values):
    X = NOISE.assign(**{name: values})
    data = read(X)
    assert data.groups is subject_groups(X) is None
    assert set(data.X) == features_of(X) == set(NOISE)
    assert len(features_of(read(X, keep=["#41"]).X)) == 41
    X.attrs["keep"] = [name]
    assert name in features_of(X)


@pytest.mark.parametrize("name", ["lab_number", "probe"])
def test_numbers_that_may_be_an_identifier_are_refused(read, name):
    X = table(NOISE, **{name: 5000 + RNG.permutation(3 * ROWS)[:ROWS]})
    with pytest.raises(jl.InputError, match=rf"'{name}' holds whole numbers that never repeat.*--drop.*--keep"):
        read(X)
    with pytest.raises(jl.InputError, match=rf"'{name}' holds whole numbers that never repeat.*attrs\['keep'\]"):
        encode(X)
    assert name in read(X, keep=[name]).X
    assert name not in read(X, drop=[name]).X


def test_an_identifier_that_rises_with_the_target_predicts_nothing():
    X = table(NOISE.iloc[:, :4], sample_id=np.sort(SCATTERED)[Y.argsort().argsort()])
    with pytest.warns(jl.JaxlassoWarning, match="Left out 'sample_id'"):
        result = jl.nested_cv(jl.Lasso(), X, Y)
    assert result.pooled["r2"] < 0.05
    model, expected = result.final_model, result.final_model.predict(X)
    np.testing.assert_array_equal(model.predict(X.drop(columns="sample_id")), expected)
    np.testing.assert_array_equal(model.predict(X.to_numpy()), expected)


def test_subjects_that_repeat_in_a_frame_do_not_leak():
    rng = np.random.default_rng(1)
    wide = pd.DataFrame(rng.normal(size=(30, 200))[SUBJECT] + rng.normal(size=(ROWS, 200)) / 20).add_prefix("g")
    X, y = table(wide, patient_id=NUMBERS), Y[SUBJECT]
    with pytest.warns(jl.JaxlassoWarning, match="Left out 'patient_id'"):
        found, split = (jl.nested_cv(jl.Lasso(), X, y, groups=groups) for groups in (None, "none"))
    assert found.pooled["r2"] < 0.1 < 0.8 < split.pooled["r2"]


@pytest.mark.parametrize(
    "name", ["colon.csv", "cookie.csv", "eyedata.csv", "nki70.csv", "quine.csv", "srbct.csv", "wheat.csv"]
)
def test_public_tables_raise_no_alarm_as_frames(data_file, name):
    frame = pd.read_csv(data_file(name))
    X = frame.iloc[:, 1:]
    assert subject_groups(X, frame.iloc[:, 0]) is None
    assert features_of(X) == set(X)
