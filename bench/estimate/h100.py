"""Compiles for an H100, on a machine that need have no card and no driver."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jax
from jax.experimental import topologies

MEMORY = 80 * 2**30 - 2**30
# NVIDIA's figures for the SXM card, under the names of XLA's GpuDeviceInfoProto.
_CARD = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "memory_bandwidth": 3_350_000_000_000,
    "device_memory_size": MEMORY,
    "l2_cache_size": 50 * 2**20,
    "shared_memory_per_core": 228 * 2**10,
    "shared_memory_per_block_optin": 227 * 2**10,
    "shared_memory_per_block": 48 * 2**10,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    **{f"registers_per_{unit}_limit": 2**16 for unit in ("core", "block")},
    **{f"thread_dim_limit_{axis}": most for axis, most in zip("xyz", (1024, 1024, 64), strict=True)},
    **{f"block_dim_limit_{axis}": 2**bits - 1 for axis, bits in zip("xyz", (31, 16, 16), strict=True)},
    **{f"{part}_version": '"13.0.0"' for part in ("driver", "runtime", "compile_time_toolkit")},
    "dnn_version": '"9.10.0"',
    "cub_version": '"3.1.2"',
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
}
# CUB's radix sort asks a real card for the size of its scratch space. XLA's own sort, which is slower, stands in.
_WITHOUT_A_CARD = {"xla_gpu_enable_cub_radix_sort": False}


class Compiled(NamedTuple):
    text: str
    core_seconds: float  # of lowering and compiling, with ptxas
    memory: int  # arguments, results and scratch space


@cache
def _sharding() -> jax.sharding.Sharding:
    name, figures = '"NVIDIA H100 80GB HBM3"', " ".join(f"{key}: {value}" for key, value in _CARD.items())
    target = (
        f'gpu_device_info {{ name: {name} {figures} }} device_description_str: {name} platform_name: "CUDA" '
        "runtime_version { major: 13 } dnn_version_info { major: 9 minor: 10 }"
    )
    card = topologies.get_topology_desc(platform="cuda", topology="1x1x1", target_config=target).devices[0]
    return jax.sharding.SingleDeviceSharding(card)


def core_seconds() -> float:
    return sum(os.times()[:4])


def compile_for_card(
    function: Callable[..., object],
    arguments: Sequence[jax.ShapeDtypeStruct],
    options: Mapping[str, object],
    kept: Path | None = None,
) -> Compiled:
    """A jitted function, compiled. One that was compiled before comes from the folder `kept`, with its time then."""
    placed = [argument.update(sharding=_sharding()) for argument in arguments]
    start = core_seconds()
    lowered = function.lower(*placed)
    lowering = core_seconds() - start
    if kept:
        identity = f"{jax.__version__} {_CARD} {options} {lowered.as_text(debug_info=True)}"
        file = kept / f"{hashlib.sha256(identity.encode()).hexdigest()}.json"
        if file.exists():
            return Compiled(*json.loads(file.read_text()))
    start = core_seconds()
    program = lowered.compile({**options, **_WITHOUT_A_CARD})
    seconds, use = lowering + core_seconds() - start, program.memory_analysis()
    held = use.argument_size_in_bytes + use.output_size_in_bytes + use.temp_size_in_bytes - use.alias_size_in_bytes
    compiled = Compiled(program.as_text(), seconds, held)
    if kept:
        kept.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compiled))
    return compiled


if __name__ == "__main__":  # a trial of the installation
    compile_for_card(jax.jit(jax.numpy.sin), [jax.ShapeDtypeStruct((8,), "float32")], {})
