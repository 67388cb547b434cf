"""Publishes three robots that drive in circles, and stop to charge.

python examples/python/telemetry.py [ENDPOINT]
build/bin/mirrorbus-robot-monitor [ENDPOINT]
"""

import contextlib
import itertools
import math
import sys
import time
from pathlib import Path
from typing import Any

import mirrorbus

PERIOD = 0.05
fleet = mirrorbus.load_schema(Path(__file__).with_name("robot.fbs"))


def step(robot: Any, radius: float) -> None:
    if robot.mode == fleet.Mode.Charging:
        robot.battery = min(robot.battery + 0.02, 1)
        if robot.battery == 1:
            robot.mode = fleet.Mode.Driving
        return
    heading = (robot.pose.heading + PERIOD / radius) % math.tau
    robot.pose = fleet.Pose(radius * math.sin(heading), -radius * math.cos(heading), heading)
    robot.battery -= 0.002 * radius
    if robot.battery < 0.2:
        robot.mode = fleet.Mode.Charging


def main(endpoint: str = "tcp://127.0.0.1:7401") -> None:
    with mirrorbus.Bus.bind(endpoint) as bus:
        publisher = bus.publish("fleet", fleet.Robot)
        print(bus.endpoint, flush=True)
        robots = publisher.collection(fleet.Robot)
        circles = {robots.put(fleet.Robot(name=f"rover-{n}")): n for n in (1, 2, 3)}
        start = time.monotonic()
        for tick in itertools.count(1):
            for robot, radius in circles.items():
                step(robot, radius)
            publisher.commit(tick)
            # Polling in place of sleeping serves new subscribers at once.
            while (left := start + tick * PERIOD - time.monotonic()) > 0:
                bus.poll(left)


if __name__ == "__main__":
    with contextlib.suppress(KeyboardInterrupt):
        main(*sys.argv[1:2])
