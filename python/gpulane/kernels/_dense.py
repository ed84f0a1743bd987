"""The f16 product, on the same tiles as the quantized ones: what they would reach with nothing to unpack."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from . import _direct, _limits, _operands, _tokens
from ._choice import choose
from ._operands import OnDevice, Operand
from ._product import Product
from ._variants import Problem
from ._weights import Shard


def checked(a: object, b: object) -> tuple[Problem, dict[str, Operand]]:
    a, b = _operands.typed("a", a, np.float16), _operands.typed("b", b, np.float16)
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise gpulane.ArgumentError(
            f"a has the shape {a.shape} and b {b.shape}; expected [M, K] and [N, K], with the same K."
        )
    (m, k), n = a.shape, len(b)
    return Problem("F16", "broadcast", 1, n, k, m, 1), {"a": a, "b": b}


def record_matmul_f16(
    rec: gpulane.Recorder,
    a: ArrayLike | OnDevice,
    b: ArrayLike | OnDevice,
    *,
    out: OnDevice | None = None,
    variant: str | None = None,
) -> OnDevice:
    """Record `matmul_f16`, and return `out`, or else the result in a new scratch buffer.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    problem, operands = checked(a, b)
    chosen = choose(dev, problem, variant)
    out = _operands.result(rec, out, (problem.tokens, problem.n), "[M, N]")
    if out.size == 0:
        return out
    # As bytes, so that a device without shader-f16 can bind them.
    a, b = (_operands.on_device(rec, operand).view(np.uint8) for operand in operands.values())
    shards = [
        Shard(range(1), range(run.start, run.stop), b[run].reshape(-1))
        for run in _limits.passes(dev, problem.n, [2 * problem.k])
    ]
    product = Product("matmul", problem, chosen, shards, dense=True, x_f16=True)
    for run in _tokens.runs(dev, problem.tokens, None, [2 * problem.k, 4 * problem.n]):
        product.record(rec, run, {"x": a[run.rows].reshape(-1), "out": out[run.rows]})
    return out


def record_as_output(variant: str | None, rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
    a, b = buffers["a"], buffers["b"]
    record_matmul_f16(
        rec, a, b, out=rec.output("out", (len(a), len(b)), np.float32, zero=False), variant=variant
    )


def matmul_f16(
    dev: gpulane.Device,
    a: ArrayLike | gpulane.Buffer,
    b: ArrayLike | gpulane.Buffer,
    *,
    variant: str | None = None,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return `a @ b.T` for `float16[M, K]` and `float16[N, K]`, summed in float32, as `float32[M, N]`.

    It is fastest when K is a multiple of 32. `variant` is as for `expert_matmul`.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _operands.instance("dev", dev, gpulane.Device)
    _, operands = checked(a, b)
    graph = _direct.build(dev, functools.partial(record_as_output, variant), operands)
    return graph.run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
