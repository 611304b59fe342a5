"""The data of a sweep: a file, arrays in memory, or a design that is simulated afresh for each seed."""

from __future__ import annotations

import hashlib
import itertools
import json
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from jaxlasso.core.errors import InputError, check_integer
from jaxlasso.io.dataset import Dataset, Summary, read_dataset
from jaxlasso.io.options import FileOptions, ModelOptions, Roles
from jaxlasso.io.recipe import Recipe
from jaxlasso.io.selectors import name_list
from jaxlasso.selection.alignment import aligned
from jaxlasso.selection.features import encode, identifier_columns
from jaxlasso.selection.inputs import check_groups, check_weight, choose_groups
from jaxlasso.sweeps.description import described
from jaxlasso.sweeps.designs import FAMILIES, Design, Sample
from jaxlasso.sweeps.entries import keyed, listed, text, with_keys

_FAMILIES = ("auto", *FAMILIES)
_DESIGN_AXES = ("n", "p", "rho", "noise", "snr", "block", "family", "intercept")
_ALWAYS_DESCRIBED = ("n", "pattern", "rho", "coef", "noise")  # the fields that the first folders knew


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
    is_family_given: bool
    is_plain: bool  # a table of numbers that left the reader nothing to decide, so every version reads it alike

    @property
    def has_own_folds(self) -> bool:
        return self.data.splits is not None

    @property
    def summary(self) -> str:
        return str(self.data.summary)

    @property
    def decisions(self) -> str:
        """What the results rest on that the spec may not have said."""
        summary = self.data.summary
        found = [f"the family is {self.family}"]
        if "groups" in summary.roles:
            found.append(f"the groups are '{summary.roles['groups']}'")
        if judged := _left_out_unasked(summary):
            found.append(f"left out {name_list(judged)}")
        return "; ".join(found)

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
class Unchecked:
    """Data behind another version's pieces, which this version cannot read as that one did. See `stored`."""

    name: str
    reason: str
    description: dict[str, object]
    family = "auto"
    has_own_folds = False

    @property
    def summary(self) -> str:
        return f"Looking for the stored results of {self.name}"

    def describe(self) -> dict[str, object]:
        return self.description

    def draw(self, seed: int) -> Dataset:
        raise InputError(self.reason)

    def errors(self, slopes: list[np.ndarray]) -> dict[str, list[float]]:
        return {}


@dataclass(frozen=True)
class Simulated:
    """A new table for each seed, and the same one for every model and split scheme."""

    name: str
    design: Design
    p: int
    coef: np.ndarray
    has_own_folds = False

    @property
    def family(self) -> str:
        return self.design.family

    @property
    def summary(self) -> str:
        return f"Simulating {self.name}: {self.design.n:,} rows and {self.p:,} features for each seed"

    def describe(self) -> dict[str, Any]:
        return describe_design(self.design, self.p)

    def draw(self, seed: int) -> Dataset:
        sample = self.design(np.random.default_rng(seed), self.p)
        return as_dataset(sample.X, sample.y)

    def errors(self, slopes: list[np.ndarray]) -> dict[str, list[Any]]:
        is_true = np.atleast_2d(self.coef).any(axis=0)
        found = {"true_selections": [np.atleast_2d(coef)[:, is_true].any(axis=0).sum() for coef in slopes]}
        if self.coef.ndim > 1:
            return found
        truth = Sample(np.empty(0), np.empty(0), self.coef, self.design.covariance)
        return found | {"emse": [float(truth.emse(coef.ravel())) for coef in slopes]}


def describe_design(design: Design, p: int) -> dict[str, object]:
    """A later field counts only where it is set, so that older folders still know their designs."""
    given = {name: value for name, value in vars(design).items() if name in _ALWAYS_DESCRIBED}
    later = {
        name: value for name, value in vars(design).items() if name not in given and value != getattr(Design, name)
    }
    return {name: described(value) for name, value in (given | later | {"p": p}).items()}


def read_sources(entry: Any, base: Path, only_opens: bool = False) -> list[Source]:
    """With `only_opens`, data that is refused is kept by name, since only its stored results are wanted."""
    given = keyed(entry)
    if "design" in given and "file" not in given:
        return _designs(given)
    if "file" not in given and "X" not in given:
        raise InputError("give a file, or a design to simulate.")
    tables = _files(given, base) if "file" in given else [("data", partial(_arrays, _array_keys(given)))]
    if (family := given.get("family", "auto")) not in _FAMILIES:
        raise InputError(f"family must be one of {', '.join(_FAMILIES)}, not {family!r}.")
    found: list[Source] = []
    for stem, read in tables:
        name = text(given.get("name", stem), "name")
        try:
            found.append(_observed(name, family, *read()))
        except InputError as error:
            if not only_opens:
                raise with_keys(error) from None
            found.append(
                Unchecked(name, f"This version refuses it: {error}", {} if family == "auto" else {"family": family})
            )
    return found


def _files(entry: dict[str, Any], base: Path) -> list[tuple[str, Callable[[], tuple[Dataset, bool]]]]:
    known = [field.name for group in (Roles, FileOptions) for field in fields(group)]
    given = keyed(entry, ["file", "name", "family", *known], needs=["target"])
    roles, options = _options(Roles, given), _options(FileOptions, given)
    paths = [base / Path(str(file)).expanduser() for file in listed(given["file"])]
    return [(path.stem, partial(_file, path, roles, options)) for path in paths]


def _file(path: Path, roles: Roles, options: FileOptions) -> tuple[Dataset, bool]:
    """The table, and whether it is plain."""
    data = read_dataset(path, roles, options)
    summary = data.summary
    judged = _left_out_unasked(summary)
    decided = judged or summary.categories or summary.notes or summary.rows_without_target or "sheet" in summary.source
    return data, not decided and data.groups is None and data.y.dtype != object


def _left_out_unasked(summary: Summary) -> list[str]:
    return [name for name, why in summary.left_out.items() if why not in ("--drop", "not in --features")]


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
    if "noise" in given and "snr" in given:
        raise InputError("give noise or snr, not both.")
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


def _array_keys(entry: dict[str, object]) -> dict[str, object]:
    return keyed(entry, ("X", "y", "name", "family", "groups", "weights", "offset"), needs=["y"])


def _arrays(given: dict[str, Any]) -> tuple[Dataset, bool]:
    """Rows are matched, and subjects found, as by `nested_cv`. Doing so here stops a doubt before any work."""
    X = given["X"] if isinstance(given["X"], pd.DataFrame) else pd.DataFrame(encode(given["X"])[0])
    keys = ("y", "groups", "weights", "offset")
    y, groups, weights, offset = in_order = [aligned(given.get(key), given["X"], key) for key in keys]
    y = np.asarray(y)
    if y.shape != (len(X),) or pd.isna(y).any():
        raise InputError(f"y must have one value, not missing, for each of the {len(X)} rows of X.")
    data = as_dataset(X, y.astype(object) if y.dtype.kind in "US" else y)
    data.summary.left_out = dict.fromkeys(identifier_columns(X), "identifier")
    found = choose_groups(given["X"], y, groups)
    if found.subjects is not None:
        data.summary.roles["groups"] = found.subjects.column
    data = replace(
        data,
        groups=check_groups(found.labels, len(X)),
        weights=None if weights is None else check_weight(weights, len(X)),
        offset=None if offset is None else np.asarray(offset),
    )
    is_moved = any(part is not given.get(key) for key, part in zip(keys, in_order, strict=True))
    is_decided = is_moved or data.summary.left_out or found.subjects
    return data, not is_decided and all(dtype.kind in "biuf" for dtype in X.dtypes)


def _observed(name: str, asked: str, data: Dataset, is_plain: bool) -> Source:
    family, y = Recipe(ModelOptions(family=asked)).prepare(data)
    return Observed(name, family, replace(data, y=y), asked != "auto", is_plain)


def as_dataset(X: Any, y: np.ndarray) -> Dataset:
    summary = Summary("", {}, len(y), {"target": "y"}, [], {}, {}, {}, [])
    return Dataset(X, y, None, None, None, None, [], summary, {})
