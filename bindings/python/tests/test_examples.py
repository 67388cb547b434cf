"""examples/python, run as docs/guide/python.md says."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT

EXAMPLES = ROOT / "examples/python"
BUILD = Path(os.environ.get("MIRRORBUS_BUILD", ROOT / "build"))


@pytest.fixture
def endpoint(start):
    publisher = start(sys.executable, EXAMPLES / "telemetry.py", "tcp://127.0.0.1:*")
    return publisher.stdout.readline().strip()


def test_a_cpp_subscriber_reads_the_telemetry(start, endpoint):
    monitor = start(BUILD / "bin/mirrorbus-robot-monitor", endpoint)
    for radius in (1, 2, 3, 1, 2, 3):
        line = monitor.stdout.readline()
        robot = dict(re.findall(r"(\w+)=(\S+)", line))
        assert robot["name"] == f"rover-{radius}"
        assert math.hypot(float(robot["x"]), float(robot["y"])) == pytest.approx(radius, abs=1e-3)
        assert 0 < float(robot["battery"]) < 1


def test_stock_pyzmq_and_flatcs_code_read_the_frames(start, endpoint, tmp_path):
    subprocess.run(["flatc", "--python", "-o", tmp_path, ROOT / "schemas/wire.fbs"], check=True)
    # flatc's package is called mirrorbus too, so this also hides the binding.
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    reader = start(sys.executable, EXAMPLES / "raw_frames.py", endpoint, env=environment)
    radii = {}
    while len(radii) < 3:
        _tick, slot, field, *values = reader.stdout.readline().split()
        if field == "pose":
            radii[slot] = math.hypot(float(values[0]), float(values[1]))
    assert radii == pytest.approx({"slot=0": 1, "slot=1": 2, "slot=2": 3}, abs=1e-3)
