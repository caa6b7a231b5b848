"""Schemathesis makes requests from `/openapi.json`, right and wrong, and holds the replies to it."""

import subprocess
import sys

# Most requests name the sample collection, so that they get past the 404.
SETTINGS = """
[parameters]
"path.collection" = "shop"

[[operations]]
include-name = "DELETE /collections/{collection}"
parameters = { "path.collection" = "other" }
"""
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "ignored_auth",
]


def test_replies_are_as_described(own_client, tmp_path):
    (tmp_path / "schemathesis.toml").write_text(SETTINGS)
    url, key = own_client.config.nodes[0].url(), own_client.config.api_key
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--no-color"]
    command += ["--header", f"X-TYPESENSE-API-KEY: {key}", "--checks", ",".join(CHECKS)]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--generation-deterministic"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=900, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "Tested: " in run.stdout
    assert own_client.operations.is_healthy()
