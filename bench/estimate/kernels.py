"""The bytes and arithmetic of one kernel or library call, and the time that they stand for."""

import math
from collections import Counter
from typing import NamedTuple

from bench.estimate.hlo import Computation, Instruction, Module

KERNEL_SECONDS = 4e-6
BYTES_PER_SECOND = 2.5e12
FLOPS_PER_SECOND = 30e12
STEP_SECONDS = 1e-6

_SLOW_FLOPS = 10  # a division, root or transcendental function is a short iteration or polynomial
_SORT_TILE_BITS = 10  # a block sorts at least 1,024 values in shared memory; each longer stride is a kernel
_VIEWS = {"bitcast", "get-tuple-element", "reshape", "tuple"}
_PICKS = {"dynamic-slice", "gather", "slice"}
_MOVES = _VIEWS | _PICKS | {"broadcast", "concatenate", "constant", "copy", "iota", "pad", "parameter", "reverse"}
_MOVES |= {"dynamic-update-slice", "transpose", "bitcast-convert"}
_SLOW = {"atan2", "cbrt", "cosine", "divide", "erf", "exponential", "exponential-minus-one", "log", "log-plus-one"}
_SLOW |= {"logistic", "power", "remainder", "rsqrt", "sine", "sqrt", "tan", "tanh"}


class Cost(NamedTuple):
    bytes: float
    flops: float
    kernels: int = 1
    steps: int = 0  # inside a library call, that must each wait for the last

    @property
    def seconds(self) -> float:
        slowest = max(self.kernels * KERNEL_SECONDS, self.bytes / BYTES_PER_SECOND, self.flops / FLOPS_PER_SECOND)
        return slowest + self.steps * STEP_SECONDS


def cost(module: Module, kernel: Instruction) -> Cost:
    if kernel.opcode == "custom-call":
        return _library_call(kernel)
    if kernel.opcode == "fusion":
        return _fused(module, module.callee(kernel, "calls"))
    given = [Instruction(each.name, "parameter", each.arrays, [], "", "") for each in kernel.operands]
    alone = Instruction(kernel.name, kernel.opcode, kernel.arrays, given, kernel.inside, kernel.attributes)
    return _fused(module, Computation([*given, alone], alone))


def _fused(module: Module, body: Computation) -> Cost:
    """Follows the demand for elements back from the results to the parameters.

    A value is read from memory at most once. One that is computed in the kernel is computed again wherever it is
    broadcast, as each thread makes its own.
    """
    results = body.root.operands if body.root.opcode == "tuple" else [body.root]
    read: Counter[Instruction] = Counter()
    computed: Counter[Instruction] = Counter()
    traffic = flops = 0.0
    in_place, passes, only_updates = set(), 1, all(_overwrites(_behind_views(result)) for result in results)
    for result in results:
        read[result] = computed[result] = result.size
        update = _behind_views(result)
        if update.opcode == "scatter" or only_updates:
            in_place.add(update)
        else:
            traffic += result.bytes

    for each in reversed(body.instructions):
        if not each.size or (each is body.root and each.opcode == "tuple"):
            continue
        share, times = min(read[each] / each.size, 1), computed[each] / each.size
        if each.opcode == "parameter":
            traffic += share * each.bytes
        if each in in_place:
            changes = each.operands[len(each.arrays) :]
            written = changes[1:] if each.opcode == "scatter" else changes[:1]
            traffic += sum(change.bytes for change in written) * (2 if each.opcode == "scatter" else 1)
            for change in changes:
                read[change] += change.size
                computed[change] = max(computed[change], change.size)
            if each.opcode == "scatter":
                flops += _arithmetic(module, each)
                if _behind_views(each.operands[0]).opcode != "parameter":  # its start must be written first
                    traffic += each.bytes
                    passes = 2
                    read[each.operands[0]] = computed[each.operands[0]] = each.size
            continue
        if each.opcode == "sort":
            passes = _sort_passes(each)
            traffic += 2 * (passes - 1) * each.bytes
        flops += times * _arithmetic(module, each)
        for position, operand in enumerate(each.operands):
            is_picked = each.opcode in _PICKS and position == 0
            read[operand] += share * (each.size if is_picked else operand.size)
            uses = each.size if is_picked or each.opcode == "broadcast" else operand.size
            computed[operand] = max(computed[operand], times * uses)
    return Cost(traffic, flops, passes)


def _behind_views(value: Instruction) -> Instruction:
    while value.opcode in ("bitcast", "get-tuple-element") and value.operands:
        value = value.operands[0]
    return value


def _overwrites(update: Instruction) -> bool:
    """XLA writes only the slice if the array comes straight from outside. Any copy of it is a kernel of its own."""
    return update.opcode == "dynamic-update-slice" and _behind_views(update.operands[0]).opcode == "parameter"


def _sort_passes(sort: Instruction) -> int:
    """The kernels of a bitonic sort, each of which reads and writes everything."""
    beyond = max(_sort_stages(sort) - _SORT_TILE_BITS, 0)
    return 1 + beyond * (beyond + 3) // 2


def _sort_stages(sort: Instruction) -> int:
    return (sort.arrays[0].shape[sort.numbers(r"dimensions=\{(\d+)")[0]] - 1).bit_length()


def _arithmetic(module: Module, each: Instruction) -> float:
    """The operations behind its whole result. Comparisons, selections and integer arithmetic all count."""
    if each.opcode in _MOVES:
        return 0
    if each.opcode == "dot":
        left = each.operands[0].arrays[0].shape
        return 2 * each.size * math.prod(left[axis] for axis in each.numbers(r"lhs_contracting_dims=\{(.*?)\}"))
    if each.opcode == "fusion":
        return _fused(module, module.callee(each, "calls")).flops
    if each.opcode in ("convolution", "custom-call", "fft", "call", "while", "conditional"):
        raise NotImplementedError(f"The estimate has no cost for the {each.opcode} {each.name} inside a kernel.")
    if not each.callees("to_apply"):
        return each.size * (_SLOW_FLOPS if each.opcode in _SLOW else 1)
    once = sum(_arithmetic(module, inner) for inner in module.callee(each, "to_apply").instructions)
    if each.opcode == "sort":
        return once * each.size * _sort_stages(each) * (_sort_stages(each) + 1) / 4
    if each.opcode == "reduce-window":
        return once * each.size * math.prod(each.numbers(r"window=\{size=([\dx]+)"))
    return once * (each.operands[-1] if each.opcode == "scatter" else each.operands[0]).size


def _library_call(call: Instruction) -> Cost:
    """The textbook counts. A factorisation or triangular solve has a step for each column."""
    target = call.find(r'custom_call_target="(.*?)"')
    if target == "AllocateBuffer":
        return Cost(0, 0, kernels=0)
    has_workspace = target.startswith("__cublas") and len(call.arrays) > 1
    traffic = sum(each.bytes for each in [*call.operands, *call.arrays[: len(call.arrays) - has_workspace]])
    first, result = call.operands[0].arrays[0], call.arrays[0]
    columns = first.shape[-1] if first.shape else 1
    if "gemm" in target or "matmul" in target:
        inner = math.prod(first.shape[axis] for axis in call.numbers(r'"lhs_contracting_dimensions":\[(.*?)\]'))
        return Cost(traffic, 2 * result.size * inner)
    if "TopK" in target:
        return Cost(traffic, first.size * result.shape[-1])
    if "triangularSolve" in target or "trsm" in target:
        return Cost(traffic, result.size * columns, steps=columns)
    if "lu_pivots_to_permutation" in target:
        return Cost(traffic, first.size, steps=columns)
    if "threefry" in target:
        return Cost(traffic, 100 * result.size)  # 20 rounds of 5 operations
    # Operations for each element and column, and steps for each column.
    factorisations = {"potrf": (1 / 3, 1), "getrf": (2 / 3, 1), "geqrf": (2, 1), "orgqr": (2, 1)}
    factorisations |= {"syevd": (9, 10), "gesvd": (22, 10)}  # about ten sweeps
    for name, (operations, steps) in factorisations.items():
        if name in target:
            rank = min(first.shape[-2:])
            return Cost(traffic, operations * first.size * rank, steps=steps * rank)
    raise NotImplementedError(f"The estimate has no cost for the library call {target}.")
