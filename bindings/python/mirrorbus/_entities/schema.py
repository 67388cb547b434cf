"""Classes for entity types, whether generated, loaded from a file or learnt from a publisher."""

import base64
import dataclasses
import enum
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, NoReturn, Self, TypeVar

from .._core import _native
from .entity import Entity, add_fields

V = TypeVar("V")
E = TypeVar("E", bound=Entity[Any])
T = TypeVar("T")

# Some of schema::Kind. Those before STRING are the scalars.
STRING, STRUCT, TABLE, UNION = range(11, 15)


class Field(NamedTuple):
    name: str
    kind: int
    definition: int  # Into the composites, or for an integer into the enums; or -1.
    vector: bool
    array_length: int
    optional: bool
    required: bool
    offset: int


class Composite(NamedTuple):
    name: str
    kind: int
    size: int
    fields: list[Field]


class Variant(NamedTuple):
    """The value of a union: its member's name in the schema, and that member."""

    kind: str
    value: Any


class OpenEnum(enum.IntEnum):
    """The base of a schema's enums, which keep a number that only a newer schema names."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_ = str(value)
        member._value_ = value
        return member


class Vector(list[Any]):
    """A vector that was read. It is a copy, so a change to it would be lost without a word."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("this vector is a copy: assign to its field, or use set_range")

    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class Table(Generic[V, E]):
    """The base of entity types. An instance is a frozen dataclass: one whole entity, as a value."""

    _type: ClassVar["EntityType"]

    @staticmethod
    def _absent(zeros: T) -> T:
        """For generated code: the equal struct that stands for a field with no value."""
        ones: dict[T, T] = getattr(type(zeros), ABSENT_ONES, {})
        setattr(type(zeros), ABSENT_ONES, ones)
        return ones.setdefault(zeros, zeros)

    @classmethod
    def _bind_generated(cls, entity_class: type[E], classes: dict[str, type], text: str) -> None:
        EntityType(base64.b64decode(text), classes, entity_class)


class EntityType:
    """Joins a descriptor to its classes, and makes those that `classes` lacks."""

    def __init__(
        self,
        descriptor: bytes,
        classes: dict[str, type],
        entity_class: type[Entity[Any]] | None = None,
    ) -> None:
        self.descriptor = descriptor
        self.codec = _native.Codec(descriptor)
        composites, enums = self.codec.describe()
        self.composites = [
            Composite(name, kind, size, [Field(*field) for field in fields])
            for name, kind, size, fields in composites
        ]
        self.name = self.composites[0].name
        self.fields = self.composites[0].fields
        self.names = [field.name for field in self.fields]
        key = self.codec.key()
        self.key = None if key is None else self.names[key]

        for name, bit_flags, values in enums:
            if name not in classes:
                base: Any = enum.IntFlag if bit_flags else OpenEnum
                # An enum with no members could not even be called.
                classes[name] = base(short_name(name), values or {"NONE": 0}, module="mirrorbus")
        blank = [i for i, known in enumerate(self.composites) if known.name not in classes]
        for index in blank:
            self._declare(self.composites[index], classes)
        used: list[Any] = [classes[known.name] for known in self.composites]
        self.codec.set_classes((*used, *(classes[name] for name, _, _ in enums), Variant, Vector))
        # Only now can a default that is a struct be read.
        for index in blank:
            self._define(index, used[index])

        self.value_class: Any = used[0]
        self.entity_class = entity_class or type(
            f"{short_name(self.name)}Entity", (Entity,), {"__slots__": ()}
        )
        add_fields(self.entity_class, self.names)
        self.value_class._type = self

    @staticmethod
    def _declare(composite: Composite, classes: dict[str, type]) -> None:
        members = {
            "__annotations__": {field.name: Any for field in composite.fields},
            "__module__": "mirrorbus",
            "__doc__": composite.name,
        }
        bases = (Table,) if composite.kind == TABLE else ()
        classes[composite.name] = type(short_name(composite.name), bases, members)

    def _define(self, index: int, made: type) -> None:
        composite = self.composites[index]
        if composite.kind == UNION:
            return
        for place, field in enumerate(composite.fields):
            if not field.required:
                default = self.codec.default(index, place)
                setattr(made, field.name, dataclasses.field(default_factory=constant(default)))
        dataclasses.dataclass(frozen=True, kw_only=composite.kind == TABLE)(made)


# The attribute of a struct's class that has the instances which stand for an absent field, each by
# itself. No field can have this name. native/codec.cc uses it too.
ABSENT_ONES = "<absent>"


def is_absent(struct: object) -> bool:
    """Whether these zeros stand for a struct field with no value. Written back, they stay so."""
    return any(struct is one for one in getattr(type(struct), ABSENT_ONES, ()))


def constant(value: Any) -> Any:
    return lambda: value


def short_name(name: str) -> str:
    return name.rpartition(".")[2]


def by_name(known: Mapping[str, T], name: str) -> T:
    """A name may leave out its namespace where that is unambiguous."""
    if name in known:
        return known[name]
    matches = [full for full in known if short_name(full) == name]
    if len(matches) == 1:
        return known[matches[0]]
    problem = "ambiguous among" if matches else "not among"
    raise KeyError(f"{name} is {problem} the types: {', '.join(matches or known) or 'none so far'}")


def type_of(table: object) -> EntityType:
    found = vars(table).get("_type") if isinstance(table, type) else None
    if not isinstance(found, EntityType):
        raise TypeError(
            f"{table!r} is no entity type: mark its table (entity), or list it in types"
        )
    return found


class Schema:
    """A schema file's classes, as `schema.Player` or `schema["game.Player"]`.

    Iterating gives the entity types, so `bus.publish(topic, *schema)` publishes them all.
    """

    def __init__(self, descriptors: list[bytes]) -> None:
        self._classes: dict[str, type] = {}
        self._types = [EntityType(descriptor, self._classes) for descriptor in descriptors]

    def __getitem__(self, name: str) -> Any:
        return by_name(self._classes, name)

    def __getattr__(self, name: str) -> Any:
        try:
            return by_name(vars(self).get("_classes", {}), name)
        except KeyError as error:
            raise AttributeError(*error.args) from None

    def __iter__(self) -> Iterator[Any]:
        return (known.value_class for known in self._types)

    def __dir__(self) -> list[str]:
        return [short_name(name) for name in self._classes]


def load_schema(
    path: str | os.PathLike[str],
    *,
    types: Iterable[str] = (),
    include_dirs: Iterable[str | os.PathLike[str]] = (),
) -> Schema:
    """Reads a .fbs file. The entity types are `types`, else those marked so, else the root."""
    folders = [os.fspath(folder) for folder in listed(include_dirs)]
    return Schema(_native.parse_schema(os.fspath(path), folders, listed(types)))


def listed(items: Iterable[T]) -> list[T]:
    """A lone string or path counts as one item, and not as its letters."""
    lone: Any = items
    return [lone] if isinstance(items, str | os.PathLike) else list(items)
