"""Clinical tables with unpenalised categories, through the command, against glmnet on reference coding."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import jaxlasso as jl

GLMNET = """
    fit <- glmnet(x, y, "binomial", alpha = l1_ratio, lambda = c(2, 1) * penalty, penalty.factor = f, thresh = 1e-18)
    list(coef = as.numeric(coef(fit)[-1, 2]), chance = as.numeric(predict(fit, x, type = "response")[, 2]))
"""


def assert_is_glmnets(r, model, X, y, unpenalised):
    """Each category is coded against its commonest level. glmnet rescales the penalty factors to a mean of 1."""
    references = [f"{name}={X[name].mode()[0]}" for name in X.select_dtypes(exclude="number")]
    coded = pd.get_dummies(X, prefix_sep="=").drop(columns=references).astype(float)
    factor = np.array([name.split("=")[0] not in unpenalised for name in coded], float)
    found = r(GLMNET, x=coded, y=y, f=factor, l1_ratio=model.l1_ratio, penalty=model.alpha * factor.mean())
    coef = pd.Series(model.coef_[0], model.encoded_names_)
    assert_allclose(model.predict_proba(X)[:, 1], found["chance"], atol=1e-6)
    assert_allclose(coef[coded.columns], found["coef"], atol=1e-5)
    assert not coef[references].any()
    assert model.converged_


def test_nki70_with_its_clinical_columns_unpenalised(r, run, data_file):
    path, clinical = data_file("nki70.csv"), ["Diam", "N", "ER", "Grade", "Age"]
    done = run(f"cv --target event --drop time --unpenalized {','.join(clinical)} --out out", path)
    assert done.status == 0, done.err
    model, table = jl.load("out/model.jlm"), pd.read_csv(path)
    X, y = table.drop(columns=["time", "event"]), table["event"]
    assert_is_glmnets(r, model, X, y, clinical)
    assert np.abs(model.coef_).max() < 5

    result = jl.nested_cv(clone(model), X, y)
    assert result.converged.all()
    for fitted, (train, _) in zip(result.fold_models, result.splits, strict=True):
        assert_is_glmnets(r, fitted, X.iloc[train], y.iloc[train], clinical)


def test_pbcseq_with_a_blank_stage(r):
    visits = pd.DataFrame(r("survival::pbcseq"))
    X = visits[["age", "sex", "edema", "bili", "albumin", "ast", "protime"]]
    X = X.assign(stage=np.where(visits["stage"] > 2, "late", "early"))
    y = 1 * ((visits["status"] == 2) & (visits["futime"] - visits["day"] <= 180))
    clinical = ["age", "sex", "edema", "stage"]
    model = jl.tune(jl.LogisticNet(penalty_factor=dict.fromkeys(clinical, 0)), X, y, groups=visits["id"]).model
    assert_is_glmnets(r, model, X, y, clinical)
    early, late = (model.decision_function(X.assign(stage=stage)) for stage in ("early", "late"))
    with pytest.warns(jl.JaxlassoWarning, match="stage"):
        blank = model.decision_function(X.assign(stage=""))
    assert_allclose(blank, early + (X["stage"] == "late").mean() * (late - early))


def test_three_controls_lack_their_sex(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.standard_normal((96, 3)), columns=["g", "h", "k"])
    table["sex"], table["ill"] = np.resize(["f", "f", "m"], 96), 1 * (table["g"] + rng.logistic(size=96) > 0)
    table.loc[table.index[table["ill"] == 0][:3], "sex"] = None
    table.to_csv("study.csv", index=False)
    done = run("cv study.csv --target ill --unpenalized sex --out out")
    assert done.status == 0, done.err
    model = jl.load("out/model.jlm")
    assert "level 'sex=(missing)' separates" in model.notes_[0]
    assert -5 < dict(zip(model.encoded_names_, model.coef_[0], strict=True))["sex=(missing)"] < 0
