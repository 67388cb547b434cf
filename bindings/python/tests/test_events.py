import pytest
from support import PATIENCE, deliver, shop, until

import mirrorbus


def test_events_arrive_in_order_with_their_commit(bus):
    publisher = bus.publish("t", shop.Item, shop.Spark, events=True)
    typed, untyped = bus.subscribe("t", shop.Item, shop.Spark), bus.subscribe("t", view=[1])
    deliver(publisher, typed)
    untyped.wait_verified(PATIENCE)
    heard, named = [], []
    typed.on_event(shop.Spark, lambda spark, info: heard.append((spark, info)))
    typed.on_event("Item", lambda item, info: heard.append((item, info)))
    untyped.on_event("Spark", lambda spark, _: named.append(spark.heat))

    events = [shop.Spark(heat=1), shop.Item(name="a", slots=[1, 2]), shop.Spark(heat=2)]
    publisher.emit(events[0], cell=2)
    publisher.emit(events[1], lifetime=60)
    publisher.emit(events[2], cell=1)
    publisher.commit(7)
    until(lambda: len(heard) == 3 and named, bus)
    time = publisher.last_commit.time_us
    assert [event for event, _ in heard] == events
    assert [info for _, info in heard] == [
        mirrorbus.EventInfo(cell, 2, 7, time, lifetime)
        for cell, lifetime in ((2, None), (0, 60), (1, None))
    ]
    assert named == [2]
    assert {name: len(each) for name, each in untyped.collections.items()} == {
        "shop.Item": 0,
        "shop.Spark": 0,
    }


def test_a_mutator_emits_to_its_caller_unless_it_fails(bus):
    publisher = bus.publish("t", shop.Spark, authority=True, auto_commit=True, events=True)

    def strike(tx, order):
        tx.emit(shop.Spark(heat=order.count), client=tx.client)
        if order.count == 0:
            raise mirrorbus.InvalidError("too cold")

    publisher.add_mutator("strike", shop.Order, strike)
    client, other = (bus.subscribe("t", shop.Spark, join=True) for _ in range(2))
    client.add_mutator("strike", shop.Order, strike)
    heard = []
    client.on_event(shop.Spark, lambda spark, _: heard.append(spark.heat))
    other.on_event(shop.Spark, lambda *_: heard.append("other"))
    other.wait_verified(PATIENCE)
    for count in (1, 0, 2):
        client.mutate("strike", shop.Order(count=count))
    client.wait_settled(PATIENCE)
    publisher.collection(shop.Spark).put(shop.Spark())
    deliver(publisher, other)
    assert heard == [1, 2]


def test_a_mirror_is_told_how_many_it_missed(bus):
    publisher = bus.publish("t", shop.Item, events=True, event_bytes=1024)
    mirror = bus.subscribe("t", shop.Item)
    deliver(publisher, mirror)
    heard, counts = [], []
    mirror.on_event(shop.Item, lambda item, _: heard.append(item.count))
    mirror.on_events_missed(counts.append)
    mirror.set_max_rate(2)
    for count in range(20):
        publisher.emit(shop.Item(name="x" * 600, count=count))
        publisher.commit()
    until(lambda: heard[-1:] == [19], bus)
    assert heard == sorted(heard)
    assert 0 < sum(counts) == mirror.events_missed == 20 - len(heard)
    assert publisher.events_dropped == 19


def test_misuse_is_refused(bus):
    with pytest.raises(mirrorbus.Error, match="events"):
        bus.publish("plain", shop.Spark).emit(shop.Spark())
    publisher = bus.publish("t", shop.Spark, events=True)
    with pytest.raises(mirrorbus.Error, match=r"shop\.Order"):
        publisher.emit(shop.Order())
    with pytest.raises(mirrorbus.InvalidError, match="lifetime"):
        publisher.emit(shop.Spark(), lifetime=0)
    with pytest.raises(TypeError, match="cell"):
        publisher.emit(shop.Spark(), cell=-1)
    with pytest.raises(KeyError, match=r"shop\.Order"):
        bus.subscribe("t", shop.Spark).on_event(shop.Order, print)
