"""The tuning study, and nested CV of the screened adaptive elastic net, beside a plain scikit-learn loop.

    python -m bench.tuning [--replicates 200] [--loop-replicates N]

The loop gets a worker process for each core, Gram matrices, no input checks and scikit-learn's default
tolerance, which is far looser than ours. Both sides draw the same tables, and the drawing is timed.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from bench.measure import COLUMNS, CORES, ONE_THREAD, machine, measure, seconds, table, verdict

WIDTHS = (200, 400, 1000, 2000, 5000)
LOOP_TOL = 1e-4
TARGET = 8


def _sample(p, number):
    from jaxlasso import Design

    return Design()(np.random.Generator(np.random.SFC64([0, p, number])), p)


def _folds(count, rows):
    from sklearn.model_selection import KFold

    return list(KFold(count, shuffle=True, random_state=0).split(np.arange(rows)))


def _pool():
    return ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), initializer=_skip_checks)


def _skip_checks():
    import sklearn

    sklearn.set_config(assume_finite=True, skip_parameter_validation=True)


def _replicate(schemes, job):
    from bench import tuning_loop

    sample = _sample(*job)
    screen = partial(tuning_loop.isis, tol=LOOP_TOL)
    kept, coef, chosen = tuning_loop.selectors(sample.X, sample.y, schemes, screen, LOOP_TOL)
    slopes = np.zeros((len(chosen), len(sample.coef)))
    slopes[:, kept] = coef[list(chosen.values())]
    return dict(zip(chosen, sample.emse(slopes).tolist(), strict=True))


def loop_study(replicates):
    from jaxlasso import Blocked3x2

    schemes = {"CV5": _folds(5, 200), "CV3x2": list(Blocked3x2().split(range(200)))}
    jobs, pool = [(p, number) for p in WIDTHS for number in range(replicates)], _pool()
    list(pool.map(partial(_replicate, schemes), jobs[: 2 * CORES]))  # starting the workers is not timed
    return lambda: list(pool.map(partial(_replicate, schemes), jobs, chunksize=2)), lambda rows: {"emse": rows}


def our_study(replicates, compared):
    from jaxlasso import tuning_study

    def check(study):
        return {"emse": [row["emse"] for row in study.rows if row["replicate"] < compared]}

    return lambda: tuning_study(WIDTHS, replicates), check


_table = None


def _outer_fold(screen, split):
    """The test error of one outer fold; with no test rows, the final tuning."""
    from bench import tuning_loop as loop

    global _table
    _table = _table or _sample(WIDTHS[-1], 0)
    (train, test), select = split, getattr(loop, screen.lower())
    select = partial(select, tol=LOOP_TOL) if screen == "ISIS" else select
    X, y = _table.X[train], _table.y[train]
    best = loop.cv_loss(X, y, _folds(4, len(y)), select, LOOP_TOL).mean(axis=0).argmin()
    kept = select(X, y)
    coef, intercept = loop.adaptive(X[:, kept], y, LOOP_TOL)
    return ((_table.y[test] - _table.X[np.ix_(test, kept)] @ coef[best] - intercept[best]) ** 2).sum()


def loop_nested(screen):
    splits, pool = [*_folds(8, 200), (np.arange(200), np.arange(0))], _pool()
    return lambda: sum(pool.map(partial(_outer_fold, screen), splits)) / 200, lambda mse: {"mse": mse}


def our_nested(screen):
    import jaxlasso as jl

    sample, model = _sample(WIDTHS[-1], 0), jl.AdaptiveElasticNet(screen=getattr(jl, screen)())
    X = np.ascontiguousarray(sample.X)
    return lambda: jl.nested_cv(model, X, sample.y).pooled["mse"], lambda mse: {"mse": mse}


def study_table(replicates, loop_replicates):
    arguments = {"replicates": replicates, "compared": loop_replicates}
    ours = measure("bench.tuning:our_study", arguments, repeats=1)
    loop = measure("bench.tuning:loop_study", {"replicates": loop_replicates}, repeats=0, env=ONE_THREAD)
    scaled = loop.warm * replicates / loop_replicates
    pairs = zip(ours.figures["emse"], loop.figures["emse"], strict=True)
    ratios = np.array([[other[name] / one[name] for name in one] for one, other in pairs])
    note = f" ({seconds(loop.warm)} for {loop_replicates} replicates, scaled)" * (loop_replicates < replicates)
    rows = [["jaxlasso", *ours.cells()], ["scikit-learn loop", "", seconds(scaled) + note, loop.cells()[-1]]]
    print(table([f"{len(WIDTHS)} widths × {replicates} replicates", *COLUMNS], rows))
    print(
        f"Speed-up: {scaled / ours.warm:.1f}× warm, {scaled / ours.first:.1f}× on the first call; "
        f"{TARGET}× warm is {verdict(scaled / ours.warm >= TARGET)}, and 2 GiB is {verdict(ours.peak < 2**31)}. "
        f"The two EMSEs agree to 1% in {np.mean(np.abs(ratios - 1) < 0.01):.1%} of the choices.\n"
    )


def nested_table():
    rows = []
    for screen in ("SIS", "ISIS"):
        ours = measure("bench.tuning:our_nested", {"screen": screen})
        loop = measure("bench.tuning:loop_nested", {"screen": screen}, repeats=2, env=ONE_THREAD)
        errors = f"{ours.figures['mse']:.3f}, {loop.figures['mse']:.3f}"
        rows.append([screen, *ours.cells(), seconds(loop.warm), f"{loop.warm / ours.warm:.1f}×", errors])
    print(table(["8 × 4 nested CV, 200 × 5000", *COLUMNS, "loop, warm", "speed-up", "MSE: ours, loop"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--loop-replicates", type=int, help="time the loop on fewer, and scale its time")
    options = parser.parse_args()
    print(machine("scikit-learn"), end="\n\n")
    study_table(options.replicates, min(options.loop_replicates or options.replicates, options.replicates))
    nested_table()
