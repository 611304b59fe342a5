"""`jaxlasso cv` gives what the library gives for the same table and settings."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl
from jaxlasso.engine.settings import Settings, current
from jaxlasso.io import schemes, values
from jaxlasso.io.dataset import read_dataset
from jaxlasso.io.options import ModelOptions, Roles
from jaxlasso.io.recipe import Recipe
from jaxlasso.selection.inputs import check_data
from jaxlasso.selection.plans import Planner

CV = "cv lab.csv --target y"


def expected(lab, model=None, **arguments):
    model = model or jl.Lasso(missing="mean")
    return jl.nested_cv(model, lab.drop(columns=["sample", "y"]), lab["y"], **arguments)


@pytest.mark.parametrize(
    ("options", "params", "arguments"),
    [
        ("", {}, {}),
        ("--rule 1se --seed 3", {}, {"rule": "1se", "seed": 3}),
        ("--rule ebic:0.25", {}, {"rule": jl.EBIC(0.25)}),
        ("--outer 3x2", {}, {"outer": jl.Blocked3x2(0)}),
        ("--unpenalized b,site", {"penalty_factor": {"b": 0, "site": 0}}, {}),
        ("--screen sis:3 --set lower=0", {"screen": jl.SIS(3), "lower": 0}, {}),
        (
            "--grid alpha=1:0.01:100 --grid relax=0,1 --draws 7 --seed 3",
            {},
            {"grid": jl.RandomGrid({"alpha": np.geomspace(1, 0.01, 100), "relax": [0, 1]}, 7, 3), "seed": 3},
        ),
        (
            "--grid alpha=1:0.01:100 --final vote",
            {},
            {"grid": {"alpha": np.geomspace(1, 0.01, 100)}, "final": "vote"},
        ),
    ],
)
def test_options_reach_the_library(run, lab, options, params, arguments):
    found = run(f"{CV} --json {options}").json
    result = expected(lab, jl.Lasso(missing="mean", **params), **arguments)
    np.testing.assert_allclose(found["predictions"], result.predictions, atol=1e-9)
    assert found["final_params"] == pytest.approx(result.final_params)


def test_groups_weights_and_offset_reach_the_library(run, lab):
    roles = {"groups": np.arange(48) // 2, "sample_weight": 1.0 + np.arange(48) % 3, "offset": lab["a"] ** 2}
    lab.assign(**roles).to_csv("lab.csv", index=False)
    found = run(f"{CV} --json --groups groups --weights sample_weight --offset offset").json
    np.testing.assert_allclose(found["predictions"], expected(lab, **roles).predictions, atol=1e-9)


def test_further_questions_are_the_library_s_and_reach_the_report(run, lab):
    found = run(f"{CV} --json --compare ridge --permutations 3 --stability --out results").json
    assert found["comparison"]["scores"]["lasso"] == pytest.approx(found["scores"]["mse"])
    assert found["comparison"]["scores"]["ridge"] == pytest.approx(
        expected(lab, jl.Ridge(missing="mean")).scores["mse"]
    )
    assert found["permutation"]["p_value"] == 1 / 4
    library = jl.stability_selection(jl.Lasso(missing="mean"), lab.drop(columns=["sample", "y"]), lab["y"])
    assert found["stability"] == library.to_dict()
    assert {"permutations.csv", "stability.csv"} <= {path.name for path in Path("results").iterdir()}
    assert "corrected t" in Path("results/report.html").read_text("utf-8")


@pytest.mark.parametrize("form", ["", "--json"])
def test_an_interrupted_question_loses_only_itself(run, lab, monkeypatch, form):
    def check_then_interrupt(*args, **kwargs):
        saved.update(json.loads(Path("results/result.json").read_text()))
        raise KeyboardInterrupt

    saved, whole = {}, run(f"{CV} --json --stability").json
    monkeypatch.setattr(jl, "permutation_test", check_then_interrupt)
    outcome = run(f"{CV} {form} --stability --permutations 1000 --out results")
    assert outcome.status == 130
    assert saved == whole
    assert jl.load("results/model.jlm").alpha == whole["final_params"]["alpha"]
    assert json.loads(outcome.out) == whole if form else "Pooled" in outcome.out and "half-samples" in outcome.out


def test_a_model_that_selects_nothing_is_refused_before_any_fit(run, lab, monkeypatch):
    monkeypatch.setattr(jl, "nested_cv", None)
    assert "sets coefficients to zero" in run(f"{CV} --model ridge --stability").err


def test_a_closed_pipe_does_not_cost_the_report_its_further_questions(run, lab, monkeypatch):
    def closed(*args, **kwargs):
        raise BrokenPipeError

    monkeypatch.setattr("jaxlasso.cli.output.show", closed)
    assert run(f"{CV} --permutations 3 --out results").status == 1
    assert json.loads(Path("results/result.json").read_text())["permutation"]["p_value"] == 1 / 4


@pytest.mark.parametrize("line", ["{} {cv}", "{cv} {}", "--end-early --memory 9 {cv} {}"])
def test_the_engine_s_options_may_stand_on_either_side_of_the_command(run, lab, monkeypatch, line):
    def note_settings(*args, **kwargs):
        seen.append(current())
        raise KeyboardInterrupt

    seen = []
    monkeypatch.setattr(jl, "nested_cv", note_settings)
    run(line.format("--no-end-early --memory 2 --precision float32", cv=CV))
    assert seen == [Settings(memory=2**31, precision="float32", end_early=False)]
    assert current() == Settings()


def test_a_fixed_test_set_is_the_only_one_predicted(run, lab):
    lab.assign(train=["T"] * 40 + ["F"] * 8).to_csv("lab.csv", index=False)
    found = run(f"{CV} --json --test-set train=F").json
    assert [value is not None for value in found["predictions"]] == [False] * 40 + [True] * 8


def test_the_text_says_what_was_read_and_sets_both_rules_side_by_side(run, lab):
    out = run(CV).out
    order = ["Read 48 rows", "Categories: site", "Left out: sample", "fold", "Pooled", "(intercept)", "(1se)"]
    places = [out.index("\n" + text if text == "fold" else text) for text in order]
    assert places == sorted(places)
    assert out.count("[bold]c[/x]") == 3


def test_a_target_of_labels_is_classified(run, lab):
    lab.assign(y=np.where(lab["y"] > 0, "ill", "well")).to_csv("lab.csv", index=False)
    outcome = run(f"{CV} --json")
    assert (outcome.json["family"], outcome.json["classes"]) == ("binomial", ["ill", "well"])
    assert outcome.json["final_model"]["params"]["l1_ratio"] == 1
    assert "the family is binomial" in outcome.err


def test_out_writes_a_report_and_never_overwrites_unasked(run, lab):
    found = run(f"{CV} --json --out results").json
    assert json.loads(Path("results/result.json").read_text()) == found
    assert json.loads(Path("results/run.json").read_text())["command"] == f"jaxlasso {CV} --json --out results"
    predicted = run("predict results/model.jlm lab.csv --json").json["predictions"]
    np.testing.assert_allclose(predicted, expected(lab).final_model.predict(lab), atol=1e-9)
    again = run(f"{CV} --out results")
    assert (again.status, again.out) == (1, "")
    assert "--overwrite" in again.err


@pytest.mark.parametrize(("scheme", "repeats", "count"), [("4", 3, 12), ("mc:7", 1, 7), ("loo", 1, 24)])
def test_schemes_keep_groups_whole(lab, tmp_path, scheme, repeats, count):
    lab.assign(cage=np.arange(48) // 2).to_csv(tmp_path / "lab.csv", index=False)
    data = read_dataset(tmp_path / "lab.csv", Roles("y", groups="cage"))
    made = schemes.whole_table(values.scheme(scheme, ""), repeats, data, 0)
    splits = list(made.split(data.X, data.y, data.groups))
    assert len({tuple(test) for _, test in splits}) == len(splits) == count
    assert all(set(data.groups[train]).isdisjoint(data.groups[test]) for train, test in splits)


@pytest.mark.parametrize(
    ("model", "fixed", "axis"),
    [("lasso", "alpha", 0.3), ("boosted-trees", "n_estimators", 100), ("adaptive", "l2", 0)],
)
def test_a_fixed_value_is_not_tuned(lab, tmp_path, model, fixed, axis):
    data, recipe = (
        read_dataset(tmp_path / "lab.csv", Roles("y")),
        Recipe(ModelOptions(model, fixed=[f"{fixed}={axis}"])),
    )
    assert recipe.axes(recipe.estimator(data, "gaussian"))[fixed] == [axis]


def test_optimisers_go_by_name(run, lab):
    found = run(f"{CV} --json --model subgradient --set max_iter=20 --grid optimizer=none,adam(b1=0.8,b2=0.9)").json
    grid = {"optimizer": [None, "adam(b1=0.8,b2=0.9)"]}
    result = expected(lab, jl.SubgradientLasso(max_iter=20, missing="mean"), grid=grid)
    np.testing.assert_allclose(found["inner_loss"], result.inner_loss)


def test_grid_values():
    axes = values.grid(["alpha=1:0.01:3,5", "max-depth=2,3", "screen=none,SIS(4)", "standardize=false"])
    assert axes["alpha"] == pytest.approx([1, 0.1, 0.01, 5])
    assert (axes["max_depth"], axes["standardize"]) == ([2, 3], [False])
    assert [values.build(screen) for screen in axes["screen"]] == [None, jl.SIS(4)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target z", "no column 'z'"),
        ("--outer 49", "49 folds"),
        ("--grid depth=1,2", "Unknown grid key 'depth'"),
        ("--grid alpha=big", "alpha must be"),
        ("--set depth=1", "no parameter 'depth'"),
        ("--scoring auc", "auc"),
        ("--weights a", "row 3, column 'a'"),
        ("--family poisson", "negative in row"),
        ("--family binomial", "too many to be classes"),
        ("--target site --family gaussian", "holds labels"),
        ("--target site --model subgradient", "no multinomial form"),
        ("--model boosted-trees --unpenalized a", "does not apply"),
        ("--model subgradient --grid step=5,10", "diverged"),
        ("--out lab.csv", "not a folder"),
    ],
)
def test_bad_input_gets_one_message(run, lab, options, message):
    outcome = run(f"{CV} {options}")
    assert outcome.status == 1
    assert outcome.err.startswith("Error: ")
    assert outcome.err.count("\n") == 1
    assert message in outcome.err


def test_study_prostate(run):
    found = run("study prostate --json").json
    assert found["summary"]["mse"] == pytest.approx({"mean": 0.51209, "sd": 0.20222}, abs=1e-4)


def test_repeated_folds_are_stratified_for_each_permuted_response(lab, tmp_path):
    data = read_dataset(tmp_path / "lab.csv", Roles("y"))
    labels = np.array([np.random.default_rng(seed).permutation(48) % 2 for seed in range(3)]).T
    checked = check_data(jl.LogisticNet(missing="mean"), data.X, labels)
    plans = Planner(checked, np.ones(48), 0, "auc").nested(schemes.whole_table(("folds", 4), 2, data, 0), None, None)
    assert [[y[test].sum() for _, test in splits] for y, (splits, _) in zip(labels.T, plans, strict=True)] == [
        [6] * 8
    ] * 3


@pytest.mark.parametrize("spelling", ["{}", "P{}"], ids=["numbers", "text"])
def test_a_subject_column_that_repeats_becomes_the_groups(run, spelling):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(30), 3)
    frame = pd.DataFrame(rng.normal(size=(30, 200))[patient] + rng.normal(size=(90, 200)) / 20).add_prefix("g")
    frame.insert(0, "patient_id", [spelling.format(1000 + 7 * number) for number in patient])
    frame.assign(y=rng.normal(size=30)[patient]).to_csv("lab.csv", index=False)
    outcome = run(f"{CV} --json")
    assert "Groups: patient_id" in outcome.err
    assert outcome.json["predictions"] == run(f"{CV} --json --groups patient_id").json["predictions"]
    assert outcome.json["pooled"]["r2"] < 0.1
    assert run(f"{CV} --json --groups none").json["pooled"]["r2"] > 0.8


def test_an_identifier_that_rises_with_the_target_is_left_out_unless_kept(run, lab):
    y = np.random.default_rng(1).normal(size=48)
    lab.assign(y=y, sample_id=5000 + 13 * y.argsort().argsort()).to_csv("lab.csv", index=False)
    found = run(f"{CV} --json").json
    assert found["data"]["left_out"]["sample_id"] == "identifier"
    assert found["pooled"]["r2"] < 0.1
    assert run(f"{CV} --json --keep sample_id").json["pooled"]["r2"] > 0.8


@pytest.mark.parametrize(
    ("codes", "message", "option", "family"),
    [
        ([1, 2, 3], "whole numbers 1, 2, 3, which may be codes.*--family", "--family multinomial", "multinomial"),
        (range(10), "may be codes.*--family", "--family gaussian", "gaussian"),
        (range(5), "may be codes.*--family", "--family poisson", "poisson"),
        ([1, 2, -9], "whole numbers -9, 1, 2,.*--missing", "--missing -9", "binomial"),
        ([*np.arange(20) / 4, -999], "only negative value.*--missing=-999", "--missing=-999", "gaussian"),
    ],
)
def test_a_target_of_codes_is_refused_until_an_option_settles_it(run, lab, codes, message, option, family):
    lab.assign(y=np.sort(np.resize(codes, 48))).to_csv("lab.csv", index=False)
    refused = run(CV)
    assert refused.status == 1
    assert re.search(message, refused.err)
    settled = run(f"{CV} --json {option}")
    assert settled.json["family"] == settled.json["data"]["family"] == family
    assert f"the family is {family}" in settled.err


def test_every_command_names_the_family(run, lab):
    lab.assign(y=np.arange(48) % 11).to_csv("lab.csv", index=False)
    assert "the family is gaussian" in run(CV).out
    assert "the family is gaussian" in run("fit lab.csv --target y --out m.jlm").out
    assert "The family is gaussian" in run("predict m.jlm lab.csv").err


@pytest.mark.parametrize("command", [CV, "fit lab.csv --target y --out m.jlm"])
def test_coefficients_name_their_class_and_have_the_intercept(run, lab, command):
    lab.assign(y=np.where(lab["y"] > 0, "case", "control")).to_csv("lab.csv", index=False)
    out = run(command).out
    assert "log-odds of control against case" in out
    tables = [part for part in out.split("\n\n") if "\n[bold]c[/x] " in part]
    assert len(tables) == 2
    assert all("(intercept)" in part and "control" in part for part in tables)
