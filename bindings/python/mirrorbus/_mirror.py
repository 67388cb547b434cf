"""Reading a topic."""

import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack, overload

from ._core import _native
from ._core.errors import Error, InvalidError, from_status
from ._core.handle import error_of
from ._core.loop import Loop
from ._core.records import (
    FATES,
    MIRROR_STATES,
    CommitInfo,
    EventInfo,
    Fate,
    LobbyEntry,
    MirrorState,
    MirrorStats,
    RepairReport,
    TierStatus,
)
from ._core.secrets import GivenCredential, native_secret
from ._entities.arrays import exact_id
from ._entities.changes import BUILTIN_PREFIX, CHANGE_LIMIT, Change, Changes, Listeners
from ._entities.collection import MirroredCollection
from ._entities.motion import MotionOptions, SmoothCollection, motion_request
from ._entities.refs import IdOf
from ._entities.schema import E, EntityType, Table, V, short_name, type_of
from ._grid import Tier, native_tiers
from ._topic import Topic, chosen_name
from ._writes.calls import Call
from ._writes.mutation import Mutation
from ._writes.outcomes import (
    CANCELLATIONS,
    Cancellation,
    CloseReport,
    Outcome,
    PendingWrite,
    outcome_of,
    write_options,
)

OnChange = Callable[[Change[Any]], object]
OnCommit = Callable[[CommitInfo, bool], object]
OnMirrorState = Callable[[MirrorState], object]
OnRepair = Callable[[RepairReport], object]
OnLobby = Callable[[LobbyEntry, bool], object]
OnSettled = Callable[[PendingWrite, Outcome], object]
OnMissed = Callable[[int], object]
OnHeld = Callable[[], object]
OnUnknown = Callable[[int, int], object]

# Of a publisher that keeps restarting with other types, this many versions keep their classes.
KEPT_TYPES = 1024


class Mirror(Topic[_native.Mirror]):
    """Made by Bus.subscribe. Callbacks run while the bus is polled, and each `on_` adds one."""

    def __init__(
        self, loop: Loop, native: _native.Mirror, topic: str, types: list[EntityType]
    ) -> None:
        super().__init__(loop, native, topic)
        self._credential: object = None  # Keeps the credential's callback alive.
        self._listeners = Listeners(self, self._type_of_row)
        self._typed = {known.name: self._open(known, index) for index, known in enumerate(types)}
        self._learnt: dict[bytes, MirroredCollection[Any, Any]] = {}

    def _open(self, known: EntityType, index: int | None) -> MirroredCollection[Any, Any]:
        return MirroredCollection(known, self._native.rows(known.codec, index), self._listeners)

    def _learn(self, descriptor: bytes) -> MirroredCollection[Any, Any]:
        if descriptor not in self._learnt:
            if len(self._learnt) >= KEPT_TYPES:
                del self._learnt[next(iter(self._learnt))]
            self._learnt[descriptor] = self._open(EntityType(descriptor, {}), None)
        return self._learnt[descriptor]

    def _type_of_row(self, name: str, row: _native.RowChange | _native.Row) -> EntityType:
        return (self._typed[name] if self._typed else self._learn(row.descriptor()))._type

    @property
    def collections(self) -> dict[str, MirroredCollection[Any, Any]]:
        """By full name. If it was opened with no types, the publisher's, once it has a state."""
        if self._typed:
            return dict(self._typed)
        learnt = [self._learn(descriptor) for descriptor in self._native.descriptors()]
        return {
            each._type.name: each
            for each in learnt
            if not each._type.name.startswith(BUILTIN_PREFIX)
        }

    @overload
    def collection(self, table: type[Table[V, E]]) -> MirroredCollection[V, E]: ...
    @overload
    def collection(self, table: str) -> MirroredCollection[Any, Any]: ...
    def collection(self, table: object) -> MirroredCollection[Any, Any]:
        known = self.collections
        return known[chosen_name(table, {name: each._type for name, each in known.items()})]

    @property
    def state(self) -> MirrorState:
        return MIRROR_STATES[self._native.state()]

    @property
    def has_publisher(self) -> bool:
        return self._native.has_publisher()

    @property
    def stats(self) -> MirrorStats:
        return MirrorStats(*self._native.stats())

    @property
    def age(self) -> float:
        """Seconds since its state was last known to be the publisher's newest; inf if never."""
        return self._native.age()

    @property
    def publisher_time_us(self) -> int | None:
        """The publisher's clock now, as in CommitInfo.time_us, to within half a round trip."""
        return self._native.publisher_time()

    def set_max_rate(self, max_rate: float) -> None:
        """Changes the option `max_rate`. 0 is no limit."""
        self._native.set_max_rate(max_rate)
        self._loop.wake_waiters()

    def _failed(self) -> bool:
        return self.state is MirrorState.FAILED

    def _reached(self, commit: int) -> bool:
        verified = self.state is MirrorState.VERIFIED and self.tiers[-1].commit.number >= commit
        return verified or self._failed() or self.state is MirrorState.PAUSED

    def wait_verified(self, timeout: float | None = None, *, commit: int = 0) -> None:
        """Polls until it is verified, at or after a commit if one is given."""
        self._loop.wait(
            lambda: self._reached(commit), lambda: self._native.try_verified(commit), timeout
        )

    async def verified(self, *, commit: int = 0) -> None:
        await self._loop.until_async(lambda: self._reached(commit))
        self._native.try_verified(commit)

    def on_change(self, callback: OnChange) -> OnChange:
        """Hears of real changes from now on, after a whole frame is applied; removals first."""
        self._listeners.add(None, callback)
        return callback

    def changes(self, limit: int = CHANGE_LIMIT) -> Changes[Any]:
        """The same changes, from this call on, for `async for`."""
        return self._listeners.stream(None, limit)

    def on_commit(self, callback: OnCommit) -> OnCommit:
        """Calls back after each frame's changes, with its commit and whether that is verified."""
        return self._listen(
            self._native.on_commit, callback, lambda info, verified: (CommitInfo(*info), verified)
        )

    def on_state(self, callback: OnMirrorState) -> OnMirrorState:
        """Calls back when `state` or `has_publisher` changes."""
        return self._listen(self._native.on_state, callback, lambda state: (MIRROR_STATES[state],))

    def on_repair(self, callback: OnRepair) -> OnRepair:
        """Calls back after the changes of a recovery."""
        methods: Any = ("delta", "ranges", "baseline")
        return self._listen(
            self._native.on_repair,
            callback,
            lambda plain: (RepairReport(methods[plain[0]], *plain[1:]),),
        )

    def set_credential(self, credential: GivenCredential) -> None:
        """Replaces the credential or its callback. A paused mirror applies again."""
        secret = native_secret(credential, self._loop.hold_interrupt)
        self._native.set_credential(secret)
        self._credential = secret
        self._loop.wake_waiters()

    def request_baseline(self) -> None:
        """Fetches the whole state again. The present one stays readable meanwhile."""
        self._native.request_baseline()
        self._loop.wake_waiters()

    def close(self, linger: float | None = None) -> CloseReport:
        """Waits for its writes until they make no progress for `linger`, by default the bus's."""
        if self.closed:
            return CloseReport(None, [])
        code, reason, plain = self._native.finish(linger)
        self._release()
        left = [(PendingWrite(*write), outcome_of(outcome)) for write, outcome in plain]
        if lost := sum(write.mutation and end.fate is not Fate.STORED for write, end in left):
            left_open = f"closed with {lost} unconfirmed mutations"
            print(f'mirrorbus: the mirror of topic "{self.topic}" {left_open}', file=sys.stderr)
        return CloseReport(from_status(code, reason) if code else None, left)

    @property
    def store_error(self) -> Error | None:
        """Why the local store cannot be written, or why its state could not be shown."""
        return error_of(self._native.check_store)

    # ---- Events

    @overload
    def on_event(
        self, table: type[Table[V, E]], callback: Callable[[V, EventInfo], object]
    ) -> None: ...
    @overload
    def on_event(self, table: str, callback: Callable[[Any, EventInfo], object]) -> None: ...
    def on_event(self, table: object, callback: Callable[[Any, EventInfo], object]) -> None:
        """Calls back with each event of a type, once and in order, after its commit's changes.

        The type is one of those given to subscribe or, if there were none, any type's name.
        """
        types = {name: each._type for name, each in self._typed.items()}
        wanted = table if isinstance(table, str) and not types else chosen_name(table, types)

        def hook(row: _native.Row, info: tuple[Any, ...]) -> None:
            name = row.type_name()
            if name == wanted or (not types and short_name(name) == wanted):
                callback(row.value(self._type_of_row(name, row).codec), EventInfo(*info))

        self._check_callback(callback)
        self._listen(self._native.on_event, hook)

    def on_events_missed(self, callback: OnMissed) -> OnMissed:
        """Calls back with a count of events that came too late, or were no longer kept."""
        return self._listen(self._native.on_events_missed, callback)

    @property
    def events_missed(self) -> int:
        """The sum of those counts."""
        return self._native.events_missed()

    # ---- Views, which need a broker

    def set_view(self, cells: Iterable[int]) -> None:
        """Cell 0 and the client's own private cell come with any view."""
        self._native.set_view(list(cells))
        self._loop.wake_waiters()

    def view_all(self) -> None:
        """Goes back to all cells that are not private."""
        self._native.view_all()
        self._loop.wake_waiters()

    def has_cell(self, cell: int) -> bool:
        """Whether it holds this cell as of its last commit, though the cell may be empty."""
        return self._native.has_cell(cell)

    def set_tiers(self, tiers: Iterable[Tier]) -> None:
        """As set_view, with the cells in 1 to 8 tiers.

        Each tier holds the state of its own commit, but for entities that have crossed tiers since,
        which are newer, or have gone from the view. `last_commit` and `age` are the first tier's.
        `wait_verified` waits for all to reach its commit.
        """
        self._native.set_tiers(native_tiers(tiers))
        self._loop.wake_waiters()

    @property
    def tiers(self) -> list[TierStatus]:
        """Those that it holds, set or assigned. A view with no tiers counts as one."""
        return [TierStatus(CommitInfo(*commit), age) for commit, age in self._native.tiers()]

    def tier_of(self, cell: int) -> int | None:
        """The place in `tiers` of a cell that it holds."""
        return self._native.tier_of(cell)

    # ---- With the option `join`

    @property
    def client_id(self) -> int | None:
        return self._native.client_id()

    @property
    def player_id(self) -> int | None:
        """The entity that the lobby gives as this client's player."""
        client = self.client_id
        return next((entry.player for entry in self.lobby if entry.client == client), None)

    def on_lobby(self, callback: OnLobby) -> OnLobby:
        """Calls back with an entry that changed, and whether its client left."""
        return self._listen(
            self._native.on_lobby, callback, lambda entry, left: (LobbyEntry(*entry), left)
        )

    def send(
        self,
        value: Table[V, E],
        *,
        timeout: float | None = None,
        latest: str | None = None,
        with_moment: bool = False,
    ) -> int:
        """Queues an input for the authority, through any outage, and gives its number.

        The options are as for mutate. on_settled hears its outcome.
        """
        self._refuse_in_mutator()
        number = self._native.send(
            type_of(type(value)).codec, value, write_options(timeout, latest, with_moment)
        )
        self._loop.wake_waiters()
        return number

    @property
    def inputs_included(self) -> int:
        """The verified state includes the inputs up to this number, but for the unknown ones."""
        return self._native.inputs_included()

    def on_inputs_unknown(self, callback: OnUnknown) -> OnUnknown:
        """Calls back with the first and last of the inputs that may or may not have been taken."""
        return self._listen(self._native.on_inputs_unknown, callback)

    def mutate(
        self,
        name: str,
        arguments: Table[V, E] | dict[str, Any],
        *,
        timeout: float | None = None,
        latest: str | None = None,
        with_moment: bool = False,
    ) -> Mutation:
        """Predicts a mutation at once, if it has the mutator, and queues it for the authority.

        Unless the authority starts it within `timeout`, it never runs. The next write with the
        same `latest` replaces it, if it is still unsent. `with_moment` tells the authority which
        moment the mirror is showing, for PastCollection.seen_by.
        """
        if not isinstance(arguments, dict):
            taken = type_of(type(arguments))
        elif name in self._arguments:
            taken = self._arguments[name]
        else:
            raise TypeError(f"with no mutator {name!r} here, its arguments cannot be a dict")
        return self._submit(
            self._native.mutate,
            timeout,
            latest,
            name,
            taken.codec,
            arguments,
            with_moment=with_moment,
        )

    def call(
        self, name: str, request: Table[Any, Any], answer: type[Table[V, E]], *, timeout: float
    ) -> Call[V]:
        """Asks the authority for an answer of this type, and holds up no write meanwhile."""
        codec, answer_codec = type_of(type(request)).codec, type_of(answer).codec
        seconds = write_options(timeout, None)[0]
        if seconds is None:
            raise TypeError("a call needs a timeout, in seconds")
        call = Call[V](self._loop)

        def hook(fate: int, code: int, reason: str, row: _native.Row | None) -> None:
            self._pending.pop(call, None)
            if row is None:
                call._settle(Outcome(FATES[fate], from_status(code, reason), None, False))
            else:
                call._settle(Outcome(FATES[fate], None, row.value(answer_codec), False))

        self._queue(
            call, hook, lambda: self._native.call(name, codec, request, answer_codec, seconds, hook)
        )
        return call

    @property
    def pending_mutations(self) -> int:
        """Writes to maps are among them."""
        return self._native.pending_mutations()

    def _is_settled(self) -> bool:
        return self.pending_mutations == 0 or self.writes_held

    def wait_settled(self, timeout: float | None = None) -> None:
        """Polls until no mutation is pending. A timeout takes none back: they may still happen."""
        self._loop.wait(self._is_settled, self._native.try_settled, timeout)

    async def settled(self) -> None:
        await self._loop.until_async(self._is_settled)
        self._native.try_settled()

    # ---- Smooth motion. The types must be among those given to subscribe.

    def _given_type(self, table: object) -> EntityType:
        given = {name: each._type for name, each in self._typed.items()}
        return given[chosen_name(table, given)]

    def smooth(
        self, table: type[Table[V, E]], **options: Unpack[MotionOptions]
    ) -> SmoothCollection[V]:
        """Shows the entities a moment ago, with these fields interpolated. Each call adds one."""
        known = self._given_type(table)
        request = motion_request(known, options)
        return SmoothCollection(known, _native.smooth(self._native, known.codec, request))

    def advance_motion(self) -> int | None:
        """Moves on the moment that all smooth collections show. Call it once for each picture.

        It gives that moment, which trails `publisher_time_us` by a delay that covers the frames'
        interval and their jitter. While there is none, the collections show the newest state.
        """
        return _native.advance_motion(self._native)

    def replay(
        self,
        table: type[Table[V, E]],
        steps: Mapping[Any, Callable[[E, Any], object]],
        entity_id: IdOf[V] | None = None,
    ) -> V | None:
        """An entity as it will be after this client's pending inputs; by default its player.

        `steps` has a function for each type of input. It is given a copy of the entity, which
        rounds what is assigned to it as the authority's does, and the input.
        """
        known = self._given_type(table)
        functions = list(steps.values())

        def step(rows: _native.Rows, ref: int, which: int, value: Any) -> None:
            entity: Any = known.entity_class(rows, ref)
            functions[which](entity, value)

        inputs = [type_of(each).codec for each in steps]
        wanted = None if entity_id is None else exact_id(entity_id)
        result: V | None = _native.replay(self._native, known.codec, wanted, inputs, step)
        return result

    # ---- Writes of every kind: inputs, mutations, and writes to maps. They share one numbering.

    def _on_queued(self, mutation: Mutation) -> None:
        mutation.number, mutation._queue = self._native.last_write(), self

    @property
    def pending_writes(self) -> list[PendingWrite]:
        return [PendingWrite(*plain) for plain in self._native.pending_writes()]

    def arguments_of(self, write: PendingWrite, table: type[Table[V, E]]) -> V:
        """Reads a write's arguments, given the type that it was made with."""
        known = type_of(table)
        row = self._native.arguments_of(known.codec, write.arguments)
        if row is None:
            raise InvalidError(f"the arguments of {write.name!r} are not a {known.name}")
        value: V = row.value(known.codec)
        return value

    def cancel(self, number: int) -> Cancellation:
        """Takes a write back, and its prediction at once."""
        result = self._native.cancel(number)
        self._loop.wake_waiters()
        self._loop.raise_interrupt()
        return CANCELLATIONS[result]

    def on_settled(self, callback: OnSettled) -> OnSettled:
        """Calls back with every write and its outcome, those from the local store included."""
        return self._listen(
            self._native.on_settled,
            callback,
            lambda write, outcome: (PendingWrite(*write), outcome_of(outcome)),
        )

    @property
    def writes_held(self) -> bool:
        """The authority has lost writes of this client, and the later ones are not being sent."""
        return self._native.writes_held()

    def on_held(self, callback: OnHeld) -> OnHeld:
        """Calls back when writes come to be held. Answer with one of the next two methods."""
        return self._listen(self._native.on_held, callback)

    def resume_writes(self) -> None:
        self._native.resume_writes()
        self._loop.wake_waiters()

    def discard_held_writes(self) -> None:
        self._native.discard_held_writes()
        self._loop.wake_waiters()
        self._loop.raise_interrupt()
