"""Python objects as JSON values that are the same in every process, by which a folder knows them again."""

from __future__ import annotations

import hashlib
import inspect
import json
import math
import re
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_MOST_SPELT_OUT = 1000  # values of an array
_DEEPEST = 12  # objects within objects


def described(value: object, within: tuple[int, ...] = ()) -> object:
    """An estimator by the parameters that are not its defaults, and a function by its code and what that refers to."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, type | ModuleType):
        return value.__name__
    if id(value) in within or len(within) > _DEEPEST or isinstance(value, np.random.RandomState | np.random.Generator):
        return type(value).__name__
    inner = partial(described, within=(*within, id(value)))
    if hasattr(value, "items") and hasattr(value, "keys"):
        return {str(key): inner(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [inner(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(digest, map(inner, value)))
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.size <= _MOST_SPELT_OUT or array.dtype == object:
            return inner(array.tolist())
        return hashlib.sha256(str(array.shape).encode() + array.tobytes()).hexdigest()
    if isinstance(value, FunctionType):
        return {"function": value.__name__, "code": digest(inner(_workings(value)))}
    if (parts := _parts(value)) is None:
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    return {"class": type(value).__name__} | {name: inner(part) for name, part in parts.items()}


def digest(description: object) -> str:
    return hashlib.sha256(json.dumps(description).encode()).hexdigest()[:16]


def _parts(value: object) -> Mapping[str, object] | None:
    if hasattr(value, "get_params"):
        defaults = {name: own.default for name, own in inspect.signature(type(value)).parameters.items()}
        given = value.get_params(deep=False)
        return {name: own for name, own in given.items() if not _is_default(own, defaults.get(name))}
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"function": value.__func__, "of": value.__self__}
    if isinstance(value, CodeType):
        return {"code": value.co_code.hex(), "constants": value.co_consts, "names": value.co_names}
    if hasattr(value, "dist") and hasattr(value, "args") and hasattr(value, "kwds"):  # one of SciPy's distributions
        return {"name": value.dist.name, "arguments": value.args, "keywords": value.kwds}
    return getattr(value, "__dict__", None) or None


def _is_default(value: object, default: object) -> bool:
    return value is default or (
        isinstance(value, int | float | str) and type(value) is type(default) and value == default
    )


def _workings(function: FunctionType) -> list[object]:
    """A library's code is left out, so that an update of it does not make every folder a different one."""
    code = function.__code__
    found: list[object] = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            found.append(cell.cell_contents)
    if code.co_filename.startswith(_LIBRARIES):
        return [function.__qualname__, *found]
    named = {name: function.__globals__[name] for name in _names(code) if name in function.__globals__}
    return [code, function.__defaults__, function.__kwdefaults__, named, *found]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
