"""500 random settings of boosted trees, beside a product of 500 like them, each in one 5-fold `tune`.

Both vary the learning rate, the depth, `reg_lambda` and `subsample` over the same ranges, with 100 trees. The random
side's time includes drawing its settings. The two run in turns, and each side's quicker run counts.
"""

import argparse
from collections.abc import Callable

import numpy as np

from bench.measure import COLUMNS, machine, measure, table, verdict
from bench.trees import problem

SIZE, TREES, TARGET, TURNS = 500, 100, 1.3, 2
RATES, DEPTHS, LAMBDAS, SHARES = (0.01, 0.3), [2, 3, 4, 5], (0.1, 10.0), (0.5, 1.0)


def tuning(shape: str, is_random: bool) -> Callable[[], object]:
    """The contender."""
    from scipy import stats

    import jaxlasso as jl

    def points() -> object:
        if is_random:
            scales = {"learning_rate": stats.loguniform(*RATES), "reg_lambda": stats.loguniform(*LAMBDAS)}
            share = stats.uniform(SHARES[0], SHARES[1] - SHARES[0])
            return jl.RandomGrid({**scales, "max_depth": DEPTHS, "subsample": share}, SIZE)
        scales = {"learning_rate": np.geomspace(*RATES, 5), "reg_lambda": np.geomspace(*LAMBDAS, 5)}
        return {**scales, "max_depth": DEPTHS, "subsample": np.linspace(*SHARES, 5)}

    X, y, folds = problem(shape)
    return lambda: jl.tune(jl.BoostedTrees(TREES), X, y, points(), cv=folds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.random_trees", description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=["24x5", "116x21"], help="any ROWSxCOLUMNS")
    rows = []
    for shape in parser.parse_args().shapes:
        cases = [{"shape": shape, "is_random": is_random} for is_random in (False, True)]
        turns = [[measure("bench.random_trees:tuning", case, repeats=1) for case in cases] for _ in range(TURNS)]
        product, random = (min(found, key=lambda each: each.warm) for found in zip(*turns, strict=True))
        ratio = random.warm / product.warm
        rows.append([shape, "product", *product.cells(), ""])
        rows.append([shape, "random", *random.cells(), f"{ratio:.2f}× {verdict(ratio <= TARGET)}"])
    print(machine(), end="\n\n")
    print(table(["table", "settings", *COLUMNS, f"random / product, at most {TARGET}"], rows))


if __name__ == "__main__":
    main()
