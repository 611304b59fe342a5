"""Where kernels run, and in which numerical mode."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import jax

from jaxlasso.core.errors import InputError


def resolve(device: str) -> str:
    """The platform, "cpu" or "cuda", that `device` stands for on this machine."""
    if device not in ("auto", "cpu", "cuda"):
        raise InputError(f"device must be auto, cpu or cuda, not {device!r}.")
    if device == "cpu":
        return "cpu"
    if local_devices("cuda"):
        return "cuda"
    if device == "cuda":
        raise InputError(
            "The device cuda was asked for, but JAX finds no CUDA device. "
            "Install the `cuda` extra on a machine with an NVIDIA GPU, or use the device cpu."
        )
    return "cpu"


@cache
def local_devices(platform: str) -> tuple[Any, ...]:
    try:
        return tuple(jax.local_devices(backend=platform))
    except RuntimeError:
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
