"""The entry point: one connection, shared by any number of topics."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack

from ._admission import Admitting
from ._core import _native
from ._core.errors import Error, InvalidError
from ._core.handle import ClosedOnExit, Handle, error_of
from ._core.loop import Loop, deadline_after
from ._core.records import LinkStats, TopicInfo
from ._core.secrets import GivenCredential, Token, native_secret
from ._entities.schema import Table, listed, type_of
from ._grid import Tier, native_tiers
from ._mirror import Mirror
from ._publisher import Publisher

OnTopic = Callable[[TopicInfo, bool], object]
OnDemand = Callable[[str, bool], object]

IF_TAKEN = ("fail", "standby", "replace")


class BusOptions(TypedDict, total=False):
    timeout: float
    linger: float
    high_water_mark: int
    secret_key: str
    server_key: str
    allowed_keys: Sequence[str]
    insecure: bool
    token: Token


class PublishOptions(TypedDict, total=False):
    take_over: bool
    durable: bool
    overwrite: bool
    history_bytes: int
    authority: bool
    assign_views: bool
    grace: float
    maps: bool
    auto_commit: bool
    admit: bool
    remember: float
    max_remembered: int
    events: bool
    event_retention: float
    event_bytes: int


class SubscribeOptions(TypedDict, total=False):
    hold_on_gap: bool
    max_rate: float
    join: bool
    maps: bool


def checked(options: Any, known: type) -> dict[str, Any]:
    """Refuses an option that `known` lacks. Those left out take their defaults from C++."""
    for name in options:
        if name not in known.__annotations__:
            raise TypeError(f"there is no option {name!r}")
    return dict(options)


class Directory(Handle[_native.Directory]):
    """The broker's topics under a prefix, kept current."""

    @property
    def topics(self) -> list[TopicInfo]:
        return [TopicInfo(*plain) for plain in self._native.topics()]

    @property
    def unreachable_brokers(self) -> int:
        """How many brokers of a cluster did not answer. Their topics may be missing or stale."""
        return self._native.unreachable_brokers()

    def wait_listed(self, timeout: float | None = None) -> None:
        """Polls until the whole list has arrived."""
        self._loop.retry(self._native.try_listed, timeout)

    def on_change(self, callback: OnTopic) -> OnTopic:
        """Calls back with a topic that appeared or changed publisher, and whether it is gone."""
        return self._listen(
            self._native.on_change, callback, lambda plain, gone: (TopicInfo(*plain), gone)
        )


class Service(Admitting[_native.Service]):
    """A claim on the topics under a prefix, to publish them on demand."""

    @property
    def error(self) -> Error | None:
        return error_of(self._native.check)

    def wait_live(self, timeout: float | None = None) -> None:
        """Polls until the broker has granted the claim."""
        self._loop.retry(self._native.try_live, timeout)

    def on_demand(self, callback: OnDemand) -> OnDemand:
        """Calls back with a topic, and True for its first subscriber or False after its last."""
        return self._listen(self._native.on_demand, callback)


class Bus(ClosedOnExit):
    """Made by via_broker, bind or connect. It and its handles belong to one thread at a time.

    Start order never matters: a peer that is not there yet is a state of the handle. Endpoints are
    tcp://HOST:PORT, ipc://PATH or inproc://NAME. Times are in seconds.
    """

    _loop: Loop

    def __init__(self) -> None:
        raise TypeError("use Bus.via_broker, Bus.bind or Bus.connect")

    @classmethod
    def _open(cls, wiring: str, endpoint: str, options: BusOptions) -> Self:
        bus = cls.__new__(cls)
        given = checked(options, BusOptions)
        token = native_secret(given.pop("token", ""), lambda error: loop.hold_interrupt(error))
        loop: Loop = Loop(_native.open_bus(wiring, endpoint, token, given))
        loop.token = token
        bus._loop = loop
        return bus

    @classmethod
    def via_broker(
        cls, endpoints: str | Iterable[str] = "tcp://127.0.0.1:7400", **options: Unpack[BusOptions]
    ) -> Self:
        """With several endpoints, it moves on to the next when one is silent."""
        return cls._open("broker", ",".join(listed(endpoints)), options)

    @classmethod
    def bind(cls, endpoint: str, **options: Unpack[BusOptions]) -> Self:
        """The direct wiring. The socket opens at the first publish or subscribe."""
        return cls._open("bind", endpoint, options)

    @classmethod
    def connect(cls, endpoint: str, **options: Unpack[BusOptions]) -> Self:
        """The direct wiring, in which a bus either publishes or subscribes."""
        return cls._open("connect", endpoint, options)

    @property
    def endpoint(self) -> str:
        """After binding to port `*`, this has the real port."""
        return self._loop.native.endpoint()

    @property
    def connection_error(self) -> Error | None:
        """None while the peer is heard. Otherwise it names each endpoint, and what is wrong."""
        return error_of(self._loop.native.check_connection)

    @property
    def link(self) -> LinkStats:
        """In the direct wiring, the times and rates are those of the peer that was heard last."""
        return LinkStats(*self._loop.native.link())

    def set_token(self, token: Token) -> None:
        """Replaces the signed token or its callback. Paused mirrors go on, with their edits."""
        secret = native_secret(token, self._loop.hold_interrupt)
        self._loop.native.set_token(secret)
        self._loop.token = secret
        self._loop.wake_waiters()

    @property
    def token_error(self) -> Error | None:
        """Why the newest token was refused, or its callback failed. An earlier one may hold."""
        return error_of(self._loop.native.check_token)

    def publish(
        self,
        topic: str,
        *tables: type[Table[Any, Any]],
        if_taken: Literal["fail", "standby", "replace"] | None = None,
        **options: Unpack[PublishOptions],
    ) -> Publisher:
        """Publishes a collection of each type. With `maps`, a topic needs none.

        By default `if_taken` is "standby" under a prefix that this bus serves, and else "fail".
        """
        if if_taken is not None and if_taken not in IF_TAKEN:
            raise InvalidError(f"if_taken is one of {IF_TAKEN}, not {if_taken!r}")
        types = [type_of(table) for table in tables]
        native = self._loop.native.publish(
            topic,
            [known.codec for known in types],
            None if if_taken is None else IF_TAKEN.index(if_taken),
            checked(options, PublishOptions),
        )
        return Publisher(self._loop, native, topic, types)

    def subscribe(
        self,
        topic: str,
        *tables: type[Table[Any, Any]],
        view: Iterable[int] | None = None,
        tiers: Iterable[Tier] | None = None,
        token: str | bytes = "",
        credential: GivenCredential = "",
        store: str | os.PathLike[str] | None = None,
        **options: Unpack[SubscribeOptions],
    ) -> Mirror:
        """Mirrors a topic. With no types it takes the publisher's, and needs no schema.

        The folder `store` keeps its pending writes and its last state through restarts.
        """
        types = [type_of(table) for table in tables]
        given = checked(options, SubscribeOptions)
        if view is not None:
            given["view"] = list(view)
        if tiers is not None:
            given["tiers"] = native_tiers(tiers)
        if store is not None:
            given["store"] = os.fsencode(store)
            if not given["store"]:
                raise InvalidError("a local store needs the path of a folder")
        codecs = [known.codec for known in types]
        secret = native_secret(credential, self._loop.hold_interrupt)
        native = self._loop.native.subscribe(topic, codecs, token, secret, given)
        mirror = Mirror(self._loop, native, topic, types)
        mirror._credential = secret
        return mirror

    def watch(self, prefix: str = "") -> Directory:
        return Directory(self._loop, self._loop.native.watch(prefix))

    def serve(self, prefix: str, *, admit: bool = False) -> Service:
        """With `admit`, subscribers get nothing and make no demand until it admits them."""
        return Service(self._loop, self._loop.native.serve(prefix, admit))

    def remove_topic(self, topic: str, timeout: float = 5) -> None:
        """Drops a topic that has no publisher."""
        deadline = deadline_after(timeout)
        # The request cannot be interrupted, so it is made only of a broker that is answering.
        with self.watch(topic) as directory:
            directory.wait_listed(timeout)
        left = max(deadline - time.monotonic(), 0)
        self._loop.run(lambda: self._loop.native.remove_topic(topic, left))
        self._loop.wake_waiters()

    def poll(self, timeout: float | None = 0) -> bool:
        """Does the bus's work and runs callbacks, whose exceptions leave through it.

        Returns True once a handle has news or wake was called, and False when the time is up.
        """
        return self._loop.poll(deadline_after(timeout))

    def wake(self) -> None:
        """Makes poll return. Safe from any thread, and from a signal handler."""
        self._loop.native.wake()

    def fileno(self) -> int:
        """For other event loops: poll when this is readable, or after idle_time at the latest."""
        return self._loop.native.fd()

    def idle_time(self) -> float:
        """Seconds until a poll is due. Ask after your last call on the bus or its handles."""
        return self._loop.native.idle_seconds()

    def close(self) -> None:
        """Closes the bus and all its handles."""
        self._loop.close()

    async def __aenter__(self) -> Self:
        """The running event loop polls the bus from now on."""
        self._loop.attach()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
