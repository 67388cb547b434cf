"""Signed tokens, credentials that are renewed, and services that admit."""

import base64
import hmac
import itertools
import json
import time

import pytest
from support import PATIENCE, shop, until

import mirrorbus

SECRET = "a secret of more than thirty-two bytes"
KEYS = mirrorbus.KeyPair.generate()


def sign(user, life=600, secret=SECRET, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    rights = {"subscribe": ["*"], "write": ["*"]}
    claims = {"sub": user, "aud": "shop", "exp": time.time() + life, "mirrorbus": rights, **claims}
    text = b".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return (text + b"." + encoded(hmac.digest(secret.encode(), text, "sha256"))).decode()


@pytest.fixture
def broker():
    jwt = mirrorbus.Jwt(SECRET, audience="shop")
    listen = ["inproc://users", "tcp://127.0.0.1:*"]
    with mirrorbus.Broker(listen, secret_key=KEYS.secret, jwt=jwt) as broker:
        yield broker


@pytest.fixture
def bus(broker):
    """The application's own, which has every right."""
    with mirrorbus.Bus.via_broker("inproc://users") as bus:
        yield bus


def connect(broker, token):
    return mirrorbus.Bus.via_broker(broker.endpoints[1], server_key=KEYS.public, token=token)


def test_an_expired_token_pauses_a_mirror_whose_edit_arrives_with_the_next_ones_claims(broker, bus):
    authority = bus.publish("shop", shop.Item, authority=True, auto_commit=True)
    authority.add_mutator("who", shop.Order, lambda tx, _: f"{tx.user} {tx.claims['role']}")
    with connect(broker, sign("ada", life=-1)) as client:
        mirror = client.subscribe("shop", shop.Item, join=True)
        edit = mirror.mutate("who", shop.Order())
        with pytest.raises(mirrorbus.DeniedError, match="has expired"):
            mirror.wait_verified()
        with pytest.raises(mirrorbus.DeniedError, match="has expired"):
            client.publish("mine", shop.Item).wait_live()
        assert mirror.state is mirrorbus.MirrorState.PAUSED
        assert "has expired" in str(client.token_error)

        client.set_token(lambda: sign("ada", role="editor"))
        until(lambda: mirror.pending_mutations == 0, bus, client)
        assert edit.wait(0) == "ada editor"
        assert authority.claims_of(mirror.client_id)["role"] == "editor"
        assert client.token_error is None


def test_a_callback_that_raises_is_asked_again_and_so_is_one_whose_key_has_gone(broker):
    secrets = []
    with connect(broker, lambda: sign("ada", secret=secrets[-1])) as client:
        room = client.subscribe("room", maps=True)
        with pytest.raises(mirrorbus.DeniedError, match="callback failed: IndexError"):
            room.wait_verified(PATIENCE)
        secrets.append(SECRET)
        until(lambda: room.state == "verified", client)
        secrets.append(SECRET.upper())
        broker.reload([], mirrorbus.Jwt([secrets[-1]]))
        assert room.map("m").increment("n").wait(PATIENCE) == 1


def test_an_interrupt_leaves_a_token_callback(broker):
    def interrupted():
        raise KeyboardInterrupt

    with connect(broker, interrupted) as client, pytest.raises(KeyboardInterrupt):
        client.subscribe("room").wait_verified(PATIENCE)


def test_a_service_refuses_before_any_demand_and_sees_each_new_credential(broker, bus):
    service = bus.serve("board/", admit=True)
    shown, demanded = [], []
    service.on_demand(lambda topic, _: demanded.append(topic))

    @service.on_applicant
    def judge(applicant):
        shown.append((applicant.topic, applicant.claims["sub"], applicant.credential))
        if applicant.credential.startswith("ticket"):
            service.admit(applicant.ticket)
        else:
            service.refuse(applicant.ticket, "no ticket")

    service.wait_live(PATIENCE)
    with connect(broker, sign("ada")) as client:
        mirror = client.subscribe("board/1", credential="guess")
        until(lambda: mirror.state == "paused", bus, client)
        assert "no ticket" in str(mirror.error)
        assert demanded == []

        numbers = itertools.count()
        mirror.set_credential(lambda: mirrorbus.Credential(f"ticket {next(numbers)}", 0.1))
        until(lambda: ("board/1", "ada", "ticket 1") in shown, bus, client)
        assert demanded == ["board/1"]
        assert [applicant.user for applicant in service.admitted] == ["ada"]
