"""Waiting, in a thread or in asyncio.

C++ never waits on Python's behalf. Python sleeps on the bus's descriptor and then lets C++ do what
is due, so other threads run and signals are handled as in any other wait.
"""

import asyncio
import atexit
import logging
import math
import os
import select
import time
import weakref
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from . import _native
from .errors import Code, Error, InvalidError, TimedOutError

T = TypeVar("T")

log = logging.getLogger("mirrorbus")


class Closable(Protocol):
    def close(self) -> object: ...


def deadline_after(timeout: float | None) -> float:
    if timeout is None:
        return math.inf
    if math.isnan(timeout):
        raise InvalidError("a timeout cannot be NaN")
    return time.monotonic() + timeout


class Loop:
    """Polls one bus, for it and for its handles."""

    def __init__(self, native: _native.Bus) -> None:
        self.native = native
        self.closed = False
        self.handles: dict[Closable, None] = {}  # In order of opening.
        self.token: object = None  # Keeps the token's callback alive.
        self._fd = native.fd()
        self._depth = 0  # Of calls that may run callbacks or mutators.
        self._interrupt: BaseException | None = None
        self._sleepers = 0
        self._asyncio: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._waiters: dict[asyncio.Future[None], Callable[[], bool]] = {}
        open_buses.add(self)

    def close(self) -> None:
        if self.closed:
            return
        for handle in reversed(list(self.handles)):
            handle.close()
        self.closed = True
        if self._sleepers:
            self.native.wake()
        self._release_waiters()
        self._detach()
        self.native.close()

    def disown(self) -> None:
        """Forgets the bus in a forked child, leaving alone the selector that the parent shares."""
        self.closed = True
        self.handles.clear()
        self._asyncio = self._timer = None
        self._depth = 0

    # ---- Calls into C++

    def run(self, call: Callable[[], T]) -> T:
        """Makes a call that polls the bus."""
        if self._depth:
            raise Error("cannot poll or wait inside a callback or a mutator")
        self._depth += 1
        try:
            return call()
        finally:
            self._depth -= 1
            self.raise_interrupt()

    def run_for_status(self, function: Callable[[], object], loud: bool) -> tuple[int, str] | None:
        """Runs a mutator or a veto, and gives its failure as a status."""
        self._depth += 1
        try:
            function()
        except Error as error:
            return error.code, str(error)
        except Exception as error:
            # A prediction may fail for want of state that only the authority has.
            log.log(logging.ERROR if loud else logging.DEBUG, "a write failed", exc_info=True)
            return Code.INTERNAL, f"the authority raised {error!r}"
        except BaseException as interrupt:
            self._interrupt = interrupt
            return Code.CANCELLED, "the authority was interrupted"
        finally:
            self._depth -= 1
        return None

    @property
    def paused(self) -> bool:
        """Whether the bus has no session because its token was refused."""
        return self.native.paused()

    def hold_interrupt(self, interrupt: BaseException) -> None:
        self._interrupt = interrupt

    def raise_interrupt(self) -> None:
        """Raises a callback's KeyboardInterrupt or SystemExit, which C++ would have swallowed."""
        if self._interrupt is not None:
            interrupt, self._interrupt = self._interrupt, None
            raise interrupt

    def wake_waiters(self) -> None:
        """Call this after any call that may move the deadline or use up the descriptor's signal."""
        waiting = self._sleepers or (self._asyncio is not None and self._asyncio.is_running())
        if waiting and not self.closed:
            self.native.wake()

    # ---- In a thread

    def poll(self, deadline: float) -> bool:
        try:
            while not self.run(self.native.poll):
                if not self._sleep(deadline):
                    return False
            return True
        finally:
            if self._asyncio is not None:
                self.wake_waiters()

    def until(self, ready: Callable[[], bool], timeout: float | None) -> None:
        """Polls until `ready`, or until the time is up."""
        deadline = deadline_after(timeout)
        while not ready():
            self.run(self.native.poll)
            if ready() or not self._sleep(deadline):
                break
        self.wake_waiters()

    def wait(self, ready: Callable[[], bool], verdict: Callable[[], T], timeout: float | None) -> T:
        """`verdict` is the C++ wait with no time left, which knows what to raise."""
        self.until(ready, timeout)
        return verdict() if ready() else self.run(verdict)

    def retry(self, attempt: Callable[[], T], timeout: float | None) -> T:
        """Repeats a C++ wait with no time left. For waits whose condition Python cannot read."""
        deadline = deadline_after(timeout)
        while True:
            try:
                result = self.run(attempt)
            except TimedOutError:
                if not self._sleep(deadline):
                    raise
            else:
                self.wake_waiters()
                return result

    def _sleep(self, deadline: float) -> bool:
        left = deadline - time.monotonic()
        if left <= 0:
            return False
        self._sleepers += 1
        try:
            idle = min(left, self.native.idle_seconds())
            if idle > 0:
                poller = select.poll()
                poller.register(self._fd, select.POLLIN)
                poller.poll(idle * 1000)
        finally:
            self._sleepers -= 1
        return True

    # ---- In asyncio

    def attach(self) -> asyncio.AbstractEventLoop:
        """Has the running event loop poll the bus from now on."""
        if self.closed:
            self.native.fd()  # Raises, with the cause.
        running = asyncio.get_running_loop()
        if running is not self._asyncio:
            self._detach()
            self._asyncio = running
            running.add_reader(self._fd, self._poll_in_asyncio)
            self.wake_waiters()
        return running

    async def until_async(self, ready: Callable[[], bool]) -> None:
        if not self.closed:
            self.attach()
        while not ready():
            future = self.attach().create_future()
            self._waiters[future] = ready
            try:
                await future
            finally:
                del self._waiters[future]

    def _detach(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._asyncio is not None:
            self._asyncio.remove_reader(self._fd)
        self._asyncio = self._timer = None

    def _poll_in_asyncio(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        try:
            self.run(self.native.poll)
        finally:
            self._release_waiters()
            if self._asyncio is not None:
                self._timer = self._asyncio.call_later(
                    self.native.idle_seconds(), self._poll_in_asyncio
                )

    def _release_waiters(self) -> None:
        for future, ready in self._waiters.items():
            if future.done() or future.get_loop().is_closed():
                continue
            try:
                if self.closed or ready():
                    future.set_result(None)
            except Error as error:
                future.set_exception(error)


open_buses: weakref.WeakSet[Any] = weakref.WeakSet()
open_brokers: weakref.WeakSet[Any] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """Lets last commits reach an embedded broker, and that broker store them."""
    _native.begin_exit()
    for each in [*open_buses, *open_brokers]:
        each.close()
    _native.await_calls()


def _disown() -> None:
    for loop in list(open_buses):
        loop.disown()
    open_buses.clear()
    open_brokers.clear()


os.register_at_fork(after_in_child=_disown)
