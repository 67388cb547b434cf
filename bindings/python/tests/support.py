"""What the tests share, beside the fixtures in conftest.py."""

import time
from collections.abc import Callable
from pathlib import Path

import mirrorbus

ROOT = Path(__file__).parents[3]
SCHEMAS = ROOT / "tests/unit/schema/fbs"
SHOP = Path(__file__).with_name("shop.fbs")
PATIENCE = 20

shop = mirrorbus.load_schema(SHOP)
zoo = mirrorbus.load_schema(SCHEMAS / "zoo.fbs")


def until(condition: Callable[[], object], *buses: mirrorbus.Bus) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        for bus in buses:
            bus.poll(0.005)


def deliver(publisher: mirrorbus.Publisher, mirror: mirrorbus.Mirror) -> None:
    """Commits, and waits until a mirror on the same bus has that commit."""
    publisher.commit()
    mirror.wait_verified(PATIENCE, commit=publisher.last_commit.number)
