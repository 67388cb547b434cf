"""Overwriting a whole collection."""

import numpy as np
import pytest
from support import SCHEMAS, deliver, shop

import mirrorbus

hunt = mirrorbus.load_schema(SCHEMAS / "hunt.fbs")


@pytest.fixture
def publisher(bus):
    return bus.publish("world", shop.Item, shop.Spark, hunt.Deer)


def test_what_was_not_put_is_removed(bus, publisher):
    items = publisher.collection(shop.Item)
    mirror = bus.subscribe("world", shop.Item)
    first = items.replace_all(({"name": name} for name in "abc"), cell=4)
    second = items.replace_all([shop.Item(name="c", count=5), {"name": "d"}])
    deliver(publisher, mirror)
    seen = mirror.collection(shop.Item)
    assert {name: (item.count, item.in_cell) for name, item in seen.items()} == {
        "c": (5, 4),
        "d": (1, 0),
    }
    assert second[0] == first[2]
    items.replace_all([])
    assert len(items) == 0
    publisher.abandon()
    assert sorted(items) == ["c", "d"]


def test_an_error_removes_nothing(publisher):
    items = publisher.collection(shop.Item)
    items.replace_all([{"name": "a"}, {"name": "b"}])
    with pytest.raises(TypeError, match="wings"):
        items.replace_all([{"name": "a", "count": 2}, {"name": "z", "wings": 2}])
    with pytest.raises(mirrorbus.InvalidError, match="one cell or 1, not 2"):
        items.replace_all([{"name": "a"}], cell=[1, 2])
    with pytest.raises(mirrorbus.InvalidError, match="private"):
        items.replace_all([{"name": "b"}], cell=mirrorbus.private_cell(1))
    with pytest.raises(TypeError, match="replace_columns"):
        items.replace_all({"name": ["a"]})
    with pytest.raises(mirrorbus.InvalidError, match="needs the key"):
        items.replace_columns({"count": [1]})
    with pytest.raises(mirrorbus.InvalidError, match="shape"):
        items.replace_columns({"name": ["x"], "count": [1, 2]})
    assert {name: item.count for name, item in items.items()} == {"a": 2, "b": 1}


def test_entities_with_no_key_match_by_place(publisher):
    sparks = publisher.collection(shop.Spark)
    first = sparks.replace_all([{"heat": 1}, {"heat": 2}, {"heat": 3}])
    assert sparks.replace_all([{"heat": 4}]).tolist() == first[:1].tolist()
    ids = sparks.replace_columns({"heat": [5, 6, 7, 8]})
    assert (ids[0], sparks.read("heat").tolist()) == (first[0], [5, 6, 7, 8])


def test_columns_match_by_key(bus, publisher):
    deer = publisher.collection(hunt.Deer)
    items = publisher.collection(shop.Item)
    first = deer.replace_columns({"tag": np.arange(4), "speed": 2})
    second = deer.replace_columns({"tag": [3, 9, 0], "speed": [1, 1.5, 3]}, cell=[5, 6, 7])
    assert second[[0, 2]].tolist() == first[[3, 0]].tolist()
    items.put({"name": "a", "count": 8})
    items.replace_columns({"name": ["b", "a"], "pos": np.arange(6).reshape(2, 3)})
    mirror = bus.subscribe("world", hunt.Deer, shop.Item)
    deliver(publisher, mirror)
    assert {tag: (d.speed, d.in_cell) for tag, d in mirror.collection(hunt.Deer).items()} == {
        3: (1, 5),
        9: (1.5, 6),
        0: (3, 7),
    }
    assert {name: (i.count, i.pos.z) for name, i in mirror.collection(shop.Item).items()} == {
        "a": (8, 5),
        "b": (1, 2),
    }
    items.replace_columns({"name": [], "pos": []})
    assert len(items) == 0
