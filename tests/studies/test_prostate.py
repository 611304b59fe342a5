import numpy as np
import pytest
from numpy.testing import assert_allclose

import jaxlasso as jl
from bench import prostate_loops
from jaxlasso.studies.prostate import GRID

PUBLISHED = [  # step, lam, inner MSE, test MSE, R²
    (1e-4, 1e-4, 0.5029, 0.4604, 0.6134),
    (1e-4, 1e-2, 0.5332, 0.4228, 0.5789),
    (1e-4, 1e-3, 0.5067, 0.5526, 0.5661),
    (1e-4, 1, 0.4774, 0.6219, 0.3573),
    (1e-4, 0.1, 0.4847, 0.6754, 0.3562),
    (1e-4, 1, 0.5279, 0.2300, 0.7016),
    (1e-3, 1e-3, 0.4610, 0.8755, 0.2158),
    (1e-4, 0.1, 0.5599, 0.2580, 0.6847),
]


def test_seed_zero_gives_the_published_table():
    study = jl.prostate_study()
    frame = study.to_frame()
    assert frame[["step", "lam"]].to_numpy().tolist() == [list(row[:2]) for row in PUBLISHED]
    assert_allclose(frame[["inner_mse", "mse", "r2"]], np.array(PUBLISHED)[:, 2:], atol=1e-4)
    assert study.summary["mse"] == pytest.approx({"mean": 0.51209, "sd": 0.20222}, abs=5e-5)
    assert study.summary["r2"]["mean"] == pytest.approx(0.50926, abs=5e-5)
    assert [point["step"] == 1e-2 for point in study.params[0]] == study.diverged.all(axis=(0, 1)).tolist()


@pytest.mark.parametrize(("loop", "seed"), [("plain_loops", 7), ("batched", 1), ("batched", 2)])
def test_other_seeds_agree_with_numpy(loop, seed):
    X, y = (np.asarray(part, float)[:96] for part in jl.load_prostate())
    loss, mse = getattr(prostate_loops, loop)(X, y, GRID, seed)
    study = jl.prostate_study(seed)
    assert_allclose(study.inner_loss[..., :21], loss[..., :21], rtol=1e-7)
    assert_allclose(study.scores["mse"], mse, rtol=1e-7)
