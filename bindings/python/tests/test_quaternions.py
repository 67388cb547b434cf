"""Quaternions, as values and as NumPy columns."""

import math

import numpy as np
import pytest
from support import SCHEMAS, deliver

import mirrorbus

rig = mirrorbus.load_schema(SCHEMAS / "rig.fbs")
PRECISION = 1 / 720


@pytest.fixture
def publisher(bus):
    return bus.publish("rig", rig.Body)


def test_values_are_normalised_and_zeros_stay_zeros(bus, publisher):
    mirror = bus.subscribe("rig", rig.Body)
    bodies = publisher.collection(rig.Body)
    bodies.put(rig.Body(id=1))
    bodies.put(
        rig.Body(
            id=2,
            rotation=rig.Quat(w=-2),
            fine=rig.Versor(-8, rig.Axis((0, 0, 6))),
            joints=[rig.Quat(), rig.Quat(1, 1, -1, 1)],
            bone=rig.Bone(turn=rig.Quat(x=3)),
        )
    )
    deliver(publisher, mirror)
    unset, body = (mirror.collection(rig.Body)[key] for key in (1, 2))
    assert unset.rotation == rig.Quat(0, 0, 0, 0)
    assert body.rotation == rig.Quat(0, 0, 0, 1)
    assert body.fine == rig.Versor(0.8, rig.Axis((0, 0, -0.6)))
    assert list(body.joints) == [rig.Quat(), rig.Quat(0.5, 0.5, -0.5, 0.5)]
    assert body.bone.turn == rig.Quat(1, 0, 0, 0)


def test_a_column_reads_back_within_two_steps_and_then_stays_the_same(bus, publisher):
    mirror = bus.subscribe("rig", rig.Body)
    bodies = publisher.collection(rig.Body)
    bodies.put_all({"id": key} for key in range(2000))
    given = np.random.default_rng(1).normal(size=(2000, 4)).astype(np.float32)
    bodies.write("rotation", given)
    deliver(publisher, mirror)

    read = mirror.collection(rig.Body).read("rotation")
    unit = given / np.linalg.norm(given, axis=1, keepdims=True)
    signs = np.sign(np.sum(unit * read, axis=1, keepdims=True))
    assert np.abs(read - signs * unit).max() <= 2 * PRECISION
    bodies.write("rotation", read)
    np.testing.assert_array_equal(bodies.read("rotation"), read, strict=True)


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_is_not_finite_is_refused_by_name(publisher, number):
    bodies = publisher.collection(rig.Body)
    bodies.put({"id": 1, "rotation": rig.Quat(w=1)})
    message = f"rig.Body.rotation: {number} is out of range"
    with pytest.raises(ValueError, match=message):
        bodies[1].rotation = rig.Quat(x=number)
    with pytest.raises(ValueError, match=message):
        bodies.write("rotation", np.array([[0, 0, number, 1]], np.float32))
    assert bodies[1].rotation == rig.Quat(w=1)
