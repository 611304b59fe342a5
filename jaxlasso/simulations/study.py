"""What a simulation asks for, and the rows that answer it: one for each condition, method and replicate."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.engine import memory
from jaxlasso.engine.settings import current
from jaxlasso.selection.splits import check_seed
from jaxlasso.simulations.conditions import Condition, conditions_of
from jaxlasso.simulations.measures import Measure, measures_of
from jaxlasso.simulations.methods import Method, methods_of
from jaxlasso.simulations.truth import NoFreshRowsError, Truth
from jaxlasso.sweeps.description import described
from jaxlasso.sweeps.designs import Design
from jaxlasso.sweeps.entries import check_distinct

_ROW_BYTES = 2048  # with its slopes, in the copies that gathering makes
_LABELS = [("data", pa.string()), ("method", pa.string()), ("replicate", pa.int64())]
_DETAILS = [
    ("train_rows", pa.int64()),
    ("converged", pa.bool_()),
    ("device", pa.string()),
    ("error", pa.string()),
    ("best_index", pa.int64()),
    ("fit_params", pa.string()),
    ("fit_family", pa.string()),
    ("fit_intercept", pa.list_(pa.float64())),
    ("fit_columns", pa.list_(pa.int64())),
    ("fit_coef", pa.list_(pa.float64())),
    ("was_fitted", pa.bool_()),  # for this piece, and not only measured anew
    ("checksum", pa.list_(pa.float64())),  # of the table
    ("signatures", pa.string()),  # of the measures, as JSON
]
_TAKEN = (*(name for name, _ in _LABELS + _DETAILS), "version", "replicates")


@dataclass(frozen=True)
class Study:
    conditions: list[Condition]
    methods: list[Method]
    measures: list[Measure]
    replicates: int
    seed: int

    def __post_init__(self) -> None:
        names = [*self.factors, *(measure.name + ending for measure in self.measures for ending in ("", "_se"))]
        if taken := [name for name in names if name in _TAKEN]:
            raise InputError(f"The results have a column {taken[0]!r} of their own. Give yours another name.")
        check_distinct(names, "among the factors and the measures, the name")
        for condition in self.conditions:
            if not isinstance(condition.source.design, Design) and (users := self._users_of_fresh_rows(condition)):
                _check_fresh_rows(condition, users[0])

    def _users_of_fresh_rows(self, condition: Condition) -> list[str]:
        """Those that are known beforehand. Any other finds the same fault in its own rows."""
        ways = ("validation",) if condition.outline.has_slopes else ("validation", "oracle")
        methods = [f"The method '{own.name}'" for own in self.methods if own.chooses_by in ways]
        return methods + [f"The measure '{own.name}'" for own in self.measures if own.is_test_score]

    @classmethod
    def of(
        cls, design: object, methods: object, replicates: int, factors: object, measures: object, seed: int
    ) -> Study:
        seed, replicates = check_seed(seed), check_integer(replicates, "replicates", 1)
        checked, conditions = methods_of(methods, seed), conditions_of(design, factors, seed)
        rows = len(conditions) * len(checked) * replicates
        memory.require(_ROW_BYTES * rows, f"A simulation of {rows:,} fits")
        return cls(conditions, checked, measures_of(measures, [own.outline for own in conditions]), replicates, seed)

    @property
    def factors(self) -> list[str]:
        return list(self.conditions[0].labels)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.conditions), len(self.methods), self.replicates

    @cached_property
    def signatures(self) -> dict[str, str]:
        return {measure.name: measure.signature for measure in self.measures}

    def is_measured_in(self, signatures: str) -> bool:
        return self.signatures.items() <= json.loads(signatures).items()

    @property
    def schema(self) -> pa.Schema:
        return pa.schema([*_LABELS, *((measure.name, pa.float64()) for measure in self.measures), *_DETAILS])

    @property
    def description(self) -> dict[str, object]:
        return {
            "kind": "simulation",
            "seed": self.seed,
            "data names": [condition.name for condition in self.conditions],
            "model names": [method.name for method in self.methods],
            "data": {condition.name: condition.describe() for condition in self.conditions},
            "models": {method.name: described(method.estimator) for method in self.methods},
            "replicates": self.replicates,
            "measures": self.signatures,
        } | ({} if current().end_early else {"end_early": False})


def _check_fresh_rows(condition: Condition, user: str) -> None:
    try:
        _ = Truth(condition, 0).validation
    except NoFreshRowsError as error:
        raise InputError(f"{user}{f', at {condition.name}' if condition.labels else ''}: {error}") from None
    except Exception:  # it may be this replicate's alone, and is recorded in its rows
        return
