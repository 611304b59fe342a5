"""Peak memory of `jaxlasso cv` and `jaxlasso fit` on a CSV file of 500 rows and 100,000 features.

The file has a column of names, a response with ten effects, and Gaussian features. Each command runs in a fresh
process with no compile cache, and writes its report or model.
"""

import argparse
import io
import sys
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from bench.measure import machine, measure, memory, seconds, table, verdict

TARGET = 2.5 * 2**30
EFFECTS = 10


def write(path: Path, rows: int, columns: int, digits: int) -> None:
    random, cells = np.random.default_rng(0), ",".join([f"%.{digits}g"] * (columns + 1))
    with path.open("w") as file:
        print("name,y", *(f"g{j}" for j in range(columns)), sep=",", file=file)
        for row in range(rows):
            x = random.standard_normal(columns)
            print(f"s{row}", cells % (x[:EFFECTS].sum() + random.standard_normal(), *x.tolist()), sep=",", file=file)


def command(arguments: list[str]) -> Callable[[], None]:
    """The contender."""
    from jaxlasso.cli import run_command

    def call() -> None:
        sys.argv = ["jaxlasso", *arguments]
        try:
            with redirect_stdout(io.StringIO()):
                run_command()
        except SystemExit as stop:
            if stop.code:
                raise

    return call


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.wide_file", description=__doc__)
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--columns", type=int, default=100_000)
    parser.add_argument("--digits", nargs="+", type=int, default=[6, 16], help="of each number; pandas writes 16 or 17")
    options = parser.parse_args()

    rows = []
    for digits in options.digits:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, "wide.csv"), options.rows, options.columns, digits)
            for verb in ("cv", "fit"):
                arguments = [verb, str(path), "--target", "y", "--out", str(Path(folder, verb))]
                found = measure("bench.wide_file:command", {"arguments": arguments}, repeats=0)
                figures = seconds(found.first), memory(found.peak), verdict(found.peak < TARGET)
                rows.append([digits, memory(path.stat().st_size), verb, *figures])
    print(machine("pandas", "pyarrow"), end="\n\n")
    print(table(["digits", "file", "command", "time", "peak memory", f"under {memory(TARGET)}"], rows))


if __name__ == "__main__":
    main()
