"""What a recorder was told, kept so that `Graph.check` and `Graph.trace` can do it again, step by step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from .. import _core

if TYPE_CHECKING:
    from .buffer import Shaped
    from .kernel import Kernel

_UNCHANGING = (_core.View, int, type(None), float, _core.Scalar)
_MAPPINGS = (dict, Mapping)  # the first is much quicker to test for
_NUMPY_VALUES = (np.ndarray, np.generic)


class Declare(NamedTuple):
    kind: _core.PortKind
    name: str
    buffer: Shaped


class Dispatch(NamedTuple):
    kernel: Kernel
    arguments: dict[Any, Any]
    threads: Any
    workgroups: Any
    label: str


class Copy(NamedTuple):
    source: Shaped
    target: Shaped


class Fill(NamedTuple):
    target: Shaped
    item: bytes


class Repeat(NamedTuple):
    count: Any
    flag: Shaped | None
    body: list[Entry]


Entry: TypeAlias = Declare | Dispatch | Copy | Fill | Repeat


def dispatch(
    kernel: Kernel,
    arguments: Mapping[Any, object],
    threads: object,
    workgroups: object,
    label: str | None,
) -> Dispatch:
    """Return the entry for a dispatch that the core has accepted."""
    used = kernel._argument_keys
    kept = {key: snapshot(value) for key, value in arguments.items() if key in used}
    return Dispatch(kernel, kept, snapshot(threads), snapshot(workgroups), label or kernel.label)


def snapshot(value: Any) -> Any:
    """Return a copy of a value that its owner may change later. Buffers and scalars stay themselves."""
    if isinstance(value, _UNCHANGING):
        return value
    if isinstance(value, _MAPPINGS):
        return {key: snapshot(field) for key, field in value.items()}
    if isinstance(value, _NUMPY_VALUES):
        return snapshot(value.tolist()) if value.dtype.hasobject else value.copy()
    if isinstance(value, tuple) and hasattr(value, "_make"):  # a struct may take it by its names
        return value._make(map(snapshot, value))
    return [snapshot(item) for item in value] if isinstance(value, Sequence) else value
