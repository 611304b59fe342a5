"""Where kernels run, and in which numerical mode."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax

from jaxlasso.core.errors import InputError, JaxlassoWarning
from jaxlasso.core.work import Work

# A card takes about as long over a few problems as over hundreds, and must compile for seconds before it starts.
_LEAST_FOR_A_CARD = Work(problems=32, core_seconds=4)


def is_worth_a_card(work: Work) -> bool:
    return work.problems >= _LEAST_FOR_A_CARD.problems and work.core_seconds >= _LEAST_FOR_A_CARD.core_seconds


def choose(device: str, work: Work) -> str:
    """The platform for a job of this size."""
    return resolve("cpu" if device == "auto" and not is_worth_a_card(work) else device)


def resolve(device: str) -> str:
    """The platform, "cpu" or "cuda", that `device` stands for on this machine, for a job that is large enough."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
    if device == "cpu":
        return "cpu"
    if local_devices("cuda"):
        return "cuda"
    failure = _start_jax()
    if device == "cuda" and failure:
        raise InputError(f"The device cuda was asked for, but JAX could not start it: {failure}")
    if device == "cuda":
        raise InputError(
            "The device cuda was asked for, but JAX finds no CUDA device. "
            "Install the `cuda` or `cuda12` extra on a machine with an NVIDIA GPU, or use the device cpu."
        )
    if failure:
        _warn_once(f"Using the CPU, because JAX could not start another device: {failure}")
    return "cpu"


@cache
def _warn_once(message: str) -> None:
    warnings.warn(message, JaxlassoWarning, stacklevel=1)


@cache
def _start_jax() -> str:
    """Start JAX's backends. One that is broken stops them all, so the CPU then starts alone, and this says why."""
    try:
        jax.local_devices()
    except (RuntimeError, AssertionError) as error:  # the latter where JAX_PLATFORMS names only absent hardware
        chosen = jax.config.values["jax_platforms"]
        jax.config.update("jax_platforms", "cpu")
        try:
            jax.local_devices(backend="cpu")
        finally:
            jax.config.update("jax_platforms", chosen)
        return str(error) or f"it found none of {chosen}."
    return ""


@cache
def local_devices(platform: str) -> tuple[Any, ...]:
    _start_jax()
    try:
        return tuple(jax.local_devices(backend=platform))
    except RuntimeError as error:
        if platform == "cpu":
            raise InputError(f"JAX has no CPU device. If JAX_PLATFORMS is set, add cpu to it. ({error})") from None
        return ()


@contextmanager
def numerics(platform: str) -> Iterator[None]:
    """Float64 and full-precision products, for this thread only.

    CUDA would multiply float32 in TF32. A CPU's default is full precision already, and asking for the highest there
    makes JAX 0.12 multiply a matrix by a vector twelve times as slowly.
    """
    with (
        jax.enable_x64(True),
        jax.default_matmul_precision("default" if platform == "cpu" else "highest"),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.default_device(local_devices(platform)[0]),
    ):
        yield
