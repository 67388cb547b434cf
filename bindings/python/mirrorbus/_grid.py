"""Cells: private ones, and those of worlds that are laid out in squares or cubes."""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

from ._core import _native
from ._core.errors import InvalidError

T = TypeVar("T")

MAX_TIERS = 8


def private_cell(cell: int) -> int:
    """A cell that reaches only the clients to which the authority assigns it."""
    return 1 << 63 | cell


def private_cell_of(client: int) -> int:
    """The cell that is always in this client's view, and in no other."""
    return 3 << 62 | client


class Tier(NamedTuple):
    """Cells of a view that update at one rate.

    A view's tiers are listed from the nearest, and none has a higher rate than the one before it.
    When the link cannot carry them all, later tiers yield to earlier ones. A cell that is listed
    twice is in the earlier tier. Cell 0 and clients' own cells are always in the first.
    """

    cells: Iterable[int]
    max_rate: float = 0
    """The most updates a second; 0 for no limit."""


def native_tiers(tiers: Iterable[Tier]) -> list[tuple[list[int], float]]:
    given = list(tiers)
    if not given:
        raise InvalidError(f"a view has 1 to {MAX_TIERS} tiers, not 0")
    if not all(isinstance(tier, Tier) for tier in given):
        raise TypeError("each tier must be a mirrorbus.Tier")
    return [(list(tier.cells), tier.max_rate) for tier in given]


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


class GridRing(NamedTuple):
    """One tier of a GridTiers: the cells within `distance` that no earlier tier has."""

    distance: float
    max_rate: float = 0


class GridTiers:
    """The tiers of something that moves.

    A cell within a ring's distance is in that tier or an earlier one, and a cell beyond `distance +
    margin` is not. The tiers change only after a move of half the margin, since each change costs a
    frame that brings them all.
    """

    def __init__(self, grid: Grid, rings: Iterable[GridRing], margin: float) -> None:
        self._rings = [GridRing(*ring) for ring in rings]
        if not margin >= 0:
            raise InvalidError("a view's margin must be zero or more")
        if not 1 <= len(self._rings) <= MAX_TIERS:
            raise InvalidError(f"a view has 1 to {MAX_TIERS} tiers, not {len(self._rings)}")
        distances = [ring.distance for ring in self._rings]
        if not (distances[0] >= 0 and all(near < far for near, far in pairwise(distances))):
            raise InvalidError("the distances of tiers must rise, from zero or more")
        self.tiers: list[Tier] = []
        self._grid = grid
        self._slack = margin / 2
        self._centre: list[float] = []

    def move_to(self, position: Iterable[float]) -> bool:
        """Returns whether `tiers` changed."""
        point = self._grid._point(position)
        if self.tiers and math.dist(point, self._centre) <= self._slack:
            return False
        tiers = []
        nearer: set[int] = set()
        for distance, max_rate in self._rings:
            within = self._grid.within(point, distance + self._slack)
            tiers.append(Tier([cell for cell in within if cell not in nearer], max_rate))
            nearer.update(within)
        before, self.tiers, self._centre = self.tiers, tiers, point
        return tiers != before
