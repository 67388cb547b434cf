"""Prints the changes that telemetry.py publishes, with stock pyzmq and flatc's code alone.

flatc --python -o /tmp/wire schemas/wire.fbs
PYTHONPATH=/tmp/wire python examples/python/raw_frames.py [ENDPOINT]

A delta has only the low bits of a number, so this asks for a baseline at the start and after a lost
frame. It knows entities only by slot, verifies nothing, and reads only a small topic, whose frames
come whole and uncompressed. docs/reference/protocol-frames.md describes them.
"""

import contextlib
import itertools
import os
import struct
import sys
from collections.abc import Iterator

import flatbuffers
import zmq

from mirrorbus.fb import Envelope, Request
from mirrorbus.fb.Frame import Frame
from mirrorbus.fb.FrameKind import FrameKind
from mirrorbus.fb.RequestKind import RequestKind

TOPIC = "fleet"
FIELDS, WHOLE = 0, 1  # Kinds of group. The other two are departures.
# The columns of robot.fbs after its key, by their place: a name, a format and each number's bytes.
COLUMNS = {
    1: ("pose", "<3f", (4, 4, 4)),
    2: ("battery", "<f", (4,)),
    3: ("mode", "<B", (1,)),
    4: ("pose_is_absent", "<B", (1,)),
}
Robots = dict[int, dict[int, bytearray]]  # By slot, and then by column.


class Reader:
    """Reads bits, lowest first."""

    def __init__(self, data: bytes) -> None:
        self.value, self.left = int.from_bytes(data, "little"), 8 * len(data)

    def bits(self, count: int) -> int:
        taken = self.value % (1 << count)
        self.value, self.left = self.value >> count, self.left - count
        return taken

    def zeros(self) -> int:
        count = (self.value & -self.value).bit_length() - 1
        self.bits(count + 1)
        return count

    def rice(self, order: int) -> int:
        return self.zeros() << order | self.bits(order)

    def golomb(self, order: int = 0) -> int:
        zeros = self.zeros()
        return (1 << zeros) + self.bits(zeros) - 1 << order | self.bits(order)

    def varint(self) -> int:
        low = self.bits(7)
        return low | self.varint() << 7 if self.bits(1) else low

    def take(self, size: int) -> bytearray:
        self.bits(self.left % 8)
        return bytearray(self.bits(8 * size).to_bytes(size, "little"))


def read_slots(reader: Reader, kind: int, packed: bool) -> list[int]:
    """Reads the start of a body, and passes over its generations and cells."""
    reader.bits(1)
    count, order = reader.golomb() + 1, reader.bits(5)
    slots = [reader.golomb(order)]
    while len(slots) < count:
        slots.append(slots[-1] + reader.rice(order) + (kind <= WHOLE))
    if not packed:
        reader.golomb()
        reader.bits(count * reader.golomb())
    if kind != FIELDS:
        reader.bits(64 * (0, 1, count)[reader.bits(2)])
    return slots


def move_numbers(reader: Reader, values: list[bytearray], sizes: tuple[int, ...]) -> None:
    """Gives each number of a block's column the nearest value that has the low bits sent."""
    for size, end in zip(sizes, itertools.accumulate(sizes), strict=True):
        code = reader.bits((8 * size - 1).bit_length())
        for value in values if code else []:
            held = int.from_bytes(value[end - size : end], "little")
            move = (reader.bits(code + 1) - held + (1 << code)) % (2 << code) - (1 << code)
            value[end - size : end] = ((held + move) % 256**size).to_bytes(size, "little")


def apply_groups(reader: Reader, robots: Robots) -> Iterator[tuple[int, int]]:
    """Gives the slot and column of each value that it updates."""
    while reader.left:
        if reader.value % 2:  # A shape, which holds until the next.
            shape = reader.varint()
            kind, packed = shape >> 1 & 3, bool(shape & 8)
            mask = reader.varint() if kind == FIELDS else 0
            columns = [column for column in COLUMNS if mask >> column & 1]
        slots = read_slots(reader, kind, packed)
        if packed:
            for first, column in itertools.product(range(0, len(slots), 32), columns):
                block = [robots[slot][column] for slot in slots[first : first + 32]]
                move_numbers(reader, block, COLUMNS[column][2])
            yield from itertools.product(slots, columns)
        elif kind <= WHOLE:
            if kind == FIELDS or reader.bits(1):
                sys.exit("a frame has columns that this example does not read")
            reader.take(0)
            for slot in slots:
                reader.take(reader.varint() // 2)  # The name.
                robots[slot] = {}
            for column, slot in itertools.product(COLUMNS, slots):
                robots[slot][column] = reader.take(sum(COLUMNS[column][2]))
        reader.take(0)


def frames(socket: zmq.Socket) -> Iterator[Frame]:
    while True:
        _prefix, *parts = socket.recv_multipart()
        envelope = Reader(b"".join(parts))
        flags, _epoch = envelope.bits(8), envelope.bits(64)
        if flags & 32:
            sys.exit("a frame is too large for this example")
        for _ in range(4 if flags & 16 else 2):  # A reply's envelope has more numbers.
            envelope.varint()
        yield Frame.GetRootAs(envelope.take(envelope.left // 8))


def baseline_request(epoch: int, reply_id: bytes) -> bytes:
    builder = flatbuffers.Builder()
    topic = builder.CreateString(TOPIC)
    Request.Start(builder)
    Request.AddId(builder, 1)
    Request.AddKind(builder, RequestKind.Baseline)
    Request.AddEpoch(builder, epoch)
    Request.AddTopic(builder, topic)
    request = Request.End(builder)
    Envelope.StartRequestsVector(builder, 1)
    builder.PrependUOffsetTRelative(request)
    requests = builder.EndVector()
    Envelope.Start(builder)
    Envelope.AddVersion(builder, 2)
    Envelope.AddSession(builder, int.from_bytes(reply_id, "little"))
    Envelope.AddRequests(builder, requests)
    builder.Finish(Envelope.End(builder))
    return b"\2" + bytes(builder.Output())


def main(endpoint: str = "tcp://127.0.0.1:7401") -> None:
    socket = zmq.Context.instance().socket(zmq.XSUB)
    reply_id = os.urandom(8)
    socket.connect(endpoint)
    for prefix in (TOPIC.encode() + b"\0", b"\3" + reply_id):
        socket.send(b"\1" + prefix)
    robots: Robots = {}
    epoch = commit = 0
    for frame in frames(socket):
        head = frame.Head()
        reader = Reader(bytes(map(frame.Packed, range(frame.PackedLength()))))
        span, tick, _ceiling, _published, _work = (reader.varint() for _ in range(5))
        is_delta = frame.Kind() == FrameKind.Delta
        if frame.Kind() != FrameKind.Baseline and not (
            is_delta and head.Epoch() == epoch and head.Commit() - span <= commit
        ):
            socket.send(baseline_request(head.Epoch(), reply_id))
        elif not is_delta or head.Commit() > commit:
            epoch, commit = head.Epoch(), head.Commit()
            for slot, column in apply_groups(reader, robots):
                name, layout, _sizes = COLUMNS[column]
                values = struct.unpack(layout, robots[slot][column])
                print(f"tick={tick} slot={slot} {name}", *values, flush=True)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(*sys.argv[1:2])
