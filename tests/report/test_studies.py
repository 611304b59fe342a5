"""The studies' own plots and tables, from made-up figures: running a study is tested elsewhere."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import jaxlasso as jl
from jaxlasso.studies import laxgb, tuning


def test_the_tuning_study(tmp_path):
    figures = ("emse", "true_selections", "false_selections")
    rows = [
        {"p": p, "replicate": r, "converged": True}
        | {figure: {name: k + r + p / 100 for k, name in enumerate(tuning.SELECTORS)} for figure in figures}
        for p in (200, 400)
        for r in range(3)
    ]
    study = tuning.TuningStudy(rows)
    jl.write_folder(tmp_path, study)
    means = pd.read_csv(tmp_path / "replicates.csv").groupby(["p", "selector"], sort=False)["emse"].mean()
    assert_allclose(means, pd.read_csv(tmp_path / "selectors.csv")["emse"])
    dots = jl.plot(study, "emse", figure=Figure()).axes[0].lines
    assert_allclose([each.get_xdata() for each in dots], np.arange(len(tuning.SELECTORS)) + np.c_[[3, 5]])


def test_the_laxgb_study(tmp_path):
    def errors(count):
        return {"train_rmse": [1.0] * count, "test_rmse": list(range(2, 2 + count))}

    rmse = {laxgb.PUBLISHED: np.array([1.0, 2.0]), laxgb.INSIDE: np.array([2.0, 4.0])}
    curves = {name: {name: values} | errors(len(values)) for name, values in laxgb.CURVES.items()}
    subsets = {"size": [0, 3], "alpha": [1.0, 0.1]} | errors(2)
    study = laxgb.LaxgbStudy(40, 5, 0, "cpu", subsets, ["<b>x"], curves, rmse, rmse)
    assert "&lt;b&gt;x" in jl.write_folder(tmp_path, study).read_text("utf-8")
    table = pd.read_csv(tmp_path / "curves.csv")
    assert list(table.query("parameter == 'reg_lambda'")["value"]) == laxgb.CURVES["reg_lambda"]
    assert_allclose(jl.plot(study, "methods", figure=Figure()).axes[0].lines[-1].get_xdata(), [1.5, 3])


def test_a_simulations_plots_show_its_summary_and_its_names_stay_text(tmp_path):
    methods = {"=$a_$<b>": Ridge(1), "other": Ridge(30)}
    factors = {"p": 8, "pattern": ["ar", "equal"], "snr": [4, 1, 2]}
    study = jl.simulate(jl.Design(n=30), methods, 3, factors=factors, measures={"emse": "emse", "$x_$": "f1"})
    for kind, summary in (("emse", study.summary()), ("emse_difference", study.summary("=$a_$<b>"))):
        ax = jl.plot(study, kind, figure=Figure()).axes[1]
        own = summary.query("pattern == 'equal' and method == 'other'").sort_values("snr")
        line, _, (bars,) = ax.containers[-1]
        assert ax.get_title() == "pattern = equal"
        assert_allclose(line.get_xydata().astype(float), own[["snr", "emse"]])
        assert_allclose([np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()], own["emse_se"])
    jl.plot(study, "$x_$", figure=Figure()).savefig(tmp_path / "plot.png")
    assert "<b>" not in jl.write_folder(tmp_path, study).read_text("utf-8")
    assert pd.read_csv(tmp_path / "summary.csv")["method"][0] == "'=$a_$<b>"


def test_with_no_numeric_factor_each_method_is_a_dot():
    study = jl.simulate(jl.Design(n=30), {"a": Ridge(1), "b": Ridge(30)}, 3, factors={"p": 8})
    (ax,) = jl.plot(study, figure=Figure()).axes
    assert_allclose([own[0].get_xdata()[0] for own in ax.containers], study.summary()["emse"])
