"""What publishers and mirrors have in common."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._core import _native
from ._core.errors import Error
from ._core.handle import error_of
from ._core.loop import Loop
from ._core.records import CommitInfo, LobbyEntry
from ._entities.schema import E, EntityType, Table, V, by_name, type_of
from ._writes.maps import OnMapChange, SharedMap, map_change
from ._writes.transaction import Transaction, run_mutator
from ._writes.writer import Writer

N = TypeVar("N", _native.Publisher, _native.Mirror)


class Topic(Writer[N]):
    def __init__(self, loop: Loop, native: N, topic: str) -> None:
        Writer.__init__(self, loop, native)
        self.topic = topic
        self._arguments: dict[str, EntityType] = {}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.topic!r}>"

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
        self._keep_alive(hook)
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


def chosen_name(table: object, types: dict[str, EntityType]) -> str:
    """The full name of one of a handle's types, given as a class or by name."""
    if isinstance(table, str):
        return by_name(types, table).name
    wanted = type_of(table)
    if wanted.name not in types or types[wanted.name].descriptor != wanted.descriptor:
        raise KeyError(f"this {wanted.name} was not among the types given to publish or subscribe")
    return wanted.name
