"""A write on its way to the authority."""

from collections.abc import Callable, Generator
from typing import Any, Protocol, Self

from .._core.errors import Error, TimedOutError
from .._core.loop import Loop
from .._core.records import Fate
from .._entities.changes import call_each
from .outcomes import Cancellation, Outcome


class Queue(Protocol):
    """Where a pending write waits."""

    @property
    def writes_held(self) -> bool: ...
    def cancel(self, number: int) -> Cancellation: ...


class Mutation:
    """Waiting for it, or awaiting it, gives the authority's result or raises its reason."""

    def __init__(self, loop: Loop) -> None:
        self.fate: Fate | None = None
        """None while it is pending."""
        self.error: Error | None = None
        """Why it was not confirmed."""
        self.result: Any = None
        """What the authority's mutator returned."""
        self.replaced = False
        """It was latest-only, and is rejected for a later write."""
        self.number = 0
        """Its number among its mirror's writes."""
        self._queue: Queue | None = None
        self._loop = loop
        self._callbacks: list[Callable[[Any], object]] = []

    def done(self) -> bool:
        return self.fate is not None

    def on_outcome(self, callback: Callable[[Self], object]) -> Callable[[Self], object]:
        """Calls back with this mutation when it is settled, or at once if it already is."""
        if self.done():
            callback(self)
        else:
            self._callbacks.append(callback)
        return callback

    def cancel(self) -> Cancellation:
        """Takes it back, and its prediction at once."""
        return self._queue.cancel(self.number) if self._queue is not None else Cancellation.TOO_LATE

    def wait(self, timeout: float | None = None) -> Any:
        """A timeout here takes nothing back. To limit when it may run, give the write its own."""
        self._loop.until(self._stops_waiting, timeout)
        if not self._stops_waiting():
            raise TimedOutError(
                "the write is still pending, and may still happen: the authority has not answered"
            )
        return self._result_or_raise()

    def __await__(self) -> Generator[Any, None, Any]:
        yield from self._loop.until_async(self._stops_waiting).__await__()
        return self._result_or_raise()

    def _stops_waiting(self) -> bool:
        return self.done() or (self._queue is not None and self._queue.writes_held)

    def _result_or_raise(self) -> Any:
        if not self.done():
            raise Error(
                "the write is still pending: earlier writes were lost, and it is held until "
                "resume_writes or discard_held_writes"
            )
        if self.error is not None:
            raise self.error
        return self.result

    def _settle(self, outcome: Outcome) -> None:
        self.fate, self.error, self.result, self.replaced = outcome
        self._queue = None
        callbacks, self._callbacks = self._callbacks, []
        call_each(callbacks, self)
