"""A sweep reads its data as the verbs do, and a spec can settle whatever stops them."""

import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl

pytestmark = pytest.mark.filterwarnings("ignore::jaxlasso.JaxlassoWarning")
ALPHAS = {"alpha": [1, 0.1, 0.01]}


def sweep(data, out):
    return jl.sweep(
        {"data": data, "models": {"model": "ridge", "grid": ALPHAS}, "splits": {"outer": 3, "inner": 2}}, out
    )


def alone(X, y, **options):
    return jl.nested_cv(jl.Ridge(), X, y, ALPHAS, 3, 2, **options).scores["mse"]


@pytest.fixture(params=["file", "frame"])
def entry(request, tmp_path):
    """The entry of a spec for this X and y."""

    def entry(X, y, **keys):
        if request.param == "frame":
            return {"X": X, "y": y, **keys}
        X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
        return {"file": tmp_path / "data.csv", "target": "y", **keys}

    return entry


@pytest.fixture
def patients():
    """Thirty patients with three like rows each, and a target of noise for each patient."""
    rng, patient = np.random.default_rng(0), np.arange(90) // 3
    X = pd.DataFrame(rng.normal(size=(30, 7))[patient] + 0.01 * rng.normal(size=(90, 7)), columns=list("abcdefg"))
    return X.round(5), rng.normal(size=30).round(5)[patient], patient


def test_a_subject_column_becomes_the_groups_unless_the_spec_says_none(entry, patients, tmp_path, recwarn):
    X, y, patient = patients
    table = X.assign(patient_id=101 + patient)
    found = sweep(entry(table, y), tmp_path / "found")
    np.testing.assert_allclose(found.to_frame()["mse"], alone(X, y, groups=patient), rtol=1e-9)
    assert "the family is gaussian; the groups are 'patient_id'" in str(found)
    assert set(found.to_frame()["p"]) == {7} and sum("Left out" in str(each.message) for each in recwarn) <= 1
    none = sweep(entry(table, y, groups="none"), tmp_path / "none")
    np.testing.assert_allclose(none.to_frame()["mse"], alone(X, y, groups="none"), rtol=1e-9)
    assert none.data == {"data": "the family is gaussian; left out patient_id"}
    with pytest.raises(jl.InputError, match="have changed"):
        sweep(entry(table, y, groups="none"), tmp_path / "found")


def test_a_column_that_may_hold_subjects_stops_the_sweep_before_any_work(entry, patients, tmp_path):
    X, y, patient = patients
    table = X.assign(code=101 + patient)
    with pytest.raises(jl.InputError, match=r"'code' may say which rows come from one subject.*groups.*none"):
        sweep(entry(table, y), tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert sweep(entry(table, y, groups="none"), tmp_path / "out").failed == 0


def test_a_target_of_codes_stops_the_sweep_until_it_has_a_family(entry, patients, tmp_path):
    X, y = patients[0], 1.0 + np.arange(90) % 4
    with pytest.raises(jl.InputError, match=r'may be codes.*as in family = "'):
        sweep(entry(X, y), tmp_path / "out")
    table = sweep(entry(X, y, family="gaussian"), tmp_path / "out").to_frame()
    np.testing.assert_allclose(table["mse"], alone(X, y), rtol=1e-9)


def test_a_spec_names_the_code_for_a_missing_target(patients, tmp_path):
    X, y = patients[0], np.where(np.arange(90) < 3, -9, np.exp(patients[1]).round(5))
    X.assign(y=y).to_csv(tmp_path / "data.csv", index=False)
    data = {"file": tmp_path / "data.csv", "target": "y"}
    with pytest.raises(jl.InputError, match="--missing"):
        sweep(data, tmp_path / "out")
    table = sweep(data | {"missing": -9}, tmp_path / "out").to_frame()
    np.testing.assert_allclose(table["mse"], alone(X[3:], y[3:]), rtol=1e-9)


def test_series_in_another_order_are_matched_by_name(patients, tmp_path):
    X, y, patient = patients
    X.index, weights = [f"S{row}" for row in range(90)], 1.0 + np.arange(90) % 5
    shuffled = pd.DataFrame({"y": y, "groups": patient, "weights": weights}, X.index).sample(frac=1, random_state=0)
    table = sweep({"X": X, **shuffled}, tmp_path / "out").to_frame()
    np.testing.assert_allclose(table["mse"], alone(X, y, groups=patient, sample_weight=weights), rtol=1e-9)
