"""Estimates what jobs would cost on an H100, with no card. Nothing here is a measurement of a GPU.

Each job runs twice on the CPU, in the form that a card would run, and its programs are compiled for an H100.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench.estimate import budgets, page
from bench.gpu_jobs import FULL, JOBS, SMALL, job_name
from bench.measure import CORES, ONE_THREAD, environment, seconds

_PROFILED = 45  # functions


def figures_of(name: str, options: argparse.Namespace) -> page.Figures:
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

    job, size = JOBS[name], options.size
    call, earlier = (job.prepare(size, seed, options.device or job.device(size)) for seed in (0, 1))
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
    add("jobs", nargs="*", type=job_name, metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    add("--json", action="store_true", help="print an object with a key for each job")
    add("--write", action="store_true", help="update docs/gpu.md, as a run with no arguments does")
    add("--device", choices=["cuda", "auto"], help="what the jobs ask for; by default auto, for those large enough")
    add("--small", action="store_true", help="tiny jobs")
    add("--share", type=float, default=1.0, help="scale the jobs down to this share of their lanes")
    add("--budgets", choices=["check", "set"], help="hold the tiny jobs' counts to their budgets, or set those anew")
    add("--once", action="store_true", help="skip the second seed; host time then includes a first call's")
    add("--reuse", action="store_true", help="keep compiled programs, with their compile times, for later runs")
    add("--detail", type=float, nargs="?", const=1, metavar="PERCENT", help="list what takes this much of the time")
    add("--profile", action="store_true", help="list the host's work, on one thread; this inflates its time")
    add("--dump", type=Path, metavar="FOLDER", help="write each compiled program there")
    options = parser.parse_args(sys.argv[1:] or ["--write"])
    if not 0 < options.share <= 1:
        parser.error("--share must be above 0, and at most 1")
    options.size = SMALL if options.small or options.budgets else FULL._replace(share=options.share)
    is_altered = options.once or options.profile or options.device
    if (options.write and (options.size != FULL or is_altered)) or (options.budgets and is_altered):
        parser.error("the docs take only the full jobs, and the budgets only the tiny ones, as they run by default")
    return options


def main() -> None:
    options = parse()
    is_full, names, found = options.size == FULL, options.jobs or list(JOBS), {}
    if not is_full:
        print("These jobs are scaled down. Their figures are not those of the full jobs.", file=sys.stderr)
    chosen = environment(ONE_THREAD)
    os.environ.clear()
    os.environ.update(chosen)
    at_once = min(CORES, len(names)) if options.budgets else 1  # counts, unlike times, do not mind company
    with ProcessPoolExecutor(at_once, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for name, figures in zip(names, pool.map(partial(figures_of, options=options), names), strict=True):
            found[name] = figures
            print(f"{name}: an estimated {seconds(figures['seconds'])}", file=sys.stderr)
            if options.write:
                page.update(name, figures)
    print(json.dumps(found, indent=2) if options.json else page.tables(found, is_full))
    if options.budgets == "set":
        budgets.set_from(found)
    if options.budgets == "check" and (overruns := budgets.overruns(found)):
        sys.exit("\n".join([*overruns, "Use --small --detail to see why, or --budgets set if that is intended."]))
