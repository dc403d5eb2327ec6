"""Two Ray nodes in network namespaces that have no route to anywhere else."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.commands import SCRIPTS_FIRST, contents, count_shards, wait_until

HEAD, NODE = "10.77.0.1", "10.77.0.2"
QUICK = {"period_ms": 1000, "timeout_ms": 2000, "failure_threshold": 3}


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


def end(process):
    with suppress(psutil.Error):
        for one in *process.children(recursive=True), process:
            with suppress(psutil.Error):
                one.kill()
    process.communicate()


@pytest.fixture
def hosts():
    """A function that starts a command on a host, and one that sets the link up or down."""
    names = {address: f"depthgen-{secrets.token_hex(4)}" for address in (HEAD, NODE)}
    with ExitStack() as stack:
        for name in names.values():
            if not shutil.which("ip") or subprocess.call(["ip", "netns", "add", name]):
                pytest.skip("needs iproute2, and the right to make network namespaces")
            stack.callback(ip, f"netns delete {name}")
        ip(f"-n {names[HEAD]} link add cable type veth peer name cable netns {names[NODE]}")
        for address, name in names.items():
            ip(f"-n {name} address add {address}/24 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        home = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        env = os.environ | {"HOME": home, "RAY_TMPDIR": home, "PATH": SCRIPTS_FIRST}
        env |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        del env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # which keeps each node to its loopback

        def start(address, *words):
            command = ["ip", "netns", "exec", names[address], *map(str, words)]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            own = env | {"PYTHONUNBUFFERED": "1"}
            stack.callback(end, process := psutil.Popen(command, env=own, **pipes))
            return process

        yield start, lambda state: ip(f"-n {names[NODE]} link set cable {state}")


def test_a_node_whose_link_is_cut_is_given_up_on(hosts, job, reference, tmp_path):
    start, set_link = hosts
    checks = json.dumps({f"health_check_{name}": value for name, value in QUICK.items()})
    nodes = {}
    for address, *words in (
        (HEAD, "--head", "--include-dashboard=false", f"--system-config={checks}"),
        (NODE, f"--address={HEAD}:6379"),
    ):
        words += ["--num-cpus=1", "--object-store-memory=200000000", f"--node-ip-address={address}"]
        nodes[address] = start(address, "ray", "start", "--block", *words)
        said = []
        while "Ray runtime started" not in (line := nodes[address].stdout.readline()):
            assert line, "".join(said)
            said.append(line)
    driver = start(HEAD, sys.executable, "-m", "depthgen", *job, tmp_path, f"--ray={HEAD}:6379")

    def is_writing():
        with suppress(psutil.Error):
            return any("_Actor.write" in p.cmdline()[0] for p in nodes[NODE].children(True))

    wait_until(lambda: (count_shards(tmp_path) and is_writing()) or driver.poll() is not None)
    set_link("down")
    output, _ = driver.communicate(timeout=200)
    assert driver.returncode == 0, output
    assert "Trying shard" in output
    assert contents(tmp_path) == reference
