"""Compiled programs kept on disk between runs.

JAX's own cache is keyed by the lowered program, so a hit still pays for tracing, which takes longer than most jobs.
This one is keyed by what is known beforehand: the kernel, its options, the shapes, and the installed code.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import platform
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

_MOST_BYTES = 2**29
_folder: Path | None = None


def enable_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs in `folder`: by default `jaxlasso` in the user's cache folder.

    The files are executable code, so the folder must be yours alone. A missing, read-only or damaged cache only
    costs time.
    """
    global _folder
    _folder = Path(folder or Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "jaxlasso"))


def is_enabled() -> bool:
    return _folder is not None


def load_or_compile(description: str, device: Any, compile_now: Callable[[], Any]) -> Any:
    """The program that `description` fully identifies, for one device."""
    if _folder is None:
        return compile_now()
    with suppress(Exception):  # JAX calls this interface experimental
        from jax.experimental.serialize_executable import deserialize_and_load

        file = _file(_folder, description, device)
        code, inputs, outputs = pickle.loads(zlib.decompress(file.read_bytes()))  # zlib's checksum finds damage
        _prepare_linear_algebra()
        return deserialize_and_load(code, inputs, outputs, backend=device.client, execution_devices=[device])
    compiled = compile_now()
    with suppress(Exception):
        from jax.experimental.serialize_executable import serialize

        if not _has_jax_cache():
            _store(_file(_folder, description, device), zlib.compress(pickle.dumps(serialize(compiled)), 1))
    return compiled


def _has_jax_cache() -> bool:
    """A program that came from JAX's own cache serialises without its machine code, and would fail when next run."""
    import jax

    return all(jax.config.values[name] for name in ("jax_enable_compilation_cache", "jax_compilation_cache_dir"))


def _file(folder: Path, description: str, device: Any) -> Path:
    identity = f"{_installation()} {device.device_kind} {device.id} {os.environ.get('XLA_FLAGS')} {description}"
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.program"


def _store(file: Path, content: bytes) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with NamedTemporaryFile(dir=file.parent, suffix=".program", delete=False) as partial:
        partial.write(content)
    os.replace(partial.name, file)
    total = 0
    for other in sorted(file.parent.glob("*.program"), key=lambda path: -path.stat().st_mtime):
        if (total := total + other.stat().st_size) > _MOST_BYTES:
            other.unlink()


@cache
def _installation() -> str:
    """Changes whenever this package's source, the libraries that it traces, or the processor does."""
    from importlib.metadata import version

    import jax
    import jaxlib
    from numpy._core._multiarray_umath import __cpu_features__

    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    versions = (jax.__version__, jaxlib.__version__, version("optax"), platform.python_version())
    return f"{digest.hexdigest()} {versions} {platform.machine()} {__cpu_features__}"


@cache
def _prepare_linear_algebra() -> None:
    """JAX binds LAPACK when it first lowers a factorisation, and a loaded program was never lowered here."""
    import jax

    jax.jit(lambda a: jax.lax.linalg.cholesky(a, symmetrize_input=False)).lower(jax.ShapeDtypeStruct((1, 1), "float32"))
