"""Deadlines, cancellation, held writes, closing, and the local store."""

import asyncio
import sys

import pytest
from support import PATIENCE, SHOP, shop, until

import mirrorbus
from mirrorbus import Cancellation, Code, Fate, MirrorState


def stock(tx, order):
    item = tx.get(shop.Item, order.name) or tx.put(shop.Item(name=order.name, count=0))
    item.count += order.count
    return item.count


def publish(bus, **options):
    authority = bus.publish(
        "shop", shop.Item, authority=True, auto_commit=True, maps=True, **options
    )
    authority.add_mutator("stock", shop.Order, stock)
    return authority


def join(bus, **options):
    mirror = bus.subscribe("shop", shop.Item, maps=True, **options)
    mirror.add_mutator("stock", shop.Order, stock)
    return mirror


def order(mirror, count, **options):
    return mirror.mutate("stock", shop.Order(name="nail", count=count), **options)


def nails(topic):
    item = topic.collection(shop.Item).get("nail")
    return item and item.count


def test_a_wait_that_times_out_takes_nothing_back_but_a_deadline_does(bus):
    mirror, heard, inputs = join(bus), {}, []
    mirror.on_settled(lambda write, outcome: heard.update({write.number: outcome}))
    patient = order(mirror, 1)
    late = [order(mirror, 10, timeout=0.05), mirror.map("m").put("k", 1, timeout=0.05)]
    late_input = mirror.send(shop.Spark(heat=1), timeout=0.05)
    with pytest.raises(mirrorbus.TimedOutError, match="may still happen"):
        patient.wait(0.01)
    until(lambda: len(heard) == 3, bus)
    assert {each.fate for each in [*late, heard[late_input]]} == {Fate.REJECTED}
    assert {each.error.code for each in [*late, heard[late_input]]} == {Code.DEADLINE_EXCEEDED}
    assert (nails(mirror), dict(mirror.map("m"))) == (1, {})

    authority = publish(bus)
    authority.on_input(shop.Spark, lambda client, spark: inputs.append(spark.heat))
    assert patient.wait(PATIENCE) == 1
    assert order(mirror, 2, timeout=PATIENCE).wait(PATIENCE) == 3
    assert (inputs, dict(authority.map("m"))) == ([], {})


def test_cancelled_and_replaced_writes_never_run(bus):
    mirror = join(bus)
    cancelled = order(mirror, 100)
    steps = [mirror.map("m").put("x", x, latest="x") for x in range(5000)]
    assert cancelled.cancel() is Cancellation.CANCELLED
    assert nails(mirror) is None
    assert [(w.number, w.map, w.key) for w in mirror.pending_writes] == [(5001, "m", "x")]
    authority = publish(bus)
    steps[-1].wait(PATIENCE)
    assert [step.replaced for step in steps] == [True] * 4999 + [False]
    assert (cancelled.fate, cancelled.error.code) == (Fate.REJECTED, Code.CANCELLED)
    assert steps[-1].cancel() is Cancellation.TOO_LATE
    assert (nails(authority), authority.map("m")["x"]) == (None, 4999)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"timeout": 0}, ValueError),
        ({"timeout": float("nan")}, ValueError),
        ({"timeout": "1"}, TypeError),
        ({"latest": True}, TypeError),
        ({"latest": ""}, ValueError),
    ],
)
def test_bad_options_queue_nothing(bus, options, error):
    mirror = join(bus)
    with pytest.raises(error, match=next(iter(options))):
        order(mirror, 1, **options)
    assert mirror.pending_writes == []


def test_writes_are_held_behind_lost_ones(broker, bus):
    with mirrorbus.Bus.via_broker(broker.endpoints) as first:
        mirror, held = join(bus), []
        mirror.on_held(lambda: held.extend(mirror.pending_writes))
        publish(first)
        confirmed = order(mirror, 1)
        until(confirmed.done, bus, first)
        lost = order(mirror, 10)
        until(lambda: mirror.pending_writes[0].sent, bus)
    until(lambda: not mirror.has_publisher, bus)
    later = order(mirror, 100)
    publish(bus, overwrite=True)
    with pytest.raises(mirrorbus.Error, match="held until"):
        later.wait(PATIENCE)
    assert (lost.fate, later.fate) == (Fate.UNKNOWN, None)
    assert [mirror.arguments_of(write, shop.Order).count for write in held] == [100]
    mirror.resume_writes()

    async def result():
        return await asyncio.wait_for(later, PATIENCE)

    assert asyncio.run(result()) == 100


def test_close_reports_what_is_unconfirmed(bus, capsys):
    mirror = join(bus)
    unsent = order(mirror, 1)
    report = mirror.close(linger=0)
    assert "1 write(s)" in str(report.error)
    assert [(write.name, end.fate) for write, end in report.unconfirmed] == [
        ("stock", Fate.REJECTED)
    ]
    assert unsent.fate is Fate.REJECTED
    assert "1 unconfirmed mutations" in capsys.readouterr().err

    room = bus.subscribe("room", maps=True)
    counted = room.map("m").increment("n")
    assert room.close(linger=PATIENCE) == (None, [])
    assert (counted.fate, counted.result) == (Fate.CONFIRMED, 1)


def test_a_publisher_reports_commits_that_no_broker_took(tmp_path):
    with mirrorbus.Bus.via_broker(f"ipc://{tmp_path}/none") as bus:
        publisher = bus.publish("shop", shop.Item)
        publisher.commit()
        assert "1 unconfirmed commits" in str(publisher.close(linger=0))


WRITER = """
import sys, time, mirrorbus
shop = mirrorbus.load_schema(sys.argv[1])
bus = mirrorbus.Bus.via_broker(sys.argv[2])
mirror = bus.subscribe("shop", shop.Item, maps=True, store=sys.argv[3])
mirror.wait_verified(20)
for count in (1, 10):
    mirror.mutate("stock", shop.Order(name="nail", count=count)).wait(20)
mirror.mutate("stock", shop.Order(name="nail", count=100))
mirror.map("m")["k"] = "kept"
print(mirror.client_id, flush=True)
time.sleep(60)
"""


def test_a_killed_process_leaves_its_state_and_its_writes(broker, bus, start, tmp_path):
    authority = publish(bus)
    store = tmp_path / "störe"
    writer = start(sys.executable, "-c", WRITER, SHOP, broker.endpoints[0], store)
    until(lambda: nails(authority) == 111, bus)
    client = int(writer.stdout.readline())
    writer.kill()
    writer.wait()

    with mirrorbus.Bus.via_broker(f"ipc://{tmp_path}/none", linger=0) as offline:
        mirror = join(offline, store=store)
        offline.poll()
        assert (mirror.state, mirror.client_id) == (MirrorState.STALE, client)
        assert (nails(mirror), mirror.map("m")["k"]) == (111, "kept")
        stored = order(mirror, 1000)
    assert stored.fate is Fate.STORED

    mirror, results = join(bus, store=store), []
    mirror.on_settled(lambda write, outcome: results.append((outcome.fate, outcome.result)))
    mirror.wait_settled(PATIENCE)
    assert results == [(Fate.CONFIRMED, result) for result in (111, None, 1111)]
    assert (nails(authority), mirror.store_error) == (1111, None)


def test_bad_retentions_and_stores_are_refused(tmp_path):
    with pytest.raises(ValueError, match="negative"):
        mirrorbus.Broker("tcp://127.0.0.1:*", remember=-1)
    with (
        mirrorbus.Broker("tcp://127.0.0.1:*", remember=60, max_remembered=5) as broker,
        mirrorbus.Bus.via_broker(broker.endpoints) as bus,
    ):
        (tmp_path / "file").touch()
        with pytest.raises(mirrorbus.Error, match="as a local store"):
            join(bus, store=tmp_path / "file")
        assert publish(bus, remember=60, max_remembered=5).clients_forgotten == 0
