"""The HTML page: one file, with no script and nothing to fetch."""

from __future__ import annotations

import base64
import io
import warnings
from importlib.resources import files
from typing import Any

from jaxlasso.report.style import STYLE, WIDTH
from jaxlasso.report.view import Plot, View
from jaxlasso.selection import display

MOST_ROWS = 60
# Text stays text, so the browser's fonts show any script. The salt makes equal runs give equal bytes.
_SVG: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "jaxlasso",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
}


def render(views: list[View], run: dict[str, Any]) -> str:
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": display.cell, "image": _image}
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(views=views, run=run, most_rows=MOST_ROWS, zip=zip)


def _image(plot: Plot) -> str:
    """A data address. It is drawn without pyplot, so the user's backend and open figures are not touched."""
    from matplotlib import style
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    image = io.BytesIO()
    with style.context(["default", STYLE, _SVG]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(WIDTH, plot.height), layout="constrained")
        FigureCanvasSVG(figure)
        plot.draw(figure)
        # Laid out once, here. With an engine still attached, saving would draw the figure twice.
        ConstrainedLayoutEngine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(image, format="svg", dpi=150, metadata=dict.fromkeys(("Date", "Creator")))
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
