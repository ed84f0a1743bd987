"""Root-mean-square normalization."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _direct, _limits, _operands, _per_request, _source, _tokens
from ._operands import OnDevice, Operand


def _checked(x: object, weight: object) -> dict[str, Operand]:
    x, weight = _operands.typed("x", x, np.float32), _operands.typed("weight", weight, np.float32)
    if x.ndim < 2:
        raise gpulane.ArgumentError(f"x has the shape {x.shape}; expected [tokens, K] or [tokens, heads, K].")
    return {"x": x, "weight": _operands.shaped("weight", weight, x.shape[-1:], "[K] for this x")}


def record_rms_norm(
    rec: gpulane.Recorder,
    x: ArrayLike | OnDevice,
    weight: ArrayLike | OnDevice,
    *,
    eps: float = 1e-6,
    out: OnDevice | None = None,
    tokens: int | gpulane.GraphScalar | None = None,
) -> OnDevice:
    """Record `rms_norm`, and return `out`, or else the result in a new scratch buffer.

    Args:
        tokens: How many of the tokens to compute. The rest of the result is left as it was.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    operands = _checked(x, weight)
    shape = operands["x"].shape
    sizes = {
        "capacity": shape[0],
        "tokens": _tokens.checked(tokens, shape[0]),
        "rows_per_token": math.prod(shape[1:-1]),
        "eps": _per_request.fixed_real("eps", eps, 1e-37),
    }
    out = _operands.result(rec, out, shape, "that of x")
    if out.size == 0:
        return out
    width = 1 if shape[-1] % 4 else 4
    items = shape[-1] // width
    # A driver that runs on a CPU has one vector of threads at work, and pays to switch between them.
    threads = 8 if dev.adapter.kind == "software" else min(256, 32 * _limits.ceil_div(items, 32))
    source = _source.assemble(
        ["rms_norm"],
        {"THREADS": threads, "ITEMS": items, "WIDTH": width},
        [f"alias Item = {'vec4f' if width == 4 else 'f32'};"],
    )
    buffers = {name: _operands.on_device(rec, operand) for name, operand in operands.items()}
    rec.dispatch(
        dev.kernel(source, label="rms_norm"),
        {"sizes": sizes, **{name: one.reshape(-1) for name, one in (buffers | {"out": out}).items()}},
        workgroups=_limits.grid(dev, math.prod(shape[:-1])),
        label="rms_norm",
    )
    return out


def rms_norm(
    dev: gpulane.Device,
    x: ArrayLike | gpulane.Buffer,
    weight: ArrayLike | gpulane.Buffer,
    *,
    eps: float = 1e-6,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return `x / sqrt(mean(x**2) + eps) * weight`, with the mean taken along the last axis.

    Args:
        x: `float32[tokens, K]`, or `float32[tokens, heads, K]` to normalize each head.
        weight: `float32[K]`.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _operands.instance("dev", dev, gpulane.Device)
    operands = _checked(x, weight)

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        out = rec.output("out", buffers["x"].shape, np.float32, zero=False)
        record_rms_norm(rec, buffers["x"], buffers["weight"], eps=eps, out=out)

    return _direct.build(dev, record, operands).run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
