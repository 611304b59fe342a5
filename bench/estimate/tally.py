"""Runs a job on the stand-in, and adds up what it would cost on the card."""

import cProfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from bench.estimate import host, stand_in
from bench.estimate.counting import Line, count
from bench.estimate.h100 import Compiled
from bench.estimate.hlo import Module

READ_SECONDS = 15e-6
LAUNCH_SECONDS = 15e-6  # JAX's own work in calling a program, which the hooks replace and so cannot time
TRANSFER_BYTES_PER_SECOND = 20e9


def seconds_of(lines: Iterable[Line]) -> float:
    return sum(line.runs * line.cost.seconds + line.reads * READ_SECONDS for line in lines)


@dataclass(frozen=True)
class Counted:
    """One program, over all of its launches."""

    name: str
    launches: int
    compiled: Compiled
    lines: list[Line]


@dataclass(frozen=True)
class Estimate:
    programs: list[Counted]  # with those that only the first call compiled
    uploads: dict[str, list[int]]
    downloads: dict[str, list[int]]
    serial_seconds: float
    threaded_core_seconds: float
    threaded_seconds: float
    compile_core_seconds: float  # of the first call
    first_programs: int
    new_programs: list[str] | None  # that a second seed compiled, if one was run

    def figures(self) -> dict[str, float | None]:
        lines = [line for program in self.programs for line in program.lines]
        launches = sum(program.launches for program in self.programs)
        reads = round(sum(line.reads for line in lines)) + sum(map(len, self.downloads.values()))
        moved = sum(map(sum, [*self.uploads.values(), *self.downloads.values()]))
        parts = {
            "kernel_seconds": sum(line.runs * line.cost.seconds for line in lines),
            "read_seconds": reads * READ_SECONDS,
            "transfer_seconds": moved / TRANSFER_BYTES_PER_SECOND,
            "host_seconds": self.serial_seconds + self.threaded_seconds + launches * LAUNCH_SECONDS,
        }
        return {
            "seconds": sum(parts.values()),
            **parts,
            "programs": self.first_programs,
            "launches": launches,
            "kernels": round(sum(line.runs * line.cost.kernels for line in lines)),
            "host_reads": reads,
            "bytes": round(sum(line.runs * line.cost.bytes for line in lines)),
            "flops": round(sum(line.runs * line.cost.flops for line in lines)),
            "transfer_bytes": moved,
            "host_core_seconds": self.serial_seconds + self.threaded_core_seconds,
            "compile_core_seconds": self.compile_core_seconds,
            "new_seed_programs": None if self.new_programs is None else len(self.new_programs),
        }


def estimate(
    call: Callable[[], object],
    earlier: Callable[[], object] | None,
    kept: Path | None = None,
    profile: cProfile.Profile | None = None,
) -> Estimate:
    """The cost of `call`, once `earlier`, the same job on another seed, has compiled its programs."""
    first = record = stand_in.new_record()
    if earlier is not None:
        earlier()
        record = stand_in.new_record()
    host.threaded_work()
    start = host.now()
    call() if profile is None else profile.runcall(call)
    serial, threaded = host.now() - start, host.threaded_work()
    stand_in.new_record()

    on_card = [program for program in dict.fromkeys([*first.new, *record.new, *record.launches]) if program.is_on_card]
    compiled, counted = {program: program.for_card(kept) for program in on_card}, []
    for program, each in compiled.items():
        launches = record.launches[program]
        taken = {label: values.tolist() for label, values in record.taken[program].items()}
        counted.append(Counted(program.name, launches, each, count(Module(each.text), launches, taken)))
    compiling = sum(first.compiling) + sum(compiled[each].core_seconds for each in first.new if each.is_on_card)
    new = None if earlier is None else [program.name for program in record.new]
    return Estimate(counted, record.uploads, record.downloads, serial, *threaded, compiling, len(first.new), new)
