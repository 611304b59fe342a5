"""From process start to result: `python -m bench.startup`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import DATA, ROOT, environment, machine, seconds, table, verdict

COMMAND = str(Path(sys.executable).parent / "jaxlasso")
RIBOFLAVIN = str(DATA / "riboflavin.csv")


def wall(command, cache, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run(command, cwd=ROOT, env=environment({"XDG_CACHE_HOME": cache}), capture_output=True, check=True)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    with tempfile.TemporaryDirectory() as cache:
        usage = wall([COMMAND, "--help"], cache)
        bare = wall([sys.executable, "-c", "import jax, pandas, sklearn.base"], cache)
        study, cv = [COMMAND, "study", "prostate"], [COMMAND, "cv", RIBOFLAVIN, "--target", "y"]
        first, later = wall(study, cache, 1), wall(study, cache)
        cv_first, cv_later = wall(cv, cache, 1), wall(cv, cache, 3)
        scripts = {
            "R glmnet script, default threshold": wall(["Rscript", "bench/peers/script.R", RIBOFLAVIN], cache, 3),
            "scikit-learn script, LassoCV": wall([sys.executable, "bench/peers/script.py", RIBOFLAVIN, "cd"], cache, 1),
            "scikit-learn script, LassoLarsCV": wall(
                [sys.executable, "bench/peers/script.py", RIBOFLAVIN, "lars"], cache, 3
            ),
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
