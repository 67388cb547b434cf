"""What handles report. Members are in the order of their C++ namesakes."""

import enum
from typing import Any, Literal, NamedTuple

from .secrets import parsed_claims


class MirrorState(enum.StrEnum):
    CONNECTING = "connecting"
    """It has never held a state."""
    ABSENT = "absent"
    """The other side answers, but has no commit of this topic."""
    VERIFIED = "verified"
    """It holds exactly the state of its last commit."""
    REPAIRING = "repairing"
    """It is behind or damaged, and is recovering."""
    STALE = "stale"
    """It keeps its data, but its source is silent, gone or behind it."""
    FAILED = "failed"
    """For good; see Mirror.error."""
    PAUSED = "paused"
    """Its token or credential was refused. It keeps its data and its pending writes."""


class PublisherState(enum.StrEnum):
    CONNECTING = "connecting"
    """Commits are kept, and reach the broker as one delta."""
    STANDBY = "standby"
    """It waits for another publisher to go."""
    LIVE = "live"
    FAILED = "failed"
    """For good; see Publisher.error."""


class ChangeKind(enum.StrEnum):
    ADDED = "added"
    UPDATED = "updated"
    REMOVED = "removed"


class RemovalCause(enum.StrEnum):
    DESTROYED = "destroyed"
    LEFT_VIEW = "left_view"
    """It moved to a cell outside the view, or its cell was unloaded."""
    UNKNOWN = "unknown"
    """Either: a mirror with a view found it missing, as after a reconnection."""


class Fate(enum.StrEnum):
    CONFIRMED = "confirmed"
    """The verified state includes it. On a durable topic, that is stored."""
    REJECTED = "rejected"
    """It changed nothing."""
    UNKNOWN = "unknown"
    """It may or may not have run, and is not sent again."""
    STORED = "stored"
    """The mirror ended first. It waits in the local store, for the next one to send."""


MIRROR_STATES = tuple(MirrorState)
PUBLISHER_STATES = tuple(PublisherState)
CHANGE_KINDS = tuple(ChangeKind)
REMOVAL_CAUSES = tuple(RemovalCause)
FATES = tuple(Fate)


class CommitInfo(NamedTuple):
    number: int
    """0 before the first commit."""
    tick: int
    digest: int
    time_us: int
    """Microseconds since 1970, on the publisher's clock."""


class EventInfo(NamedTuple):
    cell: int
    commit: int
    """The number of the commit that emitted it. The mirror may be at a later one."""
    tick: int
    time_us: int
    lifetime: float | None


class TierStatus(NamedTuple):
    """Where one tier of a mirror is."""

    commit: CommitInfo
    """The commit whose state it holds."""
    age: float
    """Seconds, as Mirror.age."""


class MirrorStats(NamedTuple):
    frames: int
    bytes: int
    frames_lost: int
    frames_refused: int
    frames_dropped: int
    stale_refs: int
    divergences: int
    baselines: int
    repairs: int
    range_repairs: int
    frames_abandoned: int


class LinkStats(NamedTuple):
    """What a bus has measured of its connection. Times and rates are 0 until they are known."""

    round_trip: float
    """Seconds, smoothed, with any queue on the way."""
    send_rate: float
    """Bytes a second that it has been seen to deliver. One that is never filled may carry more."""
    receive_rate: float
    bytes_sent: int
    """Of all messages, with their envelopes."""
    bytes_received: int


class ClientLink(NamedTuple):
    """One client, as its authority sees it."""

    round_trip: float
    """Seconds from the authority to the client and back, through every broker."""
    lag: float
    """Seconds that the oldest frame which the client has not acked has been under way."""


class RepairReport(NamedTuple):
    """What one recovery changed. Each entity is its type's name and its id."""

    method: Literal["delta", "ranges", "baseline"]
    missing: list[tuple[str, int]]
    extra: list[tuple[str, int]]
    different: list[tuple[str, int]]


class LobbyEntry(NamedTuple):
    client: int
    player: int | None
    """The entity id given to Publisher.set_player."""
    connected: bool
    """False while its grace time runs."""


class Applicant(NamedTuple):
    ticket: int
    user: str
    client: int | None
    credential: str
    claims: dict[str, Any]
    """As Transaction.claims."""
    topic: str


def applicant_of(plain: tuple[Any, ...]) -> Applicant:
    ticket, user, client, credential, claims, topic = plain
    return Applicant(ticket, user, client, credential, parsed_claims(claims), topic)


class TopicInfo(NamedTuple):
    name: str
    has_publisher: bool
    types: list[str]
    commit: int
    entities: int
    subscribers: int
