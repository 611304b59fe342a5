"""Which view each kind of result has."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from jaxlasso.report.view import View

# By class name, since the studies import this layer and it cannot import them.
_VIEWS = {
    "NestedResult": "selection_views.nested",
    "Tuning": "selection_views.tuning",
    "GridFits": "selection_views.grid_fits",
    "PerResponse": "selection_views.per_response",
    "SubgradientLasso": "descent_plots.fitted",
    "PermutationTest": "inference_views.permutation",
    "StabilitySelection": "inference_views.stability",
    "Comparison": "inference_views.comparison",
    "Simulation": "replicate_views.simulation",
    "Sweep": "replicate_views.sweep",
    "TuningStudy": "study_views.tuning",
    "ProstateStudy": "study_views.prostate",
    "LaxgbStudy": "study_views.laxgb",
}
_TITLES = {"data": "What was read", "rules": "The rules min and 1se"}


def view_of(result: Any, name: str = "result") -> View:
    """Anything without a view of its own is shown as it prints, under a heading made from `name`."""
    if (place := _VIEWS.get(type(result).__name__)) is None:
        tables = {"table": result.to_frame} if hasattr(result, "to_frame") else {}
        return View(_TITLES.get(name, name.replace("_", " ").capitalize()), text=str(result), tables=tables)
    module, function = place.split(".")
    view: View = getattr(import_module(f"jaxlasso.report.{module}"), function)(result)
    return view
