"""Screen a group of tables where they are held. A lane is a table and a row set."""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.core.data import Lanes
from jaxlasso.engine.padding import positions_of
from jaxlasso.linear import adaptive
from jaxlasso.models.adaptive import AdaptiveElasticNet
from jaxlasso.models.penalised import Screen
from jaxlasso.models.screens import ISIS, SIS
from jaxlasso.selection.inputs import check_data
from jaxlasso.simulations.screened.group import Group
from jaxlasso.simulations.screened.rankers import OnDevice, OnHost


def screened(screen: Screen, group: Group, train: np.ndarray) -> tuple[np.ndarray, AnyArray]:
    """The (tables, row sets, slots) sets that `screen` keeps, and their columns, which stay where the tables are.

    SIS, and ISIS with the lasso, rank all tables together by the fast forms. Any other screen, and any table on which
    those forms lose digits, takes the way of an ordinary fit.
    """
    ranker = (OnHost if group.stack is None else OnDevice)(group, train)
    together = {}
    if _has_fast_forms(screen, train, group.p):
        together = {at: own for at, own in enumerate(ranker.screen(screen)) if ranker.is_trusted[at]}
    sets = [together[at] if at in together else _alone(screen, group, at, train) for at in range(len(group.truths))]
    kept = np.full((group.capacity, len(train), max(own.shape[1] for own in sets)), -1, np.int32)
    for table, own in enumerate(sets):
        kept[table, :, : own.shape[1]] = own
    return kept, ranker.columns(kept.reshape(-1, kept.shape[2]))


def _has_fast_forms(screen: Screen, train: np.ndarray, p: int) -> TypeGuard[SIS]:
    if type(screen) is ISIS:
        return screen.penalty == "lasso" and bool(screen.sizes(train, p).max() <= adaptive.MOST_COLUMNS)
    return type(screen) is SIS


def _alone(screen: Screen, group: Group, place: int, train: np.ndarray) -> np.ndarray:
    model = AdaptiveElasticNet()
    data = check_data(model, group.table(place), group.truths[place].y, device="cpu")
    marked = screen.select(model, data, Lanes(train, np.zeros(len(train), int)), np.ones(group.p))
    return positions_of(marked, marked.sum(axis=1).max())
