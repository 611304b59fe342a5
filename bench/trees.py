"""A sweep of boosted trees beside xgboost: 5 folds × 12 settings × 500 trees, scored every 50 trees.

Both sides then refit the best point. xgboost builds each fold's matrix once, scores stages incrementally
and has every core. Its method (exact or hist) and its use of the cores (one model to a process, or threads
within a model) are probed on one model per core, and the fastest set-up runs the sweep.
"""

import argparse
import itertools
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.measure import COLUMNS, CORES, machine, measure, table, verdict

SMALL, LARGE = ("24x5", "32x407", "60x300", "116x21", "223x62", "410x4"), "5000x50"
DEPTHS, FOLDS, STAGES = (3, 6), 5, list(range(50, 501, 50))
EACH, MEAN, LEVEL = 2, 3, 1


def grid(shape: str) -> dict[str, list]:
    """The settings of the sweep. The large table gets 2 of the 12, as each takes ten times as long."""
    if shape == LARGE:
        return {"reg_lambda": [1.0], "learning_rate": [0.016, 0.05]}
    return {"reg_lambda": [0.04, 0.1, 1.0], "learning_rate": [0.01, 0.016, 0.03, 0.05]}


@cache
def problem(shape: str) -> tuple[NDArray, NDArray, list[tuple[NDArray, NDArray]]]:
    """Gaussian columns, a response with a slope, a wave and an interaction, and the folds."""
    n, p = map(int, shape.split("x"))
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p)).astype(np.float32).astype(float)
    slope, wave, one, other = X[:, np.arange(4) % p].T
    y = 2 * slope + np.sin(2 * wave) + one * other + rng.standard_normal(n)
    fold = rng.permutation(n) % FOLDS
    return X, y, [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]


def ours(shape: str, depth: int, device: str | None) -> tuple[Callable, Callable]:
    """The contender: one public call, and its refitted model."""
    import jaxlasso as jl

    X, y, folds = problem(shape)
    model, points = jl.BoostedTrees(max_depth=depth), {**grid(shape), "n_estimators": STAGES}

    def call() -> tuple[NDArray, Any]:
        tuning = jl.tune(model, X, y, grid=points, cv=folds, **({"device": device} if device else {}))
        return tuning.loss, tuning.model

    return call, lambda result: {"mse": result[0].mean(axis=0).min()}


@cache
def _matrix(shape: str, fold: int | None, method: str, threads: int, call: int) -> Any:
    """A fold's training matrix, built once per process and `call`."""
    import xgboost

    X, y, folds = problem(shape)
    rows = slice(None) if fold is None else folds[fold][0]
    return (xgboost.QuantileDMatrix if method == "hist" else xgboost.DMatrix)(X[rows], y[rows], nthread=threads)


def _one_model(job: tuple[str, int | None, dict[str, Any], int, int]) -> list[float]:
    """Train one xgboost model, and return its validation MSE at each stage."""
    import xgboost

    shape, fold, options, trees, call = job
    X, y, folds = problem(shape)
    data = _matrix(shape, fold, options["tree_method"], options["nthread"], call)
    mean = float(data.get_label().mean())
    booster = xgboost.Booster({**options, "base_score": mean}, [data])
    for number in range(trees):
        booster.update(data, number)
    if fold is None:
        return []
    test = folds[fold][1]
    spans = itertools.pairwise([0, *(stage for stage in STAGES if stage <= trees)])
    steps = [booster.inplace_predict(X[test], iteration_range=span) - mean for span in spans]
    return list(((mean + np.cumsum(steps, axis=0) - y[test]) ** 2).mean(axis=1))


def peer(shape: str, depth: int) -> tuple[Callable, Callable]:
    """The contender: xgboost in its fastest set-up, with its worker processes already started."""
    pool = ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"))
    points = [dict(zip(grid(shape), values, strict=True)) for values in itertools.product(*grid(shape).values())]
    calls = itertools.count()

    def run(setup: tuple[str, int], models: list[tuple[int | None, dict]], trees: int) -> NDArray:
        options, call = {"tree_method": setup[0], "nthread": setup[1], "max_depth": depth}, next(calls)
        jobs = [(shape, fold, options | point, trees, call) for fold, point in models]
        return np.array(list((pool.map if setup[1] == 1 else map)(_one_model, jobs)))

    def probe(setup: tuple[str, int]) -> float:
        start = time.perf_counter()
        run(setup, [(0, points[-1])] * CORES, STAGES[0])
        return time.perf_counter() - start

    setups = list(itertools.product(["hist"] if shape == LARGE else ["exact", "hist"], [1, CORES]))
    best = min(setups, key=lambda setup: min(probe(setup) for _ in range(2)))

    def call() -> float:
        loss = run(best, list(itertools.product(range(FOLDS), points)), STAGES[-1])
        loss = loss.reshape(FOLDS, len(points), -1).mean(axis=0)
        point, stage = np.unravel_index(loss.argmin(), loss.shape)
        run(best, [(None, points[point])], STAGES[stage])
        return loss.min()

    def check(mse: float) -> dict[str, Any]:
        pool.shutdown()
        return {"mse": float(mse), "setup": f"{best[0]}, {'processes' if best[1] == 1 else 'threads'}"}

    return call, check


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.trees", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=[*SMALL, LARGE], help="any ROWSxCOLUMNS")
    parser.add_argument("--depths", nargs="+", type=int, default=DEPTHS)
    parser.add_argument("--device", help="jaxlasso's device, such as cpu or cuda")
    options = parser.parse_args()

    rows, ratios = [], []
    for shape, depth in itertools.product(options.shapes, options.depths):
        case = {"shape": shape, "depth": depth}
        mine = measure("bench.trees:ours", {**case, "device": options.device}, repeats=1)
        other = measure("bench.trees:peer", case, repeats=0)
        ratio = other.warm / mine.warm
        ratios += [ratio] * (shape != LARGE)
        models = FOLDS * math.prod(map(len, grid(shape).values()))
        outcome = f"{ratio:.2f}× {verdict(ratio >= (LEVEL if shape == LARGE else EACH))}"
        errors = f"{mine.figures['mse']:.4f} / {other.figures['mse']:.4f}"
        rows.append([shape, depth, models, *mine.cells(), other.figures["setup"], *other.cells()[1:], outcome, errors])
    peer_columns = ["xgboost set-up", "xgboost time", "xgboost memory"]
    print(machine("xgboost-cpu"), end="\n\n")
    print(table(["table", "depth", "models", *COLUMNS, *peer_columns, "ratio", "CV MSE, ours / xgboost"], rows))
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"Geometric mean over the small tables: {mean:.2f}×, target {MEAN}×: {verdict(mean >= MEAN)}")


if __name__ == "__main__":
    main()
