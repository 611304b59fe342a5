"""Sweeps at scale: memory against the number of fits, and two single-core Dask workers against one."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.measure import CORES, machine, measure, memory, seconds, table, verdict

FITS_IN_A_PIECE = 8 * (4 * 100 + 1)
FLAT = 1.1  # peak memory may grow by this factor over the smallest sweep's
SPEED_UP = 1.8
SHARED = {5000: 40, 200: 80}  # for each number of columns, the pieces that the workers share


def spec(n: int, p: int, pieces: int) -> dict[str, Any]:
    """For each seed, a new table and the lasso's 8 × 4 nested CV on 100 alphas."""
    model = {"model": "lasso", "grid": {"alpha": "6:0.3:100"}}
    return {"data": {"design": "ar", "n": n, "p": p}, "models": model, "seeds": pieces}


def local(pieces: int, folder: str, device: str) -> tuple[Callable, Callable]:
    """The contender: one public call. Its pieces are small, so that whatever each leaves behind adds up."""
    import jaxlasso as jl

    def call() -> Any:
        with jl.settings(progress=False):
            return jl.sweep(spec(96, 8, pieces), folder, device=device)

    return call, lambda result: {"fits": result.fits, "bytes": result.table.stat().st_size}


def growth(options: argparse.Namespace) -> str:
    rows, least = [], None
    for fits in sorted(options.fits):
        pieces = -(-fits // FITS_IN_A_PIECE)
        with tempfile.TemporaryDirectory() as folder:
            arguments = {"pieces": pieces, "folder": folder, "device": options.device}
            found = measure("bench.sweep:local", arguments, repeats=0)
        ratio = found.peak / (least := least or found.peak)
        sizes = [f"{found.figures['fits']:,}", f"{pieces:,}"]
        rows.append([*sizes, seconds(found.first), memory(found.peak), f"{ratio:.2f}×", verdict(ratio <= FLAT)])
    return table(["fits", "pieces", "first call", "peak memory", "growth", f"≤ {FLAT}×"], rows)


def _pin(core: int) -> None:
    """Keep this process's threads, and those that they start, on one core."""
    for thread in os.listdir("/proc/self/task"):
        os.sched_setaffinity(int(thread), {core})


def scaling(options: argparse.Namespace) -> str:
    """The caller and the scheduler have a spare core beside one worker, and none beside two on two cores."""
    import jaxlasso as jl
    from jaxlasso.sweeps.workers import started

    if CORES < 2 or not hasattr(os, "sched_setaffinity"):
        return "Pinning two workers needs Linux and two cores.\n"
    taken = {}
    with started(2, "cpu") as client, tempfile.TemporaryDirectory() as root, jl.settings(progress=False):
        addresses = list(client.nthreads())
        for address, core in zip(addresses, os.sched_getaffinity(0), strict=False):
            client.run(_pin, core, workers=[address])
        for p in SHARED:
            jl.sweep(spec(200, p, 6), Path(root, f"compile-{p}"), client=client, device="cpu")
        for count in (2, 1):
            if count == 1:
                client.retire_workers(addresses[1:], close_workers=True)
            assert len(client.nthreads()) == count
            for p, pieces in SHARED.items():
                start = time.perf_counter()
                jl.sweep(spec(200, p, pieces), Path(root, f"{count}-{p}"), client=client, device="cpu")
                taken[p, count] = time.perf_counter() - start
    rows = []
    for p, pieces in SHARED.items():
        times, ratio = [seconds(taken[p, count]) for count in (1, 2)], taken[p, 1] / taken[p, 2]
        rows.append([f"200 × {p}", pieces, *times, f"{ratio:.2f}×", verdict(ratio >= SPEED_UP)])
    return table(["table", "pieces", "one worker", "two workers", "speed-up", f"≥ {SPEED_UP}×"], rows)


def main() -> None:
    checks = {"memory": growth, "workers": scaling}
    parser = argparse.ArgumentParser(prog="python -m bench.sweep", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=list(checks))
    parser.add_argument("--fits", nargs="+", type=int, default=[10**5, 10**6, 5 * 10**6], help="sizes of sweep")
    parser.add_argument("--device", default="auto", help="jaxlasso's device where memory is measured")
    options = parser.parse_args()
    print(machine("distributed"), end="\n\n")
    for name in options.only:
        print(checks[name](options), flush=True)


if __name__ == "__main__":
    main()
