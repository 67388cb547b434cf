"""What a listener hears of the changes to a vector."""

import asyncio
import itertools
import random

import pytest
from support import deliver, zoo

import mirrorbus


@pytest.fixture
def topic(bus):
    publisher = bus.publish("zoo", zoo.Animal)
    mirror = bus.subscribe("zoo", zoo.Animal)
    changes = []
    mirror.on_change(changes.append)
    animal = publisher.collection(zoo.Animal).put({"name": "a", "bytes": bytes(100_000)})
    deliver(publisher, mirror)
    return publisher, mirror, animal, changes


def test_a_patch_gives_its_ranges(topic):
    publisher, mirror, animal, changes = topic
    animal.set_range("bytes", 70_000, b"abc")
    deliver(publisher, mirror)
    publisher.collection(zoo.Animal).clear()
    deliver(publisher, mirror)
    assert [change.changed_ranges("bytes") for change in changes] == [
        [range(100_000)],
        [range(70_000, 70_003)],
        [],
    ]
    assert changes[1].changed_ranges("reals") == []
    assert changes[1].before == changes[0].entity
    for field in ("title", "words", "wings"):
        with pytest.raises(mirrorbus.InvalidError, match=field):
            changes[1].changed_ranges(field)


def test_old_values_can_be_read_long_afterwards(topic):
    publisher, mirror, animal, changes = topic
    dice = random.Random(5)
    reals = []
    for commit in range(1, 60):
        size = dice.choice([len(reals) or 1, dice.randint(1, 600)])
        reals = (reals + [0.0] * size)[:size]
        reals[dice.randrange(size)] = commit
        animal.reals = None if commit % 13 == 0 else reals
        deliver(publisher, mirror)
    assert len(changes) == 60
    copy = []
    for earlier, change in itertools.pairwise(changes):
        now = change.entity.reals or []
        copy = (copy + [None] * len(now))[: len(now)]
        for place in change.changed_ranges("reals"):
            copy[place.start : place.stop] = now[place.start : place.stop]
        assert (copy, change.before) == (now, earlier.entity)


def test_merged_changes_have_the_ranges_of_both(topic):
    publisher, mirror, animal, changes = topic
    stream = mirror.changes(limit=1)
    for first in (9_000, 10, 11):
        animal.set_range("bytes", first, b"x")
        deliver(publisher, mirror)
    merged = asyncio.run(anext(stream))
    assert merged.changed_ranges("bytes") == [range(10, 12), range(9_000, 9_001)]
    assert (merged.before, merged.entity) == (changes[0].entity, changes[-1].entity)
