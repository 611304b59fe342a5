"""On pure noise, for each family, score and scheme of folds: ranks score 0.5, and nothing beats the baseline.

Each check is a mean over many responses, which are lanes of one call, and allows three standard errors.
"""

from typing import NamedTuple

import numpy as np
import pytest
from scipy import stats
from sklearn import model_selection as ms

import jaxlasso as jl
from jaxlasso.core.metrics import HIGHER_IS_BETTER
from jaxlasso.io.schemes import Shuffles
from tests.families.losses import LOSSES

ROWS, RESPONSES, PERMUTATIONS = 48, 60, 9
X = np.random.default_rng(0).standard_normal((ROWS, 7))
GRID, EMPTY = {"alpha": [1000, 0.1, 0.03]}, {"alpha": [1000]}
MODELS = {"gaussian": jl.Lasso, "poisson": jl.PoissonNet, "binomial": jl.LogisticNet, "multinomial": jl.LogisticNet}


class Scheme(NamedTuple):
    outer: object = 8
    groups: np.ndarray | None = None
    is_rare: bool = False
    # Folds that ignore y leave a test row's class independent of the training rows' only if the class counts vary.
    has_set_counts: bool = True


FOLD = np.arange(ROWS) % 4
SCHEMES = {
    "default": Scheme(7),
    "leave-one-out": Scheme(ms.LeaveOneOut()),
    "grouped": Scheme(4, np.arange(ROWS) // 2),
    "fixed": Scheme([(np.flatnonzero(k != FOLD), np.flatnonzero(k == FOLD)) for k in range(4)], has_set_counts=False),
    "monte-carlo": Scheme(Shuffles(5, 6, 0, used=1)),
    "rare-class": Scheme(is_rare=True),
}
# Every score is checked in every run. Each also gets to tune, under the two schemes that are hardest on it.
TUNINGS = [
    (family, scoring, name)
    for family in MODELS
    for number, scoring in enumerate(LOSSES[family].scores)
    for name in (SCHEMES if number == 0 else ["default", "rare-class"])
]
every_family = pytest.mark.parametrize("family", MODELS)
every_scheme = pytest.mark.parametrize("scheme", SCHEMES.values(), ids=SCHEMES)


def noise(family, scheme, count):
    """(rows, count) responses that have nothing to do with X. The rows of a group share theirs."""
    rng, unit = np.random.default_rng(1), np.arange(ROWS) if scheme.groups is None else scheme.groups
    shape = (unit.max() + 1, count)
    if family == "gaussian":
        return rng.standard_normal(shape)[unit] ** (3 if scheme.is_rare else 1)
    if family == "poisson":
        return rng.poisson(0.3 if scheme.is_rare else 3, shape)[unit]
    classes = 2 if family == "binomial" else 3
    if not scheme.has_set_counts:
        return rng.integers(0, classes, shape)[unit]
    labels = np.arange(shape[0]) % classes
    if scheme.is_rare:
        labels = np.where(np.arange(ROWS) < 5, classes - 1, np.arange(ROWS) % (classes - 1))
    return rng.permuted(np.tile(labels[:, None], count), axis=0)[unit]


def table(scheme):
    return X if scheme.groups is None else X[2 * scheme.groups] + 0.1 * X[::-1]


def run(verb, family, scheme, Y, grid, **options):
    return verb(MODELS[family](), table(scheme), Y, grid, outer=scheme.outer, inner=2, groups=scheme.groups, **options)


def gain(results, name):
    return (results.pooled[name] - results.baseline[name]) * (1 if name in HIGHER_IS_BETTER else -1)


@every_scheme
@every_family
def test_an_empty_model_ties_the_baseline(family, scheme):
    results = run(jl.nested_cv, family, scheme, noise(family, scheme, 4), EMPTY, final=None)
    assert not any(results.beats_mean)
    for name in LOSSES[family].scores:
        assert np.abs(gain(results, name)).max() < 1e-7, name
    assert (results.pooled.get("auc", np.array(0.5)) == 0.5).all()


@pytest.mark.parametrize(("family", "scoring", "name"), TUNINGS)
def test_no_score_beats_its_baseline(family, scoring, name):
    scheme, count = SCHEMES[name], RESPONSES // 3 if name == "leave-one-out" else RESPONSES
    results = run(jl.nested_cv, family, scheme, noise(family, scheme, count), GRID, final=None, scoring=scoring)
    for score in LOSSES[family].scores:
        assert gain(results, score).mean() <= 3 * stats.sem(gain(results, score)), score
    if "auc" in results.pooled:
        assert abs(results.pooled["auc"].mean() - 0.5) <= 3 * stats.sem(results.pooled["auc"]) < 0.07


@every_scheme
@every_family
def test_permutation_p_values_are_valid_and_find_a_signal(family, scheme):
    count = 5 if scheme is SCHEMES["leave-one-out"] else 20
    Y, unit = noise(family, scheme, count), slice(None) if scheme.groups is None else 2 * scheme.groups
    follows_x = np.sort(Y[:, 0])[np.argsort(np.argsort(X[unit, 0]))]
    *tests, signal = run(jl.permutation_test, family, scheme, np.c_[Y, follows_x], GRID, permutations=PERMUTATIONS)
    for name in LOSSES[family].scores:
        p_values = np.array([test.p_values[name] for test in tests])
        for level in (0.1, 0.2, 0.5):
            assert (p_values <= level).sum() <= stats.binom.ppf(0.999, count, level), (name, level)
    assert signal.p_value == 1 / (PERMUTATIONS + 1)
