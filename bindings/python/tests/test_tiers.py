"""Views whose cells update at different rates."""

import math

import pytest
from support import PATIENCE, deliver, shop, until

import mirrorbus
from mirrorbus import GridRing, GridTiers, Tier

RARELY = 0.001


def commit_until_the_far_tier_trails(bus, publisher, mirror):
    """Returns the count that only the near tier has."""
    items = publisher.collection(shop.Item)
    for count in range(2, 10):
        items.put({"name": "near", "count": count}, 1)
        items.put({"name": "far", "count": count}, 2)
        publisher.commit()
        until(lambda: mirror.last_commit.number == publisher.last_commit.number, bus)
        if mirror.tiers[1].commit.number < mirror.last_commit.number:
            return count
    raise AssertionError("the far tier never trailed")


def test_a_far_tier_trails_and_an_entity_that_crosses_is_one_update(bus):
    publisher = bus.publish("shop", shop.Item)
    mirror = bus.subscribe("shop", shop.Item, tiers=[Tier([1]), Tier(range(1, 3), RARELY)])
    assert [(tier.commit.number, tier.age) for tier in mirror.tiers] == [(0, math.inf)]
    publisher.collection(shop.Item).put({"name": "far"}, 2)
    deliver(publisher, mirror)
    assert [mirror.tier_of(cell) for cell in range(4)] == [0, 0, 1, None]
    count = commit_until_the_far_tier_trails(bus, publisher, mirror)
    items, changes = mirror.collection(shop.Item), []
    assert (items["near"].count, items["far"].count) == (count, count - 1)
    assert mirror.state is mirrorbus.MirrorState.VERIFIED
    near, far = mirror.tiers
    assert near.commit == mirror.last_commit
    assert far.commit.number == near.commit.number - 1
    with pytest.raises(mirrorbus.TimedOutError):
        mirror.wait_verified(0, commit=near.commit.number)

    items.on_change(changes.append)
    publisher.collection(shop.Item).put({"name": "near", "count": 50}, 2)
    publisher.commit()
    until(lambda: changes, bus)
    assert [(change.kind, change.entity.count) for change in changes] == [("updated", 50)]

    mirror.set_tiers([Tier([2]), Tier([1], 5)])
    mirror.wait_verified(PATIENCE, commit=publisher.last_commit.number)
    assert (items["far"].count, mirror.tier_of(1)) == (count, 1)


def test_an_authority_assigns_tiers(bus):
    publisher = bus.publish("shop", shop.Item, authority=True, assign_views=True)
    publisher.commit()
    mirror = bus.subscribe("shop", shop.Item, join=True)
    until(lambda: publisher.lobby, bus)
    publisher.assign_tiers(mirror.client_id, [Tier([1]), Tier([2], max_rate=RARELY)])
    deliver(publisher, mirror)
    count = commit_until_the_far_tier_trails(bus, publisher, mirror)
    assert mirror.collection(shop.Item)["near"].count == count


def test_bad_tiers_are_refused_with_the_cause(bus):
    mirror = bus.subscribe("shop", shop.Item)
    for tiers, cause in (
        ([], "1 to 8 tiers"),
        ([Tier([])] * 9, "1 to 8 tiers"),
        ([Tier([1], 2), Tier([2])], "higher rate"),
        ([Tier([1], -1)], "maximum rate"),
        ([Tier([mirrorbus.private_cell(1)])], "private"),
    ):
        with pytest.raises(mirrorbus.InvalidError, match=cause):
            mirror.set_tiers(tiers)
    with pytest.raises(TypeError, match="Tier"):
        mirror.set_tiers([[1, 2]])
    with pytest.raises(mirrorbus.InvalidError, match="not both"):
        bus.subscribe("shop", view=[1], tiers=[Tier([1])])


def test_the_grid_makes_tiers_from_distances():
    grid = mirrorbus.Grid(10)
    view = GridTiers(grid, [GridRing(1), GridRing(4, max_rate=2)], margin=4)
    assert view.move_to((5, 5))
    assert [[grid.coordinates_of(cell) for cell in tier.cells] for tier in view.tiers] == [
        [(0, 0)],
        [(-1, 0), (0, -1), (0, 1), (1, 0)],
    ]
    assert [tier.max_rate for tier in view.tiers] == [0, 2]
    assert not view.move_to((7, 5))
    assert view.move_to((8, 5))
    assert grid.cell_of((1, 0)) in view.tiers[0].cells
    with pytest.raises(mirrorbus.InvalidError, match="must rise"):
        GridTiers(grid, [GridRing(4), GridRing(1)], margin=0)
