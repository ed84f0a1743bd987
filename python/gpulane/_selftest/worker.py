"""The program in which checks run, so that a driver can crash or hang there.

It reads one request in JSON from each line of its input, and answers with one line. The first request is
{"engine", "adapter"}, which opens a device unless the engine is null. Each later one is {"check": name}.
"""

from __future__ import annotations

import dataclasses
import faulthandler
import functools
import json
import os
import queue
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import gpulane

from .answers import WrongAnswer
from .registry import Figures, Skipped, calls_for

# Python's stack is printed this long before the parent gives up, to show where a check hangs.
_STACK_LEAD_S = 0.5


class _Session:
    def __init__(self) -> None:
        self._calls: dict[str, Callable[[], Figures]] = {}
        self._device: gpulane.Device | None = None

    def open(self, engine: str | None, adapter: int | None) -> dict[str, Any]:
        if self._device is not None:
            self._device.close()
        # With no disk cache, every kernel goes through the compilers, and the user's folder stays as it is.
        self._device = gpulane.Device(adapter=adapter, engine=engine, cache_dir=False) if engine else None
        self._calls = calls_for(self._device)
        described = dataclasses.asdict(self._device.adapter) if self._device else None
        return {"checks": list(self._calls), "adapter": described}

    def run(self, name: str) -> dict[str, Any]:
        figures = self._calls[name]() or {}
        if self._device is not None:
            self._device.synchronize()  # a fault in work that was left behind belongs to this check
        return {"figures": {key: float(value) for key, value in figures.items()}}


def _outcome(call: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    try:
        return {"status": "passed", **call()}
    except Skipped as reason:
        return {"status": "skipped", "detail": str(reason)}
    except WrongAnswer as wrong:
        return {"status": "failed", "cause": "wrong_answer", "detail": str(wrong)}
    except Exception as error:
        if not isinstance(error, gpulane.Error):
            traceback.print_exc()
        return {"status": "failed", "cause": "error", "detail": f"{type(error).__name__}: {error}"}


def _read_requests(descriptor: int, requests: queue.SimpleQueue[dict[str, Any]]) -> None:
    """Also ends this process when its parent goes, even in the middle of a check that hangs."""
    with open(descriptor, "rb") as lines:
        for line in lines:
            requests.put(json.loads(line))
    os._exit(0)


def main(timeout_s: float) -> None:
    # Drivers print too. And on Windows, a library cannot load while a thread is reading standard input.
    parent, replies = os.dup(0), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    warnings.filterwarnings("ignore", message=".*software driver")  # the report says so
    requests = queue.SimpleQueue[dict[str, Any]]()
    threading.Thread(target=_read_requests, args=(parent, requests), daemon=True).start()
    session = _Session()
    reply: dict[str, Any] = {"status": "passed"}  # says that the process has started
    while True:
        sys.stdout.flush()
        print(json.dumps(reply, default=sorted), file=replies, flush=True)
        request = requests.get()
        faulthandler.dump_traceback_later(max(timeout_s - _STACK_LEAD_S, _STACK_LEAD_S))
        if "check" in request:
            reply = _outcome(functools.partial(session.run, request["check"]))
        else:
            reply = _outcome(functools.partial(session.open, request["engine"], request["adapter"]))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main(float(sys.argv[1]))
