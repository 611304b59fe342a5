"""The report's folder, page, tables and plots."""

import base64
import csv
import html.parser
import io
import json
import os
import subprocess
import sys
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedKFold

import jaxlasso as jl
from jaxlasso.report.folder import check_folder
from jaxlasso.report.tables import csv_bytes, to_csv

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
NAMES = ["<b>x", "$a$", "=1+1", "_hidden", r"$\frac$ & </style>", "年龄", "two\nlines\x07"]
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(48, 7)) * np.arange(1, 8), columns=NAMES, index=range(2, 50))
Y = X.to_numpy() @ (np.array([3, -2, 2, 1, 1, 1, 0]) / np.arange(1, 8)) + RANDOM.normal(size=48)


class Page(html.parser.HTMLParser):
    """The tags and text of a page, and the text of each of its plots."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.plots = set(), [], {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        assert "href" not in attributes
        if "src" in attributes:
            kind, content = attributes["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.plots[attributes["alt"]] = set(ElementTree.fromstring(base64.b64decode(content)).itertext())

    def handle_data(self, data):
        self.text.append(data)


def axes(result, kind):
    figure = jl.plot(result, kind, figure=Figure(layout="constrained"))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # Matplotlib's own font has no Chinese
        figure.draw_without_rendering()
    return figure.axes[0]


def line(ax, label):
    return next(each for each in ax.lines if each.get_label().startswith(label)).get_xydata()


@pytest.fixture(scope="module")
def result():
    return jl.nested_cv(jl.Lasso(), X, Y, outer=3, inner=2)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    return jl.write_folder(tmp_path_factory.mktemp("report") / "new" / "out", result, command="a <i>b").parent


@pytest.fixture(scope="module")
def plain():
    """A result with few plots, for tests of the folder itself."""
    return jl.tune(PLSRegression(), X, Y)


def test_the_tables_hold_the_result(result, folder):
    assert sorted(os.listdir(folder)) == sorted(json.loads((folder / "run.json").read_text())["files"])
    assert json.loads((folder / "result.json").read_text()) == result.to_dict()
    assert_array_equal(jl.load(folder / "model.jlm").predict(X), result.final_model.predict(X))
    predictions = pd.read_csv(folder / "predictions.csv")
    assert_array_equal(predictions["row"], X.index)
    assert_allclose(predictions[["observed", "predicted"]].T, [Y, result.predictions])
    squares = (predictions["observed"] - predictions["predicted"]) ** 2
    assert_allclose(squares.groupby(predictions["fold"]).mean(), pd.read_csv(folder / "folds.csv")["mse"])
    assert squares.mean() == pytest.approx(pd.read_csv(folder / "scores.csv", index_col=0)["pooled"]["mse"])
    final = pd.read_csv(folder / "coefficients.csv").query("model == 'final'")["coefficient"]
    model = result.final_model
    assert_allclose(final, [model.intercept_, *model.coef_[model.coef_ != 0]])
    times = np.count_nonzero([each.coef_ for each in result.fold_models], axis=0)
    assert list(pd.read_csv(folder / "selection.csv")["folds"]) == sorted(times, reverse=True)
    chosen = pd.read_csv(folder / "tuning.csv").query("chosen")["alpha"]
    assert_allclose(chosen, [point["alpha"] for point in [*result.best_params, result.final_params]])


def test_names_stay_text_in_the_page_the_plots_and_the_tables(folder):
    page = Page(folder / "report.html")
    assert not page.tags & {"b", "i", "script", "link"}
    assert {*NAMES[:6], "a <i>b"} <= set(page.text)
    for title in ("Coefficient paths", "Coefficients"):
        assert set(NAMES[:6]) <= page.plots[title]
    features = set(pd.read_csv(folder / "selection.csv")["feature"])
    assert features == {name.replace("=1", "'=1") for name in NAMES}


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    cells = ["=A1", " +x", "-x", "@x", "\t=x", "a\r=b", 'say "x"\r\n', "-1.5e3", "é", None]
    frame = pd.DataFrame({"=h": cells, "n": -np.arange(10.0) - 1, "c": pd.Categorical(["=c"] * 10)})
    header, *rows = csv.reader(io.StringIO(to_csv(frame), newline=""))
    assert header == ["'=h", "n", "c"]
    assert [row[0] for row in rows] == [f"'{cell}" for cell in cells[:5]] + cells[5:9] + [""]
    assert rows[0][1:] == ["-1.0", "'=c"]
    assert csv_bytes(frame).startswith(b"\xef\xbb\xbf")
    assert frame["=h"][0] == "=A1"


def test_earlier_output_is_kept_unless_asked_and_then_leaves_nothing_stale(result, plain, tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    jl.write_folder(tmp_path, result.final_tuning)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(jl.InputError, match=r"already holds report\.html"):
        jl.write_folder(tmp_path, plain)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    (tmp_path / "scores.csv").write_text("also mine")
    jl.write_folder(tmp_path, plain, overwrite=True)
    kept = {"mine.csv", "scores.csv", "report.html", "result.json", "run.json", "tuning.csv"}
    assert set(os.listdir(tmp_path)) == kept


def test_a_folder_that_cannot_take_the_report_is_refused_beforehand(tmp_path):
    data = tmp_path / "scores.csv"
    data.write_text("y,x")
    with pytest.raises(jl.InputError, match="is an input"):
        check_folder(tmp_path, True, data)
    for path in (data, data / "out"):
        with pytest.raises(jl.InputError, match="is not a folder"):
            check_folder(path, True)
    check_folder(tmp_path / "new" / "out", False, data)
    assert os.listdir(tmp_path) == ["scores.csv"]


def test_what_is_no_result_is_refused_and_nothing_is_written(result, tmp_path):
    with pytest.raises(jl.InputError, match="takes a result"):
        jl.write_folder(tmp_path / "out", result.final_model)
    assert not os.listdir(tmp_path)
    with pytest.raises(jl.InputError, match="takes a result"):
        jl.plot(result.final_model)
    with pytest.raises(jl.InputError, match="one of scores, predictions, validation, paths"):
        jl.plot(result, "roc")


def test_the_page_leaves_matplotlib_alone(tmp_path):
    script = """
import sys, matplotlib, numpy, jaxlasso as jl
from sklearn.linear_model import Ridge
matplotlib.rcParams["text.usetex"] = True
before = dict(dict.items(matplotlib.rcParams))
X = numpy.random.default_rng(0).normal(size=(20, 2))
jl.write_folder(sys.argv[1], jl.tune(Ridge(), X, X.sum(axis=1), {"alpha": [1, 2]}))
assert "matplotlib.pyplot" not in sys.modules and dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True, env=os.environ | {"MPLBACKEND": "qtagg"})
    assert list(Page(tmp_path / "report.html").plots) == ["Validation curve"]


def test_plot_makes_a_pyplot_figure_with_a_panel_for_each_kind(result):
    matplotlib.use("agg")
    from matplotlib import pyplot

    figure = jl.plot(result, ["validation", "predictions"])
    assert pyplot.gcf() is figure
    assert_allclose(figure.axes[1].lines[0].get_xydata().sum(axis=0), [result.predictions.sum(), Y.sum()])
    tuning = result.final_tuning
    best = [tuning.best_params["alpha"], tuning.mean_loss.min()]
    assert_allclose(line(figure.axes[0], "chosen"), [best])
    pyplot.close(figure)


@pytest.mark.parametrize("along", [True, False])
def test_the_path_is_the_fits_on_all_rows_through_the_chosen_point(along, monkeypatch):
    monkeypatch.setattr(jl.ElasticNet, "refits_with_folds", lambda *_: along)
    grid = {"alpha": [0.01, 1, 0.1], "l1_ratio": [0.2, 0.9]}
    tuning = jl.tune(jl.ElasticNet(tol=1e-12), X, Y, grid, cv=2)
    model = jl.ElasticNet(l1_ratio=tuning.best_params["l1_ratio"], tol=1e-12)
    assert list(tuning.path.values) == grid["alpha"]
    expected = [model.set_params(alpha=alpha).fit(X, Y).coef_ for alpha in grid["alpha"]]
    assert_allclose(tuning.path.coef, expected, atol=1e-6)
    assert_allclose(tuning.path.sd, X.std(ddof=0))


def test_the_heat_map_marks_what_diverged(tmp_path):
    study = jl.prostate_study()
    ax = axes(study, "heatmap")
    assert_array_equal(line(ax, "diverged"), [[j, 3] for j in range(7)])
    assert_allclose(ax.images[0].get_array()[:3].ravel(), study.inner_loss.mean(axis=(0, 1))[:21])
    assert len(ax.patches) == len(set(study.best_index))
    page = Page(jl.write_folder(tmp_path, study))
    assert "0.512" in page.text
    assert "diverged" in page.plots["Convergence"]


def test_roc_and_calibration_agree_with_the_pooled_predictions(tmp_path):
    labels, weight = np.where(Y > 0, "=yes", "$no$"), np.arange(48) % 3
    outer = RepeatedKFold(n_splits=3, n_repeats=2, random_state=0)
    result = jl.nested_cv(jl.LogisticNet(), X, labels, {"alpha": [0.1]}, outer, 2, sample_weight=weight)
    false, true = line(axes(result, "roc"), "class =yes").T
    assert np.trapezoid(true, false) == pytest.approx(result.pooled["auc"])
    page = Page(jl.write_folder(tmp_path, result))
    assert {"$no$", "=yes"} <= page.plots["Predicted against observed classes"]
    table = pd.read_csv(tmp_path / "predictions.csv")
    table = table[table["weight"] > 0].assign(yes=lambda own: own["observed"] == "'=yes")
    folds = [own for _, own in table.groupby("fold")]
    aucs = [roc_auc_score(own["yes"], own["p(=yes)"], sample_weight=own["weight"]) for own in folds]
    pairs = [own.groupby("yes")["weight"].sum().prod() for own in folds]
    assert np.average(aucs, weights=pairs) == pytest.approx(result.pooled["auc"])
    rank = pd.concat([(own["p(=yes)"].rank() - 0.5) / len(own) for own in folds])
    shares = [np.average(own["yes"], weights=own["weight"]) for _, own in table.groupby(pd.qcut(rank, 4))]
    assert_allclose(line(axes(result, "calibration"), "class")[:, 1], shares)


def test_an_empty_model_is_drawn_at_chance():
    result = jl.nested_cv(jl.LogisticNet(), X, np.arange(48) < 5, {"alpha": [1000]}, inner=2)
    assert_allclose(*line(axes(result, "roc"), "class True").T)
    assert_allclose(line(axes(result, "calibration"), "class")[:, 1], [5 / 48])


def test_every_table_of_coefficients_names_the_class_and_has_the_intercept(tmp_path):
    result = jl.nested_cv(jl.LogisticNet(), X, np.where(Y > 0, "case", "control"), {"alpha": [0.1, 0.03]}, 3, 2)
    page, model = Page(jl.write_folder(tmp_path, result)), result.final_model
    for text in (str(result), str(result.final_tuning), " ".join(page.text)):
        assert "log-odds of control against case" in text and "(intercept)" in text
    assert result.to_dict()["final_model"]["log_odds_of"] == "control"
    tables = {name: pd.read_csv(tmp_path / f"{name}.csv") for name in ("coefficients", "path")}
    for table, final in zip(tables.values(), ["model == 'final'", f"alpha == {model.alpha}"], strict=True):
        assert set(table["class"]) == {"control"}
        assert_allclose(table.query(final).set_index("feature")["coefficient"]["(intercept)"], model.intercept_)


THREE = np.array(pd.qcut(Y, 3, labels=["a", "$b$", "c"]))
ALPHAS = {"alpha": [1.0, 0.1, 0.0]}
FOLDS = {"outer": 3, "inner": 2}
ODD_RESULTS = {
    "nothing chosen": (lambda: jl.nested_cv(jl.Lasso(), X, Y, {"alpha": [50, 99]}, **FOLDS), "path"),
    "constant response": (lambda: jl.nested_cv(jl.Lasso(), X, 0 * Y, **FOLDS), "scores"),
    "criterion": (lambda: jl.nested_cv(jl.Lasso(), X, Y, outer=3, rule="bic", final=None), "selection"),
    "text axis": (lambda: jl.tune(jl.Lasso(), X, Y, {"standardize": [True, False], **ALPHAS}, 2), "path"),
    "three classes": (
        lambda: jl.nested_cv(jl.LogisticNet(), X, THREE, {"alpha": [0.3, 0.1]}, **FOLDS),
        "path",
    ),
    "trees": (
        lambda: jl.tune(jl.BoostedTrees(max_depth=2), X, Y, {"n_estimators": [0, 5]}, 2),
        "importances",
    ),
    "foreign": (lambda: jl.nested_cv(PLSRegression(), X, Y, {"n_components": [1, 2]}, **FOLDS), "tuning"),
    "fits": (lambda: jl.fit_grid(jl.Lasso(), X, Y), "fits"),
    "many responses": (lambda: jl.nested_cv(jl.Lasso(), X, np.c_[Y, -Y], **FOLDS), "predictions"),
}


@pytest.mark.parametrize(("make", "table"), ODD_RESULTS.values(), ids=ODD_RESULTS)
def test_every_kind_of_result_has_a_report(make, table, tmp_path):
    page = Page(jl.write_folder(tmp_path, make()))
    assert (tmp_path / f"{table}.csv").exists()
    assert "To repeat this run" in page.text
    assert "nan" not in page.text


def test_further_results_get_sections_tables_and_keys(plain, tmp_path):
    test = jl.permutation_test(PLSRegression(), X, Y, permutations=4, **FOLDS)
    stable = jl.stability_selection(jl.Lasso(), X, Y, pairs=4, size=3)
    page = Page(jl.write_folder(tmp_path, plain, permutation=test, stability=stable, data="<b>read", none=None))
    assert {"Permutation test", "0.2", "Stability selection", "<b>read"} <= set(page.text)
    assert "<b>x" in page.plots["How often a half chose each feature"]
    assert json.loads((tmp_path / "result.json").read_text())["permutation"]["p_value"] == 0.2
    assert len(pd.read_csv(tmp_path / "permutations.csv")) == 5
    assert axes(test, "permutation").patches[0].get_data().values.sum() == 4
    bars = sorted((bar.get_width() for bar in axes(stable, "stability").patches), reverse=True)
    assert_allclose(bars, np.sort(stable.frequency)[::-1][: len(bars)])


def test_a_comparison_shows_each_split(tmp_path):
    result = jl.compare({"=one": PLSRegression(1), "$two$": PLSRegression(2)}, X, Y)
    page = Page(jl.write_folder(tmp_path, result))
    assert {"=one", "$two$"} <= page.plots["Score of each model"]
    assert_allclose(pd.read_csv(tmp_path / "comparison.csv").query("model == '$two$'")["mse"], result.scores["$two$"])
    assert_allclose(pd.read_csv(tmp_path / "differences.csv")["p_value"], result.tests[0]["p_value"])


def test_folds_that_encode_their_own_columns_still_have_a_report(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"dose": rng.normal(size=40), "site": ["a", "b"] * 19 + ["a", "rare"]})
    result = jl.nested_cv(jl.LassoCV(), frame, frame["dose"] + rng.normal(size=40), outer=2, inner=2)
    jl.write_folder(tmp_path, result)
    assert len(pd.read_csv(tmp_path / "predictions.csv")) == 40
