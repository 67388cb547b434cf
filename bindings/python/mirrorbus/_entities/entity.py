"""Live entities."""

from typing import TYPE_CHECKING, Any, Generic

from .._core import _native
from .._core.errors import Error, InvalidError
from .refs import EntityRef, V_co


class Entity(Generic[V_co]):
    """An entity as it is now, with an attribute for each field.

    Once it is removed it is false, and using it raises NotFoundError. The entities of a publisher
    or a transaction can be assigned to.
    """

    # Slots make a misspelt field an error. Checkers would not know that the fields are properties.
    if not TYPE_CHECKING:
        __slots__ = ("_ref", "_rows")
    _fields: dict[str, int]

    def __init__(self, rows: _native.Rows, ref: int | bytes) -> None:
        self._rows = rows
        self._ref = ref

    @property
    def entity_id(self) -> EntityRef[V_co]:
        """The same on the publisher and on every mirror, and never that of another entity."""
        ref: EntityRef[V_co] = self._rows.id_and_cell(self._ref)[0]
        return ref

    @property
    def in_cell(self) -> int:
        return self._rows.id_and_cell(self._ref)[1]

    @in_cell.setter
    def in_cell(self, cell: int) -> None:
        self._rows.move(self._ref, cell)

    def to_value(self) -> V_co:
        """A copy, which outlasts the entity."""
        value: V_co = self._rows.value(self._ref)
        return value

    def set_range(self, field: str, first: int, items: Any) -> None:
        """Overwrites some elements of a vector of scalars, enums or structs."""
        if field not in self._fields:
            raise InvalidError(f"{type(self).__name__} has no field {field!r}")
        if first < 0:
            raise InvalidError(f"a range cannot start at {first}")
        self._rows.set(self._ref, self._fields[field], items, first)

    def __bool__(self) -> bool:
        return self._rows.confirm(self._ref) is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Entity) and (self._rows, self._ref) == (other._rows, other._ref)

    def __hash__(self) -> int:
        return hash(self._ref)

    def __repr__(self) -> str:
        try:
            return f"<live {self.to_value()!r}>"
        except Error as error:
            return f"<{type(self).__name__}: {error}>"


def add_fields(entity_class: type[Entity[Any]], names: list[str]) -> None:
    def accessor(index: int) -> property:
        def read(self: Entity[Any]) -> Any:
            return self._rows.get(self._ref, index)

        def write(self: Entity[Any], value: Any) -> None:
            self._rows.set(self._ref, index, value, None)

        return property(read, write)

    entity_class._fields = {name: index for index, name in enumerate(names)}
    for index, name in enumerate(names):
        setattr(entity_class, name, accessor(index))
