"""What a mutator reads and writes."""

import inspect
from collections.abc import Callable
from typing import Any

from .._core import _native
from .._core.errors import InvalidError
from .._core.secrets import parsed_claims
from .._core.values import ABSENT, to_native
from .._entities.schema import E, EntityType, Table, V, type_of
from .writer import Writer


class Transaction:
    """Reaches any of the topic's types that has a key, and reads its own writes.

    If the mutator raises, none of them happens. It and its entities close when the mutator returns.
    """

    def __init__(self, topic: Writer[Any], native: _native.Transaction, call: bool) -> None:
        self._topic = topic
        self._native = native
        self._call = call
        self._opened: dict[EntityType, _native.Rows] = {}

    def _open(self, table: object) -> tuple[_native.Rows, Any]:
        entity_type = type_of(table)
        if entity_type not in self._opened:
            self._opened[entity_type] = self._native.rows(entity_type.codec)
        return self._opened[entity_type], entity_type.entity_class

    def get(self, table: type[Table[V, E]], key: Any) -> E | None:
        """The entity with this key, which can be assigned to."""
        rows, entity = self._open(table)
        ref = rows.locate(key)
        return None if ref is None else entity(rows, ref)

    def put(self, value: Table[V, E], cell: int | None = None) -> E:
        """Inserts, or overwrites. With no cell, a new entity goes into cell 0."""
        rows, entity = self._open(type(value))
        made: E = entity(rows, rows.put(value, cell, None))
        return made

    def remove(self, table: type[Table[V, E]], key: Any) -> bool:
        """False if there is no such entity."""
        rows, _ = self._open(table)
        ref = rows.locate(key)
        return ref is not None and rows.remove(ref)

    def scan(
        self,
        table: type[Table[V, E]],
        *,
        start: Any = None,
        before: Any = None,
        prefix: str = "",
        limit: int | None = None,
    ) -> list[E]:
        """Entities in order of key, from `start` up to but not including `before`."""
        if limit is not None and limit < 0:
            raise InvalidError("a limit cannot be negative")
        rows, entity = self._open(table)
        refs = rows.scan(start, before, prefix, 1 << 62 if limit is None else limit)
        return [entity(rows, ref) for ref in refs]

    @property
    def is_authority(self) -> bool:
        """False while a client predicts."""
        return self._native.is_authority()

    @property
    def client(self) -> int:
        return self._native.client()

    @property
    def user(self) -> str:
        """On the authority: the caller, as the broker authenticated it."""
        return self._native.user()

    @property
    def claims(self) -> dict[str, Any]:
        """On the authority: those of the caller's signed token, without exp, iat, nbf and jti."""
        return parsed_claims(self._native.claims())

    @property
    def id(self) -> int:
        """On the authority: the same whenever this mutation runs, for services to spot repeats."""
        return self._native.id()

    def emit(
        self,
        event: Table[V, E],
        *,
        cell: int | None = None,
        client: int | None = None,
        lifetime: float | None = None,
    ) -> None:
        """As Publisher.emit, as one of the transaction's writes. A client predicts no events."""
        self._native.emit(type_of(type(event)).codec, event, (cell, client, lifetime))

    def defer(self) -> "Deferred":
        """Discards the writes so far, and holds this client's mutations until Deferred.resume.

        A call waits alone. On a client it does nothing, and the writes stand as the prediction.
        """
        return Deferred(self._topic, self._native.defer(), self.is_authority, self._call)


class Deferred:
    """A mutation or call that waits on the authority. Dropping this rejects it."""

    def __init__(
        self, topic: Writer[Any], native: _native.Deferred, waiting: bool, call: bool
    ) -> None:
        self._topic = topic
        self._native = native
        self._waiting = waiting
        self._call = call

    def resume(self, rest: Callable[[Transaction], Any]) -> None:
        """Runs `rest` as the mutation, in the next poll. Only the first call counts."""

        def hook(native: _native.Transaction) -> tuple[int, str] | None:
            topic._hooks.discard(hook)
            return run_mutator(topic, native, rest, call=call)

        topic, call = self._topic, self._call
        topic._check_callback(rest)
        if self._waiting:
            self._waiting = False
            self._native.resume(topic._keep_alive(hook))
            topic._loop.wake_waiters()

    def __del__(self) -> None:
        if self._waiting:
            self._native.close()
            self._topic._loop.wake_waiters()


def run_mutator(
    topic: Writer[Any],
    native: _native.Transaction,
    body: Callable[[Transaction], Any],
    *,
    call: bool = False,
) -> tuple[int, str] | None:
    def run() -> None:
        result = body(Transaction(topic, native, call))
        if inspect.isawaitable(result):
            raise TypeError("a mutator cannot await: use Transaction.defer")
        if call and result is not None:
            if not isinstance(result, Table):
                raise TypeError(f"a call's answer is a value of an entity type, not {result!r}")
            native.set_answer(type_of(type(result)).codec, result)
        elif result is not None and result is not ABSENT and native.is_authority():
            native.set_result(to_native(result))

    topic._mutating += 1
    try:
        return topic._loop.run_for_status(run, loud=native.is_authority())
    finally:
        topic._mutating -= 1
