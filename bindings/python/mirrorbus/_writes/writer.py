"""A handle that runs mutators, and keeps its writes until they have an outcome."""

from collections.abc import Callable
from typing import Any

from .._core.errors import Code, Error
from .._core.handle import Handle, N
from .._core.loop import Loop
from .._core.records import Fate
from .mutation import Mutation
from .outcomes import Outcome, outcome_of, write_options


class Writer(Handle[N]):
    def __init__(self, loop: Loop, native: N) -> None:
        super().__init__(loop, native)
        self._mutating = 0
        self._pending: dict[Mutation, Callable[..., None]] = {}

    def _release(self) -> None:
        super()._release()
        # Writes are still pending here only if a mutator has closed its own mirror.
        pending, self._pending = self._pending, {}
        for mutation in pending:
            mutation._callbacks.clear()
            reason = Error("the mirror closed before it reported the outcome", Code.CANCELLED)
            mutation._settle(Outcome(Fate.UNKNOWN, reason, None, False))

    def _on_queued(self, mutation: Mutation) -> None:
        """Runs for a new write that is still pending when the call that made it returns."""

    def _failed(self) -> bool:
        raise NotImplementedError

    def _refuse_in_mutator(self) -> None:
        if self._mutating:
            raise Error("a mutator writes through its transaction alone")

    def _submit(
        self,
        write: Callable[..., None],
        timeout: float | None,
        latest: str | None,
        *arguments: Any,
        with_moment: bool = False,
    ) -> Mutation:
        options = write_options(timeout, latest, with_moment)
        mutation = Mutation(self._loop)

        def hook(outcome: tuple[Any, ...]) -> None:
            self._pending.pop(mutation, None)
            mutation._settle(outcome_of(outcome))

        self._queue(mutation, hook, lambda: write(*arguments, hook, options))
        return mutation

    def _queue(
        self, mutation: Mutation, hook: Callable[..., None], write: Callable[[], None]
    ) -> None:
        """Makes a write, and keeps its hook until that has the outcome."""
        self._refuse_in_mutator()
        self._pending[mutation] = hook
        try:
            write()
        except BaseException:
            self._pending.pop(mutation, None)
            raise
        if not mutation.done():
            self._on_queued(mutation)
        self._loop.wake_waiters()
        self._loop.raise_interrupt()
