"""A warm pool of single-threaded workers, one per core, that hold a problem and fit its folds."""

import multiprocessing
import subprocess
import time
import warnings
from contextlib import nullcontext, suppress
from functools import cache
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from bench.measure import CORES, RSCRIPT
from bench.path_problems import POINTS, Problem
from bench.peers import boosters, models, solvers

_blas = cache(ThreadpoolController)


class Task(NamedTuple):
    """Fit number ``fit`` of the problem, on the first ``points`` alphas."""

    fit: int
    points: int


class Setting(NamedTuple):
    """A peer's stopping threshold, and whether it works on the Gram matrix."""

    threshold: float
    gram: bool
    threads: int = 1  # of its BLAS, which glmnet does not use


class Fold(NamedTuple):
    """Held-out MSE along the path, predictions at its end and, if kept, the path in the data's units."""

    loss: NDArray
    predictions: NDArray
    used: NDArray = np.empty(0, int)
    coef: NDArray = np.empty((0, 0))


def fit_fold(peer: str, problem: Problem, columns: NDArray, task: Task, setting: Setting, keep: bool) -> Fold:
    """Standardise a fold, fit its path and score it. ``columns`` is Xᵀ, contiguous."""
    train, test = np.flatnonzero(problem.train[task.fit]), np.flatnonzero(problem.test[task.fit])
    if hasattr(boosters, peer):
        return _boost_fold(peer, problem, train, test, task)
    Z, y = columns.take(train, axis=1).T, problem.y[train]
    mean = Z.mean(axis=0)
    Z -= mean
    scale = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(y))
    Z *= 1 / scale
    solve = getattr(solvers if hasattr(solvers, peer) else models, peer)
    with _blas().limit(limits=setting.threads) if setting.threads > 1 else nullcontext():
        used, coef = solve(Z, y - y.mean(), problem.alphas[: task.points], problem.l1_ratio, *setting[:2])
    coef = coef / scale[used, None]
    predictions = columns[used].take(test, axis=1).T @ coef + (y.mean() - mean[used] @ coef)
    loss = ((predictions - problem.y[test, None]) ** 2).sum(axis=0) / max(len(test), 1)
    return Fold(loss, predictions[:, -1], used, coef) if keep else Fold(loss, predictions[:, -1])


def _boost_fold(peer: str, problem: Problem, train: NDArray, test: NDArray, task: Task) -> Fold:
    """Trees have no path to follow, so a task that stops short of the grid fits its last point alone."""
    X, y, point = problem.X, problem.y, task.points - 1 if task.points < POINTS else None
    eta = getattr(boosters, peer)(X[train], y[train], X[test], problem.alphas, problem.family, point)
    loss = (eta - y[test]) ** 2 if problem.family == "gaussian" else np.logaddexp(0, (1 - 2 * y[test]) * eta)
    return Fold(loss.sum(axis=1), eta[-1])


class PythonWorker:
    """A forked process, which is safe here because peers load no JAX and start no threads."""

    def __init__(self, peer: str, problem: Problem) -> None:
        self.replies, theirs = multiprocessing.Pipe()
        fork = multiprocessing.get_context("fork")
        self.process = fork.Process(target=self._serve, args=(theirs, peer, problem), daemon=True)
        self.process.start()
        theirs.close()

    def _serve(self, line: Connection, peer: str, problem: Problem) -> None:
        import sklearn

        self.replies.close()
        sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
        warnings.simplefilter("ignore")  # the gap says whether a fit converged
        columns = np.ascontiguousarray(problem.X.T)
        with suppress(EOFError):  # the benchmark has ended
            while True:
                tasks, setting, keep = line.recv()
                line.send([fit_fold(peer, problem, columns, task, setting, keep) for task in tasks])

    def send(self, tasks: list[Task], setting: Setting, keep: bool) -> None:
        self.replies.send((tasks, setting, keep))

    def receive(self) -> list[Fold]:
        return self.replies.recv()


class RWorker:
    """An R session that runs glmnet.R. Starting R and passing it the data are never timed."""

    def __init__(self, file: Path, family: str) -> None:
        command = [RSCRIPT, "--vanilla", str(Path(__file__).with_name("glmnet.R")), str(file), family]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.requests, self.replies = self.process.stdin, self.process.stdout

    def send(self, tasks: list[Task], setting: Setting, keep: bool) -> None:
        numbers = [*setting[:2], keep, *np.ravel(tasks)]
        self.requests.write(" ".join(str(float(number)) for number in numbers).encode() + b"\n")
        self.requests.flush()

    def receive(self) -> list[Fold]:
        """Read a count and as many doubles: for each fold, the lengths of its four parts, then the parts."""
        (count,) = np.frombuffer(self.replies.read(8))
        rest, folds = np.frombuffer(self.replies.read(8 * int(count))), []
        while rest.size:
            loss, predictions, used, coef, rest = np.split(rest[4:], np.cumsum(rest[:4]).astype(int))
            folds.append(Fold(loss, predictions, used.astype(int), coef.reshape(len(loss), len(used)).T))
        return folds


class Pool:
    """The workers of one peer."""

    def __init__(self, peer: str, problem: Problem, folder: str) -> None:
        self.workers: list[RWorker | PythonWorker]
        if peer == "glmnet":
            file = Path(folder) / "problem.bin"
            sizes = [*problem.X.shape, len(problem.train), len(problem.alphas)]
            parts = sizes, problem.alphas, problem.l1_ratio, problem.X.T, problem.y
            np.concatenate([*parts, problem.train, problem.test], axis=None, dtype=float).tofile(file)
            self.workers = [RWorker(file, problem.family) for _ in range(CORES)]
        else:
            self.workers = [PythonWorker(peer, problem) for _ in range(CORES)]

    def map(self, tasks: list[Task], setting: Setting, keep: bool, limit: float = 86400) -> list[Fold]:
        """Deal the tasks out in turn. Past ``limit`` seconds, stop the pool and raise `TimeoutError`."""
        deadline = time.monotonic() + limit
        busy = self.workers[: len(tasks)]
        for turn, worker in enumerate(busy):
            worker.send(tasks[turn :: len(busy)], setting, keep)
        folds: list = [None] * len(tasks)
        for turn, worker in enumerate(busy):
            if not wait([worker.replies.fileno()], max(deadline - time.monotonic(), 0)):
                self.stop()
                raise TimeoutError
            folds[turn :: len(busy)] = worker.receive()
        return folds

    def stop(self) -> None:
        """End the workers."""
        for worker in self.workers:
            worker.process.kill()
        self.workers = []
