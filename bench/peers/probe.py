"""Find each peer's best setting, and estimate its whole job, from one inner path per core."""

import math
import sys
import time
from collections.abc import Callable
from typing import Any

from bench.certificate import TARGET
from bench.measure import CORES
from bench.path_problems import INNER_FITS, POINTS, Problem
from bench.peers.nested import warm_pool, worst_gap
from bench.peers.workers import Pool, Setting, Task

# The fields of a measurement. A probe has no "first" and no "peak".
Record = dict[str, Any]

# Likely winners come first, so that the slow are cut off early.
PEERS = ("lars", "glmnet-default", "glmnet", "sklearn", "celer", "adelie-default", "adelie")

# Where the search for a threshold starts. glmnet's and adelie's are their defaults. scikit-learn and
# celer bound the gap by tol · |y|², which is twice our scale. LARS is exact and has none.
THRESHOLDS = {"lars": 0.0, "glmnet": 1e-7, "adelie": 1e-7, "sklearn": TARGET / 2, "celer": TARGET / 2}
TIGHTEST = 1e-22

CONTENDING = 2.0  # a peer more than this many times slower than the best of its class is not run in full
LONGEST_JOB = 120.0  # seconds; a probe that points past this is stopped
NOISE = 0.2  # seconds that first use of memory, or a garbage collection in R, can add to one probe
ROUNDS = math.ceil(INNER_FITS / CORES)  # inner paths per core in the whole job
REFITS = 1.15  # an estimate's allowance for the refits


def is_loose(name: str) -> bool:
    """Whether the peer is in the class that runs at its defaults, whatever gap that gives."""
    return name.endswith("-default")


def qualifies(name: str, found: Record) -> bool:
    """Whether the peer finished, and as accurately as its class demands."""
    return not found["cut_off"] and (is_loose(name) or found["figures"]["gap"] <= TARGET)


def tighter(peer: str, threshold: float, gap: float) -> float | None:
    """The next threshold to try, whole decades down, or None where there is none.

    glmnet and adelie bound a squared step, so their gap falls with the threshold's square root. The
    step is rounded down, so as not to pass the loosest threshold that is enough.
    """
    power = 2 if peer in ("glmnet", "adelie") else 1
    threshold /= 10 ** max(1, math.floor(power * math.log10(gap / TARGET)))
    return float(f"{threshold:.0e}") if threshold >= TIGHTEST else None


def gram_choices(peer: str, n: int, p: int) -> list[bool]:
    """Whether to use the Gram matrix: always on tall data, never on very wide, else both are probed."""
    if peer == "celer" or p > 1000:
        return [False]
    return [True] if n > 2 * p else [True, False]


def probe(names: list[str], folders: dict[str, str], probes: dict[str, dict[str, Record]]) -> tuple[Callable, Callable]:
    """A contender whose figures are ``probes``, with a record added for each case and name."""

    def call() -> dict[str, dict[str, Record]]:
        for case, folder in folders.items():
            _probe_case(names, folder, probes[case])
            for name in filter(probes[case].get, names):
                found = probes[case][name]
                mark = ">" if found["cut_off"] else "≈"
                print(f"{case}: {name} {mark} {found['warm']:.3g} s", file=sys.stderr)
        return probes

    return call, lambda figures: figures


def _probe_case(names: list[str], folder: str, found: dict[str, Record]) -> None:
    problem = Problem.load(folder)
    pools: dict[str, Pool] = {}
    for name in names:
        peer = name.removesuffix("-default")
        if peer == "lars" and problem.l1_ratio < 1:
            continue  # along an elastic-net path the ridge term changes too, which LARS cannot follow
        for gram in gram_choices(peer, *problem.X.shape):
            setting = Setting(THRESHOLDS[peer], gram)
            if peer not in pools or not pools[peer].workers:
                pools[peer] = warm_pool(peer, problem, folder, setting)
            rivals = [r["warm"] for n, r in found.items() if is_loose(n) == is_loose(name) and qualifies(n, r)]
            limit = min([LONGEST_JOB, *(CONTENDING * warm for warm in rivals)])
            record = _search(name, pools[peer], problem, setting, limit)
            found[name] = min(record, found.get(name, record), key=lambda r: (not qualifies(name, r), r["warm"]))
    for pool in pools.values():
        pool.stop()


def _search(name: str, pool: Pool, problem: Problem, setting: Setting, limit: float) -> Record:
    """Tighten the setting until the peer qualifies, or its whole job would pass ``limit`` seconds."""
    tasks = [Task(fit, POINTS) for fit in range(min(CORES, INNER_FITS))]

    def timed(keep: bool) -> tuple[float, list]:
        start = time.perf_counter()
        folds = pool.map(tasks, setting, keep, limit / ROUNDS + NOISE)
        return time.perf_counter() - start, folds

    try:
        taken, folds = timed(keep=True)
        gap = worst_gap(problem, folds)
        if not is_loose(name) and gap > TARGET and (threshold := tighter(name, setting.threshold, gap)):
            return _search(name, pool, problem, setting._replace(threshold=threshold), limit)
        if taken < 2 * NOISE:
            taken = min(taken, *(timed(keep=False)[0] for _ in range(2)))
    except TimeoutError:
        return {"warm": limit, "cut_off": True, "figures": setting._asdict()}
    return {"warm": ROUNDS * REFITS * taken, "cut_off": False, "figures": {**setting._asdict(), "gap": gap}}
