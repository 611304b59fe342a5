"""Replicates of the tuning study, solved together: every fold of every replicate is a lane of one launch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.squares import Squares
from jaxlasso.core.metrics import Metric
from jaxlasso.engine import memory
from jaxlasso.engine.padding import aligned_zeros, bucket, compact, pad, positions_of
from jaxlasso.engine.settings import settings
from jaxlasso.engine.threads import in_parallel, thread_count
from jaxlasso.linear import adaptive
from jaxlasso.linear.design import Table
from jaxlasso.models.adaptive import L2S, RATIOS, AdaptiveElasticNet, launch
from jaxlasso.models.screens import SIS
from jaxlasso.selection import rules
from jaxlasso.selection.blocked import Blocked3x2
from jaxlasso.selection.criteria import AIC, BIC, EBIC, HBIC
from jaxlasso.selection.splits import as_weights, shuffled_splits
from jaxlasso.studies.designs import Sample
from jaxlasso.studies.drawn import screen_samples

Row = dict[str, Any]
CRITERIA = {
    "AIC": AIC(),
    "BIC": BIC(),
    **{f"EBIC{gamma:g}": EBIC(gamma) for gamma in (0.25, 0.5, 0.75)},
    **{f"HBIC{gamma:g}": HBIC(gamma) for gamma in (1, 1.25)},
}
# A replicate's lanes: all rows, the eleven folds with their own screening, then with that of all rows.
FOLDS = {"CV5": slice(1, 6), "CV3x2": slice(6, 12), "CV5-once": slice(12, 17), "CV3x2-once": slice(17, 23)}
_ROW_SET = np.r_[0:12, 1:12]
_SCREENING = np.r_[0:12, [0] * 11]
_GROUP_BYTES = 2**26
_LARGEST_GROUP = 100
_JOB_BYTES = 2**23  # of the tables that a thread screens together
_LARGEST_JOB = 4


class _Screened(NamedTuple):
    """What is left of a replicate."""

    columns: np.ndarray  # (columns that any row set keeps, n)
    y: np.ndarray
    kept: np.ndarray  # (row sets, those columns)
    truth: Sample  # on the columns kept from all rows, then the other true ones


class Replicates(NamedTuple):
    """One width of the study. Every replicate has the folds that `tune` makes from `seed`."""

    design: Callable[[np.random.Generator, int], Any]
    screen: Any
    p: int
    seed: int
    device: str

    def rows(self, numbers: Sequence[int]) -> Iterator[Row]:
        n = len(self.sample(numbers[0]).y)
        splits = [(np.arange(n), np.arange(0))]
        splits += [
            *shuffled_splits(5, "CV5", n, None, None, self.seed),
            *Blocked3x2(self.seed).split(range(n)),
        ]
        train, test = (as_weights(list(side), np.ones(n)) for side in zip(*splits, strict=True))
        most = self.screen.sizes(train, self.p).max() if isinstance(self.screen, SIS) else self.p
        columns = len(train) * bucket(most)
        room = int(np.clip(_GROUP_BYTES // (8 * n * columns), 1, _LARGEST_GROUP))
        room = memory.lanes_that_fit(room, 4 * 8 * n * columns)
        # Sized for a full group, so that every width and every count of replicates runs the same program.
        stack = aligned_zeros((room * columns, n))
        together = int(np.clip(_JOB_BYTES // (8 * n * self.p), 1, _LARGEST_JOB))
        threads = memory.lanes_that_fit(thread_count(), 3 * 8 * n * self.p * together)
        size = -(-len(numbers) // -(-len(numbers) // room))
        for start in range(0, len(numbers), size):
            own = numbers[start : start + size]
            with settings(progress=False):
                jobs = [own[at : at + together] for at in range(0, len(own), together)]
                group = list(chain(*in_parallel(lambda job: self._screened(job, train), jobs, threads)))
                found = self._fit(group, stack, train, test)
            yield from self._score(own, group, *found, test.sum(axis=1)[_ROW_SET])

    def sample(self, number: int) -> Sample:
        """Its random stream depends on the seed, p and `number` alone."""
        drawn = self.design(np.random.Generator(np.random.SFC64([self.seed, self.p, number])), self.p)
        if not isinstance(drawn, tuple) or len(drawn) not in (3, 4):
            raise InputError("A design must return X, y, the true slopes and, optionally, X's covariance.")
        sample = Sample(*(np.asarray(part, float) for part in drawn[:3]), *drawn[3:])  # type: ignore[call-arg,arg-type]
        shapes, n = [part.shape for part in sample[:3]], sample.y.size
        if shapes != [(n, self.p), (n,), (self.p,)]:
            raise InputError(f"At p = {self.p}, the design's X, y and slopes have the shapes {shapes}.")
        if not (sample.covariance is None or callable(sample.covariance)) and (
            (shape := np.shape(sample.covariance)) != (self.p, self.p)
        ):
            raise InputError(f"At p = {self.p}, the design's covariance has the shape {shape}.")
        return sample

    def _screened(self, numbers: Sequence[int], train: np.ndarray) -> list[_Screened]:
        samples, screened = [self.sample(number) for number in numbers], []
        if any(len(sample.y) != train.shape[1] for sample in samples):
            raise InputError("The design must give every replicate the same number of rows.")
        for sample, kept in zip(samples, screen_samples(self.screen, samples, train), strict=True):
            used = np.flatnonzero(kept.any(axis=0))
            scored = np.r_[np.flatnonzero(kept[0]), np.flatnonzero(~kept[0] & (sample.coef != 0))]
            truth = Sample(np.empty(0), np.empty(0), sample.coef[scored], sample.covariance_of(scored))
            screened.append(_Screened(sample.X.T[used], sample.y, kept[:, used], truth))
        return screened

    def _fit(self, group: list[_Screened], stack: np.ndarray, train: np.ndarray, test: np.ndarray) -> tuple[Any, Any]:
        """`adaptive.Paths` as (replicates, lanes, points), and the slopes of each replicate's first lane."""
        most, each = max(one.kept.sum(axis=1).max() for one in group), len(_ROW_SET)
        y, columns, filled = pad(np.array([one.y for one in group]), _LARGEST_GROUP, axis=0), [], 0
        for one in group:
            own = positions_of(one.kept, most)[_SCREENING]
            columns.append(np.where(own >= 0, own + filled, -1))
            stack[filled : filled + len(one.columns)] = one.columns
            filled += len(one.columns)
        model, count = AdaptiveElasticNet(), each * len(group)
        shared: Any = (Table(stack, np.zeros(len(stack))), y, model.frame, np.int32(model.max_iter))  # type: ignore[arg-type]
        rows = jax.tree.map(lambda leaf: leaf[np.tile(_ROW_SET, len(group))], (compact(train), compact(test)))
        axes = (np.tile(axis, (count, 1)) for axis in (L2S, [model.gamma] * len(L2S), RATIOS))
        lanes: Any = (np.concatenate(columns), np.arange(count) // each, *rows, *axes)

        def trimmed(out: Any, at: slice) -> Any:
            return out._replace(coef=None, fill=None), out.coef[-at.start % each :: each].copy()

        static = {"metric": Metric(Squares(), "mse"), "keep": True, "missing": False}
        parts = launch(adaptive.Shared(*shared), adaptive.Lane(*lanes), self.device, trimmed, **static)
        out, coef = jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
        out = jax.tree.map(lambda leaf: leaf.reshape(len(group), each, -1), out)
        return out, coef.reshape(len(group), -1, coef.shape[-1])

    def _score(
        self, numbers: Sequence[int], group: list[_Screened], out: Any, coef: Any, test_rows: np.ndarray
    ) -> Iterator[Row]:
        m, p = np.array(len(group[0].y)), np.array(self.p)
        deviance, size = m * out.mean_square[:, 0], out.size[:, 0]
        losses = [criterion(Squares(), deviance, size, m, p) for criterion in CRITERIA.values()]
        losses += [np.average(out.loss[:, folds], axis=1, weights=test_rows[folds]) for folds in FOLDS.values()]
        points, names = rules.least(np.stack(losses, axis=1)), [*CRITERIA, *FOLDS]
        converged = (out.gap <= AdaptiveElasticNet().tol).all(axis=(1, 2))
        for i, (number, (_, _, kept, truth)) in enumerate(zip(numbers, group, strict=True)):
            slopes, count = np.zeros((len(names), len(truth.coef))), kept[0].sum()
            slopes[:, :count] = coef[i, points[i], :count]
            figures = {
                "emse": truth.emse(slopes),
                "true_selections": np.count_nonzero(slopes[:, truth.coef != 0], axis=1),
                "false_selections": np.count_nonzero(slopes[:, truth.coef == 0], axis=1),
                "best_index": points[i],
            }
            by_name = {key: dict(zip(names, values.tolist(), strict=True)) for key, values in figures.items()}
            yield {"p": self.p, "replicate": int(number), **by_name, "converged": bool(converged[i])}
