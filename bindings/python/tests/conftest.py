import subprocess
import threading

import pytest
from support import PATIENCE

import mirrorbus


@pytest.fixture
def broker():
    with mirrorbus.Broker("tcp://127.0.0.1:*") as broker:
        yield broker


@pytest.fixture
def bus(broker):
    with mirrorbus.Bus.via_broker(broker.endpoints) as bus:
        yield bus


@pytest.fixture
def start():
    """Starts programs. One that hangs is killed, so that a read of its output ends."""
    started = []

    def start(*command, **options):
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        watchdog = threading.Timer(PATIENCE, process.kill)
        watchdog.start()
        started.append((process, watchdog))
        return process

    yield start
    for process, watchdog in started:
        watchdog.cancel()
        process.kill()
        process.communicate()
