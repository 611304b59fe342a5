"""What an expert would do for each interface without jaxlasso.

The verbs run their folds on a warm single-threaded worker for each core, standardise inside each fold, and refit only
down to the chosen point. Elastic-net peers run at the loosest threshold that reaches a gap of 1e-6.
"""

import atexit
import pickle
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from bench.breadth_cases import ALPHA, CASES, FOLDS, awkward_files, problem, simulate, write_csv
from bench.certificate import TARGET
from bench.measure import CORES
from bench.path_problems import INNER, INNER_FITS, POINTS, TUNINGS, Problem, path_alphas
from bench.peers.nested import warm_pool, worst_gap
from bench.peers.probe import THRESHOLDS, tighter
from bench.peers.workers import Setting, Task, fit_fold

ALL_ROWS = INNER_FITS + TUNINGS - 1
PLOTS = 7  # in a linear model's report
TOL = {"tol": TARGET / 2, "max_iter": 10**6}  # scikit-learn's gap is relative to twice the null objective


def accurate(peer, task, folder, fit=ALL_ROWS):
    """A warm pool, a setting that is accurate enough, and the seconds that one whole path then takes."""
    setting = Setting(THRESHOLDS.get(peer, 0.0), peer in THRESHOLDS and len(task.X) > 2 * task.X.shape[1])
    pool = warm_pool(peer, task, folder, setting)
    while True:
        start = time.perf_counter()
        folds = pool.map([Task(fit, len(task.alphas))], setting, keep=True)
        taken = time.perf_counter() - start
        gap = worst_gap(replace(task, train=task.train[fit:]), folds) if peer in THRESHOLDS else 0
        if gap <= TARGET or not (threshold := tighter(peer, setting.threshold, gap)):
            return pool, setting, taken
        setting = setting._replace(threshold=threshold)


def fastest(peers, task, folder, fit=ALL_ROWS):
    """The name of the peer that solves one path soonest, and a function that maps tasks over its pool."""
    found = {peer: accurate(peer, task, folder, fit) for peer in peers}
    best = min(found, key=lambda peer: found[peer][2])
    for peer in set(found) - {best}:
        found[peer][0].stop()
    pool, setting, _ = found[best]
    atexit.register(pool.stop)
    lone = setting._replace(threads=CORES)
    return best, lambda tasks, keep=False: pool.map(tasks, lone if len(tasks) == 1 else setting, keep)


def tuned(run, folds, refits):
    """Score the fits in `folds` (tunings, folds), and fit each of `refits` at its tuning's best point."""
    inner = run([Task(fit, POINTS) for fit in np.ravel(folds)])
    best = np.reshape([fold.loss for fold in inner], (*np.shape(folds), -1)).mean(axis=1).argmin(axis=1)
    return run([Task(fit, point + 1) for fit, point in zip(refits, best, strict=True)], True)


def estimator(name, case, X):
    """The estimator that fits one point, where a library has one. Ridge stands in for the others' predictions."""
    from sklearn import linear_model
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    if "Boost" in name:
        from xgboost import XGBClassifier, XGBRegressor

        shallow = {"max_depth": 3, "learning_rate": 0.05} if "Lasso" in name else {}
        kind = XGBClassifier if case.family == "binomial" else XGBRegressor
        return kind(tree_method="exact", n_jobs=CORES, **shallow), "Lasso" not in name
    if name in ("Lasso", "ElasticNet"):
        model = linear_model.ElasticNet(ALPHA, l1_ratio=case.l1_ratio, copy_X=False, **TOL)
    else:
        model = linear_model.Ridge(ALPHA * len(X), copy_X=False)
    return make_pipeline(StandardScaler(), model), name in ("Lasso", "ElasticNet", "Ridge")


def calls(name, size, folder):
    """For each interface, the peer's name and its call."""
    import pandas as pd

    warnings.simplefilter("ignore")
    case, folder = CASES[name], Path(folder)
    task = problem(case, size)
    X, y, file = task.X, task.y, write_csv(folder, task.X, task.y)
    peer, run = fastest(case.peers, task, folder)
    single = replace(task, alphas=np.array([case.alpha]))
    if peer == "glmnet" and case.family != "gaussian":
        run_one = fastest([peer], single, folder)[1]
    else:  # in this process, since a worker's reply would cost as much as the fit
        columns, setting = np.ascontiguousarray(X.T), Setting(0.0, False, CORES)
        run_one = lambda tasks, keep: fit_fold(peer, single, columns, tasks[0], setting, keep)  # noqa: E731
    model, is_own = estimator(name, case, X)
    library = "xgboost" if "Boost" in name else "sklearn"
    model.fit(X, y)

    def nested():
        return tuned(run, np.arange(INNER_FITS).reshape(TUNINGS, INNER), range(INNER_FITS, ALL_ROWS + 1))

    def save_and_load():
        (folder / "model").write_bytes(pickle.dumps(model))
        return pickle.loads((folder / "model").read_bytes())

    def with_report():
        from matplotlib.figure import Figure

        pd.read_csv(file)
        predictions = np.concatenate([fold.predictions for fold in nested()])
        pd.DataFrame({"y": y, "prediction": predictions}).to_csv(folder / "predictions.csv")
        save_and_load()
        for number in range(PLOTS):
            axes = Figure(layout="constrained").add_subplot(xlabel="observed", ylabel="predicted")
            axes.scatter(y, predictions)
            axes.figure.savefig(folder / f"{number}.svg")

    # LassoBoost's default point, 100 trees, is the seventh of its grid.
    fit = (
        (library, ThreadpoolController().wrap(limits=CORES)(lambda: model.fit(X, y)))
        if is_own
        else (peer, lambda: run_one([Task(ALL_ROWS, 1 + 6 * ("Boost" in name))], True))
    )
    return {
        "fit": fit,
        "predict": (library, lambda: model.predict(X)),
        "fit_grid": (peer, lambda: run([Task(ALL_ROWS, POINTS)], True)),
        "tune": (peer, lambda: tuned(run, [range(ALL_ROWS + 1, ALL_ROWS + 1 + FOLDS)], [ALL_ROWS])),
        "nested_cv": (peer, nested),
        "save and load": ("pickle", save_and_load),
        "cv --out": (peer, with_report),
    }


def awkward(folder):
    import pandas as pd
    from sklearn.linear_model import ElasticNet, LassoLarsCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    warnings.simplefilter("ignore")
    (X, y), wide = simulate(90, 300), simulate(150, 1500)
    left_out = np.eye(len(y) + 1, len(y), dtype=bool)
    task = Problem(X, y, path_alphas(X, y, 1.0), 1.0, ~left_out, left_out)
    peer, run = fastest(["lars", "sklearn"], task, folder, len(y))
    tables = [simulate(100 + k, 200 + k, seed=k) for k in range(20)]
    long_rows, many_rows = awkward_files(folder).items()

    def scaled(model):
        return make_pipeline(StandardScaler(), model)

    def each_table():
        from joblib import Parallel, delayed

        return Parallel(CORES)(delayed(scaled(LassoLarsCV(precompute=False)).fit)(*table) for table in tables)

    return {
        "leave-one-out": (peer, lambda: tuned(run, [range(len(y))], [len(y)])),
        "20 tables of similar size": ("lars", each_table),
        "a dense solution": ("sklearn", lambda: scaled(ElasticNet(ALPHA, l1_ratio=0.01, **TOL)).fit(*wide)),
        long_rows[0]: ("NumPy", lambda: np.loadtxt(long_rows[1], delimiter=",", skiprows=1)),  # ten times pandas here
        many_rows[0]: ("pandas", lambda: pd.read_csv(many_rows[1])),
    }
