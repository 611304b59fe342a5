"""200 permutations of an 8 × 4 nested lasso CV on eyedata.csv, and 200 responses at once, beside a loop.

The loop runs the fastest peer that reaches a duality gap of 1e-6, in a warm worker on each core. It is timed
on a sample of the responses and scaled up. The target is four times its speed.
"""

import argparse
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.measure import COLUMNS, DATA, machine, measure, seconds, table, verdict
from bench.path_problems import INNER, OUTER, POINTS, TUNINGS, Problem, splits
from bench.paths import probe_all, run_job
from bench.peers.probe import qualifies

COUNT = 200
TARGET = 4
PEERS = ["lars", "glmnet-default", "glmnet", "sklearn"]
# A permutation test scores the given response too, and tunes no final model.
JOBS = {"permutations": (COUNT + 1) * OUTER / TUNINGS, "responses": COUNT}


def workload(case: str) -> tuple[NDArray, NDArray, NDArray]:
    """X, y, and permutations of y or else responses of five columns each, at a signal-to-noise ratio of 3."""
    values, rng = np.loadtxt(DATA / "eyedata.csv", delimiter=",", skiprows=1), np.random.default_rng(0)
    X, y = values[:, 1:].copy(), values[:, 0].copy()
    if case == "permutations":
        return X, y, np.array([rng.permutation(y) for _ in range(COUNT)]).T
    slopes = rng.permuted(np.pad(rng.standard_normal((5, COUNT)), ((0, X.shape[1] - 5), (0, 0))), axis=0)
    signal = X @ slopes
    return X, y, signal + signal.std(axis=0) / np.sqrt(3) * rng.standard_normal(signal.shape)


def jaxlasso(case: str, device: str) -> tuple[Callable, Callable]:
    """The contender: one public call, with automatic grids."""
    import jaxlasso as jl

    (X, y, Y), options = workload(case), {"outer": OUTER, "inner": INNER, "device": device}

    def call() -> Any:
        if case == "permutations":
            return jl.permutation_test(jl.Lasso(), X, y, permutations=COUNT, **options)
        return jl.nested_cv(jl.Lasso(), X, Y, **options)

    return call, lambda result: {}


def peers(case: str, sample: int) -> dict[str, float]:
    """The seconds of the whole loop for the fastest accurate peer, and for glmnet at its defaults."""
    X, _, Y = workload(case)
    with tempfile.TemporaryDirectory() as root:
        folders = [tempfile.mkdtemp(dir=root) for _ in range(sample)]
        for folder, y in zip(folders, Y.T, strict=False):
            top = np.abs((y - y.mean()) @ X / X.std(axis=0)).max() / len(y)
            Problem(X, y, top * np.geomspace(1, 1e-2, POINTS), 1.0, *splits(len(y))).save(folder)
        probes = probe_all(PEERS, {case: folders[0]})[case]
        accurate = [name for name in PEERS if name != "glmnet-default" and qualifies(name, probes[name])]
        return {
            name: JOBS[case] * np.mean([run_job(name, folder, probes[name])["warm"] for folder in folders])
            for name in (min(accurate, key=lambda name: probes[name]["warm"]), "glmnet-default")
        }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.responses", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(JOBS), default=list(JOBS))
    parser.add_argument("--sample", type=int, default=3, help=f"responses that peers run, up to {COUNT}")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    rows = []
    for case in options.only:
        ours = measure("bench.responses:jaxlasso", {"case": case, "device": options.device}, repeats=1)
        (peer, loop), (_, loose) = peers(case, options.sample).items()
        speed_up = loop / ours.warm
        theirs = [f"{peer} ≈ {seconds(loop)}", f"{speed_up:.1f}×", verdict(speed_up >= TARGET)]
        rows.append([f"{COUNT} {case}", *ours.cells(), *theirs, f"≈ {seconds(loose)}"])
    print(table(["case", *COLUMNS, "fastest peer", "speed-up", f"{TARGET}×", "glmnet's default"], rows))
    print(machine())


if __name__ == "__main__":
    main()
