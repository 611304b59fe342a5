"""A process that is forked, and one whose JAX has a broken backend."""

import json
import os
import subprocess
import sys

import pytest

FORK = """
import multiprocessing, sys, jaxlasso as jl

def fit():
    return round(jl.Ridge(1.0).fit([[1.0], [3.0]], [1.0, 5.0]).coef_[0], 9)

def on_threads():
    from jaxlasso.engine.threads import in_parallel
    return list(in_parallel(abs, [-1, -2, -3, -4], 2))

def sweep():
    return jl.sweep({"data": {"design": "ar", "p": 7}, "models": "ridge"}, sys.argv[2]).failed

def predict():
    return model.predict([[2.0]]).round(9).tolist()

def in_child(function):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            print(pool.apply_async(function).get(120))
        except RuntimeError as error:
            print(error)

if sys.argv[1] == "JAX alone":
    in_child(fit)
    import jax.numpy
    jax.numpy.ones(2).sum()
    in_child(fit)
else:
    model = jl.Ridge(1.0).fit([[1.0], [3.0]], [1.0, 5.0])
    for _ in range(100):  # until the pool has started all of its threads
        on_threads()
    for function in (fit, sweep, predict, on_threads):
        in_child(function)
    print(fit())
"""


def python(program, *arguments, **environment):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    inherited = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_fit_in_a_forked_child_says_to_use_spawn_and_prediction_still_works(tmp_path):
    fit, sweep, *rest = python(FORK, "after a fit", tmp_path / "out").stdout.splitlines()
    assert 'get_context("spawn")' in fit and sweep == fit
    assert rest == ["[3.0]", "[1, 2, 3, 4]", "1.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_fork_is_refused_only_once_jax_has_started_whoever_started_it():
    before, after = python(FORK, "JAX alone").stdout.splitlines()
    assert before == "1.0" and 'get_context("spawn")' in after


# JAX starts a backend named cuda only beside a card, so this one has another name. It fails just as loudly.
PLUGIN = """
import sys
from jax.extend.backend import register_backend_factory

def start():
    print("The plugin was started.", file=sys.stderr)
    raise RuntimeError("the driver is too old")

def initialize():
    register_backend_factory("card", start, priority=500, fail_quietly=False)
"""
EVERY_DEVICE = """
import jax, jaxlasso as jl
before = dict(jax.config.values)
for device in ("cpu", "auto", "auto", "cuda"):
    try:
        print(round(jl.Ridge(1.0).fit([[1.0], [3.0]], [1.0, 5.0], device=device).coef_[0], 9))
    except jl.InputError as error:
        print(error)
assert dict(jax.config.values) == before
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins" / "card.py").write_text(PLUGIN)
    return {"PYTHONPATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": ""}


@pytest.mark.parametrize("chosen", [{}, {"JAX_PLATFORMS": "card,cpu"}], ids=["any platform", "the card first"])
def test_beside_a_broken_plugin_the_cpu_runs_and_cuda_names_the_cause(plugin, chosen):
    done = python(EVERY_DEVICE, **plugin, **chosen)
    *ran, refused = done.stdout.splitlines()
    assert ran == ["1.0"] * 3 and "JAX could not start it" in refused
    assert done.stderr.count("Using the CPU, because") == 1


def test_the_command_on_the_cpu_never_starts_a_broken_plugin(plugin):
    done = python("from jaxlasso.cli import main; main()", "study", "prostate", "--device", "cpu", "--json", **plugin)
    assert json.loads(done.stdout)["device"] == "cpu"
    assert "plugin was started" not in done.stderr
