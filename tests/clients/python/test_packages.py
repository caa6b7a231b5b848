"""Each package's program imports and searches a CSV outside the checkout, under the seccomp profile."""

import ctypes
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import KEY, serving

TUNING = Path(__file__).parents[3] / "tuning"
ALLOW, ERRNO, MASKED_EQ = 0x7FFF0000, 0x00050000, 7


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    ]


@pytest.fixture(scope="module")
def confine():
    """A function that puts its process under `seccomp.json`, by libseccomp as container runtimes do."""
    profile = json.loads((TUNING / "seccomp.json").read_text())
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(ERRNO | profile["defaultErrnoRet"]))
    for rule in profile["syscalls"]:
        tests = [
            Comparison(one["index"], MASKED_EQ, one["value"], one["valueTwo"]) for one in rule.get("args", [])
        ]
        for name in rule["names"]:
            number = library.seccomp_syscall_resolve_name(name.encode())
            array = (Comparison * len(tests))(*tests)
            assert (
                library.seccomp_rule_add_array(context, ctypes.c_uint32(ALLOW), number, len(tests), array)
                == 0
            ), name

    def load():
        assert library.seccomp_load(context) == 0

    return load


def package(folder, **environment):
    command = [TUNING / "package.sh", os.environ["SHRIKE"], folder]
    subprocess.run(command, check=True, env={"PATH": os.environ["PATH"], **environment})
    return folder


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    return package(tmp_path_factory.mktemp("packages"))


def unpack(kind, packages, folder):
    """Returns the prefix."""
    if kind == "tarball":
        shutil.unpack_archive(next(packages.glob("*.tar.gz")), folder)
        return next(folder.glob("shrike-*"))
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("a .deb needs dpkg-dev")
    subprocess.run(["dpkg-deb", "--extract", next(packages.glob("*.deb")), folder], check=True)
    return folder / "usr"


@pytest.mark.parametrize("kind", ["tarball", "deb"])
def test_a_package_imports_and_searches(kind, packages, confine, tmp_path):
    prefix = unpack(kind, packages, tmp_path)
    program, settings = prefix / "bin/shrike", prefix / "share/shrike/shrike.toml"
    (tmp_path / "huts.csv").write_text("name,beds\nEagle Hut,4\nOtter Lodge,12\n")

    def run(*arguments, **environment):
        options = {"cwd": tmp_path, "env": environment, "preexec_fn": confine, "stdout": subprocess.PIPE}
        return json.loads(subprocess.run([program, *arguments, "--json"], check=True, **options).stdout)

    assert all(finding["verdict"] != "fail" for finding in run("doctor", "--config", settings))
    with serving(tmp_path, program, cwd=tmp_path, preexec_fn=confine) as connect:
        client = connect(KEY)
        server = {"SHRIKE_URL": client.config.nodes[0].url(), "SHRIKE_API_KEY": KEY}
        run("import", "huts.csv", "--collection", "huts", **server)
        assert client.operations.perform("db/compact")["success"]
        assert client.operations.perform("snapshot", {"snapshot_path": "one"})["success"]
        assert run("restore", "snapshots/one", "--data-dir", "restored")["files"] > 0
        assert run("admin", "verify", **server)["success"]
        hits = run("search", "oter", "--collection", "huts", **server)["hits"]
        assert [hit["document"]["beds"] for hit in hits] == [12]
        assert int(client.metrics.retrieve()["typesense_memory_resident_bytes"]) > 0
    assert "WARN" not in (tmp_path / "log").read_text().replace("WARN there are more cores", "")


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="a .deb needs dpkg-dev")
def test_the_maintainer_is_whoever_the_environment_names(packages, tmp_path):
    def maintainer(folder):
        command = ["dpkg-deb", "--field", next(folder.glob("*.deb")), "Maintainer"]
        return subprocess.check_output(command, text=True).strip()

    assert maintainer(packages) == "None (a local build)"
    assert maintainer(package(tmp_path, DEBEMAIL="Kim <kim@example.com>")) == "Kim <kim@example.com>"
