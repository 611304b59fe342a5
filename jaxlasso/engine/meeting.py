"""Jobs that run side by side on threads of their own, and meet to do like work as one batch.

Each job is written as if it were alone. Where it reaches work that can be shared, it waits until every other job has
too, or has ended. What they share thus depends on the jobs alone, and not on the timing of their threads.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from dataclasses import dataclass
from typing import Generic, TypeVar

from jaxlasso.engine.settings import settings

Part = TypeVar("Part")
Result = TypeVar("Result")


@dataclass
class _Request(Generic[Part, Result]):
    kind: Hashable
    part: Part
    work: Callable[[list[Part], int], Sequence[Result]]
    result: Result | None = None
    is_answered: bool = False


class Meeting:
    """Each of its `members` must attend, once, or the others wait for ever. Batches plan on so many `seats`."""

    def __init__(self, members: int, seats: int) -> None:
        self._present, self._seats, self._changed = members, seats, threading.Condition()
        self._requests: dict[int, _Request] = {}

    @contextmanager
    def attended(self, member: int) -> Iterator[None]:
        token = _attending.set((self, member))
        try:
            yield
        finally:
            _attending.reset(token)
            with self._changed:
                self._present -= 1
                self._answer_if_all_wait()

    def _ask(self, member: int, request: _Request[Part, Result]) -> Result | None:
        with self._changed:
            self._requests[member] = request
            self._answer_if_all_wait()
            self._changed.wait_for(lambda: request.is_answered)
        return request.result

    def _answer_if_all_wait(self) -> None:
        if len(self._requests) < self._present:
            return
        requests, self._requests = [self._requests[member] for member in sorted(self._requests)], {}
        try:
            for kind in dict.fromkeys(request.kind for request in requests):
                self._answer([request for request in requests if request.kind == kind])
        finally:
            for request in requests:
                request.is_answered = True
            self._changed.notify_all()

    def _answer(self, alike: list[_Request]) -> None:
        try:
            results = alike[0].work([request.part for request in alike], self._seats)
        except (
            Exception
        ):  # each then does its own part, so that one job's failure, or a lack of memory, spares the rest
            return
        for request, result in zip(alike, results, strict=True):
            request.result = result


_attending: ContextVar[tuple[Meeting, int] | None] = ContextVar("jaxlasso_meeting", default=None)


def side_by_side(job: Callable[[Part], Result], parts: Sequence[Part], seats: int) -> list[Result]:
    """`job` of each part, on a thread of its own that attends one meeting."""
    meeting = Meeting(len(parts), seats)

    def as_member(member: int) -> Result:
        with settings(threads=1), meeting.attended(member):
            return job(parts[member])

    def attend(member: int, context: Context) -> Result:
        return context.run(as_member, member)

    with ThreadPoolExecutor(len(parts), thread_name_prefix="jaxlasso-member") as pool:
        return list(pool.map(attend, range(len(parts)), [copy_context() for _ in parts]))


def is_held() -> bool:
    """Whether this thread's job attends one."""
    return _attending.get() is not None


def shared(kind: Hashable, part: Part, work: Callable[[list[Part], int], Sequence[Result]]) -> Result | None:
    """This part's result from `work(parts, seats)`, done once for all parts of a kind; or None, to do it alone."""
    attending = _attending.get()
    return None if attending is None else attending[0]._ask(attending[1], _Request(kind, part, work))
