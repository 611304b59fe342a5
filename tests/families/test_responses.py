"""A matrix of responses gives what a loop over its columns gives."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl

RNG = np.random.default_rng(0)
X = RNG.standard_normal((48, 7))
# The last response has so little noise that its grid alone goes on past the first 100 alphas.
SIGNALS = X[:, :3] * [2, -100, 3] + RNG.standard_normal((48, 3)) * [1, 100, 1e-6]
RESPONSES = {
    "number": (jl.Lasso, SIGNALS),
    "class": (jl.LogisticNet, np.where(SIGNALS > 0, "yes", "no")),
}


@pytest.mark.parametrize(("make", "Y"), RESPONSES.values(), ids=RESPONSES)
def test_each_response_has_its_own_folds_choice_and_support(make, Y):
    together = jl.nested_cv(make(), X, pd.DataFrame(Y, columns=["a", "b", "c"]), outer=3, inner=2)
    assert together.names == ["a", "b", "c"]
    assert together.predictions.shape == (3, 48)
    for j, name in enumerate(together.names):
        own, alone = together[name], jl.nested_cv(make(), X, Y[:, j], outer=3, inner=2)
        assert own.final_params == pytest.approx(alone.final_params)
        assert_allclose(own.inner_loss, alone.inner_loss, rtol=1e-4)
        assert_allclose(own.predictions, alone.predictions, rtol=1e-6, atol=1e-9)
        assert_allclose(own.final_model.coef_, alone.final_model.coef_, rtol=1e-6, atol=1e-9)
        assert np.abs(own.final_model.coef_).argmax() == j
    assert len(together.to_frame()) == 9
    assert len(json.loads(json.dumps(together.to_dict()))["results"]) == 3
    assert len(str(together).splitlines()) == 6


def test_tune_and_fit_grid_take_a_matrix_of_counts():
    Y, grid = RNG.poisson(np.exp(X[:, :2])), {"alpha": [1, 0.1, 0.01]}
    cv = [(np.arange(32), np.arange(32, 48))]
    tunings, fits = jl.tune(jl.PoissonNet(), X, Y, grid, cv), jl.fit_grid(jl.PoissonNet(), X, Y, grid)
    for j in range(2):
        assert_allclose(tunings.loss[j], jl.tune(jl.PoissonNet(), X, Y[:, j], grid, cv).loss, rtol=1e-6)
        assert_allclose(fits.coef[j, 0, 1], jl.PoissonNet(0.1).fit(X, Y[:, j]).coef_, atol=1e-9)


def test_an_estimator_points_to_the_verbs():
    with pytest.raises(jl.InputError, match="nested_cv take many"):
        jl.Lasso().fit(X, SIGNALS)
