"""Whether an automatic grid that ends early chooses as the whole one does: `python -m bench.early_ending`.

Each table is tuned both ways, on five folds and under a score drawn from those that can end a grid. The tables are the
public ones, if they are at hand, and 200 drawn at random.
"""

import argparse
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

import jaxlasso as jl
from bench.measure import DATA, table, verdict
from bench.random_jobs import Job, draw

SAME_SHARE, MOST_EXCESS = 0.98, 0.01
ROWS, COLUMNS = (50, 70, 110, 190), (50, 150, 300, 600, 1000, 2000)
SCORES = {jl.ElasticNet: ("mse", "mae"), jl.LogisticNet: ("deviance", "brier"), jl.PoissonNet: ("deviance", "mse")}
PUBLIC = {  # the model, the response, and the columns that are no features
    "riboflavin": (jl.ElasticNet, "y", []),
    "eyedata": (jl.ElasticNet, "y", []),
    "cookie": (jl.ElasticNet, "y", []),
    "wheat": (jl.ElasticNet, "yield1", ["yield2", "yield3", "yield4"]),
    "colon": (jl.LogisticNet, "y", []),
    "srbct": (jl.LogisticNet, "y", []),
    "nki70": (jl.LogisticNet, "event", ["time"]),
    "quine": (jl.PoissonNet, "y", []),
}


class Comparison(NamedTuple):
    is_same: bool
    excess: float  # of the chosen point's loss over the whole grid's least
    solved: float  # the share of the points


def public_jobs() -> Iterator[Job]:
    for name, (model, target, others) in PUBLIC.items():
        if (file := DATA / f"{name}.csv").exists():
            frame = pd.read_csv(file)
            for l1_ratio in (1, 0.5):
                yield Job(name, model(l1_ratio=l1_ratio), frame.drop(columns=[target, *others]), frame[target])


def compare(job: Job, scoring: str) -> Comparison:
    early = jl.tune(job.model, job.X, job.y, scoring=scoring)
    with jl.settings(end_early=False):
        whole = jl.tune(job.model, job.X, job.y, scoring=scoring)
    excess = early.mean_loss.min() / whole.mean_loss.min() - 1
    solved = len(early.params) / len(whole.params)
    found = Comparison(early.best_index == whole.best_index, excess, solved)
    if not found.is_same:
        print(f"{job.name}, {scoring}: {excess:.2%} more loss", file=sys.stderr)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.early_ending", description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tables", type=int, default=200)
    options, rows = parser.parse_args(), []
    random = np.random.default_rng(options.seed)
    drawn = (draw(random, random.choice(ROWS), random.choice(COLUMNS)) for _ in range(options.tables))
    for label, jobs in (("public", public_jobs()), ("drawn", drawn)):
        if found := [compare(job, str(random.choice(SCORES[type(job.model)]))) for job in jobs]:
            same, excess, solved = np.array(found).T
            choices = [f"{same.mean():.1%}", verdict(same.mean() >= SAME_SHARE)]
            losses = [f"{excess.max():.2%}", verdict(excess.max() <= MOST_EXCESS)]
            rows.append([label, len(found), *choices, *losses, f"{solved.mean():.0%}"])
    print(table(["tables", "tunings", "same point", "≥ 98%", "most extra loss", "≤ 1%", "points solved"], rows))


if __name__ == "__main__":
    main()
