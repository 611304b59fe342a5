"""Tables as lanes. On a CPU they stay where they were drawn, in cache; a device is sent each as soon as it is drawn."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from functools import cached_property

import jax
import numpy as np
from jaxtyping import PyTree

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine.devices import numerics
from jaxlasso.engine.padding import pad
from jaxlasso.engine.programs import Kernel, Program
from jaxlasso.engine.steps import Steps
from jaxlasso.linear.indexing import row, with_row
from jaxlasso.simulations.truth import Truth

_HOST_LANES = 48  # a launch first zeroes all of its outputs, those of its padding too
_with_table = jax.jit(with_row, donate_argnums=0)  # in place


class Group:
    """Tables of one shape. Programs are compiled for `capacity` of them, and those past the last are zero.

    A table's results do not depend on its place, nor on the rest of its group.

    stack: on a device, the (capacity, p, n) columns.
    """

    def __init__(self, steps: Steps, capacity: int, n: int, p: int) -> None:
        self.steps, self.capacity, self.n, self.p = steps, capacity, n, p
        self.truths: list[Truth] = []
        self.stack: jax.Array | None = None
        self._adding = threading.Lock()

    def add(self, truth: Truth) -> bool:
        """Unless y holds no numbers, or rows may be copies of each other, which need folds of their own."""
        X = truth.X
        if truth.y.dtype.kind not in "biuf" or not (
            _are_distinct(X[:, 0]) or _are_distinct(X @ np.cos(np.arange(self.p)))
        ):
            return False
        with numerics(self.steps.platform):
            columns = jax.device_put(X.T) if self.steps.are_compiled else None
            with self._adding:
                if columns is not None:
                    stack = jax.numpy.zeros((self.capacity, self.p, self.n)) if self.stack is None else self.stack
                    self.stack = _with_table(stack, np.int32(len(self.truths)), columns)
                self.truths.append(truth)
        return True

    @cached_property
    def y(self) -> AnyArray:
        """(capacity, n), once every table has been added."""
        y = np.zeros((self.capacity, self.n))
        y[: len(self.truths)] = [truth.y for truth in self.truths]
        return self.steps.place(y)

    def table(self, place: int) -> np.ndarray:
        """One table's X, on the host."""
        return self.truths[place].X if self.stack is None else np.asarray(self.steps(row)(self.stack, place)).T

    def launch(self, kernel: Kernel, shared: PyTree, lanes: np.ndarray, each: int, **static: Hashable) -> PyTree:
        """`kernel(shared, lane, **static)` for these numbers, out of `each` for every table.

        The host's outputs have a row for each of `lanes`. A device's stay there, and have one for every possible
        number, so that their shape never changes. Lanes that were not asked for run as lane -1, which should do little.
        """
        program = Program(kernel, tuple(static.items()), self.steps.platform, lockstep=self.stack is not None)

        def run(numbers: np.ndarray, count: int) -> PyTree:
            with numerics(self.steps.platform):
                return program.compile(shared, numbers)(shared, numbers, np.int32(count))

        if program.lockstep:
            numbers = np.full(self.capacity * each, -1, np.int32)
            numbers[lanes] = lanes
            return run(numbers, len(numbers))
        batches = [lanes[at : at + _HOST_LANES].astype(np.int32) for at in range(0, len(lanes), _HOST_LANES)]
        parts = [jax.device_get(run(pad(own, _HOST_LANES), len(own))) for own in batches]
        return jax.tree.map(lambda *leaves: (np.concatenate(leaves) if leaves[1:] else leaves[0])[: len(lanes)], *parts)


def _are_distinct(values: np.ndarray) -> bool:
    return bool(np.diff(np.sort(values)).all())
