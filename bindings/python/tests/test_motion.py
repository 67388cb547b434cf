import numpy as np
import pytest
from support import ROOT, deliver, until

import mirrorbus

stage = mirrorbus.load_schema(ROOT / "tests/conformance/scripts/motion.fbs")
Actor, Place, Push = stage.Actor, stage.Place, stage.Push


@pytest.fixture
def world(bus):
    world = bus.publish("stage", Actor, authority=True)
    world.collection(Actor).put(Actor(name="a", pos=Place(0, 0), joints=[0, 8], yaw=350))
    world.commit()
    return world


@pytest.fixture
def mirror(bus, world):
    mirror = bus.subscribe("stage", Actor, join=True)
    until(lambda: world.lobby, bus)
    deliver(world, mirror)
    return mirror


def test_the_past_is_interpolated_with_no_rounding(world):
    past = world.remember(
        Actor, history=10, position="pos", linear=["joints", "tilt"], angles="yaw", full_turn=360
    )
    actor = world.collection(Actor)["a"]
    times = []
    for _ in range(2):
        world.commit()
        times.append(world.last_commit.time_us)
        actor.pos, actor.joints, actor.yaw, actor.tilt, actor.hp = Place(0.05, 0), [4, 0], 30, 1, 7
    moment = times[1] - max(1, min(times[1] - times[0], 1000) // 4)
    then = past.at(moment)

    shown = then[actor.entity_id]
    share = shown.pos.x / 0.05
    assert 0.5 < share < 1
    assert list(shown.joints) == pytest.approx([4 * share, 8 - 8 * share], abs=1e-4)
    assert shown.yaw == pytest.approx(40 * share - 10, abs=1e-3)
    assert (shown.name, shown.hp, shown.tilt) == ("a", 7, None)
    assert list(then) == [actor.entity_id]
    assert then.moment_us(actor.entity_id) == moment
    assert then.read("pos").dtype == np.float32
    assert then.read("pos").tolist() == [[shown.pos.x, 0]]
    assert then.read("hp").tolist() == [7]
    assert list(then.read("joints")[0]) == list(shown.joints)
    assert 5 not in then
    with pytest.raises(mirrorbus.NotFoundError):
        then.read("pos", [5])

    past.at(0)
    assert past.moments_too_old == 1


def test_the_authority_sees_what_the_client_showed(bus, world, mirror):
    past = world.remember(Actor, history=10, position="pos")
    drawn = mirror.smooth(Actor, position="pos")
    actor = world.collection(Actor)["a"]
    seen = []
    world.on_input(Push, lambda client, _: seen.append(past.moment_of(client)))
    deliver(world, mirror)
    until(lambda: (mirror.advance_motion() or 0) > world.last_commit.time_us, bus)

    actor.pos = Place(5, 0)
    deliver(world, mirror)
    assert mirror.collection(Actor)["a"].pos.x == 5
    assert drawn[actor.entity_id].pos.x < 5
    mirror.send(Push(), with_moment=True)
    until(lambda: seen, bus)
    assert seen == [drawn.moment_us(actor.entity_id)]
    shown = past.seen_by(mirror.client_id)[actor.entity_id].pos.x
    assert shown < 5
    until(lambda: mirror.advance_motion() and drawn.read("pos").tolist() == [[5, 0]], bus)


def test_a_replay_rounds_as_the_authority_does(bus, world, mirror):
    kept = []

    def step(actor, push):
        actor.pos = Place(actor.pos.x + push.by.x, 0)
        kept.append(actor)

    actor = world.collection(Actor)["a"]
    world.on_input(Push, lambda _, push: step(actor, push))
    assert mirror.replay(Actor, {Push: step}) is None
    assert mirror.replay(Actor, {}, actor.entity_id).name == "a"
    world.set_player(mirror.client_id, actor.entity_id)
    deliver(world, mirror)
    assert mirror.player_id == actor.entity_id

    for _ in range(10):
        mirror.send(Push(by=Place(0.03, 0)))
    assert mirror.replay(Actor, {Push: step}).pos.x == 0.5
    assert mirror.collection(Actor)["a"].pos.x == 0
    with pytest.raises(mirrorbus.ClosedError):
        kept[0].to_value()
    with pytest.raises(ZeroDivisionError):
        mirror.replay(Actor, {Push: lambda *_: 1 / 0})
    until(lambda: len(kept) == 20, bus)
    deliver(world, mirror)
    assert mirror.replay(Actor, {Push: step}).pos.x == actor.pos.x == 0.5


def test_bad_options_name_their_cause(bus, mirror):
    with pytest.raises(mirrorbus.InvalidError, match="has no field 'place'"):
        mirror.smooth(Actor, position="place")
    with pytest.raises(mirrorbus.InvalidError, match="stance holds a bool, an enum"):
        mirror.smooth(Actor, linear="stance")
    with pytest.raises(TypeError, match="no option 'speed'"):
        mirror.smooth(Actor, position="pos", speed=1)
    with pytest.raises(KeyError, match="was not among the types"):
        bus.subscribe("stage").smooth(Actor, position="pos")
