"""From a kernel for one lane to a compiled program for a batch."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.stages import Compiled
from jax.tree_util import PyTreeDef
from jaxtyping import PyTree

from jaxlasso.engine import background, resident
from jaxlasso.engine.cache import load_or_compile
from jaxlasso.engine.devices import local_devices, numerics
from jaxlasso.engine.process import check_not_forked

Kernel = Callable[..., Any]
# Host threads already fill the cores, so splitting one small operation among them only adds hand-offs. And a
# reduction that is left whole is vectorised, where one rewritten as a tree is not.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner,tree_reduction_rewriter",
}
_QUICK_COMPILE = {"xla_cpu_use_fusion_emitters": False}
# cuBLAS adds a product to a matrix in one pass, where Triton takes two; and Triton's many variants are slow to compile.
_CUDA_OPTIONS = {"xla_gpu_enable_triton_gemm": False}
_refused: set[str] = set()


class Program(NamedTuple):
    """All that decides which code is compiled, apart from the shapes of the arguments."""

    kernel: Kernel
    static: tuple[tuple[str, Hashable], ...]
    platform: str
    lockstep: bool  # all lanes of the batch advance together, rather than one after another
    devices: int = 1
    quick_compile: bool = True  # on a CPU, halve the compile time; long elementwise loops then run a third slower

    def function(self) -> Callable[[Any, Any, Any], Any]:
        """A function of the shared arrays, a batch of lanes, and how many of those are not padding."""
        kernel = partial(self.kernel, **dict(self.static))
        solve = partial(_in_lockstep if self.lockstep else _in_turn, kernel)
        if self.devices == 1:
            return solve

        def share(shared: Any, lanes: Any, count: Any) -> Any:
            each = len(jax.tree.leaves(lanes)[0])
            return solve(shared, lanes, jnp.clip(count - each * lax.axis_index("lanes"), 0, each))

        # Each device runs its own loops, so none waits for another's slowest lane.
        whole, split = PartitionSpec(), PartitionSpec("lanes")
        return jax.shard_map(share, mesh=self._mesh(), in_specs=(whole, split, whole), out_specs=split, check_vma=False)

    def place(self, tree: Any) -> Any:
        """Put arrays on the program's devices, whole on each."""
        if self.devices == 1:
            return jax.device_put(tree, local_devices(self.platform)[0])
        return jax.device_put(tree, self._sharding(split=False))

    def compile(self, shared: Any, lanes: Any) -> Callable[[Any, Any, Any], Any]:
        key = self._key(shared, lanes)
        return resident.find_or_make(key, partial(_compile, *key))

    def prepare(self, shared: PyTree, lanes: PyTree) -> None:
        """Start to compile or load the program for arguments of these shapes, and return at once.

        The leaves may be `jax.ShapeDtypeStruct`s. A script's exit, unlike the command's, waits for a compile that has
        begun, so prepare only what will be launched.
        """
        check_not_forked()
        key = self._key(shared, lanes)

        def make() -> None:
            with numerics(self.platform):
                resident.find_or_make(key, partial(_compile, *key))

        if not resident.has(key):
            background.start(make)

    def _key(self, shared: PyTree, lanes: PyTree) -> tuple[Program, PyTreeDef, tuple[Hashable, ...]]:
        leaves, structure = jax.tree.flatten((shared, lanes))
        return self, structure, tuple((leaf.shape, leaf.dtype) for leaf in leaves)

    def _mesh(self) -> Mesh:
        return Mesh(np.array(local_devices(self.platform)[: self.devices]), ("lanes",))

    def _sharding(self, split: bool) -> NamedSharding:
        return NamedSharding(self._mesh(), PartitionSpec("lanes") if split else PartitionSpec())


def _compile(program: Program, structure: Any, shapes: tuple[Any, ...]) -> Compiled:
    def compile_now() -> Any:
        shared, lanes = jax.tree.unflatten(structure, [jax.ShapeDtypeStruct(*shape) for shape in shapes])
        options: dict[str, Any] = {}
        if program.devices > 1:
            options["in_shardings"] = tuple(map(program._sharding, (False, True, False)))
        lowered = jax.jit(program.function(), **options).lower(shared, lanes, jax.ShapeDtypeStruct((), np.int32))
        on_cpu = _CPU_OPTIONS | (_QUICK_COMPILE if program.quick_compile else {})
        return _with_options(lowered, on_cpu if program.platform == "cpu" else _CUDA_OPTIONS)

    name = f"{program.kernel.__module__}.{program.kernel.__qualname__}"
    description = f"{name} {program[1:]} {structure} {shapes}"
    # Code from outside the package, such as a user's optimiser, has no name that lasts beyond this process.
    if program.devices > 1 or not name.startswith("jaxlasso.") or "<" in description or not _is_ours(program.static):
        return compile_now()
    return load_or_compile(description, local_devices(program.platform)[0], compile_now)


def _is_ours(option: object) -> bool:
    """Whether all of the option's behaviour is in source that the cache's key covers, unlike a user's subclass."""
    if type(option).__module__.partition(".")[0] not in ("builtins", "numpy", "jaxlasso"):
        return False
    if is_dataclass(option):
        return all(_is_ours(getattr(option, field.name)) for field in fields(option))
    return not isinstance(option, tuple) or all(map(_is_ours, option))


def _with_options(lowered: Any, options: dict[str, Any]) -> Any:
    """XLA's options come and go between releases. These only tune speed, so one that it refuses is left out."""
    while True:
        tried = {name: value for name, value in options.items() if name not in _refused}
        try:
            return lowered.compile(tried)
        except jax.errors.JaxRuntimeError as error:
            if not (named := {name for name in tried if name in str(error)}):
                raise
            _refused.update(named)


def _in_lockstep(kernel: Kernel, shared: Any, lanes: Any, count: Any) -> Any:
    return jax.vmap(kernel, in_axes=(None, 0))(shared, lanes)


def _in_turn(kernel: Kernel, shared: Any, lanes: Any, count: Any) -> Any:
    """One lane after another: each stays in the core's cache, and stops as soon as it is done."""

    def lane(i: Any) -> Any:
        return jax.tree.map(lambda leaf: lax.dynamic_index_in_dim(leaf, i, keepdims=False), lanes)

    capacity = len(jax.tree.leaves(lanes)[0])
    if capacity == 1:
        return jax.tree.map(lambda leaf: leaf[None], kernel(shared, lane(0)))
    kernel = jax.jit(kernel)  # traced once, for its shapes and for the loop

    def solve(i: Any, outputs: Any) -> Any:
        result = kernel(shared, lane(i))
        return jax.tree.map(lambda out, new: lax.dynamic_update_index_in_dim(out, new, i, 0), outputs, result)

    shapes = kernel.eval_shape(shared, lane(0))
    empty = jax.tree.map(lambda leaf: jnp.zeros((capacity, *leaf.shape), leaf.dtype), shapes)
    return lax.fori_loop(0, count, solve, empty)
