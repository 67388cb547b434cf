"""Values that need no schema: what shared maps hold, and what mutators return."""

import enum
import json
import numbers
from typing import Any, Final

import numpy as np

from .errors import InvalidError


class Absent(enum.Enum):
    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "mirrorbus.ABSENT"

    def __bool__(self) -> bool:
        return False


ABSENT: Final = Absent.ABSENT
"""Stands for no such key. None cannot, since it is JSON's null."""


def _json_ready(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def to_native(value: object) -> Any:
    """JSON crosses as a tuple of its text, and ABSENT as None."""
    if value is ABSENT:
        return None
    if isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Integral):
        if not -(1 << 63) <= int(value) < 1 << 63:
            raise InvalidError(f"{value} does not fit 64 bits")
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    compact = (",", ":")
    text = json.dumps(
        value, ensure_ascii=False, allow_nan=False, separators=compact, default=_json_ready
    )
    return (text,)


def from_native(value: Any) -> Any:
    if value is None:
        return ABSENT
    return json.loads(value[0]) if isinstance(value, tuple) else value
