"""Programs whose schemas differ, and ids that belong elsewhere."""

import pytest
from support import PATIENCE, shop

import mirrorbus

CARD = """
table Style {{ width:{width}; {style} }}
table Card (entity) {{ name:string (key); style:Style; {card} }}
"""


@pytest.fixture
def load(tmp_path):
    def load(width="int", style="", card=""):
        path = tmp_path / "card.fbs"
        path.write_text(CARD.format(width=width, style=style, card=card))
        return mirrorbus.load_schema(path).Card

    return load


def put(tx, card):
    tx.put(card)


@pytest.fixture
def newer(bus, load):
    card = load(style="dash:string;", card="owner:string;")
    authority = bus.publish("cards", card, authority=True, auto_commit=True)
    authority.add_mutator("put", card, put)
    authority.collection(card).put({"name": "a", "style": {"dash": "d"}, "owner": "o"})
    return authority


def test_an_older_clients_put_keeps_newer_fields(bus, load, newer):
    card = load()
    client = bus.subscribe("cards", card, join=True)
    client.add_mutator("put", card, put)
    client.mutate("put", {"name": "a", "style": {"width": 2}}).wait(PATIENCE)
    held = newer.collection("Card")["a"]
    assert (held.style.width, held.style.dash, held.owner) == (2, "d", "o")


def test_an_older_publishers_nested_write_keeps_newer_fields(bus, load, newer):
    newer.commit()
    newer.wait_acked(PATIENCE)
    newer.close()
    older = bus.publish("cards", load(), take_over=True)
    older.wait_live(PATIENCE)
    older.collection("Card")["a"].style = {"width": 3}
    older.commit()
    mirror = bus.subscribe("cards")
    mirror.wait_verified(PATIENCE, commit=older.last_commit.number)
    style = mirror.collection("Card")["a"].style
    assert (style.width, style.dash) == (3, "d")


def test_arguments_with_an_incompatible_nested_type_are_refused(bus, load, newer):
    client = bus.subscribe("cards", join=True)
    mutation = client.mutate("put", load(width="float")(name="a", style={"width": 2}))
    with pytest.raises(mirrorbus.InvalidError, match=r"Style\.width"):
        mutation.wait(PATIENCE)


def test_an_id_resolves_only_in_its_own_collection(bus):
    publisher = bus.publish("shop", shop.Item, shop.Spark)
    items = publisher.collection(shop.Item)
    items.put({"name": "a"})
    spark = publisher.collection(shop.Spark).put({}).entity_id
    assert items.find(spark) is None
    with pytest.raises(mirrorbus.NotFoundError):
        items.remove_all([spark])
