"""Compiled programs kept on disk between runs.

JAX's own cache is keyed by the lowered program, so a hit still pays for tracing, which takes longer than most jobs.
This one is keyed by what is known beforehand: the kernel, its options, the shapes, the code that was imported, the
backend and the processor.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import platform
import stat
import sys
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING

import jaxlasso
from jaxlasso.core.errors import JaxlassoWarning
from jaxlasso.engine.process import imported_sources

if TYPE_CHECKING:
    from jax import Device
    from jax.stages import Compiled

_MOST_BYTES = 2**29  # about a thousand programs
# The lines of /proc/cpuinfo, on x86 and on ARM, that tell which instructions XLA may use.
_PROCESSOR_FIELDS = ("model name", "flags", "CPU implementer", "CPU part", "Features")
_OFF = ("", "0", "off", "false", "no")
_folder: Path | None = None


def enable_cache(folder: str | os.PathLike[str] | None = None) -> None:
    """Keep compiled programs in `folder`, or without one, in the default place.

    The default needs no call. It is `jaxlasso` in the user's cache folder, unless the environment variable
    `JAXLASSO_CACHE` names another folder, or is `off`, `false`, `no`, `0` or empty.

    The files are executable code, so a folder that anyone else can write to is not used. A missing, read-only or
    damaged cache only costs time.
    """
    global _folder
    _folder = Path(folder) if folder else None


def current_folder() -> Path | None:
    """Where compiled programs are kept, if anywhere."""
    if _folder is not None:
        return _folder
    if (named := os.environ.get("JAXLASSO_CACHE")) is not None:
        return None if named.lower() in _OFF else Path(os.path.expanduser(named))
    from platformdirs import user_cache_path

    try:
        return user_cache_path("jaxlasso", appauthor=False)
    except RuntimeError:  # the user has no home
        return None


def load_or_compile(description: str, device: Device, compile_now: Callable[[], Compiled]) -> Compiled:
    """The program that `description` fully identifies, for one device."""
    folder = current_folder()
    if folder is None or not _is_usable(folder):
        return compile_now()
    with suppress(Exception):  # JAX calls this interface experimental
        from jax.experimental.serialize_executable import deserialize_and_load

        content = _read_private(_file(folder, description, device))
        code, inputs, outputs = pickle.loads(zlib.decompress(content))  # zlib's checksum finds damage
        _bind_lapack()
        return deserialize_and_load(code, inputs, outputs, backend=device.client, execution_devices=[device])
    compiled = compile_now()
    with suppress(Exception):
        from jax.experimental.serialize_executable import serialize

        if not _has_jax_cache():  # the name is worked out again, since tracing may have imported more code
            _store(_file(folder, description, device), zlib.compress(pickle.dumps(serialize(compiled)), 1))
    return compiled


def _is_usable(folder: Path) -> bool:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder, folder.stat()):
            return True
    except OSError:
        return False
    warnings.warn(
        f"Compiled programs are not kept in {folder}, because another user can write to it. Use a folder that "
        "you own, after chmod go-w.",
        JaxlassoWarning,
        stacklevel=1,
    )
    return False


def _is_private(path: Path, status: os.stat_result) -> bool:
    if sys.platform == "win32":  # `stat` shows no rights there, and a user's profile is private
        return path.resolve().is_relative_to(Path.home())
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _read_private(file: Path) -> bytes:
    """The file is checked once it is open, so no other can take its place between the check and the reading."""
    with file.open("rb") as opened:
        if not _is_private(file, os.fstat(opened.fileno())):
            raise PermissionError(f"Another user can write to {file}.")
        with suppress(OSError):  # a read-only cache is still of use
            os.utime(file)  # the files that were used longest ago are removed first
        return opened.read()


def _has_jax_cache() -> bool:
    """A program that came from JAX's own cache serialises without its machine code, and would fail when next run."""
    import jax

    return all(jax.config.values[name] for name in ("jax_enable_compilation_cache", "jax_compilation_cache_dir"))


def _file(folder: Path, description: str, device: Device) -> Path:
    if not (sources := imported_sources()):
        raise LookupError("The source on disk is not the code that this process runs, which therefore has no key.")
    optax = sys.modules["optax"].__version__ if "optax" in sys.modules else _installed_optax()
    backend = device.platform, device.client.platform_version, device.device_kind, device.id
    identity = f"{_code(sources)} {optax} {backend} {os.environ.get('XLA_FLAGS')} {_processor()} {description}"
    return folder / f"{hashlib.sha256(identity.encode()).hexdigest()}.program"


def _store(file: Path, content: bytes) -> None:
    with NamedTemporaryFile(dir=file.parent, suffix=".program", delete=False) as partial:
        partial.write(content)
    os.replace(partial.name, file)
    total = 0
    for other in sorted(file.parent.glob("*.program"), key=lambda path: -path.stat().st_mtime):
        if (total := total + other.stat().st_size) > _MOST_BYTES:
            other.unlink(missing_ok=True)


@cache
def _code(sources: tuple[str, ...]) -> str:
    """Changes whenever this package's source does, or a library that every kernel is traced with."""
    import jax
    import jaxlib
    import numpy

    digest = hashlib.sha256()
    for source in sources:
        digest.update(Path(source).read_bytes())
    versions = [library.__version__ for library in (jaxlasso, jax, jaxlib, numpy)]
    return f"{digest.hexdigest()} {versions} {platform.python_version()}"


@cache
def _installed_optax() -> str:
    """Optax is slow to import, and few kernels need it."""
    from importlib.metadata import version

    return version("optax")


@cache
def _processor() -> str:
    """Machines that share a home folder share the cache, and code for one processor can crash another."""
    from numpy._core._multiarray_umath import __cpu_features__

    fields: set[str] = set()
    with suppress(OSError):  # NumPy's shorter list of features must do where this file is missing
        fields = {line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith(_PROCESSOR_FIELDS)}
    return f"{platform.system()} {platform.machine()} {__cpu_features__} {sorted(fields)}"


def _bind_lapack() -> None:
    """JAX does this when it lowers a factorisation. A loaded program was never lowered, and would crash without it.

    The function is private. It is called by name so that, should it go, this raises and the program is compiled.
    """
    from jaxlib.cpu import _lapack

    _lapack.initialize()
