"""The jobs that a GPU is judged on. The estimate and the run on a card make the same public calls.

A job takes a size, a seed and a device, does its untimed set-up, and returns the call.
"""

import argparse
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.path_problems import Problem, path_alphas, simulate

Call = Callable[[], object]


class Size(NamedTuple):
    """The full jobs, unless a field says otherwise."""

    share: float = 1.0  # of the paths, models, replicates, tables or points
    path_table: tuple[int, int] = (200, 5000)
    tree_table: str = "223x62"
    trees: int = 500
    widths: tuple[int, ...] = (200, 400, 1000, 2000, 5000)

    def of(self, count: int) -> int:
        return max(round(self.share * count), 1)


FULL = Size()
SMALL = Size(share=0.02, path_table=(100, 600), tree_table="116x21", trees=50, widths=(200,))


def path_problem(size: Size, seed: int, l1_ratio: float = 1.0, family: str = "gaussian") -> Problem:
    """100 alphas on each of 1,000 random 80:20 splits of one table, scored on the rows left out."""
    (n, p), rng = size.path_table, np.random.default_rng(seed)
    X, y = simulate(n, p, "ar", seed)
    train = rng.random((size.of(1000), n)).argsort(axis=1) < round(0.8 * n)
    if family == "binomial":
        y = 1.0 * (rng.logistic(2 * (y - y.mean()) / y.std()) > 0)
    return Problem(X, y, path_alphas(X, y, l1_ratio), l1_ratio, train, ~train, family)


def _tuned_paths(task: Problem, device: str) -> Call:
    import jaxlasso as jl

    if task.family == "binomial":
        model = jl.LogisticNet(l1_ratio=task.l1_ratio)
    else:
        model = jl.Lasso() if task.l1_ratio == 1 else jl.ElasticNet(l1_ratio=task.l1_ratio)
    splits = [(np.flatnonzero(rows), np.flatnonzero(~rows)) for rows in task.train]
    return lambda: jl.tune(model, task.X, task.y, grid={"alpha": task.alphas}, cv=splits, device=device)


def paths(size: Size, seed: int, device: str) -> Call:
    return _tuned_paths(path_problem(size, seed), device)


def logistic(size: Size, seed: int, device: str) -> Call:
    return _tuned_paths(path_problem(size, seed, family="binomial"), device)


def enet(size: Size, seed: int, device: str) -> Call:
    return _tuned_paths(path_problem(size, seed, l1_ratio=0.5), device)


def tree_settings(size: Size) -> dict[str, list[float]]:
    """200 settings, for 5 folds each."""
    penalties = min(size.of(200), 10)
    return {
        "reg_lambda": np.geomspace(0.04, 1, penalties).tolist(),
        "learning_rate": np.geomspace(0.01, 0.05, size.of(200) // penalties).tolist(),
    }


def trees(size: Size, seed: int, device: str) -> Call:
    """Trees of depth 6, scored every 50, and the refit of the best. A seed other than 0 deals the rows anew."""
    import jaxlasso as jl
    from bench.trees import problem

    X, y, folds = problem(size.tree_table)
    order = np.random.default_rng(seed).permutation(len(y)) if seed else np.arange(len(y))
    grid = {**tree_settings(size), "n_estimators": list(range(50, size.trees + 1, 50))}

    def call() -> object:
        tuning = jl.tune(jl.BoostedTrees(max_depth=6), X[order], y[order], grid=grid, cv=folds, device=device)
        assert tuning.model is not None
        return tuning

    return call


def study(size: Size, seed: int, device: str) -> Call:
    from jaxlasso import tuning_study

    return lambda: tuning_study(size.widths, size.of(200), seed, device)


def sweep(size: Size, seed: int, device: str) -> Call:
    """The lasso's 8 × 4 nested CV on 100 alphas, for each of 200 tables, saved to a new folder."""
    import jaxlasso as jl
    from bench.sweep import spec

    tables = size.of(200)
    pieces = spec(*size.path_table, tables) | {"seeds": list(range(seed * tables, (seed + 1) * tables))}
    scratch = tempfile.TemporaryDirectory()  # removed with the call

    def call() -> object:
        done = jl.sweep(pieces, tempfile.mkdtemp(dir=scratch.name), device=device)
        if done.failed:  # a sweep records a failure and goes on, which would look fast
            raise RuntimeError(f"Pieces of the sweep failed: {done.failed}")
        return done

    return call


def grid(size: Size, seed: int, device: str) -> Call:
    """The prostate study's 8 × 4 nested CV, on 100 times its points."""
    import jaxlasso as jl
    from jaxlasso.studies.prostate import ROWS, run_published

    X, y = (np.asarray(part, float)[:ROWS] for part in jl.load_prostate())
    points = {"step": [1e-5, 1e-4, 1e-3, 1e-2], "lam": np.geomspace(1e-4, 100, size.of(700))}
    return lambda: run_published(X, y, points, seed, device)


class Job(NamedTuple):
    prepare: Callable[[Size, int, str], Call]
    title: str  # of the full job
    target: float | None = None  # seconds on an H100
    score: str = "mean_loss"  # the column of the result's frame on which devices are compared
    needs: str | None = None  # a dependency that no other job uses
    is_large: bool = True  # enough for "auto" to send it to a card

    def device(self, size: Size) -> str:
        """As a user would call it, so that a lone refit is done on the host; but a small job is sent to the card."""
        return "auto" if self.is_large and size == FULL else "cuda"


JOBS = {
    "paths": Job(paths, "1,000 lasso paths at 200 × 5000", 0.2),
    "trees": Job(trees, "1,000 models of 500 trees and depth 6 at 223 × 62", 1.3),
    "study": Job(study, "the tuning study, 1,000 replicates", 1.0, score="emse"),
    "sweep": Job(sweep, "nested lasso CV of 200 simulated tables at 200 × 5000", 2.5, score="mse", needs="locket"),
    "grid": Job(grid, "the subgradient grid at 2,800 points", score="mse", needs="faraway", is_large=False),
    "logistic": Job(logistic, "1,000 logistic lasso paths at 200 × 5000"),
    "enet": Job(enet, "1,000 elastic-net paths at 200 × 5000"),
}


def job_name(text: str) -> str:
    if text not in JOBS:
        raise argparse.ArgumentTypeError(f"there is no job {text}; choose from {', '.join(JOBS)}")
    return text
