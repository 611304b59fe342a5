"""A saved model predicts exactly as it did, and a bad file is refused."""

import json
import os
import pickle
import zipfile

import numpy as np
import optax
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import jaxlasso as jl
from jaxlasso.io.model_state import NotSaved, decode, encode
from tests.io.saved_models import FOLDER, MODELS, X, Y, outputs


@pytest.fixture(scope="module")
def model():
    return jl.SubgradientLasso(missing="mean").fit(X, Y)


@pytest.fixture
def saved(model, tmp_path):
    jl.save(model, tmp_path / "model.jlm")
    return tmp_path / "model.jlm"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    content = json.loads(members["model.json"])
    change(content)
    with zipfile.ZipFile(path, "w") as archive:
        for name, member in (members | {"model.json": json.dumps(content)}).items():
            archive.writestr(name, member)


@pytest.mark.parametrize("name", MODELS)
def test_a_file_from_format_1_predicts_as_when_it_was_saved(name, tmp_path):
    loaded = jl.load(FOLDER / f"{name}.jlm")
    assert type(loaded) is type(MODELS[name][0])
    np.testing.assert_allclose(outputs(loaded), np.load(FOLDER / f"{name}.npy"), rtol=1e-9, atol=1e-12)
    jl.save(loaded, tmp_path / "again.jlm")
    again = jl.load(tmp_path / "again.jlm")
    np.testing.assert_array_equal(outputs(again), outputs(loaded))
    assert repr(again) == repr(loaded)


def test_every_estimator_has_a_saved_file():
    exported = (getattr(jl, name) for name in jl.__all__ if name[0].isupper())
    assert {kind for kind in exported if hasattr(kind, "fit")} == {type(model) for model, _ in MODELS.values()}


def test_values_survive_json():
    value = {
        1: (np.inf, -0.0, 0.1 + 0.2, None, True, "é"),
        "rule": jl.EBIC(0.25),
        "cv": KFold(3, shuffle=True, random_state=1),
        "arrays": [np.array([["a", None]], object), np.array(["x", "yz"]), np.arange(3, dtype=np.int8)],
    }
    arrays = []
    assert repr(decode(json.loads(json.dumps(encode(value, arrays), allow_nan=False)), arrays)) == repr(value)


def test_a_parameter_that_is_code_is_not_needed_to_predict(model, tmp_path):
    with_code = pickle.loads(pickle.dumps(model)).set_params(optimizer=optax.sgd(0.1))
    jl.save(with_code, tmp_path / "m")
    loaded = jl.load(tmp_path / "m")
    assert isinstance(loaded.optimizer, NotSaved)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("thing", "message"),
    [(jl.SubgradientLasso(), "not been fitted"), (LinearRegression(), "own models"), ({}, "final_model")],
)
def test_what_cannot_be_saved_leaves_the_old_file(saved, thing, message):
    before = saved.read_bytes()
    with pytest.raises(jl.InputError, match=message):
        jl.save(thing, saved)
    assert saved.read_bytes() == before


def test_a_failed_write_leaves_the_old_file(model, saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(jl.InputError, match="No space left"):
        jl.save(model, saved)
    assert list(saved.parent.iterdir()) == [saved]
    assert saved.read_bytes() == before


def test_damage_is_refused_or_harmless(model, saved):
    whole, rng, refused = saved.read_bytes(), np.random.default_rng(0), 0
    for _ in range(150):
        damaged, at = bytearray(whole), rng.integers(len(whole))
        damaged[at] ^= 1 << rng.integers(8)
        saved.write_bytes(damaged if rng.random() < 0.8 else whole[:at])
        try:
            np.testing.assert_array_equal(jl.load(saved).predict(X), model.predict(X))
        except jl.InputError as error:
            assert "model.jlm" in str(error)
            refused += 1
    assert refused > 75


def test_a_newer_format_is_refused(saved):
    rewrite(saved, lambda content: content.update(version=2))
    with pytest.raises(jl.InputError, match=r"format version 2.*upgrade"):
        jl.load(saved)


@pytest.mark.parametrize(
    "name", ["collections.Counter", "jaxlasso.io.model_file.Path", "jaxlasso.save", "jaxlasso.later.Model"]
)
def test_only_our_classes_are_loaded(saved, name):
    rewrite(saved, lambda content: content["model"]["object"].__setitem__(0, name))
    with pytest.raises(jl.InputError, match="does not load"):
        jl.load(saved)


def test_a_pickle_or_an_absent_file_is_refused(model, saved):
    saved.write_bytes(pickle.dumps(model))
    with pytest.raises(jl.InputError, match="not a jaxlasso model file"):
        jl.load(saved)
    with pytest.raises(jl.InputError, match="Cannot read"):
        jl.load(saved.with_name("absent"))
