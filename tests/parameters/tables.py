"""One small table for every mapping, so that the tests share their compiled programs."""

import numpy as np

ROWS, COLUMNS = 96, 6
_rng = np.random.default_rng(0)
_z = _rng.standard_normal((ROWS, COLUMNS)) + 0.5 * _rng.standard_normal((ROWS, 1))
_signal = _z[:, :3] @ [1.0, -0.7, 0.4]
_noisy = _signal + _rng.logistic(size=ROWS)

# Far from standardised, and exact in single precision, which xgboost works in.
X = (_z * [1, 3, 0.5, 2, 1, 4] + [1, -2, 0, 3, 0.5, 1]).astype(np.float32).astype(float)
Y = {
    "gaussian": 5 + 2 * _noisy,
    "binomial": 1 * (_noisy > 0.4),
    "multinomial": np.digitize(_noisy, [-0.5, 1.2]),
    "poisson": _rng.poisson(np.exp(0.5 + _signal / 2)),
}
WEIGHT = _rng.integers(1, 4, ROWS).astype(float)
OFFSET = _rng.uniform(-1, 1, ROWS)
