"""What the handles of a bus have in common."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from .errors import ClosedError, Error
from .loop import Closable, Loop

F = TypeVar("F", bound=Callable[..., Any])
N = TypeVar("N", bound=Closable)


class ClosedOnExit:
    """Closes at the end of a `with` block."""

    def close(self) -> Any:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Handle(ClosedOnExit, Generic[N]):
    """Open until it or its bus is closed, whether or not the program keeps it."""

    def __init__(self, loop: Loop, native: N) -> None:
        self._loop = loop
        self._native = native
        self._hooks: set[Callable[..., Any]] = set()
        loop.handles[self] = None
        loop.wake_waiters()

    @property
    def closed(self) -> bool:
        return self not in self._loop.handles

    def close(self) -> Any:
        self._release()

    def _release(self) -> None:
        if not self.closed:
            del self._loop.handles[self]
            self._native.close()
            self._hooks.clear()
            self._loop.wake_waiters()

    def _keep_alive(self, hook: F) -> F:
        """Holds a callback until the handle closes, since C++ holds it weakly."""
        self._hooks.add(hook)
        return hook

    def _check_callback(self, callback: object) -> None:
        if self.closed:
            raise ClosedError(f"the {type(self).__name__.lower()} is closed")
        if not callable(callback):
            raise TypeError(f"{callback!r} is not a function")
        if inspect.iscoroutinefunction(callback):
            raise TypeError("a callback cannot be `async`: have a plain one create a task")

    def _listen(
        self,
        register: Callable[[Callable[..., None]], None],
        callback: F,
        convert: Callable[..., tuple[Any, ...]] = lambda *plain: plain,
    ) -> F:
        """`convert` makes the callback's arguments from those that C++ gives."""

        def hook(*plain: Any) -> None:
            callback(*convert(*plain))

        self._check_callback(callback)
        register(self._keep_alive(hook))
        self._loop.wake_waiters()
        return callback


def error_of(check: Callable[[], None]) -> Error | None:
    try:
        check()
    except ClosedError:
        raise
    except Error as error:
        return error
    return None
