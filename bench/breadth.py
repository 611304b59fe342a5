"""Every model through every interface, beside a peer, on simulated tables: `python -m bench.breadth`.

One process runs all interfaces of a model, in the table's order, on the model's default grid. A first call therefore
reuses what an earlier row compiled, and peak memory is that of the process and its workers up to the row.
"""

import argparse
import contextlib
import io
import json
import math
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from bench.breadth_cases import ALPHA, CASES, awkward_files, simulate, write_csv
from bench.measure import ONE_THREAD, ROOT, machine, measure, memory, peak_memory, seconds, table

SIZES = ("small", "large")
VERBS = ("fit_grid", "tune", "nested_cv", "cv --out")
RESULTS = ROOT / "bench" / "results" / "breadth.json"
PEER_NAMES = {
    "lars": "LARS",
    "sklearn": "scikit-learn",
    "lasso_xgboost": "scikit-learn, xgboost",
    **dict.fromkeys(("ridge", "subgradient"), "NumPy"),
    **dict.fromkeys(("scad", "mcp"), "skglm"),
    **dict.fromkeys(("adaptive", "isis"), "scikit-learn"),
}


def command(*arguments):
    from jaxlasso.cli.app import app

    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        app([str(argument) for argument in arguments], standalone_mode=False)


def calls(name, size, folder):
    import jaxlasso as jl

    case, (kind, _, screen) = CASES[name], name.partition(", ")
    model = getattr(jl, kind)(**({"screen": getattr(jl, screen)()} if screen else {}))
    if "alpha" in model.get_params():
        model.set_params(alpha=case.alpha)
    X, y = simulate(*case.shape(size), case.family)
    options = [write_csv(folder, X, y), "--target", "y", *case.options.split(), "--out", folder / "out", "--overwrite"]
    return {
        "fit": lambda: model.fit(X, y),
        "predict": lambda: model.predict(X),
        "fit_grid": lambda: jl.fit_grid(model, X, y),
        "tune": lambda: jl.tune(model, X, y).model,
        "nested_cv": lambda: jl.nested_cv(model, X, y).pooled,
        "save and load": lambda: (jl.save(model, folder / "model"), jl.load(folder / "model")),
        "cv --out": lambda: command("cv", *options),
    }


def awkward(folder):
    from sklearn.model_selection import LeaveOneOut

    import jaxlasso as jl
    from jaxlasso.io.dataset import read_dataset
    from jaxlasso.io.options import Roles

    (X, y), wide = simulate(90, 300), simulate(150, 1500)
    tables = [simulate(100 + k, 200 + k, seed=k) for k in range(20)]
    files = awkward_files(folder)
    return {
        "leave-one-out": lambda: jl.tune(jl.Lasso(), X, y, cv=LeaveOneOut()).model,
        "20 tables of similar size": lambda: [jl.tune(jl.Lasso(), *each).model for each in tables],
        "a dense solution": lambda: jl.ElasticNet(ALPHA, l1_ratio=0.01).fit(*wide),
        **{name: partial(read_dataset, file, Roles("y")) for name, file in files.items()},
    }


def timed(call, once_past=math.inf):
    """First and warm seconds, and peak memory. A call that takes over `once_past` seconds is not repeated."""
    times = []
    while not times or (sum(times[1:]) < 0.25 and times[0] < once_past):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times[0], statistics.median(times[1:] or times), peak_memory()


def contender(side, name, size):
    def time_all():
        with tempfile.TemporaryDirectory() as folder:
            if side == "ours":
                own = awkward(Path(folder)) if name == "awkward" else calls(name, size, Path(folder))
                return {interface: timed(call) for interface, call in own.items()}
            from bench import breadth_peers as peers

            theirs = peers.awkward(folder) if name == "awkward" else peers.calls(name, size, folder)
            # The verbs' workers are warm already. A call in this process may still have to compile or start some.
            once = {interface: 1 if interface in VERBS else math.inf for interface in theirs}
            return {interface: (*timed(call, once[interface]), peer) for interface, (peer, call) in theirs.items()}

    return time_all, lambda found: found


def rows(found, name, size):
    for interface, (first, warm, peak) in found[f"ours {name} {size}"].items():
        _, theirs, their_peak, peer = found[f"peer {name} {size}"][interface]
        ratio = f"{theirs / warm:.2f}×" if theirs >= warm else f"**{theirs / warm:.2f}×**"
        ours = [seconds(first), seconds(warm), memory(peak)]
        yield [name, size, interface, *ours, PEER_NAMES.get(peer, peer), seconds(theirs), memory(their_peak), ratio]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*CASES, "awkward"], default=[*CASES, "awkward"])
    parser.add_argument("--sides", nargs="*", choices=["ours", "peer"], default=["ours", "peer"], help="to run again")
    options = parser.parse_args()
    found = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    RESULTS.parent.mkdir(exist_ok=True)
    cases = [(name, size) for name in options.only for size in ([""] if name == "awkward" else SIZES)]
    for name, size in cases:
        for side in ("ours", "peer"):
            if side in options.sides or f"{side} {name} {size}" not in found:
                with tempfile.TemporaryDirectory() as cache:
                    env = {"JAXLASSO_CACHE": cache} if side == "ours" else ONE_THREAD
                    arguments = {"side": side, "name": name, "size": size}
                    figures = measure("bench.breadth:contender", arguments, repeats=0, env=env).figures
                found[f"{side} {name} {size}"] = figures
                RESULTS.write_text(json.dumps(found))
    header = [
        "model",
        "input",
        "interface",
        "first call",
        "warm",
        "peak memory",
        "peer",
        "warm",
        "peak memory",
        "ratio",
    ]
    print(machine("scikit-learn", "skglm"), end="\n\n")
    print(table(header, [row for case in cases for row in rows(found, *case)]))


if __name__ == "__main__":
    main()
