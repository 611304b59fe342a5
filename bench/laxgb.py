"""The accuracy of the default `LassoBoost` beside the tuned lasso and tuned boosting, by 8 × 4 nested CV.

With --study it prints the LAXGB study of each public table instead.
"""

import argparse

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import jaxlasso as jl
from bench.measure import DATA, table, verdict

PUBLIC, SIMULATED = ("residential", "wpbc", "eyedata"), "simulated"
# The most that LassoBoost's MSE may be, over that of the better of the other two.
LEVEL, CLEARLY_BETTER = 1.1, 0.9


def simulate(seed: int) -> tuple[NDArray, NDArray]:
    """200 × 1000 Gaussian columns: six slopes, a step, a hinge and an interaction of two sloped columns."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((200, 1000))
    bends = 3 * (X[:, 6] > 0) + 3 * np.maximum(X[:, 7], 0) + 1.5 * X[:, 0] * X[:, 1]
    return X, X[:, :6].sum(axis=1) + bends + 0.5 * rng.standard_normal(200)


def load(name: str, seed: int = 0) -> tuple[NDArray, NDArray]:
    """The features and the response of a table. Only the simulated one depends on the seed."""
    if name == "residential":
        sheet = pd.read_excel(DATA / "Residential-Building-Data-Set.xlsx", header=1, engine="openpyxl")
        return sheet.iloc[:, 4:107].to_numpy(float), sheet["V-9"].to_numpy(float)
    if name == "wpbc":
        complete = pd.read_csv(DATA / "wpbc.data", header=None, na_values="?").dropna()
        return complete.iloc[:, 3:].to_numpy(float), complete[2].to_numpy(float)
    if name == "eyedata":
        values = pd.read_csv(DATA / "eyedata.csv").to_numpy(float)
        return values[:, 1:], values[:, 0]
    return simulate(seed)


def nested_mse(model: object, name: str, seeds: int, device: str) -> float:
    """The pooled out-of-fold MSE with the model's default grid, averaged over the seeds."""
    runs = (jl.nested_cv(model, *load(name, seed), final=None, seed=seed, device=device) for seed in range(seeds))
    return float(np.mean([result.pooled["mse"] for result in runs]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.laxgb", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=[*PUBLIC, SIMULATED], default=[*PUBLIC, SIMULATED])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--study", action="store_true")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    if options.study:
        from jaxlasso.studies.laxgb import laxgb_study

        for name in (name for name in options.tables if name in PUBLIC):
            print(f"{name}: {laxgb_study(*load(name), device=options.device)}\n", flush=True)
        return

    rows = []
    for name in options.tables:
        models = jl.Lasso(), jl.BoostedTrees(), jl.LassoBoost()
        *others, ours = errors = [nested_mse(model, name, options.seeds, options.device) for model in models]
        ratio, target = ours / min(others), CLEARLY_BETTER if name == SIMULATED else LEVEL
        rows.append(
            [
                name,
                *(f"{mse:.5g}" for mse in errors),
                f"{ratio:.3f}",
                f"≤ {target} {verdict(ratio <= target)}",
            ]
        )
    print(table(["table", "lasso", "boosting", "LassoBoost", "ratio to the better", "target"], rows))


if __name__ == "__main__":
    main()
