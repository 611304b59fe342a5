"""How many large programs twenty tables compile, and how many a new seed adds: `python -m bench.programs`."""

import argparse

import numpy as np

import jaxlasso as jl
from bench.first_sight import JOBS, draw
from bench.measure import table, verdict
from jaxlasso.engine.programs import Program

TABLES, TARGET = 20, 8
ROWS, COLUMNS = (50, 400), (1000, 20_000)


def count(name: str, seed: int) -> tuple[int, int]:
    """The programs that are launched or prepared for the tables, and those that a second seed adds."""
    job, random, keys = JOBS[name], np.random.default_rng(seed), set()
    shapes = np.c_[np.geomspace(*ROWS, TABLES), random.permutation(np.geomspace(*COLUMNS, TABLES))].round().astype(int)
    key = Program._key
    Program._key = lambda *arguments: keys.add(found := key(*arguments)) or found
    added = 0
    for number, shape in enumerate(shapes):
        frame, model = draw(job, *shape, random), eval(f"jl.{job.model}")
        jl.nested_cv(model, frame.drop(columns="y"), frame["y"])
        if number % 4 == 1:
            before = len(keys)
            jl.nested_cv(model, frame.drop(columns="y"), frame["y"], seed=1)
            added += len(keys) - before
    Program._key = key
    return len(keys), added


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.programs", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=[name for name in JOBS if JOBS[name].has_target])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    counts = {name: count(name, options.seed) for name in options.only}
    rows = [
        [name, total, verdict(total <= TARGET), added, verdict(not added)] for name, (total, added) in counts.items()
    ]
    print(table(["job", "programs", f"at most {TARGET}", "added by a new seed", "none"], rows))


if __name__ == "__main__":
    main()
