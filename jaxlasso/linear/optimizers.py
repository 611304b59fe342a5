"""Optax's optimisers, by name."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxlasso.core.errors import InputError

if TYPE_CHECKING:
    from optax import GradientTransformation


@cache
def named(text: str) -> Callable[..., GradientTransformation]:
    """The function from a step schedule to the optimiser, for text such as "adam" or "sgd(momentum=0.9)"."""
    import optax

    name, options = _parse(text)
    make = getattr(optax, name, None)
    if not inspect.isfunction(make) or next(iter(inspect.signature(make).parameters), None) != "learning_rate":
        raise InputError(f"Optax has no optimiser {name!r} that takes a step. Try adam, sgd, rmsprop or adagrad.")

    def one_step(b: jax.Array) -> object:
        optimizer = make(lambda t: 1.0, **options)
        return optimizer.update(b, optimizer.init(b), b)

    try:
        jax.eval_shape(one_step, np.zeros(2, np.float32))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The optimizer {text!r} cannot step from subgradients alone, as it is given: {error}"
        ) from None
    return partial(make, **options)


def _parse(text: str) -> tuple[str, dict[str, object]]:
    """The text is read, and never run."""
    try:
        match ast.parse(text.strip(), mode="eval").body:
            case ast.Name(name):
                return name.lower(), {}
            case ast.Call(ast.Name(name), [], keywords):
                return name.lower(), {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError):
        pass
    raise InputError(f"The optimizer {text!r} is neither a name such as adam, nor a call such as sgd(momentum=0.9).")
