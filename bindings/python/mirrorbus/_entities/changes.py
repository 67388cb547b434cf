"""A mirror's changes, for callbacks and for `async for`."""

import dataclasses
import itertools
import weakref
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self

from .._core import _native
from .._core.errors import InvalidError
from .._core.handle import Handle
from .._core.records import MIRROR_STATES, REMOVAL_CAUSES, ChangeKind, MirrorState, RemovalCause
from .refs import EntityRef
from .schema import STRING, STRUCT, EntityType, V, type_of
from .vector_changes import Undo, joined

CHANGE_LIMIT = 65536
# The lobby and the maps have collections too, but their own API.
BUILTIN_PREFIX = "mirrorbus.builtin."


@dataclasses.dataclass(slots=True)
class Change(Generic[V]):
    """What happened to one entity. It holds copies, so it can be kept."""

    kind: ChangeKind
    type_name: str
    entity_id: EntityRef[V]
    cell: int
    entity: V
    """As it is now or, if removed, as it last was."""
    before: V | None
    """None if it was added. Its long vectors are rebuilt when it is first read."""
    changed: frozenset[str]
    """The fields that differ: all of them for an addition or a removal."""
    cause: RemovalCause | None
    """Only a removal has one."""
    _ranges: dict[str, list[range]] | None = dataclasses.field(
        default=None, repr=False, compare=False
    )
    """Of the vectors that an update changed. None stands for all of each."""
    _unbuilt: tuple[Any, dict[str, Undo]] | None = dataclasses.field(
        default=None, repr=False, compare=False
    )
    """While `before` is unset: that value without its long vectors, and how to rebuild those."""

    @property
    def left_view(self) -> bool:
        return self.cause is RemovalCause.LEFT_VIEW

    def changed_ranges(self, field: str) -> list[range]:
        """Ascending ranges of a vector of `entity` that cover each changed or new element.

        They may hold others between those. A removed entity has none.
        """
        known = type_of(type(self.entity))
        if not any(
            each.name == field and each.vector and (each.kind < STRING or each.kind == STRUCT)
            for each in known.fields
        ):
            raise InvalidError(f"{known.name} has no vector of scalars, enums or structs {field!r}")
        if self.kind is ChangeKind.REMOVED:
            return []
        size = len(getattr(self.entity, field) or ())
        return joined([range(size)] if self._ranges is None else self._ranges.get(field, ()), size)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "before" or self._unbuilt is None:
                raise AttributeError(f"'Change' object has no attribute {name!r}")
            value, undos = self._unbuilt
            for field, undo in undos.items():
                object.__setattr__(value, field, undo.apply(getattr(self.entity, field)))
            self.before, self._unbuilt = value, None
            return value


def read_change(entity_type: EntityType, row: _native.RowChange) -> Change[Any]:
    entity_id, cell, before, after, places, number, vectors = row.read(entity_type.codec)
    names = entity_type.names
    if before is None or after is None:
        kind = ChangeKind.ADDED if before is None else ChangeKind.REMOVED
        changed = frozenset(names)
    else:
        kind = ChangeKind.UPDATED
        changed = frozenset([names[place] for place in places])
    entity = before if after is None else after
    cause = REMOVAL_CAUSES[number] if after is None else None
    change = Change(kind, entity_type.name, entity_id, cell, entity, before, changed, cause)
    if kind is ChangeKind.UPDATED:
        change._ranges = {}
        undos = {}
        for place, bounds, pieces in vectors:
            change._ranges[names[place]] = ranges = [range(*pair) for pair in bounds]
            if pieces is not None:
                undos[names[place]] = Undo(ranges, pieces)
        if undos:
            change._unbuilt = (before, undos)
            del change.before
    return change


def ranges_of_both(earlier: Change[Any], later: Change[Any]) -> dict[str, list[range]] | None:
    if earlier._ranges is None or later._ranges is None:
        return None
    both = dict(earlier._ranges)
    for name, ranges in later._ranges.items():
        both[name] = joined([*both.get(name, ()), *ranges], len(getattr(later.entity, name) or ()))
    return both


class Changes(Generic[V]):
    """An asynchronous iterator. It ends when the mirror closes, and raises if the mirror fails.

    While `limit` changes wait, a new one is merged into the last of its entity, so that a slow
    reader gets the net change and the queue stays in proportion to the state.
    """

    def __init__(self, mirror: Handle[_native.Mirror], limit: int) -> None:
        if limit < 1:
            raise InvalidError("a limit is at least 1")
        self.merged = 0
        """How many changes were merged into earlier ones."""
        self._mirror = mirror
        self._limit = limit
        self._numbers = itertools.count()
        self._queue: OrderedDict[int, Change[V]] = OrderedDict()
        self._last: dict[tuple[str, int], int] = {}

    def _push(self, change: Change[V]) -> None:
        entity = (change.type_name, change.entity_id)
        last = self._last.get(entity)
        if last is not None and len(self._queue) >= self._limit:
            self.merged += 1
            earlier = self._queue[last]
            kind, changed, ranges = change.kind, change.changed, None
            if change.kind is not ChangeKind.REMOVED:
                returned = earlier.kind is ChangeKind.REMOVED
                kind = ChangeKind.UPDATED if returned else earlier.kind
                changed = earlier.changed | change.changed
                ranges = ranges_of_both(earlier, change)
            elif earlier.kind is ChangeKind.ADDED:
                del self._queue[last], self._last[entity]
                return
            self._queue[last] = dataclasses.replace(
                change,
                kind=kind,
                before=earlier.before,
                changed=changed,
                _ranges=ranges,
                _unbuilt=None,
            )
            return
        self._last[entity] = number = next(self._numbers)
        self._queue[number] = change

    def _ready(self) -> bool:
        if self._queue or self._mirror.closed:
            return True
        return MIRROR_STATES[self._mirror._native.state()] is MirrorState.FAILED

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change[V]:
        await self._mirror._loop.until_async(self._ready)
        if not self._queue:
            if not self._mirror.closed:
                self._mirror._native.check()
            raise StopAsyncIteration
        number, change = self._queue.popitem(last=False)
        entity = (change.type_name, change.entity_id)
        if self._last.get(entity) == number:
            del self._last[entity]
        return change


class Listeners:
    """One mirror's change listeners, by the name of a type, or under None for all types."""

    def __init__(
        self,
        mirror: Handle[_native.Mirror],
        type_of: Callable[[str, _native.RowChange], EntityType],
    ) -> None:
        self._mirror = mirror
        self._type_of = type_of
        self._callbacks: defaultdict[str | None, list[Callable[[Change[Any]], object]]]
        self._callbacks = defaultdict(list)
        self._streams: defaultdict[str | None, list[weakref.ref[Changes[Any]]]] = defaultdict(list)
        self._listening = False

    def add(self, type_name: str | None, callback: Callable[[Change[Any]], object]) -> None:
        self._mirror._check_callback(callback)
        self._listen()
        self._callbacks[type_name].append(callback)

    def stream(self, type_name: str | None, limit: int) -> Changes[Any]:
        self._listen()
        stream: Changes[Any] = Changes(self._mirror, limit)
        streams = self._streams[type_name]
        streams.append(weakref.ref(stream, streams.remove))
        return stream

    def _listen(self) -> None:
        # A mirror keeps old values only once it has a listener.
        if not self._listening:
            self._mirror._native.on_change(self._mirror._keep_alive(self._notify))
            self._listening = True

    def _notify(self, row: _native.RowChange) -> None:
        name = row.type_name()
        callbacks = self._callbacks[name] + self._callbacks[None]
        streams = self._streams[name] + self._streams[None]
        if not (callbacks or streams) or name.startswith(BUILTIN_PREFIX):
            return
        change = read_change(self._type_of(name, row), row)
        for reference in streams:
            if (stream := reference()) is not None:
                stream._push(change)
        call_each(callbacks, change)


def call_each(callbacks: list[Callable[[Any], object]], argument: object) -> None:
    """As in C++, the first exception leaves once the other callbacks have run."""
    raised = None
    for callback in callbacks:
        try:
            callback(argument)
        except Exception as error:
            raised = raised or error
    if raised is not None:
        raise raised
