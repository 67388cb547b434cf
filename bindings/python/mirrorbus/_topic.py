"""What publishers and mirrors have in common."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from . import _native
from ._errors import Code, Error
from ._handle import Handle, error_of
from ._loop import Loop
from ._maps import OnMapChange, SharedMap, map_change
from ._mutation import Mutation
from ._records import FATES, CommitInfo, Fate, LobbyEntry
from ._schema import E, EntityType, Table, V, by_name, type_of
from ._transaction import Transaction, run_mutator

N = TypeVar("N", _native.Publisher, _native.Mirror)


class Topic(Handle, Generic[N]):
    def __init__(self, loop: Loop, native: N, topic: str) -> None:
        super().__init__(loop, native)
        self.topic = topic
        self._native: N = native
        self._mutating = 0
        self._pending: dict[Mutation, Callable[..., None]] = {}
        self._arguments: dict[str, EntityType] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.topic!r}>"

    def close(self) -> None:
        """Waits up to the bus's `linger` for commits or mutations to be confirmed."""
        super().close()
        pending, self._pending = self._pending, {}
        for mutation in pending:
            mutation._callbacks.clear()
            reason = "the mirror closed before it reported the outcome"
            mutation._settle((FATES.index(Fate.UNKNOWN), Code.CANCELLED, reason, None))

    @property
    def error(self) -> Error | None:
        """Why it failed, or why a mirror last refused a frame while unverified."""
        return error_of(self._native.check)

    @property
    def last_commit(self) -> CommitInfo:
        return CommitInfo(*self._native.last_commit())

    @property
    def lobby(self) -> list[LobbyEntry]:
        """The authority's clients, by id."""
        return [LobbyEntry(*entry) for entry in self._native.lobby()]

    def add_mutator(
        self, name: str, arguments: type[Table[V, E]], mutator: Callable[[Transaction, V], Any]
    ) -> None:
        """Says how to run, or on a mirror how to predict, the mutations of this name.

        What it returns on the authority is the mutation's result. To reject one, raise an Error.
        """
        taken = type_of(arguments)

        def hook(native: _native.Transaction, row: _native.Row) -> tuple[int, str] | None:
            return run_mutator(self, native, lambda tx: mutator(tx, row.value(taken.codec)))

        self._check_callback(mutator)
        self._native.add_mutator(name, taken.codec, hook)
        self._keep(hook)
        self._arguments[name] = taken

    def map(self, name: str, *, cell: int | None = None, lazy: bool = False) -> SharedMap:
        """Opens a shared map. This needs the option `maps`.

        Only the viewers of `cell` get it. Values written with `lazy` travel only on demand.
        """
        return SharedMap(self, self._native.map(name, cell, lazy), name)

    def on_any_map_change(self, callback: OnMapChange) -> OnMapChange:
        """The authority hears only of its clients' changes."""
        register = self._native.on_any_map_change
        return self._listen(register, callback, lambda plain: (map_change(plain),))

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


def chosen_name(table: object, types: dict[str, EntityType]) -> str:
    """The full name of one of a handle's types, given as a class or by name."""
    if isinstance(table, str):
        return by_name(types, table).name
    wanted = type_of(table)
    if wanted.name not in types or types[wanted.name].descriptor != wanted.descriptor:
        raise KeyError(f"this {wanted.name} was not among the types given to publish or subscribe")
    return wanted.name
