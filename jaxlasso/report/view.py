"""What the page, the tables and `plot` show of one result."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Table = Mapping[str, Sequence[Any]]


class Plot(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Any], None]  # onto an empty figure or subfigure
    height: float = 3.6  # in inches
    on_page: bool = True  # false where the plot would say nothing, such as bars that are all full


class Card(NamedTuple):
    """One headline figure."""

    label: str
    value: str
    detail: str = ""


@dataclass
class View:
    """Plots and CSV tables are made only when they are asked for."""

    title: str
    lead: str = ""
    cards: list[Card] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    text: str = ""  # shown as it is printed
    plots: dict[str, Plot] = field(default_factory=dict)  # by kind; the first is the default
    shown: dict[str, Table] = field(default_factory=dict)  # the page's tables, by heading
    tables: dict[str, Callable[[], Any]] = field(default_factory=dict)  # data frames, by file name
    settings: dict[str, Any] = field(default_factory=dict)
    model: Any = None
