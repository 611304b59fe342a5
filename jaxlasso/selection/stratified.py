"""Folds that share out each class evenly."""

import numpy as np


def stratified_folds(folds: int, strata: np.ndarray, seed: int) -> np.ndarray:
    """Each row's fold, exactly as in scikit-learn's shuffled `StratifiedKFold`, whose import takes as long as a job.

    The rows are dealt to the folds like cards, class after class in order of appearance. Each class then shuffles the
    folds that it was dealt.
    """
    random, fold, dealt = np.random.RandomState(seed), np.empty(len(strata), int), 0
    _, first_rows = np.unique(strata, return_index=True)
    for label in strata[np.sort(first_rows)]:
        rows = np.flatnonzero(strata == label)
        fold[rows] = random.permutation(np.sort((dealt + np.arange(len(rows))) % folds))
        dealt += len(rows)
    return fold
