"""Running every check on every engine. This process loads no driver, so it always lives to report."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .. import _core
from .._compute import values
from .._errors import ArgumentError
from .process import Worker
from .registry import every_check
from .results import Report, Result

# The result of opening a device has this name.
OPEN = "open"
# A device that hangs in so many checks in a row will hang in the rest.
_MOST_TIMEOUTS = 3
_REPLY_FIELDS = ("status", "cause", "detail", "output", "figures")


def run(
    *,
    engine: str | None,
    adapter: int | None,
    only: Sequence[str],
    timeout_s: float,
    progress: Callable[[str], object],
) -> Report:
    """Run the checks, and return their results.

    Args:
        engine: None is every engine of this platform.
        adapter: An adapter's index. None is the one that `Device()` opens.
        only: Names of checks, or of their cases. Empty is all of them.
        timeout_s: How long one check may take.
        progress: Is told the name of each check as it starts.
    """
    on_device = {OPEN: True} | {name: check.on_device for name, check in every_check().items()}
    chosen = [name.partition("/")[0] for name in only] or list(on_device)
    _refuse_unknown(chosen, list(on_device))
    if engine is not None:
        engines = [values.choice("--engine", engine, ("vulkan", "dawn", "metal"))]
    else:
        engines = ["dawn", "metal"] if _core.has_metal() else ["vulkan", "dawn"]
    targets: list[str | None] = [None] if any(not on_device[name] for name in chosen) else []
    targets += engines if any(on_device[name] for name in chosen) else []

    report = Report()
    for target in targets:
        with contextlib.closing(Worker(timeout_s)) as worker:
            _Pass(worker, report, target, adapter, progress).run(only)
    if report.adapters:  # a driver that is too old for one engine is still right on the other
        report.results = [_skipped_if_unsupported(result) for result in report.results]
    return report


class _Pass:
    """The checks of one engine, or those of the machine."""

    def __init__(
        self,
        worker: Worker,
        report: Report,
        engine: str | None,
        adapter: int | None,
        progress: Callable[[str], object],
    ) -> None:
        self._worker, self._report, self._engine, self._progress = worker, report, engine, progress
        self._opening = {"engine": engine, "adapter": adapter}

    def run(self, only: Sequence[str]) -> None:
        opened = self._record(OPEN, self._opening, keep_success=self._engine is not None)
        if opened["status"] != "passed":
            return
        if self._engine is not None:
            self._report.adapters[self._engine] = opened["adapter"]
        causes: list[str | None] = [None]
        given_up = None
        for name in _selected(opened["checks"], only):
            if not given_up and causes[-1] not in (None, "wrong_answer"):
                given_up = self._recover(causes)
            if given_up:
                self._report.results.append(Result(name, self._engine, "skipped", detail=given_up))
            else:
                causes.append(self._record(name, {"check": name}).get("cause"))

    def _recover(self, causes: list[str | None]) -> str | None:
        """Open the device afresh, since it may be lost. Returns why the other checks cannot run, if so."""
        if causes[-_MOST_TIMEOUTS:] == ["timeout"] * _MOST_TIMEOUTS:
            return f"Not run: {_MOST_TIMEOUTS} checks in a row did not finish."
        reply = self._worker.ask(self._opening)
        if reply["status"] != "passed":
            return f"Not run: the device did not open again after a failure. {reply['detail']}"
        return None

    def _record(self, name: str, request: dict[str, Any], *, keep_success: bool = True) -> dict[str, Any]:
        self._progress(f"{self._engine}: {name}" if self._engine else name)
        start = time.monotonic()
        reply = self._worker.ask(request)
        if keep_success or reply["status"] != "passed":
            fields = {key: reply[key] for key in _REPLY_FIELDS if key in reply}
            duration_s = round(time.monotonic() - start, 3)
            self._report.results.append(Result(name, self._engine, duration_s=duration_s, **fields))
        return reply


def _selected(names: list[str], only: Sequence[str]) -> list[str]:
    for wanted in only:
        cases = [name for name in names if name.startswith(wanted.partition("/")[0] + "/")]
        if "/" in wanted and cases:
            _refuse_unknown([wanted], cases)
    # A check that is skipped as a whole has no cases, and stands for any that was asked for.
    wholes = {wanted.partition("/")[0] for wanted in only}
    return [
        name for name in names if not only or name in wholes or name in only or name.split("/")[0] in only
    ]


def _refuse_unknown(wanted: Iterable[str], known: list[str]) -> None:
    for name in wanted:
        if name not in known:
            raise ArgumentError(f"There is no check {values.describe(name)}. There are: {', '.join(known)}.")


def _skipped_if_unsupported(result: Result) -> Result:
    if result.name == OPEN and (result.detail or "").startswith("UnsupportedError"):
        return dataclasses.replace(result, status="skipped", cause=None, output=None)
    return result
