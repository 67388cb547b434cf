"""A handle that runs mutators, and keeps its writes until they have an outcome."""

from collections.abc import Callable
from typing import Any

from ._errors import Code, Error
from ._handle import Handle
from ._loop import Closable, Loop
from ._mutation import Mutation
from ._records import FATES, Fate


class Writer(Handle):
    def __init__(self, loop: Loop, native: Closable) -> None:
        super().__init__(loop, native)
        self._mutating = 0
        self._pending: dict[Mutation, Callable[..., None]] = {}

    def close(self) -> None:
        """Waits up to the bus's `linger` for commits or mutations to be confirmed."""
        super().close()
        pending, self._pending = self._pending, {}
        for mutation in pending:
            mutation._callbacks.clear()
            reason = "the mirror closed before it reported the outcome"
            mutation._settle((FATES.index(Fate.UNKNOWN), Code.CANCELLED, reason, None))

    def _failed(self) -> bool:
        raise NotImplementedError

    def _refuse_in_mutator(self) -> None:
        if self._mutating:
            raise Error("a mutator writes through its transaction alone")

    def _submit(self, write: Callable[..., None], *arguments: object) -> Mutation:
        mutation = Mutation(self._loop)

        def hook(outcome: tuple[int, int, str, Any]) -> None:
            self._pending.pop(mutation, None)
            mutation._settle(outcome)

        self._refuse_in_mutator()
        self._pending[mutation] = hook
        try:
            write(*arguments, hook)
        except BaseException:
            self._pending.pop(mutation, None)
            raise
        self._loop.stir()
        self._loop.raise_interrupt()
        return mutation
