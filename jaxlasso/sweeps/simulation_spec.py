"""A spec that has `methods` is a simulation's. Its keys are the arguments of `simulate`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from jaxlasso.core.errors import InputError
from jaxlasso.io import schemes, values
from jaxlasso.models.tuned import IN_SIMULATIONS, Tuned
from jaxlasso.selection.splits import check_seed
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.entries import check_distinct, keyed, listed, text, within
from jaxlasso.sweeps.sources import as_dataset
from jaxlasso.sweeps.spec import NAME_IT, Method, each_entry, read_methods

_KEYS = ("design", "factors", "methods", "measures", "replicates", "seed")
_AS_GIVEN = "none"  # the `cv` of a method that is fitted with the parameters that it has


class SimulationSpec(NamedTuple):
    arguments: dict[str, Any]


def is_simulation(content: Mapping[str, object]) -> bool:
    return "methods" in content and "data" not in content


def read_simulation(content: Mapping[str, object]) -> SimulationSpec:
    given = keyed(content, _KEYS, needs=["methods", "factors"])
    with within("factors"):
        factors = keyed(given["factors"])
        if "family" in factors:
            raise InputError("the family decides what a model's name means, so give it under design.")
    with within("design"):
        design = Design(**keyed(given.get("design", {}), [field.name for field in fields(Design)]))
    seed = check_seed(given.get("seed", 0))
    methods = each_entry(given["methods"], "methods", lambda entry: _methods(entry, design.family, seed))
    check_distinct((name for name, _ in methods), "the method", NAME_IT)
    return SimulationSpec(given | {"design": design, "factors": factors, "methods": dict(methods), "seed": seed})


def _methods(entry: object, family: str, seed: int) -> list[tuple[str, BaseEstimator]]:
    given = keyed(entry) if isinstance(entry, Mapping) else {"model": entry}
    is_named_by_cv = "cv" in given and ("name" not in given or len(listed(given["cv"])) > 1)
    ways = [text(cv, "cv").strip().lower() for cv in listed(given.pop("cv", 5))]
    return [
        (method.title + (f" cv={cv}" if is_named_by_cv else ""), _estimator(method, cv, family, seed))
        for method in read_methods(given)
        for cv in ways
    ]


def _estimator(method: Method, cv: str, family: str, seed: int) -> BaseEstimator:
    recipe = method.recipe
    model = recipe.estimator(as_dataset(np.empty((0, 0)), np.empty(0)), family, seed)
    if cv == _AS_GIVEN:
        if method.grid:
            raise InputError(f'cv = "{_AS_GIVEN}" tunes nothing, so it has no use for a grid.')
        return model
    if cv not in IN_SIMULATIONS and not cv.isdecimal() and cv not in ("loo", "3x2", "5x2"):
        raise InputError(f"cv must be a number of folds, loo, 3x2, 5x2, validation, oracle or none, not {cv!r}.")
    folds = cv if cv in IN_SIMULATIONS else schemes.splitter(values.scheme(cv, "cv"), seed)
    rule, scoring = values.build(recipe.rule), recipe.options.scoring
    return Tuned(model, recipe.axes(model, seed), folds, rule, scoring=scoring, random_state=seed)
