"""SIS, ISIS and ANOVA against a plain loop and scikit-learn's F tests."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import f_classif, f_regression
from sklearn.linear_model import LogisticRegression

import jaxlasso as jl
from bench import tuning_loop as loop
from jaxlasso.core.data import Lanes
from jaxlasso.linear import adaptive, candidates, coarse_screening, screening
from jaxlasso.models import screens
from jaxlasso.models.association import Association
from jaxlasso.selection.inputs import as_model, check_data

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning", "error::RuntimeWarning")
N, P = 96, 300
FOLDS = 1.0 * (np.arange(N) % 4 != np.arange(5)[:, None])  # four folds, then all rows
SCREENS = pytest.mark.parametrize("screen", [jl.SIS(), jl.ISIS(), jl.ANOVA()], ids=repr)


def table(seed=0):
    rng = np.random.default_rng(seed)
    z = rng.standard_normal((N, P))
    return z * rng.uniform(0.1, 9, P) + rng.normal(0, 9, P), z[:, :6] @ [2, -2, 1, 1, 1, -1] + rng.normal(size=N)


def kept(screen, X, y, train=FOLDS, factor=None, model=None, offset=None):
    model = model or jl.Lasso(missing="mean")
    lanes = Lanes(train, np.zeros(len(train), int))
    factor = np.ones(X.shape[1]) if factor is None else factor
    mask = screen.select(model, check_data(as_model(model), X, y, offset), lanes, factor)
    return [np.flatnonzero(row).tolist() for row in mask]


def in_each_fold(function, X, y):
    return [function(X[train > 0], y[train > 0]).tolist() for train in FOLDS]


@pytest.mark.parametrize("seed", range(4))
def test_each_row_set_keeps_the_columns_of_the_plain_loop(seed):
    X, y = table(seed)
    assert kept(jl.SIS(), X, y) == in_each_fold(loop.sis, X, y)
    assert kept(jl.SIS(7), X, y) == in_each_fold(lambda X, y: loop.sis(X, y, 7), X, y)
    assert kept(jl.ISIS(), X, y) == in_each_fold(loop.isis, X, y)
    passes = in_each_fold(lambda X, y: np.flatnonzero(f_regression(X, y)[1] < 0.1), X, y)
    assert kept(jl.ANOVA(0.1), X, y) == passes


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_are_screened_by_the_analysis_of_variance(classes):
    X, y = table()
    labels = np.array([1, 0, 2][:classes])[y.argsort().argsort() * classes // N]
    model = LogisticRegression()
    passes = in_each_fold(lambda X, y: np.flatnonzero(f_classif(X, y)[1] < 0.05), X, labels)
    assert kept(jl.ANOVA(), X, labels, model=model) == passes
    best = in_each_fold(lambda X, y: np.sort(np.argsort(-f_classif(X, y)[0])[:9]), X, labels)
    assert kept(jl.SIS(9), X, labels, model=model) == best
    assert {0, 1} <= set(kept(jl.ISIS(), X, labels, model=model)[-1])


def test_an_offset_is_taken_out_before_screening():
    X, y = table()
    offset = (X[:, 9] - X[:, 9].mean()) / X[:, 9].std()
    assert kept(jl.SIS(), X, y + 5 * offset, offset=5 * offset) == kept(jl.SIS(), X, y)
    counts, exposure = np.random.default_rng(0).poisson(np.exp(offset + y / 9)), np.exp(offset)
    residuals = [counts - exposure * (train @ counts) / (train @ exposure) for train in FOLDS]
    expected = [loop.sis(X[w > 0], r[w > 0]).tolist() for w, r in zip(FOLDS, residuals, strict=True)]
    assert kept(jl.SIS(), X, counts, model=jl.PoissonNet(), offset=offset) == expected


@SCREENS
def test_a_missing_value_counts_as_the_training_mean(screen):
    X, y = table()
    X[np.random.default_rng(1).random(X.shape) < 0.1] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X[FOLDS[0] > 0], axis=0), X)
    assert kept(screen, X, y)[0] == kept(screen, filled, y)[0]


@SCREENS
def test_large_offsets_and_garbage_in_other_rows_change_nothing(screen):
    X, y = table()
    moved, absent = X + 1e8, FOLDS[0] == 0
    moved[absent] = 1e12 * np.random.default_rng(1).standard_normal((absent.sum(), P))
    assert kept(screen, moved, np.where(absent, -1e9, y + 1e6))[0] == kept(screen, X, y)[0]


@SCREENS
def test_unpenalised_columns_stay_and_excluded_ones_go(screen):
    X, y = table()
    factor = np.ones(P)
    factor[[0, 1]], factor[-1] = np.inf, 0
    for columns, train in zip(kept(screen, X, y, factor=factor), FOLDS, strict=True):
        assert columns[0] > 1 and columns[-1] == P - 1
        assert isinstance(screen, jl.ANOVA) or len(columns) == loop.default_size(X[train > 0]) + 1


@SCREENS
def test_a_constant_response_or_column_is_ordinary_input(screen):
    X, y = table()
    X[:, 0] = 0.1
    assert 0 not in kept(screen, X, y)[0]
    assert_allclose(jl.AdaptiveElasticNet(screen=screen).fit(X, np.full(N, 0.3)).predict(X), 0.3)


def test_isis_on_the_general_solvers_keeps_the_same_columns(monkeypatch):
    X, y = table()
    monkeypatch.setattr(adaptive, "MOST_COLUMNS", 0)
    assert kept(jl.ISIS(8), X, y) == in_each_fold(lambda X, y: loop.isis(X, y, 8), X, y)


@pytest.mark.parametrize("compiled", [False, True])
def test_ties_go_to_the_first_column_that_is_not_taken(compiled):
    scores = np.array([[0.5, 0.9, 0.5 + 1e-15, 0.5, -1]] * 5)
    taken = np.full((5, 6), -1, np.int32)
    taken[4, 0] = 0
    with jax.enable_x64(True):
        found = (jax.jit if compiled else lambda f: f)(candidates.strongest)(scores, np.array([0, 2, 3, 6, 2]), taken)
    expected = [[], [0, 1], [0, 1, 2], [0, 1, 2, 3], [1, 2]]
    assert_array_equal(found, [own + [-1] * (6 - len(own)) for own in expected])


def test_isis_stops_at_a_support_that_repeats_with_the_candidates_that_it_led_to():
    """The first lane goes round a cycle of two supports, and the second fills its size at once."""
    size, used = np.array([3, 2]), np.array([[1, 0, 0], [1, 1, 0]], bool)
    search = candidates.Search.starting(np.array([[4, 6, -1], [1, 2, -1]], np.int32), size)
    for others in ([2, 9, -1], [7, 8, -1]):
        search = candidates.with_support(search, used, size)
        assert search.room.tolist() == [2, 0]
        search = candidates.with_others(search, np.array([others, [5, 6, 7]], np.int32))
    search = search._replace(kept=np.array([[4, 5, 6], search.kept[1]], np.int32))
    search = candidates.with_support(search, used, size)
    assert search.room.tolist() == [0, 0] and search.kept.tolist() == [[2, 4, 9], [1, 2, -1]]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1e5), (1e12, 0), (1e-25, 0)])
def test_bounds_from_float32_leave_out_none_of_the_strongest(scale, shift):
    rng = np.random.default_rng(0)
    columns, y = rng.standard_normal((P, N)), rng.standard_normal(N)
    columns[100:200] = columns[200:] + 1e-8 * columns[100:200]  # twins that float32 cannot tell apart
    columns[50:60] = columns[:10] + 1e-4 * columns[50:60]  # and columns that the support nearly explains
    columns[60] = 0
    basis = np.linalg.qr(np.c_[np.ones(N), columns[:10].T, y])[0].T
    left = columns - columns @ basis[:11].T @ basis[:11]
    order = 10 + np.argsort(-np.abs(left[10:] @ basis[11]) / np.linalg.norm(left[10:], axis=1).clip(1e-9))
    share, response, _ = screening.shares_and_responses(np.ones((1, N)), y[None])
    coarse, alone = coarse_screening.rounded(scale * columns + shift, share, response)
    parts = coarse_screening.given(coarse, alone, basis[11:] / np.sqrt(N), basis[1:11] / np.sqrt(N), np.zeros(10))
    for count in range(1, 31):
        (marked,) = coarse_screening.contenders(parts, N, np.array([count]), np.array([[*range(10), *[-1] * 20]]))
        assert marked[order[:count]].all() and not marked[:10].any()
        assert marked.sum() < count + 20 or scale < 1  # which underflows, and leaves every column in doubt


@pytest.mark.parametrize("screen", [jl.ISIS(), jl.ISIS(8, "scad")], ids=repr)
def test_isis_finds_a_column_that_is_uncorrelated_with_the_response(screen):
    rng = np.random.default_rng(0)
    common = rng.standard_normal(N)
    X = np.sqrt(0.5) * (common[:, None] + rng.standard_normal((N, P)))
    X[:, 3] = common
    y = 5 * X[:, :3].sum(axis=1) - 15 * np.sqrt(0.5) * common + rng.standard_normal(N)
    assert 3 not in kept(jl.SIS(), X, y)[-1]
    assert {0, 1, 2, 3} <= set(kept(screen, X, y)[-1])


@pytest.mark.parametrize("make", [jl.Ridge, jl.SubgradientLasso])
def test_a_screened_model_is_the_model_on_the_kept_columns(make):
    X, y = table()
    columns, coef = loop.sis(X, y), np.zeros(P)
    coef[columns] = make().fit(X[:, columns], y).coef_
    assert_allclose(make(screen=jl.SIS()).fit(X, y).coef_, coef, atol=1e-8)


def test_a_row_set_is_screened_once_per_call(monkeypatch):
    screened = []
    monkeypatch.setattr(
        screens,
        "Association",
        lambda data, lanes, *rest: screened.append(lanes.size) or Association(data, lanes, *rest),
    )
    jl.tune(jl.AdaptiveElasticNet(screen=jl.SIS()), *table(), cv=4)
    assert sum(screened) == 5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jl.SIS(0), "size of SIS"),
        (lambda: jl.ISIS(2.5), "size of ISIS"),
        (lambda: jl.ISIS(penalty="ridge"), "penalty of ISIS"),
        (lambda: jl.ANOVA(5), "p_value of ANOVA"),
        (lambda: jl.Lasso(screen=jl.SIS).fit(*table()), "screen must be"),
        (lambda: jl.Lasso(screen=jl.SIS()).fit(*table(), np.full(N, 1 / N)), "average under 1"),
        (lambda: jl.Lasso(screen=jl.ANOVA()).fit(*table(), np.full(N, 0.5)), "average under 1"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(jl.InputError, match=message):
        make()
