"""The one planner: which programs a job's lanes try, in order. It looks only at shapes and at the kind of penalty.

A first job waits longer for the compiler than for the solver. So a small table gets one program that is roomy enough
for a whole path, and shares it with every table of its size class. Larger ones move up through several, since there
the padding would cost more. The last attempt seats every coordinate and never gives up.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from jaxlasso.core.losses.base import Loss
from jaxlasso.engine.padding import fine_class, size_class
from jaxlasso.linear.rounds.state import intercept_seats
from jaxlasso.linear.solvers.splitting.path import BLOCK

# Points in a round. Those past the first that fails its check are wasted, which costs the homotopy so little that it
# takes more: a third of an automatic grid, or on large working sets two thirds.
_STRETCH, _THIRD_OF_A_GRID, _LONGEST_HOMOTOPY_STRETCH = BLOCK, 34, 64
_WHOLE_STRETCH = 100  # where nothing is checked: an automatic grid in one round
_REACH = 0.3  # of a round's first l1; further down, a point nearly always fails its check
_LONG_PATH = 16  # points
_SMALL_TABLE = 512  # rows
_FEW_ROWS = 128  # with no more, an active-set inverse is cheap enough to rebuild as l2 falls
_LARGEST_GRAM = 2048  # columns
_LARGEST_HOMOTOPY = 5120  # columns; each lane holds a few copies of its matrix, of 200 MB
_DEAR_SEATS = 1280  # from here, a round costs more than compiling the next class does
_LEAST_SEATS, _MOST_FIRST_SEATS = 128, 320
_ONE_STAGE = 208  # rows, or slots; with no more, a smaller Newton program would save less than it costs to compile
_IN_CACHE = 256  # slots; one class larger, a Newton program leaves a core's cache and takes half as long again
_GROWTH = 1.53  # from a support to its working set, and from one set to the next: just under a step between classes
_SLOT_SHARE = 0.61  # of the seats: likewise just under a step down
_INNER_SHARE = 0.76  # of a table's rows, in the folds that solve whole paths
_NET_SUPPORT = 1.2  # for each of a table's rows, in an inner fold's elastic net
_SEATS_OF_A_CLASS = 104  # at first, on a small table; with 128, transposing them thrashes the cache
_UNEVEN = 1.2  # the largest of the predictors' supports, over their mean
_CROWDED = 0.75  # the share of a working set that a support may fill
_CROWDED_SPLIT = 0.86  # for splitting, whose next program takes twice as long


class Attempt(NamedTuple):
    """One large program."""

    solver: str
    seats: int
    turns: int  # the predictors, if they take the seats in turns; else 1
    slots: int  # the most non-zero coefficients that an inverse can hold
    rows: int | None  # None for a Gram matrix
    points: int
    is_whole: bool  # it seats every coordinate that a lane may use
    room: float  # the largest support with which a lane is worth trying here
    room_ahead: float  # the same for its next round's, where a larger program is sure to be needed in any case
    is_expected: bool  # a whole path usually comes this far

    @property
    def columns(self) -> int:
        """That are gathered. With seats for everything, the predictors share them."""
        return self.seats // self.turns if self.is_whole else self.seats

    @property
    def may_give_up(self) -> bool:
        """These solvers are the fastest, but rounding or poor conditioning can defeat them."""
        return self.solver in ("homotopy", "splitting", "spectral")

    @property
    def reach(self) -> float:
        return 0 if self.is_whole or self.solver == "homotopy" else _REACH

    @property
    def refit_solver(self) -> str:
        return "active_set" if self.may_give_up else self.solver


@dataclass(frozen=True)
class Shape:
    """All that the plan depends on."""

    loss: Loss
    table_rows: int
    rows: int  # the most in any lane
    columns: int  # the most that any lane may use
    points: int
    has_l1: bool
    has_l2: bool
    l2_varies: bool  # along a path
    is_plain: bool  # no bounds and no unpenalised column, and every path starts with a positive l1, if any does
    is_penalised: bool  # at every point
    has_refits: bool
    wants_cd: bool
    wants_float32: bool

    @property
    def row_class(self) -> int:
        """Folds and refits share the class of a small table's own rows, and so their programs."""
        is_shared = self.table_rows <= _SMALL_TABLE and 2 * self.rows > self.table_rows
        return size_class(self.table_rows if is_shared else self.rows)

    @property
    def everything(self) -> int:
        return self.loss.predictors * fine_class(self.columns + (intercept_seats(self.loss) > 0))

    def is_part(self, seats: int) -> bool:
        """Whether so many seats make a working set. Near the whole of a narrow table, the checks would not pay."""
        return seats < self.everything * (_CROWDED if self.everything <= _SMALL_TABLE else 1)

    def widths(self, first: int) -> Iterator[int]:
        """Ever larger working sets, and last the whole."""
        seats = first
        while self.has_l1 and self.is_part(seats):
            yield seats
            seats = _wider(seats) if seats < _DEAR_SEATS else fine_class(seats + 1)
        yield self.everything

    def attempt(self, solver: str, seats: int, slots: int, is_gram: bool, expected_seats: int = 0) -> Attempt:
        """`expected_seats` are enough for a whole path on a usual table."""
        is_whole, slots = seats == self.everything, min(slots, seats)
        room = math.inf if is_whole else (_CROWDED_SPLIT if solver == "splitting" else _CROWDED) * seats
        if solver == "active_set" and slots < seats:
            room = min(room, slots - 4)  # a few slots hold the columns that are about to enter
        return Attempt(
            solver=solver,
            seats=seats,
            turns=self.loss.predictors if is_whole or solver == "splitting" else 1,
            slots=slots,
            rows=None if is_gram else self.row_class,
            points=self._stretch(solver, seats, is_gram),
            is_whole=is_whole,
            room=room,
            room_ahead=math.inf if is_whole or seats >= expected_seats else seats if solver == "splitting" else room,
            is_expected=seats <= expected_seats and self.points >= _LONG_PATH,
        )

    def _stretch(self, solver: str, seats: int, is_gram: bool) -> int:
        """With seats for everything, only a dear path is cut into rounds, so that it can end early."""
        if solver == "splitting" and not is_gram:
            return _STRETCH
        if seats == self.everything:
            return _WHOLE_STRETCH if self.loss.is_quadratic or seats <= _LEAST_SEATS else _THIRD_OF_A_GRID
        if solver == "homotopy":
            return _THIRD_OF_A_GRID if seats <= _SMALL_TABLE else _LONGEST_HOMOTOPY_STRETCH
        return _STRETCH


def plan(shape: Shape) -> list[Attempt]:
    if shape.wants_cd:
        return [shape.attempt("cd", seats, seats, shape.loss.is_quadratic) for seats in shape.widths(_LEAST_SEATS)]
    attempts = []
    for attempt in _for_least_squares(shape) if shape.loss.is_quadratic else _for_newton_steps(shape):
        attempts.append(attempt)
        if attempt.room > attempt.seats and not attempt.may_give_up:
            break
    return attempts


def _wider(size: int) -> int:
    return fine_class(int(_GROWTH * size))


def _for_least_squares(shape: Shape) -> Iterator[Attempt]:
    rows, everything = shape.row_class, shape.everything
    is_tall = shape.columns <= min(max(2 * shape.rows, 64), _LARGEST_GRAM)
    # A lasso's support is at most its rows. An elastic net's can outgrow them, and well past that a system the size
    # of the rows is the smaller.
    most = fine_class(2 * rows if shape.has_l2 else rows + 4 * (rows > _SMALL_TABLE))
    # On few rows an elastic net's support is further ahead of a lasso's.
    enough = _wider(int(_NET_SUPPORT * rows)) if shape.has_l2 and rows < _SMALL_TABLE else _wider(rows)
    if not shape.has_l2 and rows < _MOST_FIRST_SEATS:  # one class above the rows holds an inner fold's lasso
        enough = fine_class(rows + 1)
    enough = max(enough, _LEAST_SEATS)
    widths = [everything] if is_tall else list(shape.widths(min(enough, _MOST_FIRST_SEATS)))
    is_long = shape.points >= _LONG_PATH
    # A wide refit follows waypoints, and so can use the program of the folds that chose it.
    suits_splitting = (is_long and shape.l2_varies) or (shape.has_l2 and shape.points == 1 and not is_tall)
    suits_splitting = (suits_splitting and (is_tall or rows > _FEW_ROWS)) or (is_long and shape.wants_float32)
    suits_homotopy = shape.is_plain and shape.has_l1 and not shape.l2_varies and (is_tall or not shape.has_l2)
    covered = 0  # the seats that the first choice of solver goes up to
    if not shape.has_l1 and shape.is_plain and is_long and not shape.has_refits:
        covered = everything
        yield shape.attempt("spectral", everything, 0, shape.columns <= shape.rows, everything)
    elif suits_splitting and shape.has_l1 and not shape.has_refits:
        covered = everything
        yield from (shape.attempt("splitting", seats, 0, is_tall or seats <= _wider(rows), enough) for seats in widths)
    elif suits_homotopy:
        covered = _SMALL_TABLE if is_tall else _LARGEST_HOMOTOPY
        yield from (shape.attempt("homotopy", seats, most, True, enough) for seats in widths if seats <= covered)
    for seats in widths if shape.has_l1 or is_tall else ():
        if is_tall or not shape.has_l2 or seats <= _wider(_wider(most)):
            slots = most if seats == everything else min(most, fine_class(int(_SLOT_SHARE * seats)))
            is_gram = is_tall or seats <= min(enough, _LARGEST_GRAM)
            yield shape.attempt("active_set", seats, slots, is_gram, enough if seats > covered else 0)
    if is_tall:
        yield shape.attempt("active_set", everything, everything, True)
    for seats in shape.widths(_wider(most)) if shape.has_l2 else [everything]:
        yield shape.attempt("dual_newton", seats, 0, False)


def _for_newton_steps(shape: Shape) -> Iterator[Attempt]:
    rows, predictors, everything = shape.row_class, shape.loss.predictors, shape.everything
    # The support at the foot of an automatic grid, per training row, as measured on wide tables.
    per_row = (2.0 if shape.has_l2 else 1.0) * predictors**0.5
    enough = max(fine_class(int(per_row * _INNER_SHARE * rows)), 80)
    most = max(2 * predictors * rows, 128)  # past this support, a system the size of the rows is the smaller
    expected, stages = enough, [enough]
    if rows > _ONE_STAGE or enough > 2 * _ONE_STAGE:
        stages.insert(0, enough // 2)
        while rows > _SMALL_TABLE and stages[0] >= 2 * _ONE_STAGE:
            stages.insert(0, stages[0] // 2)
    elif enough == fine_class(_IN_CACHE + 1):  # a path that ends early seldom gets past the cache
        stages.insert(0, expected := _IN_CACHE)
    if _suits_splitting(shape, enough):
        yield from _split_likelihood(shape, enough)
        expected = 0
    seats = 0
    if shape.has_l1 and everything > min(most, _SMALL_TABLE):
        for slots in itertools.chain(stages, (enough << k for k in itertools.count(1))):
            if not shape.is_part(seats := _wider(slots)) or slots > most:
                break
            yield shape.attempt("active_set", seats, slots, False, _wider(expected))
    if everything <= max(most, seats):
        yield shape.attempt("active_set", everything, everything, False)
    for wider in shape.widths(seats or everything):
        yield shape.attempt("dual_newton", wider, 0, False)


def _suits_splitting(shape: Shape, support: int) -> bool:
    """Where a Hessian is dear. On far more rows than coefficients one lasts long, and Newton steps are faster."""
    everything = shape.everything
    if shape.has_refits or not shape.is_penalised or 2 * everything <= shape.row_class:
        return False
    if not shape.has_l1:
        return everything > _LEAST_SEATS
    if shape.loss.predictors > 1:
        return everything > _SMALL_TABLE and support > _ONE_STAGE
    return min(support, everything) > _IN_CACHE


def _split_likelihood(shape: Shape, support: int) -> Iterator[Attempt]:
    """For paths that may end with about so large a `support`. Each predictor has as many seats."""
    predictors, everything = shape.loss.predictors, shape.everything
    is_large = shape.row_class > _SMALL_TABLE
    enough = fine_class(support if predictors == 1 else int(_UNEVEN * support / predictors))
    each = min(enough, _LEAST_SEATS if is_large else _SEATS_OF_A_CLASS if predictors > 1 else _MOST_FIRST_SEATS)
    while shape.has_l1 and shape.is_part(predictors * each):
        yield shape.attempt("splitting", predictors * each, 0, False, predictors * enough)
        # A small table goes straight on to all that it is likely to need, which saves compiling.
        each = max(_wider(each), min(enough, _MOST_FIRST_SEATS) if is_large else enough)
    yield shape.attempt("splitting", everything, 0, False, predictors * enough if shape.has_l1 else everything)
