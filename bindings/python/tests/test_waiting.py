"""asyncio, threads and signals."""

import asyncio
import functools
import signal
import subprocess
import sys
import threading

import pytest
from support import PATIENCE, SHOP, shop

import mirrorbus


def in_asyncio(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), PATIENCE))

    return run


@in_asyncio
async def test_changes_arrive_in_order_until_the_mirror_closes(broker):
    async with mirrorbus.Bus.via_broker(broker.endpoints) as bus:
        publisher, mirror = bus.publish("shop", shop.Item), bus.subscribe("shop")
        await publisher.live()
        nail = publisher.collection(shop.Item).put({"name": "nail"})
        publisher.commit()
        counts = []
        async for change in mirror.changes():
            counts.append(change.entity.count)
            if nail.count == 3:
                asyncio.get_running_loop().call_soon(mirror.close)
            else:
                nail.count += 1
                publisher.commit()
        await publisher.acked()
    assert counts == [1, 2, 3]


@in_asyncio
async def test_a_slow_reader_of_changes_gets_the_net_change(bus):
    publisher, mirror = bus.publish("shop", shop.Item), bus.subscribe("shop", shop.Item)
    items = publisher.collection(shop.Item)

    async def deliver():
        publisher.commit()
        await mirror.verified(commit=publisher.last_commit.number)

    nail = items.put({"name": "nail"})
    await deliver()
    changes = mirror.collection(shop.Item).changes(limit=1)
    for count in range(2, 6):
        nail.count = count
        items.put({"name": "brief"})
        await deliver()
        del items["brief"]
        await deliver()
    bus.close()
    assert [(each.before.count, each.entity.count) async for each in changes] == [(1, 5)]
    assert changes.merged == 7


@in_asyncio
async def test_a_failed_mirror_raises_in_its_waiters(bus):
    bus.publish("shop", shop.Item).commit()
    mirror = bus.subscribe("shop", shop.Spark)
    for waiter in (anext(mirror.changes()), mirror.verified()):
        with pytest.raises(mirrorbus.Error, match=r"not shop\.Spark"):
            await waiter


@in_asyncio
async def test_closing_the_bus_ends_a_wait(bus):
    mirror = bus.subscribe("nothing")
    asyncio.get_running_loop().call_soon(bus.close)
    with pytest.raises(mirrorbus.ClosedError):
        await mirror.verified()


@in_asyncio
async def test_many_tasks_await_their_own_writes(bus):
    mirror = bus.subscribe("room", maps=True)
    sums = await asyncio.gather(*(mirror.map("m").increment("n") for _ in range(50)))
    assert sums == list(range(1, 51))
    mirror.map("files", lazy=True)["big"] = b"x" * 9999
    await mirror.settled()
    reader = bus.subscribe("room", maps=True)
    await reader.verified()
    assert await reader.map("files").fetched("big") == b"x" * 9999


def test_an_async_callback_is_refused_since_it_would_never_run(bus):
    async def callback(change):
        pass

    with pytest.raises(TypeError, match="async"):
        bus.subscribe("shop").on_change(callback)


def test_other_threads_run_during_a_wait(bus, broker):
    absent = threading.Event()

    def publish():
        absent.wait(PATIENCE)
        with mirrorbus.Bus.via_broker(broker.endpoints) as other:
            publisher = other.publish("shop", shop.Item)
            publisher.commit()
            publisher.wait_acked(PATIENCE)

    mirror = bus.subscribe("shop")
    mirror.on_state(lambda state: absent.set())
    thread = threading.Thread(target=publish)
    thread.start()
    mirror.wait_verified(PATIENCE)
    thread.join()
    assert mirror.last_commit.number == 1


def test_wake_ends_a_poll_from_another_thread():
    with mirrorbus.Bus.bind("tcp://127.0.0.1:*") as bus:
        assert not bus.poll(0.01)
        thread = threading.Thread(target=bus.wake)
        thread.start()
        assert bus.poll(PATIENCE)
        thread.join()


def test_a_thread_that_uses_a_bus_while_it_lingers_waits_its_turn(capfd):
    bus = mirrorbus.Bus.via_broker("inproc://nobody", linger=0.1)
    publisher = bus.publish("shop", shop.Item)
    publisher.commit()
    thread = threading.Thread(target=publisher.close)
    thread.start()
    while thread.is_alive():
        bus.poll()
    bus.close()
    assert "1 unconfirmed commits" in capfd.readouterr().err


WAITS = {
    "poll": "while True: bus.poll(None)",
    "wait": "mirror.wait_verified()",
    "asyncio": "asyncio.run(mirror.verified())",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(start, wait):
    script = f"""
import asyncio, signal, mirrorbus
signal.signal(signal.SIGINT, signal.default_int_handler)
broker = mirrorbus.Broker("inproc://here")
bus = mirrorbus.Bus.via_broker("inproc://here")
mirror = bus.subscribe("nothing")
mirror.on_state(lambda state: print(state, flush=True))
{WAITS[wait]}
"""
    process = start(sys.executable, "-c", script, stderr=subprocess.PIPE)
    assert process.stdout.readline() == "absent\n"
    process.send_signal(signal.SIGINT)
    assert process.stderr.read().endswith("KeyboardInterrupt\n")
    assert process.wait() == -signal.SIGINT


def test_a_script_that_closes_nothing_still_delivers_its_last_commit(bus, broker):
    script = f"""
import mirrorbus
shop = mirrorbus.load_schema({str(SHOP)!r})
publisher = mirrorbus.Bus.via_broker({broker.endpoints!r}, linger={PATIENCE}).publish("shop", *shop)
publisher.collection(shop.Item).put(shop.Item(name="nail"))
publisher.commit()
"""
    run = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True)
    mirror = bus.subscribe("shop")
    mirror.wait_verified(PATIENCE)
    assert (list(mirror.collection("Item")), run.stderr) == (["nail"], "")
