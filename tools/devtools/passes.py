"""Several runs of pytest, two at a time."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from . import venv
from .shell import ROOT, Failure, say


@dataclass(frozen=True)
class Pass:
    """One run of pytest."""

    title: str
    options: list[str]
    env: dict[str, str] = field(default_factory=dict)
    python: Path = venv.PYTHON


def run_two_at_a_time(passes: list[Pass], env: dict[str, str], logs: Path) -> None:
    """Run each pass in its own process and folder, print each as it ends, and raise if any failed."""
    shutil.rmtree(logs, ignore_errors=True)
    logs.mkdir()
    waiting, failed = list(enumerate(passes)), []
    running: dict[int, tuple[subprocess.Popen[bytes], Pass, Path]] = {}
    try:
        while waiting or running:
            while waiting and len(running) < 2:
                index, one = waiting.pop(0)
                say(f"Started: {one.title}")
                log = logs / f"{index}.log"
                command = [one.python, "-m", "pytest", "-p", "no:cacheprovider", *one.options]
                with open(log, "wb") as output:
                    merged = {**os.environ, **env, **one.env}
                    child = subprocess.Popen(command, cwd=ROOT, env=merged, stdout=output, stderr=output)
                running[child.pid] = (child, one, log)
            pid, status = os.wait()
            if pid in running:
                child, one, log = running.pop(pid)
                child.returncode = os.waitstatus_to_exitcode(status)
                say(f"{'FAILED' if child.returncode else 'Passed'}: {one.title}")
                print(log.read_text(errors="replace"), flush=True)
                if child.returncode:
                    failed.append(one.title)
    finally:
        for child, _, _ in running.values():
            child.terminate()
            child.wait()
    if failed:
        raise Failure(f"failed: {'; '.join(failed)}")
