"""Every test here has a made-up machine and a ledger of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

import gpulane
from discovery.conftest import built, machine, no_nvidia, nvidia  # noqa: F401

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    """The ledger's folder, which does not exist yet."""
    monkeypatch.setenv("GPULANE_LEASE_DIR", str(tmp_path / "ledger"))
    return tmp_path / "ledger"


@pytest.fixture
def reserve():
    """gpulane.reserve, with each lease released after the test."""
    made = []

    def run(*args, **options):
        made.append(gpulane.reserve(*args, **options))
        return made[-1]

    yield run
    for lease in made:
        lease.release()


@pytest.fixture
def start():
    """Starts Python with these arguments and pipes for its streams. It is killed after the test."""
    started = []

    def run(*args, prefix=(), **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*prefix, sys.executable, *map(os.fspath, args)]
        started.append(subprocess.Popen(command, text=True, **{**pipes, **options}))
        return started[-1]

    yield run
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def holder(start):
    """Starts a process that runs `code`, and returns it once it has. It runs each line that it is told."""

    def run(code, **options):
        lines = ["import os, sys, gpulane", textwrap.dedent(code), "print(flush=True)"]
        lines += ["for line in sys.stdin: exec(line); print(flush=True)"]
        process = start("-c", "\n".join(lines), **options)

        def tell(line=None):
            if line:
                print(line, file=process.stdin, flush=True)
            assert process.stdout.readline() == "\n", process.stderr.read()

        process.tell = tell
        tell()
        return process

    return run
