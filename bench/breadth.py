"""Every model through every interface, on inputs that nothing was tuned to: `python -m bench.breadth`.

One process runs all interfaces of a model, in the table's order. A first call therefore reuses what an earlier row
compiled, and peak memory is that of the process up to the row.
"""

import argparse
import contextlib
import io
import tempfile
import time
from pathlib import Path

import numpy as np

from bench.measure import machine, measure, memory, peak_memory, seconds, table

SIZES = {"small": (61, 13), "large": (330, 1500)}
TREE_SIZES = {"small": (61, 13), "large": (330, 40)}
TREE_GRID = {"max_depth": [2, 4]}
MODELS = ["Lasso", "ElasticNet", "Ridge", "SubgradientLasso", "SCAD", "MCP", "AdaptiveElasticNet"]
MODELS += ["LogisticNet", "PoissonNet", "BoostedTrees", "LassoBoost"]
ALPHA = 0.1
AWKWARD = ("leave-one-out", "20 tables of similar size", "a dense solution", "a 20,000-column CSV")


def simulate(n, p, outcome="number", seed=0):
    """Skewed columns that share five factors, of which ten matter."""
    rng = np.random.default_rng(seed)
    X = rng.gamma(4, size=(n, p)) + rng.standard_normal((n, 5)) @ rng.standard_normal((5, p)) / 2
    signal = X[:, :10] @ rng.choice([-1, 1], 10)
    signal = (signal - signal.mean()) / signal.std()
    if outcome == "class":
        return X, (2 * signal + rng.logistic(size=n) > 0).astype(int)
    return X, rng.poisson(np.exp(1 + signal / 2)) if outcome == "count" else 2 * signal + rng.standard_normal(n)


def command(*arguments):
    from jaxlasso.cli.app import app

    with contextlib.redirect_stdout(io.StringIO()):
        app([str(argument) for argument in arguments], standalone_mode=False)


def write_csv(folder, X, y):
    header = ",".join(["y", *(f"x{j}" for j in range(X.shape[1]))])
    np.savetxt(folder / "table.csv", np.c_[y, X], "%.6g", ",", header=header, comments="")
    return folder / "table.csv"


def ours(name, size, folder):
    import jaxlasso as jl
    from jaxlasso.io.recipe import MODELS as NAMED

    model, is_trees = getattr(jl, name)(), name == "BoostedTrees"
    if "alpha" in model.get_params():
        model.set_params(alpha=ALPHA)
    X, y = simulate(*(TREE_SIZES if "Boost" in name else SIZES)[size], model.outcome)
    grid, file = TREE_GRID if is_trees else None, write_csv(folder, X, y)
    options = ["--model", next(key for key, classes in NAMED.items() if name in classes)]
    options += ["--family", "poisson"] * (name == "PoissonNet")
    options += ["--grid", "max_depth=2,4"] * is_trees
    return {
        "fit": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "fit_grid": lambda: jl.fit_grid(model, X, y, grid),
        "tune": lambda: jl.tune(model, X, y, grid).model,
        "nested_cv": lambda: jl.nested_cv(model, X, y, grid).pooled,
        "save and load": lambda: (jl.save(model, folder / "model"), jl.load(folder / "model")),
        "cv with its report": lambda: command(
            "cv", file, "--target", "y", *options, "--out", folder / "out", "--overwrite"
        ),
    }


def peer(name, size, folder):
    from bench import breadth_peers

    X, y = simulate(*(TREE_SIZES if "Boost" in name else SIZES)[size])
    if name == "BoostedTrees":
        return breadth_peers.boosting(X, y, TREE_GRID)
    if name == "Ridge":
        return breadth_peers.ridge(X, y, ALPHA)
    return breadth_peers.elastic_net(X, y, ALPHA, 1.0 if name == "Lasso" else 0.5)


def awkward(side, folder):
    import pandas as pd
    from sklearn.model_selection import LeaveOneOut

    import jaxlasso as jl
    from bench.breadth_peers import TOL, _scaled, folds, linear_model
    from jaxlasso.io.dataset import read_dataset
    from jaxlasso.io.options import FileOptions, Roles

    (X, y), wide = simulate(90, 300), simulate(150, 1500)
    tables = [simulate(100 + k, 200 + k, seed=k) for k in range(20)]
    file = write_csv(folder, *simulate(100, 20_000))
    if side == "ours":
        calls = (
            lambda: jl.tune(jl.Lasso(), X, y, cv=LeaveOneOut()),
            lambda: [jl.tune(jl.Lasso(), *each) for each in tables],
            lambda: jl.ElasticNet(ALPHA, l1_ratio=0.01).fit(*wide),
            lambda: read_dataset(file, Roles("y"), FileOptions()),
        )
    else:

        def tuned(cv):
            return _scaled(linear_model.LassoCV(cv=cv, eps=1e-2, n_jobs=2, **TOL))

        calls = (
            lambda: tuned(LeaveOneOut()).fit(X, y),
            lambda: [tuned(folds(5)).fit(*each) for each in tables],
            lambda: _scaled(linear_model.ElasticNet(ALPHA, l1_ratio=0.01, **TOL)).fit(*wide),
            lambda: pd.read_csv(file),
        )
    return dict(zip(AWKWARD, calls, strict=True))


def contender(side, name, size):
    def time_all():
        found = {}
        with tempfile.TemporaryDirectory() as folder:
            calls = awkward(side, Path(folder)) if name == "awkward" else globals()[side](name, size, Path(folder))
            for interface, call in calls.items():
                times = []
                while len(times) < 2 - (side == "peer" and sum(times) > 5) or (sum(times[1:]) < 0.2 and times[0] < 1):
                    start = time.perf_counter()
                    call()
                    times.append(time.perf_counter() - start)
                found[interface] = (times[0], np.median(times[1:] or times), peak_memory())
        return found

    return time_all, lambda found: found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*MODELS, "awkward"], default=[*MODELS, "awkward"])
    rows = []
    for name in parser.parse_args().only:
        for size in [""] if name == "awkward" else SIZES:

            def run(side, name=name, size=size, cache=None):
                arguments = {"side": side, "name": name, "size": size}
                return measure("bench.breadth:contender", arguments, repeats=0, env={"XDG_CACHE_HOME": cache}).figures

            with tempfile.TemporaryDirectory() as cache:
                has_peer = name in ("Lasso", "ElasticNet", "Ridge", "BoostedTrees", "awkward")
                own, theirs = run("ours", cache=cache), run("peer", cache=cache) if has_peer else {}
            for interface, (first, warm, peak) in own.items():
                other = (
                    [seconds(theirs[interface][1]), f"{theirs[interface][1] / warm:.2f}×"]
                    if interface in theirs
                    else ["", ""]
                )
                rows.append([name, size, interface, seconds(first), seconds(warm), memory(peak), *other])
    print(machine("scikit-learn"), end="\n\n")
    print(
        table(
            ["model", "input", "interface", "first call", "warm", "peak memory", "peer, warm", "peer / ours"],
            rows,
        )
    )


if __name__ == "__main__":
    main()
