"""The launches of the large program in one round: the elastic net, and then the penalty's refits."""

from __future__ import annotations

from functools import partial

import numpy as np

from jaxlasso.core.arrays import AnyArray
from jaxlasso.engine import launch
from jaxlasso.engine.paths.job import Job
from jaxlasso.engine.paths.plan import Attempt
from jaxlasso.engine.paths.route import before_first
from jaxlasso.linear.likelihood import Likelihood
from jaxlasso.linear.penalties.relaxed import Relaxed
from jaxlasso.linear.program import Outcome, Task, solve_relaxed, solve_stretch
from jaxlasso.linear.quadratic import DataForm, GramForm, Limits, Path, Quadratic, Terms
from jaxlasso.linear.rounds.working_set import Seats, next_task

_EXACT_SHARE = 1e-4  # of the tolerance, for a fit that is handed to the user
_LAUNCH_BYTES = 2**22  # lanes are launched together up to this size; past it the copies cost more than the calls


def fit(job: Job, attempt: Attempt, seats: Seats, task: Task, is_exact: np.ndarray) -> list[Outcome]:
    """Each fit goes only as far as the one before. Its coefficients stay where the steps run."""
    (first, *relaxed), refit = _launch(job, attempt, attempt.solver, task), job.penalty.refit
    most = job.tol * np.where(is_exact, _EXACT_SHARE, 1)
    if attempt.may_give_up:
        first = first._replace(reached=np.minimum(first.reached, before_first(~(first.gap <= most))))

    def refitted(last: Outcome) -> Outcome:
        terms, path, start = job.steps(next_task)(seats, task.terms, task.path, last.coef, refit=refit, loss=job.loss)
        own = task._replace(terms=terms, path=path._replace(count=last.reached), start=start)
        return _launch(job, attempt, attempt.refit_solver, own)[0]

    if relaxed:
        free = relaxed[0]._replace(reached=first.reached)
        if (is_short := before_first(~(free.gap <= most)) < first.reached).any():  # only those lanes are solved again
            again = refitted(first._replace(reached=first.reached * is_short))
            free = Outcome(
                job.steps(_either)(is_short, again.coef, free.coef),
                *map(partial(_either, is_short), again[1:], free[1:]),
            )
        return [first, free]
    fits = [first]
    for _ in range(refit.count):
        fits.append(refitted(fits[-1]))
    return fits


def _either(takes_first: np.ndarray, first: AnyArray, second: AnyArray) -> AnyArray:
    """Lane by lane."""
    return first.__array_namespace__().where(takes_first.reshape(-1, *[1] * (first.ndim - 1)), first, second)


def prepare(job: Job, attempt: Attempt) -> None:
    """Start to compile the attempt's program, while other work goes on."""

    def array(*shape: int, dtype: type = np.float64) -> np.ndarray:
        return np.broadcast_to(np.zeros((), dtype), (1, *shape))

    seats, rows, points, predictors = attempt.seats, attempt.rows, attempt.points, job.loss.predictors
    problem: Quadratic | Likelihood
    if rows is None:
        problem = GramForm(array(seats, seats), array(seats), array())
    elif job.loss.is_quadratic:
        problem = DataForm(array(seats, rows), array(rows))
    else:
        y, ridge = array(predictors, rows), None if job.penalty.ridge is None else array(seats)
        problem = Likelihood(
            job.loss, array(attempt.columns, rows), array(predictors, seats), y, y, array(rows), array(), ridge
        )
    path = Path(array(points), array(points), array(dtype=np.int32))
    limits = Limits(array(), array(dtype=np.int32), array(points, dtype=np.bool_), array())
    task = Task(problem, Terms(*[array(seats)] * len(Terms._fields)), path, limits, array(seats))
    _launcher(job, attempt, attempt.solver).prepare((), task)


def _launch(job: Job, attempt: Attempt, solver: str, task: Task) -> list[Outcome]:
    """The fit, and the relaxed one too where that comes with it."""
    launcher = _launcher(job, attempt, solver)
    found = launcher.run_in_place((), task) if job.steps.are_compiled else launcher.run((), task)
    return [Outcome(own.coef, *job.steps.fetch(own[1:])) for own in ([found] if isinstance(found, Outcome) else found)]


def _launcher(job: Job, attempt: Attempt, solver: str) -> launch.Launcher:
    slots = attempt.slots
    if solver == "homotopy":  # it holds no inverse, and on all columns it seldom has a second round to start
        slots = int(not attempt.is_whole)
    relaxes = solver == "homotopy" and isinstance(job.penalty.refit, Relaxed) and not (job.penalty.l2 > 0).any()
    held = attempt.columns * (attempt.rows or attempt.seats) + 2 * attempt.seats * attempt.points
    return launch.Launcher(
        solve_relaxed if relaxes else solve_stretch,
        static=(("slots", slots),) if relaxes else (("solver", solver), ("slots", slots), ("loss", job.loss)),
        platform=job.steps.platform,
        lane_bytes=8 * (2 * held + 3 * slots**2),
        batch_bytes=_LAUNCH_BYTES,
    )
