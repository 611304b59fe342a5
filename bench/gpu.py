"""Times the jobs on a GPU, then on all cores of the same machine, and then their fastest CPU peers.

One step runs at a time, and prints its result at once. A step is skipped if it lacks a package, and stopped when it
passes its share of the time. One that fails does not stop the others.
"""

import argparse
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import TypeVar

import numpy as np

from bench import gpu_page, gpu_steps
from bench.gpu_jobs import FULL, JOBS, SMALL, job_name
from bench.measure import CORES, Measurement, machine, memory, seconds, table, verdict

T = TypeVar("T")
SPEED_UP = 20
MINUTES = 7.5  # which leaves the script half a minute to start
_SHARE_FOR_A_STEP = 0.25  # so that one that hangs leaves time for others
# Paths are certified to a gap of 1e-6. Trees can break a tie between splits either way, and then go on differently.
_AGREEMENT, _TREE_AGREEMENT = 1e-3, 1e-2
_PEERS = {"paths": (gpu_steps.fastest_on_paths, None), "trees": (gpu_steps.fastest_on_trees, "xgboost")}


def _in_own_group(results: Connection, function: Callable[..., object], *arguments: object) -> None:
    os.setsid()
    results.send(function(*arguments))


@dataclass
class Schedule:
    """Runs steps within a total time, and lists those that went wrong."""

    seconds: float
    start: float = field(default_factory=time.monotonic)
    failed: list[str] = field(default_factory=list)

    def run(self, title: str, needs: str | None, function: Callable[..., T], *arguments: object) -> T | None:
        limit = min(self.start + self.seconds - time.monotonic(), _SHARE_FOR_A_STEP * self.seconds)
        if needs and not find_spec(needs):
            return print(f"{title}: skipped, as {needs} is not installed")
        if limit <= 0:
            return print(f"{title}: skipped, as the time is up; --minutes allows more")
        received, sent = multiprocessing.Pipe(duplex=False)
        step = multiprocessing.get_context("spawn").Process(target=_in_own_group, args=(sent, function, *arguments))
        step.start()
        sent.close()
        try:
            if received.poll(limit):
                return received.recv()
            return print(f"{title}: stopped after {limit:.0f} s; --minutes allows more")
        except EOFError:
            return self.fail(title, "failed, with the error above")
        finally:
            with suppress(ProcessLookupError):
                os.killpg(step.pid, signal.SIGKILL)
            step.kill()
            step.join()

    def fail(self, title: str, how: str) -> None:
        self.failed.append(title)
        print(f"{title}: {how}")


def difference(one: Measurement, other: Measurement) -> float:
    """The largest relative difference of their scores. A point that diverged on both sides has none."""
    a, b = (np.array(side.figures["scores"], float) for side in (one, other))
    if a.shape != b.shape or not np.array_equal(is_finite := np.isfinite(a), np.isfinite(b)):
        return np.inf
    return float(np.abs(a[is_finite] / b[is_finite] - 1).max())


def run(names: list[str], device: str, is_small: bool, schedule: Schedule) -> list[list[str]]:
    """A row of the table for each job that finished on the device."""
    timed: dict[str, Measurement] = {}
    rows: dict[str, list[str]] = {}
    for name in names:
        job, title = JOBS[name], f"{name} on {device}"
        asked = job.device(SMALL if is_small else FULL) if device == "cuda" else device
        if not (found := schedule.run(title, job.needs, gpu_steps.ours, name, is_small, asked)):
            continue
        if found.figures["ran_on"] != device:
            schedule.fail(title, f"ran on {found.figures['ran_on']} instead")
            continue
        print(f"{title}: first call {seconds(found.first)}, warm {seconds(found.warm)}")
        if not found.figures["repeats"]:
            schedule.fail(title, "a second call gave other scores")
        timed[name], peak = found, found.figures["device_peak"]
        rows[name] = [f"`{name}`", *found.cells(), memory(peak) if peak else "", "", ""]

    for name, found in timed.items() if device == "cuda" else ():
        if on_cpu := schedule.run(title := f"{name} on cpu", None, gpu_steps.ours, name, is_small, "cpu"):
            rows[name][-2] = f"{seconds(on_cpu.warm)}; scores differ by {difference(found, on_cpu):.0e}"
            print(f"{title}: warm {rows[name][-2]}")
            if difference(found, on_cpu) > (_TREE_AGREEMENT if name == "trees" else _AGREEMENT):
                schedule.fail(title, "the devices disagree")

    for name, (fastest, needs) in _PEERS.items():
        if name in timed and (peer := schedule.run(title := f"{name} by a peer", needs, fastest, is_small)):
            (who, other), least = peer, np.nanmin(timed[name].figures["scores"])
            ratio = other.warm / timed[name].warm
            judged = f" ({SPEED_UP}×: {verdict(ratio >= SPEED_UP)})" if device == "cuda" and not is_small else ""
            accuracy = f"least MSE {other.figures['mse']:.4f} to our {least:.4f}"
            rows[name][-1] = f"{who}: {seconds(other.warm)}, or {ratio:.3g}× ours{judged}; {accuracy}"
            print(f"{title}: {rows[name][-1]}")
    return list(rows.values())


def _cards(device: str) -> str:
    from jaxlasso.engine.devices import local_devices, resolve

    cards = local_devices(resolve(device))
    return f"{len(cards)} × {cards[0].device_kind}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/gpu", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", type=job_name, metavar="JOB", help=f"any of {', '.join(JOBS)}; by default all")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu tries the script without a card")
    add("--small", action="store_true", help="tiny jobs, to see that it all works")
    add("--minutes", type=float, default=MINUTES, help="for all steps; one may take a quarter")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    schedule = Schedule(60 * options.minutes)
    if not (cards := schedule.run(f"Starting {options.device}", None, _cards, options.device)):
        sys.exit(1)
    print(hardware := f"{cards}; {machine('scikit-learn')}\n")
    rows = run(options.jobs or list(JOBS), options.device, options.small, schedule)
    header = ["job", "first call", "warm", "host memory", "device memory", f"on {CORES} cores", "fastest CPU peer"]
    print(f"\n{table(header, rows)}")
    if schedule.failed:
        sys.exit(f"Failed: {', '.join(dict.fromkeys(schedule.failed))}")
    if rows and options.device == "cuda" and not (options.small or options.jobs):
        gpu_page.write("figures", f"{hardware}\n{table(header, rows)}")
        print(f"Wrote this table to {gpu_page.PAGE}")


if __name__ == "__main__":
    main()
