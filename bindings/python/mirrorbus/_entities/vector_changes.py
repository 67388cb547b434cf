"""What a change did to a vector of scalars, enums or structs."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from .schema import Vector


def joined(ranges: Iterable[range], size: int) -> list[range]:
    """The same elements, as far as they are below `size`, in ascending ranges that do not touch."""
    result: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        stop = min(each.stop, size)
        if result and each.start <= result[-1].stop:
            result[-1] = range(result[-1].start, max(result[-1].stop, stop))
        elif each.start < stop:
            result.append(range(each.start, stop))
    return result


@dataclasses.dataclass(frozen=True, slots=True)
class Undo:
    """Turns a long vector back into what it was."""

    ranges: list[range]
    pieces: list[Any]
    """The old elements of each range, and last those that were cut off the end."""

    def apply(self, now: Any) -> Any:
        old: Any = bytearray(now) if isinstance(now, bytes) else list(now)
        # A range that holds new elements has fewer old ones, and is the last.
        for place, piece in zip(self.ranges, self.pieces, strict=False):
            old[place.start : place.stop] = piece
        old += self.pieces[-1]
        return bytes(old) if isinstance(now, bytes) else Vector(old)
