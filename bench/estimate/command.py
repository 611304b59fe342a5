"""Estimates what jobs would cost on an H100, with no card. Nothing here is a measurement of a GPU.

Each job runs twice on the CPU, in the form that a card would run, and its programs are compiled for an H100.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.estimate import page
from bench.gpu_jobs import FULL, JOBS, SMALL, Size
from bench.measure import ONE_THREAD, environment

_PROFILED = 45  # functions


def figures_of(name: str, size: Size, options: argparse.Namespace) -> page.Figures:
    """This takes over JAX, so it needs a process of its own."""
    import cProfile
    import pstats

    import jax
    from platformdirs import user_cache_path

    from bench.estimate import breakdown, host, stand_in, tally

    kept = user_cache_path("jaxlasso-estimate") if options.reuse else None
    if kept:
        jax.config.update("jax_enable_compilation_cache", True)
        jax.config.update("jax_compilation_cache_dir", str(kept / "cpu"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    stand_in.install()
    import jaxlasso as jl

    call, earlier = (JOBS[name].prepare(size, seed, options.device) for seed in (0, 1))
    profile = cProfile.Profile(host.now) if options.profile else None
    with jl.settings(threads=1 if profile else host.CORES, progress=False):
        found = tally.estimate(call, None if options.once else earlier, kept, profile)
    if options.detail is not None:
        print(f"== {name}", *breakdown.breakdown(found, options.detail / 100), "", sep="\n", file=sys.stderr)
    if profile:
        pstats.Stats(profile, stream=sys.stderr).sort_stats("cumulative").print_stats("/jaxlasso/", _PROFILED)
    if options.dump:
        options.dump.mkdir(parents=True, exist_ok=True)
        for number, program in enumerate(found.programs):
            (options.dump / f"{name}-{number}.hlo").write_text(f"// {program.name}\n{program.compiled.text}")
    return found.figures()


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/gpu --estimate", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    add("--json", action="store_true", help="print an object with a key for each job")
    add("--device", choices=["cuda", "auto"], default="cuda", help="what the jobs ask for")
    add("--small", action="store_true", help="tiny jobs")
    add("--share", type=float, default=1.0, help="scale the jobs down to this share of their lanes")
    add("--once", action="store_true", help="skip the second seed; host time then includes a first call's")
    add("--reuse", action="store_true", help="keep compiled programs, with their compile times, for later runs")
    add("--detail", type=float, nargs="?", const=1, metavar="PERCENT", help="list what takes this much of the time")
    add("--profile", action="store_true", help="list the host's work, on one thread; this inflates its time")
    add("--dump", type=Path, metavar="FOLDER", help="write each compiled program there")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"there is no job {', '.join(sorted(unknown))}; choose from {', '.join(JOBS)}")
    return options


def main() -> None:
    options = parse()
    size = SMALL if options.small else FULL._replace(share=options.share)
    if size != FULL:
        print("These jobs are scaled down. Their figures are not those of the full jobs.", file=sys.stderr)
    chosen = environment(ONE_THREAD)
    os.environ.clear()
    os.environ.update(chosen)
    found = {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name in options.jobs or JOBS:
            found[name] = pool.submit(figures_of, name, size, options).result()
    print(json.dumps(found, indent=2) if options.json else page.tables(found, is_full=size == FULL))
