"""examples/search_service.py, over HTTP on loopback."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

SERVICE = Path(__file__).parents[1] / "examples/search_service.py"
# Three rounds of selection, none of which fills its last block.
TABLE = np.random.default_rng(0).normal(size=(2500, 24)).astype(np.float32)
TABLE[2000] = TABLE[7]


@contextlib.contextmanager
def serving(folder, *options):
    """Gives a function that makes one request, and the service's process."""
    np.save(folder / "table.npy", TABLE)
    command = [sys.executable, SERVICE, folder / "table.npy", "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            log = ""
            while not (port := re.search(r"running on http://127.0.0.1:(\d+)", log)):
                log += server.stderr.readline() or pytest.fail(log)

            def ask(route, body=None):
                with contextlib.closing(
                    http.client.HTTPConnection("127.0.0.1", int(port[1]), timeout=60)
                ) as link:
                    link.request("POST" if body else "GET", route, body)
                    response = link.getresponse()
                    return response.status, json.load(response)

            yield ask, server
        finally:
            server.terminate()  # which also ends its workers
            try:
                log = server.communicate(timeout=60)[1]
            finally:
                server.kill()
        assert "Traceback" not in log and ("shutdown complete" in log or sys.platform == "win32"), log


@pytest.fixture(scope="session")
def ask(engine, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service"), "--engine", engine) as (ask, _):
        yield ask


def test_concurrent_clients_each_get_numpys_answer(ask):
    def search(seed):
        vector, k = np.random.default_rng(seed).normal(size=24), 1 + seed % 32
        status, answer = ask("/search", json.dumps({"vector": vector.tolist(), "k": k}))
        assert status == 200
        cosines = TABLE @ vector / np.linalg.norm(TABLE, axis=1) / np.linalg.norm(vector)
        rows, scores = ([hit[key] for hit in answer["hits"]] for key in ("row", "score"))
        assert len(set(rows)) == k
        np.testing.assert_allclose(scores, np.sort(cosines)[::-1][:k], atol=1e-5)
        np.testing.assert_allclose(scores, cosines[rows], atol=1e-5)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(search, range(128)))


def test_equal_rows_come_in_order(ask):
    _, answer = ask("/search", json.dumps({"vector": TABLE[7].tolist(), "k": 2}))
    assert [hit["row"] for hit in answer["hits"]] == [7, 2000]


def test_a_bad_request_is_told_why_and_the_service_goes_on(ask):
    for body, reason in [
        ("{", "Expecting"),
        ("[]", "24 numbers"),
        (json.dumps({"vector": [1] * 23}), "24 numbers"),
        (json.dumps({"vector": ["1"] * 24}), "24 numbers"),
        (json.dumps({"vector": [float("nan")] * 24}), "finite"),
        (json.dumps({"vector": [1] * 24, "k": 33}), "from 1 to 32"),
    ]:
        status, answer = ask("/search", body)
        assert status == 400 and reason in answer["error"]
    status, answer = ask("/health")
    assert (status, answer["rows"], answer["width"]) == (200, 2500, 24)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shares memory")
def test_workers_share_the_table_and_one_that_dies_is_replaced(tmp_path, driver):
    def wait_for_workers(count):
        while count:
            line = server.stderr.readline() or pytest.fail("the service has ended")
            count -= "startup complete" in line

    def tables_in(process):
        """lavapipe keeps shared memory in a file of its own."""
        maps = Path(f"/proc/{process.pid}/maps").read_text().splitlines()
        return {line.split()[4] for line in maps if "llvmpipe memory fd" in line}

    with serving(tmp_path, "--workers", "2") as (ask, server):
        wait_for_workers(2)
        os.kill(ask("/health")[1]["worker"], signal.SIGKILL)
        wait_for_workers(1)
        test_concurrent_clients_each_get_numpys_answer(ask)
        if driver == "lavapipe":
            parent = psutil.Process(server.pid)
            (table,) = tables_in(parent)
            assert [one for child in parent.children() for one in tables_in(child)] == [table, table]
