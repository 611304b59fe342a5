"""One 5-fold tuning and its final fit by each peer, at the peer's defaults.

Each runs on all cores. A brief one runs again, and on one core too, and its least time counts. Gaps are filled, and
the table is laid out by columns, before the clock starts.
"""

import subprocess
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.measure import CORES, RSCRIPT

FOLDS = 5
_BRIEF = 1.5  # seconds
Figures = dict[str, float | str]


class Tuning(NamedTuple):
    X: NDArray
    y: NDArray  # classes are numbered from 0
    weight: NDArray
    fold: NDArray
    family: str
    l1_ratio: float

    def save(self, folder: str) -> None:
        np.savez(Path(folder) / "tuning.npz", **self._asdict())

    @classmethod
    def load(cls, folder: str) -> "Tuning":
        with np.load(Path(folder) / "tuning.npz") as saved:
            return cls(**{name: values if values.ndim else values.item() for name, values in saved.items()})

    @property
    def splits(self) -> list[tuple[NDArray, NDArray]]:
        return [(np.flatnonzero(self.fold != k), np.flatnonzero(self.fold == k)) for k in range(FOLDS)]

    def filled(self) -> NDArray:
        X = np.asfortranarray(self.X)
        return np.where(np.isnan(X), np.nanmean(X, axis=0), X) if np.isnan(X).any() else X


def glmnet(folder: str) -> tuple[Callable, Callable]:
    task, file = Tuning.load(folder), Path(folder) / "tuning.bin"
    with file.open("wb") as stream:
        for part in ([*task.X.shape, task.l1_ratio, _BRIEF], task.filled().T, task.y, task.weight, task.fold):
            np.asarray(part, float).tofile(stream)
    command = [RSCRIPT, "--vanilla", str(Path(__file__).with_name("tuning.R")), str(file), task.family, str(CORES)]

    def figures(printed: str) -> Figures:
        seconds, loss, version = printed.split()
        return {"seconds": float(seconds), "loss": float(loss), "version": version}

    return lambda: subprocess.check_output(command, text=True), figures


def adelie(folder: str) -> tuple[Callable, Callable]:
    """Its default grid spans one decade. Where the least loss is at its foot, only a run with another decade counts."""
    import adelie as ad

    task = Tuning.load(folder)
    X, weight, ratio = task.filled(), task.weight / task.weight.sum(), 0.1
    y = np.eye(int(task.y.max()) + 1)[task.y.astype(int)] if task.family == "multinomial" else 1.0 * task.y
    ad.logger.logger.disabled = True

    def tune(threads: int) -> bool:
        Z = X - X.mean(axis=0)
        Z /= np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)).clip(1e-12)
        loss = getattr(ad.glm, task.family)(y, weights=weight)
        settings = {"alpha": task.l1_ratio, "n_threads": threads, "progress_bar": False}
        found = ad.cv_grpnet(Z, loss, min_ratio=ratio, n_folds=FOLDS, seed=0, **settings)
        found.fit(Z, loss, **settings)
        return found.best_idx == len(found.lmdas) - 1

    def call() -> Figures:
        nonlocal ratio
        seconds, is_at_foot = _timed(tune, CORES)
        while is_at_foot and ratio > (0.05 if len(X) < X.shape[1] else 5e-4):  # as far as glmnet's grid goes
            ratio /= 10
            seconds, is_at_foot = _timed(tune, CORES)
        return {"seconds": _least(tune, seconds), "version": metadata.version("adelie")}

    return call, lambda figures: figures


def pybiglasso(folder: str) -> tuple[Callable, Callable]:
    """For two classes, with some l1 and no weights."""
    from pybiglasso import BiglassoClassifierCV

    task = Tuning.load(folder)
    X = task.filled()

    def tune(threads: int) -> None:
        BiglassoClassifierCV(l1_ratio=task.l1_ratio, cv=task.splits, n_jobs=threads).fit(X, task.y)

    def call() -> Figures:
        return {"seconds": _least(tune, _timed(tune, CORES)[0]), "version": metadata.version("pybiglasso")}

    return call, lambda figures: figures


def _timed(tune: Callable[[int], object], threads: int) -> tuple[float, object]:
    start = time.perf_counter()
    result = tune(threads)
    return time.perf_counter() - start, result


def _least(tune: Callable[[int], object], first: float) -> float:
    return min(first, *(_timed(tune, threads)[0] for threads in (1, CORES, 1))) if first < _BRIEF else first
