"""Prints the changes that telemetry.py publishes, with stock pyzmq and flatc's code alone.

flatc --python -o /tmp/wire schemas/wire.fbs
PYTHONPATH=/tmp/wire python examples/python/raw_frames.py [ENDPOINT]

It listens and never asks, so it has no baseline, knows entities only by slot, and verifies nothing.
docs/reference/protocol.md describes the frames.
"""

import contextlib
import struct
import sys
from collections.abc import Iterator

import zmq

from mirrorbus.fb.Envelope import Envelope
from mirrorbus.fb.Frame import Frame
from mirrorbus.fb.GroupKind import GroupKind

# The fields of robot.fbs that can change, by their place in the table.
FIELDS = {1: ("pose", "<3f"), 2: ("battery", "<f"), 3: ("mode", "<B")}


def varints(data: bytes) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            yield number
            number = shift = 0


def frames(socket: zmq.Socket) -> Iterator[Frame]:
    """A large frame comes in pieces."""
    body, number = b"", None
    while True:
        _topic, envelope, part = socket.recv_multipart()
        piece = Envelope.GetRootAs(envelope).Piece()
        if piece.Offset() == 0:
            body, number = b"", piece.Number()
        if piece.Number() == number and piece.Offset() == len(body):
            body += part
            if len(body) == piece.Total():
                yield Frame.GetRootAs(body)


def show(frame: Frame) -> None:
    for group in map(frame.Groups, range(frame.GroupsLength())):
        if group.Kind() != GroupKind.Fields:
            continue
        # Each entity has the gap from the slot before, and then its generation.
        gaps = list(varints(bytes(map(group.Ids, range(group.IdsLength())))))[::2]
        values = bytes(map(group.Values, range(group.ValuesLength())))
        offset = 0
        for place in map(group.Fields, range(group.FieldsLength())):
            name, layout = FIELDS[place]
            slot = 0
            for gap in gaps:
                slot += gap
                value = struct.unpack_from(layout, values, offset)
                offset += struct.calcsize(layout)
                print(f"tick={frame.Tick()} slot={slot} {name}", *value, flush=True)


def main(endpoint: str = "tcp://127.0.0.1:7401") -> None:
    socket = zmq.Context.instance().socket(zmq.SUB)
    socket.subscribe(b"fleet\0")
    socket.connect(endpoint)
    for frame in frames(socket):
        show(frame)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(*sys.argv[1:2])
