"""The scores of predictions that come from several folds' models."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxlasso.core.losses.base import Loss
from jaxlasso.core.metrics import auc, class_evidence
from jaxlasso.selection import balance
from jaxlasso.selection.display import by_column
from jaxlasso.selection.splits import Split

_DECIMALS = 10  # of log-odds: two folds' fits of the same intercept differ past these


@dataclass(frozen=True)
class OutOfFold:
    """Each split's linear predictor on its test rows. `y` and `weight` are of the whole table.

    Repeats are pooled rather than averaged first, which would score an ensemble that nobody gets.
    """

    loss: Loss
    y: np.ndarray
    weight: np.ndarray
    splits: list[Split]
    etas: list[np.ndarray]

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each prediction."""
        return np.concatenate([test for _, test in self.splits])

    @cached_property
    def eta(self) -> np.ndarray:
        return np.concatenate(self.etas)

    def pooled(self) -> dict[str, float]:
        y, weight = self.y[self.rows], self.weight[self.rows]
        return {
            name: self._auc() if name == "auc" else float(score(y, self.eta, weight))
            for name, score in self.loss.scores.items()
        }

    def by_fold(self) -> dict[str, np.ndarray]:
        folds = [
            {name: float(score(self.y[test], eta, self.weight[test])) for name, score in self.loss.scores.items()}
            for (_, test), eta in zip(self.splits, self.etas, strict=True)
        ]
        scores = {name: np.array(values) for name, values in by_column(folds).items()}
        if "balanced_accuracy" in scores:
            scores["balanced_accuracy"][balance.lacks_a_class(self.splits, self.y, self.weight)] = np.nan
        return scores

    @cached_property
    def _rank_sets(self) -> list[np.ndarray]:
        """The sets of predictions, with weight, that can be ranked against each other.

        Those of one fold can. Across folds the intercepts would decide, and they move against the held-out rows,
        unless all training sets have the same class counts. That is relied on only where no fold has two classes.
        """
        ends = np.cumsum([len(test) for _, test in self.splits])
        sets = np.split(np.arange(len(self.rows)), ends[:-1])
        given = self.splits, self.y, self.weight
        if balance.one_class_each(*given) and balance.same_counts(*given):
            sets = [np.arange(len(self.rows))]
        return [own[self.weight[self.rows[own]] > 0] for own in sets]

    def _evidence(self, number: int) -> np.ndarray:
        """What ranks each prediction for this class against the rest."""
        evidence = class_evidence(self.eta, number)
        is_across_folds = len(self._rank_sets) < len(self.splits)
        return np.asarray(evidence.round(_DECIMALS) if is_across_folds else evidence)

    def _pairs(self, number: int) -> list[tuple[np.ndarray, float]]:
        """The rank sets that hold both this class and another, each with its weight of such pairs."""
        member, weight = self.y[self.rows] == number, self.weight[self.rows]
        counts = [(weight[own] @ member[own]) * (weight[own] @ ~member[own]) for own in self._rank_sets]
        return [(own, float(count)) for own, count in zip(self._rank_sets, counts, strict=True) if count]

    def class_auc(self, number: int) -> float:
        """The share of those pairs that are in the right order, a tie counting half."""
        if not (pairs := self._pairs(number)):
            return np.nan
        member, evidence, weight = 1.0 * (self.y[self.rows] == number), self._evidence(number), self.weight[self.rows]
        each = [auc(member[own], evidence[own], weight[own]) for own, _ in pairs]
        return float(np.average(each, weights=[count for _, count in pairs]))

    def roc(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        """False and true positive rates: the rank sets' curves, averaged across the diagonal by their pairs.

        The area under that average is the average area, which is `class_auc`.
        """
        from sklearn.metrics import roc_curve

        member, evidence, weight = self.y[self.rows] == number, self._evidence(number), self.weight[self.rows]
        sets, counts = zip(*self._pairs(number), strict=True)
        curves = [roc_curve(member[own], evidence[own], sample_weight=weight[own])[:2] for own in sets]
        along = np.unique(np.concatenate([false + true for false, true in curves]))
        mean_true = np.average([np.interp(along, false + true, true) for false, true in curves], 0, counts)
        return along - mean_true, mean_true

    def ranks(self, number: int) -> np.ndarray:
        """For each prediction with weight, the share of its rank set that lies below it, a tie counting half."""
        evidence, ranks = self._evidence(number), np.zeros(len(self.rows))
        for own in self._rank_sets:
            ordered = np.sort(evidence[own])
            below, up_to = ordered.searchsorted(evidence[own]), ordered.searchsorted(evidence[own], "right")
            ranks[own] = (below + up_to) / max(2 * len(own), 1)
        return np.asarray(ranks[self.weight[self.rows] > 0])

    def _auc(self) -> float:
        each = np.array([self.class_auc(k) for k in ([1] if self.eta.ndim == 1 else range(self.eta.shape[1]))])
        return np.nan if np.isnan(each).all() else float(np.nanmean(each))
