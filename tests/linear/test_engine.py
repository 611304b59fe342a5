"""The path engine: how few programs it needs, its two forms, and what a new loss or penalty takes."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import GammaRegressor

import jaxlasso as jl
from jaxlasso.core.losses.base import Derivatives, Loss
from jaxlasso.core.losses.classes import Logistic, Softmax
from jaxlasso.core.losses.poisson import Poisson
from jaxlasso.core.losses.squares import Squares
from jaxlasso.engine import tables
from jaxlasso.engine.paths import plan
from jaxlasso.engine.paths.route import Route
from jaxlasso.engine.programs import Program
from jaxlasso.linear.penalties.reweighted import Reweighted
from jaxlasso.models.base import Regressor
from jaxlasso.models.elastic_net import PenaltyPath
from tests.linear.reference import simulate

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")


@pytest.mark.parametrize("has_l2", [False, True], ids=["lasso", "elastic net"])
@pytest.mark.parametrize("loss", [Squares(), Logistic(), Softmax(4), Poisson()], ids=repr)
def test_all_tables_of_50_to_400_rows_plan_on_eight_programs(loss, has_l2):
    programs = set()
    for rows in range(50, 401, 5):
        for columns in (1000, 2500, 20_000):
            kinds = {"has_l1": True, "has_l2": has_l2, "l2_varies": has_l2, "is_plain": True, "is_penalised": True}
            others = dict.fromkeys(("has_refits", "wants_cd", "wants_float32"), False)
            attempts = plan.plan(plan.Shape(loss, rows, 3 * rows // 4, columns, 100, **kinds, **others))
            programs |= {own[:6] for own in attempts if own.is_expected or own is attempts[0]}
            assert attempts[-1].is_whole and not attempts[-1].may_give_up
    assert len(programs) <= 8


@pytest.mark.parametrize("model", [jl.Lasso(), jl.ElasticNet(), jl.LogisticNet(l1_ratio=1)], ids=repr)
def test_one_program_serves_any_width_grid_score_and_seed(model, monkeypatch):
    programs, compile = set(), Program.compile

    def record(program, shared, lanes):
        programs.add(program._key(shared, lanes))
        return compile(program, shared, lanes)

    monkeypatch.setattr(Program, "compile", record)
    is_classifier = hasattr(model, "predict_proba")
    for seed, shape in enumerate([(60, 1000), (55, 2300), (66, 1500)]):
        X, y = simulate(*shape, seed)
        y = y > np.median(y) if is_classifier else y / y.std()
        scoring = [None, "auc" if is_classifier else "mae", None][seed]
        grid = {"alpha": np.geomspace(0.5, 0.1, 20 + 30 * seed)}
        jl.nested_cv(model, X, y, grid, outer=5 + seed, inner=3, scoring=scoring, seed=seed)
    assert len(programs) == 1


@pytest.mark.parametrize("scale", [1e-30, 1, 1e8])
def test_checking_in_float32_accepts_what_float64_does(scale, monkeypatch):
    X, y = simulate(32, 600)
    X[:, 300:] = X[:, :300] + 1e-7 * X[:, 300:]  # twins that float32 cannot tell apart
    X[:, ::2] *= scale
    coarse = jl.fit_grid(jl.Lasso(), X, y)
    monkeypatch.setattr(tables, "checking_matrix", tables.shared_matrix)
    assert_allclose(coarse.predict(X), jl.fit_grid(jl.Lasso(), X, y).predict(X), rtol=1e-9)
    assert coarse.converged.all()


@pytest.mark.parametrize("seed", range(5))
def test_a_route_visits_every_point_once_in_short_strides(seed):
    rng = np.random.default_rng(seed)
    l1 = np.where(rng.random((6, 9)) < 0.3, np.nan, 10 ** rng.uniform(-3.5, 0.5, (6, 9)))
    route = Route.of(l1, 2 * l1).with_waypoints(np.ones(6))
    for own, stops, point, length in zip(l1, route.l1, route.point, route.length, strict=True):
        stops, point = stops[:length], point[:length]
        assert sorted(point[point >= 0]) == np.flatnonzero(~np.isnan(own)).tolist()
        assert_allclose(stops[point >= 0], own[point[point >= 0]])
        assert (np.diff(stops) < 0).all() and (stops >= 0.75 * np.minimum(np.r_[1, stops[:-1]], 1) - 1e-12).all()


class Gamma(Loss):
    name = "gamma"

    def value(self, y, eta):
        xp = eta.__array_namespace__()
        return (y * xp.exp(-eta) + eta - xp.log(y) - 1).sum(axis=-2)

    def derivatives(self, y, eta):
        ratio = y / self.mean(eta)
        return Derivatives(ratio - 1, ratio)

    def mean(self, eta):
        return eta.__array_namespace__().exp(eta)


class GammaNet(Regressor, PenaltyPath):
    __init__ = jl.ElasticNet.__init__

    def make_loss(self, classes):
        return Gamma()


def test_a_new_loss_needs_only_its_value_derivatives_and_mean():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((40, 400))
    y = rng.gamma(5, np.exp(X[:, 0] - X[:, 1] / 2))
    ridge = GammaNet(0.1, l1_ratio=0, standardize=False).fit(X[:, :9], y)
    assert_allclose(ridge.coef_, GammaRegressor(alpha=0.1, tol=1e-12).fit(X[:, :9], y).coef_, atol=1e-7)
    result = jl.nested_cv(GammaNet(l1_ratio=1), X, y, outer=4, inner=3)
    assert result.converged.all() and result.beats_mean and result.family == "gamma"
    model, Z = result.final_model, (X - X.mean(axis=0)) / X.std(axis=0)
    gradient = Z.T @ (y / model.predict(X) - 1) / len(y)
    assert_allclose(gradient[model.coef_ != 0], model.alpha * np.sign(model.coef_[model.coef_ != 0]), rtol=1e-7)
    assert np.abs(gradient).max() <= model.alpha * (1 + 1e-7)


@dataclass(frozen=True)
class Logarithmic(Reweighted):
    def slope(self, size):
        return 1 / (1 + size)


class LogLasso(jl.Lasso):
    def _refit(self, relax):
        return Logarithmic()


def test_a_new_concave_penalty_needs_only_its_slope():
    X, y = simulate(32, 400)
    expected = jl.Lasso(0.3).fit(X, y)
    for _ in range(2):
        expected = jl.Lasso(0.3, penalty_factor=1 / (1 + abs(expected.coef_) * X.std(axis=0) / 0.3)).fit(X, y)
    assert_allclose(LogLasso(0.3).fit(X, y).coef_, expected.coef_, atol=1e-9)


def test_a_users_model_gets_a_report_without_a_model_file(tmp_path):
    jl.write_folder(tmp_path, jl.tune(LogLasso(), *simulate(32, 400), {"alpha": [0.5, 0.3]}))
    assert (tmp_path / "tuning.csv").exists() and not (tmp_path / "model.jlm").exists()
