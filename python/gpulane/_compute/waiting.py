"""Waiting for jobs in event loops. The core keeps the line and the deadlines; this only wakes tasks."""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from typing import Any

from .. import _core
from .._errors import OutOfMemoryError

# The thread ends once no task has waited for this long, so an idle device has none.
_LINGER_S = 1.0


class _Wait(asyncio.Future[bool]):
    """Gets True when its job has come far enough, and False when the job's time is up."""

    job: _core.Submission | None = None

    def cancel(self, msg: Any = None) -> bool:
        # Now, and not when the task next runs: by then the job's turn may have come.
        if self.job is not None and not self.done():
            self.job._withdraw()
        return super().cancel(msg)

    def wake(self, reached: bool) -> None:
        if not self.done():
            self.set_result(reached)


class Notifier:
    """One thread for a device. It blocks in the core and wakes tasks, so that no loop ever polls."""

    def __init__(self, device: _core.Device) -> None:
        self._device = device
        self._lock = threading.RLock()  # the collector may end an abandoned wait while this thread holds it
        self._waits: dict[int, list[_Wait]] = {}
        self._running = False
        self._last_used = 0.0

    async def wait(self, job: _core.Submission, *, accepted: bool = False, owned: bool = True) -> None:
        """Return when the job has finished or, with `accepted`, no longer needs its caller's memory.

        A job that the task has `owned` is withdrawn if the task is cancelled or the job's time runs out.
        """
        loop = asyncio.get_running_loop()
        with self._lock:
            notice = job._subscribe(accepted)
            if notice is None:
                return
            self._start_thread()
            wait = _Wait(loop=loop)
            self._waits.setdefault(notice, []).append(wait)
        wait.job = job if owned else None
        left_s = job._seconds_left() if owned else None
        timer = None if left_s is None else loop.call_later(left_s, wait.wake, False)
        try:
            if not await wait and job._subscribe(accepted) is not None:
                job._expire()
        except BaseException:
            # A task that is cancelled after its wait has been settled does not cancel the wait.
            if owned:
                job._withdraw()
            raise
        finally:
            wait.job = None
            if timer is not None:
                timer.cancel()
            self._forget(notice, wait)

    def _forget(self, notice: int, wait: _Wait) -> None:
        if notice not in self._waits:
            return
        with self._lock:
            waits = self._waits.get(notice, [])
            if wait in waits:
                waits.remove(wait)
            if not waits:
                self._waits.pop(notice, None)

    def _start_thread(self) -> None:
        self._last_used = time.monotonic()
        if self._running:
            return
        try:
            threading.Thread(target=self._run, name="gpulane-notifier", daemon=True).start()
        except RuntimeError as error:
            raise OutOfMemoryError(f"The system could not start a thread to wait on: {error}.") from None
        self._running = True

    def _run(self) -> None:
        while self._wake_tasks():
            pass

    def _wake_tasks(self) -> bool:
        """Returns whether the thread is to go on."""
        try:
            notices, failed = self._device.take_notices(), False
        except Exception:  # the device is closed or lost, and each task meets that error itself
            notices, failed = [], True
        with self._lock:
            waits = [
                wait
                for notice in (list(self._waits) if failed else notices)
                for wait in self._waits.pop(notice, ())
            ]
            busy = bool(self._waits) or time.monotonic() - self._last_used < _LINGER_S
            going_on = self._running = busy and not failed
        for wait in waits:
            with contextlib.suppress(RuntimeError):  # its loop has been closed
                wait.get_loop().call_soon_threadsafe(wait.wake, True)
        return going_on
