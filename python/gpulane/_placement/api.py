"""The function that makes a reservation."""

from __future__ import annotations

import math
from collections.abc import Iterable
from numbers import Real

from .._discovery.api import _runners
from .._discovery.choosing import check_count
from .._discovery.runner import Runner
from .._errors import ArgumentError
from .lease import Lease
from .naming import GpuChoice, gpu_names
from .request import Request, memory_size
from .reserving import Reservation

_MAX_LABEL_CHARACTERS = 1024


def reserve(
    memory: int | str,
    *,
    count: int = 1,
    timeout_s: float | None = 0,
    gpus: GpuChoice = None,
    runners: Iterable[Runner] | Runner = (),
    same_model: bool = True,
    overhead: int | str | None = None,
    label: str | None = None,
) -> Lease:
    """Choose GPUs and claim memory on them, in one step that no other process can come between.

        with gpulane.reserve("30 GiB", count=2, timeout_s=60) as lease:
            subprocess.run(command, env={**os.environ, **lease.env})

    A lease is an agreement between those who call `reserve`. It allocates nothing and enforces nothing.

    Args:
        memory: How much on each GPU: bytes, or a size such as "30 GiB".
        count: How many GPUs. They are chosen as by `Discovery.select`.
        timeout_s: How long to wait for room. Callers are served in order. None waits without limit.
        gpus: Choose only among these, each given as a GpuInfo, its id or its index.
        runners: Choose only among the GPUs that any of these accepts.
        same_model: Whether the GPUs must be of one model.
        overhead: As for `discover`.
        label: Text that `leases()` shows.

    Returns:
        The Lease, which ends with its `with` block, its `release()` or this process.

    Raises:
        NoDeviceError: The memory cannot be had in time, or could never be had here. The text says why.
        Error: The ledger's folder cannot be used.
    """
    memory_bytes = memory_size(memory)
    if label is not None and not (isinstance(label, str) and len(label) <= _MAX_LABEL_CHARACTERS):
        raise ArgumentError(
            f"label is {label!r:.80}; expected text of at most {_MAX_LABEL_CHARACTERS} characters."
        )
    request = Request(
        memory_bytes,
        check_count(count),
        gpu_names(gpus),
        _runners(runners),
        bool(same_model),
        overhead,
        label,
    )
    return Reservation(request, _seconds(timeout_s)).wait()


def _seconds(given: object) -> float:
    if given is None:
        return math.inf
    if isinstance(given, bool) or not isinstance(given, Real) or given < 0 or given != given:
        raise ArgumentError(f"timeout_s is {given!r:.80}; expected a number of seconds, 0 or more, or None.")
    return float(given) if given < 1e9 else math.inf
