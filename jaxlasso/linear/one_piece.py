"""Compile a loop of small operations as one machine function on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata


def in_one_piece(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` of arrays, marked the way XLA marks the tiny loops that it runs without its scheduler.

    Scheduling costs more than a short vector operation does. The function must hold no scatter, sort or
    library call. Since `vmap` can introduce those, a batch, and so every GPU launch, gets the unmarked
    function.
    """

    @jax.custom_batching.custom_vmap
    def marked(*arguments: Any) -> Any:
        return set_xla_metadata(jax.jit(function)(*arguments), xla_cpu_small_call="true", inlineable="false")

    @marked.def_vmap
    def batched(size: int, mapped: Any, *arguments: Any) -> tuple[Any, Any]:
        axes = tuple(jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped))
        outputs = jax.vmap(function, axes, axis_size=size)(*arguments)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return marked
