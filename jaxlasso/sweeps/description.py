"""Python objects as JSON values that are the same in every process, by which a folder knows them again."""

from __future__ import annotations

import hashlib
import inspect
import json
import logging
import math
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_MOST_SPELT_OUT = 1000  # values of an array
_DEEPEST = 12  # objects within objects
_LONGEST_CHAIN = 24  # of functions and classes that refer to one another, which must fit Python's stack
_OPAQUE = np.random.RandomState | np.random.Generator | logging.Logger
_METHODS = FunctionType | staticmethod | classmethod | property | cached_property


def described(value: object) -> object:
    """An estimator by the parameters that are not its defaults, and the user's code by itself and what it refers to.

    A library's code is left out, so that an update of it does not make every folder a different one.
    """
    return _described(value, (), {})


def _described(value: object, within: tuple[int, ...], digests: dict[object, str | None]) -> object:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, type) and _is_users(value.__module__):
        return {"class": value.__name__, "code": _code(value, digests)}
    if isinstance(value, type | ModuleType):
        return value.__name__
    if isinstance(value, FunctionType):
        return {"function": value.__name__, "code": _code(value, digests)}
    if id(value) in within or len(within) > _DEEPEST or isinstance(value, _OPAQUE):
        return type(value).__name__
    inner = partial(_described, within=(*within, id(value)), digests=digests)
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
    parts, kind = _parts(value), type(value)
    if _is_users(kind.__module__):
        parts = {**(parts or {}), "code of the class": _code(kind, digests)}
    if parts is None:
        return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))
    return {"class": kind.__name__} | {name: inner(part) for name, part in parts.items()}


def _code(value: FunctionType | type, digests: dict[object, str | None]) -> str | None:
    """Each is read once. In `digests`, those that are still being read have None."""
    if value not in digests and sum(own is None for own in digests.values()) < _LONGEST_CHAIN:
        digests[value] = None
        digests[value] = digest(
            _described(_members(value) if isinstance(value, type) else _workings(value), (), digests)
        )
    return digests.get(value)


def _is_users(module: str | None) -> bool:
    """As opposed to Python's, jaxlasso's or an installed package's."""
    if module == "__main__":
        return True
    if (package := str(module).partition(".")[0]) == "jaxlasso":
        return False
    if (file := getattr(sys.modules.get(str(module)), "__file__", None)) is None:
        return package not in sys.stdlib_module_names and not hasattr(sys.modules.get(package), "__path__")
    return not (file.startswith(_STANDARD_LIBRARY) or "site-packages" in file or "dist-packages" in file)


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
    if isinstance(value, property):
        return {"get": value.fget, "set": value.fset}
    if isinstance(value, cached_property):
        return {"get": value.func}
    if isinstance(value, staticmethod | classmethod):
        return {"function": value.__func__}
    slots = (own for kind in type(value).__mro__ if _is_users(kind.__module__) for own in vars(kind).values())
    held = {own.__name__: getattr(value, own.__name__, None) for own in slots if inspect.ismemberdescriptor(own)}
    return {**(getattr(value, "__dict__", None) or {}), **held} or None


def _is_default(value: object, default: object) -> bool:
    return value is default or (
        isinstance(value, int | float | str) and type(value) is type(default) and value == default
    )


def _members(kind: type) -> list[object]:
    """Its bases, methods and public attributes. Python and libraries keep their own state in the private ones."""
    own = {
        name: member
        for name, member in sorted(vars(kind).items())
        if isinstance(member, _METHODS) or not name.startswith("_")
    }
    return [kind.__bases__, own]


def _workings(function: FunctionType) -> list[object]:
    code = function.__code__
    found: list[object] = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable that has no value yet
            found.append(cell.cell_contents)
    if not _is_users(function.__globals__.get("__name__")):
        return [function.__qualname__, *found]
    names = list(_names(code))
    named = {name: function.__globals__[name] for name in names if name in function.__globals__}
    return [
        code,
        function.__defaults__,
        function.__kwdefaults__,
        named,
        *found,
        *_read_from([*named.values(), *found], names),
    ]


def _read_from(values: list[object], names: list[str]) -> Iterator[object]:
    """What these names stand for in the user's modules among the values, and in their submodules."""
    modules = [own for own in values if isinstance(own, ModuleType)]
    for module in modules:
        if _is_users(module.__name__):
            yield (read := {name: vars(module)[name] for name in names if name in vars(module)})
            modules += [own for own in read.values() if isinstance(own, ModuleType) and own not in modules]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
