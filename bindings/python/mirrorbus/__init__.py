"""Live, verified copies of a publisher's entities. Start with Bus and load_schema."""

from ._broker import Broker, Jwt, KeyPair, Limits, User
from ._bus import Bus, Directory, Service
from ._changes import Change, Changes
from ._collection import MirroredCollection, PublishedCollection
from ._entity import Entity
from ._errors import (
    ClosedError,
    Code,
    DeniedError,
    Error,
    InvalidError,
    NotFoundError,
    TimedOutError,
)
from ._grid import Grid, GridView, private_cell, private_cell_of
from ._maps import MapChange, SharedMap
from ._mirror import Mirror
from ._mutation import Mutation
from ._outcomes import Cancellation, CloseReport, Outcome, PendingWrite
from ._publisher import Publisher
from ._records import (
    Applicant,
    ChangeKind,
    ClientLink,
    CommitInfo,
    Fate,
    LinkStats,
    LobbyEntry,
    MirrorState,
    MirrorStats,
    PublisherState,
    RemovalCause,
    RepairReport,
    TopicInfo,
)
from ._schema import OpenEnum, Schema, Table, Variant, is_absent, load_schema
from ._secrets import Credential
from ._transaction import Deferred, Transaction
from ._values import ABSENT

__all__ = [
    "ABSENT",
    "Applicant",
    "Broker",
    "Bus",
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
    "Error",
    "Fate",
    "Grid",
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
    "Mutation",
    "NotFoundError",
    "OpenEnum",
    "Outcome",
    "PendingWrite",
    "PublishedCollection",
    "Publisher",
    "PublisherState",
    "RemovalCause",
    "RepairReport",
    "Schema",
    "Service",
    "SharedMap",
    "Table",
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
