"""The 28 × 4 × 8 subgradient grid, and the same with up to 100 times the points: `python -m bench.grid`."""

import argparse

import numpy as np

from bench import prostate_loops
from bench.measure import COLUMNS, ONE_THREAD, machine, measure, table, verdict

TARGETS = {1: (200, 2), 10: None, 100: (400, 4)}  # over the plain loops, and over batched NumPy


def contender(name, scale, device="cpu"):
    import jaxlasso as jl
    from jaxlasso.studies.prostate import ROWS, run_published

    X, y = (np.asarray(part, float)[:ROWS] for part in jl.load_prostate())
    grid = {"step": [1e-5, 1e-4, 1e-3, 1e-2], "lam": np.geomspace(1e-4, 100, 7 * scale)}
    if name == "jaxlasso":
        return lambda: run_published(X, y, grid, 0, device).scores["mse"], lambda mse: {"mse": mse.mean()}
    return lambda: getattr(prostate_loops, name)(X, y, grid, 0), lambda found: {"mse": found[1].mean()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--full", action="store_true", help="run the plain loops on every grid (minutes)")
    options = parser.parse_args()
    rows = []
    for scale, targets in TARGETS.items():

        def run(name, scale=scale, **settings):
            return measure("bench.grid:contender", {"name": name, "scale": scale, "device": options.device}, **settings)

        if scale == 1 or options.full:
            loops, timed_scale = run("plain_loops", repeats=0), scale
        loop_time = loops.warm * scale / timed_scale
        batch, ours = run("batched", env=ONE_THREAD, repeats=20), run("jaxlasso", repeats=200)
        ratios = (loop_time / ours.warm, batch.warm / ours.warm)
        met = [f" ({goal}×: {verdict(ratio >= goal)})" for ratio, goal in zip(ratios, targets or (), strict=False)] or [
            "",
            "",
        ]
        loop_cells = (
            [*loops.cells(), f"{loops.figures['mse']:.5f}"]
            if timed_scale == scale
            else ["", f"{loop_time:.0f} s (scaled)", "", ""]
        )
        rows += [
            [28 * scale, "plain NumPy loops", *loop_cells, f"{ratios[0]:.0f}×{met[0]}"],
            ["", "batched NumPy", *batch.cells(), f"{batch.figures['mse']:.5f}", f"{ratios[1]:.1f}×{met[1]}"],
            ["", "jaxlasso", *ours.cells(), f"{ours.figures['mse']:.5f}", ""],
        ]
    print(machine(), end="\n\n")
    print(table(["points", "contender", *COLUMNS, "mean MSE", "jaxlasso is faster by"], rows))


if __name__ == "__main__":
    main()
