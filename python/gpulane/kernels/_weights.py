"""Dense weights and experts on the device."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

import gpulane
from gpulane import ArgumentError

from . import _limits, _operands
from ._direct import RecentGraphs
from ._formats import FORMATS, PANEL, Bytes, Format
from ._limits import ceil_div

KINDS = tuple(FORMATS)
"""The names of the weight formats that can be uploaded, such as "Q4_K"."""

# No variant's workgroup has more rows, so a cut at a multiple of this wastes no thread.
_TILE_ROWS = 64
_FLOAT_KINDS = {np.dtype("<f4"): "F32", np.dtype("<f2"): "F16"}


@dataclass(frozen=True)
class Shard:
    """Some rows of some experts: as much as one dispatch binds."""

    experts: range
    rows: range
    buffer: _operands.OnDevice
    gain: float = 1.0


class Tensor:
    """What the kernels see of weights. Dense ones are a single expert."""

    def __init__(
        self, device: gpulane.Device, kind: str, shape: tuple[int, ...], shards: tuple[Shard, ...]
    ) -> None:
        self.device, self.kind, self.shape = device, kind, shape
        self._shards = shards
        self._graphs = RecentGraphs()

    @property
    def nbytes(self) -> int:
        """The device memory that the weights take: as in the file, rounded up to 16 bytes."""
        return sum(shard.buffer.nbytes for shard in self._shards)


class Weights(Tensor):
    """`W[N, K]` on a device, from `upload_weights`. Its memory is freed with the last reference.

    Attributes:
        device: Where it is.
        kind: One of `KINDS`.
        shape: `(N, K)`, in weights.
    """

    def __repr__(self) -> str:
        n, k = self.shape
        return f"<Weights {self.kind}, N={n}, K={k}, {self.nbytes} bytes>"


class ExpertWeights(Tensor):
    """`W[experts, N, K]` on a device, from `upload_experts`. Its memory is freed with the last reference.

    Attributes:
        device: Where it is.
        kind: One of `KINDS`.
        shape: `(experts, N, K)`, in weights.
    """

    def __repr__(self) -> str:
        experts, n, k = self.shape
        return f"<ExpertWeights {self.kind}, {experts} experts, N={n}, K={k}, {self.nbytes} bytes>"


_Kind = TypeVar("_Kind", bound=Tensor)


def weights_on(dev: gpulane.Device, name: str, value: object, kind: type[_Kind]) -> _Kind:
    weights = _operands.instance(name, value, kind)
    if weights.device is not dev:
        raise ArgumentError(f"{name} was uploaded to another device: {weights.device!r}, not {dev!r}.")
    return weights


def upload_weights(dev: gpulane.Device, raw: Any, kind: Any = None) -> Weights:
    """Upload a dense matrix without changing any value, and return it. It may exceed the largest binding.

    Args:
        raw: `uint8[N, row_bytes]` as GGUF stores it, a tensor of `gguf.GGUFReader`, or `[N, K]` in float32
            or float16.
        kind: One of `KINDS`, in any letter case, or a `gguf.GGMLQuantizationType`. Only bytes need it.

    Raises:
        ArgumentError: The kind is not supported, or the array does not fit it. Nothing has been uploaded.
    """
    _operands.instance("dev", dev, gpulane.Device)
    form, data, k = _checked(raw, kind, ("N",))
    return Weights(dev, form.name, (len(data), k), _upload(dev, form, data[None]))


def upload_experts(dev: gpulane.Device, raw: Any, kind: Any = None) -> ExpertWeights:
    """Upload and return one matrix for each expert, as `upload_weights` does for a dense matrix.

    `raw` is `uint8[experts, N, row_bytes]`.

    Raises:
        ArgumentError: The kind is not supported, or the array does not fit it. Nothing has been uploaded.
    """
    _operands.instance("dev", dev, gpulane.Device)
    form, data, k = _checked(raw, kind, ("experts", "N"))
    return ExpertWeights(dev, form.name, (*data.shape[:2], k), _upload(dev, form, data))


def _format(kind: object, owner: str = "") -> Format:
    name = getattr(kind, "name", kind)
    if not (isinstance(name, str) and name.upper() in FORMATS):
        raise ArgumentError(
            f"The type {name!r:.80} is unsupported{owner}; kind must be one of {', '.join(FORMATS)}."
        )
    return FORMATS[name.upper()]


def _checked(raw: Any, kind: object, axes: tuple[str, ...]) -> tuple[Format, Bytes, int]:
    """The format, the bytes with these axes before a row's, and K."""
    name, own = "raw", None
    if hasattr(raw, "tensor_type"):
        name = f"The tensor {raw.name!r:.120}"
        own, raw = _format(raw.tensor_type, f" (in the tensor {raw.name!r:.120})"), raw.data
    data = _operands.host_array(name, raw)
    given = f"{data.dtype}{list(data.shape)}"
    if data.dtype in _FLOAT_KINDS and data.ndim:
        own, data = FORMATS[_FLOAT_KINDS[data.dtype]], np.ascontiguousarray(data).view(np.uint8)
    if data.dtype != np.uint8 or data.ndim != len(axes) + 1:
        raise ArgumentError(
            f"{name} is {given}; expected uint8[{', '.join(axes)}, row_bytes], the blocks as GGUF stores "
            f"them, or [{', '.join(axes)}, K] in float32 or float16."
        )
    form = own if own is not None and kind is None else _format(kind)
    if own is not None and form is not own:
        raise ArgumentError(f"{name} is {own.name}, but kind is {form.name}. It holds {given}.")
    row_bytes = data.shape[-1]
    if row_bytes == 0 or row_bytes % form.block_bytes:
        raise ArgumentError(
            f"{name} has a row length of {row_bytes} bytes, which is not a whole number of {form.name} "
            f"blocks. A block is {form.block_bytes} bytes, and K must be a multiple of its "
            f"{form.block_weights} weights."
        )
    if "experts" in axes and not 1 <= len(data) <= _limits.MAX_EXPERTS:
        raise ArgumentError(f"{name} has {len(data)} experts; expected 1 to {_limits.MAX_EXPERTS}.")
    return form, data, row_bytes // form.block_bytes * form.block_weights


def _upload(dev: gpulane.Device, form: Format, data: Bytes) -> tuple[Shard, ...]:
    experts, n, row_bytes = data.shape
    expert_step, row_step = _shard_shape(_limits.binding_bytes(dev) // 16 * 16, experts, n, row_bytes)
    return tuple(
        _upload_shard(dev, form, data, range(experts)[e : e + expert_step], range(n)[r : r + row_step])
        for e in range(0, experts, expert_step)
        for r in range(0, n, row_step)
    )


def _shard_shape(limit: int, experts: int, n: int, row_bytes: int) -> tuple[int, int]:
    """The experts and the rows of a shard. It cuts rows first: then no slot is for another shard."""
    padded = max(ceil_div(n, PANEL), 1) * PANEL
    for count, step in ((experts, min(_TILE_ROWS, padded)), (1, PANEL)):
        fit = limit // (count * row_bytes)
        if fit >= step:
            cuts = 1 if fit >= padded else ceil_div(padded, fit - fit % step)
            rows = min(ceil_div(padded, cuts * step) * step, padded)
            return limit // (rows * row_bytes), rows
    raise gpulane.UnsupportedError(
        f"A row has {row_bytes} bytes. The kernels bind at least {PANEL} rows, and this device binds at "
        f"most {limit} bytes."
    )


def _upload_shard(dev: gpulane.Device, form: Format, data: Bytes, experts: range, rows: range) -> Shard:
    part = data[experts.start : experts.stop, rows.start : rows.stop].reshape(-1, data.shape[2])
    gain = 2.0 ** min(15 - math.frexp(form.largest_weight(part))[1], 100)
    return Shard(experts, rows, dev.upload(form.pack(part)), gain)
