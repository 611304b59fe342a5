"""The measurements of `bench.gpu`: a job on one device, and the fastest CPU peers of two of the jobs.

Lasso paths: the peers that are installed are probed, and those within twice the best run the whole job at a gap of
1e-6. Boosted models: xgboost in its fastest set-up.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

import numpy as np

from bench import trees
from bench.certificate import TARGET
from bench.gpu_jobs import FULL, JOBS, SMALL, path_problem, tree_settings
from bench.measure import RSCRIPT, Measurement, measure
from bench.path_problems import POINTS, Problem

CHECKED = 8  # paths whose duality gap is computed apart from the peer's solver


def job(name: str, is_small: bool, device: str) -> tuple[Callable, Callable]:
    import jax

    import jaxlasso as jl

    call, results = JOBS[name].prepare(SMALL if is_small else FULL, 0, device), []

    @jl.settings(progress=False)
    def noted() -> None:
        results.append(call())

    def check(_: None) -> dict[str, Any]:
        first, last = (result.to_frame()[JOBS[name].score].to_numpy() for result in (results[0], results[-1]))
        return {
            "scores": last.tolist(),
            "repeats": first.tobytes() == last.tobytes(),
            "ran_on": " and ".join(getattr(results[-1], "devices", None) or [results[-1].device]),
            "device_peak": sum((card.memory_stats() or {}).get("peak_bytes_in_use", 0) for card in jax.local_devices()),
        }

    return noted, check


def ours(name: str, is_small: bool, device: str) -> Measurement:
    """On the CPU, no card is started."""
    arguments = {"name": name, "is_small": is_small, "device": device}
    return measure("bench.gpu_steps:job", arguments, repeats=3, env={"JAX_PLATFORMS": "cpu"} if device == "cpu" else {})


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

    probe = [RSCRIPT, "-e", "library(glmnet)"]
    glmnet = shutil.which(RSCRIPT) and subprocess.run(probe, capture_output=True).returncode == 0
    found = {"lars": True, "sklearn": True, "celer": find_spec("celer"), "glmnet": glmnet}
    return [name for name, present in (found | {"adelie": ADELIE.exists()}).items() if present]


def fastest_on_paths(is_small: bool) -> tuple[str, Measurement]:
    from bench.paths import probe_all, run_peer
    from bench.peers.probe import CONTENDING, qualifies

    names, runs = _installed_peers(), {}
    with tempfile.TemporaryDirectory() as folder:
        path_problem(SMALL if is_small else FULL, 0).save(folder)
        probes = {name: p for name, p in probe_all(names, {"": folder})[""].items() if qualifies(name, p)}
        for name, probed in probes.items():
            if probed["warm"] <= CONTENDING * min(other["warm"] for other in probes.values()):
                setting = {key: probed["figures"][key] for key in ("threshold", "gram")}
                arguments = {"peer": name, "folder": folder, **setting}
                runs[name] = Measurement(**run_peer("bench.gpu_steps:peer_paths", name == "adelie", arguments, 1))
    best = min(runs, key=lambda name: (runs[name].figures["gap"] > TARGET, runs[name].warm))
    return f"{best} (of {', '.join(names)})", runs[best]


def peer_trees(is_small: bool) -> tuple[Callable, Callable]:
    """The peer of `bench.trees`, on this job's grid."""
    size = SMALL if is_small else FULL
    trees.grid, trees.STAGES = lambda shape: tree_settings(size), [n for n in trees.STAGES if n <= size.trees]
    return trees.peer(size.tree_table, 6)


def fastest_on_trees(is_small: bool) -> tuple[str, Measurement]:
    found = measure("bench.gpu_steps:peer_trees", {"is_small": is_small}, repeats=0)
    return f"xgboost ({found.figures['setup']})", found
