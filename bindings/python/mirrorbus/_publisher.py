"""Writing a topic."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Unpack, overload

from ._admission import Admitting
from ._core import _native
from ._core.errors import Error, TimedOutError
from ._core.handle import error_of
from ._core.loop import Loop
from ._core.records import PUBLISHER_STATES, ClientLink, PublisherState
from ._core.secrets import parsed_claims
from ._entities.collection import PublishedCollection
from ._entities.motion import MotionOptions, PastCollection, motion_request
from ._entities.schema import E, EntityType, Table, V, type_of
from ._grid import Tier, native_tiers
from ._topic import Topic, chosen_name
from ._writes.calls import Caller, as_task
from ._writes.maps import OnMapChange, map_change
from ._writes.transaction import Transaction, run_mutator

OnClient = Callable[[int], object]
OnPublisherState = Callable[[PublisherState], object]
OnViewed = Callable[[int, bool], object]


class Publisher(Topic[_native.Publisher], Admitting[_native.Publisher]):
    """Made by Bus.publish. Callbacks run while the bus is polled, and each `on_` adds one."""

    def __init__(
        self, loop: Loop, native: _native.Publisher, topic: str, types: list[EntityType]
    ) -> None:
        super().__init__(loop, native, topic)
        self._call_tasks: set[asyncio.Task[Any]] = set()
        self._types = {known.name: known for known in types}
        self._collections = {
            known.name: PublishedCollection[Any, Any](known, native.rows(known.codec, index))
            for index, known in enumerate(types)
        }

    @overload
    def collection(self, table: type[Table[V, E]]) -> PublishedCollection[V, E]: ...
    @overload
    def collection(self, table: str) -> PublishedCollection[Any, Any]: ...
    def collection(self, table: object) -> PublishedCollection[Any, Any]:
        return self._collections[chosen_name(table, self._types)]

    def commit(self, tick: int = 0) -> None:
        """Makes all open edits one numbered step. It never waits, and serves acks and joiners."""
        self._native.commit(tick)
        self._loop.raise_interrupt()
        self._loop.wake_waiters()

    def close(self, linger: float | None = None) -> Error | None:
        """Waits for its commits until they make no progress for `linger`, by default the bus's.

        If some are unconfirmed, it returns an error that says how many, and why.
        """
        if self.closed:
            return None
        error = error_of(lambda: self._native.finish(linger))
        self._release()
        if isinstance(error, TimedOutError):
            print(f"mirrorbus: {error}", file=sys.stderr)
        return error

    def _release(self) -> None:
        super()._release()
        for task in list(self._call_tasks):
            if not task.get_loop().is_closed():
                task.cancel()

    def abandon(self) -> None:
        """Undoes all open edits."""
        self._native.abandon()
        self._loop.wake_waiters()

    @property
    def state(self) -> PublisherState:
        return PUBLISHER_STATES[self._native.state()]

    @property
    def unacked_commits(self) -> int:
        """How far the broker is behind. Always 0 in the direct wiring."""
        return self._native.unacked_commits()

    @property
    def connection_error(self) -> Error | None:
        """Why the publisher's bus has no connection."""
        return error_of(self._native.check_connection)

    def _failed(self) -> bool:
        return self.state is PublisherState.FAILED

    def _is_live(self) -> bool:
        return self.state is PublisherState.LIVE or self._failed()

    def _is_acked(self) -> bool:
        return self.unacked_commits == 0 or self._failed()

    def wait_live(self, timeout: float | None = None) -> None:
        """Polls until it holds the topic, and any state to take over."""
        self._loop.wait(
            lambda: self._is_live() or self._loop.paused, self._native.try_live, timeout
        )

    def wait_acked(self, timeout: float | None = None) -> None:
        """Polls until the broker holds every commit."""
        self._loop.wait(self._is_acked, self._native.try_acked, timeout)

    async def live(self) -> None:
        await self._loop.until_async(self._is_live)
        self._native.check()

    async def acked(self) -> None:
        await self._loop.until_async(self._is_acked)
        self._native.check()

    def on_state(self, callback: OnPublisherState) -> OnPublisherState:
        """Calls back when `state` has changed, but not for `close`."""
        return self._listen(
            self._native.on_state, callback, lambda state: (PUBLISHER_STATES[state],)
        )

    def on_loaded(self, callback: Callable[[], object]) -> Callable[[], object]:
        """Runs once, when it is first live and any state to take over is here."""
        return self._listen(self._native.on_loaded, callback)

    # ---- With the option `events`

    def emit(
        self,
        event: Table[V, E],
        *,
        cell: int | None = None,
        client: int | None = None,
        lifetime: float | None = None,
    ) -> None:
        """Adds an event, of one of the topic's types, to the open edits.

        It goes to everyone, to the viewers of `cell`, or to one `client` of an authority. A mirror
        that would get it more than `lifetime` seconds after its commit counts it as missed.
        """
        self._native.emit(type_of(type(event)).codec, event, (cell, client, lifetime))

    @property
    def events_dropped(self) -> int:
        """Events that went early, because of the option `event_bytes`."""
        return self._native.events_dropped()

    # ---- For an authority

    def on_join(self, callback: OnClient) -> OnClient:
        return self._listen(self._native.on_join, callback)

    def on_leave(self, callback: OnClient) -> OnClient:
        return self._listen(self._native.on_leave, callback)

    def on_input(self, table: type[Table[V, E]], callback: Callable[[int, V], object]) -> None:
        """Calls back with the client and each input of this type, exactly once and in order."""
        codec = type_of(table).codec
        self._listen(
            lambda hook: self._native.on_input(codec, hook),
            callback,
            lambda client, row: (client, row.value(codec)),
        )

    @property
    def inputs_skipped(self) -> int:
        """Inputs that had no callback, or were of an incompatible type."""
        return self._native.inputs_skipped()

    @property
    def inputs_dropped(self) -> int:
        """Inputs and mutations that found no room to wait in. Their clients send them again."""
        return self._native.inputs_dropped()

    @property
    def clients_forgotten(self) -> int:
        """Write records that went early, because of the option `max_remembered`."""
        return self._native.clients_forgotten()

    def add_call_handler(
        self,
        name: str,
        request: type[Table[V, E]],
        handler: Callable[[Transaction, V], Any] | Callable[[Caller, V], Awaitable[Any]],
    ) -> None:
        """Says how to run the calls of this name. A handler is a mutator that returns the answer.

        An `async` one runs as a task, and gets a Caller in place of the transaction. It returns
        the answer, or a function that takes a transaction and returns that.
        """
        codec = type_of(request).codec
        is_async = inspect.iscoroutinefunction(handler)
        given: Any = handler
        plain = as_task(given, self._call_tasks) if is_async else given

        def hook(native: _native.Transaction, row: _native.Row) -> tuple[int, str] | None:
            return run_mutator(self, native, lambda tx: plain(tx, row.value(codec)), call=True)

        self._check_callback(plain)
        self._native.add_call_handler(name, codec, hook)
        self._keep_alive(hook)

    @property
    def calls_refused(self) -> int:
        """Calls that were rejected because their client had too many open."""
        return self._native.calls_refused()

    def on_viewed(self, callback: OnViewed) -> OnViewed:
        """Calls back with a cell, and True for its first viewer or False after its last."""
        return self._listen(self._native.on_viewed, callback)

    def set_player(self, client: int, entity_id: int) -> None:
        self._native.set_player(client, entity_id)

    def assign_view(self, client: int, cells: Iterable[int]) -> None:
        """This needs the option `assign_views`."""
        self._native.assign_view(client, list(cells))

    def assign_tiers(self, client: int, tiers: Iterable[Tier]) -> None:
        """As assign_view, with the cells in tiers. See Mirror.set_tiers."""
        self._native.assign_tiers(client, native_tiers(tiers))

    def user_of(self, client: int) -> str:
        """As the broker authenticated it; empty if it has no users."""
        return self._native.user_of(client)

    def claims_of(self, client: int) -> dict[str, Any]:
        """As Transaction.claims."""
        return parsed_claims(self._native.claims_of(client))

    def link_of(self, client: int) -> ClientLink | None:
        """As of the last second or so. None while it is not connected, or not yet measured."""
        plain = self._native.link_of(client)
        return None if plain is None else ClientLink(*plain)

    def remember(
        self, table: type[Table[V, E]], *, history: float = 1, **options: Unpack[MotionOptions]
    ) -> PastCollection[V]:
        """Keeps these fields for `history` seconds, so that a hit test sees them as a client did.

        It starts with the next commit. Give it the options that clients give to Mirror.smooth.
        """
        known = self._types[chosen_name(table, self._types)]
        request = motion_request(known, options)
        return PastCollection(known, _native.remember(self._native, known.codec, request, history))

    def add_map_veto(self, veto: OnMapChange) -> OnMapChange:
        """Runs before each change that a client makes to a map. Raise an Error to reject it."""

        def hook(plain: tuple[Any, ...]) -> tuple[int, str] | None:
            return self._loop.run_for_status(lambda: veto(map_change(plain)), loud=True)

        self._check_callback(veto)
        self._native.add_map_veto(self._keep_alive(hook))
        return veto
