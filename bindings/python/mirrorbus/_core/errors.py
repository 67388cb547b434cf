"""Failures as exceptions."""

import enum


class Code(enum.IntEnum):
    """The status codes of the C++ API and of the protocol."""

    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class Error(Exception):
    """Any failure of mirrorbus. Raised in a mutator or a veto, it goes to the writer."""

    code = Code.FAILED_PRECONDITION

    def __init__(self, message: str, code: Code | None = None) -> None:
        super().__init__(message)
        if code is not None:
            self.code = Code(code)


class InvalidError(Error, ValueError):
    """A value, an option or a schema cannot be used."""

    code = Code.INVALID_ARGUMENT


class NotFoundError(Error, LookupError):
    """An entity has been removed, or something else is not there."""

    code = Code.NOT_FOUND


class TimedOutError(Error, TimeoutError):
    """A wait ran out of time."""

    code = Code.DEADLINE_EXCEEDED


class DeniedError(Error, PermissionError):
    """The broker or the authority refused the key, the user or the write."""

    code = Code.PERMISSION_DENIED


class ClosedError(Error):
    """A handle was used after it closed, or a transaction after its mutator returned."""


_CLASSES: dict[int, type[Error]] = {
    Code.INVALID_ARGUMENT: InvalidError,
    Code.OUT_OF_RANGE: InvalidError,
    Code.NOT_FOUND: NotFoundError,
    Code.DEADLINE_EXCEEDED: TimedOutError,
    Code.PERMISSION_DENIED: DeniedError,
    Code.UNAUTHENTICATED: DeniedError,
}


def from_status(code: int, message: str) -> Error:
    known = min(Code) <= code <= max(Code)
    return _CLASSES.get(code, Error)(message, Code(code) if known else Code.UNKNOWN)
