"""Cells: private ones, and those of worlds that are laid out in squares or cubes."""

import math
from collections.abc import Iterable
from typing import Literal, TypeVar

from ._core import _native
from ._core.errors import InvalidError

T = TypeVar("T")


def private_cell(cell: int) -> int:
    """A cell that reaches only the clients to which the authority assigns it."""
    return 1 << 63 | cell


def private_cell_of(client: int) -> int:
    """The cell that is always in this client's view, and in no other."""
    return 3 << 62 | client


class Grid:
    """Numbers squares or cubes as Grid2 and Grid3 do in C++."""

    def __init__(self, side: float, dimensions: Literal[2, 3] = 2) -> None:
        if dimensions not in (2, 3):
            raise InvalidError(f"a grid has 2 or 3 dimensions, not {dimensions!r}")
        self._dimensions = dimensions
        self._native = _native.Grid2(side) if dimensions == 2 else _native.Grid3(side)

    def _point(self, axes: Iterable[T]) -> list[T]:
        point = list(axes)
        if len(point) != self._dimensions:
            raise InvalidError(f"this grid has {self._dimensions} dimensions, not {len(point)}")
        return point

    def cell_at(self, position: Iterable[float]) -> int:
        point = self._point(position)
        if any(map(math.isnan, point)):
            raise InvalidError("a position cannot have a NaN")
        return self._native.cell_at(point)

    def cell_of(self, coordinates: Iterable[int]) -> int:
        return self._native.cell_of(self._point(coordinates))

    def coordinates_of(self, cell: int) -> tuple[int, ...] | None:
        """None for a cell that is not of this kind of grid."""
        coordinates = self._native.coordinates_of(cell)
        return None if coordinates is None else tuple(coordinates)

    def within(self, position: Iterable[float], distance: float) -> list[int]:
        """The cells that come within a distance of a position, in ascending order."""
        return self._native.within(self._point(position), distance)


class GridView:
    """The view of something that moves.

    A cell enters within `distance` and leaves only beyond `distance + margin`, so that pacing at an
    edge does not load and unload it over and over.
    """

    def __init__(self, grid: Grid, distance: float, margin: float) -> None:
        if not margin >= 0:
            raise InvalidError("a view's margin must be zero or more")
        self.cells: list[int] = []
        self._grid = grid
        self._reach = (distance, distance + margin)

    def move_to(self, position: Iterable[float]) -> bool:
        """Returns whether `cells` changed."""
        point = list(position)
        near, far = (set(self._grid.within(point, reach)) for reach in self._reach)
        before, self.cells = self.cells, sorted(near | far.intersection(self.cells))
        return self.cells != before
