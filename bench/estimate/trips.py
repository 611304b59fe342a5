"""Labels the loops and conditionals of a traced program, and counts what they do when it runs on the CPU.

A label is a name scope, so it is no part of the computation, and XLA carries it through to the compiled program.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax._src import core
from jax._src.source_info_util import NameStack

_CALLS = {"jit", "closed_call", "core_call", "eval_jaxpr", "checkpoint", "remat"}
_CALLS |= {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call"}
_CONTROL = {"while", "scan", "cond"}
Counts = dict[str, jax.Array]


def _has_control(equation: core.JaxprEqn) -> bool:
    inner = (each for jaxpr in core.jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return equation.primitive.name in _CONTROL or any(map(_has_control, inner))


def labelled(jaxpr: core.Jaxpr, sites: dict[str, int]) -> core.Jaxpr:
    """The same program with its own label on each loop and conditional. `sites` gets each one's number of counters."""

    def relabel(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(relabel, value))
        return labelled(value, sites) if isinstance(value, core.Jaxpr) else value

    def rewrite(equation: core.JaxprEqn) -> core.JaxprEqn:
        if not _has_control(equation):
            return equation
        source = equation.source_info
        if equation.primitive.name in _CONTROL:
            sites[label := f"site{len(sites)}"] = len(equation.params.get("branches", [None]))
            source = source.replace(name_stack=NameStack().extend(label))
        return equation.replace(params={k: relabel(v) for k, v in equation.params.items()}, source_info=source)

    return jaxpr.replace(eqns=[rewrite(equation) for equation in jaxpr.eqns])


def run_counting(jaxpr: core.Jaxpr, sites: dict[str, int], *arguments: jax.Array) -> tuple[list[jax.Array], Counts]:
    """The results of a labelled program, and the trips of its loops and the runs of its branches."""
    return _run(jaxpr, arguments, {label: jnp.zeros(size, jnp.int32) for label, size in sites.items()})


def _run(jaxpr: core.Jaxpr, arguments: Sequence[Any], counts: Counts) -> tuple[list[Any], Counts]:
    values = dict(zip(jaxpr.all_invars, [*jaxpr.consts, *arguments], strict=True))

    def read(atom: core.Atom) -> Any:
        return atom.val if isinstance(atom, core.Literal) else values[atom]

    for equation in jaxpr.eqns:
        given, primitive = [read(atom) for atom in equation.invars], equation.primitive
        if _has_control(equation):
            results, counts = _control(equation, given, counts)
        else:
            with equation.ctx.manager:
                results = primitive.bind(*given, **primitive.get_bind_params(equation.params))
            results = results if primitive.multiple_results else [results]
        values.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars], counts


def _control(equation: core.JaxprEqn, given: list[Any], counts: Counts) -> tuple[list[Any], Counts]:
    kind, params, label = equation.primitive.name, equation.params, str(equation.source_info.name_stack)

    def noted(counts: Counts, branch: int = 0, times: int = 1) -> Counts:
        return {**counts, label: counts[label].at[branch].add(times)}

    if kind in _CALLS:
        return _run(next(core.jaxprs_in_params(params)), given, counts)
    if kind == "cond":
        if platforms := params.get("branches_platforms"):
            chosen = next(number for number, names in enumerate(platforms) if names is None or "cuda" in names)
            return _run(params["branches"][chosen], given[1:], counts)
        branches = [
            lambda number=number, branch=branch: _run(branch, given[1:], noted(counts, number))
            for number, branch in enumerate(params["branches"])
        ]
        return lax.switch(given[0], branches)
    if kind == "scan":
        fixed, start, inputs = map(list, params["ft_in"].update(given).unpack())

        def step(state: tuple[list[Any], Counts], inputs: list[Any]) -> Any:
            results, counts = _run(params["jaxpr"], [*fixed, *state[0], *inputs], state[1])
            return (results[: len(start)], counts), results[len(start) :]

        counts = noted(counts, times=params["length"] // (params["unroll"] or params["length"] or 1))
        (end, counts), outputs = lax.scan(step, (start, counts), inputs, params["length"], params["reverse"])
        return [*end, *outputs], counts
    if kind == "while":
        return _while(params, given, counts, noted)
    raise NotImplementedError(f"The estimate cannot count the loops inside {kind}.")


def _while(params: dict[str, Any], given: list[Any], counts: Counts, noted: Any) -> tuple[list[Any], Counts]:
    """Under `vmap` the predicate has a flag for each lane, and a lane that has stopped keeps its state."""
    first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]

    def tested(carry: list[Any], counts: Counts) -> tuple[jax.Array, list[Any], Counts]:
        (going,), counts = _run(params["cond_jaxpr"], [*given[:first], *carry], counts)
        return jnp.asarray(going), carry, counts

    def trip(state: tuple[jax.Array, list[Any], Counts]) -> tuple[jax.Array, list[Any], Counts]:
        going, old, counts = state
        new, counts = _run(params["body_jaxpr"], [*given[first:second], *old], noted(counts))
        if going.ndim:
            flags = [lax.broadcast_in_dim(going, value.shape, range(going.ndim)) for value in old]
            new = list(map(lax.select, flags, new, old))
        return tested(new, counts)

    return lax.while_loop(lambda state: state[0].any(), trip, tested(given[second:], counts))[1:]
