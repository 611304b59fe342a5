"""How near each fit is to the truth. The definitions are those of Hastie, Tibshirani and Tibshirani (2020)."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from jaxlasso.core.errors import InputError
from jaxlasso.core.losses.base import Loss
from jaxlasso.core.losses.classes import class_loss, from_log_probabilities
from jaxlasso.core.losses.poisson import Poisson
from jaxlasso.core.losses.squares import Squares
from jaxlasso.simulations.conditions import Outline
from jaxlasso.simulations.fit import Fit
from jaxlasso.simulations.truth import Truth
from jaxlasso.sweeps.description import described, digest
from jaxlasso.sweeps.entries import check_distinct, listed

MeasureFunction = Callable[[Fit, Truth], float]
_OF_NOISE = ("relative_test_error", "pve")
_OF_SLOPES = ("emse", *_OF_NOISE, "true_selections", "false_selections", "fdr", "f1")
_SCORES = tuple(dict.fromkeys(f"test_{name}" for loss in (Squares(), Poisson(), class_loss(2)) for name in loss.scores))
BUILT_IN = ("selected", *_OF_SLOPES, *_SCORES)
_OF_LABELS = ("accuracy", "balanced_accuracy")
_LEAST = 1e-15  # of a predicted probability or count, whose logarithm is scored


class Measure(NamedTuple):
    name: str
    rule: str | MeasureFunction

    @property
    def signature(self) -> str:
        """Values that were kept under another are taken again."""
        return self.rule if isinstance(self.rule, str) else digest(described(self.rule))

    @property
    def is_test_score(self) -> bool:
        return isinstance(self.rule, str) and self.rule in _SCORES

    def of(self, fits: Fits) -> list[float]:
        if isinstance(self.rule, str) and self.rule not in _SCORES:
            with np.errstate(all="ignore"):
                return list(getattr(fits, self.rule).tolist())
        if isinstance(self.rule, str):
            return [_test_score(fit, fits.truth, self.rule.removeprefix("test_")) for fit in fits.fits]
        return [_number(self.rule(fit, fits.truth)) for fit in fits.fits]


def measures_of(measures: object, outlines: Sequence[Outline]) -> list[Measure]:
    """From names and functions, or a dict of either. By default, those that the design knows enough for."""
    if measures is None:
        return [Measure(name, name) for name in _defaults(outlines)]
    if isinstance(measures, Mapping):
        found = [Measure(*item) for item in measures.items()]
    else:
        given: list[Any] = listed(measures)
        found = [Measure(getattr(rule, "__name__", rule), rule) for rule in given]
    if not found:
        raise InputError("measures is empty.")
    for name, rule in found:
        if not (callable(rule) or (isinstance(rule, str) and rule in BUILT_IN)):
            raise InputError(
                f"A measure is a function of the fit and the truth, or one of {', '.join(BUILT_IN)}; not {rule!r}."
            )
        if not isinstance(name, str) or name == "<lambda>":
            raise InputError("A measure needs a name. Give a dict, such as {'l1': lambda fit, truth: ...}.")
        if rule in _OF_SLOPES and not any(own.has_slopes for own in outlines):
            raise InputError(f"{rule} needs the true slopes, and the design returns none.")
        if rule in _OF_NOISE and not any(own.has_noise for own in outlines):
            raise InputError(f"{rule} needs a Gaussian design's noise. A function gives it as Sample(..., noise=sd).")
    check_distinct((measure.name for measure in found), "the measure")
    return found


def _defaults(outlines: Sequence[Outline]) -> list[str]:
    has_slopes = any(own.has_slopes for own in outlines)
    wanted = {
        "emse": any(own.has_slopes and own.family != "multinomial" for own in outlines),
        **dict.fromkeys(_OF_NOISE, any(own.has_slopes and own.has_noise for own in outlines)),
        "test_mse": any(own.family == "gaussian" and not own.has_slopes for own in outlines),
        "test_deviance": any(own.family != "gaussian" for own in outlines),
        "selected": True,
        **dict.fromkeys(("true_selections", "fdr", "f1"), has_slopes),
    }
    return [name for name, is_wanted in wanted.items() if is_wanted]


class Fits:
    """The fits to one table. Each measure has a value for each, which is NaN where it does not apply."""

    def __init__(self, fits: Sequence[Fit], truth: Truth) -> None:
        self.fits, self.truth = fits, truth

    @cached_property
    def _is_true(self) -> np.ndarray:
        return np.asarray(np.atleast_2d(self.truth.coef).any(axis=0))

    @cached_property
    def _predictors(self) -> np.ndarray:
        """0 for a fit with no slopes."""
        return np.array([0 if fit.kept.fit_intercept is None else len(fit.kept.fit_intercept) for fit in self.fits])

    @cached_property
    def _slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns that are true or that any fit uses, and (fits, those columns). Of many classes, any one's."""
        kept = [fit.kept for fit in self.fits]
        column = np.concatenate([own.fit_columns for own in kept]) % self.truth.shape[1]
        true = np.empty(0, int) if self.truth.coef is None else np.flatnonzero(self._is_true)
        columns, position = np.unique(np.concatenate([column, true]), return_inverse=True)
        coef = np.zeros((len(self.fits), len(columns)))
        owner = np.repeat(np.arange(len(kept)), [len(own.fit_columns) for own in kept])
        coef[owner, position[: len(column)]] = np.concatenate([own.fit_coef for own in kept])
        return columns, coef

    @property
    def _undefined(self) -> np.ndarray:
        return np.full(len(self.fits), np.nan)

    def _count(self, is_counted: np.ndarray) -> np.ndarray:
        return np.where(self._predictors > 0, is_counted.sum(axis=1), np.nan)

    @cached_property
    def selected(self) -> np.ndarray:
        return self._count(self._slopes[1] != 0)

    @cached_property
    def true_selections(self) -> np.ndarray:
        if self.truth.coef is None:
            return self._undefined
        columns, coef = self._slopes
        return self._count((coef != 0) & self._is_true[columns])

    @property
    def false_selections(self) -> np.ndarray:
        return np.asarray(self.selected - self.true_selections)

    @property
    def fdr(self) -> np.ndarray:
        return np.asarray(self.false_selections / np.maximum(self.selected, 1))

    @property
    def f1(self) -> np.ndarray:
        """An empty model of an empty truth is right."""
        if self.truth.coef is None:
            return self._undefined
        both = self.selected + self._is_true.sum()
        return np.where(both == 0, 1, 2 * self.true_selections / both)

    @cached_property
    def emse(self) -> np.ndarray:
        """(b − β)ᵀ Σ (b − β). With no slopes, the variance of what the fit misses of Xβ on the test rows."""
        truth = self.truth
        if np.ndim(truth.coef) != 1:
            return self._undefined
        columns, coef = self._slopes
        emse = np.where(self._predictors == 1, truth.excess(coef - truth.coef[columns], columns), np.nan)
        if truth.family == "gaussian":
            for at in np.flatnonzero(self._predictors == 0).tolist():
                X, _ = truth.test
                emse[at] = np.var(np.ravel(self.fits[at].predict(X)) - X @ truth.coef)
        return emse

    @property
    def relative_test_error(self) -> np.ndarray:
        """The error on a new row, over that of the true slopes."""
        return 1 + self.emse / self.truth.noise**2 if self.truth.noise else self._undefined

    @property
    def pve(self) -> np.ndarray:
        """The proportion of a new row's variance that is explained."""
        if self.truth.noise is None or np.ndim(self.truth.coef) != 1:
            return self._undefined
        signal = self.truth.emse(0 * self.truth.coef)
        return np.asarray((signal - self.emse) / (signal + self.truth.noise**2))


def _test_score(fit: Fit, truth: Truth, name: str) -> float:
    (X, y), family = truth.test, fit.kept.fit_family
    loss: Loss
    if family in ("binomial", "multinomial") or (family is None and is_classifier(fit.estimator)):
        classes = np.unique(truth.y)
        if not np.isin(y, classes).all():
            raise InputError("The test rows hold a class that the training rows lack.")
        loss, y = class_loss(len(classes)), classes.searchsorted(y)
        eta = _class_predictor(fit, X, classes, name in _OF_LABELS)
    elif truth.family == "poisson":
        loss, eta = Poisson(), np.log(np.maximum(np.ravel(fit.predict(X)), _LEAST))
    else:
        loss, eta = Squares(), np.ravel(fit.predict(X))
    if eta is None or name not in loss.scores:
        return np.nan
    return float(loss.scores[name](y.astype(float), eta, np.ones(len(y))))


def _class_predictor(fit: Fit, X: np.ndarray, classes: np.ndarray, labels_suffice: bool) -> np.ndarray | None:
    if (eta := fit.linear_predictor(X)) is not None:
        return eta
    if hasattr(fit.estimator, "predict_proba"):
        probability = fit.estimator.predict_proba(X)
    elif labels_suffice:
        probability = fit.estimator.predict(X)[:, None] == classes
    else:
        return None
    return from_log_probabilities(np.log(np.maximum(probability, _LEAST)))


def _number(value: object) -> float:
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InputError(f"It must return one number, not {type(value).__name__} of the shape {array.shape}.")
    return float(array.item())
