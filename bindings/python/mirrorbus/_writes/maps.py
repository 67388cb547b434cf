"""Maps that every client of a topic can write, with no schema."""

import json
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, NamedTuple

from .._core import _native
from .._core.errors import NotFoundError
from .._core.records import CHANGE_KINDS, ChangeKind
from .._core.values import ABSENT, from_native, to_native
from .mutation import Mutation
from .writer import Writer

FETCH_TIMEOUT = 10.0


class MapChange(NamedTuple):
    kind: ChangeKind
    map: str
    key: str
    before: Any
    """ABSENT where there was no such key, and for a lazy value that this mirror does not hold."""
    after: Any
    client: int | None
    """Who made the change. None for the authority itself."""


def map_change(plain: tuple[Any, ...]) -> MapChange:
    kind, name, key, before, after, client = plain
    return MapChange(CHANGE_KINDS[kind], name, key, from_native(before), from_native(after), client)


OnMapChange = Callable[[MapChange], object]


class SharedMap(MutableMapping[str, Any]):
    """Maps strings to bool, int, float, str, bytes, or else anything that JSON can hold.

    On a mirror a write shows at once, and reverts if it is rejected; the methods that return a
    Mutation tell which. On the authority it is an open edit. A dict or a list that is read is a
    copy. `timeout` and `latest` are as for Mirror.mutate.
    """

    def __init__(self, topic: Writer[Any], native: _native.Map, name: str) -> None:
        self.name = name
        self._topic = topic
        self._native = native

    def __repr__(self) -> str:
        return f"<shared map {self.name!r}>"

    def __len__(self) -> int:
        return self._native.size()

    def __iter__(self) -> Iterator[str]:
        return iter(self._native.keys())

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._native.contains(key)

    def __getitem__(self, key: str) -> Any:
        return self.fetch(key, FETCH_TIMEOUT)

    def __setitem__(self, key: str, value: Any) -> None:
        self.put(key, value)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self.remove(key)

    def peek(self, key: str) -> Any:
        """Never waits: for a lazy value that has yet to arrive it gives ABSENT, and asks for it."""
        value = self._native.get(key) if isinstance(key, str) else None
        if value is None and key in self:
            self._topic._loop.wake_waiters()
        return from_native(value)

    def fetch(self, key: str, timeout: float | None = None) -> Any:
        """As map[key], which polls the bus for up to 10 s if a lazy value has yet to arrive."""
        value = self.peek(key)
        if value is not ABSENT:
            return value
        try:
            if key in self:
                loop = self._topic._loop
                return from_native(loop.retry(lambda: self._native.try_fetch(key), timeout))
        except NotFoundError:
            pass
        raise KeyError(key)

    async def fetched(self, key: str) -> Any:
        """As fetch, for asyncio."""
        await self._topic._loop.until_async(
            lambda: key not in self or self._native.get(key) is not None or self._topic._failed()
        )
        return self.fetch(key, 0)

    def put(
        self, key: str, value: Any, *, timeout: float | None = None, latest: str | None = None
    ) -> Mutation:
        if value is ABSENT:
            return self.remove(key, timeout=timeout, latest=latest)
        return self._topic._submit(
            self._native.put, timeout, latest, _checked(key), to_native(value)
        )

    def remove(
        self, key: str, *, timeout: float | None = None, latest: str | None = None
    ) -> Mutation:
        """Unlike `del`, it is sent even if this mirror has no such key."""
        return self._topic._submit(self._native.remove, timeout, latest, _checked(key))

    def clear(  # type: ignore[override]
        self, *, timeout: float | None = None, latest: str | None = None
    ) -> Mutation:
        """Removes every key, in one write."""
        return self._topic._submit(self._native.clear, timeout, latest)

    def increment(
        self, key: str, by: float = 1, *, timeout: float | None = None, latest: str | None = None
    ) -> Mutation:
        """Adds to a number, or to 0, on the authority. The result is the sum."""
        if by is ABSENT:  # type: ignore[comparison-overlap]
            raise TypeError("ABSENT is no number")
        return self._topic._submit(
            self._native.increment, timeout, latest, _checked(key), to_native(by)
        )

    def compare_and_set(
        self,
        key: str,
        expected: Any,
        desired: Any,
        *,
        timeout: float | None = None,
        latest: str | None = None,
    ) -> Mutation:
        """Is rejected with Code.ABORTED unless the key holds `expected`. Either may be ABSENT."""
        wanted, held = to_native(expected), self._native.get(_checked(key))
        # JSON compares as text, which another language may have spaced or ordered otherwise.
        if isinstance(held, tuple) and _same_json(from_native(held), from_native(wanted)):
            wanted = held
        return self._topic._submit(
            self._native.compare_and_set, timeout, latest, key, wanted, to_native(desired)
        )

    def on_change(self, callback: OnMapChange, pattern: str | None = None) -> OnMapChange:
        """Listens to all keys, or to those that an RE2 pattern matches as a whole."""
        return self._topic._listen(
            lambda hook: self._native.on_change(hook, pattern),
            callback,
            lambda plain: (map_change(plain),),
        )


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a map's key is a str, not {key!r}")
    return key


def _same_json(held: Any, wanted: Any) -> bool:
    if wanted is ABSENT or isinstance(wanted, bytes):
        return False
    return json.dumps(held, sort_keys=True) == json.dumps(wanted, sort_keys=True)
