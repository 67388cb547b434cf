"""A handle that runs mutators, and keeps its writes until they have an outcome."""

from collections.abc import Callable
from typing import Any

from .._core.errors import Code, Error
from .._core.handle import Handle
from .._core.loop import Closable, Loop
from .._core.records import Fate
from .mutation import Mutation
from .outcomes import Outcome, outcome_of


class Writer(Handle):
    def __init__(self, loop: Loop, native: Closable) -> None:
        super().__init__(loop, native)
        self._mutating = 0
        self._pending: dict[Mutation, Callable[..., None]] = {}

    def _release(self) -> None:
        super()._release()
        # Only a mutator that closes its own mirror leaves any.
        pending, self._pending = self._pending, {}
        for mutation in pending:
            mutation._callbacks.clear()
            reason = Error("the mirror closed before it reported the outcome", Code.CANCELLED)
            mutation._settle(Outcome(Fate.UNKNOWN, reason, None, False))

    def _on_queued(self, mutation: Mutation) -> None:
        """For a write that the call which made it did not settle."""

    def _failed(self) -> bool:
        raise NotImplementedError

    def _refuse_in_mutator(self) -> None:
        if self._mutating:
            raise Error("a mutator writes through its transaction alone")

    def _submit(
        self, write: Callable[..., None], *arguments: object, options: tuple[float | None, str]
    ) -> Mutation:
        mutation = Mutation(self._loop)

        def hook(outcome: tuple[Any, ...]) -> None:
            self._pending.pop(mutation, None)
            mutation._settle(outcome_of(outcome))

        self._refuse_in_mutator()
        self._pending[mutation] = hook
        try:
            write(*arguments, hook, options)
        except BaseException:
            self._pending.pop(mutation, None)
            raise
        if not mutation.done():
            self._on_queued(mutation)
        self._loop.stir()
        self._loop.raise_interrupt()
        return mutation
