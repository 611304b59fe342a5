"""Compile a loop of small operations as one machine function on the CPU."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jaxlib
from jax.experimental.xla_metadata import set_xla_metadata

T = TypeVar("T")
# The mark is undocumented, and XLA aborts on one that it cannot honour. So other releases go without it.
CAN_MARK = jaxlib.__version__.startswith(("0.10.", "0.12."))


def in_one_piece(function: Callable[[], T]) -> T:
    """`function()`, marked the way XLA marks the tiny loops that it runs without its scheduler.

    Scheduling costs more than a short vector operation does. The function must hold no scatter, sort or library call.
    Since `vmap` can introduce those, a batch, and so every GPU launch, gets the unmarked function.
    """
    if not CAN_MARK:
        return function()
    # The arguments are what the function closes over. So none is unused, which would make XLA abort.
    traced, shapes = jax.make_jaxpr(function, return_shape=True)()

    def plain(*used: Any) -> Any:
        return jax.core.eval_jaxpr(traced.jaxpr, used)

    @jax.custom_batching.custom_vmap
    def marked(*used: Any) -> Any:
        return set_xla_metadata(jax.jit(plain)(*used), xla_cpu_small_call="true", inlineable="false")

    @marked.def_vmap
    def batched(size: int, mapped: Any, *used: Any) -> tuple[Any, Any]:
        outputs = jax.vmap(plain, tuple(0 if is_mapped else None for is_mapped in mapped), axis_size=size)(*used)
        return outputs, [True] * len(outputs)

    return jax.tree.unflatten(jax.tree.structure(shapes), marked(*traced.consts))  # type: ignore[no-any-return]
