"""From process start to result, on tables that jaxlasso has never seen: `python -m bench.first_sight`.

Each job is an 8 × 4 nested CV with a final model, as a whole process. The first table meets an empty cache. Each
next one is up to a tenth shorter or longer, of another width, and meets the cache that the first one left. The R
script reads the same file with `data.table::fread` and runs 9 × `cv.glmnet` at its defaults on two cores.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench.measure import ONE_THREAD, ROOT, RSCRIPT, environment, machine, seconds, table, verdict

COMMAND = str(Path(sys.executable).parent / "jaxlasso")
EMPTY_TARGET, NEXT_TARGET = 1.5, 1.0
NEXT_TABLES = 3
ROWS, COLUMNS = (80, 220), (3000, 10_000)
SCRIPT = """
import sys
import pandas as pd
import jaxlasso as jl
table = pd.read_csv(sys.argv[1])
print(jl.nested_cv(jl.{model}, table.drop(columns="y"), table["y"]))
"""


class Job(NamedTuple):
    family: str
    l1_ratio: float
    options: str  # of the command
    model: str  # in Python
    classes: int = 0
    has_target: bool = True


JOBS = {
    "lasso": Job("gaussian", 1, "", "Lasso()"),
    "elastic net": Job("gaussian", 0.5, "--model elastic-net", "ElasticNet()"),
    "two classes, lasso": Job("binomial", 1, "", "LogisticNet(l1_ratio=1)", 2),
    "two classes, elastic net": Job("binomial", 0.5, "--model elastic-net", "LogisticNet()", 2),
    "four classes": Job("multinomial", 1, "", "LogisticNet(l1_ratio=1)", 4),
    "counts": Job("poisson", 1, "--family poisson", "PoissonNet(l1_ratio=1)"),
    "LassoBoost": Job("gaussian", 1, "--model lasso-boost", "LassoBoost()", has_target=False),
}


def draw(job: Job, rows: int, columns: int, random: np.random.Generator) -> pd.DataFrame:
    """Log intensities in modules of 25 correlated columns, of which 15 at random matter."""
    modules = random.standard_normal((rows, -(-columns // 25)))[:, np.arange(columns) // 25]
    Z = np.sqrt(0.6) * random.standard_normal((rows, columns)) + np.sqrt(0.4) * modules
    signal = Z[:, random.choice(columns, 15, replace=False)] @ random.standard_normal((15, max(job.classes, 1)))
    signal /= signal.std()
    y = {
        "gaussian": lambda: signal[:, 0] + 0.6 * random.standard_normal(rows),
        "poisson": lambda: random.poisson(np.exp(2 + 0.6 * signal[:, 0])),
    }.get(
        job.family, lambda: np.char.add("type", (2.5 * signal + random.gumbel(size=signal.shape)).argmax(1).astype(str))
    )()
    X = (Z * random.uniform(0.3, 1.5, columns) + random.uniform(5, 12, columns)).round(4)
    return pd.concat([pd.DataFrame({"y": y}), pd.DataFrame(X).add_prefix("gene")], axis=1)


def wall(command: list[str], extra: dict[str, str]) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=ROOT, env=environment(extra), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - start


def rows_of(name: str, job: Job, interfaces: list[str], random: np.random.Generator, folder: Path) -> list[list[str]]:
    first_rows = int(random.integers(*ROWS))
    shapes = [first_rows] + [round(first_rows * random.uniform(0.9, 1.1)) for _ in range(NEXT_TABLES)]
    shapes = [(rows, int(random.integers(*COLUMNS))) for rows in shapes]
    file, peer, ours = str(folder / "table.csv"), [], {interface: [] for interface in interfaces}
    commands = {
        "command": [COMMAND, "cv", file, "--target", "y", *job.options.split()],
        "script": [sys.executable, "-c", SCRIPT.format(model=job.model), file],
    }
    for number, shape in enumerate(shapes):
        draw(job, *shape, random).to_csv(file, index=False)
        peer.append(wall([RSCRIPT, "bench/peers/script.R", file, job.family, str(job.l1_ratio)], ONE_THREAD))
        for interface, times in ours.items():
            left, cache = folder / f"{name} {interface}", folder / "cache"
            if number:
                shutil.copytree(left, cache)
            times.append(wall(commands[interface], {"JAXLASSO_CACHE": str(cache)}))
            shutil.rmtree(cache) if number else cache.rename(left)

    def ratio(value: float, target: float) -> str:
        return f"{value:.2f}×" + (f" {verdict(value <= target)}" if job.has_target else "")

    return [
        [
            name,
            interface,
            "{} × {:,}".format(*shapes[0]),
            seconds(times[0]),
            seconds(peer[0]),
            ratio(times[0] / peer[0], EMPTY_TARGET),
            seconds(statistics.median(times[1:])),
            seconds(statistics.median(peer[1:])),
            ratio(statistics.median(np.divide(times, peer)[1:]), NEXT_TARGET),
        ]
        for interface, times in ours.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.first_sight", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--interfaces", nargs="+", choices=["command", "script"], default=["command", "script"])
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes and the tables")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            random = np.random.default_rng([options.seed, list(JOBS).index(name)])
            for row in rows_of(name, JOBS[name], options.interfaces, random, Path(folder)):
                print(" | ".join(row), file=sys.stderr)
                rows.append(row)
    first, later = ["empty cache", "R", f"at most {EMPTY_TARGET:g}×"], ["next table", "R", f"at most {NEXT_TARGET:g}×"]
    print(table(["job", "through", "first table", *first, *later], rows))
    print(machine("pandas", "scikit-learn"))


if __name__ == "__main__":
    main()
