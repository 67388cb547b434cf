"""Entities as they were a moment ago: for a mirror to draw, and for an authority's hit tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._core import _native
from .._core.errors import InvalidError
from .arrays import Columns, exact_id, id_array
from .refs import IdOf
from .schema import EntityType, V

Names: TypeAlias = str | Sequence[str]


class MotionOptions(TypedDict, total=False):
    """Which fields to read in the past, and how. Each is a scalar or a struct, or a vector."""

    position: Names
    """Numbers that move in straight lines, and are together held to `max_speed`."""
    linear: Names
    """Other numbers that move in straight lines."""
    angles: Names
    """Numbers that wrap at `full_turn`, by default 2π."""
    rotations: Names
    """Quaternions."""
    stepped: Names
    """These keep each value until the moment of the next."""
    teleports: str
    """An entity jumps, and does not slide, when this field changes."""
    max_speed: float
    """It also jumps when its position would move by more than this in a second."""
    full_turn: float
    max_extrapolation: float
    """While a frame is late, a moving entity goes on for this many seconds, by default 0.05."""


def motion_request(entity: EntityType, options: MotionOptions) -> tuple[Any, ...]:
    """Checks the names, and gives the options in the form that C++ takes."""
    for unknown in options.keys() - MotionOptions.__annotations__.keys():
        raise TypeError(f"smooth motion has no option {unknown!r}")

    def place(name: str) -> int:
        if name not in entity.names:
            raise InvalidError(f"{entity.name} has no field {name!r}")
        return entity.names.index(name)

    def places(names: Names) -> list[int]:
        return [place(name) for name in ([names] if isinstance(names, str) else names)]

    return (
        places(options.get("position", ())),
        places(options.get("linear", ())),
        places(options.get("angles", ())),
        places(options.get("rotations", ())),
        places(options.get("stepped", ())),
        place(options["teleports"]) if "teleports" in options else None,
        float(options.get("max_speed", math.inf)),
        float(options.get("full_turn", math.tau)),
        float(options.get("max_extrapolation", 0.05)),
    )


class SmoothCollection(Mapping[int, V], Generic[V]):
    """Maps the id of each entity that existed at one moment to a copy of it.

    The chosen fields are as of that moment, and the others are the newest.
    """

    def __init__(self, entity_type: EntityType, rows: _native.MotionRows) -> None:
        self._type = entity_type
        self._rows = rows
        self._columns: dict[str | tuple[str, ...], Columns] = {}

    def __getitem__(self, entity_id: int) -> V:
        try:
            value: V | None = self._rows.value(exact_id(entity_id))
        except (TypeError, InvalidError):
            value = None  # No entity can have such an id.
        if value is None:
            raise KeyError(entity_id)
        return value

    def __iter__(self) -> Iterator[int]:
        ids: list[int] = self.ids().tolist()
        return iter(ids)

    def __len__(self) -> int:
        return len(self.ids())

    def __repr__(self) -> str:
        return f"<smooth collection of {self._type.name}>"

    def ids(self) -> NDArray[np.uint64]:
        """Every entity's id, in the order of iteration."""
        return np.frombuffer(self._rows.ids(), np.uint64)

    def read(self, fields: Names, ids: ArrayLike | None = None) -> NDArray[Any]:
        """A copy of a field, with a row for each of `ids`, or else of ids().

        Several fields of one type give a column each.
        """
        names = fields if isinstance(fields, str) else tuple(fields)
        if names not in self._columns:
            self._columns[names] = Columns(self._type, names)
        return self._columns[names].read(self._rows, self.ids() if ids is None else id_array(ids))

    def moment_us(self, entity_id: IdOf[V]) -> int:
        """An entity's own moment, which in a slower tier is further back than the mirror's."""
        return self._rows.moment(exact_id(entity_id))

    @property
    def samples_dropped(self) -> int:
        """Past values that went early, because one entity had 4,096 of them."""
        return self._rows.samples_dropped()


class PastCollection(Generic[V]):
    """A publisher's recent commits of one collection. Moments are as CommitInfo.time_us."""

    def __init__(self, entity_type: EntityType, rows: _native.PastRows) -> None:
        self._type = entity_type
        self._rows = rows

    def moment_of(self, client: int) -> int:
        """What the client was showing when it made its latest write, if that had `with_moment`.

        Inside an input's callback or a mutator, that is the write in hand. Otherwise the present.
        """
        return self._rows.moment_of(client)

    def at(self, moment_us: int) -> SmoothCollection[V]:
        """A moment before the history, or in the future, is taken for the nearer end."""
        return SmoothCollection(self._type, self._rows.at(self._type.codec, moment_us))

    def seen_by(self, client: int) -> SmoothCollection[V]:
        return self.at(self.moment_of(client))

    @property
    def moments_too_old(self) -> int:
        """How often `at` or `seen_by` was given a moment before the history."""
        return self._rows.moments_too_old()
