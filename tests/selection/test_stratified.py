import numpy as np
import pytest
from sklearn.model_selection import StratifiedKFold

from jaxlasso.selection.splits import shuffled_splits


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("folds", [2, 4, 7])
def test_stratified_folds_are_scikit_learns(folds):
    for seed in range(30):
        random = np.random.default_rng(seed)
        strata = random.choice([5, 0, 3, 1], random.integers(40, 90), p=[0.5, 0.3, 0.17, 0.03])
        theirs = StratifiedKFold(folds, shuffle=True, random_state=seed).split(strata, strata)
        np.testing.assert_equal(shuffled_splits(folds, "cv", len(strata), strata, None, seed), list(theirs))
