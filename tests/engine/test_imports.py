"""What a fresh process imports, and the state that this leaves it in."""

import subprocess
import sys

import pytest


def python(program):
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize(("model", "y"), [("Lasso", "X[:, 0] + X[:, 1]"), ("LogisticNet", "X[:, 0] > X[:, 1]")])
def test_a_default_job_leaves_the_slow_imports_until_they_are_used(model, y):
    program = f"""
import sys, numpy as np, jaxlasso as jl
X = np.random.default_rng(0).standard_normal((40, 5))
str(jl.nested_cv(jl.{model}(), X, {y}))
print([name for name in ("scipy.stats", "scipy.optimize", "sklearn.metrics", "matplotlib") if name in sys.modules])
import scipy
from sklearn.metrics import roc_auc_score
print(scipy.stats.norm.cdf(0), roc_auc_score([0, 1], [0.2, 0.7]))
"""
    assert python(program) == ["[]", "0.5 1.0"]


def test_a_deferred_module_loads_as_soon_as_anything_is_taken_from_it():
    program = """
from jaxlasso.engine.imports import _deferred
with _deferred("colorsys"):
    import colorsys as held
with _deferred("colorsys"):
    from colorsys import rgb_to_hsv
print(rgb_to_hsv(1, 0, 0), held.rgb_to_hsv is rgb_to_hsv)
"""
    assert python(program) == ["(0.0, 1.0, 1) True"]


def test_the_garbage_collector_is_left_as_it_was():
    program = """
import gc, jaxlasso as jl
frozen = gc.get_freeze_count()
jl.InputError
print(gc.isenabled())
gc.disable()
jl.settings
print(gc.isenabled(), gc.get_freeze_count() == frozen)
"""
    assert python(program) == ["True", "False True"]
