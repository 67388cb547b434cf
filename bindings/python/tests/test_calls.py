"""Calls, with plain handlers and with asyncio."""

import asyncio

import pytest
from support import PATIENCE, shop, until

import mirrorbus
from mirrorbus import Code, Fate


def stock(tx, order):
    if order.count < 0:
        raise mirrorbus.DeniedError("no returns")
    tx.put(shop.Item(name=order.name, count=order.count))
    return shop.Spark(heat=order.count)


@pytest.fixture
def authority(bus):
    return bus.publish("shop", shop.Item, authority=True, auto_commit=True)


@pytest.fixture
def client(bus, authority):
    mirror = bus.subscribe("shop", shop.Item, join=True)
    until(lambda: mirror.lobby, bus)
    return mirror


def order(client, handler, count=1, *, answer=shop.Spark, timeout=PATIENCE):
    return client.call(handler, shop.Order(name="nail", count=count), answer, timeout=timeout)


def test_a_deferred_call_holds_up_no_input_and_ends_after_its_state(bus, authority, client):
    waiting, inputs, seen = [], [], []
    authority.add_call_handler("buy", shop.Order, lambda tx, o: waiting.append((tx.defer(), o)))
    authority.on_input(shop.Spark, lambda _, spark: inputs.append(spark.heat))
    call = order(client, "buy", 3)
    call.on_outcome(lambda _: seen.append(client.collection(shop.Item)["nail"].count))
    number = client.send(shop.Spark(heat=2))
    until(lambda: client.inputs_included == number, bus)
    assert (inputs, call.done()) == ([2], False)
    later, request = waiting.pop()
    later.resume(lambda tx: stock(tx, request))
    assert call.wait() == shop.Spark(heat=3)
    assert (call.fate, seen, authority.calls_refused) == (Fate.CONFIRMED, [3], 0)


@pytest.mark.parametrize(
    ("handler", "answer", "fate", "message"),
    [
        (lambda tx, _: stock(tx, shop.Order(count=-1)), shop.Spark, Fate.REJECTED, "no returns"),
        (lambda *_: None, shop.Spark, Fate.REJECTED, "gave no answer"),
        (lambda *_: 7, shop.Spark, Fate.REJECTED, "a value of an entity type"),
        (stock, shop.Order, Fate.CONFIRMED, "is a shop.Spark, not a shop.Order"),
    ],
)
def test_an_error_says_whether_the_call_ran(authority, client, handler, answer, fate, message):
    authority.add_call_handler("buy", shop.Order, handler)
    call = order(client, "buy", answer=answer)
    with pytest.raises(mirrorbus.Error, match=message):
        call.wait()
    assert call.fate is fate


def test_a_deadline_and_a_close_end_calls_that_may_still_run(authority, client):
    waiting = []
    authority.add_call_handler("buy", shop.Order, lambda tx, _: waiting.append(tx.defer()))
    patient, hasty = order(client, "buy"), order(client, "buy", timeout=0.05)
    with pytest.raises(mirrorbus.TimedOutError, match="may still run"):
        hasty.wait()
    client.close()
    assert (hasty.fate, patient.fate) == (Fate.UNKNOWN, Fate.UNKNOWN)
    assert patient.error.code is Code.CANCELLED


def test_a_call_needs_a_timeout(client):
    with pytest.raises(TypeError, match="needs a timeout"):
        order(client, "buy", timeout=None)
    with pytest.raises(mirrorbus.InvalidError, match="above zero"):
        order(client, "buy", timeout=0)


def test_async_handlers_run_side_by_side_and_end_with_their_publisher(authority, client):
    async def main():
        paid, started, cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()

        async def buy(caller, request):
            assert caller.client == client.client_id
            await paid.wait()
            return lambda tx: stock(tx, request)

        async def pay(_caller, request):
            if request.count < 0:
                raise mirrorbus.DeniedError("no refunds")
            paid.set()
            return shop.Spark(heat=9)

        async def hang(_caller, _request):
            started.set()
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        for handler in (buy, pay, hang):
            authority.add_call_handler(handler.__name__, shop.Order, handler)
        bought = order(client, "buy", 4)
        with pytest.raises(mirrorbus.DeniedError, match="no refunds"):
            await order(client, "pay", -1)
        assert not bought.done()
        assert (await order(client, "pay")).heat == 9
        assert (await bought).heat == client.collection(shop.Item)["nail"].count == 4
        order(client, "hang")
        await started.wait()
        authority.close()
        await cancelled.wait()

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


def test_an_async_handler_with_no_event_loop_fails_its_call(authority, client):
    async def buy(_caller, _request):
        return shop.Spark()

    authority.add_call_handler("buy", shop.Order, buy)
    with pytest.raises(mirrorbus.Error, match="no running event loop"):
        order(client, "buy").wait()
