"""examples/search_cluster.py, over HTTP on loopback."""

import contextlib
import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray

from support.placing import eventually, h100
from support.scripted_nvml import uuid_of

EXAMPLE = Path(__file__).parents[2] / "examples/search_cluster.py"
TABLE = np.random.default_rng(0).normal(size=(700, 24)).astype(np.float32)
PORT = 8000  # The network is this run's own.
WAIT_S = 240


def ask(route, body=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=WAIT_S)) as link:
        link.request("POST" if body else "GET", route, body and json.dumps(body))
        return json.load(link.getresponse())


def replica_gpus():
    with contextlib.suppress(ConnectionRefusedError):
        return sorted(replica["gpu"] for replica in ask("/health")["replicas"])


def check_search(row):
    cosines = TABLE @ TABLE[row] / np.linalg.norm(TABLE, axis=1)
    answer = ask("/search", {"vector": TABLE[row].tolist(), "k": 3})
    assert [hit["row"] for hit in answer.get("hits", ())] == np.argsort(-cosines)[:3].tolist(), answer


def join(cluster, card):
    """Start a node as the manual says to."""
    command = [sys.executable, "-m", "gpulane", "ray-node", "--", "ray", "start", "--block"]
    command += ["--address", cluster.ray_cluster.address, "--node-ip-address=127.0.0.1", "--num-cpus=1"]
    command += [f"--object-store-memory={150 << 20}", "--disable-usage-stats"]
    return subprocess.Popen(command, env={**os.environ, **cluster.machine(card)[0]})


def kill(process):
    """End a process that was started here, and all of its descendants."""
    if process.poll() is None:
        for child in psutil.Process(process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        process.kill()
        process.wait()


@pytest.mark.timeout(900)
def test_it_keeps_answering_when_a_node_is_killed(cluster, tmp_path, request):
    cluster.add(h100(uuid=uuid_of(0)))
    doomed = join(cluster, h100(uuid=uuid_of(1)))
    request.addfinalizer(lambda: kill(doomed))
    ray.init(address=cluster.ray_cluster.address, _node_ip_address="127.0.0.1")
    eventually(lambda: ray.cluster_resources().get("GPU") == 2, WAIT_S)
    np.save(tmp_path / "table.npy", TABLE)
    options = ["--address", cluster.ray_cluster.address, "--port", str(PORT)]
    with subprocess.Popen([sys.executable, EXAMPLE, tmp_path / "table.npy", *options]) as server:
        try:
            eventually(lambda: replica_gpus() == [uuid_of(0), uuid_of(1)], WAIT_S)
            for row in range(10):
                check_search(row)
            kill(doomed)

            # Every request is answered, from the kill until the replica has been replaced.
            deadline, row = time.monotonic() + WAIT_S, 0
            while row < 10 or replica_gpus() != [uuid_of(0)] * 2:
                assert time.monotonic() < deadline
                check_search((row := row + 1) % len(TABLE))
                time.sleep(0.05)
        finally:
            server.kill()
