"""Choosing the next token on the device."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _direct, _limits, _operands, _per_request, _source
from ._operands import OnDevice, Operand

# One for each value of a byte. It is the same on every device, because it sets the order of the draw.
_THREADS = 256


def _checked(logits: object) -> Operand:
    array = _operands.typed("logits", logits, np.float32)
    if array.ndim != 2 or not array.shape[1]:
        raise gpulane.ArgumentError(
            f"logits has the shape {array.shape}; expected [rows, vocabulary], with at least one token."
        )
    return array


def record_sample(
    rec: gpulane.Recorder,
    logits: ArrayLike | OnDevice,
    *,
    temperature: float | gpulane.GraphScalar = 1.0,
    top_k: int | gpulane.GraphScalar = 0,
    top_p: float | gpulane.GraphScalar = 1.0,
    seed: int | gpulane.GraphScalar = 0,
    position: int | gpulane.GraphScalar | OnDevice = 0,
    out: OnDevice | None = None,
) -> OnDevice:
    """Record `sample`, and return `out`, or else the result in a new scratch buffer.

    Each setting may be a scalar, of `float32` or `uint32`, and `position` also a buffer of one `uint32`. A
    scalar that is out of range acts as the nearest value in range.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    logits = _checked(logits)
    settings = {
        "rows": len(logits),
        "vocabulary": logits.shape[1],
        "temperature": _per_request.real("temperature", temperature, 0),
        "top_k": _per_request.count("top_k", top_k),
        "top_p": _per_request.real("top_p", top_p, 0, 1),
        "seed": _per_request.count("seed", seed),
    }
    first = _per_request.position(position)
    out = _operands.result(rec, out, (len(logits),), "[rows]", dtype=np.int32)
    if out.size == 0:
        return out
    bits = _operands.on_device(rec, logits).view(np.uint32)
    rec.dispatch(
        dev.kernel(_source.assemble(["sample"], {"THREADS": _THREADS}), label="sample"),
        {"settings": settings, "position": first, "logits": bits, "out": out},
        workgroups=_limits.grid(dev, len(logits)),
        label="sample",
    )
    return out


def sample(
    dev: gpulane.Device,
    logits: ArrayLike | gpulane.Buffer,
    *,
    temperature: float = 1.0,
    top_k: int = 0,
    top_p: float = 1.0,
    seed: int = 0,
    position: int = 0,
    timeout_s: float | None = None,
) -> NDArray[np.int32]:
    """Return one token for each row of `float32[rows, vocabulary]`, drawn from `softmax(row / temperature)`.

    A logit of -inf is never drawn. A row that has a NaN, or nothing but -inf, gives -1.

    Args:
        temperature: 0 takes the first of the highest logits, and so does `top_k=1`.
        top_k: Keep only this many of the highest logits, and any that equal the last. 0 keeps all.
        top_p: Of those, keep the fewest whose probabilities add up to this, and any that equal the last.
        seed, position: The random number for row `r` depends only on `seed` and on `position + r`. So keep
            one seed for a sequence, and give each of its tokens another position.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _operands.instance("dev", dev, gpulane.Device)
    operands = {"logits": _checked(logits)}

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        record_sample(
            rec,
            buffers["logits"],
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            seed=seed,
            position=position,
            out=rec.output("out", len(buffers["logits"]), np.int32, zero=False),
        )

    return _direct.build(dev, record, operands).run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
