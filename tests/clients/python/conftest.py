"""Starts the server that `SHRIKE` names, and gives the tests the official client."""

import contextlib
import json
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
import typesense

KEY = "python-test-key"
SHOP = Path(__file__).parent.parent / "shop"
PATIENCE_SECONDS = 30


def wait_for_port(server, log):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if ready := re.search(r"listening on http://127\.0\.0\.1:(\d+).*ready", log.read_text(), re.DOTALL):
            return int(ready[1])
        time.sleep(0.01)
    pytest.fail(f"The server did not start:\n{log.read_text()}")


@pytest.fixture(scope="session")
def connect(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shrike")) as connect:
        yield connect


@pytest.fixture
def own_client(tmp_path):
    """The client of a server that no other test uses, with the sample collection."""
    with serving(tmp_path) as connect:
        client = connect(KEY)
        add_shop(client)
        yield client


@contextlib.contextmanager
def serving(folder, program=None, **options):
    """Makes a client with the given key. It never retries, since that would hide a failure."""
    log = folder / "log"
    command = [program or os.environ["SHRIKE"], "serve", "--data-dir", folder / "data", "--api-key", KEY]
    command += [
        "--listen",
        "127.0.0.1:0",
        "--cores",
        "2",
        "--spin-us",
        "0",
        "--snapshot-root",
        folder / "snapshots",
    ]
    with log.open("w") as stderr, subprocess.Popen(command, stderr=stderr, env={}, **options) as server:
        try:
            nodes = [{"host": "127.0.0.1", "port": wait_for_port(server, log), "protocol": "http"}]
            settings = {"nodes": nodes, "num_retries": 0, "connection_timeout_seconds": PATIENCE_SECONDS}
            yield lambda key: typesense.Client({**settings, "api_key": key})
        finally:
            server.kill()


@pytest.fixture(scope="session")
def client(connect):
    return connect(KEY)


@pytest.fixture(scope="session")
def shop(client):
    """The sample collection. Tests share it, so none may write to it."""
    return add_shop(client)


def add_shop(client):
    client.collections.create(json.loads((SHOP / "schema.json").read_text()))
    products = [json.loads(line) for line in (SHOP / "products.jsonl").read_text("utf-8").splitlines()]
    assert client.collections["shop"].documents.import_(products) == [{"success": True}] * 12
    return client.collections["shop"]


@pytest.fixture
def huts(client):
    """A collection of three documents that a test may change."""
    fields = [{"name": "name", "type": "string"}, {"name": "beds", "type": "int32"}]
    client.collections.create({"name": "huts", "fields": fields})
    collection = client.collections["huts"]
    collection.documents.import_(
        [
            {"id": "a", "name": "Eagle Hut", "beds": 4, "valley": "Upper Lom"},
            {"id": "b", "name": "Otter Hut", "beds": 12, "valley": "Lower Lom"},
            {"id": "c", "name": "Raven Lodge", "beds": 30},
        ]
    )
    yield collection
    collection.delete()
