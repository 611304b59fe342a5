"""The tables, grids and splits on which elastic-net paths are timed."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.measure import DATA

OUTER, INNER, POINTS = 8, 4, 100
SHAPES = ("96x8", "200x200", "200x5000", "1000x5000", "5000x200")
TABLES = (*(f"{shape}-{kind}" for shape in SHAPES for kind in ("ar", "block")), "riboflavin", "cookie")
L1_RATIOS = {"lasso": 1.0, "enet": 0.5}
CASES = tuple(f"{table}-{penalty}" for table in TABLES for penalty in L1_RATIOS)

# A nested CV tunes once per outer fold and once on all rows. Its fits are numbered with the inner
# ones first, tuning by tuning, and then one refit per tuning.
TUNINGS = OUTER + 1
INNER_FITS = TUNINGS * INNER


@dataclass(frozen=True)
class Problem:
    """One nested CV. ``train`` and ``test`` are masks of shape (fits, rows)."""

    X: NDArray
    y: NDArray
    alphas: NDArray
    l1_ratio: float
    train: NDArray
    test: NDArray
    family: str = "gaussian"

    def save(self, folder: str) -> None:
        """Write the problem, so that contenders in other environments get the same numbers."""
        np.savez(Path(folder) / "problem.npz", **vars(self))

    @classmethod
    def load(cls, folder: str) -> "Problem":
        """Read what `save` wrote."""
        with np.load(Path(folder) / "problem.npz") as arrays:
            return cls(**{**arrays, "l1_ratio": float(arrays["l1_ratio"]), "family": str(arrays["family"])})


def simulate(n: int, p: int, kind: str, seed: int = 0) -> tuple[NDArray, NDArray]:
    """Gaussian columns, of which up to 20 at random matter, with a signal-to-noise ratio of 3.

    ``"ar"`` columns correlate at 0.5^|i−j|; ``"block"`` columns at 0.8 within blocks of up to 20.
    """
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    few = min(20, p // 2)
    if kind == "ar":
        for j in range(1, p):
            X[:, j] = 0.5 * X[:, j - 1] + np.sqrt(0.75) * X[:, j]
    else:
        common = rng.standard_normal((n, -(-p // few)))
        X = np.sqrt(0.2) * X + np.sqrt(0.8) * common[:, np.arange(p) // few]
    signal = X[:, rng.choice(p, few, replace=False)] @ rng.standard_normal(few)
    y = signal + signal.std() / np.sqrt(3) * rng.standard_normal(n)
    return X * rng.uniform(0.5, 2, p) + rng.standard_normal(p), y


def splits(n: int, strata: NDArray | None = None) -> tuple[NDArray, NDArray]:
    """The training and test masks of every fit, as ``nested_cv(outer=8, inner=4, seed=0)`` draws them."""
    from sklearn.model_selection import KFold, StratifiedKFold

    def split(folds: int, rows: NDArray) -> list[tuple[NDArray, NDArray]]:
        kind, labels = (KFold, None) if strata is None else (StratifiedKFold, strata[rows])
        pairs = kind(folds, shuffle=True, random_state=0).split(rows, labels)
        return [(rows[train], rows[test]) for train, test in pairs]

    rows = np.arange(n)
    refits = [*split(OUTER, rows), (rows, rows[:0])]
    fits = [fit for kept, _ in refits for fit in split(INNER, kept)] + refits
    train, test = (np.array([np.isin(rows, part) for part in side]) for side in zip(*fits, strict=True))
    return train, test


def path_alphas(X: NDArray, y: NDArray, l1_ratio: float) -> NDArray:
    """The 100 alphas that the verbs start from, but taken once from all rows."""
    n, p = X.shape
    top = np.abs((y - y.mean()) @ X / X.std(axis=0)).max() / (n * l1_ratio)
    return top * np.geomspace(1, 1e-2 if p >= n else 1e-4, POINTS)


def problem(case: str) -> Problem:
    """The problem with a name like those in `CASES`."""
    table, _, penalty = case.rpartition("-")
    if "-" in table:
        shape, kind = table.split("-")
        n, p = map(int, shape.split("x"))
        X, y = simulate(n, p, kind)
    else:
        values = np.loadtxt(DATA / f"{table}.csv", delimiter=",", skiprows=1)
        X, y = values[:, 1:].copy(), values[:, 0].copy()
    return Problem(X, y, path_alphas(X, y, L1_RATIOS[penalty]), L1_RATIOS[penalty], *splits(len(y)))
