"""Live, verified copies of a publisher's entities. Start with Bus and load_schema."""

from ._broker import Broker, Jwt, KeyPair, Limits, User
from ._bus import Bus, Directory, Service
from ._core.errors import (
    ClosedError,
    Code,
    DeniedError,
    Error,
    InvalidError,
    NotFoundError,
    TimedOutError,
)
from ._core.records import (
    Applicant,
    ChangeKind,
    ClientLink,
    CommitInfo,
    EventInfo,
    Fate,
    LinkStats,
    LobbyEntry,
    MirrorState,
    MirrorStats,
    PublisherState,
    RemovalCause,
    RepairReport,
    TierStatus,
    TopicInfo,
)
from ._core.secrets import Credential
from ._core.values import ABSENT
from ._entities.changes import Change, Changes
from ._entities.collection import MirroredCollection, PublishedCollection
from ._entities.entity import Entity
from ._entities.motion import MotionOptions, PastCollection, SmoothCollection
from ._entities.refs import EntityRef
from ._entities.schema import OpenEnum, Schema, Table, Variant, is_absent, load_schema
from ._grid import Grid, GridRing, GridTiers, GridView, Tier, private_cell, private_cell_of
from ._mirror import Mirror
from ._publisher import Publisher
from ._writes.calls import Call, Caller
from ._writes.maps import MapChange, SharedMap
from ._writes.mutation import Mutation
from ._writes.outcomes import Cancellation, CloseReport, Outcome, PendingWrite
from ._writes.transaction import Deferred, Transaction

__all__ = [
    "ABSENT",
    "Applicant",
    "Broker",
    "Bus",
    "Call",
    "Caller",
    "Cancellation",
    "Change",
    "ChangeKind",
    "Changes",
    "ClientLink",
    "CloseReport",
    "ClosedError",
    "Code",
    "CommitInfo",
    "Credential",
    "Deferred",
    "DeniedError",
    "Directory",
    "Entity",
    "EntityRef",
    "Error",
    "EventInfo",
    "Fate",
    "Grid",
    "GridRing",
    "GridTiers",
    "GridView",
    "InvalidError",
    "Jwt",
    "KeyPair",
    "Limits",
    "LinkStats",
    "LobbyEntry",
    "MapChange",
    "Mirror",
    "MirrorState",
    "MirrorStats",
    "MirroredCollection",
    "MotionOptions",
    "Mutation",
    "NotFoundError",
    "OpenEnum",
    "Outcome",
    "PastCollection",
    "PendingWrite",
    "PublishedCollection",
    "Publisher",
    "PublisherState",
    "RemovalCause",
    "RepairReport",
    "Schema",
    "Service",
    "SharedMap",
    "SmoothCollection",
    "Table",
    "Tier",
    "TierStatus",
    "TimedOutError",
    "TopicInfo",
    "Transaction",
    "User",
    "Variant",
    "is_absent",
    "load_schema",
    "private_cell",
    "private_cell_of",
]
