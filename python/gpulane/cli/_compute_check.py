"""The compute section of `gpulane doctor`. It is a program too, so that a driver can crash or hang in it."""

from __future__ import annotations

import json
import os
import subprocess
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

from .._errors import Error
from ._findings import Finding

if TYPE_CHECKING:
    from .._discovery.results import Discovery

_MARK = "\x01gpulane "  # drivers print too
_LEAST_TIMEOUT_S = 30.0


def findings(found: Discovery, timeout_s: float) -> Iterator[Finding]:
    """Say which adapters open. Nothing here is a problem: a GPU may be meant for CUDA or ROCm alone."""
    from .._discovery.child import interpreter

    python = interpreter()
    if os.environ.get("GPULANE_SYSROOT"):
        yield Finding("note", "adapters", "Not opened, because GPULANE_SYSROOT is set.")
    elif any(driver.state == "timeout" for driver in found.drivers):
        yield Finding("note", "adapters", "Not opened, because a driver is stuck.")
    elif not python:
        yield Finding("note", "adapters", "Not opened, because this program cannot start a child process.")
    else:
        yield from _ask_child(python, max(timeout_s, _LEAST_TIMEOUT_S))


def _ask_child(python: str, timeout_s: float) -> Iterator[Finding]:
    command = [python, "-P", "-m", __name__]
    try:
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout_s)
        output, code = child.stdout, child.returncode
        failure = f"crashed ({f'signal {-code}' if code < 0 else f'exit status {code}'})" if code else None
    except subprocess.TimeoutExpired as expired:
        output, failure = expired.stdout or b"", f"did not finish within {timeout_s:g} s"
    for line in output.decode(errors="replace").splitlines(keepends=True):
        if _MARK in line and line.endswith("\n"):
            yield Finding(*json.loads(line.partition(_MARK)[2]))
    if failure:
        yield Finding("warning", "adapters", f"The check {failure}.", "Reinstall the driver, or update it.")


def _check_here() -> Iterator[Finding]:
    from .. import Device, discover
    from .._compute.adapters import for_core, survey

    gpus = discover(isolate=True).gpus  # which keeps a driver that crashes out of this process
    try:
        seen = survey()
    except Error as error:
        yield Finding("warning", "adapters", str(error))
        return
    listed = seen.adapters
    for problem in seen.problems if not listed else ():
        yield Finding("note", "adapters", f"Vulkan: {problem}.")
    for adapter in listed:
        subject = f"{adapter.index}: {adapter.name}"
        about = f"{adapter.backend}, {adapter.kind}" + (f", {adapter.gpu_id}" if adapter.gpu_id else "")
        if adapter.gpu_id and all(gpu.id != adapter.gpu_id for gpu in gpus):
            yield Finding("note", subject, f"{about}: not opened, because its GPU is excluded.")
            continue
        try:
            with Device(adapter=adapter, allow_software=True, cache_dir=False) as device:
                yield Finding("ok", subject, f"{about}: opens on the {device.engine} engine.")
        except Error as error:
            yield Finding("warning", subject, f"{about}: does not open. {error}")
    for gpu in gpus:
        if all(adapter.gpu_id != gpu.id for adapter in listed):
            yield Finding("warning", gpu.name, for_core(gpu).no_adapter(), seen.core.driver_advice())
    if not listed and not gpus:
        yield Finding("note", "adapters", "There is none.", seen.core.software_advice() or None)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for finding in _check_here():
        print(_MARK + json.dumps(finding), flush=True)
