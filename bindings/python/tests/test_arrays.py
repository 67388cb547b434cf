"""NumPy in bulk."""

import re
import subprocess
import sys

import numpy as np
import pytest
from support import PATIENCE, ROOT, deliver, zoo

import mirrorbus


@pytest.fixture
def publisher(bus):
    publisher = bus.publish("zoo", zoo.Animal)
    for name in "abcd":
        publisher.collection(zoo.Animal).put({"name": name})
    del publisher.collection(zoo.Animal)["b"]
    return publisher


@pytest.mark.parametrize(
    ("field", "values", "last"),
    [
        ("awake", np.array([True, False, False]), False),
        ("mood", np.array([1, 0, -1], np.int8), zoo.Mood.Sad),
        ("u16", np.array([0, 1, 65535], np.uint16), 65535),
        ("f32", np.array([1, 2, -0.5], np.float32), -0.5),
        ("u64", np.array([0, 1, 2**64 - 2], np.uint64), 2**64 - 2),
        ("pos", np.arange(9, dtype=np.float32).reshape(3, 3), zoo.Vec3(6, 7, 8)),
        ("rough", np.array([0.25, 1, -1000], np.float32), -1000),
        ("rough_pos", np.arange(9, dtype=np.float32).reshape(3, 3), zoo.Vec3(6, 7, 8)),
        ("title", np.array(["x", None, ""], object), ""),
        ("maybe_int", np.array([1, 0, None], object), None),
    ],
)
def test_a_field_written_from_an_array_reads_back_on_a_mirror(bus, publisher, field, values, last):
    mirror = bus.subscribe("zoo", zoo.Animal)
    deliver(publisher, mirror)
    publisher.collection(zoo.Animal).write(field, values)
    deliver(publisher, mirror)
    animals = mirror.collection("Animal")
    np.testing.assert_array_equal(animals.read(field), values, strict=True)
    assert getattr(animals["d"], field) == last
    assert animals.read("name").tolist() == list(animals) == ["a", "c", "d"]
    assert mirror.stats.divergences == 0


def test_entities_come_and_go_in_bulk(publisher):
    animals = publisher.collection(zoo.Animal)
    ids = animals.put_all(({"name": name, "i16": 5} for name in "xya"), cell=3)
    assert animals.read("name", ids).tolist() == ["x", "y", "a"]
    assert (animals["a"].i16, animals["y"].in_cell, len(animals)) == (5, 3, 5)
    animals.remove_all(ids[[0, 0]])
    with pytest.raises(mirrorbus.NotFoundError):
        animals.remove_all(ids[::-1])
    assert sorted(animals) == ["a", "c", "d", "y"]
    with pytest.raises(TypeError, match="wings"):
        animals.put_all([{"name": "z"}, {"wings": 2}])
    assert "z" in animals
    assert animals.put_all([]).size == 0
    animals.clear()
    assert not animals


def test_a_struct_of_unlike_members_is_a_structured_array(publisher):
    animals = publisher.collection(zoo.Animal)
    grids = animals.read("grid")
    grids["inner"]["wide"] = [1, 2, 3]
    grids["corners"][:, 1, 2] = 9
    animals.write("grid", grids)
    assert animals["c"].grid == zoo.Grid(
        corners=(zoo.Vec3(), zoo.Vec3(z=9)), inner=zoo.Padded(wide=2)
    )


def test_chosen_entities_several_fields_and_other_layouts(publisher):
    animals = publisher.collection(zoo.Animal)
    ids = animals.ids()[::-2]
    animals.write(("f32", "rough"), np.array([[1.0, 2], [3, 4]]).T, ids)
    assert animals.read(["rough", "f32"]).tolist() == [[4, 2], [0, np.float32(0.1)], [3, 1]]
    animals.write("pos", (1, 2, 3))
    animals.write("i16", 7, ids[:1])
    animals.write("u64", [1, 2**64 - 1], ids.tolist())
    animals.write("i16", [], [])
    assert (animals["c"].pos, animals["a"].u64) == (zoo.Vec3(1, 2, 3), 2**64 - 1)
    assert animals.read("i16").tolist() == [0, 0, 7]


@pytest.mark.parametrize(
    ("field", "values", "error", "message"),
    [
        ("u8", [1, 2, 256], ValueError, "0 to 255"),
        ("u8", np.array([1, 2, -1]), ValueError, "0 to 255"),
        ("i32", [1, 2, 2.5], TypeError, "int32"),
        ("f32", ["1", "2", "3"], TypeError, "float32"),
        ("rough", [1, 2, 1001], ValueError, "rough: 1001 is out of range"),
        (("f32", "rough"), [[1, 2], [3, 4], [5, np.nan]], ValueError, "rough: nan"),
        ("rough_pos", [[1, 2, 3]] * 2 + [[0, 0, -2000]], ValueError, "rough_pos: -2000"),
        ("f32", [1, 2], ValueError, "shape (3,)"),
        ("title", ["a", "b", 3], TypeError, "title"),
        ("name", ["a", "c", "x"], ValueError, "key"),
        (("f32", "f64"), 0, ValueError, "one type"),
        ("wings", 0, ValueError, "no field 'wings'"),
    ],
)
def test_a_bad_array_writes_nothing(publisher, field, values, error, message):
    animals = publisher.collection(zoo.Animal)
    with pytest.raises(error, match=re.escape(message)):
        animals.write(field, values)
    assert [each.to_value() for each in animals.values()] == [zoo.Animal(name=n) for n in "acd"]


def test_the_id_of_a_removed_entity_writes_nothing(publisher):
    animals = publisher.collection(zoo.Animal)
    ids = animals.ids()
    del animals["d"]
    for bad in (ids, [ids[0], 2**64 - 1]):
        with pytest.raises(mirrorbus.NotFoundError):
            animals.write("i32", 5, bad)
        with pytest.raises(mirrorbus.NotFoundError):
            animals.read("i32", bad)
    assert animals["a"].i32 == -(2**31)


def test_what_is_not_an_exact_id_is_refused(publisher):
    animals = publisher.collection(zoo.Animal)
    ids = animals.ids()
    floats = np.concatenate([ids[1:], np.array([], np.int64)])
    masked = np.ma.array(ids, mask=[True, False, False])
    inexact = (floats, list(floats), floats.astype(object), ids > 0, [True], ids.astype(str))
    for bad in (*inexact, masked, ids.tobytes(), floats[0]):
        for use in (animals.remove_all, lambda chosen: animals.write("i16", 1, chosen)):
            with pytest.raises(TypeError, match="integer"):
                use(bad)
    for use in (animals.remove, animals.find, lambda one: animals.replace(one, {"name": "a"})):
        with pytest.raises(TypeError, match="integer"):
            use(floats[0])
    for negative in ([-1], np.array([-1])):
        with pytest.raises(mirrorbus.InvalidError, match="not -1"):
            animals.remove_all(negative)
    assert animals.read("i16").tolist() == [0, 0, 0]
    animals.remove_all([ids[1], int(ids[2])])
    animals.remove_all(np.array([]))
    assert list(animals) == ["a"]


def test_the_benchmark_runs_and_ends_with_equal_entities():
    command = [
        sys.executable,
        ROOT / "bindings/python/bench/swarm.py",
        "--rounds=1",
        "--seconds=.1",
    ]
    run = subprocess.run(command, check=True, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert re.fullmatch(r"Python [1-9]\d* ticks/s\n", run.stdout)
