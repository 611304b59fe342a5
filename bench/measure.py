"""Time a contender in a fresh process, and print the figures as Markdown.

A contender is a function, named ``"module:function"``, that does its untimed set-up (imports, data)
and returns the call to time, or a pair ``(call, check)``. ``check(result)`` runs after time and memory
are taken, and returns a dict of JSON values such as the accuracy reached::

    def ridge(rows):
        X, y = simulate(rows)
        return lambda: Ridge().fit(X, y), lambda model: {"r2": model.score(X, y)}

    found = measure("bench.example:ridge", {"rows": 1000})
    print(table(["contender", *COLUMNS], [["ridge", *found.cells()]]))

The call must return finished values, not arrays that JAX is still computing.
"""

import importlib
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("JAXLASSO_DATA", ROOT.parent / "shared" / "data"))
# The R that scripts/bench-setup made, whose glmnet is the newest, or else the system's.
RSCRIPT = shutil.which("Rscript", path=ROOT / ".venv-r" / "bin") or "Rscript"
COLUMNS = ("first call", "warm", "peak memory")
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# These pin OpenBLAS to an older kernel than the processor's best, which would handicap the peers.
_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_CUT_OFF = 124


@dataclass(frozen=True)
class Measurement:
    """Seconds of the first call, median seconds of the later calls, and peak resident bytes.

    With ``cut_off`` the first call was stopped, and both times are the limit that it passed.
    """

    first: float
    warm: float
    peak: float
    figures: dict[str, Any] = field(default_factory=dict)
    cut_off: bool = False

    def cells(self) -> list[str]:
        """The table cells under `COLUMNS`."""
        if self.cut_off:
            return ["", f"> {seconds(self.warm)}", ""]
        return [seconds(self.first), seconds(self.warm), memory(self.peak)]


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """A contender's environment. The disk caches are off, so a first call includes compiling."""
    inherited = {name: value for name, value in os.environ.items() if name not in _BLAS_OVERRIDES}
    return {**inherited, "JAX_ENABLE_COMPILATION_CACHE": "false", "JAXLASSO_CACHE": "off", **(extra or {})}


def measure(
    contender: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    repeats: int = 5,
    budget: float = 2.0,
    limit: float | None = None,
    python: str | Path = sys.executable,
    env: Mapping[str, str] | None = None,
) -> Measurement:
    """Run ``contender(**arguments)`` in a fresh process of ``python``, and time the call it returns.

    Warm calls stop after ``repeats`` of them or once they have used ``budget`` seconds. With
    ``repeats=0`` the first call stands for the warm one, which suits slow peers that compile nothing.
    A first call longer than ``limit`` seconds is cut off.
    """
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        request = json.dumps([contender, dict(arguments or {}), repeats, budget, limit, str(report)])
        command = [str(python), "-m", "bench.measure", request]
        # Standard output is kept for the tables.
        done = subprocess.run(command, cwd=ROOT, env=environment(env), stdout=sys.__stderr__)
        if done.returncode == _CUT_OFF and limit is not None:
            return Measurement(limit, limit, 0, cut_off=True)
        done.check_returncode()
        return Measurement(**json.loads(report.read_text()))


def peak_memory() -> int:
    """The peak resident bytes of this process, plus those of its living workers."""
    this = psutil.Process()
    return sum(_high_water(process) for process in [this, *this.children(recursive=True)])


def _high_water(process: psutil.Process) -> int:
    if sys.platform != "linux":
        return int(process.memory_info().rss)  # only Linux keeps another process's peak
    status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return sum(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def seconds(value: float) -> str:
    """A duration to three significant digits."""
    if value < 0.9995:
        return f"{1000 * value:.3g} ms"
    return f"{value:.3g} s" if value < 100 else f"{value:.0f} s"


def memory(size: float) -> str:
    """A number of bytes in MiB or GiB."""
    return f"{size / 2**20:.0f} MiB" if size < 2**30 else f"{size / 2**30:.2f} GiB"


def verdict(met: bool) -> str:
    """The table cell that says whether a target is met."""
    return "met" if met else "**missed**"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, padded so that it also reads in a terminal, and a blank line."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def machine(*packages: str) -> str:
    """One line on the processor and the versions of JAX, NumPy and ``packages``."""
    processor = platform.processor()
    if sys.platform == "linux":
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        info = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        if "model name" in info:
            processor = f"{info['model name']} (family {info.get('cpu family')})"
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", "numpy", *packages))
    return (
        f"{processor}, {CORES} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}; Python {platform.python_version()}, {versions}"
    )


def _give_up() -> None:
    for worker in psutil.Process().children(recursive=True):
        worker.kill()
    os._exit(_CUT_OFF)


def _run(
    contender: str, arguments: dict[str, Any], repeats: int, budget: float, limit: float | None, report: str
) -> None:
    module, _, name = contender.partition(":")
    prepared = getattr(importlib.import_module(module), name)(**arguments)
    call, check = prepared if isinstance(prepared, tuple) else (prepared, lambda result: {})

    watchdog = threading.Timer(limit or threading.TIMEOUT_MAX, _give_up)
    watchdog.daemon = True
    watchdog.start()
    times: list[float] = []
    while len(times) <= repeats and (len(times) < 2 or sum(times[1:]) < budget):
        result = None  # or the last result would count towards this call's peak
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        watchdog.cancel()

    peak = peak_memory()
    found = Measurement(times[0], statistics.median(times[1:] or times), peak, check(result))
    Path(report).write_text(json.dumps(asdict(found), default=float))


if __name__ == "__main__":
    _run(*json.loads(sys.argv[1]))
