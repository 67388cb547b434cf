"""Entity ids that a type checker can tell apart."""

from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

V_co = TypeVar("V_co", covariant=True)


class EntityRef(int, Generic[V_co]):
    """For type hints: the id of an entity of one type. The ids that you read are plain ints."""

    __slots__ = ()
    if TYPE_CHECKING:
        # To refuse some ints, IdOf needs a member that every int has and whose type can differ.
        def __getnewargs__(self) -> V_co: ...  # type: ignore[override]


class IdOf(Protocol[V_co]):
    """Any int but an EntityRef of another type."""

    def __index__(self) -> int: ...
    def __getnewargs__(self) -> tuple[int] | V_co: ...
