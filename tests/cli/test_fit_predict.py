"""`jaxlasso fit` saves a model that `jaxlasso predict` applies to another file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxlasso as jl

FIT = "fit lab.csv --target y --out m.jlm"


def predictions(run, file="new.csv"):
    return run(f"predict m.jlm {file} --json").json["predictions"]


def test_fit_is_tune_and_predict_keeps_every_digit(run, lab):
    found = run(f"{FIT} --json").json
    tuning = jl.tune(jl.Lasso(missing="mean"), lab.drop(columns=["sample", "y"]), lab["y"])
    assert found["best_params"] == pytest.approx(tuning.best_params)
    assert found["rules"]["1se"]["best_params"] == pytest.approx(tuning.under("1se").best_params)
    table = pd.read_csv(io.StringIO(run("predict m.jlm lab.csv").out), dtype=str)
    assert list(table) == ["row", "sample", "prediction"]
    printed = [float(text) for text in table["prediction"]]
    assert printed == jl.load("m.jlm").predict(lab).tolist()
    np.testing.assert_allclose(printed, tuning.model.predict(lab), atol=1e-9)


def test_columns_are_matched_by_name(run, lab):
    run(FIT)
    whole = predictions(run, "lab.csv")
    new = lab.drop(columns="y").iloc[:, ::-1].rename(columns=str.upper).assign(remark="fine")
    new.assign(SITE=new["SITE"].str.lower()).to_csv("new.csv", index=False, sep=";", decimal=",")
    assert predictions(run) == whole
    for row in (0, 3):
        lab.drop(columns="y")[row : row + 1].to_csv("new.csv", index=False)
        assert predictions(run) == pytest.approx([whole[row]])
    lab.drop(columns=["a", "site"]).to_csv("new.csv", index=False)
    assert "lacks 2 of the model's 5 columns: a, site" in run("predict m.jlm new.csv").err
    lab.assign(site="Basel").to_csv("new.csv", index=False)
    assert "Warning: The model never saw 'Basel' in 'site'" in run("predict m.jlm new.csv").err


def test_columns_without_names_are_never_shifted(run, lab):
    table = lab[["y", "a", "b", "site", "=1+1", "sample"]]
    table.to_csv("lab.csv", index=False, header=False)
    run("fit lab.csv --target 1 --out m.jlm")
    table.iloc[:, 1:5].to_csv("new.csv", index=False, header=False)
    assert predictions(run) == predictions(run, "lab.csv")
    table.iloc[:, 1:].to_csv("new.csv", index=False, header=False)
    assert "its 4 features in order or all 6 columns" in run("predict m.jlm new.csv").err


def test_classes_get_probabilities_and_stay_text(run, lab):
    lab.assign(y=np.where(lab["y"] > 0, "=ill", "well")).to_csv("lab.csv", index=False)
    run(FIT)
    assert run("predict m.jlm lab.csv --keep site --out p.csv").out == ""
    table = pd.read_csv("p.csv")
    assert list(table) == ["row", "site", "prediction", "p(=ill)", "p(well)"]
    assert table["prediction"].tolist() == np.where(table["p(=ill)"] > 0.5, "'=ill", "well").tolist()


def test_the_offset_is_remembered(run, lab):
    lab.assign(base=1.0).to_csv("lab.csv", index=False)
    run(f"{FIT} --offset base")
    lab.assign(base=11.0).to_csv("new.csv", index=False)
    np.testing.assert_allclose(np.subtract(predictions(run), predictions(run, "lab.csv")), 10)


def test_nothing_is_overwritten_unasked(run, lab):
    run(FIT)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for line, message in [
        (f"{FIT} --rule 1se", "--overwrite"),
        ("fit lab.csv --target y --out lab.csv --overwrite", "is an input"),
        ("predict m.jlm lab.csv --out m.jlm --overwrite", "is an input"),
        ("fit lab.csv --target y --out absent/m.jlm", "missing"),
        ("predict lab.csv m.jlm", "not a jaxlasso model file"),
    ]:
        outcome = run(line)
        assert outcome.status == 1
        assert message in outcome.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert run(f"{FIT} --rule 1se --overwrite").status == 0
    assert Path("m.jlm").read_bytes() != before[Path("m.jlm")]


def test_trees_print_their_importances_and_take_missing_values(run, lab):
    assert "importance" in run(f"{FIT} --model boosted-trees --grid n_estimators=2,5 --set max_depth=2").out
    assert predictions(run, "lab.csv") == jl.load("m.jlm").predict(lab).tolist()


def test_an_unseen_label_is_the_average_of_the_known_ones(run, lab):
    run(FIT)
    lab.iloc[[0] * 5].assign(site=["Bern", "Zürich", "Genève", "Basel", None]).to_csv("new.csv", index=False)
    outcome = run("predict m.jlm new.csv --json")
    *known, unseen, blank = outcome.json["predictions"]
    assert np.ptp(known) > 0.1
    assert unseen == blank == pytest.approx(np.mean(known))
    assert outcome.err.count("never saw") == 1


def test_codes_are_matched_as_typed(run, lab):
    codes = ["042", "0042", "345.1", "345.10"]
    lab.assign(dx=codes * 12, y=lab["a"] / 100 + [0, 10, 20, 30] * 12).to_csv("lab.csv", index=False)
    run(f"{FIT} --categorical dx")
    assert predictions(run, "lab.csv")[:4] == pytest.approx([0, 10, 20, 30], abs=0.5)


def test_a_model_from_before_codes_were_kept_as_typed_still_finds_them(run, lab):
    model = jl.Lasso(0.01).fit(pd.DataFrame({"dx": pd.Categorical([42, 7] * 24)}), [10, 0] * 24)
    del model.level_shares_
    jl.save(model, "m.jlm")
    Path("new.csv").write_text("dx,note\n042,a\n007,b\n")
    assert predictions(run) == pytest.approx([10, 0], abs=0.1)


def test_a_code_for_missing_values_is_remembered(run, lab):
    lab.fillna(-999).to_csv("new.csv", index=False)
    run("fit new.csv --target y --out m.jlm --missing -999 --unpenalized b")
    assert predictions(run) == predictions(run, "lab.csv")


def test_new_rows_need_no_identifier_that_python_left_out(run, lab):
    with pytest.warns(jl.JaxlassoWarning, match="Left out 'sample'"):
        model = jl.Lasso(0.1, missing="mean").fit(lab.drop(columns="y"), lab["y"])
    jl.save(model, "m.jlm")
    lab.drop(columns="sample").to_csv("new.csv", index=False)
    assert predictions(run) == predictions(run, "lab.csv") == model.predict(lab).tolist()


def test_a_model_s_notes_are_printed_and_saved_with_its_shares(run, lab):
    ill = lab["y"] > 0
    sex = np.array(["f", "m"] * 24, object)
    sex[np.flatnonzero(~ill)[:3]] = None
    lab.assign(y=ill.astype(int), sex=sex).to_csv("lab.csv", index=False)
    out = run(f"{FIT} --unpenalized sex").out
    model = jl.load("m.jlm")
    (note,) = model.notes_
    assert "sex=(missing)" in note
    assert out.count(note) == 1
    np.testing.assert_allclose(model.level_shares_["site"], [1 / 3] * 3)
