"""A sweep that grows, takes estimator objects, and is summed up."""

import subprocess
import sys

import numpy as np
import optax
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.tree import ExtraTreeRegressor

import jaxlasso as jl
from tests.sweep.test_folder import contents
from tests.sweep.test_spec import ALPHAS, DESIGN, RIDGE, SMALL, draw

STRONG = {"model": "ridge", "name": "strong", "grid": {"alpha": [30, 3, 0.3]}}


def test_more_seeds_models_schemes_and_levels_compute_only_what_is_new(tmp_path):
    first = jl.sweep(SMALL | {"seeds": [1]}, out := tmp_path / "out").to_frame()
    pieces = contents(out / "pieces")
    larger = {"data": DESIGN | {"noise": [2, 1]}, "models": [STRONG, RIDGE], "splits": {"outer": [4, 3], "inner": 2}}
    grown = jl.sweep(larger | {"seeds": 2}, out)
    assert (grown.pieces, grown.computed) == (16, 15) and pieces.items() < contents(out / "pieces").items()
    whole = grown.to_frame()
    pd.testing.assert_frame_equal(whole, jl.sweep(larger | {"seeds": 2}, tmp_path / "straight").to_frame())
    with pytest.warns(jl.JaxlassoWarning, match="does not ask for. They are kept"):
        pd.testing.assert_frame_equal(jl.sweep(SMALL | {"seeds": [1]}, out).to_frame(), first)
    with pytest.raises(jl.InputError, match="strong > grid was"):  # although the last run left it out
        jl.sweep(SMALL | {"models": STRONG | {"grid": ALPHAS}}, out)
    again = jl.sweep(larger | {"seeds": 2}, out)
    assert again.computed == 0 and again.to_frame().equals(whole)


def test_estimator_objects_give_their_nested_cv_and_are_known_again(tmp_path):
    components = {"n_components": [1, 2]}
    models = [
        {"model": PLSRegression(), "grid": components},
        ExtraTreeRegressor(),
        {"model": jl.Ridge(), "grid": ALPHAS},
    ]
    table = jl.sweep(SMALL | {"models": models, "seeds": [3]}, tmp_path).to_frame().groupby("model")["mse"]
    for model, grid in (
        (PLSRegression(), components),
        (ExtraTreeRegressor(random_state=3), None),
        (jl.Ridge(), ALPHAS),
    ):
        alone = jl.nested_cv(model, *draw(3)[:2], grid, 3, 2, seed=3)
        assert_allclose(table.get_group(type(model).__name__), alone.scores["mse"])
    assert jl.sweep(SMALL | {"models": models, "seeds": [3, 4]}, tmp_path).computed == 3
    with pytest.raises(jl.InputError, match="max_depth was absent and is now 2"):
        jl.sweep(SMALL | {"models": ExtraTreeRegressor(max_depth=2)}, tmp_path)


def test_objects_are_described_alike_in_every_process_and_apart_from_each_other():
    script = """
import functools, numpy, optax, scipy.stats, jaxlasso as jl
from sklearn.preprocessing import FunctionTransformer
from jaxlasso.sweeps.description import described, digest
for size in (1, 2):
    for value in (optax.adam(size), optax.adamw if size > 1 else optax.sgd, scipy.stats.norm(size), {"a", "b", size},
            FunctionTransformer(lambda X: X * size), functools.partial(pow, size), numpy.full(5000, size),
            jl.Tuned(jl.Lasso(screen=jl.SIS(size)))):
        print(digest(described(value)))
"""
    one, other = (subprocess.check_output([sys.executable, "-c", script], text=True).split() for _ in range(2))
    assert one == other and len(set(one)) == 16


@pytest.mark.parametrize("detail", ["folds", "points"])
def test_the_summary_takes_its_errors_over_seeds_and_never_over_folds(tmp_path, detail):
    spec = SMALL | {"data": DESIGN | {"noise": [1, 2]}, "models": [RIDGE, STRONG], "seeds": 4, "detail": detail}
    result = jl.sweep(spec, tmp_path)
    summary, paired = result.summary(), result.summary(against="ridge")
    assert summary[["noise", "model", "train_rows", "replicates"]].to_numpy().tolist() == [
        [noise, model, 32, 4] for noise in (1, 2) for model in ("ridge", "strong")
    ]
    grids = ALPHAS, STRONG["grid"]
    alone = [[jl.nested_cv(jl.Ridge(), *draw(s)[:2], grid, 3, 2, seed=s) for s in range(4)] for grid in grids]
    name = "mse" if detail == "folds" else "inner_loss"
    each = np.array(
        [[own.pooled["mse"] if name == "mse" else own.to_frame()[name].mean() for own in row] for row in alone]
    )
    assert_allclose(summary[[name, f"{name}_se"]][:2].T, [each.mean(axis=1), each.std(axis=1, ddof=1) / 2])
    apart = each[1] - each[0]
    assert_allclose(paired[[name, f"{name}_se"]].iloc[0], [apart.mean(), apart.std(ddof=1) / 2])


def test_a_spec_names_optimisers_and_draws_random_points(tmp_path):
    steps = {"step": [0.01, 0.1], "lam": [0.1, 1, 10]}
    model = {"model": "subgradient", "set": {"optimizer": "adam", "max_iter": 50}, "grid": steps, "draws": 2}
    table = jl.sweep(SMALL | {"models": model, "seeds": [3]}, tmp_path).to_frame()
    adam = jl.SubgradientLasso(optimizer=optax.adam, max_iter=50)
    assert_allclose(
        table["mse"], jl.nested_cv(adam, *draw(3)[:2], jl.RandomGrid(steps, 2, 3), 3, 2, seed=3).scores["mse"]
    )


def test_a_design_of_another_family_gets_that_familys_model(tmp_path):
    data = {"design": "block", "n": 60, "p": 7, "coef": [2, -1], "family": "binomial"}
    summary = jl.sweep(SMALL | {"data": data}, tmp_path).summary()
    assert summary["auc"].item() > 0.6 and summary["true_selections"].item() == 2
