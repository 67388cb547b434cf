"""Tokens and credentials, and the callbacks that give them."""

import dataclasses
import inspect
import json
from collections.abc import Callable
from typing import Any


@dataclasses.dataclass(frozen=True)
class Credential:
    """A callback's answer, which is renewed once three quarters of `expires_in` seconds pass."""

    value: str | bytes = dataclasses.field(repr=False)
    expires_in: float | None = None


Token = str | Callable[[], str]
GivenCredential = str | bytes | Callable[[], str | bytes | Credential]

# The secret and its life in seconds, or else why there is none.
Hook = Callable[[], tuple[str | bytes, float | None] | str]


def native_secret(
    given: Token | GivenCredential, on_interrupt: Callable[[BaseException], None]
) -> str | bytes | Hook:
    """The caller must keep a hook alive. C++ would swallow what `on_interrupt` gets."""
    if isinstance(given, str | bytes):
        return given
    if not callable(given):
        raise TypeError(f"expected a string or a function, not {type(given).__name__}")
    if inspect.iscoroutinefunction(given):
        raise TypeError("this callback cannot be `async`: have a task set each new value")

    def hook() -> tuple[str | bytes, float | None] | str:
        try:
            answer = given()
            fresh = answer if isinstance(answer, Credential) else Credential(answer)
            if not isinstance(fresh.value, str | bytes):
                raise TypeError(f"it gave {type(fresh.value).__name__}, not a string")
            return fresh.value, None if fresh.expires_in is None else max(fresh.expires_in, 0.0)
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        except BaseException as interrupt:
            on_interrupt(interrupt)
            return "it was interrupted"

    return hook


def parsed_claims(text: str) -> dict[str, Any]:
    return dict(json.loads(text or "{}"))
