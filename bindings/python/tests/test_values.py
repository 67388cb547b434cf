"""Schemas, generated modules, and every kind of field."""

import dataclasses
import importlib
import json
import math
import re
import subprocess
import sys

import numpy as np
import pytest
from support import PATIENCE, SCHEMAS, SHOP, deliver, shop, zoo

import mirrorbus
from mirrorbus import Variant
from mirrorbus._entities.schema import is_absent


def generate(schema, folder):
    subprocess.run(["mirrorbus", "gen", schema, "--lang", "python", "--out", folder], check=True)


@pytest.fixture
def generated(tmp_path, monkeypatch):
    def generated(schema, module):
        generate(schema, tmp_path)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, module, raising=False)
        return importlib.import_module(module)

    return generated


def full_animal(z):
    item = z.Item(label="ax", count=0, weight=0.0)
    pad = z.Padded(True, -2.5, z.Mood.Sad)
    return z.Animal(
        name="gnu \N{WATER BUFFALO}",
        awake=False,
        i8=127,
        u8=0,
        i16=-32768,
        u32=2**32 - 1,
        i64=2**63 - 1,
        u64=2**63,
        f32=0.5,
        f64=math.inf,
        mood=z.Mood.Sad,
        powers=z.Powers.Fly | z.Powers.Dig,
        maybe_int=0,
        maybe_bool=False,
        maybe_mood=z.Mood.Calm,
        pos=z.Vec3(1.0, 2.0, 3.0),
        grid=z.Grid((1, -2, 3), (z.Vec3(1.0), z.Vec3(2.0)), pad, (z.Mood.Glad, z.Mood.Sad)),
        title="",
        bytes=b"\0\xff",
        flags=[True, False],
        reals=[],
        moods=[z.Mood.Glad],
        pads=[pad],
        words=["", "b"],
        item=item,
        items=[z.Item(), item],
        gift=Variant("Spare", item),
        gifts=[Variant("Note", "hi"), Variant("Spot", z.Vec3(4.0))],
        mate=z.Animal(name="mate", young=[z.Animal(name="calf")]),
        keepers=[z.Keeper(badge="k")],
        rough=12.25,
        rough_pos=z.Vec3(-1000.0, 0.25, 1000.0),
        rough_maybe=2.5,
        rough_mixed=z.Mixed(0.5, (-1.0, 0.25)),
        rough_path=[z.Vec3(0.5, -10.0, 10.0)],
    )


@pytest.mark.parametrize("source", ["loaded", "generated"])
def test_every_kind_of_field_reaches_typed_and_untyped_mirrors(bus, generated, source):
    z = zoo if source == "loaded" else generated(SCHEMAS / "zoo.fbs", "zoo_mirrorbus")
    publisher = bus.publish("zoo", z.Animal)
    typed, untyped = bus.subscribe("zoo", z.Animal), bus.subscribe("zoo")
    full, bare = full_animal(z), z.Animal(name="bare")
    publisher.collection(z.Animal).put(full)
    publisher.collection(z.Animal).put({"name": "bare"})
    deliver(publisher, typed)
    untyped.wait_verified(PATIENCE)
    for value in (full, bare):
        assert typed.collection(z.Animal)[value.name].to_value() == value
        assert repr(untyped.collection("Animal")[value.name].to_value()) == repr(value)

    # Field by field, each becomes the other.
    for target, value in ((full.name, bare), ("bare", full)):
        entity = publisher.collection("zoo.Animal")[target]
        for field in dataclasses.fields(value)[1:]:
            setattr(entity, field.name, getattr(value, field.name))
        deliver(publisher, typed)
        seen = typed.collection(z.Animal)[target].to_value()
        assert seen == dataclasses.replace(value, name=target)


def test_the_command_reads_what_python_wrote(bus, broker):
    publisher = bus.publish("zoo", zoo.Animal)
    publisher.collection(zoo.Animal).put(full_animal(zoo))
    publisher.commit()
    publisher.wait_acked(PATIENCE)
    command = ["mirrorbus", "dump", "zoo", "--broker", broker.endpoints[0]]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    animal = json.loads(text.splitlines()[0])["put"]
    assert animal["u64"] == 2**63
    assert animal["grid"]["inner"] == {"flag": True, "wide": -2.5, "mood": "Sad"}
    assert (animal["gift_type"], animal["gift"]["label"]) == ("Spare", "ax")
    assert animal["mate"]["young"][0]["name"] == "calf"
    assert animal["rough_path"] == [{"x": 0.5, "y": -10, "z": 10}]


@pytest.mark.parametrize("source", ["loaded", "generated"])
def test_an_absent_struct_reads_as_zeros_and_stays_absent(bus, broker, generated, source):
    path = SCHEMAS / "atlas.fbs"
    a = mirrorbus.load_schema(path) if source == "loaded" else generated(path, "atlas_mirrorbus")
    publisher = bus.publish("atlas", a.Sheet)
    sheets = publisher.collection(a.Sheet)

    def present():
        publisher.commit()
        publisher.wait_acked(PATIENCE)
        command = ["mirrorbus", "dump", "atlas", "--broker", broker.endpoints[0]]
        text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        put = json.loads(text.splitlines()[0])["put"]
        return {"origin", "scale", "centre"} & {*put, *put["capital"]}

    sheet = sheets.put(a.Sheet(name="a", corner=a.Point(), capital=a.Town(name="c")))
    assert (sheet.origin, is_absent(sheet.origin), present()) == (a.Point(), True, set())
    sheets.put(dataclasses.replace(sheet.to_value(), light=9))
    assert (sheet.light, present()) == (1, set())
    sheet.origin = a.Point()
    sheet.capital = {"name": "c", "centre": (0, 0)}
    assert (is_absent(sheet.origin), present()) == (False, {"origin", "centre"})
    sheet.origin = None
    sheet.capital = {"name": "c"}
    assert present() == set()
    sheets.write("origin", (0, 0))
    assert present() == {"origin"}


@pytest.fixture
def animal(bus):
    return bus.publish("zoo", zoo.Animal).collection(zoo.Animal).put({"name": "a"})


@pytest.mark.parametrize(
    ("field", "given", "read"),
    [
        ("pos", (1, 2, 3), zoo.Vec3(1, 2, 3)),
        ("pos", np.array([1, 2, 3]), zoo.Vec3(1, 2, 3)),
        ("pos", {"y": 2}, zoo.Vec3(0, 2, 0)),
        ("item", {"label": "ax"}, zoo.Item(label="ax", count=7)),
        ("mood", "Sad", -1),
        ("mood", 99, 99),
        ("awake", np.False_, False),
        ("i16", np.int64(-3), -3),
        ("reals", np.arange(4.0)[::2], [0, 2]),
        ("reals", np.arange(2, dtype=np.int64), [0, 1]),
        ("reals", np.arange(2, dtype=">f8"), [0, 1]),
        ("bytes", [1, 2], b"\1\2"),
        ("title", "caf\udce9", "caf\udce9"),
        ("gifts", [None, ("Note", "")], [None, ("Note", "")]),
        ("rough", 999.99, 1000),
    ],
)
def test_a_field_takes_plain_python_values(animal, field, given, read):
    setattr(animal, field, given)
    assert getattr(animal, field) == read


@pytest.mark.parametrize(
    ("field", "given", "error", "message"),
    [
        ("u8", 256, ValueError, "zoo.Animal.u8 is of type ubyte, and cannot take 256"),
        ("u64", -1, ValueError, "u64"),
        ("i64", 2**63, ValueError, "i64"),
        ("i32", 1.5, TypeError, "i32"),
        ("i32", None, TypeError, "i32"),
        ("f32", "1", TypeError, "f32"),
        ("rough", 5000, ValueError, "zoo.Animal.rough: 5000 is out of range (-1000 to 1000)"),
        ("rough_pos", (0, math.nan, 0), ValueError, "rough_pos: nan"),
        ("rough_path", [(0, 0, 11)], ValueError, "rough_path: 11"),
        ("keepers", [{"badge": "k", "height": 3}], ValueError, "zoo.Keeper.height: 3"),
        ("awake", 2, TypeError, "awake"),
        ("title", b"x", TypeError, "title"),
        ("words", "abc", TypeError, "words"),
        ("mood", "Angry", ValueError, "Angry"),
        ("pos", (1, 2), ValueError, "needs 3 values"),
        ("item", {"lable": "x"}, TypeError, "no field 'lable'"),
        ("item", 5, TypeError, "parts.Item or a dict"),
        ("items", [None], TypeError, "items"),
        ("keepers", [{}], ValueError, "badge is required"),
        ("gift", ("Bomb", 1), ValueError, "no member 'Bomb'"),
        ("name", "b", ValueError, "key"),
        ("in_cell", 2**62, ValueError, "reserved"),
        ("no_such_field", 1, AttributeError, "no_such_field"),
    ],
)
def test_a_bad_value_raises_at_once_and_changes_nothing(animal, field, given, error, message):
    before = animal.to_value()
    with pytest.raises(error, match=re.escape(message)):
        setattr(animal, field, given)
    assert animal.to_value() == before


def test_a_value_that_holds_itself_is_refused(animal):
    mate = {"name": "m"}
    mate["mate"] = mate
    with pytest.raises(mirrorbus.InvalidError, match="64 tables deep"):
        animal.mate = mate


def test_changing_a_copy_is_not_lost_silently(animal):
    animal.reals = [1, 2, 3]
    with pytest.raises(TypeError, match="copy"):
        animal.reals.append(4)
    with pytest.raises(AttributeError):
        animal.pos.x = 1
    animal.set_range("reals", 1, [7, 8])
    with pytest.raises(mirrorbus.InvalidError, match="past the end"):
        animal.set_range("reals", 2, [0, 0])
    assert animal.reals == [1, 7, 8]


AWKWARD = """
namespace a; struct None { x:int; } enum Empty:int { name, value, class = 5 }
namespace b;
struct None { from:a.None; }
/// Quotes \"\"\" and a backslash \\
table Odd {
  _key:int (key); lambda:int = 3; entity_id:int = 4; int:int; str:string = "\\"é\\n"; self:None;
  n:a.None; Odd_:None; e:a.Empty = class; list:[int] = []; bytes:[ubyte]; more:[ubyte] = [];
}
root_type Odd;
"""


def test_awkward_names_are_spelled_alike_when_loaded_and_generated(bus, tmp_path, generated):
    path = tmp_path / "odd-one.fbs"
    path.write_bytes(b"\xef\xbb\xbf" + AWKWARD.replace("\n", "\r\n").encode())
    for odd in (mirrorbus.load_schema(path).Odd, generated(path, "odd_one_mirrorbus").Odd):
        with bus.publish(f"odd/{id(odd)}", odd) as publisher:
            entity = publisher.collection(odd).put({})
            assert entity.to_value() == odd()
            assert (entity.x_key, entity.lambda_, entity.entity_id_) == (0, 3, 4)
            assert (entity.str, entity.e.name, entity.list) == ('"é\n', "class_", [])


def test_a_bad_schema_names_its_file_and_line(tmp_path):
    path = tmp_path / "bad.fbs"
    path.write_text("table A {\n  x:nonsense;\n}\nroot_type A;")
    with pytest.raises(mirrorbus.InvalidError, match=r"bad\.fbs.*nonsense"):
        mirrorbus.load_schema(path)
    with pytest.raises(mirrorbus.Error, match=r"missing\.fbs"):
        mirrorbus.load_schema(tmp_path / "missing.fbs")
    with pytest.raises(AttributeError, match=r"shop\.Item"):
        shop.Itme  # noqa: B018


TYPED_USE = """
import mirrorbus
import names_mirrorbus, zoo_mirrorbus
from hunt_mirrorbus import Deer, Wolf
from shop_mirrorbus import Item, Order

def take(tx: mirrorbus.Transaction, order: Order) -> int:
    item = tx.get(Item, order.name)
    return item.count if item else 0

bus = mirrorbus.Bus.via_broker()
items = bus.publish("shop", Item, authority=True).collection(Item)
items.put(Item(name="nail")).count += 1
mirror = bus.subscribe("shop", Item, join=True)
mirror.add_mutator("take", Order, take)
mirror.collection(Item).on_change(lambda change: change.entity.pos.x + 1)
items["nail"].count = "many"  # wrong
items.put(Order())  # wrong
items.put(Item(count=1))  # wrong
mirror.add_mutator("take", Item, take)  # wrong
mirror.collection(Item).on_change(lambda change: change.entity.colour)  # wrong
bus.subscribe("shop", jion=True)  # wrong

forest = bus.publish("forest", Deer, Wolf)
deer, wolves = forest.collection(Deer), forest.collection(Wolf)
prey = deer.put(Deer(tag=1)).entity_id
wolf = wolves.put(Wolf(name="w", target=prey))
wolves.find(wolf.leader)
wolves.remove(int(prey))
wolves.find(prey)  # wrong
wolf.target = wolf.entity_id  # wrong
"""


def test_mypy_accepts_generated_classes_and_finds_their_misuse(tmp_path):
    for schema in (SHOP, SCHEMAS / "zoo.fbs", SCHEMAS / "names.fbs", SCHEMAS / "hunt.fbs"):
        generate(schema, tmp_path)
    (tmp_path / "use.py").write_text(TYPED_USE)
    command = [sys.executable, "-m", "mypy", "--strict", "use.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {f"use.py:{n}" for n, line in enumerate(TYPED_USE.split("\n"), 1) if "# wrong" in line}
    assert set(re.findall(r"^(\S+:\d+): error", output, re.MULTILINE)) == wrong, output


def test_a_struct_is_a_key(bus):
    current = mirrorbus.load_schema(SCHEMAS / "current.fbs")
    spot = current.Spot(x=1, y=(2, 3))
    with bus.publish("chunks", current.Chunk) as publisher:
        chunks = publisher.collection(current.Chunk)
        chunks.put({"spot": spot, "title": "first"})
        chunks.put({"spot": (1, (2, 3)), "title": "second"})
        assert {key: chunk.title for key, chunk in chunks.items()} == {spot: "second"}


def test_a_position_with_a_nan_has_no_cell():
    with pytest.raises(mirrorbus.InvalidError, match="NaN"):
        mirrorbus.Grid(10).cell_at((0, float("nan")))
