"""Makes one of two CPU devices pass for an H100, and records all that happens on it.

The hooks are in JAX, below the library, which therefore runs as it would on a card. They use JAX's private names, and
are written for the release in requirements.txt.
"""

import os
import sys
import threading
import time
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax._src import array, config, core, pjit, stages
from jax._src.interpreters import pxla

from bench.estimate import h100, host, trips

_SHARE_OF_MEMORY = 0.75  # that JAX reserves
_XLA_THREADS = 8  # a batched LAPACK call waits for XLA's threads, so a few such calls at once would deadlock two


@dataclass
class Record:
    """What one call of a job did. Transfers are listed by the line of the library that made them."""

    launches: Counter["Program"] = field(default_factory=Counter)
    taken: dict["Program", dict[str, np.ndarray]] = field(default_factory=lambda: defaultdict(Counter))
    new: list["Program"] = field(default_factory=list)
    uploads: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    downloads: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    compiling: list[float] = field(default_factory=list)  # seconds of tracing, and of compiling for the host


class _Thread(threading.local):
    is_ours = False  # JAX is working for the stand-in, not for the job


_thread, _one_at_a_time = _Thread(), threading.RLock()
_programs: dict[object, "Program"] = {}
_record = Record()
_on_card: list[jax.Array] = []


def new_record() -> Record:
    global _record
    _record = Record()
    return _record


@contextmanager
def ours() -> Iterator[None]:
    before, _thread.is_ours = _thread.is_ours, True
    try:
        with host.set_aside():
            yield
    finally:
        _thread.is_ours = before


def _card() -> jax.Device:
    """The first device, since that is where JAX puts what it is not told to put elsewhere."""
    return jax.devices("cpu")[0]


def _hold(arrays: Sequence[jax.Array] = ()) -> None:
    """Keep these arrays, and free the earlier ones that the job has dropped.

    A card's memory is a pool, so freeing it costs the host nothing. Here it is slow, and must stay off the job's clock.
    """
    with _one_at_a_time:
        # The list, the loop and the call refer to each.
        _on_card[:] = [each for each in _on_card if sys.getrefcount(each) > 3]
        known = set(map(id, _on_card))
        _on_card.extend({id(a): a for a in arrays if id(a) not in known and _card() in a.devices()}.values())


def _caller() -> str:
    """The nearest lines of the library on the stack, from three different files."""
    frame, lines = sys._getframe(), {}
    while frame and len(lines) < 3:
        if frame.f_globals.get("__name__", "").startswith("jaxlasso."):
            lines.setdefault(os.path.basename(frame.f_code.co_filename), frame.f_lineno)
        frame = frame.f_back
    return " < ".join(f"{file}:{line}" for file, line in lines.items())


class Program:
    """A traced program: it runs on the CPU, and if it is meant for the card, can be compiled for that too."""

    def __init__(self, params: Mapping[str, Any], device: jax.Device, options: Mapping[str, object]) -> None:
        self.device, self.options, self.sites = device, dict(options), {}
        self.donated = [number for number, is_donated in enumerate(params["donated_invars"]) if is_donated]
        self.jaxpr = trips.labelled(params["jaxpr"], self.sites)
        self.shapes = [jax.ShapeDtypeStruct(a.shape, a.dtype, weak_type=a.weak_type) for a in self.jaxpr.in_avals]
        self.is_x64 = jax.config.jax_enable_x64 or any(shape.dtype.itemsize == 8 for shape in self.shapes)
        largest = max([*self.jaxpr.in_avals, *self.jaxpr.out_avals], key=lambda aval: aval.size)
        self.name = f"{params['name']} {list(largest.shape)} from {_caller()}"
        _record.new.append(self)

    @property
    def is_on_card(self) -> bool:
        return self.device == _card()

    def _jitted(self) -> Any:
        return jax.jit(lambda *given: core.jaxpr_as_fun(self.jaxpr)(*given), donate_argnums=self.donated)

    def for_card(self, kept: Path | None) -> h100.Compiled:
        with ours(), jax.enable_x64(self.is_x64):
            return h100.compile_for_card(self._jitted(), self.shapes, self.options, kept)

    @cached_property
    def _on_cpu(self) -> stages.Compiled:
        shapes = [shape.update(sharding=jax.sharding.SingleDeviceSharding(self.device)) for shape in self.shapes]
        if self.is_on_card:
            counting = jax.jit(partial(trips.run_counting, self.jaxpr, self.sites), donate_argnums=self.donated)
            return counting.lower(*shapes).compile()
        from jaxlasso.engine.programs import _with_options

        start = time.process_time()
        compiled = _with_options(self._jitted().lower(*shapes), self.options)
        _record.compiling.append(time.process_time() - start)
        return compiled

    def __call__(self, *arguments: Any) -> list[jax.Array]:
        with ours(), _one_at_a_time, jax.default_device(self.device), jax.enable_x64(self.is_x64):
            for argument in arguments:
                _note_move(argument, self.device)
            _hold()
            compiled, start = self._on_cpu, time.process_time()
            results = jax.block_until_ready(compiled(*jax.device_put(arguments, self.device)))
            spent = time.process_time() - start
            if self.is_on_card:
                results, counts = results
                _hold(results)
                _record.launches[self] += 1
                for label, values in counts.items():
                    _record.taken[self][label] += np.asarray(values, np.int64)
        if not self.is_on_card:
            host.charge(spent)
        return results


def _note_move(value: Any, device: jax.Device) -> None:
    was_on_card = isinstance(value, jax.Array) and _card() in value.devices()
    if was_on_card != (device == _card()):
        size = value.nbytes if hasattr(value, "nbytes") else 8
        (_record.downloads if was_on_card else _record.uploads)[_caller()].append(size)


def _device_of(arguments: Sequence[Any]) -> jax.Device:
    for argument in arguments:
        if getattr(argument, "committed", False) and argument.sharding is not None:
            return next(iter(argument.sharding.device_set))
    return config.default_device.value or _card()


def _program(params: Mapping[str, Any], device: jax.Device, options: Mapping[str, object]) -> Program:
    options = dict(params["compiler_options_kvs"]) | dict(options)
    key = params["jaxpr"], params["donated_invars"], device, str(options)
    with ours(), _one_at_a_time:
        if key not in _programs:
            _programs[key] = Program(params, device, options)
        return _programs[key]


def _replace(owner: object, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in the attribute's place. It is passed the original, which the stand-in still gets."""
    original = getattr(owner, name)

    def put(hook: Callable[..., Any]) -> None:
        def either(*args: Any, **kwargs: Any) -> Any:
            return original(*args, **kwargs) if _thread.is_ours else hook(original, *args, **kwargs)

        setattr(owner, name, either)

    return put


def install() -> None:
    """Call this before JAX starts."""
    os.environ["PJRT_NPROC"] = str(max(_XLA_THREADS, os.cpu_count() or 1))
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_traceback_in_locations_limit", 1)
    host.watch_threads()
    _pass_for_a_card()
    _watch_programs()
    _watch_transfers()


def _pass_for_a_card() -> None:
    card, cpu = jax.devices("cpu")
    jax.local_devices = lambda backend=None: [cpu if backend == "cpu" else card]

    def memory_stats(device: jax.Device) -> dict[str, int]:
        with ours():
            _hold()
            in_use = sum(each.nbytes for each in _on_card.copy() if not each.is_deleted())
        return {"bytes_limit": int(_SHARE_OF_MEMORY * h100.MEMORY), "bytes_in_use": in_use}

    type(card).memory_stats = memory_stats


def _watch_programs() -> None:
    """Every operation is a jitted call, or a call of what was lowered and compiled beforehand."""
    pjit._get_fastpath_data = lambda *_: None  # or later calls would not come through Python

    @_replace(pjit, "_infer_params")
    def trace(original: Callable[..., Any], *args: Any) -> Any:
        with host.set_aside(_record.compiling.append):
            return original(*args)

    @_replace(pjit, "_pjit_call_impl_python")
    def call(_: object, *arguments: Any, **params: Any) -> Any:
        return _program(params, _device_of(arguments), {})(*arguments), None, None, []

    @_replace(stages.Traced, "lower")
    def lower(_: object, traced: stages.Traced) -> SimpleNamespace:
        device = _device_of(traced._meta_tys_flat)

        def compile_(compiler_options: Mapping[str, object] | None = None) -> Callable[..., Any]:
            program = _program(traced._params, device, compiler_options or {})
            return lambda *args, **kwargs: traced.out_tree.unflatten(
                program(*traced._consts, *jax.tree.leaves((args, kwargs)))
            )

        return SimpleNamespace(compile=compile_)


def _watch_transfers() -> None:
    fetched: weakref.WeakValueDictionary[int, jax.Array] = weakref.WeakValueDictionary()  # JAX keeps the host's copy
    value = array.ArrayImpl._value.fget

    def fetch(each: jax.Array) -> np.ndarray:
        if not _thread.is_ours and id(each) not in fetched and _card() in each.devices():
            with ours():
                fetched[id(each)] = each
                _record.downloads[_caller()].append(each.nbytes)
        return value(each)

    def no_buffer(each: jax.Array, flags: int) -> memoryview:
        raise BufferError("A card's memory cannot be viewed, so NumPy must ask for a copy.")

    array.ArrayImpl._value, array.ArrayImpl.__buffer__ = property(fetch), no_buffer

    @_replace(pxla, "batched_device_put")
    def put(original: Callable[..., Any], *args: Any, **named: Any) -> jax.Array:
        with ours():
            placed = jax.block_until_ready(original(*args, **named))
            _note_move(args[2][0], next(iter(placed.devices())))
            _hold([placed])
            return placed

    @_replace(jax, "device_put")
    def place(original: Callable[..., Any], tree: Any, device: Any = None, **named: Any) -> Any:
        if not core.trace_state_clean():
            return original(tree, device, **named)
        with ours():
            placed = jax.block_until_ready(original(tree, device, **named))
            for before, after in zip(jax.tree.leaves(tree), jax.tree.leaves(placed), strict=True):
                _note_move(before, next(iter(after.devices())))
            _hold(jax.tree.leaves(placed))
            return placed
