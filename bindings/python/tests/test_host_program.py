"""The program around a bus forks, and exits with threads running."""

import subprocess
import sys

import pytest
from support import PATIENCE, SHOP

PRELUDE = f"""
import multiprocessing, os, sys, threading, time, mirrorbus
shop = mirrorbus.load_schema({str(SHOP)!r})
broker = mirrorbus.Broker("tcp://127.0.0.1:*")
endpoints = broker.endpoints
bus = mirrorbus.Bus.via_broker(endpoints)
publisher = bus.publish("shop", shop.Item)
items = publisher.collection(shop.Item)
items.put(shop.Item(name="nail"))
publisher.commit()
mirror = bus.subscribe("shop")
mirror.wait_verified({PATIENCE})
"""


def output_of(script):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + script]
    run = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (run.returncode, run.stderr) == (0, "")
    return run.stdout


def test_after_a_fork_old_handles_fail_and_new_ones_work():
    script = """
if os.fork() == 0:
    with bus, broker:
        for use in (bus.poll, publisher.commit, lambda: items["nail"], lambda: broker.error):
            try:
                use()
            except mirrorbus.ClosedError as error:
                print("fork" in str(error))
    again = mirrorbus.Bus.via_broker(endpoints).subscribe("shop")
    again.wait_verified()
    print(*again.collection("Item"))
    sys.exit(0)
assert os.wait()[1] == 0
publisher.commit()
mirror.wait_verified(commit=2)
"""
    assert output_of(script) == "True\n" * 4 + "nail\n"


def test_forked_workers_open_buses_of_their_own():
    script = """
def names(topic):
    with mirrorbus.Bus.via_broker(endpoints) as own:
        copy = own.subscribe(topic)
        copy.wait_verified()
        return list(copy.collection("Item"))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(names, ["shop"] * 2))
"""
    assert output_of(script) == "[['nail'], ['nail']]\n"


DAEMONS = {
    "waiting": "ready.set()\n    while True: bus.poll(None)",
    "committing": "ready.set()\n    while True: publisher.commit(); bus.poll()",
    "in a callback": "mirror.on_commit(stay); publisher.commit()\n    while True: bus.poll(1)",
    "in an argument": "items.put_all(stay() for _ in [0])",
}


@pytest.mark.parametrize("daemon", DAEMONS)
def test_the_program_exits_quietly_under_a_daemon_thread(daemon):
    script = f"""
ready = threading.Event()
def stay(*_):
    ready.set()
    while True: time.sleep(0.001)
def work():
    {DAEMONS[daemon]}
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)  # The thread asks for the GIL while the interpreter finalizes.
sys.slow_exit = SlowExit()
threading.Thread(target=work, daemon=True).start()
ready.wait()
"""
    assert output_of(script) == ""
