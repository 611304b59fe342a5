"""Looks for jobs on which jaxlasso loses to a peer at its defaults: `python -m bench.cliffs`.

A job is a 5-fold tuning on the automatic grid, and its final fit. `--hard` takes fixed jobs of the hardest known kinds,
each of which should be as fast as glmnet. Otherwise they are drawn from the seed, and listed with the worst first.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from subprocess import CalledProcessError
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxlasso as jl
from bench.measure import COLUMNS, DATA, Measurement, machine, measure, seconds, table, verdict
from bench.paths import ADELIE
from bench.peers.tunings import FOLDS, Figures, Tuning
from bench.random_jobs import Job, any_job, columns, with_response

HARD_TARGET, MEAN_TARGET, LEAST_TARGET = 1, 2, 0.7
PEERS = ("glmnet", "adelie", "pybiglasso")
_PATIENCE, _START = 8, 10.0  # a peer is stopped after so many times our own time, and so many seconds more
_HARD = (  # rows, columns, their kind, the family, l1_ratio, effects, their strength, and classes
    (150, 2000, "independent", "multinomial", 0.5, 15, 4, 10),
    (100, 1500, "modules", "multinomial", 0.5, 15, 4, 7),
    (100, 10_000, "modules", "binomial", 0, 300, 2),
    (1500, 4000, "independent", "gaussian", 1, 300, 2),
    (3000, 10_000, "independent", "gaussian", 1, 600, 2),
    (1000, 5000, "independent", "binomial", 1, 50, 2),
)
_PUBLIC = (("srbct", jl.LogisticNet(), "y"), ("wheat", jl.ElasticNet(l1_ratio=1), "yield1"))


class Row(NamedTuple):
    name: str
    ours: Measurement
    peers: dict[str, Figures]  # a peer that failed is missing, and one that was stopped has only a bound

    def speed_up(self, *peers: str, whole: bool = False) -> float:
        """Over the fastest of these peers, or of all. With `whole`, no grid of ours ends early."""
        theirs = min((own["seconds"] for name, own in self.peers.items() if name in (peers or PEERS)), default=math.nan)
        return theirs / (self.ours.figures.get("whole", self.ours.warm) if whole else self.ours.warm)

    def cells(self) -> list[str]:
        times = [self.peers.get(name) for name in PEERS]
        times = ["-" if own is None else "> " * ("version" not in own) + seconds(own["seconds"]) for own in times]
        loss = self.ours.figures["loss"] / self.peers.get("glmnet", {}).get("loss", math.nan)
        figures = [f"{self.ours.figures['gap']:.0e}", "-" if math.isnan(loss) else f"{loss:.3f}"]
        ratios = [f"{self.speed_up('glmnet'):.2f}×", f"{self.speed_up():.2f}×"]
        return [self.name, *self.ours.cells(), *times, *ratios, *figures]


def hard_jobs() -> Iterator[Job]:
    for seed, (n, p, kind, *response) in enumerate(_HARD):
        random = np.random.default_rng(seed)
        yield with_response(random, *columns(kind, n, p, random), kind, *response)
    for name, model, target in _PUBLIC:
        if (file := DATA / f"{name}.csv").exists():
            frame = pd.read_csv(file)
            X = frame.drop(columns=frame.filter(regex="^(y|yield.)$").columns)
            yield Job(f"{name}, l1_ratio {model.l1_ratio:g}", model, X.to_numpy(float), frame[target].to_numpy())


def as_tuning(job: Job) -> Tuning:
    """Folds are dealt out in turn, and for classes within each. glmnet refuses a class with under three rows."""
    X, y, weight = job.X, job.y, np.ones(len(job.y)) if job.weight is None else job.weight
    family, order = "poisson" if isinstance(job.model, jl.PoissonNet) else "gaussian", np.arange(len(y))
    if isinstance(job.model, jl.LogisticNet):
        _, y, counts = np.unique(y, return_inverse=True, return_counts=True)
        y = np.unique(np.where(counts[y] < 3, counts.argmax(), y), return_inverse=True)[1]
        family, order = "binomial" if y.max() == 1 else "multinomial", np.argsort(y, kind="stable")
    return Tuning(X, y, weight, np.argsort(order) % FOLDS, family, job.model.l1_ratio)


def jaxlasso(folder: str) -> tuple[Callable, Callable]:
    task = Tuning.load(folder)
    kind = {"gaussian": jl.ElasticNet, "poisson": jl.PoissonNet}.get(task.family, jl.LogisticNet)
    model = kind(l1_ratio=task.l1_ratio, missing="mean" if np.isnan(task.X).any() else "error")
    options = {"cv": task.splits, "sample_weight": task.weight if np.ptp(task.weight) else None, "device": "cpu"}

    def call() -> jl.Tuning:
        tuning = jl.tune(model, task.X, task.y, **options)
        tuning.model  # noqa: B018
        return tuning

    def check(tuning: jl.Tuning) -> Figures:
        figures = {"gap": np.nanmax(tuning.gap), "loss": tuning.mean_loss.min()}
        if len(tuning.params) < 100:
            with jl.settings(end_early=False):
                if len(call().params) > len(tuning.params):  # this call also compiles
                    start = time.perf_counter()
                    call()
                    figures["whole"] = time.perf_counter() - start
        return figures

    return call, check


def run_peers(task: Tuning, folder: str, limit: float) -> dict[str, Figures]:
    takes = {
        "glmnet": True,
        "adelie": ADELIE.exists() and task.l1_ratio > 0,  # its ridge has no grid
        "pybiglasso": task.family == "binomial" and task.l1_ratio > 0 and not np.ptp(task.weight),
    }
    found: dict[str, Figures] = {}
    for name in filter(takes.get, PEERS):
        contender, python = f"bench.peers.tunings:{name}", ADELIE if name == "adelie" else sys.executable
        try:
            run = measure(contender, {"folder": folder}, repeats=0, limit=limit + _START, python=python)
        except CalledProcessError:
            continue
        # Of the time until it was stopped, half may have gone on starting, or on a first grid that was too short.
        found[name] = {"seconds": limit / 2} if run.cut_off else run.figures
    return found


def compare(job: Job) -> Row:
    with tempfile.TemporaryDirectory() as folder:
        (task := as_tuning(job)).save(folder)
        ours = measure("bench.cliffs:jaxlasso", {"folder": folder}, repeats=3, budget=1)
        row = Row(job.name, ours, run_peers(task, folder, _PATIENCE * ours.warm))
    print(*row.cells(), sep=" | ", file=sys.stderr)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.cliffs", description=__doc__)
    parser.add_argument("--hard", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=60)
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="of the seed's jobs, from 0")
    options = parser.parse_args()
    drawn = ((k, any_job(np.random.default_rng([options.seed, k]))) for k in options.only or range(options.jobs))
    jobs = hard_jobs() if options.hard else (job._replace(name=f"{k}: {job.name}") for k, job in drawn)
    rows = sorted(map(compare, jobs), key=lambda row: 0 if options.hard else row.speed_up())
    header = ["job", *COLUMNS, *PEERS, "over glmnet", "over the fastest", "gap", "CV loss over glmnet's"]
    print(table(header, [row.cells() for row in rows]))
    if options.hard:
        least = min(row.speed_up("glmnet") for row in rows)
        print(f"Least speed-up over glmnet: {least:.2f}× ({HARD_TARGET}×: {verdict(least >= HARD_TARGET)})")
    else:
        ratios = np.array([[row.speed_up("glmnet", "adelie", whole=whole) for whole in (False, True)] for row in rows])
        (mean, whole), least = np.exp(np.nanmean(np.log(ratios), axis=0)), np.nanmin(ratios[:, 0])
        print(
            f"Over the faster of glmnet and adelie: a geometric mean of {mean:.2f}× "
            f"({MEAN_TARGET}×: {verdict(mean >= MEAN_TARGET)}), or {whole:.2f}× with no grid ending early; "
            f"at least {least:.2f}× ({LEAST_TARGET}×: {verdict(least >= LEAST_TARGET)})"
        )
    versions = {f"{name} {own['version']}" for row in rows for name, own in row.peers.items() if "version" in own}
    print(machine(), *sorted(versions), sep=", ")


if __name__ == "__main__":
    main()
