"""Multiplies each kernel of a compiled program by the number of times that it runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from bench.estimate.hlo import Computation, Instruction, Module
from bench.estimate.kernels import Cost, cost

_NO_WORK = {"bitcast", "constant", "get-tuple-element", "parameter", "tuple"}
_NO_WORK |= {"add-dependency", "after-all", "opt-barrier"}


class Line(NamedTuple):
    """A kernel, or a loop or branch itself, over all launches of its program."""

    within: tuple[str, ...]  # the loops and branches around it, outermost first
    name: str
    runs: float
    cost: Cost  # of one run
    reads: float = 0  # of predicates, by the host


def count(module: Module, launches: int, taken: Mapping[str, Sequence[int]]) -> list[Line]:
    """`taken` has, for the label of each loop, its trips, and for that of each conditional, the runs of each branch."""

    def measured(control: Instruction) -> Sequence[int]:
        label = control.find(r'op_name="[^"]*\b(site\d+)/(?:while|cond)"')
        if label not in taken:
            raise LookupError(f"No run tells how often this is taken: {control.name}{control.attributes[:400]}")
        return taken[label]

    def inside(control: Instruction, kind: str, name: str, runs: float, within: tuple[str, ...]) -> Iterator[Line]:
        heading = f"{kind} {module.source(control)} ({control.name}) × {runs:,.0f}"
        return walk(module.computations[name], runs, (*within, heading))

    def walk(computation: Computation, runs: float, within: tuple[str, ...]) -> Iterator[Line]:
        for each in computation.instructions if runs else ():
            if each.opcode == "while":
                known = each.find(r'"known_trip_count":\{"n":"(\d+)"')
                trips = runs * int(known) if known else measured(each)[0]
                yield from inside(each, "loop", each.callees("body")[0], trips, within)
                if not known:  # the device works out the predicate, and the host waits for it
                    yield from inside(each, "test of loop", each.callees("condition")[0], trips + runs, within)
                    yield Line(within, f"predicate {module.source(each)}", 0, Cost(0, 0), trips + runs)
            elif each.opcode == "conditional":
                by_flag = each.callees("false_computation") + each.callees("true_computation")
                branches = zip(by_flag or each.callees("branch_computations"), measured(each), strict=True)
                for number, (name, times) in enumerate(branches):
                    yield from inside(each, f"branch {number} of", name, times, within)
                yield Line(within, f"predicate {module.source(each)}", 0, Cost(0, 0), runs)
            elif each.opcode in ("call", "async"):
                yield from walk(module.callee(each, "(?:to_apply|calls)"), runs, within)
            elif each.opcode not in _NO_WORK:
                yield Line(within, _described(module, each), runs, cost(module, each))

    return list(walk(module.entry, launches, ()))


def _described(module: Module, kernel: Instruction) -> str:
    shapes = " ".join(f"{array.item_bytes}B{list(array.shape)}".replace(" ", "") for array in kernel.arrays[:3])
    parts = module.callee(kernel, "calls").instructions if kernel.opcode == "fusion" else []
    sources = filter(None, map(module.source, [kernel, *reversed(parts), *kernel.operands]))
    return f"{kernel.name} {shapes} {next(sources, '')}"
