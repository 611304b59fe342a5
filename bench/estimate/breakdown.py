"""Where an estimate's time goes: by program, loop and kernel, and by the line that moves data."""

from collections import Counter
from collections.abc import Iterator

from bench.estimate.counting import Line
from bench.estimate.tally import READ_SECONDS, TRANSFER_BYTES_PER_SECOND, Estimate, seconds_of


def breakdown(found: Estimate, least_share: float) -> Iterator[str]:
    """Whatever takes under `least_share` of the whole is counted in the line above it, and not listed."""
    least = least_share * found.figures()["seconds"]
    yield f"{'ms':>9} {'kernels':>9} {'reads':>7} {'GB':>9} {'GFLOP':>9}"
    minor = []
    for program in sorted(found.programs, key=lambda program: -seconds_of(program.lines)):
        is_quick = program.compiled.core_seconds < least_share * found.compile_core_seconds
        if is_quick and seconds_of(program.lines) < least:
            minor.append(program)
            continue
        facts = f"{program.compiled.core_seconds:.1f} s to compile, {program.compiled.memory / 1e6:,.0f} MB"
        yield _row(program.lines, 0, f"{program.name} × {program.launches:,}; {facts}")
        yield from _parts(program.lines, 0, least)
    compiling = sum(program.compiled.core_seconds for program in minor)
    yield _row([line for each in minor for line in each.lines], 0, f"{len(minor)} others; {compiling:.1f} s to compile")
    for direction, moves, wait in (("to", found.uploads, 0), ("from", found.downloads, READ_SECONDS)):
        for line, sizes in sorted(moves.items(), key=lambda move: -sum(move[1])):
            if (seconds := sum(sizes) / TRANSFER_BYTES_PER_SECOND + wait * len(sizes)) >= least:
                moved = f"{len(sizes):,} arrays, {sum(sizes) / 1e6:,.1f} MB"
                yield f"{1e3 * seconds:9.1f} {moved}, {direction} the card at {line}"
    yield f"{1e3 * found.serial_seconds:9.1f} on the host's main thread"
    yield f"{1e3 * found.threaded_seconds:9.1f} for {found.threaded_core_seconds:.2f} core-seconds on its other threads"
    for line, number in Counter(name.partition(" from ")[2] for name in found.new_programs or ()).items():
        yield f"A new seed compiled {number} at {line}"


def _parts(lines: list[Line], depth: int, least: float) -> Iterator[str]:
    groups: dict[str, list[Line]] = {}
    for line in lines:
        groups.setdefault(line.within[depth] if len(line.within) > depth else line.name, []).append(line)
    for name, own in sorted(groups.items(), key=lambda group: -seconds_of(group[1])):
        if seconds_of(own) >= least:
            yield _row(own, depth + 1, name)
            if len(own[0].within) > depth:
                yield from _parts(own, depth + 1, least)


def _row(lines: list[Line], depth: int, name: str) -> str:
    kernels, traffic, flops = (
        sum(line.runs * getattr(line.cost, part) for line in lines) for part in ("kernels", "bytes", "flops")
    )
    counts = f"{kernels:9,.0f} {sum(line.reads for line in lines):7,.0f} {traffic / 1e9:9.2f} {flops / 1e9:9.1f}"
    return f"{1e3 * seconds_of(lines):9.1f} {counts}  {'  ' * depth}{name}"
