"""The GPUs that a `gpus=` argument names."""

from __future__ import annotations

from collections.abc import Iterable

from .._discovery.results import Discovery, GpuInfo
from .._errors import ArgumentError, NoDeviceError

GpuChoice = Iterable[GpuInfo | str | int] | GpuInfo | str | None
Names = frozenset[str] | None  # ids and indices, as text. None names every GPU.


def gpu_names(given: object) -> Names:
    """Check a `gpus=` argument, and return its names."""
    if given is None:
        return None
    gpus = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    # A bare number is refused, since it may be meant as a count.
    if isinstance(given, int) or not gpus or not all(map(_is_name, gpus)):
        raise ArgumentError(f"gpus is {given!r:.80}; expected a list of GpuInfo, ids or indices.")
    return frozenset(gpu.id if isinstance(gpu, GpuInfo) else str(gpu) for gpu in gpus)


def named(found: Discovery, names: Names) -> list[GpuInfo]:
    """Return the usable GPUs among `names`. Raises ArgumentError for an index that several have."""
    for name in sorted(names or ()):
        if len(ids := [gpu.id for gpu in found.gpus if name in _names_of(gpu)]) > 1:
            raise ArgumentError(f"Several GPUs have the index {name}. Give one of their ids: {ids!r:.800}.")
    return [gpu for gpu in found.gpus if names is None or names & _names_of(gpu)]


def check_present(found: Discovery, names: Names) -> None:
    """Raise NoDeviceError for a name that no GPU of this machine has, usable or not."""
    gpus = [*found.gpus, *(entry.gpu for entry in found.excluded)]
    if unknown := (names or frozenset()).difference(*map(_names_of, gpus)):
        raise NoDeviceError(f"There is no GPU with the id or index {min(unknown)!r:.80}.\n{found.explain()}")


def _is_name(given: object) -> bool:
    return isinstance(given, GpuInfo | str) or (type(given) is int and 0 <= given < 1 << 31)


def _names_of(gpu: GpuInfo) -> set[str]:
    return {gpu.id} if gpu.index is None else {gpu.id, str(gpu.index)}
