"""A user's program, written against version 0.1."""

from pathlib import Path

import mirrorbus

PATIENCE = 120
shop = mirrorbus.load_schema(Path(__file__).with_name("shop.fbs"))


def sell(tx, order):
    item = tx.get(shop.Item, order.name)
    if item is None or item.stock < order.count:
        raise mirrorbus.Error("sold out")
    item.stock -= order.count
    return order.count


def replicate(bus):
    grid = mirrorbus.Grid(10)
    publisher = bus.publish("shelf", shop.Item, if_taken="replace")
    items = publisher.collection(shop.Item)
    pen = items.put(shop.Item(name="pen", prices=[3, 4]), cell=grid.cell_at((1, 1)))
    items.put({"name": "far"}, cell=grid.cell_at((99, 99)))
    publisher.commit()

    mirror = bus.subscribe("shelf", shop.Item, view=grid.within((0, 0), 5))
    mirror.wait_verified(PATIENCE)
    seen = mirror.collection(shop.Item)
    assert list(seen) == ["pen"]

    changes = []
    seen.on_change(changes.append)
    pen.stock = 8
    publisher.commit(tick=7)
    mirror.wait_verified(PATIENCE, commit=publisher.last_commit.number)
    assert [(change.before.stock, change.entity.stock) for change in changes] == [(1, 8)]
    assert seen.read("stock").tolist() == [8]
    assert mirror.last_commit.tick == 7
    assert mirror.state is mirrorbus.MirrorState.VERIFIED


def write(bus):
    authority = bus.publish("till", shop.Item, authority=True, maps=True, auto_commit=True)
    authority.add_mutator("sell", shop.Order, sell)
    authority.wait_live(PATIENCE)
    authority.collection(shop.Item).put({"name": "pen", "stock": 5})
    authority.commit()

    client = bus.subscribe("till", shop.Item, maps=True)
    client.add_mutator("sell", shop.Order, sell)
    client.wait_verified(PATIENCE, commit=authority.last_commit.number)
    first, second = (client.mutate("sell", shop.Order(name="pen", count=3)) for _ in range(2))
    assert client.collection(shop.Item)["pen"].stock == 2
    totals = client.map("totals")
    assert totals.increment("visits", 2).wait(PATIENCE) == 2
    assert first.wait(PATIENCE) == 3
    assert second.fate is mirrorbus.Fate.REJECTED
    assert dict(totals) == {"visits": 2}


with mirrorbus.Broker("tcp://127.0.0.1:*") as broker:
    with mirrorbus.Bus.via_broker(broker.endpoints) as bus:
        replicate(bus)
        write(bus)
    assert broker.error is None
