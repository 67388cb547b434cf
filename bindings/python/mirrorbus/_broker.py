"""The embedded broker, and the keys and users that guard it."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self, TypedDict, Unpack

from ._bus import checked
from ._core import _native
from ._core.errors import Error, InvalidError
from ._core.handle import ClosedOnExit, error_of
from ._core.loop import open_brokers
from ._entities.schema import listed


@dataclasses.dataclass(frozen=True)
class KeyPair:
    """CURVE keys in Z85, as `mirrorbus keygen` prints them."""

    public: str
    secret: str = dataclasses.field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls.from_secret(_native.new_secret_key())

    @classmethod
    def from_secret(cls, secret: str) -> Self:
        return cls(_native.public_key_of(secret), secret)


@dataclasses.dataclass(frozen=True)
class User:
    """Each right lists topic patterns, in which `*` matches any text. All else is denied."""

    name: str
    keys: Sequence[str]
    publish: Sequence[str] = ()
    subscribe: Sequence[str] = ()
    write: Sequence[str] = ()
    admin: Sequence[str] = ()
    relay: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class Jwt:
    """Which signed tokens a broker takes. A key is a secret, public keys in PEM, or a JWK set."""

    keys: str | bytes | Sequence[str | bytes] = dataclasses.field(repr=False)
    issuer: str = ""
    audience: str = ""


class Limits(TypedDict, total=False):
    """Limits that are left out keep the broker's defaults."""

    message_bytes: int
    value_bytes: int
    nesting: int
    topic_entities: int
    topic_bytes: int
    topics: int
    connections: int
    channels: int
    view_cells: int
    pending_writes: int
    requests_per_second: int


class BrokerOptions(TypedDict, total=False):
    secret_key: str
    insecure: bool
    client_timeout: float
    keep_abandoned: float
    unload_after: float
    remember: float
    max_remembered: int
    history_bytes: int
    io_threads: int
    log: bool
    upstream: str
    upstream_key: str
    cluster: str
    cluster_password: str
    advertise: str
    takeover: float


def _plain(users: Iterable[User]) -> list[dict[str, Any]]:
    # A lone pattern must not count as its letters, of which `*` would grant everything.
    return [
        {name: value if name == "name" else listed(value) for name, value in vars(user).items()}
        for user in users
    ]


def _plain_jwt(jwt: Jwt | None) -> dict[str, Any]:
    if jwt is None:
        return {"jwt_keys": []}
    keys = [jwt.keys] if isinstance(jwt.keys, str | bytes) else list(jwt.keys)
    if not keys:
        raise InvalidError("a Jwt needs a key")
    return {"jwt_keys": keys, "jwt_issuer": jwt.issuer, "jwt_audience": jwt.audience}


class Broker(ClosedOnExit):
    """Runs on threads of its own, with no need of the GIL, until it is closed.

    With a `secret_key`, only `users` may connect, except over inproc. With `jwt`, so may the
    bearers of signed tokens. With a `data` folder, it stores durable topics and shared maps. With
    `upstream` it is a relay, and with `cluster` one of the brokers that share a PostgreSQL
    database.
    """

    def __init__(
        self,
        listen: str | Iterable[str] = "tcp://127.0.0.1:7400",
        *,
        data: str | os.PathLike[str] = "",
        users: Iterable[User] = (),
        jwt: Jwt | None = None,
        limits: Limits | None = None,
        **options: Unpack[BrokerOptions],
    ) -> None:
        self._options = checked(options, BrokerOptions)
        self._jwt = _plain_jwt(jwt)
        given = {"listen": listed(listen), "data": os.fspath(data), "users": _plain(users)}
        self._native = _native.start_broker(
            self._options | self._jwt | given, checked(limits or {}, Limits)
        )
        open_brokers.add(self)

    @property
    def endpoints(self) -> list[str]:
        """As bound: port `*` has become a real one."""
        return self._native.endpoints()

    @property
    def error(self) -> Error | None:
        """Set while storage fails, a stored topic is damaged, or the upstream is away."""
        return error_of(self._native.check)

    def reload(self, users: Iterable[User], jwt: Jwt | None = None) -> None:
        """Replaces the users, and `jwt` if given, and cuts off whatever they no longer allow."""
        plain_jwt = self._jwt if jwt is None else _plain_jwt(jwt)
        self._native.reload(self._options | plain_jwt | {"users": _plain(users)})
        self._jwt = plain_jwt

    def close(self) -> None:
        """Stores the commits that the broker holds, and stops it."""
        self._native.close()
