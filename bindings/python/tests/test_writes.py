"""Inputs, mutators and shared maps."""

import subprocess
from collections.abc import MutableMapping

import numpy as np
import pytest
from support import PATIENCE, deliver, shop, until

import mirrorbus
from mirrorbus import ABSENT, Code, Fate


def stock(tx, order):
    item = tx.get(shop.Item, order.name) or tx.put(shop.Item(name=order.name, count=0))
    item.count += order.count
    if tx.is_authority and item.count > 10:
        raise mirrorbus.DeniedError("no room")
    return item.count


@pytest.fixture
def authority(bus):
    return bus.publish("shop", shop.Item, authority=True, auto_commit=True, maps=True)


@pytest.fixture
def client(bus, authority):
    mirror = bus.subscribe("shop", shop.Item, maps=True)
    mirror.wait_verified(PATIENCE)
    return mirror


def test_a_mutation_shows_at_once_and_is_confirmed_or_reverted(authority, client):
    for side in (authority, client):
        side.add_mutator("stock", shop.Order, stock)
    items, outcomes = client.collection(shop.Item), []
    first = client.mutate("stock", shop.Order(name="nail", count=4))
    predicted = items["nail"]
    second = client.mutate("stock", {"name": "nail", "count": 7})
    second.on_outcome(outcomes.append)
    assert (predicted.count, first.fate, client.pending_mutations) == (11, None, 2)
    assert first.wait(PATIENCE) == 4
    with pytest.raises(mirrorbus.DeniedError, match="no room"):
        second.wait(PATIENCE)
    assert (first.fate, second.fate, outcomes) == (Fate.CONFIRMED, Fate.REJECTED, [second])
    assert predicted.count == authority.collection(shop.Item)["nail"].count == 4


def test_a_mutator_that_raises_changes_nothing_and_its_transaction_closes(
    authority, client, caplog
):
    kept = []

    def broken(tx, order):
        kept.extend([tx, tx.put(shop.Item(name="half"))])
        return 1 / 0

    authority.add_mutator("broken", shop.Order, broken)
    with pytest.raises(mirrorbus.Error, match="ZeroDivisionError") as raised:
        client.mutate("broken", shop.Order()).wait(PATIENCE)
    assert raised.value.code is Code.INTERNAL
    assert "1 / 0" in caplog.text
    assert not authority.collection(shop.Item)
    for use in (lambda: kept[0].get(shop.Item, "half"), lambda: kept[1].count):
        with pytest.raises(mirrorbus.ClosedError, match="transaction"):
            use()


def test_ctrl_c_inside_a_mutator_is_not_swallowed(authority, client):
    def interrupted(tx, order):
        raise KeyboardInterrupt

    authority.add_mutator("stop", shop.Order, interrupted)
    mutation = client.mutate("stop", shop.Order())
    with pytest.raises(KeyboardInterrupt):
        mutation.wait(PATIENCE)
    client.wait_settled(PATIENCE)
    assert mutation.error.code is Code.CANCELLED


def test_a_prediction_cannot_reenter_its_mirror_but_may_close_it(bus, client):
    refused = []

    def meddle(tx, order):
        for call in (bus.poll, lambda: client.mutate("meddle", {}), client.map("m").clear):
            with pytest.raises(mirrorbus.Error, match="mutator"):
                call()
            refused.append(call)
        client.close()
        tx.put(shop.Item(name="late"))

    client.add_mutator("meddle", shop.Order, meddle)
    assert client.mutate("meddle", {}).fate is Fate.UNKNOWN
    assert len(refused) == 3


def test_a_transaction_scans_and_removes(authority, client):
    def sweep(tx, order):
        assert (tx.client, tx.user, tx.id > 0) == (client.client_id, "", True)
        assert [tx.remove(shop.Item, "a/2") for _ in range(2)] == [True, False]
        scans = ({"prefix": "a/"}, {"start": "a/3"}, {"before": "b", "limit": 1})
        return [[item.name for item in tx.scan(shop.Item, **scan)] for scan in scans]

    for name in ("b", "a/3", "a/2", "a/1"):
        authority.collection(shop.Item).put({"name": name})
    authority.add_mutator("sweep", shop.Order, sweep)
    found = client.mutate("sweep", shop.Order()).wait(PATIENCE)
    assert found == [["a/1", "a/3"], ["a/3", "b"], ["a/1"]]


def test_a_deferred_mutation_waits_and_is_rejected_if_dropped(bus, authority, client):
    waiting = []
    authority.add_mutator("buy", shop.Order, lambda tx, order: waiting.append((tx.defer(), order)))
    paid, dropped = (client.mutate("buy", shop.Order(name="nail", count=2)) for _ in range(2))
    until(lambda: waiting, bus)
    assert not paid.done()
    deferred, order = waiting.pop()
    deferred.resume(lambda tx: stock(tx, order))
    assert paid.wait(PATIENCE) == 2
    until(lambda: waiting, bus)
    waiting.clear()
    with pytest.raises(mirrorbus.Error, match="gave up"):
        dropped.wait(PATIENCE)


def test_inputs_the_lobby_and_assigned_views(bus):
    authority = bus.publish("game", shop.Item, authority=True, auto_commit=True, assign_views=True)
    items, taken, left = authority.collection(shop.Item), [], []
    items.put({"name": "hidden"}, cell=5)

    @authority.on_join
    def join(client):
        player = items.put({"name": "hand"}, mirrorbus.private_cell_of(client))
        items.put({"name": "team"}, mirrorbus.private_cell(1))
        authority.set_player(client, player.entity_id)
        authority.assign_view(client, [mirrorbus.private_cell(1)])

    authority.on_leave(left.append)
    authority.on_input(shop.Order, lambda client, order: taken.append((client, order.count)))
    mirror = bus.subscribe("game", shop.Item, join=True, token=b"sixteen bytes ok")
    me = mirror.client_id
    assert [mirror.send(shop.Order(count=count)) for count in (7, 8)] == [1, 2]
    until(lambda: mirror.inputs_included == 2 and len(mirror.collection(shop.Item)) == 2, bus)
    assert taken == [(me, 7), (me, 8)]
    assert set(mirror.collection(shop.Item)) == {"hand", "team"}
    assert mirror.lobby == authority.lobby == [(me, items["hand"].entity_id, True)]
    mirror.close()
    until(lambda: left == [me], bus)


def test_an_authority_and_its_clients_hear_of_one_another(bus):
    authority = bus.publish("game", shop.Item, authority=True, auto_commit=True)
    mirror = bus.subscribe("game", join=True, view=[3])
    heard = set()
    authority.on_loaded(lambda: heard.add("loaded"))
    authority.on_viewed(lambda cell, viewed: heard.add((cell, viewed)))
    mirror.on_lobby(lambda entry, left: heard.add((entry.client, left)))
    mirror.send(shop.Order())
    until(lambda: heard >= {"loaded", (3, True), (mirror.client_id, False)}, bus)
    until(lambda: mirror.inputs_included == 1, bus)
    assert (authority.inputs_skipped, authority.inputs_dropped) == (1, 0)
    assert authority.user_of(mirror.client_id) == ""

    # Its successor starts afresh, with no record of what was sent.
    mirror.on_inputs_unknown(lambda first, last: heard.add(range(first, last + 1)))
    mirror.send(shop.Order())
    authority.close()
    bus.publish("game", shop.Item, authority=True, auto_commit=True)
    until(lambda: range(2, 3) in heard, bus)


def test_an_authority_admits_and_refuses(bus):
    authority = bus.publish("club", shop.Item, authority=True, auto_commit=True, admit=True)

    @authority.on_applicant
    def judge(applicant):
        if applicant.credential == "sesame":
            authority.admit(applicant.ticket)
        else:
            authority.refuse(applicant.ticket, "not invited")

    bus.subscribe("club", credential="sesame").wait_verified(PATIENCE)
    with pytest.raises(mirrorbus.DeniedError, match="not invited"):
        bus.subscribe("club").wait_verified(PATIENCE)
    assert [applicant.credential for applicant in authority.admitted] == ["sesame"]


def test_a_shared_map_is_a_mutable_mapping_that_keeps_each_kind_of_value(bus):
    writer, reader = (bus.subscribe("room", maps=True) for _ in range(2))
    ours, theirs = writer.map("m"), reader.map("m")
    assert isinstance(ours, MutableMapping)
    values = {"b": True, "i": -(2**63), "f": 1.0, "s": "é", "y": b"\0", "j": {"a": [1]}, "n": None}
    ours.update(values, gone=1, numpy=np.int32(3))
    assert ours.pop("gone") == 1
    values["numpy"] = 3
    assert ours == values
    until(lambda: theirs == values, bus)
    assert {key: type(value) for key, value in theirs.items()} == {
        key: type(value) for key, value in values.items()
    }
    assert (theirs.get("gone", 5), 5 in theirs) == (5, False)
    with pytest.raises(KeyError):
        del ours["gone"]
    for bad, error in ((2**63, ValueError), ({1, 2}, TypeError), ([float("nan")], ValueError)):
        with pytest.raises(error):
            ours["bad"] = bad
    ours.clear().wait(PATIENCE)
    until(lambda: not theirs, bus)


def test_increments_and_swaps_are_decided_by_the_authority(bus, broker):
    mirror = bus.subscribe("room", maps=True)
    shared, heard = mirror.map("m"), []
    shared.on_change(heard.append, pattern="own.*")
    assert [shared.increment("n", by).wait(PATIENCE) for by in (2, 3)] == [2, 5]
    shared.compare_and_set("owner", ABSENT, "ada").wait(PATIENCE)
    with pytest.raises(mirrorbus.Error) as raised:
        shared.compare_and_set("owner", ABSENT, "bob").wait(PATIENCE)
    assert raised.value.code is Code.ABORTED
    assert heard == [("added", "m", "owner", ABSENT, "ada", mirror.client_id)]

    # The command writes JSON with its members in another order.
    command = ["mirrorbus", "map", "set", "room", "m", "j", '{"a": 2, "b": 1}']
    subprocess.run([*command, "--broker", broker.endpoints[0]], check=True)
    until(lambda: "j" in shared, bus)
    shared.compare_and_set("j", {"b": 1, "a": 2}, ABSENT).wait(PATIENCE)
    assert "j" not in shared


def test_the_dot_of_a_pattern_matches_a_newline(bus):
    shared, heard = bus.subscribe("room", maps=True).map("m"), []
    shared.on_change(lambda change: heard.append(change.key), pattern="user/.*")
    for key in ("user/a\nb", "x\nuser/a"):
        shared.increment(key, 1).wait(PATIENCE)
    assert heard == ["user/a\nb"]


def test_a_veto_reverts_a_write(authority, client):
    @authority.add_map_veto
    def veto(change):
        if change.key == "rule":
            raise mirrorbus.DeniedError("read-only")

    heard = []
    authority.on_any_map_change(heard.append)
    authority.map("m")["rule"] = 8
    deliver(authority, client)
    write = client.map("m").put("rule", 99)
    assert client.map("m")["rule"] == 99
    client.map("m")["free"] = 1
    client.wait_settled(PATIENCE)
    assert (str(write.error), dict(client.map("m"))) == ("read-only", {"free": 1, "rule": 8})
    assert [change.key for change in heard] == ["free"]


def test_a_lazy_value_is_fetched_when_it_is_read(bus):
    bus.subscribe("room", maps=True).map("files", lazy=True).put("big", b"x" * 9999).wait(PATIENCE)
    reader = bus.subscribe("room", maps=True)
    reader.wait_verified(PATIENCE)
    files = reader.map("files")
    assert (list(files), files.peek("big")) == (["big"], ABSENT)
    assert files["big"] == b"x" * 9999
