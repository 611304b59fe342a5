"""Hastie, Tibshirani and Tibshirani's comparison of the lasso and the relaxed lasso, beside a loop over each peer.

    python -m bench.simulation [--replicates 200] [--peers lars sklearn celer]

Each side is one whole process, timed from its start to its summary. The loop has a forked worker for each core, draws
the same tables, shares each X among the ten ratios, and takes both methods from one path.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np

from bench.measure import CORES, ONE_THREAD, ROOT, environment, machine, seconds, table, verdict

N, P, TRUE, RHO = 100, 1000, 10, 0.35
RATIOS, SHARES = np.geomspace(0.05, 6, 10), np.linspace(0, 1, 10)
LOOP_TOL = 1e-4  # scikit-learn's default, which is far looser than ours
TARGET = 4


def ours(replicates):
    """The mean relative test error at each ratio, for each method."""
    import jaxlasso as jl

    methods = {
        "lasso": jl.Tuned(jl.Lasso(), cv="validation"),
        "relaxed": jl.Tuned(jl.Lasso(), {"relax": SHARES}, cv="validation"),
    }
    design = jl.Design(n=N, rho=RHO, coef=[1] * TRUE)
    with jl.settings(progress=False):
        study = jl.simulate(design, methods, replicates, factors={"p": P, "snr": RATIOS}, device="cpu")
    return study.summary()["relative_test_error"].to_numpy().reshape(-1, 2)


def _rows(*stream):
    """X, its signal and the unscaled noise, as `Design` draws them."""
    from scipy.signal import lfilter

    rng = np.random.Generator(np.random.SFC64([0, P, *stream]))
    columns, scale = rng.standard_normal((P, N)), np.sqrt(1 - RHO**2)
    columns[0] /= scale
    X = lfilter([scale], [1, -RHO], columns, axis=0).T
    return X, X[:, :TRUE].sum(axis=1), rng.standard_normal(N)


def _least_squares(Z, y, coef):
    """On the support of each of these (columns, points). Neighbouring points often share one."""
    from scipy.linalg.lapack import dposv

    gram, products, free = Z.T @ Z, y @ Z, np.zeros_like(coef)
    for point, is_kept in enumerate((coef != 0).T):
        if point and np.array_equal(is_kept, coef[:, point - 1] != 0):
            free[:, point] = free[:, point - 1]
        elif (kept := is_kept.nonzero()[0]).size:
            _, solution, failed = dposv(gram.take(kept, 0).take(kept, 1), products[kept], overwrite_a=True)
            free[kept, point] = coef[kept, point] if failed else solution
    return free


def _replicate(peer, number):
    from bench.peers import solvers

    (X, signal, noise), (held, held_signal, held_noise) = _rows(number), _rows(number, 1)
    mean, sd = X.mean(axis=0), X.std(axis=0)
    Z, held = np.asfortranarray((X - mean) / sd), (held - mean) / sd
    power = (RHO ** np.abs(np.subtract.outer(range(TRUE), range(TRUE)))).sum()
    errors = []
    for variance in power / RATIOS:
        y, held_y = signal + np.sqrt(variance) * noise, held_signal + np.sqrt(variance) * held_noise
        y, held_y = y - y.mean(), held_y - y.mean()
        alphas = np.abs(y @ Z).max() / N * np.geomspace(1, 0.01, 100)
        used, coef = getattr(solvers, peer)(Z.copy("F"), y, alphas, 1.0, LOOP_TOL, False)
        step = _least_squares(Z[:, used], y, coef) - coef
        residual, moved = held_y[:, None] - held[:, used] @ coef, held[:, used] @ step
        by_share = [(residual**2).sum(0), -2 * (residual * moved).sum(0), (moved**2).sum(0)]
        loss = np.vander(SHARES, 3, increasing=True) @ by_share
        for share, point in ((0, loss[0].argmin()), np.unravel_index(loss.argmin(), loss.shape)):
            error = np.zeros(P)
            error[used] = (coef[:, point] + SHARES[share] * step[:, point]) / sd[used]
            error[:TRUE] -= 1
            wrong = error.nonzero()[0]
            errors.append(1 + error[wrong] @ RHO ** np.abs(wrong[:, None] - wrong) @ error[wrong] / variance)
    return errors


def loop(peer, replicates):
    first = _replicate(peer, 0)  # the workers then inherit its imports
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        rest = pool.map(partial(_replicate, peer), range(1, replicates), chunksize=1)
    return np.mean([first, *rest], axis=0).reshape(-1, 2)


def whole_process(side, replicates, env):
    command = [sys.executable, "-W", "ignore", "-m", "bench.simulation", "--side", side, f"--replicates={replicates}"]
    start = time.perf_counter()
    printed = subprocess.check_output(command, cwd=ROOT, env=environment(env))
    return time.perf_counter() - start, np.array(json.loads(printed))


def compare(replicates, peers):
    with tempfile.TemporaryDirectory() as cache:
        names = ("jaxlasso, first run", "jaxlasso, programs cached")
        found = {name: whole_process("ours", replicates, {"JAXLASSO_CACHE": cache}) for name in names}
    found |= {f"loop over {peer}": whole_process(peer, replicates, ONE_THREAD) for peer in peers}
    time_taken, errors = found[names[1]]
    rows = [
        [name, seconds(taken), f"{own[-1, 0]:.3f}", f"{own[-1, 1]:.3f}", f"{np.abs(own - errors).max():.1g}"]
        for name, (taken, own) in found.items()
    ]
    header = [f"10 ratios × {replicates} replicates", "time", "lasso at 6", "relaxed at 6", "largest difference"]
    print(table(header, rows))
    ratio = min(taken for name, (taken, _) in found.items() if name not in names) / time_taken
    print(f"Speed-up over the fastest loop: {ratio:.2f}×; {TARGET}× is {verdict(ratio >= TARGET)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--peers", nargs="+", default=["lars", "celer"], choices=["lars", "sklearn", "celer"])
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side is None:
        print(machine("scikit-learn"), end="\n\n")
        compare(options.replicates, options.peers)
    else:
        means = ours(options.replicates) if options.side == "ours" else loop(options.side, options.replicates)
        print(json.dumps(means.tolist()))
