"""Deciding who may subscribe."""

from collections.abc import Callable
from typing import TypeVar

from ._core import _native
from ._core.handle import Handle
from ._core.records import Applicant, applicant_of

OnApplicant = Callable[[Applicant], object]

N = TypeVar("N", _native.Publisher, _native.Service)


class Admitting(Handle[N]):
    """What the option `admit` gives: to a Publisher for its topic, to a Service for its prefix."""

    def on_applicant(self, callback: OnApplicant) -> OnApplicant:
        """Calls back with each applicant. Answer it with admit or refuse, now or later."""
        return self._listen(
            self._native.on_applicant, callback, lambda plain: (applicant_of(plain),)
        )

    def admit(self, ticket: int) -> None:
        self._native.admit(ticket)
        self._loop.wake_waiters()

    def refuse(self, ticket: int, reason: str) -> None:
        """Refuses an applicant, or evicts one. Its mirror pauses with DeniedError."""
        self._native.refuse(ticket, reason)
        self._loop.wake_waiters()

    @property
    def admitted(self) -> list[Applicant]:
        return [applicant_of(plain) for plain in self._native.admitted()]
