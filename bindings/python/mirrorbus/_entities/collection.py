"""A topic's entities of one type."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import _native
from .._core.errors import InvalidError, NotFoundError
from .arrays import Columns, exact_id, id_array
from .changes import CHANGE_LIMIT, Change, Changes, Listeners
from .schema import E, EntityType, V


class Collection(Mapping[Any, E], Generic[V, E]):
    """Maps each key to its entity. For a type with no key, the keys are the entity ids."""

    def __init__(self, entity_type: EntityType, rows: _native.Rows) -> None:
        self._type = entity_type
        self._rows = rows
        self._entity: Callable[[_native.Rows, int | bytes], Any] = entity_type.entity_class
        self._columns: dict[str | tuple[str, ...], Columns] = {}

    @property
    def type(self) -> type[V]:
        """The class of its values."""
        value_class: type[V] = self._type.value_class
        return value_class

    def _locate(self, key: Any) -> int | bytes | None:
        try:
            if self._type.key is None:
                return self._rows.confirm(exact_id(key))
            return self._rows.locate(key)
        except (TypeError, InvalidError, AttributeError, OverflowError):
            return None  # No entity can have such a key.

    def __getitem__(self, key: Any) -> E:
        ref = self._locate(key)
        if ref is None:
            raise KeyError(key)
        entity: E = self._entity(self._rows, ref)
        return entity

    def __iter__(self) -> Iterator[Any]:
        return iter(self._rows.keys())

    def __len__(self) -> int:
        return self._rows.size()

    def __repr__(self) -> str:
        return f"<collection of {self._type.name}>"

    def find(self, entity_id: int) -> E | None:
        """The entity with this id, if it still exists."""
        try:
            ref = self._rows.confirm(exact_id(entity_id))
        except InvalidError:
            return None  # No entity can have such an id.
        return None if ref is None else self._entity(self._rows, ref)

    def ids(self) -> NDArray[np.uint64]:
        """Every entity's id, in the order of iteration."""
        return np.frombuffer(self._rows.ids(), np.uint64)

    def read(self, fields: str | Sequence[str], ids: ArrayLike | None = None) -> NDArray[Any]:
        """A copy of a field, with a row for each of `ids`, or else of ids().

        Several fields of one type give a column each.
        """
        return self._select(fields).read(self._rows, self.ids() if ids is None else id_array(ids))

    def _select(self, fields: str | Sequence[str]) -> Columns:
        names = fields if isinstance(fields, str) else tuple(fields)
        if names not in self._columns:
            self._columns[names] = Columns(self._type, names)
        return self._columns[names]


class PublishedCollection(Collection[V, E]):
    """A publisher's entities. Reads see open edits, and mirrors see them after the next commit."""

    def put(self, value: V | dict[str, Any], cell: int | None = None) -> E:
        """Inserts, or overwrites the entity with this key. Only the fields that differ are sent.

        With no cell, a new entity goes into cell 0 and an existing one stays where it is.
        """
        entity: E = self._entity(self._rows, self._rows.put(value, cell, None))
        return entity

    def replace(self, entity_id: int, value: V | dict[str, Any]) -> None:
        """Overwrites an entity by id, for types with no key."""
        self._rows.put(value, None, exact_id(entity_id))

    def __delitem__(self, key: Any) -> None:
        ref = self._locate(key)
        if ref is None or not self._rows.remove(ref):
            raise KeyError(key)

    def remove(self, entity_id: int) -> None:
        """Removes an entity by id. By key, use `del`."""
        if not self._rows.remove(exact_id(entity_id)):
            raise NotFoundError(f"no {self._type.name} has the id {entity_id}")

    def clear(self) -> None:
        self.remove_all(self.ids())

    def put_all(
        self, values: Iterable[V | dict[str, Any]], cell: int | None = None
    ) -> NDArray[np.uint64]:
        """Puts each in turn, and gives their ids. After an error the earlier ones stay put."""
        if isinstance(values, list | tuple):
            return np.frombuffer(self._rows.put_all(values, cell), np.uint64)
        # An iterator may block, and a thread must not be inside C++ when the interpreter exits.
        ids = bytearray().join(self._rows.put_all((value,), cell) for value in values)
        return np.frombuffer(ids, np.uint64)

    def remove_all(self, ids: ArrayLike) -> None:
        """Removes entities by id. An error removes nothing."""
        self._rows.remove_all(id_array(ids))

    def write(self, fields: str | Sequence[str], values: Any, ids: ArrayLike | None = None) -> None:
        """The reverse of read. One number or row goes to every entity. An error writes nothing."""
        self._select(fields).write(self._rows, self.ids() if ids is None else id_array(ids), values)


class MirroredCollection(Collection[V, E]):
    """A mirror's entities, which change only while its bus is polled."""

    def __init__(self, entity_type: EntityType, rows: _native.Rows, listeners: Listeners) -> None:
        super().__init__(entity_type, rows)
        self._listeners = listeners

    def on_change(self, callback: Callable[[Change[V]], object]) -> Callable[[Change[V]], object]:
        """As Mirror.on_change, for this type alone."""
        self._listeners.add(self._type.name, callback)
        return callback

    def changes(self, limit: int = CHANGE_LIMIT) -> Changes[V]:
        """As Mirror.changes, for this type alone."""
        return self._listeners.stream(self._type.name, limit)
