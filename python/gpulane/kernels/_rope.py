"""The rotary position embedding."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane
from gpulane import ArgumentError

from .._compute import values
from . import _direct, _limits, _operands, _per_request, _source, _tokens
from ._operands import OnDevice, Operand

_THREADS = 128
# Their table must fit the smallest limit on a uniform binding.
_MOST_PAIRS = 1024


class Rotation(NamedTuple):
    """The constants and the table of wgsl/rotate.wgsl."""

    sizes: dict[str, int]
    turns: list[tuple[int, int, int, int]]


def rotation(frequencies: object, layout: object, head_size: int, *, prefix: str = "") -> Rotation:
    """`prefix` comes before the two arguments' names in an error."""
    halves = values.choice(f"{prefix}layout", layout, ("interleaved", "halves")) == "halves"
    name, most = f"{prefix}frequencies", min(head_size // 2, _MOST_PAIRS)
    radians = _operands.host_array(name, frequencies)
    if radians.ndim != 1 or len(radians) > most or radians.dtype.kind not in "fiu":
        expected = f"a host array of at most {most} numbers: one for each pair in a head of {head_size}"
        raise values.refuse(name, radians, expected)
    if not np.isfinite(radians).all():
        raise ArgumentError(f"{name} holds {radians[~np.isfinite(radians)][0]}; expected finite numbers.")
    fractions = [int(math.fmod(float(one) / math.tau, 1) * 2**64) % 2**64 for one in radians]
    turns = [(*divmod(one, 2**32), 0, 0) for one in fractions or [0]]
    return Rotation({"PAIRS": len(radians), "HALVES": int(halves)}, turns)


def heads(name: str, value: object) -> Operand:
    array = _operands.typed(name, value, np.float32)
    if array.ndim != 3:
        raise ArgumentError(f"{name} has the shape {array.shape}; expected [tokens, heads, head_size].")
    return array


def record_rope(
    rec: gpulane.Recorder,
    x: ArrayLike | OnDevice,
    frequencies: ArrayLike,
    *,
    position: int | gpulane.GraphScalar | OnDevice = 0,
    layout: str = "interleaved",
    out: OnDevice | None = None,
    tokens: int | gpulane.GraphScalar | None = None,
) -> OnDevice:
    """Record `rope`, and return `out`, or else the result in a new scratch buffer.

    Args:
        position: A number, a `uint32` scalar, or a buffer of one `uint32`.
        tokens: How many of the tokens to compute. The rest of the result is left as it was.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    x = heads("x", x)
    capacity, count, head_size = x.shape
    turning, first = rotation(frequencies, layout, head_size), _per_request.position(position)
    sizes = {
        "capacity": capacity,
        "tokens": _tokens.checked(tokens, capacity),
        "token_size": count * head_size,
        "head_size": head_size,
    }
    out = _operands.result(rec, out, x.shape, "that of x")
    if out.size == 0:
        return out
    rec.dispatch(
        dev.kernel(_source.assemble(["rope"], {"THREADS": _THREADS, **turning.sizes}), label="rope"),
        {
            "sizes": sizes,
            "position": first,
            "turns": turning.turns,
            "x": _operands.on_device(rec, x),
            "out": out,
        },
        workgroups=_limits.grid(dev, _limits.ceil_div(out.size, _THREADS)),
        label="rope",
    )
    return out


def rope(
    dev: gpulane.Device,
    x: ArrayLike | gpulane.Buffer,
    frequencies: ArrayLike,
    *,
    position: int = 0,
    layout: str = "interleaved",
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return `x` with pair `i` of each head of token `t` rotated by `(position + t) * frequencies[i]`.

    Args:
        x: `float32[tokens, heads, head_size]`.
        frequencies: One for each pair, usually `base ** -(np.arange(0, head_size, 2) / head_size)`. With
            fewer, the rest of each head stays as it is.
        layout: "interleaved" pairs `2 * i` with `2 * i + 1`. "halves", which is GPT-NeoX's, pairs `i` with
            `i + len(frequencies)`.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _operands.instance("dev", dev, gpulane.Device)
    operands = {"x": heads("x", x)}

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        out = rec.output("out", buffers["x"].shape, np.float32, zero=False)
        record_rope(rec, buffers["x"], frequencies, position=position, layout=layout, out=out)

    return _direct.build(dev, record, operands).run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
