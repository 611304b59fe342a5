"""Honest model selection for sparse regression, as one batched JAX program.

Names are imported when first used, so that importing the package does next to no work.
"""

from typing import Any

from jaxlasso.engine import process as _process  # noqa: F401 (notes the source as it is now, and any later fork)
from jaxlasso.engine.imports import import_quickly as _import_quickly

__version__ = "0.3.0"

_EXPORTS = {
    "core.errors": "InputError JaxlassoWarning TooLargeError",
    "engine.cache": "enable_cache",
    "engine.settings": "settings",
    "selection.criteria": "EBIC HBIC",
    "selection.grid_fits": "fit_grid GridFits",
    "selection.random_grid": "RandomGrid",
    "selection.tuning": "tune Tuning",
    "selection.nested": "nested_cv",
    "selection.nested_result": "NestedResult",
    "selection.permutation": "permutation_test PermutationTest",
    "selection.stability": "stability_selection StabilitySelection",
    "models.subgradient": "SubgradientLasso",
    "models.elastic_net": "Lasso ElasticNet",
    "models.ridge": "Ridge",
    "models.glm": "LogisticNet PoissonNet",
    "models.screens": "ANOVA SIS ISIS",
    "models.concave": "SCAD MCP",
    "models.adaptive": "AdaptiveElasticNet",
    "selection.blocked": "Blocked3x2 FiveByTwo",
    "selection.compare": "compare Comparison",
    "sweeps.designs": "Design Sample",
    "simulations": "simulate",
    "simulations.result": "Simulation",
    "studies.tuning": "tuning_study tuning_sweep TuningStudy",
    "models.tuned": "Tuned LassoCV ElasticNetCV",
    "report.plotting": "plot",
    "report.folder": "write_folder",
    "io.model_file": "save load",
    "studies.prostate": "load_prostate prostate_study",
    "sweeps": "sweep",
    "models.boosted_trees": "BoostedTrees BoostedTreesClassifier",
    "models.lasso_boost": "LassoBoost LassoBoostClassifier",
    "studies.laxgb": "laxgb_study",
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'jaxlasso' has no attribute {name!r}")
    globals()[name] = value = getattr(_import_quickly(f"jaxlasso.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
