"""`plot`: the report's plots, as Matplotlib figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jaxlasso.core.errors import InputError
from jaxlasso.report.style import PLAIN, STYLE, WIDTH
from jaxlasso.report.views import view_of
from jaxlasso.selection.responses import PerResponse


def plot(result: Any, kind: str | Sequence[str] | None = None, *, figure: Any = None) -> Any:
    """Draw one kind of plot of a result, or several side by side, and return the figure.

    With no `kind` it is the result's first; an unknown one raises an error that lists them. The plot goes
    on a new pyplot figure, or on `figure`, which is an empty figure or subfigure.
    """
    from matplotlib import rc_context

    plots, name = view_of(result).plots, type(result).__name__
    if not plots and isinstance(result, PerResponse):
        raise InputError("plot takes the result of one response, such as results[0].")
    if not plots:
        raise InputError(f"plot takes a result, such as that of nested_cv or tune; this {name} has no plots.")
    kinds = [next(iter(plots))] if kind is None else list(kind) if isinstance(kind, list | tuple) else [kind]
    if not kinds or not all(isinstance(each, str) and each in plots for each in kinds):
        raise InputError(f"kind must be one of {', '.join(plots)} for this {name}, not {kind!r}.")
    chosen = [plots[str(each)] for each in kinds]
    with rc_context(STYLE):
        if figure is None:
            from matplotlib import pyplot

            size = (WIDTH * len(chosen), 0.3 + max(each.height for each in chosen))
            figure = pyplot.figure(figsize=size, layout="constrained")
        panels = [figure] if len(chosen) == 1 else figure.subfigures(1, len(chosen))
        for panel, each in zip(panels, chosen, strict=True):
            each.draw(panel)
            panel.suptitle(each.title, fontweight="bold", fontsize=10, **PLAIN)
    return figure
