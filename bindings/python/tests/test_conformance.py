"""Plays tests/conformance/vectors to a mirror, from a stock socket. Its README has the format."""

import base64
import dataclasses
import enum
import importlib
import json
import math
import subprocess
import sys
import time

import flatbuffers
import numpy as np
import pytest
import xxhash
import zmq
from support import PATIENCE, ROOT, until

import mirrorbus

TOPIC = "vectors"
VECTORS = sorted((ROOT / "tests/conformance/vectors").glob("*.jsonl"))
assert VECTORS


@pytest.fixture(scope="module")
def wire(tmp_path_factory):
    """flatc's code for the wire, in a package whose name does not hide the binding."""
    folder = tmp_path_factory.mktemp("wire")
    text = (ROOT / "schemas/wire.fbs").read_text()
    (folder / "wire.fbs").write_text(text.replace("namespace mirrorbus.fb;", "namespace wire;"))
    subprocess.run(["flatc", "--python", "wire.fbs"], cwd=folder, check=True)
    sys.path.append(str(folder))
    for name in ("Beat", "Envelope", "Piece", "RequestKind"):
        importlib.import_module(f"wire.{name}")
    yield sys.modules["wire"]
    sys.path.remove(str(folder))


class Player:
    """Stands in for a direct publisher."""

    def __init__(self, wire):
        self.wire = wire
        self.endpoint = "tcp://127.0.0.1:*"
        self.answered = set()
        self.open()

    def open(self):
        self.socket = zmq.Context().socket(zmq.XPUB)
        self.socket.bind(self.endpoint)
        self.endpoint = self.socket.last_endpoint.decode()
        self.prefixes = set()
        self.request = None

    def close(self):
        self.socket.context.destroy(linger=0)

    def listen(self):
        while self.socket.poll(0):
            message = self.socket.recv()
            if message[0] == 1:
                self.prefixes.add(message[1:])
            elif message[0] == 2:
                envelope = self.wire.Envelope.Envelope.GetRootAs(message[1:])
                for request in map(envelope.Requests, range(envelope.RequestsLength())):
                    if (request.Epoch(), request.Id()) not in self.answered:
                        self.request = (envelope.Session(), request)
        return self

    def asked(self, kind):
        wanted = getattr(self.wire.RequestKind.RequestKind, kind)
        return self.listen().request is not None and self.request[1].Kind() == wanted

    def send(self, step):
        epoch, commit = int(step["epoch"]), int(step["commit"])
        frame = base64.b64decode(step.get("frame", ""))
        envelope, builder = self.wire.Envelope, flatbuffers.Builder()
        if step["in"] == "live":
            prefix, piece = TOPIC.encode() + b"\0", (commit, 0, 0)
        elif step["in"] == "reply":
            (reply_id, request), self.request = self.request, None
            self.answered.add((request.Epoch(), request.Id()))
            prefix = b"\3" + reply_id.to_bytes(8, "little")
            piece = (0, request.Channel(), request.Id())
        else:
            prefix, piece = b"\2", None
            envelope.EnvelopeStartBeatsVector(builder, 1)
            channel = xxhash.xxh3_64_intdigest(TOPIC.encode())
            self.wire.Beat.CreateBeat(builder, channel, epoch, commit, int(step["digest"]), commit)
            beats = builder.EndVector()
        envelope.EnvelopeStart(builder)
        envelope.EnvelopeAddVersion(builder, 2)
        envelope.EnvelopeAddSession(builder, epoch)
        if piece:
            made = self.wire.Piece.CreatePiece(builder, *piece, 0, len(frame))
            envelope.EnvelopeAddPiece(builder, made)
        else:
            envelope.EnvelopeAddBeats(builder, beats)
            envelope.EnvelopeAddPublisher(builder, epoch)
        builder.Finish(envelope.EnvelopeEnd(builder))
        self.socket.send_multipart([prefix, builder.Output(), *([frame] if piece else [])])


def check_value(ours, theirs, path):
    """Compares a value with FlatBuffers' JSON of it."""
    if dataclasses.is_dataclass(ours):
        members = {
            name: value
            for name, value in vars(ours).items()
            if value is not None and not mirrorbus.is_absent(value)
        }
        given = {
            name: value
            for name, value in theirs.items()
            if value is not None and not (name.endswith("_type") and value == "NONE")
        }
        for name, value in list(members.items()):
            if isinstance(value, mirrorbus.Variant):
                members[f"{name}_type"], members[name] = value
            elif f"{name}_type" in given:
                members[f"{name}_type"] = [item.kind if item else "NONE" for item in value]
                members[name] = [item and item.value for item in value]
        assert members.keys() == given.keys(), path
        for name, value in members.items():
            check_value(value, given[name], f"{path}.{name}")
    elif isinstance(ours, list | tuple | bytes):
        assert len(ours) == len(theirs), path
        for index, pair in enumerate(zip(ours, theirs, strict=True)):
            check_value(*pair, f"{path}[{index}]")
    elif isinstance(ours, enum.Enum):
        assert theirs in (ours.name, ours.value), path
    elif isinstance(ours, float):
        # A 32-bit float is written with the fewest digits that tell it apart.
        with np.errstate(over="ignore"):
            readings = (float(theirs), float(np.float32(theirs)))
        assert ours.hex() in map(float.hex, readings) or (
            math.isnan(ours) and math.isnan(readings[0])
        ), path
    else:
        assert (type(ours), ours) == (type(theirs), theirs), path


def event_of(change):
    event = {"kind": change.kind, "type": change.type_name, "id": str(change.entity_id)}
    if change.kind == "updated":
        event["changed"] = [name for name in vars(change.entity) if name in change.changed]
    return event


def in_order(items):
    return sorted(items, key=lambda i: (i.get("kind") != "removed", i["type"], int(i["id"])))


def summary(mirror, counters):
    return {
        "state": mirror.state,
        "commit": str(mirror.last_commit.number),
        "digest": str(mirror.last_commit.digest),
        "counters": {name: getattr(mirror.stats, name) for name in counters},
    }


def check_step(bus, mirror, changes, out, line):
    wanted = {name: out[name] for name in ("state", "commit", "digest", "counters")}
    deadline = time.monotonic() + PATIENCE
    while summary(mirror, out["counters"]) != wanted and time.monotonic() < deadline:
        bus.poll(0.005)
    assert summary(mirror, out["counters"]) == wanted, line
    assert in_order(map(event_of, changes)) == out["events"], line
    entities = in_order(
        {"type": name, "id": str(each.entity_id), "cell": str(each.in_cell), "live": each}
        for name, collection in mirror.collections.items()
        for each in collection.values()
    )
    assert len(entities) == len(out["entities"]), line
    for ours, theirs in zip(entities, out["entities"], strict=True):
        check_value(ours.pop("live").to_value(), theirs.pop("value"), f"{line}: {ours['type']}")
        assert ours == theirs, line


@pytest.mark.parametrize("path", VECTORS, ids=lambda path: path.stem)
def test_a_mirror_passes_the_vector(wire, path, request):
    player = Player(wire)
    request.addfinalizer(player.close)
    # Only the vector may say when a publisher is silent.
    with mirrorbus.Bus.connect(player.endpoint, timeout=3600) as bus:
        mirror, changes = bus.subscribe(TOPIC), []
        mirror.on_change(changes.append)
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            step = json.loads(line)
            if step["in"] == "epoch" and number > 1:
                player.close()
                until(lambda: not mirror.has_publisher, bus)
                player.open()
            until(lambda: len(player.listen().prefixes) == 3, bus)
            if step["in"] == "reply":
                until(lambda kind=step["to"]: player.asked(kind), bus)
            player.send(step)
            check_step(bus, mirror, changes, step["out"], f"line {number}")
            changes.clear()
        assert mirror.state == "verified"
