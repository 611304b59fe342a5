"""From process start to result: `python -m bench.startup`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import DATA, ROOT, RSCRIPT, environment, machine, seconds, table, verdict

COMMAND = str(Path(sys.executable).parent / "jaxlasso")
RIBOFLAVIN = str(DATA / "riboflavin.csv")


def wall(command, cache):
    start = time.perf_counter()
    subprocess.run(command, cwd=ROOT, env=environment({"JAXLASSO_CACHE": cache}), capture_output=True, check=True)
    return time.perf_counter() - start


def medians(commands, cache, rounds=5):
    """The commands take turns, so that a slow spell of the machine falls on all alike."""
    times = [[wall(command, cache) for command in commands] for _ in range(rounds)]
    return [statistics.median(own) for own in zip(*times, strict=True)]


def main():
    study, cv = [COMMAND, "study", "prostate"], [COMMAND, "cv", RIBOFLAVIN, "--target", "y"]
    imports = [sys.executable, "-c", "import jax, pandas, sklearn.base"]
    script, r_script = (
        [sys.executable, "bench/peers/script.py", RIBOFLAVIN],
        [RSCRIPT, "bench/peers/script.R", RIBOFLAVIN],
    )
    with tempfile.TemporaryDirectory() as cache:
        first, cv_first = wall(study, cache), wall(cv, cache)
        usage, bare, later, cv_later, glmnet, lars = medians(
            [[COMMAND, "--help"], imports, study, cv, r_script, [*script, "lars"]], cache
        )
        scripts = {
            "R glmnet script, default threshold": glmnet,
            "scikit-learn script, LassoCV": wall([*script, "cd"], cache),
            "scikit-learn script, LassoLarsCV": lars,
        }
    rows = [
        ["`jaxlasso --help`", seconds(usage), f"under 0.3 s: {verdict(usage < 0.3)}"],
        ["`import jax, pandas, sklearn.base`", seconds(bare), ""],
        [
            "`study prostate`, first run",
            seconds(first),
            f"{first / bare:.2f}× the import, at most 3×: {verdict(first <= 3 * bare)}",
        ],
        [
            "`study prostate`, later",
            seconds(later),
            f"{later / bare:.2f}× the import, at most 1.5×: {verdict(later <= 1.5 * bare)}",
        ],
        ["`cv riboflavin.csv`, first run", seconds(cv_first), ""],
        ["`cv riboflavin.csv`, later", seconds(cv_later), ""],
        *(
            [name, seconds(taken), f"jaxlasso is faster: {verdict(cv_later < taken)}"]
            for name, taken in scripts.items()
        ),
    ]
    print(machine("pandas", "scikit-learn"), end="\n\n")
    print(table(["process", "wall time", "target"], rows))


if __name__ == "__main__":
    main()
