"""Where a tuning's path ends: at the first point where its cross-validated loss has clearly turned upwards.

Whether a point is the end follows from the losses up to it alone. So the end is the same however far each fold had
come when it was found, and what was solved past it is dropped.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jaxlasso.core.data import Lanes
from jaxlasso.engine.paths.sheet import Sheet

# How far the loss must have come from its least value. On spectra it can rise by a standard error, or by 5%, and then
# fall by a third as a weak component enters. `bench/early_ending.py` checks that these margins keep the choice.
_POINTS_PAST, _ERRORS, _RISE = 15, 1.5, 0.1
# No margin is enough where y follows the difference of two nearly equal columns: noise enters first, and the loss
# falls steeply once the pair is in. That needs something left to explain, and too few columns to explain it cheaply.
_MISFIT_LEFT = 0.2  # of the training residuals' mean square at the least loss
_COLUMNS_PER_ROW = 4
# With fewer columns, only classes can end, and on a far greater rise. Once noise has all but separated them, a weaker
# penalty makes every mistake surer, and no column that enters makes up for that.
_RISE_OF_FEW_COLUMNS = 0.5


class Ending(NamedTuple):
    tuning: np.ndarray  # (lanes,)
    folds: np.ndarray  # (tunings, folds): their lanes, padded with repeats
    share: np.ndarray  # (tunings, folds): of the loss; 0 for padding
    rise: np.ndarray  # (tunings,): the share of its least value by which the loss must rise, which may be infinite

    @classmethod
    def of(cls, lanes: Lanes, columns: np.ndarray, has_classes: bool) -> Ending | None:
        """For lanes that may use so many `columns`. None if no tuning can end."""
        if (tunings := lanes.tunings) is None:
            return None
        is_wide = columns >= _COLUMNS_PER_ROW * np.count_nonzero(lanes.train, axis=1)
        rise = np.where(is_wide, _RISE, _RISE_OF_FEW_COLUMNS if has_classes else np.inf)
        if np.isinf(rise[scored := np.flatnonzero(tunings.weight > 0)]).all():
            return None
        tuning = np.unique(tunings.number, return_inverse=True)[1]
        scored = scored[np.argsort(tuning[scored], kind="stable")]
        count = np.bincount(tuning[scored], minlength=tuning.max() + 1)[:, None]
        fold = np.arange(count.max())
        folds = scored[(np.cumsum(count)[:, None] - count + np.minimum(fold, count - 1)).clip(0)]
        weight = tunings.weight[folds] * (fold < count)
        share = weight / weight.sum(axis=1, keepdims=True).clip(np.finfo(float).tiny)
        return cls(tuning, folds, share, rise[folds].max(axis=1))

    @classmethod
    def joined(cls, parts: list[Ending]) -> Ending:
        """For the lanes of several jobs of one shape, one job after another."""
        lanes, tunings = len(parts[0].tuning), len(parts[0].folds)
        moved = [
            own._replace(tuning=own.tuning + k * tunings, folds=own.folds + k * lanes) for k, own in enumerate(parts)
        ]
        return cls(*map(np.concatenate, zip(*moved, strict=True)))

    def is_passed(self, sheet: Sheet, lanes: np.ndarray) -> np.ndarray:
        """Whether each of these lanes has solved its tuning's last point, as far as the sheet shows yet."""
        tunings, own = np.unique(self.tuning[lanes], return_inverse=True)
        return sheet.has(lanes, self._last(sheet, tunings)[own])

    def cut(self, sheet: Sheet) -> None:
        sheet.forget(self._last(sheet, np.arange(len(self.folds)))[self.tuning] + 1)

    def _last(self, sheet: Sheet, tunings: np.ndarray) -> np.ndarray:
        loss, misfit = sheet.curves(self.folds[tunings])
        share = self.share[tunings][:, :, None, None]
        with np.errstate(all="ignore"):  # one fold has no standard error, and so no end
            mean, folds = (share * loss).sum(axis=1), np.count_nonzero(share, axis=1)
            error = np.sqrt((share * (loss - mean[:, None]) ** 2).sum(axis=1) / (folds - 1))
            rise = self.rise[tunings, None, None]
            is_end = np.asarray(_has_turned(mean, error, (share * misfit).sum(axis=1), rise).all(axis=2))
        return np.where(is_end.any(axis=1), is_end.argmax(axis=1), is_end.shape[1] - 1)


def _has_turned(mean: np.ndarray, error: np.ndarray, misfit: np.ndarray, rise: np.ndarray) -> np.ndarray:
    """At each point of (tunings, points, variants). It is false from the first NaN on."""
    least, point = np.minimum.accumulate(mean, axis=1), np.arange(mean.shape[1])[:, None]
    best = np.maximum.accumulate(point * (mean <= least), axis=1)
    margin = np.maximum(_ERRORS * np.take_along_axis(error, best, axis=1), rise * least)
    is_overfitted = misfit <= _MISFIT_LEFT * np.take_along_axis(misfit, best, axis=1)
    return np.asarray((point - best >= _POINTS_PAST) & (mean > least + margin) & is_overfitted)
