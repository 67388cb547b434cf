"""What a program can see of its connection, and of how old a mirror's state is."""

import math
import socket
import time

import pytest
from support import PATIENCE, deliver, shop, until

import mirrorbus


def test_a_bus_says_why_it_is_not_connected():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        endpoint = f"tcp://127.0.0.1:{unheard.getsockname()[1]}"
        with mirrorbus.Bus.via_broker(endpoint) as bus:
            until(lambda: f"{endpoint}: connection refused" in str(bus.connection_error), bus)
            assert bus.link == (0, 0, 0, 0, 0)
            assert endpoint in str(bus.publish("t", shop.Item).connection_error)
            unheard.close()
            with mirrorbus.Broker(endpoint):
                until(lambda: bus.connection_error is None and bus.link.round_trip > 0, bus)


def test_a_bus_counts_what_it_sends_and_receives(bus):
    publisher = bus.publish("t", shop.Item)
    mirror = bus.subscribe("t")
    deliver(publisher, mirror)
    assert bus.link.bytes_received > mirror.stats.bytes > 0
    assert bus.link.bytes_sent > 0
    assert mirror.stats.frames_abandoned == 0


def test_a_mirror_ages_while_its_publisher_is_frozen(bus, broker):
    mirror = bus.subscribe("t")
    assert (mirror.age, mirror.publisher_time_us) == (math.inf, None)
    with mirrorbus.Bus.via_broker(broker.endpoints) as source:
        publisher = source.publish("t", shop.Item)
        publisher.commit()
        until(lambda: mirror.age < PATIENCE and mirror.publisher_time_us, bus, source)
        assert abs(mirror.publisher_time_us / 1e6 - time.time()) < PATIENCE

        frozen_at = time.monotonic()
        until(lambda: time.monotonic() - frozen_at > 0.5, bus)
        assert mirror.age > 0.25

        thawed_at = time.monotonic()
        publisher.commit()
        until(lambda: mirror.age < time.monotonic() - thawed_at, bus, source)


def test_max_rate_changes_while_running(bus):
    publisher = bus.publish("t", shop.Item)
    mirror = bus.subscribe("t", max_rate=0.001)
    deliver(publisher, mirror)
    publisher.commit()
    publisher.wait_acked(PATIENCE)
    assert mirror.last_commit.number == 1
    mirror.set_max_rate(0)
    mirror.wait_verified(PATIENCE, commit=2)
    with pytest.raises(mirrorbus.InvalidError, match="maximum rate"):
        mirror.set_max_rate(-1)


def test_an_authority_has_the_link_of_each_client(bus):
    authority = bus.publish("t", shop.Item, authority=True, auto_commit=True)
    authority.commit()
    mirror = bus.subscribe("t", join=True)
    assert authority.link_of(mirror.client_id ^ 1) is None
    until(lambda: authority.link_of(mirror.client_id), bus)
    link = authority.link_of(mirror.client_id)
    assert 0 < link.round_trip < PATIENCE
    assert 0 <= link.lag < PATIENCE
