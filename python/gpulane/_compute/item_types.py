"""Describing a NumPy dtype to the core, which compares it with a shader's types."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._errors import ArgumentError
from .values import Reading

SCALAR_TYPES = {
    np.dtype(f"{name[0]}{int(name[1:]) // 8}"): scalar
    for name, scalar in _core.ScalarType.__members__.items()
    if name != "bool"
}
# NumPy has no bfloat16, so a tensor of it arrives as its bits, with a mark. The dtype equals uint16.
BFLOAT16_BITS = np.dtype(np.uint16, metadata={"bits_of": "bfloat16"})
_MOST_FIELDS = 1 << 18


def is_bfloat16_bits(dtype: np.dtype[Any]) -> bool:
    return dtype.metadata is not None and dtype.metadata == BFLOAT16_BITS.metadata and dtype == BFLOAT16_BITS


def kind_of(dtype: np.dtype[Any]) -> str:
    """NumPy's letter for the kind of number, also for ml_dtypes' types, which NumPy files under "V"."""
    if is_bfloat16_bits(dtype):
        return "f"
    if dtype.kind != "V" or issubclass(dtype.type, np.void):
        return dtype.kind
    return (
        "f" if "float" in dtype.name else "u" if "uint" in dtype.name else "i" if "int" in dtype.name else "V"
    )


def is_padding(name: str) -> bool:
    """Whether a field of this name may lie where the shader's struct has nothing."""
    return name.startswith("_") or name.lower().startswith("pad")


def item_type(dtype: np.dtype[Any]) -> _core.ItemType:
    """The core's form of `dtype`. Raises ArgumentError for one that cannot go on a device."""
    if is_bfloat16_bits(dtype):  # which the cache would take for uint16
        return _core.ItemType("bfloat16", "f", 2, False, [], [])
    return _item_type(dtype)


@functools.lru_cache(maxsize=256)
def _item_type(dtype: np.dtype[Any]) -> _core.ItemType:
    with Reading("dtype", dtype):
        runs = list(itertools.islice(_runs(dtype, 0, False), _MOST_FIELDS + 1))
        if len(runs) > _MOST_FIELDS:
            raise ArgumentError(
                f"The dtype has more than {_MOST_FIELDS} fields. Give its bytes, with view(np.uint8)."
            )
        if dtype.itemsize == 0:
            raise ArgumentError(f"The dtype {dtype} has no size.")
        name = ascii(str(dtype))[1:-1].replace("\\'", "'")[:200]
        runs.sort(key=lambda run: run[0])
        structured = dtype.names is not None
        return _core.ItemType(name, kind_of(dtype), dtype.itemsize, structured, runs, list(_fields(dtype, 0)))


def _members(dtype: np.dtype[Any]) -> Iterator[tuple[str, np.dtype[Any], int]]:
    fields: Any = dtype.fields
    for name in dtype.names or ():
        field, offset = fields[name][:2]
        yield name, field, offset


def _runs(
    dtype: np.dtype[Any], offset: int, padding: bool
) -> Iterator[tuple[int, _core.ScalarType | None, int, bool]]:
    """The offset, the type and the count of each run of scalars, and whether it is named like padding."""
    count = 1
    while dtype.subdtype:
        dtype, count = dtype.base, count * math.prod(dtype.shape)
    if dtype.names is not None:
        for index in range(min(count, _MOST_FIELDS + 1)):
            for name, field, at in _members(dtype):
                yield from _runs(field, offset + index * dtype.itemsize + at, padding or is_padding(name))
    elif dtype.kind not in "biufcV":
        raise ArgumentError(f"The dtype {dtype} cannot go on a device: only numbers can.")
    elif not dtype.isnative:
        raise ArgumentError(f"The dtype {dtype} is big-endian, and a device's memory is little-endian.")
    elif dtype.kind != "V":
        yield offset, SCALAR_TYPES.get(dtype), count, padding


def _fields(dtype: np.dtype[Any], offset: int) -> Iterator[tuple[str, int, int]]:
    """The name, the offset and the bytes of a row of each field that holds data."""
    for name, field, at in _members(dtype):
        base = field.base
        if not name.lstrip("_").lower().startswith("pad") and (base.kind != "V" or base.names):
            row_bytes = field.shape[-1] * base.itemsize if field.ndim > 1 and not base.names else 0
            yield name.encode(errors="replace").decode(), offset + at, row_bytes
            yield from _fields(base, offset + at)
