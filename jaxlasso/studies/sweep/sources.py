"""The data of a sweep: a file, arrays in memory, or a design that is simulated afresh for each seed."""

from __future__ import annotations

import hashlib
import itertools
import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.io.dataset import Dataset, Summary, read_dataset
from jaxlasso.io.options import FileOptions, ModelOptions, Roles
from jaxlasso.io.recipe import Recipe
from jaxlasso.selection.features import encode
from jaxlasso.selection.inputs import check_groups, check_weight
from jaxlasso.studies.designs import Design, Sample
from jaxlasso.studies.sweep.entries import keyed, listed, text

_FAMILIES = ("auto", "gaussian", "binomial", "multinomial", "poisson")
_DESIGN_AXES = ("n", "p", "rho", "noise")


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def family(self) -> str: ...

    @property
    def has_own_folds(self) -> bool: ...

    @property
    def summary(self) -> str:
        """What was read, or what will be simulated."""

    def describe(self) -> dict[str, Any]:
        """All that decides the values, as JSON."""

    def draw(self, seed: int) -> Dataset: ...

    def errors(self, slopes: list[np.ndarray]) -> dict[str, list[Any]]:
        """Columns that compare fitted slopes with the true ones, where those are known."""


@dataclass(frozen=True)
class Observed:
    """One table for every seed."""

    name: str
    family: str
    data: Dataset

    @property
    def has_own_folds(self) -> bool:
        return self.data.splits is not None

    @property
    def summary(self) -> str:
        return str(self.data.summary)

    def describe(self) -> dict[str, Any]:
        """The values as read, so a file may move or be saved again, but no cell that matters may change."""
        data = self.data
        matrix, columns = encode(data.X)
        digest = hashlib.sha256(np.ascontiguousarray(matrix, "<f8").data)
        tests = None if data.splits is None else [test.tolist() for _, test in data.splits]
        vectors = [np.asarray(part).tolist() for part in (data.y, data.groups, data.weights, data.offset)]
        rest = [columns.encoded_names(), data.unpenalized, tests, vectors]
        digest.update(json.dumps(rest, default=str).encode())
        return {"family": self.family, "contents": digest.hexdigest()}

    def draw(self, seed: int) -> Dataset:
        return self.data

    def errors(self, slopes: list[np.ndarray]) -> dict[str, list[Any]]:
        return {}


@dataclass(frozen=True)
class Simulated:
    """A new table for each seed, and the same one for every model and split scheme."""

    name: str
    design: Design
    p: int
    coef: np.ndarray
    family = "gaussian"
    has_own_folds = False

    @property
    def summary(self) -> str:
        return f"Simulating {self.name}: {self.design.n:,} rows and {self.p:,} features for each seed"

    def describe(self) -> dict[str, Any]:
        return asdict(self.design) | {"p": self.p}

    def draw(self, seed: int) -> Dataset:
        sample = self.design(np.random.default_rng(seed), self.p)
        return _as_dataset(sample.X, sample.y)

    def errors(self, slopes: list[np.ndarray]) -> dict[str, list[Any]]:
        truth = Sample(np.empty(0), np.empty(0), self.coef, self.design.covariance)
        return {
            "true_selections": [np.count_nonzero(coef[self.coef != 0]) for coef in slopes],
            "emse": [float(truth.emse(coef)) for coef in slopes],
        }


def read_sources(entry: Any, base: Path) -> list[Source]:
    given = keyed(entry)
    if "file" in given:
        return _files(given, base)
    if "design" in given:
        return _designs(given)
    if "X" in given:
        return [_arrays(given)]
    raise InputError("give a file, or a design to simulate.")


def _files(entry: dict[str, Any], base: Path) -> list[Source]:
    known = [field.name for group in (Roles, FileOptions) for field in fields(group)]
    given = keyed(entry, ["file", "name", "family", *known], needs=["target"])
    roles, options = _options(Roles, given), _options(FileOptions, given)
    paths = [base / Path(str(file)).expanduser() for file in listed(given["file"])]
    return [_observed(given, path.stem, read_dataset(path, roles, options)) for path in paths]


def _options(group: Any, given: dict[str, Any]) -> Any:
    found: dict[str, Any] = {}
    for field in fields(group):
        if (key := field.name) in given:
            many = field.default == ()
            found[key] = [text(item, key) for item in listed(given[key])] if many else text(given[key], key)
    return group(**found)


def _designs(entry: dict[str, Any]) -> list[Source]:
    """One source for each combination of the values that are given as lists."""
    given = keyed(entry, ("design", "name", "coef", *_DESIGN_AXES), needs=["p"])
    axes = {key: listed(given[key]) for key in _DESIGN_AXES if key in given}
    fixed: dict[str, Any] = {"coef": listed(given["coef"])} if "coef" in given else {}
    stem = text(given.get("name", given["design"]), "name")
    found: list[Source] = []
    for chosen in itertools.product(*axes.values()):
        point = dict(zip(axes, chosen, strict=True))
        named = [f"{key}={value}" for key, value in point.items() if len(axes[key]) > 1]
        p = check_integer(point.pop("p"), "p", 1, 10**9)
        design = Design(pattern=given["design"], **fixed, **point)
        coef = replace(design, n=1)(np.random.default_rng(0), p).coef
        found.append(Simulated(" ".join([stem, *named]), design, p, coef))
    return found


def _arrays(entry: dict[str, Any]) -> Source:
    given = keyed(entry, ("X", "y", "name", "family", "groups", "weights", "offset"), needs=["y"])
    X = given["X"] if isinstance(given["X"], pd.DataFrame) else pd.DataFrame(encode(given["X"])[0])
    y = np.asarray(given["y"])
    if y.shape != (len(X),) or pd.isna(y).any():
        raise InputError(f"y must have one value, not missing, for each of the {len(X)} rows of X.")
    data = replace(
        _as_dataset(X, y.astype(object) if y.dtype.kind in "US" else y),
        groups=check_groups(given.get("groups"), len(X)),
        weights=None if given.get("weights") is None else check_weight(given["weights"], len(X)),
        offset=None if given.get("offset") is None else np.asarray(given["offset"]),
    )
    return _observed(given, "data", data)


def _observed(given: dict[str, Any], name: str, data: Dataset) -> Source:
    if (asked := given.get("family", "auto")) not in _FAMILIES:
        raise InputError(f"family must be one of {', '.join(_FAMILIES)}, not {asked!r}.")
    family, y = Recipe(ModelOptions(family=asked)).prepare(data)
    return Observed(text(given.get("name", name), "name"), family, replace(data, y=y))


def _as_dataset(X: Any, y: np.ndarray) -> Dataset:
    summary = Summary("", {}, len(y), {"target": "y"}, [], {}, {}, {}, [])
    return Dataset(X, y, None, None, None, None, [], summary, {})
