"""What a mirror says of its writes. Members are in the order of their C++ namesakes."""

import enum
from typing import Any, NamedTuple

from .._core.errors import Error, InvalidError, from_status
from .._core.records import FATES, Fate
from .._core.values import from_native


class Cancellation(enum.StrEnum):
    CANCELLED = "cancelled"
    """It will never run."""
    REQUESTED = "requested"
    """It was sent. Its outcome will say whether it had run by then."""
    TOO_LATE = "too late"
    """It is not pending."""


CANCELLATIONS = tuple(Cancellation)


class PendingWrite(NamedTuple):
    number: int
    """0 for one that another mirror left in the local store."""
    name: str
    """Of its mutator, or of an input's type."""
    mutation: bool
    sent: bool
    """Whether it was sent, and so may have run."""
    map: str
    """Empty unless it is a write to a shared map."""
    key: str
    arguments: bytes
    """Read them with Mirror.arguments_of."""


class Outcome(NamedTuple):
    fate: Fate
    error: Error | None
    """Why it was not confirmed."""
    result: Any
    replaced: bool
    """It was latest-only, and is rejected for a later write."""


class CloseReport(NamedTuple):
    error: Error | None
    """None if nothing is unconfirmed, and otherwise why."""
    unconfirmed: list[tuple[PendingWrite, Outcome]]
    """The writes that had yet to be reported and did not end confirmed, but for replaced ones."""


def outcome_of(plain: tuple[Any, ...]) -> Outcome:
    fate, code, reason, result, replaced = plain
    error = None if FATES[fate] is Fate.CONFIRMED else from_status(code, reason)
    return Outcome(FATES[fate], error, None if result is None else from_native(result), replaced)


def write_options(
    timeout: float | None, latest: str | None, with_moment: bool = False
) -> tuple[float | None, str, bool]:
    """Checks a write's options, and gives them in the form that C++ takes."""
    if timeout is not None and (isinstance(timeout, bool) or not isinstance(timeout, int | float)):
        raise TypeError(f"a write's timeout is a number of seconds, not {timeout!r}")
    if timeout is not None and not timeout > 0:
        raise InvalidError("a write's timeout must be above zero")
    if latest is not None and not isinstance(latest, str):
        raise TypeError(f"`latest` is a str that names what the write sets, not {latest!r}")
    if latest == "":
        raise InvalidError("`latest` cannot be empty")
    return None if timeout is None else float(timeout), latest or "", bool(with_moment)
