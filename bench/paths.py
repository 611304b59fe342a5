"""8 × 4 nested CV of elastic-net paths on 100 alphas: jaxlasso beside its peers.

Each peer is first probed on one inner fold per core, which finds the loosest threshold that reaches a
duality gap of 1e-6. Those within twice the best probe then run the whole job; the rest are shown as
estimates (≈) or bounds (>). glmnet and adelie also run at their defaults. LARS solves only the lasso.

A peer's peak memory is the sum over its driver and its workers, so shared pages count more than once.
Results are appended to a file, and the tables show the latest of each, so the benchmark can run in pieces.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bench.certificate import duality_gaps
from bench.measure import ONE_THREAD, ROOT, machine, measure
from bench.path_problems import CASES, INNER, OUTER, Problem, problem
from bench.path_tables import report
from bench.peers.probe import CONTENDING, PEERS, Record, is_loose, qualifies, tighter

ADELIE = ROOT / ".venv-adelie" / "bin" / "python"

# Each worker has one core. A roomy heap spares R garbage collections, and keeping freed memory spares
# page faults; on wide data the two make glmnet up to 1.7 times as fast, at the price of a higher peak.
PEER_ENV = ONE_THREAD | {
    "R_VSIZE": "300M",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}


def jaxlasso(folder: str, device: str | None, certify: bool = True) -> tuple[Callable, Callable]:
    """The contender: one public call. Its gap is that of ``fit_grid`` on the same row sets."""
    import jaxlasso as jl

    task = Problem.load(folder)
    X, y, model = task.X, task.y, jl.ElasticNet(l1_ratio=task.l1_ratio)
    options = {"grid": {"alpha": task.alphas}, **({"device": device} if device else {})}

    def check(result: Any) -> dict[str, Any]:
        figures = {"mse": np.mean(result.scores["mse"]), "version": device or ""}
        if certify:
            paths = jl.fit_grid(model, X, y, sample_weight=task.train.astype(float), **options).coef
            folds = zip(task.train, paths, strict=True)
            gaps = [duality_gaps(X[rows], y[rows], coef, task.alphas, task.l1_ratio) for rows, coef in folds]
            figures["gap"] = np.max(gaps)
        return figures

    return lambda: jl.nested_cv(model, X, y, outer=OUTER, inner=INNER, seed=0, **options), check


def run_peer(contender: str, is_adelie: bool, arguments: dict[str, Any], repeats: int = 0) -> Record:
    """Measure a contender of `bench.peers`, in adelie's environment or in ours."""
    python = ADELIE if is_adelie else sys.executable
    return asdict(measure(contender, arguments, repeats=repeats, budget=0.5, python=python, env=PEER_ENV))


def probe_all(names: list[str], folders: dict[str, str]) -> dict[str, dict[str, Record]]:
    """Every peer's probe on every case. Imports are slow, so each environment starts only once."""
    probes: dict[str, dict[str, Record]] = {case: {} for case in folders}
    for is_adelie in (False, True):
        if group := [name for name in PEERS if name in names and name.startswith("adelie") == is_adelie]:
            arguments = {"names": group, "folders": folders, "probes": probes}
            probes = run_peer("bench.peers.probe:probe", is_adelie, arguments)["figures"]
    return probes


def run_job(name: str, folder: str, probed: Record) -> Record:
    """Time the whole job, and tighten the threshold if a fold that the probe did not see needs it."""
    peer = name.removesuffix("-default")
    setting = {key: probed["figures"][key] for key in ("threshold", "gram")}
    # Peers compile nothing and their pool is warm, so a long job is timed once.
    repeats = 5 if probed["warm"] < 3 else 0
    while True:
        arguments = {"peer": peer, "folder": folder, **setting}
        found = run_peer("bench.peers.nested:job", peer == "adelie", arguments, repeats)
        found["figures"] |= setting
        if qualifies(name, found):
            return found
        setting["threshold"] = tighter(peer, setting["threshold"], found["figures"]["gap"])
        if setting["threshold"] is None:
            return found


def run_case(folder: str, probes: dict[str, Record], options: argparse.Namespace) -> Iterator[tuple[str, Record]]:
    """Time jaxlasso, then in each class the contending peers, the most promising first."""
    if "jaxlasso" in options.peers:
        arguments = {"folder": folder, "device": options.device}
        yield "jaxlasso", asdict(measure("bench.paths:jaxlasso", arguments))
    best = {True: math.inf, False: math.inf}
    for name, found in sorted(probes.items(), key=lambda item: item[1]["warm"]):
        loose = is_loose(name)
        # R's first fits touch fresh heap, so a short probe can overstate glmnet's time several times over.
        contends = found["warm"] <= CONTENDING * best[loose] or name == "glmnet-default"
        if contends and qualifies(name, found) and not options.estimate:
            found = run_job(name, folder, found)
            if qualifies(name, found):
                best[loose] = min(best[loose], found["warm"])
        yield name, found


def run(cases: list[str], options: argparse.Namespace) -> None:
    """Measure the cases, and append each result to the file as it comes."""
    with tempfile.TemporaryDirectory() as root:
        folders = {}
        for case in cases:
            try:
                task = problem(case)
            except FileNotFoundError as error:
                print(f"{case}: skipped, {error}", file=sys.stderr)
                continue
            folders[case] = tempfile.mkdtemp(dir=root)
            task.save(folders[case])
        for case, probes in probe_all(options.peers, folders).items():
            for name, found in run_case(folders[case], probes, options):
                print(f"{case}: {name}, {found['warm']:.3g} s", file=sys.stderr)
                with options.results.open("a") as file:
                    print(json.dumps({"case": case, "name": name, "machine": machine(), **found}), file=file)


def main() -> None:
    everyone = ["jaxlasso", *PEERS]
    parser = argparse.ArgumentParser(prog="python -m bench.paths", description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", metavar="WORDS", help="cases with these words, as in 200x5000 or cookie-lasso")
    add("--peers", nargs="*", choices=everyone, default=everyone, help="who runs; with none, only print")
    add("--device", help="jaxlasso's device, such as cpu or cuda")
    add("--estimate", action="store_true", help="probe the peers and stop there")
    add("--results", type=Path, default=ROOT / "bench" / "results" / "paths.jsonl")
    options = parser.parse_args()

    wanted = [set(words.split("-")) for words in options.only or []] or [set()]
    cases = [case for case in CASES if any(words <= set(case.split("-")) for words in wanted)]
    if not cases:
        parser.error(f"--only matches none of {', '.join(CASES)}")
    if any(name.startswith("adelie") for name in options.peers) and not ADELIE.exists():
        parser.error("adelie is not installed: run scripts/bench-setup, or leave it out of --peers")

    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    if options.peers:
        run(cases, options)
    records = [json.loads(line) for line in options.results.read_text().splitlines()]
    print(report(records, cases))


if __name__ == "__main__":
    main()
