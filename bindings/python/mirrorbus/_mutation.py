"""A write on its way to the authority."""

from collections.abc import Callable, Generator
from typing import Any, Self

from ._changes import call_each
from ._errors import Error, TimedOutError, from_status
from ._loop import Loop
from ._records import FATES, Fate
from ._values import from_native


class Mutation:
    """Waiting for it, or awaiting it, gives the authority's result or raises its reason."""

    def __init__(self, loop: Loop) -> None:
        self.fate: Fate | None = None
        """None while it is pending."""
        self.error: Error | None = None
        """Why it was not confirmed."""
        self.result: Any = None
        """What the authority's mutator returned."""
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

    def wait(self, timeout: float | None = None) -> Any:
        self._loop.until(self.done, timeout)
        if not self.done():
            raise TimedOutError("the write is still pending: the authority has not answered")
        return self._verdict()

    def __await__(self) -> Generator[Any, None, Any]:
        yield from self._loop.until_async(self.done).__await__()
        return self._verdict()

    def _verdict(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.result

    def _settle(self, outcome: tuple[int, int, str, Any]) -> None:
        fate, code, reason, result = outcome
        self.fate = FATES[fate]
        if self.fate is not Fate.CONFIRMED:
            self.error = from_status(code, reason)
        if result is not None:
            self.result = from_native(result)
        callbacks, self._callbacks = self._callbacks, []
        call_each(callbacks, self)
