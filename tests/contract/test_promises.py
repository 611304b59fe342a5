"""What every model promises: no leak, weights as frequencies, invisible batching, and no needless compiling."""

import pickle
import re

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from jaxlasso.engine import programs
from tests.contract.models import ROWS, every_model

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
FOLD = np.arange(ROWS) % 3


def folds(labels):
    return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in np.unique(labels)]


def nested(case, X, y):
    return jl.nested_cv(case.make(), X, y, case.grid, outer=folds(FOLD), inner=2)


def output(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same_tuning(one, other, X, rtol=1e-6):
    assert one.best_index == other.best_index
    assert one.best_params == pytest.approx(other.best_params, rel=1e-9)
    assert_allclose(one.loss, other.loss, rtol=rtol)
    assert_allclose(output(one.model, X), output(other.model, X), rtol=rtol, atol=1e-8)


@every_model
def test_garbage_in_the_test_rows_changes_neither_choice_nor_model(case):
    X, y = case.data()
    spoilt_X, spoilt_y, test = X.copy(), y.copy(), FOLD == 0
    rng = np.random.default_rng(1)
    spoilt_X[test] = 1e12 * rng.standard_normal(X[test].shape)
    spoilt_y[test] = rng.permutation(y[test]) * (1 if case.make().has_classes else 1000)
    with np.errstate(all="ignore"), pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda *args, **kwargs: None)  # the other folds train on the garbage
        spoilt = nested(case, spoilt_X, spoilt_y)
    assert_same_tuning(nested(case, X, y).tunings[0], spoilt.tunings[0], X)


@every_model
def test_weight_zero_is_a_removed_row_and_weight_two_a_repeated_one(case):
    X, y = case.data()
    weight = np.ones(ROWS, int)
    weight[[0, 1, 2]], weight[[3, 7, 8]] = 0, 2
    X[:3] *= 1e6
    rows = np.repeat(np.arange(ROWS), weight)
    weighted = jl.tune(case.make(), X, y, case.grid, cv=folds(FOLD), sample_weight=weight)
    repeated = jl.tune(case.make(), X[rows], y[rows], case.grid, cv=folds(FOLD[rows]))
    assert_same_tuning(weighted, repeated, X[3:])


@every_model
def test_batch_size_and_threads_change_nothing(case):
    X, y = case.data()
    usual = nested(case, X, y)
    with jl.settings(batch_size=1, threads=1):
        single = nested(case, X, y)
    assert_allclose(single.inner_loss, usual.inner_loss, rtol=1e-6)
    assert_allclose(single.predictions, usual.predictions, rtol=1e-6, atol=1e-8)


@every_model
def test_new_data_of_the_same_shape_compiles_nothing(case):
    nested(case, *case.data())
    compiled = []

    def listen(event, duration, **details):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        nested(case, *case.data(seed=5))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not compiled


@every_model
def test_predictions_come_from_the_fold_models_and_the_final_model_is_a_plain_fit(case):
    X, y = case.data()
    result = nested(case, X, y)
    for model, (_, test) in zip(result.fold_models, result.splits, strict=True):
        expected = output(model, X[test])
        assert_allclose(result.predictions[test], expected[:, 1] if expected.shape[1:] == (2,) else expected)
    plain = case.make().set_params(**result.final_params).fit(X, y)
    assert_allclose(output(result.final_model, X), output(plain, X), rtol=1e-6, atol=1e-8)
    assert_allclose(output(pickle.loads(pickle.dumps(plain)), X), output(plain, X), rtol=0)


@every_model
def test_every_kernel_lowers_for_cuda_with_no_host_callback(case, monkeypatch):
    launched = {}
    compile_program = programs.Program.compile

    def record(program, shared, lanes):
        launched.setdefault(program, (shared, lanes))
        return compile_program(program, shared, lanes)

    monkeypatch.setattr(programs.Program, "compile", record)
    nested(case, *case.data())
    assert launched
    for program, arguments in launched.items():
        function = jax.jit(program._replace(platform="cuda", lockstep=True).function())
        with jax.enable_x64(True):
            exported = jax.export.export(function, platforms=["cuda"])(*arguments, np.int32(1))
        assert exported.platforms == ("cuda",)
        assert not re.search(r"custom_call @\w*callback", exported.mlir_module())
