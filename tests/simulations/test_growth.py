"""A simulation in a folder: resumed, grown, refused, and run by the command."""

import signal
import subprocess
import sys
import time
import types
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxlasso as jl
from tests.cli.conftest import run  # noqa: F401 (a fixture)
from tests.simulations.test_simulate import DESIGN, PLAIN, Counted, number
from tests.sweep.test_folder import contents

pytestmark = pytest.mark.filterwarnings("error::jaxlasso.JaxlassoWarning")
SPEC = """
replicates = {replicates}
measures = ["emse", "test_mse"]
design = {{n = 30, coef = [1, -1]}}
factors = {{p = 7, snr = {levels}}}
methods = [{{model = "ridge", grid = {{alpha = [1, 0.1, 0.01]}}, cv = {ways}}}]
"""


def test_more_replicates_methods_levels_and_factors_compute_only_what_is_new(tmp_path):
    first = jl.simulate(DESIGN, {"ridge": PLAIN["ridge"]}, 3, factors={"p": 10}, out=tmp_path)
    pieces, factors = contents(tmp_path / "pieces"), {"snr": [1, 3], "p": [20, 10]}
    grown = jl.simulate(DESIGN, PLAIN, 5, factors=factors, out=tmp_path)
    assert (first.computed, grown.computed) == (3, 4 * 2 * 5 - 3)
    assert pieces.items() < contents(tmp_path / "pieces").items()
    pd.testing.assert_frame_equal(grown.to_frame(), jl.simulate(DESIGN, PLAIN, 5, factors=factors).to_frame())
    pd.testing.assert_frame_equal(pd.read_parquet(grown.table)[list(grown.to_frame())], grown.to_frame())
    whole = contents(tmp_path)
    assert jl.simulate(DESIGN, PLAIN, 5, factors=factors, out=tmp_path).computed == 0 and contents(tmp_path) == whole

    with pytest.warns(jl.JaxlassoWarning, match="also holds results that this run does not ask for"):
        fewer = jl.simulate(DESIGN, {"ridge": PLAIN["ridge"]}, 3, factors={"p": 10}, out=tmp_path)
    pd.testing.assert_frame_equal(fewer.to_frame(), first.to_frame())
    assert fewer.computed == jl.simulate(DESIGN, PLAIN, 5, factors=factors, out=tmp_path).computed == 0


def test_a_new_changed_or_mended_measure_needs_no_refit(tmp_path):
    def simulated(**measures):
        study = jl.simulate(DESIGN, {"a": Counted()}, 2, factors={"p": 5}, measures=measures, out=tmp_path)
        return study.computed, study.to_frame()["mine"].tolist()

    def size(power):
        return lambda fit, truth: (abs(fit.coef_) ** power).sum()

    with pytest.warns(jl.JaxlassoWarning, match="NameError"):
        assert simulated(mine=lambda fit, truth: misspelt)[0] == 2
    before = Counted._fits
    slopes = jl.simulate(DESIGN, {"a": Counted()}, 2, factors={"p": 5}, out=tmp_path).coefficients()
    for power in (1, 2):
        expected = (slopes["coef"].abs() ** power).groupby(slopes["replicate"]).sum()
        assert simulated(mine=size(power), emse="emse") == (0, pytest.approx(expected.tolist()))
    assert Counted._fits == before


def test_only_the_rows_that_failed_are_tried_again(tmp_path):
    def flaky(rng, p):
        return DESIGN(rng, p) if number(rng) != 0 else None

    with pytest.warns(jl.JaxlassoWarning, match="2 of 8 rows"):
        jl.simulate(flaky, PLAIN, 4, factors={"p": 10}, out=tmp_path)
    mended = jl.simulate(lambda rng, p: DESIGN(rng, p), PLAIN, 4, factors={"p": 10}, out=tmp_path)
    assert (mended.computed, mended.failed) == (2, 0)
    pd.testing.assert_frame_equal(mended.to_frame(), jl.simulate(DESIGN, PLAIN, 4, factors={"p": 10}).to_frame())


def noisy(sd):
    return lambda rng, p: jl.Design(n=20, noise=sd)(rng, p)


@pytest.mark.parametrize(
    ("design", "change", "message"),
    [
        (DESIGN, {"seed": 1}, "seed was 0 and is now 1"),
        (DESIGN, {"design": jl.Design(n=41, rho=0.35, coef=[1, 1, 1], snr=3)}, "p=10 > n was 40 and is now 41"),
        (DESIGN, {"methods": {"ridge": linear_model.Ridge(21)}}, "ridge > alpha was 20 and is now 21"),
        (noisy(1), {"design": noisy(1.01)}, "no longer gives the stored replicate 0"),
        (lambda rng, p: noisy(1)(np.random.default_rng(), p), {"replicates": 3}, "another generator"),
    ],
)
def test_a_change_in_what_was_computed_is_refused(tmp_path, design, change, message):
    arguments = {"design": design, "methods": PLAIN, "replicates": 2, "factors": {"p": 10}, "out": tmp_path}
    jl.simulate(**arguments)
    before = contents(tmp_path)
    with pytest.raises(jl.InputError, match=message):
        jl.simulate(**arguments | change)
    assert contents(tmp_path) == before


def stating(outlier=5, last_variance=1, fresh_sd=1, middle=1, **stated):
    def design(rng):
        def rows(rng, sd=fresh_sd):
            X = rng.standard_normal((20, 6))
            X[5, 3] *= middle
            return X, abs(X[:, 0] + sd * rng.standard_normal(20))

        X, y = rows(rng, 1)
        y[0] += outlier * (number(rng) == 3)
        return jl.Sample(X, y, np.eye(6)[0], np.diag([1] * 5 + [last_variance]), more=rows, **{"noise": 1} | stated)

    return design


@pytest.mark.parametrize(
    ("name", "value"),
    {"noise": 2, "family": "poisson", "last_variance": 2, "fresh_sd": 2, "middle": 2, "outlier": 50}.items(),
)
def test_a_change_in_any_part_of_a_functions_sample_is_refused(tmp_path, name, value):
    assert [jl.simulate(stating(), PLAIN, 4, out=tmp_path).computed for _ in range(2)] == [8, 0]
    with pytest.raises(jl.InputError, match=f"no longer gives the stored replicate {3 if name == 'outlier' else 0}"):
        jl.simulate(stating(**{name: value}), PLAIN, 4, out=tmp_path)


def defined(source, value):
    """As a script would that has been edited to hold this value."""
    helpers, script = types.ModuleType("helpers"), {"__name__": "__main__", "Counted": Counted}
    exec(f"def value(): return {value}", vars(helpers))
    exec(source.replace("VALUE", str(value)), names := script | {"helpers": helpers})
    return names["mine"]


@pytest.mark.parametrize(
    "source",
    [
        "class Mine:\n def __call__(self, fit, truth): return VALUE\nmine = Mine()",
        "class Base:\n @property\n def _q(self): return VALUE\n"
        "class Mine(Base):\n def of(self, fit, truth): return self._q\nmine = Mine().of",
        "class Settings: q = VALUE\ndef mine(fit, truth): return Settings.q",
        "class Slotted: __slots__ = 'q',\nown = Slotted(); own.q = VALUE\ndef mine(fit, truth): return own.q",
        "def mine(fit, truth): return helpers.value()",
        "def a(): return VALUE\ndef b(): return a()\ndef c(): return b()\ndef d(): return c()\nmine = lambda *_: d()",
    ],
)
def test_a_measure_is_taken_again_when_code_that_it_reaches_is_edited(tmp_path, source):
    def mean(value):
        measures = {"mine": defined(source, value)}
        return jl.simulate(DESIGN, PLAIN, 1, factors={"p": 5}, measures=measures, out=tmp_path).summary()["mine"][0]

    assert mean(1) == 1
    before = contents(tmp_path)
    assert mean(1) == 1 and contents(tmp_path) == before
    assert mean(2) == 2


def test_an_edited_estimator_class_is_refused(tmp_path):
    source = "class Mine(Counted):\n def fit(self, X, y): return super().fit(X, VALUE * y)\nmine = Mine()"

    def computed(value):
        method = make_pipeline(StandardScaler(), defined(source, value))
        return jl.simulate(DESIGN, {"mine": method}, 2, factors={"p": 5}, out=tmp_path).computed

    assert (computed(1), computed(1)) == (2, 0)
    with pytest.raises(jl.InputError, match="different sweep: models > mine"):
        computed(2)


def test_killed_midway_resumed_on_two_workers_and_extended_it_equals_one_run(tmp_path):
    pytest.importorskip("distributed")
    spec, out = tmp_path / "spec.toml", tmp_path / "out"
    spec.write_text(SPEC.format(replicates=120, levels=[1, 4], ways=["validation"]))
    command = [sys.executable, "-c", "from jaxlasso.cli import main; main()", "sweep", spec, "--out", out]
    with subprocess.Popen(command) as process:
        while len(list(out.glob("pieces/*/*.parquet"))) < 3 and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    saved = {path: content for path, content in contents(out / "pieces").items() if path.suffix == ".parquet"}
    assert 0 < jl.sweep(spec, out, workers=2).computed == 240 - sum(len(pd.read_parquet(path)) for path in saved)
    spec.write_text(SPEC.format(replicates=123, levels=[1, 2, 4], ways=["oracle", "validation"]))
    extended = jl.sweep(spec, out)
    assert extended.computed == 123 * 6 - 240 and saved.items() < contents(out / "pieces").items()
    straight = jl.sweep(spec, tmp_path / "straight")
    pd.testing.assert_frame_equal(pd.read_parquet(extended.table), pd.read_parquet(straight.table), rtol=1e-9)


def test_workers_take_functions_that_no_module_has_and_need_no_folder():
    pytest.importorskip("distributed")
    arguments = noisy(2), PLAIN, 3
    options = {"factors": {"p": 10}, "measures": {"size": lambda fit, truth: abs(fit.coef_).sum()}}
    found = jl.simulate(*arguments, **options, workers=1)
    pd.testing.assert_frame_equal(found.to_frame(), jl.simulate(*arguments, **options).to_frame())


def test_the_command_runs_a_spec_and_keeps_its_report_up_to_date(tmp_path, run):  # noqa: F811
    (spec := tmp_path / "spec.toml").write_text(SPEC.format(replicates=3, levels=[1, 4], ways=[3, "oracle"]))
    found = run("sweep spec.toml --out out --json").json
    grid = {"alpha": [1, 0.1, 0.01]}
    methods = {f"ridge cv={cv}": jl.Tuned(jl.Ridge(), grid, cv) for cv in (3, "oracle")}
    design, factors = jl.Design(n=30, coef=[1, -1]), {"p": 7, "snr": [1, 4]}
    expected = jl.simulate(design, methods, 3, factors=factors, measures=["emse", "test_mse"])
    pd.testing.assert_frame_equal(pd.DataFrame(found["summary"]), expected.summary())
    report = tmp_path / "out" / "report"
    pd.testing.assert_frame_equal(pd.read_csv(report / "differences.csv"), expected.summary("ridge cv=3"))
    before = contents(tmp_path / "out")
    assert "0 of them fitted in this run" in run("sweep spec.toml --out out").out
    assert contents(tmp_path / "out") == before
    spec.write_text(spec.read_text().replace("replicates = 3", "replicates = 4"))
    jl.sweep(spec, tmp_path / "out")
    assert run("sweep spec.toml --out out").status == 0
    assert set(pd.read_csv(report / "summary.csv")["replicates"]) == {4}


@pytest.mark.parametrize(
    "spec",
    [
        'factors = {p = 7}\nreplicates = 2\nmethods = [{model = "ridge", cv = 999}, {model = "lasso", cv = 999}]',
        'data = {design = "ar", p = 7}\nmodels = ["ridge", "lasso"]\nsplits = {outer = 999}',
    ],
)
def test_when_everything_fails_the_command_still_says_why(tmp_path, run, spec):  # noqa: F811
    (tmp_path / "spec.toml").write_text(spec)
    with warnings.catch_warnings(action="default"):
        done = run("sweep spec.toml --out out")
    assert done.status == 1 and "999 folds" in (tmp_path / "out" / "report" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seeds": 3}, "unknown key 'seeds'"),
        ({"design": {"sigma": 1}}, "design: unknown key 'sigma'"),
        ({"factors": {"p": 9, "family": ["gaussian"]}}, "give it under design"),
        ({"methods": [{"model": "lasso", "cv": "best"}]}, "entry 1 of methods: cv must be"),
        ({"methods": [{"model": "lasso", "cv": "none", "grid": {"alpha": 1}}]}, "no use for a grid"),
        ({"methods": ["lasso", "lasso"]}, "'lasso' is given twice"),
    ],
)
def test_a_mistake_in_a_spec_is_named(tmp_path, change, message):
    with pytest.raises(jl.InputError, match=message):
        jl.sweep({"factors": {"p": 9}, "methods": ["lasso"]} | change, tmp_path / "out")
