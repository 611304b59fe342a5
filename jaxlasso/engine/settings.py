"""Limits on how the engine runs. None of them changes a fit beyond its tolerance."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from jaxlasso.core.errors import InputError, check_integer


@dataclass(frozen=True)
class Settings:
    memory: int | None = None
    batch_size: int | None = None
    threads: int | None = None
    progress: bool = True
    precision: str = "float64"
    end_early: bool = True


_current = ContextVar("jaxlasso_settings", default=Settings())  # noqa: B039 (frozen)


def current() -> Settings:
    return _current.get()


@contextmanager
def settings(**changes: Any) -> Iterator[None]:
    """Change the engine's limits inside a `with` block.

    memory: the budget in bytes. By default, half of what is free on the device, or in the container or Slurm job.
    batch_size: the most lanes in one launch.
    threads: host threads on the CPU. By default, one for each core that the process may use.
    progress: whether a long run shows its progress on standard error: a bar in a terminal, and lines in a log.
    precision: "float32" makes least-squares paths iterate with float32 products wherever that converges, for
        a card that is slow in float64. Every fit is still certified, and returned, in float64.
    end_early: whether an automatic grid ends once its cross-validated loss has clearly turned upwards.
    """
    for name, value in changes.items():
        if name not in Settings.__dataclass_fields__:
            raise InputError(f"Unknown setting {name!r}; choose from {', '.join(Settings.__dataclass_fields__)}.")
        if name in ("memory", "batch_size", "threads") and value is not None:
            check_integer(value, name, 1)
        if name == "end_early" and value not in (True, False):
            raise InputError(f"{name} must be True or False, not {value!r}.")
    if changes.get("precision", "float64") not in ("float32", "float64"):
        raise InputError(f"precision must be float32 or float64, not {changes['precision']!r}.")
    token = _current.set(replace(current(), **changes))
    try:
        yield
    finally:
        _current.reset(token)
