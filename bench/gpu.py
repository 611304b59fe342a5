"""jaxlasso on a GPU, beside the fastest CPU peer on all cores of the same machine.

Lasso paths: 100 alphas on each of 1,000 random 80:20 splits of one table, scored on the rows left out. The
peers that are installed are probed, and those within twice the best run the whole job at a gap of 1e-6.
Boosted models: 5 folds × 200 settings × 500 trees of depth 6, beside xgboost in its fastest set-up.
The tuning study has no peer here; its target is a time that includes compiling.
"""

import argparse
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np

from bench import trees
from bench.certificate import TARGET, duality_gaps
from bench.measure import CORES, ROOT, Measurement, machine, measure, memory, seconds, table, verdict
from bench.path_problems import INNER_FITS, POINTS, Problem, problem

SPEED_UP, STUDY_SECONDS = 20, 30
CHECKED = 8  # paths whose duality gap is computed apart from the solver
PAGE = ROOT / "docs" / "gpu.md"


class Size(NamedTuple):
    paths: int
    path_table: str
    settings: tuple[int, int]  # values of reg_lambda, and of the learning rate
    tree_table: str
    widths: list[int]
    replicates: int


FULL = Size(1000, "200x5000", (10, 20), "223x62", [200, 400, 1000, 2000, 5000], 200)
SMALL = Size(INNER_FITS, "96x8", (1, 2), "116x21", [200], 4)


def _device_figures(device: str) -> dict[str, Any]:
    import jax

    cards = jax.local_devices(backend=device)
    peak = sum((card.memory_stats() or {}).get("peak_bytes_in_use", 0) for card in cards)
    return {"device": f"{len(cards)} × {cards[0].device_kind}", "device_peak": peak}


def our_paths(folder: str, device: str) -> tuple[Callable, Callable]:
    import jaxlasso as jl

    task = Problem.load(folder)
    X, y, options = task.X, task.y, {"grid": {"alpha": task.alphas}, "device": device}
    splits = [(np.flatnonzero(rows), np.flatnonzero(~rows)) for rows in task.train]

    def check(tuning: Any) -> dict[str, Any]:
        figures, sets = _device_figures(device), task.train[:CHECKED]
        paths = jl.fit_grid(jl.Lasso(), X, y, sample_weight=sets.astype(float), **options).coef
        gaps = [duality_gaps(X[r], y[r], coef, task.alphas, 1.0) for r, coef in zip(sets, paths, strict=True)]
        return figures | {"mse": tuning.mean_loss.min(), "gap": max(np.max(gaps), tuning.gap.max())}

    return lambda: jl.tune(jl.Lasso(), X, y, cv=splits, **options), check


def peer_paths(peer: str, folder: str, threshold: float, gram: bool) -> tuple[Callable, Callable]:
    from bench.peers.nested import warm_pool, worst_gap
    from bench.peers.workers import Setting, Task

    task, setting = Problem.load(folder), Setting(threshold, gram)
    pool, tasks = warm_pool(peer, task, folder, setting), [Task(i, POINTS) for i in range(len(task.train))]

    def check(folds: list) -> dict[str, Any]:
        gap = worst_gap(task, pool.map(tasks[:CHECKED], setting, keep=True))
        pool.stop()
        return {"mse": np.mean([fold.loss for fold in folds], axis=0).min(), "gap": gap}

    return lambda: pool.map(tasks, setting, keep=False), check


def _installed_peers() -> list[str]:
    from bench.paths import ADELIE

    probe = ["Rscript", "-e", "library(glmnet)"]
    glmnet = shutil.which("Rscript") and subprocess.run(probe, capture_output=True).returncode == 0
    found = {"lars": True, "sklearn": True, "celer": find_spec("celer"), "glmnet": glmnet}
    return [name for name, present in (found | {"adelie": ADELIE.exists()}).items() if present]


def lasso_paths(size: Size, device: str) -> tuple[str, Measurement, str, Measurement]:
    from bench.paths import probe_all, run_peer
    from bench.peers.probe import CONTENDING, qualifies

    base, names, runs = problem(f"{size.path_table}-ar-lasso"), _installed_peers(), {}
    n = len(base.y)
    train = np.random.default_rng(0).random((size.paths, n)).argsort(axis=1) < round(0.8 * n)
    with tempfile.TemporaryDirectory() as folder:
        replace(base, train=train, test=~train).save(folder)
        mine = measure("bench.gpu:our_paths", {"folder": folder, "device": device}, repeats=3)
        probes = {name: p for name, p in probe_all(names, {"": folder})[""].items() if qualifies(name, p)}
        for name, probed in probes.items():
            if probed["warm"] <= CONTENDING * min(other["warm"] for other in probes.values()):
                setting = {key: probed["figures"][key] for key in ("threshold", "gram")}
                arguments = {"peer": name, "folder": folder, **setting}
                runs[name] = Measurement(**run_peer("bench.gpu:peer_paths", name == "adelie", arguments, 1))
    best = min(runs, key=lambda name: (runs[name].figures["gap"] > TARGET, runs[name].warm))
    label = f"{size.paths:,} lasso paths at {size.path_table.replace('x', ' × ')}"
    return label, mine, f"{best} (of {', '.join(names)})", runs[best]


def boosted(side: str, settings: list[int], shape: str, device: str) -> tuple[Callable, Callable]:
    """The contenders of `bench.trees`, on a larger grid."""
    axes = {
        "reg_lambda": np.geomspace(0.04, 1, settings[0]),
        "learning_rate": np.geomspace(0.01, 0.05, settings[1]),
    }
    trees.grid = lambda shape: {name: values.tolist() for name, values in axes.items()}
    if side == "peer":
        return trees.peer(shape, 6)
    call, check = trees.ours(shape, 6, device)
    return call, lambda result: check(result) | _device_figures(device)


def boosted_models(size: Size, device: str) -> tuple[str, Measurement, str, Measurement]:
    case = {"settings": size.settings, "shape": size.tree_table, "device": device}
    mine = measure("bench.gpu:boosted", {"side": "ours", **case}, repeats=3)
    other = measure("bench.gpu:boosted", {"side": "peer", **case}, repeats=0)
    count = trees.FOLDS * size.settings[0] * size.settings[1]
    label = f"{count:,} boosted models at {size.tree_table.replace('x', ' × ')}"
    return label, mine, f"xgboost ({other.figures['setup']})", other


def study(widths: list[int], replicates: int, device: str) -> tuple[Callable, Callable]:
    from jaxlasso import tuning_study

    return lambda: tuning_study(widths, replicates, device=device), lambda _: _device_figures(device)


def _cells(found: Measurement) -> list[str]:
    return [*found.cells(), memory(peak) if (peak := found.figures["device_peak"]) else ""]


def report(size: Size, device: str) -> str:
    def judged(met: bool) -> str:
        return verdict(met) if (size, device) == (FULL, "cuda") else "not judged"

    rows, accuracy = [], []
    for label, mine, peer, other in (lasso_paths(size, device), boosted_models(size, device)):
        ratio, certified = other.warm / mine.warm, mine.figures.get("gap", 0) <= TARGET
        outcome = [f"{ratio:.2f}×", f"{SPEED_UP}×: {judged(ratio >= SPEED_UP and certified)}"]
        rows.append([label, *_cells(mine), peer, seconds(other.warm), *outcome])
        errors = [f"{side.figures['mse']:.4f}" for side in (mine, other)]
        gaps = [f"{side.figures['gap']:.1e}" if "gap" in side.figures else "" for side in (mine, other)]
        accuracy.append([label, *errors, *gaps])
    arguments = {"widths": size.widths, "replicates": size.replicates, "device": device}
    mine = measure("bench.gpu:study", arguments, repeats=1)
    target = f"first call under {STUDY_SECONDS} s: {judged(mine.first < STUDY_SECONDS)}"
    label = f"tuning study, {len(size.widths) * size.replicates:,} replicates"
    rows.append([label, *_cells(mine), "", "", "", target])
    ours = ["first call", "warm", "host memory", "device memory"]
    parts = [
        f"{mine.figures['device']}; {machine('scikit-learn')}\n",
        table(["job", *ours, f"fastest peer on {CORES} cores", "its time", "ratio", "target"], rows),
        table(["job", "least CV MSE", "the peer's", "largest gap", "the peer's"], accuracy),
    ]
    return "\n".join(parts)


def with_figures(page: str, figures: str) -> str:
    """The page with the text between its two marks replaced."""
    marked = r"(?s)(<!-- figures -->\n).*(<!-- end of figures -->)"
    page, count = re.subn(marked, lambda match: match[1] + figures + match[2], page)
    if count != 1:
        raise ValueError(f"{PAGE} has lost the marks around its figures.")
    return page


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gpu", description=__doc__)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="jaxlasso's device")
    parser.add_argument("--small", action="store_true", help="tiny jobs, to see that the benchmark works")
    options = parser.parse_args()
    print(figures := report(SMALL if options.small else FULL, options.device))
    page = with_figures(PAGE.read_text("utf-8"), figures)
    if options.device == "cuda" and not options.small:
        PAGE.write_text(page, "utf-8")
        print(f"Wrote these tables to {PAGE}")


if __name__ == "__main__":
    main()
