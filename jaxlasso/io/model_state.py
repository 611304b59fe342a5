"""A fitted model as JSON plus a list of plain arrays, and back. Decoding runs no code named by the file."""

import dataclasses
import importlib
import inspect
import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jaxlasso.core.errors import InputError


@dataclass(frozen=True)
class NotSaved:
    """Stands for a parameter that is code, such as an Optax optimiser. Predicting does not need it."""

    description: str


class ForeignObjectError(InputError):
    """A value that is neither plain data nor an instance of one of our classes."""


def encode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    """JSON for `value`. Every JSON object has one key, its tag; arrays are appended to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or type(value) in (bool, int, float, str):
        return value
    if _class_name(type(value)):
        return {"object": [_class_name(type(value)), _encode_state(value, arrays)]}
    if isinstance(value, list | range):
        return [encode(item, arrays) for item in value]
    if type(value) is tuple:
        return {"tuple": [encode(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        if array.dtype.hasobject:
            return {"objects": [list(array.shape), encode(list(array.flat), arrays)]}
        arrays.append(array)
        return {"array": len(arrays) - 1}
    raise ForeignObjectError(
        f"A {type(value).__module__}.{type(value).__qualname__} cannot be saved: model files hold only "
        "jaxlasso's own models. Use pickle or skops for a model from another library."
    )


def _encode_state(value: Any, arrays: list[NDArray[Any]]) -> dict[str, Any]:
    if isinstance(value, tuple):
        state = value._asdict()  # type: ignore[attr-defined]
    elif dataclasses.is_dataclass(value):
        state = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        state = vars(value)
    parameters = value.get_params(deep=False) if hasattr(value, "get_params") else {}
    encoded = {}
    for name, item in state.items():
        try:
            encoded[name] = encode(item, arrays)
        except ForeignObjectError:
            if name not in parameters:
                raise
            encoded[name] = encode(NotSaved(type(item).__name__), arrays)
    return encoded


def decode(value: Any, arrays: list[NDArray[Any]]) -> Any:
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(decode(content, arrays))
        case "dict":
            return dict(decode(content, arrays))
        case "array":
            return arrays[content]
        case "objects":
            return np.fromiter(decode(content[1], arrays), object).reshape(content[0])
        case "object":
            return _build(content[0], {name: decode(item, arrays) for name, item in content[1].items()})
    raise ValueError(f"unknown tag '{tag}'")


def _build(name: str, state: dict[str, Any]) -> Any:
    cls = _find_class(name)
    if issubclass(cls, tuple):
        return cls(**state)
    instance = object.__new__(cls)
    if hasattr(cls, "get_params"):
        # A parameter added since the file was written takes its default.
        state = _defaults(cls) | state  # type: ignore[arg-type]
    for attribute, item in state.items():
        if attribute.startswith("__"):
            raise ValueError(f"'{attribute}' is not a model's attribute")
        object.__setattr__(instance, attribute, item)
    return instance


@cache
def _defaults(cls: Any) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}


def _class_name(cls: type) -> str | None:
    """The name that a file gives a class, or None if files may not hold it.

    Public classes go by their public name, so that moving one between modules breaks no file.
    """
    is_splitter = hasattr(cls, "get_n_splits") and hasattr(cls, "split")
    if is_splitter and getattr(sys.modules.get("sklearn.model_selection"), cls.__name__, None) is cls:
        return f"sklearn.model_selection.{cls.__name__}"
    is_record = dataclasses.is_dataclass(cls) or hasattr(cls, "_asdict")
    if not cls.__module__.startswith("jaxlasso.") or not (is_record or is_splitter or hasattr(cls, "get_params")):
        return None
    is_public = getattr(importlib.import_module("jaxlasso"), cls.__name__, None) is cls
    return f"{'jaxlasso' if is_public else cls.__module__}.{cls.__name__}"


def _find_class(name: str) -> type:
    module, _, attribute = name.rpartition(".")
    found = None
    if re.fullmatch(r"jaxlasso(\.[a-z]\w*)*|sklearn\.model_selection", module):
        with suppress(ModuleNotFoundError):
            found = getattr(importlib.import_module(module), attribute, None)
    if not isinstance(found, type) or not _class_name(found):
        raise ValueError(f"it names the class {name}, which this version of jaxlasso does not load")
    return found
