"""Fields of many entities as NumPy arrays."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import _native
from .._core.errors import InvalidError
from .schema import STRING, STRUCT, EntityType, Field

# By schema::Kind.
SCALARS = ("?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8")
# The bits of an EntityId that names no entity.
NO_ID = np.uint64(0xFFFF_FFFF)


def plain_dtype(entity: EntityType, field: Field) -> np.dtype[Any]:
    """FlatBuffers' layout. A struct whose members are all alike is a row of them."""
    if field.kind == STRUCT:
        struct = entity.composites[field.definition]
        members = [plain_dtype(entity, member) for member in struct.fields]
        bases = {member.base for member in members}
        if len(bases) == 1 and sum(member.itemsize for member in members) == struct.size:
            base = bases.pop()
            dtype = np.dtype((base, (struct.size // base.itemsize,)))
        else:
            dtype = np.dtype(
                {
                    "names": [member.name for member in struct.fields],
                    "formats": members,
                    "offsets": [member.offset for member in struct.fields],
                    "itemsize": struct.size,
                }
            )
    else:
        dtype = np.dtype(SCALARS[field.kind])
    if field.array_length:
        return np.dtype((dtype.base, (field.array_length, *dtype.shape)))
    return dtype


class Columns:
    """One field, or several of one type side by side."""

    def __init__(self, entity: EntityType, fields: str | tuple[str, ...]) -> None:
        names = (fields,) if isinstance(fields, str) else fields
        for name in names:
            if name not in entity.names:
                raise InvalidError(f"{entity.name} has no field {name!r}")
        self.entity = entity
        self.label = f"{entity.name}.{', '.join(names)}"
        self.places = [entity.names.index(name) for name in names]
        chosen = [entity.fields[place] for place in self.places]
        self.plain = not any(
            field.vector or field.optional or (field.kind >= STRING and field.kind != STRUCT)
            for field in chosen
        )
        if not self.plain and not isinstance(fields, str):
            raise InvalidError(f"{self.label}: only numbers and structs can share an array")
        dtypes = {plain_dtype(entity, field) for field in chosen} if self.plain else {np.dtype("O")}
        if len(dtypes) != 1:
            raise InvalidError(f"{self.label}: fields that share an array must be of one type")
        dtype = dtypes.pop()
        self.dtype = dtype.base
        self.shape = dtype.shape if isinstance(fields, str) else (len(names), *dtype.shape)

    def read(
        self, rows: _native.Rows | _native.MotionRows, ids: NDArray[np.uint64]
    ) -> NDArray[Any]:
        array = np.zeros((len(ids), *self.shape), self.dtype)
        if self.plain:
            rows.read(ids, self.places, array)
        else:
            for index, entity_id in enumerate(ids.tolist()):
                array[index] = rows.get(entity_id, self.places[0])
        return array

    def write(self, rows: _native.Rows, ids: NDArray[np.uint64], values: Any) -> None:
        checked = self.checked(values, len(ids))
        if self.plain:
            rows.write(ids, self.places, checked)
        else:
            self._write_objects(rows, ids.tolist(), checked)

    def checked(self, values: Any, count: int) -> Any:
        """The values for this many entities: if they are plain, as a contiguous array."""
        if not self.plain:
            if values is None or isinstance(values, str) or len(values) != count:
                raise InvalidError(f"{self.label} needs a sequence of {count} values")
            return list(values)
        array = np.asarray(values)
        if array.dtype != self.dtype:
            array = self._converted(array, values)
        shape = (count, *self.shape)
        if array.shape != shape:
            if array.shape not in ((), self.shape) and (count != 0 or array.size != 0):
                raise InvalidError(
                    f"{self.label} needs an array of shape {shape}, not {array.shape}"
                )
            array = np.broadcast_to(array, shape) if count else np.empty(shape, self.dtype)
        return np.ascontiguousarray(array)

    def item(self, checked: Any, row: int) -> Any:
        """One row of a single field, as a value to put."""
        if not self.plain:
            return checked[row]
        return self.entity.codec.read_plain(self.places[0], checked[row].tobytes())

    def locate(self, rows: _native.Rows, keys: Any) -> NDArray[np.uint64]:
        """The id of each of the checked keys, or NO_ID."""
        if self.plain and self.shape == () and self.dtype.names is None:
            return np.frombuffer(rows.locate_all(keys), np.uint64)
        found = (rows.locate(self.item(keys, row)) for row in range(len(keys)))
        return np.fromiter((NO_ID if ref is None else ref for ref in found), np.uint64)

    def _converted(self, array: NDArray[Any], values: Any) -> NDArray[Any]:
        """Refuses what would wrap around or be cut off."""
        if array.size == 0:
            return array.astype(self.dtype)
        if self.dtype.kind in "iu":
            if array.dtype.kind in "fO" and not isinstance(values, np.ndarray):
                # NumPy makes floats of a list that has integers on both sides of 2**63.
                array = np.array(values, object)
            whole = array.dtype.kind in "biu" or all(isinstance(item, int) for item in array.flat)
            if whole:
                limits = np.iinfo(self.dtype)
                if int(array.min()) < limits.min or int(array.max()) > limits.max:
                    raise InvalidError(f"{self.label} holds {limits.min} to {limits.max}")
                return array.astype(self.dtype)
        elif array.dtype.names == self.dtype.names and np.can_cast(
            array.dtype, self.dtype, "same_kind"
        ):
            return array.astype(self.dtype)
        raise TypeError(f"{self.label} is of type {self.dtype}, and cannot take {array.dtype}")

    def _write_objects(self, rows: _native.Rows, ids: list[int], values: Any) -> None:
        place = self.places[0]
        before = [rows.get(entity_id, place) for entity_id in ids]
        written = 0
        try:
            for entity_id, value in zip(ids, values, strict=True):
                rows.set(entity_id, place, value, None)
                written += 1
        except BaseException:
            for entity_id, value in zip(ids[:written], before, strict=False):
                rows.set(entity_id, place, value, None)
            raise


def exact_id(value: Any) -> int:
    """Refuses a float, which cannot hold 64 bits and so may be another entity's id."""
    if isinstance(value, bool | np.bool_) or not hasattr(value, "__index__"):
        raise TypeError(f"an entity id is an integer, not the {type(value).__name__} {value!r}")
    number = operator.index(value)
    if not 0 <= number < 1 << 64:
        raise InvalidError(f"an entity id is from 0 to 2**64 - 1, not {number}")
    return number


def cell_array(cell: Any, count: int) -> NDArray[np.uint64] | None:
    """A cell for each of this many entities, from one for all or one for each."""
    if cell is None:
        return None
    try:
        cells = id_array(cell)
    except (TypeError, InvalidError):
        raise InvalidError("cells are integers from 0 to 2**64 - 1, in one dimension") from None
    if np.ndim(cell) == 0:
        return np.repeat(cells, count)
    if len(cells) != count:
        raise InvalidError(f"{count} values need one cell or {count}, not {len(cells)}")
    return cells


def id_array(ids: ArrayLike) -> NDArray[np.uint64]:
    if isinstance(ids, str | bytes | bytearray) or np.ma.is_masked(ids):
        raise TypeError(f"ids must all be integers, and cannot be this {type(ids).__name__}")
    if isinstance(ids, Iterable) and not hasattr(ids, "__array__"):
        # One by one, since NumPy makes floats of a list that has integers of both signednesses.
        return np.fromiter(map(exact_id, ids), np.uint64)
    array = np.atleast_1d(np.asarray(ids))
    if array.ndim != 1:
        raise InvalidError(f"ids must have one dimension, not the shape {array.shape}")
    if array.dtype.kind == "O" or array.size == 0:
        return id_array(array.tolist())
    if array.dtype.kind not in "iu":
        raise TypeError(
            f"ids must be integers, not {array.dtype}: keep them as uint64, "
            "since NumPy makes floats of uint64 with int64"
        )
    if array.dtype.kind == "i":
        exact_id(array.min())
    return np.ascontiguousarray(array, np.uint64)
