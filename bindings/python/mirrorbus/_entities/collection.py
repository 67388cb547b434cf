"""A topic's entities of one type."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import _native
from .._core.errors import InvalidError, NotFoundError
from .arrays import NO_ID, Columns, cell_array, exact_id, id_array
from .changes import CHANGE_LIMIT, Change, Changes, Listeners
from .refs import IdOf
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

    def find(self, entity_id: IdOf[V]) -> E | None:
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

    def replace(self, entity_id: IdOf[V], value: V | dict[str, Any]) -> None:
        """Overwrites an entity by id, for types with no key."""
        self._rows.put(value, None, exact_id(entity_id))

    def __delitem__(self, key: Any) -> None:
        ref = self._locate(key)
        if ref is None or not self._rows.remove(ref):
            raise KeyError(key)

    def remove(self, entity_id: IdOf[V]) -> None:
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

    def replace_all(
        self, values: Iterable[V | dict[str, Any]], cell: ArrayLike | None = None
    ) -> NDArray[np.uint64]:
        """Puts each in turn, removes every other entity, and gives the values' ids.

        `cell` is one for all, or one for each. For a type with no key, each value overwrites the
        next entity in order of iteration, or is inserted once there is none. After an error nothing
        is removed, and the earlier values stay put.
        """
        if isinstance(values, Mapping):
            raise TypeError("replace_all takes values: for a dict of arrays, use replace_columns")
        listed = list(values)
        cells = cell_array(cell, len(listed))
        if self._type.key is not None:
            ids = self.put_all(listed)
        else:
            reused = self.ids()[: len(listed)]
            for entity_id, value in zip(reused.tolist(), listed, strict=False):
                self._rows.put(value, None, entity_id)
            ids = np.concatenate((reused, self.put_all(listed[len(reused) :])))
        self._keep_only(ids, cells)
        return ids

    def replace_columns(
        self, columns: Mapping[Any, Any], cell: ArrayLike | None = None
    ) -> NDArray[np.uint64]:
        """As replace_all, from an array for each field, or tuple of fields, as write takes them.

        The key must be among them. Other fields keep their values, or in a new entity the defaults.
        """
        key = self._type.key
        if key is not None and key not in columns:
            raise InvalidError(f"replace_columns needs the key of {self._type.name}, {key!r}")
        if not columns:
            raise InvalidError("replace_columns needs at least one column")
        first = key or next(iter(columns))
        count = len(columns[first])
        arrays = {name: self._select(name).checked(columns[name], count) for name in columns}
        cells = cell_array(cell, count)

        ids = np.full(count, NO_ID, np.uint64)
        if key is None:
            reused = self.ids()[:count]
            ids[: len(reused)] = reused
        else:
            ids[:] = self._select(key).locate(self._rows, arrays[key])
        # An entity cannot be made without its key and its required fields.
        needed = {f.name for f in self._type.fields if f.required or f.name == key}
        for row in np.flatnonzero(ids == NO_ID).tolist():
            value = {
                name: self._select(name).item(arrays[name], row) for name in needed & arrays.keys()
            }
            ids[row] = self._rows.put(value, None, None)
        for name, array in arrays.items():
            if name != key:
                self._select(name).write(self._rows, ids, array)
        self._keep_only(ids, cells)
        return ids

    def _keep_only(self, ids: NDArray[np.uint64], cells: NDArray[np.uint64] | None) -> None:
        if cells is not None:
            self._rows.move_all(ids, cells)
        self._rows.remove_all_but(ids)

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
