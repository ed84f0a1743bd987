"""The functions that read the machine."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import lru_cache
from numbers import Real
from typing import Any

from .. import _core
from .._errors import ArgumentError
from .child import allow_child_probes
from .records import CpuInfo, DriverStatus, ExcludedGpu, GpuInfo, GpuUsage, Link, SystemInfo
from .results import Discovery
from .runner import Runner
from .sizes import size_text

allow_child_probes()


def discover(
    *,
    runners: Iterable[Runner] | Runner = (),
    overhead: int | str | None = None,
    timeout_s: float = 30.0,
    isolate: bool = False,
    rescan: bool = False,
) -> Discovery:
    """Return the GPUs that this process can use, and a description of its host.

    Memory figures, health, modes and the visibility variables are read on every call. The list of GPUs is
    remembered until a mode changes it. A driver that fails is described in the result, and raises nothing.

    Args:
        runners: Keep the GPUs that any of these accepts. With none, keep all.
        overhead: Memory to hold back on each GPU: bytes, or a size such as "512 MiB". None is
            GPULANE_GPU_OVERHEAD, else OLLAMA_GPU_OVERHEAD, else 0.
        timeout_s: How long a driver may take. One that takes longer has the state "timeout".
        isolate: Ask each driver in a child process, so that one that crashes has the state "error".
        rescan: Ask the drivers for the list of GPUs again.

    Raises:
        ArgumentError: An argument or an environment variable is wrong.

    Example:
        ```python
        found = gpulane.discover()
        print([(gpu.name, gpu.free_bytes) for gpu in found.gpus])
        ```
    """
    return discover_with_load(_runners(runners), overhead, timeout_s, isolate, rescan, with_load=False)[0]


def discover_with_load(
    runners: Sequence[Runner],
    overhead: int | str | None,
    timeout_s: float,
    isolate: bool = False,
    rescan: bool = False,
    *,
    with_load: bool = True,
) -> tuple[Discovery, dict[str, GpuUsage]]:
    """Return what `discover` does, and from the same reading the load of every GPU, excluded or not."""
    size = None if overhead is None else size_text(overhead, "overhead")
    rows, links, readings, drivers, system, loads = _core.discover(
        size, check_timeout(timeout_s), bool(isolate), bool(rescan), with_load
    )
    known_gpus, known_links = _converted(rows, links)
    gpus, excluded = [], []
    for known, reading in zip(known_gpus, readings, strict=True):
        # A frozen dataclass's __init__ would take longer than asking the drivers does.
        gpu = object.__new__(GpuInfo)
        fields = known.copy()
        (
            fields["total_bytes"],
            fields["free_bytes"],
            fields["memory_pool_total_bytes"],
            fields["memory_pool_free_bytes"],
            fields["health"],
            fields["health_detail"],
            fields["health_remedy"],
            fields["compute_mode"],
            holders,
            exclusion,
        ) = reading
        if holders:
            fields["occupied"] = os.getpid() not in holders
        object.__setattr__(gpu, "__dict__", fields)
        if exclusion:
            excluded.append(ExcludedGpu(gpu, *exclusion))
        elif not runners or any(runner.accepts(gpu) for runner in runners):
            gpus.append(gpu)
        else:
            objections = "; ".join(dict.fromkeys(str(runner._objection(gpu)) for runner in runners))
            excluded.append(ExcludedGpu(gpu, f"No runner accepts it: {objections}.", "runner", None))
    found = Discovery(tuple(gpus), tuple(excluded), _statuses(drivers), _system(system), known_links)
    return found, {row[0]: load for row, load in zip(rows, loads, strict=True)} if with_load else {}


def free_memory(
    *, overhead: int | str | None = None, timeout_s: float | None = None
) -> dict[str, int | None]:
    """Return the free bytes of each usable, visible GPU by its id, read now. Unknown is None.

    Args:
        overhead: As for `discover`.
        timeout_s: How long a driver may take. None is 3 s, and 30 s in the first call, which finds the GPUs.
            A GPU that takes longer gives None, and later calls skip it until it has answered. A
            deadline needs a second thread; `math.inf` is quicker, and hangs if a driver does.

    Raises:
        ArgumentError: An argument or an environment variable is wrong.
    """
    if overhead is None and timeout_s is None:
        return _core.free_memory(None, None)
    return _core.free_memory(
        None if overhead is None else size_text(overhead, "overhead"),
        None if timeout_s is None else check_timeout(timeout_s),
    )


def system_info() -> SystemInfo:
    """Return the host's memory and processors, without loading any GPU driver."""
    return _system(_core.system_info())


_Rows = tuple[tuple[Any, ...], ...]
_Converted = tuple[list[dict[str, Any]], tuple[Link, ...]]
_last: tuple[_Rows | None, _Converted] = (None, ([], ()))


def _converted(rows: _Rows, links: _Rows) -> _Converted:
    """The core gives the very same rows until the list of GPUs changes."""
    global _last
    last = _last
    if last[0] is not rows:
        gpus = [dict(vars(GpuInfo(*row)).items()) for row in rows]
        _last = last = rows, (gpus, tuple(Link(*row) for row in links))
    return last[1]


@lru_cache(maxsize=1)
def _statuses(rows: tuple[tuple[Any, ...], ...]) -> tuple[DriverStatus, ...]:
    return tuple(DriverStatus(*row) for row in rows)


_cpu = lru_cache(maxsize=1)(CpuInfo)


def _system(row: tuple[Any, ...]) -> SystemInfo:
    total, available, free_swap, cpu = row
    return SystemInfo(total, available, free_swap, _cpu(*cpu))


def _runners(given: object) -> list[Runner]:
    if type(given) is tuple and not given:
        return []
    runners: list[Any] = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(runner, Runner) for runner in runners):
        raise ArgumentError(f"runners is {given!r:.80}; expected a list of gpulane.Runner.")
    return runners


def check_timeout(given: object) -> float:
    """Return a number of seconds, or raise ArgumentError."""
    if type(given) is float and given > 0:
        return given
    if isinstance(given, bool) or not isinstance(given, Real) or given <= 0 or given != given:
        raise ArgumentError(f"timeout_s is {given!r:.80}; expected a number of seconds above 0.")
    return float(given) if given < 1e9 else 1e9
