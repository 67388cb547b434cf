"""Publishing, subscribing, callbacks, views and the lives of handles."""

import gc
import weakref

import pytest
from support import PATIENCE, deliver, shop, until

import mirrorbus
from mirrorbus import Bus, ChangeKind, MirrorState


@pytest.fixture
def pair(bus):
    return bus.publish("shop", shop.Item, shop.Spark), bus.subscribe("shop", shop.Item, shop.Spark)


def test_a_collection_is_a_mapping_by_key_or_else_by_id(pair):
    publisher, mirror = pair
    nail = publisher.collection(shop.Item).put(shop.Item(name="nail", count=5), cell=7)
    spark = publisher.collection(shop.Spark).put({"heat": 2})
    publisher.collection(shop.Spark).replace(spark.entity_id, {"heat": 3})
    deliver(publisher, mirror)
    items, sparks = mirror.collection(shop.Item), mirror.collection(shop.Spark)
    assert {name: item.count for name, item in items.items()} == {"nail": 5}
    assert (items["nail"].entity_id, items["nail"].in_cell) == (nail.entity_id, 7)
    assert items.find(nail.entity_id) == items["nail"]
    assert [key in items for key in ("nail", "bolt", 5, None)] == [True, False, False, False]
    assert {key: each.heat for key, each in sparks.items()} == {spark.entity_id: 3}
    assert [key in sparks for key in ("nail", -1, 2**64)] == [False] * 3
    assert mirror.last_commit == publisher.last_commit
    with pytest.raises(AttributeError, match="read-only"):
        items["nail"].count = 1
    with pytest.raises(KeyError, match=r"shop\.Order"):
        mirror.collection(shop.Order)


def test_an_entity_kept_after_its_removal_raises_though_its_slot_and_key_are_reused(pair):
    publisher, mirror = pair
    items = publisher.collection(shop.Item)
    written = items.put({"name": "nail"})
    deliver(publisher, mirror)
    read = mirror.collection(shop.Item)["nail"]
    del items["nail"]
    deliver(publisher, mirror)
    items.put({"name": "nail"})
    deliver(publisher, mirror)
    for entity in (written, read):
        assert not entity
        assert "removed" in repr(entity)
        with pytest.raises(mirrorbus.NotFoundError, match="removed"):
            entity.count  # noqa: B018
    with pytest.raises(mirrorbus.NotFoundError):
        written.count = 9
    publisher.commit()
    assert items["nail"].count == 1


def test_an_entity_removed_while_its_value_is_converted_raises(pair):
    items = pair[0].collection(shop.Item)

    class Treacherous:
        def __index__(self):
            items.clear()
            return 1

    with pytest.raises(mirrorbus.NotFoundError):
        items.put({"name": "nail"}).count = Treacherous()


def test_everything_raises_once_the_bus_is_closed(bus, pair):
    publisher, mirror = pair
    entity = publisher.collection(shop.Item).put({"name": "nail"})
    items = mirror.collection(shop.Item)
    bus.close()
    bus.close()
    uses = [publisher.commit, entity.to_value, items.ids, bus.poll, mirror.wait_verified]
    for use in [*uses, lambda: len(items), lambda: bus.subscribe("x"), mirror.changes]:
        with pytest.raises(mirrorbus.ClosedError):
            use()


def test_changes_carry_old_and_new_values_and_can_be_kept(pair):
    publisher, mirror = pair
    changes, commits = [], []
    mirror.collection(shop.Item).on_change(changes.append)
    mirror.on_commit(lambda commit, verified: commits.append((commit.number, verified)))
    items = publisher.collection(shop.Item)
    publisher.collection(shop.Spark).put({})
    nail = items.put({"name": "nail"})
    deliver(publisher, mirror)
    nail.count = 0
    deliver(publisher, mirror)
    nail.count = 3
    publisher.abandon()
    items.remove(nail.entity_id)
    deliver(publisher, mirror)
    one, none = shop.Item(name="nail"), shop.Item(name="nail", count=0)
    assert [(change.kind, change.before, change.entity) for change in changes] == [
        (ChangeKind.ADDED, None, one),
        (ChangeKind.UPDATED, one, none),
        (ChangeKind.REMOVED, none, none),
    ]
    assert changes[1].changed == {"count"}
    assert commits == [(1, True), (2, True), (3, True)]


def test_a_callbacks_exception_leaves_through_poll_after_the_others_ran(bus, pair):
    publisher, mirror = pair
    heard = []
    mirror.on_change(lambda change: bus.poll())
    mirror.on_change(heard.append)
    for name in "ab":
        publisher.collection(shop.Item).put({"name": name})
    with pytest.raises(mirrorbus.Error, match="inside a callback"):
        deliver(publisher, mirror)
    assert len(heard) == 2
    mirror.wait_verified(PATIENCE)


def test_a_callback_may_close_the_whole_bus(bus, pair):
    publisher, mirror = pair
    heard = []
    mirror.on_change(lambda change: (heard.append(change), bus.close()))
    for name in "ab":
        publisher.collection(shop.Item).put({"name": name})
    with pytest.raises(mirrorbus.ClosedError):
        deliver(publisher, mirror)
    assert len(heard) == 1


def test_a_forgotten_bus_is_collected_though_its_callbacks_refer_to_it(broker):
    def open_one():
        bus = Bus.via_broker(broker.endpoints)
        mirror = bus.subscribe("shop")
        mirror.on_state(lambda state: (bus, mirror))
        return weakref.ref(mirror)

    reference = open_one()
    gc.collect()
    assert reference() is None


def test_a_mirror_with_no_schema_follows_a_change_of_type(bus, tmp_path):
    mirror = bus.subscribe("shop")
    heard = []
    mirror.on_change(lambda change: heard.append((change.kind, vars(change.entity))))
    kept = []
    for fields in ("a:int (key);", "a:int (key); b:string;"):
        (tmp_path / "t.fbs").write_text(f"table T {{ {fields} }} root_type T;")
        table = mirrorbus.load_schema(tmp_path / "t.fbs").T
        with bus.publish("shop", table, if_taken="replace", authority=True) as publisher:
            publisher.collection(table).put({"a": 1})
            publisher.commit()
            until(lambda: len(heard) > 2 * len(kept), bus)
            kept.append(mirror.collection("T")[1])
    assert heard == [("added", {"a": 1}), ("removed", {"a": 1}), ("added", {"a": 1, "b": None})]
    assert [bool(entity) for entity in kept] == [False, True]
    assert list(mirror.collections) == ["T"]


def test_the_direct_wiring_works_and_says_what_needs_a_broker():
    with Bus.bind("tcp://127.0.0.1:*") as server:
        publisher = server.publish("shop", shop.Item)
        publisher.collection(shop.Item).put({"name": "nail"})
        publisher.commit(tick=9)
        with Bus.connect(server.endpoint) as client:
            mirror = client.subscribe("shop")
            until(lambda: mirror.state is MirrorState.VERIFIED, server, client)
            assert (list(mirror.collection("Item")), mirror.last_commit.tick) == (["nail"], 9)
            reports = []
            mirror.on_repair(reports.append)
            mirror.request_baseline()
            until(lambda: reports, server, client)
            assert (reports, mirror.stats.baselines) == ([("baseline", [], [], [])], 2)
            with pytest.raises(mirrorbus.Error, match="needs a broker"):
                mirror.set_view([1])


def test_a_view_follows_a_moving_position(bus):
    grid = mirrorbus.Grid(10)
    view = mirrorbus.GridView(grid, distance=1, margin=5)
    assert view.move_to((5, 5))
    publisher = bus.publish("shop", shop.Item)
    mirror = bus.subscribe("shop", shop.Item, view=view.cells)
    items, changes = mirror.collection(shop.Item), []
    items.on_change(changes.append)
    for name, x in (("near", 5), ("far", 25)):
        publisher.collection(shop.Item).put({"name": name}, grid.cell_at((x, 5)))
    deliver(publisher, mirror)
    assert list(items) == ["near"]
    assert view.move_to((12, 5))
    assert [grid.coordinates_of(cell) for cell in view.cells] == [(0, 0), (1, 0)]
    view.move_to((25, 5))
    mirror.set_view(view.cells)
    until(lambda: mirror.has_cell(grid.cell_of((2, 0))), bus)
    assert list(items) == ["far"]
    assert [change.entity.name for change in changes if change.left_view] == ["near"]
    mirror.view_all()
    until(lambda: len(items) == 2, bus)


def test_a_removal_has_its_cause_or_says_that_it_is_unknown(bus):
    publisher = bus.publish("shop", shop.Item)
    mirror = bus.subscribe("shop", shop.Item, view=[1])
    items, changes = publisher.collection(shop.Item), []
    mirror.collection(shop.Item).on_change(changes.append)
    ids = {name: items.put({"name": name}, 1).entity_id for name in ("moved", "killed", "missed")}
    deliver(publisher, mirror)
    assert {change.cause for change in changes} == {None}
    items.put({"name": "moved"}, 2)
    items.remove(ids["killed"])
    deliver(publisher, mirror)
    successor = bus.publish("shop", shop.Item, if_taken="replace")
    successor.commit()
    until(lambda: len(changes) == 6, bus)
    assert {change.entity.name: (change.cause, change.left_view) for change in changes[3:]} == {
        "moved": (mirrorbus.RemovalCause.LEFT_VIEW, True),
        "killed": (mirrorbus.RemovalCause.DESTROYED, False),
        "missed": (mirrorbus.RemovalCause.UNKNOWN, False),
    }


def test_a_grid_of_cubes_has_cells_of_its_own():
    cubes = mirrorbus.Grid(10, dimensions=3)
    cell = cubes.cell_at((-1, 0, 25))
    assert cubes.coordinates_of(cell) == (-1, 0, 2)
    assert mirrorbus.Grid(10).coordinates_of(cell) is None
    with pytest.raises(ValueError, match="3 dimensions"):
        cubes.cell_at((0, 0))


def test_a_publisher_of_a_served_topic_stands_by_and_reports_its_states(bus):
    holder = bus.publish("doc/1", shop.Item)
    holder.wait_live(PATIENCE)
    with bus.serve("doc/"):
        with pytest.raises(mirrorbus.Error, match="already has a publisher"):
            bus.publish("doc/1", shop.Item, if_taken="fail").wait_live(PATIENCE)
        standby, states = bus.publish("doc/1", shop.Item), []
        standby.on_state(states.append)
        until(lambda: states, bus)
        holder.close()
        until(lambda: len(states) == 2, bus)
        assert states == [mirrorbus.PublisherState.STANDBY, mirrorbus.PublisherState.LIVE]


def test_topics_are_listed_served_on_demand_and_removed(bus):
    service, directory = bus.serve("doc/"), bus.watch("doc/")
    publishers, gone = {}, []

    @service.on_demand
    def demand(topic, wanted):
        if wanted:
            publishers[topic] = bus.publish(topic, shop.Item)
            publishers[topic].commit()

    directory.on_change(lambda topic, is_gone: is_gone and gone.append(topic.name))
    service.wait_live(PATIENCE)
    bus.subscribe("doc/1").wait_verified(PATIENCE)
    until(lambda: [topic.types for topic in directory.topics] == [["shop.Item"]], bus)
    assert directory.unreachable_brokers == 0
    with pytest.raises(mirrorbus.Error, match="publisher"):
        bus.remove_topic("doc/1")
    publishers["doc/1"].close()
    bus.remove_topic("doc/1")
    until(lambda: gone == ["doc/1"], bus)


def test_failures_are_exceptions_that_name_the_cause(bus, broker):
    bus.publish("shop", shop.Item).wait_live(PATIENCE)
    with Bus.via_broker(broker.endpoints) as other:
        second = other.publish("shop", shop.Item)
        with pytest.raises(mirrorbus.Error, match="shop") as raised:
            second.wait_live(PATIENCE)
        assert raised.value.code is second.error.code is mirrorbus.Code.ALREADY_EXISTS
    with pytest.raises(TimeoutError, match=r"nothing.* is still"):
        bus.subscribe("nothing").wait_verified(0.01)
    with pytest.raises(ValueError, match="nonsense"):
        Bus.via_broker("nonsense")
    with pytest.raises(TypeError, match="durabel"):
        bus.publish("a", shop.Item, durabel=True)
    with pytest.raises(TypeError, match="grace"):
        bus.publish("a", shop.Item, grace="long")
    with pytest.raises(TypeError, match="no entity type"):
        bus.publish("a", shop.Vec3)


def test_a_durable_topic_outlasts_its_broker_and_its_publisher(tmp_path):
    for count in (1, 2):
        with (
            mirrorbus.Broker("inproc://durable", data=tmp_path),
            Bus.via_broker("inproc://durable") as bus,
        ):
            publisher = bus.publish("shop", shop.Item, durable=True)
            publisher.wait_live(PATIENCE)
            items = publisher.collection(shop.Item)
            items.put({"name": f"run {count}"})
            assert len(items) == count
            publisher.commit()
            publisher.wait_acked(PATIENCE)


def test_keys_rights_and_limits_are_enforced_and_users_reloaded():
    server, ada, stranger = (mirrorbus.KeyPair.generate() for _ in range(3))
    assert server.secret not in repr(server)
    user = mirrorbus.User("ada", [ada.public], publish="shop/*", subscribe=["shop/*"])
    with mirrorbus.Broker(
        "tcp://127.0.0.1:*", secret_key=server.secret, users=[user], limits={"topic_entities": 1}
    ) as broker:

        def connect(keys):
            return Bus.via_broker(
                broker.endpoints, secret_key=keys.secret, server_key=server.public
            )

        with connect(stranger) as bus, pytest.raises(PermissionError):
            bus.subscribe("shop/1").wait_verified(PATIENCE)
        with connect(ada) as bus:
            with pytest.raises(mirrorbus.DeniedError):
                bus.publish("bank", shop.Item).wait_live(PATIENCE)
            publisher, mirror = bus.publish("shop/1", shop.Spark), bus.subscribe("shop/1")
            deliver(publisher, mirror)
            for _ in range(2):
                publisher.collection(shop.Spark).put({})
            publisher.commit()
            with pytest.raises(mirrorbus.Error, match="topic_entities"):
                publisher.wait_acked(PATIENCE)
            broker.reload([mirrorbus.User("ada", [ada.public])])
            until(lambda: mirror.state is MirrorState.FAILED, bus)
            assert isinstance(mirror.error, mirrorbus.DeniedError)


def test_a_relay_with_a_key_of_its_own_carries_a_topic():
    root, edge, ada = (mirrorbus.KeyPair.generate() for _ in range(3))
    user = mirrorbus.User("ada", [ada.public], publish="*", subscribe="*")
    users = [user, mirrorbus.User("edge", [edge.public], relay="*")]
    with (
        mirrorbus.Broker("tcp://127.0.0.1:*", secret_key=root.secret, users=users) as upstream,
        mirrorbus.Broker(
            "tcp://127.0.0.1:*",
            secret_key=edge.secret,
            users=[user],
            upstream=upstream.endpoints[0],
            upstream_key=root.public,
        ) as relay,
        Bus.via_broker(relay.endpoints, secret_key=ada.secret, server_key=edge.public) as bus,
    ):
        publisher, mirror = bus.publish("shop/1", shop.Spark), bus.subscribe("shop/1")
        publisher.collection(shop.Spark).put({})
        deliver(publisher, mirror)
        assert len(mirror.collection(shop.Spark)) == 1


def test_a_cluster_s_options_reach_the_broker():
    with pytest.raises(mirrorbus.Error, match="takeover"):
        mirrorbus.Broker("tcp://127.0.0.1:*", cluster="postgresql://127.0.0.1:1/db", takeover=0.1)
