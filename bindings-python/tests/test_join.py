"""The `join` functions, and where a secret may show."""

from base64 import b64decode
from pathlib import Path

import pytest
import yaml

from kuberefit import InputError, join

PEM = (Path(__file__).parents[2] / "core/tests/certificates/rsa.crt").read_text()
TOKEN = join.expose_new_token()
PARTS = {"endpoint": "192.0.2.10:6443", "token": TOKEN, "caHashes": join.ca_hashes(PEM)}


def test_a_token_becomes_a_secret_a_command_and_a_configuration():
    assert join.expose_new_token() != TOKEN
    secret = join.expose_secret(TOKEN, "2030-01-31T12:00:00+00:00")
    assert b64decode(secret["data"]["token-secret"]).decode() == TOKEN[7:]
    pasted = f"$ sudo {join.expose_command(PARTS)} \\\n  --node-name=w1"
    assert (join.expose_token(pasted), join.parse(pasted)["caHashes"]) == (TOKEN, [join.ca_hash(PEM)])
    written = yaml.safe_load(join.expose_configuration(pasted, 30, taints=[], kubelet_args={"v": "on"}))
    assert written["nodeRegistration"] == {"name": "w1", "taints": [], "kubeletExtraArgs": {"v": "on"}}


def test_neither_an_outline_nor_an_error_shows_the_token():
    assert TOKEN[7:] not in repr(join.parse(PARTS))
    for call, code in [
        (lambda: join.parse({**PARTS, "caHashes": TOKEN}), "argument-invalid"),
        (lambda: join.expose_configuration(PARTS, TOKEN), "argument-invalid"),
        (lambda: join.expose_secret(TOKEN, TOKEN), "expiration-invalid"),
    ]:
        with pytest.raises(InputError) as raised:
            call()
        assert raised.value.code == code
        assert TOKEN[7:] not in repr(raised.value)
