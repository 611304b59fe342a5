"""Classes that are pure noise, with screening inside the folds and with screening done once beforehand."""

import argparse

import numpy as np
from scipy import stats

import jaxlasso as jl
from bench.measure import table

ROWS, COLUMNS, KEPT, PERMUTATIONS = 60, 1000, 15, 19
OPTIONS = {"grid": {"alpha": np.geomspace(0.3, 0.01, 8)}, "outer": 5, "inner": 3, "scoring": "auc"}


def trial(model: jl.LogisticNet, X: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    """The AUC as a mean over folds and pooled, and its p-value."""
    result = jl.nested_cv(model, X, y, final=None, seed=seed, **OPTIONS)
    test = jl.permutation_test(model, X, y, permutations=PERMUTATIONS, seed=seed, **OPTIONS)
    return [result.scores["auc"].mean(), test.score, test.p_value]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.noise", description=__doc__)
    parser.add_argument("--tables", type=int, default=50)
    found: dict[str, list[list[float]]] = {"inside each fold": [], "once, on all rows": []}
    honest, leaky = found.values()
    for seed in range(parser.parse_args().tables):
        X, y = np.random.default_rng(seed).standard_normal((ROWS, COLUMNS)), np.arange(ROWS) % 2
        honest.append(trial(jl.LogisticNet(l1_ratio=1, screen=jl.SIS(KEPT)), X, y, seed))
        kept = np.argsort(np.abs((y - y.mean()) @ X / X.std(axis=0)))[-KEPT:]
        leaky.append(trial(jl.LogisticNet(l1_ratio=1), X[:, kept], y, seed))
    rows = []
    for name, trials in found.items():
        *aucs, p = np.transpose(trials)
        quarters = np.bincount(np.ceil(4 * p - 1e-9).astype(int) - 1, minlength=4)
        cells = [f"{auc.mean():.3f} ± {stats.sem(auc):.3f}" for auc in aucs]
        rows.append([name, *cells, (p <= 0.05).sum(), ", ".join(map(str, quarters))])
    print(table(["screening", "mean AUC of the folds", "pooled AUC", "p ≤ 0.05", "p by quarter"], rows))


if __name__ == "__main__":
    main()
