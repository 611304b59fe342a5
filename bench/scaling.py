"""How the lasso's 8 × 4 nested CV grows: memory and time with the columns, and time with the rows."""

import argparse
import tempfile

from bench.measure import COLUMNS, Measurement, machine, measure, memory, table, verdict
from bench.path_problems import problem

GIB = 2**30
WIDER = 12  # ten times the columns may take this many times as long
LINEAR = 1.1  # time per row may grow by this factor, which is the noise of a timing


def run(shape: str, device: str | None) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        problem(f"{shape}-ar-lasso").save(folder)
        arguments = {"folder": folder, "device": device, "certify": False}
        return measure("bench.paths:jaxlasso", arguments, repeats=3)


def columns(device: str | None) -> str:
    narrow, wide = run("200x5000", device), run("200x50000", device)
    ratio = wide.warm / narrow.warm
    rows = [
        ["200 × 5000", *narrow.cells(), f"< {memory(GIB)}", verdict(narrow.peak < GIB), "", ""],
        [
            "200 × 50,000",
            *wide.cells(),
            f"< {memory(2.5 * GIB)}",
            verdict(wide.peak < 2.5 * GIB),
            f"{ratio:.1f}×",
            verdict(ratio < WIDER),
        ],
    ]
    return table(["shape", *COLUMNS, "memory target", "", "time", f"< {WIDER}×"], rows)


def rows(device: str | None) -> str:
    found = {n: run(f"{n}x200", device) for n in (25_000, 50_000, 100_000)}
    least = min(found)
    lines = []
    for n, taken in found.items():
        growth = (taken.warm / n) / (found[least].warm / least)
        judged = [f"{growth:.2f}×", verdict(growth <= LINEAR)] if n > least else ["", ""]
        lines.append([f"{n:,} × 200", *taken.cells(), *judged])
    return table(["shape", *COLUMNS, "time per row", f"≤ {LINEAR}×"], lines)


def main() -> None:
    checks = {"columns": columns, "rows": rows}
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--device", help="jaxlasso's device, such as cpu or cuda")
    options = parser.parse_args()
    print(machine(), end="\n\n")
    for name in options.only:
        print(checks[name](options.device), flush=True)


if __name__ == "__main__":
    main()
