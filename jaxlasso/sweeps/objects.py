"""Estimators that a caller gives as objects, where a spec's file could only name them."""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator, clone

from jaxlasso.core.errors import InputError
from jaxlasso.io import values
from jaxlasso.io.dataset import Dataset
from jaxlasso.io.options import ModelOptions
from jaxlasso.io.recipe import Recipe
from jaxlasso.selection.inputs import as_model
from jaxlasso.sweeps.description import described


class Given(Recipe):
    """An estimator and its grid, as `nested_cv` takes them, in the place of a model's name and options."""

    def __init__(self, model: BaseEstimator, grid: object, rule: object, scoring: str | None) -> None:
        as_model(model)
        super().__init__(ModelOptions(scoring=scoring))
        self._model, self._grid, self.name = clone(model), grid, type(model).__name__
        self.rule = values.rule(rule) if isinstance(rule, str) else rule  # type: ignore[assignment]

    def estimator(self, data: Dataset, family: str, seed: int = 0, rival: str | None = None) -> BaseEstimator:
        if data.unpenalized:
            raise InputError("unpenalized does not apply to an estimator object. Set its penalty_factor instead.")
        return seeded(self._model, seed)

    def axes(self, model: BaseEstimator, seed: int = 0) -> Any:
        return self._grid

    def describe(self) -> dict[str, object]:
        parts = {"model": self._model, "rule": self.rule, "scoring": self.options.scoring, "grid": self._grid}
        return {name: described(part) for name, part in parts.items()}


def seeded(estimator: BaseEstimator, seed: int) -> BaseEstimator:
    """With this seed for any `random_state` in it that is None, so that a piece can be repeated."""
    params = estimator.get_params(deep=True)
    unset = [name for name, value in params.items() if value is None and name.rpartition("__")[2] == "random_state"]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed)) if unset else estimator
