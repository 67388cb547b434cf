"""The swarm workload with a Python publisher and subscriber, against C++ in the same run.

python bindings/python/bench/swarm.py build/bin/mirrorbus-bench

As in tests/bench: a process each, over TCP loopback; the publisher is at most 16 ticks ahead; only
ticks that arrive as a frame of their own count; and both ends are compared at the end.
"""

import argparse
import itertools
import multiprocessing
import os
import re
import select
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import mirrorbus

SCHEMA = Path(__file__).parents[3] / "tests/bench/swarm.fbs"
ENTITIES, MOVES, CHURN, EXTENT, LEAD = 10_000, 1_000, 10, 1_000, 16
XYZ = ("x", "y", "z")
FIELDS = ("id", *XYZ, "vx", "vy", "vz", "yaw", "hp", "kind", "flags", "owner", "name")
TARGET = 0.5
# Places in the memory that the two processes share.
TICK, OWN_FRAMES, AWAITED, FINISHED = range(4)


class Swarm:
    """Its random numbers are drawn beforehand, in cycles whose lengths have no common factor."""

    def __init__(self, drones: mirrorbus.PublishedCollection[Any, Any]) -> None:
        random = np.random.default_rng(2024)
        picks = [random.choice(ENTITIES, MOVES + CHURN, replace=False) for _ in range(127)]
        self.picks = itertools.cycle([(pick[:MOVES], pick[MOVES:]) for pick in picks])
        steps = random.uniform(-1, 1, (4, MOVES, 3)).astype(np.float32)
        self.steps = itertools.cycle([*steps, *-steps])
        self.recruits = itertools.cycle([self.recruit(random) for _ in range(251)])
        self.keys = itertools.count(1)
        self.drones = drones
        self.ids = drones.put_all(self.newcomers(ENTITIES))

    @staticmethod
    def recruit(random: np.random.Generator) -> dict[str, Any]:
        floats = random.uniform(-1, 1, 7) * [EXTENT, EXTENT, EXTENT, 1, 1, 1, 3.14]
        whole = random.integers([1000, 16, 256, 1000])
        name = random.integers(ord("a"), ord("z") + 1, 12, np.uint8).tobytes().decode()
        return dict(zip(FIELDS, [0, *floats.tolist(), *whole.tolist(), name], strict=True))

    def newcomers(self, count: int) -> Iterator[dict[str, Any]]:
        for drone in itertools.islice(self.recruits, count):
            drone["id"] = next(self.keys)
            yield drone

    def step(self) -> None:
        moved, replaced = next(self.picks)
        ids = self.ids[moved]
        positions = self.drones.read(XYZ, ids)
        positions += next(self.steps)
        self.drones.write(XYZ, positions, ids)
        self.drones.remove_all(self.ids[replaced])
        self.ids[replaced] = self.drones.put_all(self.newcomers(CHURN))


def contents(drones: Any) -> list[list[Any]]:
    return [drones.ids().tolist(), *(drones.read(field).tolist() for field in FIELDS)]


def follow(pipe: Connection, board: memoryview, wake: int) -> None:
    def arrived(commit: mirrorbus.CommitInfo, verified: bool) -> None:
        tick = commit.tick
        if not verified or tick <= board[TICK]:
            return
        board[OWN_FRAMES] += tick == board[TICK] + 1
        board[TICK] = tick
        if 0 < board[AWAITED] <= tick:
            board[AWAITED] = 0
            os.eventfd_write(wake, 1)

    with mirrorbus.Bus.connect(pipe.recv()) as bus:
        mirror = bus.subscribe("swarm")
        mirror.on_commit(arrived)
        while not board[FINISHED]:
            bus.poll(0.05)
        pipe.send(contents(mirror.collection("Drone")))


def lead(pipe: Connection, board: memoryview, wake: int, seconds: float) -> float:
    drone = mirrorbus.load_schema(SCHEMA).Drone
    with mirrorbus.Bus.bind("tcp://127.0.0.1:*") as bus:
        publisher = bus.publish("swarm", drone)
        swarm = Swarm(publisher.collection(drone))
        tick = 1

        def await_tick(wanted: int) -> None:
            board[AWAITED] = wanted
            deadline = time.monotonic() + 30
            while board[TICK] < wanted:
                if time.monotonic() > deadline:
                    raise TimeoutError("the subscriber has stopped")
                idle = min(bus.idle_time(), 0.05)
                if wake in select.select([bus.fileno(), wake], [], [], idle)[0]:
                    os.eventfd_read(wake)
                bus.poll()

        def publish_for(duration: float) -> float:
            nonlocal tick
            frames, start = board[OWN_FRAMES], time.monotonic()
            while time.monotonic() < start + duration:
                if tick - board[TICK] >= LEAD:
                    await_tick(tick - LEAD // 2)
                swarm.step()
                tick += 1
                publisher.commit(tick)
            await_tick(tick)
            return (board[OWN_FRAMES] - frames) / (time.monotonic() - start)

        publisher.commit(tick)
        pipe.send(bus.endpoint)
        await_tick(tick)
        publish_for(seconds / 5)
        rate = publish_for(seconds)
        board[FINISHED] = 1
        if pipe.recv() != contents(swarm.drones):
            raise AssertionError("the subscriber's entities differ from the publisher's")
        return rate


def python_rate(seconds: float) -> float:
    # Each role has a new process, since ZeroMQ does not survive a fork.
    context = multiprocessing.get_context("fork")
    board = memoryview(context.RawArray("q", 4)).cast("B").cast("q")
    rate = context.RawValue("d")
    wake = os.eventfd(0)
    ours, theirs = context.Pipe()

    def publish() -> None:
        rate.value = lead(ours, board, wake, seconds)

    roles = [
        context.Process(target=publish),
        context.Process(target=follow, args=(theirs, board, wake), daemon=True),
    ]
    for role in roles:
        role.start()
    for role in roles:
        role.join()
        if role.exitcode != 0:
            sys.exit("the trial failed")
    os.close(wake)
    return float(rate.value)


def cpp_rate(program: str) -> float:
    command = [program, "--quick", "direct_vs_handrolled"]
    run = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    found = re.search(r"ours (\d+) ticks/s", run.stdout)
    if found is None:
        sys.exit(f"{program} gave no rate:\n{run.stdout}")
    return float(found[1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Compares Python's ticks/s with those of C++.")
    parser.add_argument("program", nargs="?", help="mirrorbus-bench; without it only Python runs")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2)
    args = parser.parse_args()
    python, cpp = [], []
    for _ in range(args.rounds):
        python.append(python_rate(args.seconds))
        print(f"Python {python[-1]:.0f} ticks/s", flush=True)
        if args.program:
            cpp.append(cpp_rate(args.program))
            print(f"C++    {cpp[-1]:.0f} ticks/s", flush=True)
    if cpp:
        ratio = statistics.median(python) / statistics.median(cpp)
        print(f"python_vs_cpp {ratio:.2f} (target: at least {TARGET})")
        sys.exit(ratio < TARGET)


if __name__ == "__main__":
    main()
