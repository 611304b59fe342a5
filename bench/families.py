"""8 × 4 nested CV of the logistic and the Poisson lasso on 100 alphas: jaxlasso beside glmnet.

glmnet runs in a warm R session on each core: at the loosest threshold that reaches a duality gap of 1e-6,
and at its default threshold. The target is twice the speed of the first.
"""

import argparse
import itertools
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench.certificate import GAPS
from bench.certificate import TARGET as GAP
from bench.measure import COLUMNS, CORES, DATA, machine, measure, seconds, table, verdict
from bench.path_problems import INNER, OUTER, POINTS, Problem, path_alphas, simulate, splits
from bench.paths import run_job, run_peer
from bench.peers.nested import warm_pool, worst_gap
from bench.peers.probe import ROUNDS, THRESHOLDS, TIGHTEST, Record
from bench.peers.workers import Setting, Task

CASES = [f"{name}-{family}" for name in ("colon", "200x5000", "2000x100") for family in ("binomial", "poisson")]
DEFAULT = THRESHOLDS["glmnet"]
LONGEST_JOB = 30.0  # seconds; past this glmnet's time is given as a bound
TARGET = 2


def problem(case: str, l1_ratio: float = 1.0) -> Problem:
    """A simulated linear predictor has sd 2 for classes and 0.7 for counts. Colon's 0 and 1 serve as both."""
    name, family = case.split("-")
    if name == "colon":
        values = np.loadtxt(DATA / "colon.csv", delimiter=",", skiprows=1)
        X, y = values[:, 1:].copy(), values[:, 0].copy()
    else:
        n, p = map(int, name.split("x"))
        X, signal = simulate(n, p, "ar")
        eta, rng = (signal - signal.mean()) / signal.std(), np.random.default_rng(1)
        y = 1.0 * (rng.poisson(np.exp(1 + 0.7 * eta)) if family == "poisson" else rng.logistic(2 * eta) > 0)
    alphas = path_alphas(X, y, l1_ratio)
    return Problem(X, y, alphas, l1_ratio, *splits(len(y), y if family == "binomial" else None), family)


def jaxlasso(folder: str, device: str) -> tuple[Callable, Callable]:
    """The contender: one public call. Its gap is the worst of its certificates and of an outside check."""
    import jaxlasso as jl

    task = Problem.load(folder)
    model = (jl.LogisticNet if task.family == "binomial" else jl.PoissonNet)(l1_ratio=task.l1_ratio)
    options = {"grid": {"alpha": task.alphas}, "device": device}

    def check(result: Any) -> dict[str, Any]:
        gaps = [result.gap.max()]
        for model, (rows, _) in zip(result.fold_models, result.splits, strict=True):
            fit = (np.atleast_2d(model.coef_), np.array([model.alpha]), task.l1_ratio)
            gaps.append(GAPS[task.family](task.X[rows], task.y[rows], *fit)[0])
        return {"gap": np.max(gaps), "mse": result.scores["deviance"].mean()}

    return lambda: jl.nested_cv(model, task.X, task.y, outer=OUTER, inner=INNER, **options), check


def loosest(folder: str) -> tuple[Callable, Callable]:
    """A contender that tightens glmnet's threshold by decades, on one path per core, until it is accurate.

    Its figures are those of a probe: the setting, and the whole job's time as an estimate or a bound.
    """
    task, paths = Problem.load(folder), [Task(fit, POINTS) for fit in range(CORES)]

    def call() -> Record:
        pool = warm_pool("glmnet", task, folder, Setting(DEFAULT, False))
        for decade in itertools.count(11):
            setting, start = Setting(10.0**-decade, False), time.perf_counter()
            try:
                folds = pool.map(paths, setting, keep=True, limit=LONGEST_JOB / ROUNDS)
            except TimeoutError:
                return {"warm": LONGEST_JOB, "cut_off": True, "figures": setting._asdict()}
            estimate = ROUNDS * (time.perf_counter() - start)
            if worst_gap(task, folds) <= GAP or setting.threshold <= TIGHTEST:
                break
        pool.stop()
        return {"warm": estimate, "cut_off": False, "figures": setting._asdict()}

    return call, lambda found: found


def compare(case: str, folder: str, device: str) -> list[object]:
    ours = measure("bench.families:jaxlasso", {"folder": folder, "device": device})
    tight = run_peer("bench.families:loosest", False, {"folder": folder})["figures"]
    if not tight["cut_off"]:
        tight = run_job("glmnet", folder, tight)
    loose = run_job("glmnet-default", folder, {"warm": 0, "figures": Setting(DEFAULT, False)._asdict()})
    speed_up, mark = tight["warm"] / ours.warm, "> " * tight["cut_off"]
    theirs = tight["figures"]
    gap, deviance = ("-", "-") if tight["cut_off"] else (f"{theirs['gap']:.0e}", f"{theirs['mse']:.5f}")
    return [
        case,
        *ours.cells(),
        f"{ours.figures['gap']:.0e}",
        f"{mark}{seconds(tight['warm'])} ({theirs['threshold']:.0e}, {gap})",
        f"{mark}{speed_up:.1f}×",
        verdict(speed_up >= TARGET and ours.figures["gap"] <= GAP),
        f"{seconds(loose['warm'])} ({loose['figures']['gap']:.0e})",
        f"{ours.figures['mse']:.5f}, {deviance}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.families", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--l1-ratio", type=float, default=1.0)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    rows = []
    for case in options.only:
        with tempfile.TemporaryDirectory() as folder:
            try:
                problem(case, options.l1_ratio).save(folder)
            except FileNotFoundError as error:
                print(f"{case}: skipped, {error}", file=sys.stderr)
                continue
            rows.append(compare(case, folder, options.device))
    peer = ["glmnet (threshold, gap)", "speed-up", f"{TARGET}×", "glmnet's default (gap)"]
    print(table(["case", *COLUMNS, "gap", *peer, "deviance: ours, glmnet's"], rows))
    print(machine())


if __name__ == "__main__":
    main()
