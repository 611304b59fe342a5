"""The estimates as Markdown."""

from itertools import zip_longest

from bench import gpu_page
from bench.gpu_jobs import JOBS
from bench.measure import seconds, table, verdict

Figures = dict[str, float | None]
COMPILE_CORE_SECONDS = 40


def tables(found: dict[str, Figures], is_full: bool) -> str:
    times, counts = [], []
    for name, job in found.items():
        target = JOBS[name].target if is_full else None
        parts = [seconds(job[f"{part}_seconds"]) for part in ("kernel", "read", "transfer", "host")]
        judged = f"{seconds(target)}: {verdict(job['seconds'] <= target)}" if target else ""
        title = JOBS[name].title if is_full else "scaled down"
        times.append([f"`{name}`: {title}", seconds(job["seconds"]), judged, *parts])
        whole = [f"{job[key]:,}" for key in ("programs", "launches", "kernels", "host_reads")]
        large = [f"{job[key] / 1e9:,.{1 if job[key] > 1e9 else 3}f}" for key in ("bytes", "flops", "transfer_bytes")]
        compiling = f"{job['compile_core_seconds']:.0f}"
        if job["compile_core_seconds"] > COMPILE_CORE_SECONDS:
            compiling += f" ({COMPILE_CORE_SECONDS}: {verdict(False)})"
        again = "not tried" if job["new_seed_programs"] is None else job["new_seed_programs"]
        counts.append([f"`{name}`", *whole, *large, f"{job['host_core_seconds']:.2f}", compiling, again])
    counted = ["programs", "launches", "kernels", "host reads", "GB of traffic", "GFLOP", "GB transferred"]
    counted += ["host core-seconds", "core-seconds to compile", "programs for a new seed"]
    first = table(["job", "estimate", "target", "kernels", "host reads", "transfers", "host work"], times)
    return f"{first}\n{table(['job', *counted], counts)}"


def update(name: str, figures: Figures) -> None:
    """Replace one job's rows in the docs."""
    parts = []
    written = gpu_page.read("estimate").split("\n\n")
    for old, new in zip_longest(written, tables({name: figures}, is_full=True).split("\n\n"), fillvalue=""):
        header, _, row = _cells(new)
        rows = {cells[0].split("`")[1]: cells for cells in [*_cells(old)[2:], row]}
        parts.append(table(header, [rows[job] for job in JOBS if job in rows]))
    gpu_page.write("estimate", "\n".join(parts))


def _cells(markdown: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in markdown.splitlines()]
