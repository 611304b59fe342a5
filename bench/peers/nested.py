"""A peer's whole nested CV."""

import importlib
import subprocess
from collections.abc import Callable
from importlib import metadata
from typing import Any

import numpy as np

from bench.certificate import GAPS
from bench.measure import CORES, RSCRIPT
from bench.path_problems import INNER, INNER_FITS, OUTER, POINTS, TUNINGS, Problem
from bench.peers.workers import Fold, Pool, Setting, Task

_MODULES = {"celer": "celer", "adelie": "adelie"}  # the other Python peers stand on scikit-learn


def job(peer: str, folder: str, threshold: float, gram: bool) -> tuple[Callable, Callable]:
    """The contender: 36 inner paths with their losses, then 9 refits down to the chosen alphas."""
    problem, setting = Problem.load(folder), Setting(threshold, gram)
    pool = warm_pool(peer, problem, folder, setting)
    kept: list[Fold] = []

    def call() -> list[Fold]:
        keep = not kept  # only the first call sends its paths back, for the check
        inner = pool.map([Task(fit, POINTS) for fit in range(INNER_FITS)], setting, keep)
        losses = [fold.loss for fold in inner] * problem.test[:INNER_FITS].sum(axis=1, keepdims=True)  # by their rows
        best = np.reshape(losses, (TUNINGS, INNER, POINTS)).sum(axis=1).argmin(axis=1)
        refits = pool.map([Task(INNER_FITS + i, point + 1) for i, point in enumerate(best)], setting, keep)
        if keep:
            kept.extend(inner + refits)
        return refits

    def check(refits: list[Fold]) -> dict[str, Any]:
        pool.stop()
        mse = np.mean([fold.loss[-1] for fold in refits[:OUTER]])
        return {"gap": worst_gap(problem, kept), "mse": mse, "version": _version(peer)}

    return call, check


def warm_pool(peer: str, problem: Problem, folder: str, setting: Setting) -> Pool:
    """A pool whose workers have loaded the peer and used it."""
    if peer != "glmnet":
        importlib.import_module(_MODULES.get(peer, "sklearn.linear_model"))  # once, before the fork
    pool = Pool(peer, problem, folder)
    for _ in range(2):  # R compiles a function on its second call
        pool.map([Task(0, min(2, len(problem.alphas)))] * CORES, setting, keep=False)
    return pool


def worst_gap(problem: Problem, folds: list[Fold]) -> float:
    """The largest duality gap on the kept paths of the problem's first fits."""
    gaps, gaps_of = [], GAPS[problem.family]
    for rows, fold in zip(problem.train, folds, strict=False):
        coef = np.zeros((len(fold.loss), problem.X.shape[1]))
        coef[:, fold.used] = fold.coef.T
        alphas = problem.alphas[: len(coef)]
        gaps.append(gaps_of(problem.X[rows], problem.y[rows], coef, alphas, problem.l1_ratio).max())
    return float(np.max(gaps))


def _version(peer: str) -> str:
    if peer == "glmnet":
        script = 'cat(format(packageVersion("glmnet")))'
        return subprocess.check_output([RSCRIPT, "--default-packages=utils", "-e", script], text=True)
    return metadata.version(_MODULES.get(peer, "scikit-learn"))
