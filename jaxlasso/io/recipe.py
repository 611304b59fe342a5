"""From the model options and the target to an estimator and the arguments of a verb."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

import jaxlasso
from jaxlasso.core.errors import InputError
from jaxlasso.io import values
from jaxlasso.io.options import ModelOptions

if TYPE_CHECKING:
    import numpy as np

    from jaxlasso.core.grid import Candidates
    from jaxlasso.io.dataset import Dataset

# For each --model, its class for a number, for classes and for a count.
MODELS = {
    "lasso": ("Lasso", "LogisticNet", "PoissonNet"),
    "elastic-net": ("ElasticNet", "LogisticNet", "PoissonNet"),
    "ridge": ("Ridge", "LogisticNet", "PoissonNet"),
    "adaptive": ("AdaptiveElasticNet", "LogisticNet", "PoissonNet"),
    "scad": ("SCAD", "LogisticNet", "PoissonNet"),
    "mcp": ("MCP", "LogisticNet", "PoissonNet"),
    "subgradient": ("SubgradientLasso", None, None),
    "boosted-trees": ("BoostedTrees", "BoostedTreesClassifier", None),
    "lasso-boost": ("LassoBoost", "LassoBoostClassifier", None),
}
# What makes the one class for classes or counts into each of those models.
_AS_NET: dict[str, dict[str, object]] = {
    "lasso": {"l1_ratio": 1.0},
    "elastic-net": {"l1_ratio": 0.5},
    "ridge": {"l1_ratio": 0.0},
    **{name: {"l1_ratio": 1.0, "penalty": name} for name in ("adaptive", "scad", "mcp")},
}
_MOST_CODES = 10  # whole numbers with no more values than this are as often classes or a scale as a quantity
_MISSING_CODES = (-9, -99, -999, -9999)
_COLUMN = {"gaussian": 0, "binomial": 1, "multinomial": 1, "poisson": 2}


def model_name(text: str, option: str) -> str:
    """A key of `MODELS`, from that key or from the class's name."""
    for name, classes in MODELS.items():
        if re.sub(r"[\W_]", "", text.lower()) in (name.replace("-", ""), classes[0].lower()):
            return name
    raise values.OptionError(option, f"'{text}' is not one of {', '.join(MODELS)}.")


def _refuse_codes(target: str, values: np.ndarray) -> None:
    """Stop if the sorted distinct `values` of a target may be codes, for classes or for a missing value."""
    if len(values) <= _MOST_CODES and not (values % 1).any():
        raise InputError(
            f"The target '{target}' holds only the whole numbers {', '.join(f'{value:.0f}' for value in values)}, "
            "which may be codes. Give --family multinomial for classes, gaussian for a number or poisson for a "
            "count. If one of them marks a missing value, name it in --missing."
        )
    if values[0] in _MISSING_CODES and values[1] >= 0:
        raise InputError(
            f"The only negative value of the target '{target}' is {values[0]:g}. Give --missing={values[0]:g} if it "
            "marks a missing value, or --family gaussian if it is a measurement."
        )


class Recipe:
    """The model options, parsed. This imports nothing heavy, so mistakes in them are reported at once."""

    def __init__(self, options: ModelOptions) -> None:
        self.options = options
        self.name = model_name(options.model, "--model")
        self.grid, self.rule = values.grid(options.grid, draws=options.draws), values.rule(options.rule)
        self.fixed = values.fixed(options.fixed)
        if options.screen is not None:
            self.fixed["screen"] = values.screen(options.screen)
        if both := self.grid.keys() & self.fixed.keys():
            raise values.OptionError("--grid", f"{both.pop()} is also fixed by another option.")

    def prepare(self, data: Dataset) -> tuple[str, Any]:
        """The family and the response. The summary gains the family, and a note on it."""
        import numpy as np

        family, y, target = self.options.family, data.y, data.summary.roles["target"]
        classes, is_text = np.unique(y), y.dtype == object
        if len(classes) == 1:
            raise InputError(f"The target '{target}' is {classes[0]} in every row, so there is nothing to predict.")
        if family in ("gaussian", "poisson") and is_text:
            raise InputError(f"--family {family} needs numbers, but the target '{target}' holds labels.")
        if family == "poisson" and (y < 0).any():
            raise InputError(
                f"--family poisson needs counts, but '{target}' is negative in row {data.X.index[y < 0][0]}."
            )
        if family == "auto" and not is_text and len(classes) > 2:
            _refuse_codes(target, classes)
            family = "gaussian"
        if family in ("gaussian", "poisson"):
            kind = "a number" if family == "gaussian" else "a count"
            data.summary.family = family
            data.summary.notes.append(f"The target is {kind}, so the family is {family}.")
            return family, y
        if len(classes) > (2 if family == "binomial" else max(2, len(y) // 2)):
            raise InputError(f"The target '{target}' has {len(classes)} distinct values: too many to be classes.")
        if not is_text and (y == y.astype(int)).all():
            y, classes = y.astype(int), classes.astype(int)
        family = "binomial" if len(classes) == 2 else "multinomial"
        counts = ", ".join(f"{label} ({(y == label).sum()})" for label in classes[:12])
        hint = " --family gaussian takes it as a number." * (self.options.family == "auto" and not is_text)
        data.summary.family = family
        data.summary.notes.append(f"The target has {len(classes)} classes, so the family is {family}: {counts}.{hint}")
        if family == "binomial":
            data.summary.notes.append(f"The model gives the log-odds of {classes[1]} against {classes[0]}.")
        return family, y

    def estimator(self, data: Dataset, family: str, seed: int = 0, rival: str | None = None) -> Any:
        """The model of --model; or that of `rival`, which takes only the settings that apply to it."""
        name = rival or self.name
        if (class_name := MODELS[name][_COLUMN[family]]) is None:
            able = ", ".join(other for other, classes in MODELS.items() if classes[_COLUMN[family]])
            raise InputError(f"The model {name} has no {family} form. Use one of {able}, or --family gaussian.")
        model = getattr(jaxlasso, class_name)()
        known = model.get_params(deep=False)
        params: dict[str, Any] = {k: v for k, v in {"missing": "mean", "random_state": seed}.items() if k in known}
        if family != "gaussian":
            params |= _AS_NET.get(name, {})
        if data.unpenalized and "penalty_factor" in known:
            params["penalty_factor"] = dict.fromkeys(data.unpenalized, 0.0)
        elif data.unpenalized and not rival:
            raise InputError(f"--unpenalized does not apply to the model {name}.")
        for key, value in ({} if rival else self.fixed).items():
            if key not in known:
                raise InputError(f"The model {name} has no parameter '{key}'. It has {', '.join(known)}.")
            params[key] = values.build(value)
        return model.set_params(**params)

    def contenders(self, data: Dataset, family: str, seed: int, rivals: list[str], inner: Any) -> dict[str, Any]:
        """The model and its rivals by name, each tuning itself. A rival has its default settings and grid."""

        def tuned(model: Any, grid: Any, rule: Any) -> Any:
            return jaxlasso.Tuned(model, grid, inner, rule, scoring=self.options.scoring, random_state=seed)

        own, rule = self.estimator(data, family, seed), values.build(self.rule)
        found = {self.name: tuned(own, self.axes(own, seed), rule)}
        for name in rivals:
            model = self.estimator(data, family, seed, name)
            label = f"{name} (default)" if name == self.name else name
            found[label] = tuned(model, None, rule if model.has_criteria or rule == "1se" else "min")
        return found

    def axes(self, model: Any, seed: int = 0) -> Candidates | None:
        """The grid. A fixed value must not be tuned, so it takes the place of the model's own axis."""
        axes = {name: [values.build(value) for value in axis] for name, axis in self.grid.items()}
        tuned = {*model.penalty_axes, *getattr(model, "default_grid", ()), "l2"}  # the adaptive net's
        if not axes and tuned.isdisjoint(self.fixed):
            return None
        pinned = {name: [value] for name, value in self.fixed.items() if name in tuned}
        axes = (axes or dict(getattr(model, "default_grid", {}))) | pinned
        return axes if self.options.draws is None else jaxlasso.RandomGrid(axes, self.options.draws, seed)

    def arguments(self, data: Dataset, seed: int, device: str) -> dict[str, Any]:
        """What every verb takes alike."""
        return {
            "rule": values.build(self.rule),
            "scoring": self.options.scoring,
            "groups": data.groups,
            "sample_weight": data.weights,
            "offset": data.offset,
            "seed": seed,
            "device": device,
        }
