"""Screen a group of tables where they are held. A lane is a table and a row set."""

from __future__ import annotations

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Lanes
from jaxlasso.engine.padding import positions_of
from jaxlasso.linear import adaptive
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import ISIS, SIS
from jaxlasso.selection.inputs import check_data
from jaxlasso.studies.groups import Group
from jaxlasso.studies.rankers import OnDevice, OnHost


def screened(screen: Screen, group: Group, train: np.ndarray) -> tuple[np.ndarray, AnyArray]:
    """The (tables, row sets, slots) sets that `screen` keeps, and their columns, which stay where the tables are.

    SIS, and ISIS with the lasso, rank all tables together by the fast forms. Any other screen, and any table on which
    those forms lose digits, takes the way of an ordinary fit.
    """
    ranker = (OnHost if group.stack is None else OnDevice)(group, train)
    together = _together(screen, ranker, train, group.p)
    sets = [together[at] if at in together else _alone(screen, group, at, train) for at in range(len(group.samples))]
    kept = np.full((group.capacity, len(train), max(own.shape[1] for own in sets)), -1, np.int32)
    for table, own in enumerate(sets):
        kept[table, :, : own.shape[1]] = own
    return kept, ranker.columns(kept.reshape(-1, kept.shape[2]))


def _together(screen: Screen, ranker: OnHost | OnDevice, train: np.ndarray, p: int) -> dict[int, np.ndarray]:
    """The sets of each table that the ranker can be trusted with."""
    if not (type(screen) is SIS or (type(screen) is ISIS and screen.penalty == "lasso")):
        return {}
    size = screen.sizes(train, p)
    if type(screen) is ISIS and size.max() > adaptive.MOST_COLUMNS:
        return {}
    ranker.correlate()
    kept = np.asarray(screen.choose(ranker, np.tile(size, len(ranker.is_trusted))))
    by_table = kept.reshape(-1, len(train), kept.shape[1])
    return {table: own for table, own in enumerate(by_table) if ranker.is_trusted[table]}


def _alone(screen: Screen, group: Group, place: int, train: np.ndarray) -> np.ndarray:
    model = AdaptiveElasticNet()
    data = check_data(model, group.table(place), group.samples[place].y, device="cpu")
    marked = screen.select(model, data, Lanes(train, np.zeros(len(train), int)), np.ones(group.p))
    return positions_of(marked, marked.sum(axis=1).max())
