"""The parent's side of a worker process: it turns a crash or a hang into a reply like any other."""

from __future__ import annotations

import contextlib
import json
import queue
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from typing import IO, Any

from .._discovery.child import interpreter
from .._errors import UnsupportedError

_LEAST_START_S = 60.0
# A process that is stuck inside a kernel driver may never end.
_END_S = 5.0
_OUTPUT_CHARACTERS = 4000


class Worker:
    """Runs worker.py. The process starts at the first request, and again after one that ended it."""

    def __init__(self, timeout_s: float) -> None:
        python = interpreter()
        if python is None:
            raise UnsupportedError("The selftest runs in child processes, which this program cannot start.")
        self._command = [python, "-P", "-m", f"{__package__}.worker", str(timeout_s)]
        self._timeout_s = timeout_s
        self._child: subprocess.Popen[bytes] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix="gpulane-selftest-", ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "output")

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the worker's reply. A failure has an "output": what the process printed meanwhile."""
        printed_before = self._log.stat().st_size if self._child else 0
        reply = {"status": "passed"} if self._child else self._start()
        if self._child and self._child.stdin:
            with contextlib.suppress(OSError):  # it has died, which the reader reports
                self._child.stdin.write(json.dumps(request).encode() + b"\n")
            reply = self._receive(self._timeout_s)
        if reply["status"] == "failed":
            printed = self._log.read_bytes()[printed_before:].decode(errors="replace").strip()
            return {**reply, "output": printed[-_OUTPUT_CHARACTERS:] or None}
        return reply

    def stop(self) -> int | None:
        """End the process, and return its exit status if there is one."""
        child, self._child = self._child, None
        if child is None:
            return None
        child.kill()
        if child.stdin:
            child.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(_END_S)
        return child.returncode

    def close(self) -> None:
        self.stop()
        self._folder.cleanup()

    def _start(self) -> dict[str, Any]:
        with open(self._log, "wb") as log:
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(self._command, bufsize=0, stdin=pipe, stdout=pipe, stderr=log)
        self._lines = queue.SimpleQueue[bytes]()
        threading.Thread(target=_read_lines, args=(self._child.stdout, self._lines), daemon=True).start()
        return self._receive(max(self._timeout_s, _LEAST_START_S))

    def _receive(self, timeout_s: float) -> dict[str, Any]:
        try:
            line = self._lines.get(timeout=timeout_s)
        except queue.Empty:
            self.stop()
            return {"status": "failed", "cause": "timeout", "detail": f"It took more than {timeout_s:g} s."}
        if line:
            return dict(json.loads(line))
        if self._child:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(_END_S)
        return {"status": "failed", "cause": "crash", "detail": f"The process ended {_ending(self.stop())}."}


def _read_lines(pipe: IO[bytes], lines: queue.SimpleQueue[bytes]) -> None:
    """Passes on each reply, and an empty line at the end. A site's own start-up code may print first."""
    with pipe:
        for line in pipe:
            if line.startswith(b'{"status"') and line.endswith(b"\n"):
                lines.put(line)
    lines.put(b"")


def _ending(status: int | None) -> str:
    if status is not None and status < 0:
        return f"by signal {-status} ({signal.strsignal(-status)})"
    return f"with exit status {status}"
