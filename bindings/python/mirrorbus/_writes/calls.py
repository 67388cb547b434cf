"""Calls: requests with a typed answer, which hold up none of their client's writes."""

import asyncio
from collections.abc import Awaitable, Callable, Generator
from typing import Any, Generic, NamedTuple, TypeVar

from .._core.errors import Code, Error
from .mutation import Mutation
from .transaction import Transaction

A = TypeVar("A")


class Call(Mutation, Generic[A]):
    """Waiting for it, or awaiting it, gives the answer or raises why there is none.

    After an error, `fate` says whether it may have run.
    """

    def wait(self, timeout: float | None = None) -> A:
        answer: A = super().wait(timeout)
        return answer

    def __await__(self) -> Generator[Any, None, A]:
        answer: A = yield from super().__await__()
        return answer

    def _stops_waiting(self) -> bool:
        return self.done()  # Its deadline ends the wait, even while writes are held.


class Caller(NamedTuple):
    """What an `async` handler gets in place of a transaction, whose members these are."""

    client: int
    user: str
    claims: dict[str, Any]
    id: int


def as_task(
    handler: Callable[[Caller, Any], Awaitable[Any]], tasks: set["asyncio.Task[Any]"]
) -> Callable[[Transaction, Any], None]:
    """A plain handler that defers its call until an `async` one ends. `tasks` holds those."""

    def start(tx: Transaction, request: Any) -> None:
        running = asyncio.get_running_loop()
        caller = Caller(tx.client, tx.user, tx.claims, tx.id)
        topic, later = tx._topic, tx.defer()

        async def run() -> Any:
            return await handler(caller, request)

        def finish(tx: Transaction) -> Any:
            if task.cancelled():
                raise Error("the authority gave up waiting", Code.CANCELLED)
            result = task.result()
            return result(tx) if callable(result) else result

        def on_done(_: object) -> None:
            tasks.discard(task)
            if not topic.closed:
                later.resume(finish)

        task = running.create_task(run())
        tasks.add(task)
        task.add_done_callback(on_done)

    return start
