"""The route for lanes that hold all of their columns: one launch, and another only for lanes that it leaves short."""

from __future__ import annotations

from typing import Any

import numpy as np

from jaxlasso.engine.launch import run
from jaxlasso.engine.padding import bucket, compact
from jaxlasso.linear.path import Method
from jaxlasso.linear.whole import Lane, solve_whole
from jaxlasso.models.paths.blocks import shared_blocks
from jaxlasso.models.paths.job import Job, Sheet, take

_LARGEST_GRAM = 2048
_SMALL_TABLE = 2**16  # entries; a product with a table this small costs less than screening it
_WORTH_GATHERING = 0.75  # of the columns. Lanes that pick out their own can share no blocks
_EXACT_SHARE = 1e-4  # of the tolerance, for a fit that is handed to the user
_LARGEST_HOMOTOPY = 320  # slots; past this, an update of the inverse at every knot leaves the cache


def uses_gram(rows: int, columns: int) -> bool:
    return columns <= min(max(2 * rows, 64), _LARGEST_GRAM)


def suits(rows: int, columns: int) -> bool:
    return uses_gram(rows, columns) or rows * columns <= _SMALL_TABLE


def solve(job: Job, sheet: Sheet) -> None:
    requests, table = job.requests, job.shared.table
    allowed = np.isfinite(requests.l1_factor)
    count = int(allowed.sum(axis=1).max())
    features, columns = len(table.columns), None
    if bucket(count) <= _WORTH_GATHERING * features:
        features = bucket(count)
        columns = np.argsort(~allowed, axis=1, kind="stable")[:, :features].astype(np.int32)
        own = (np.arange(len(columns))[:, None], columns)
        requests = requests._replace(l1_factor=requests.l1_factor[own], l2_factor=requests.l2_factor[own])
    gram = uses_gram(job.rows, count)
    blocks, members, test_block = shared_blocks(job) if gram and columns is None else (None, None, None)
    if test_block is not None:
        requests = requests._replace(test=None)
    train = compact(job.lanes.train) if blocks is None else None
    batch = Lane(requests, train, members, test_block, columns)  # type: ignore[arg-type]
    lanes, attempts = np.arange(job.lanes.size), _attempts(job, requests, features, gram)
    for number, (solver, slots) in enumerate(attempts, 1):
        method = job.compiled_for(solver, slots)
        lanes = _attempt(job, sheet, lanes, take(batch, lanes), blocks, method, gram, final=number == len(attempts))
        if not lanes.size:
            return


def _attempt(
    job: Job, sheet: Sheet, lanes: np.ndarray, batch: Any, blocks: Any, method: Method, gram: bool, final: bool
) -> np.ndarray:
    """One launch. Returns the lanes that it left short, whose results are written only if it is the `final` one."""
    request, features = batch.request, batch.request.l1_factor.shape[1]

    def record(result: Any, at: slice) -> np.ndarray:
        own, columns = lanes[at], None if batch.columns is None else batch.columns[at]
        wanted = np.arange(sheet.shape[1]) < request.path.count[at, None]
        short = result.reached < request.path.count[at]
        if method.solver == "homotopy":
            tol = np.where(request.exact[at], _EXACT_SHARE, 1)[:, None] * job.shared.tol
            short |= (wanted & ~(result.points.gap <= tol)).any(axis=1)
        short &= not final
        sheet.write(own, result.points, wanted & ~short[:, None], None if columns is None else columns[:, None])
        if result.fill is not None:
            sheet.fill[own[:, None], np.arange(features) if columns is None else columns] = result.fill
        return own[short]

    rows = sum(part.weight.shape[1] for part in (batch.train, request.test) if part is not None)
    width = features if gram else job.padded_rows
    left = run(
        solve_whole,
        (job.shared, blocks),
        batch,
        device=job.data.device,
        lane_bytes=8 * (features * (2 * rows + 2 * width + 4 * job.fits) + 3 * method.slots**2 + job.fits * rows),
        finish=record,
        fused_sums=True,
        quick_compile=method.solver != "splitting" and (gram or method.solver != "homotopy"),
        method=method,
        gram=gram,
    )
    return np.concatenate(left)


def _attempts(job: Job, requests: Any, features: int, gram: bool) -> list[tuple[str, int]]:
    """Solvers and their slots, fastest first. A lane goes on to the next if it ran out of slots or of accuracy."""
    if job.method.solver == "cd":
        return [("cd", features)]
    few = min(job.slots_for_lasso(), features)
    last = ("active_set", features) if gram else ("dual_newton", 0)
    l2 = np.where(
        np.arange(requests.path.l2.shape[1]) < requests.path.count[:, None], requests.path.l2, requests.path.l2[:, :1]
    )
    is_lasso = not l2.any()
    attempts = [("active_set", few)] * (is_lasso and (few < features or not gram)) + [last]
    unbounded = np.isinf(job.shared.lower).all() and np.isinf(job.shared.upper).all()
    slots = few if is_lasso else features
    if (
        unbounded
        and slots <= _LARGEST_HOMOTOPY
        and (l2 == l2[:, :1]).all()
        and requests.l1_factor.all()
        and requests.path.l1[:, 0].all()
    ):
        attempts.insert(0, ("homotopy", slots))
    if job.suits_splitting() and gram:
        attempts.insert(0, ("splitting", 0))
    return attempts
