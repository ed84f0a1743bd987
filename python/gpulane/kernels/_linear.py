"""Multiplying activations by dense weights."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane
from gpulane import ArgumentError

from . import _direct, _operands, _product, _tokens
from ._choice import choose
from ._operands import OnDevice, Operand
from ._product import Product
from ._variants import Problem
from ._weights import Weights, weights_on


def checked(
    weights: Weights, x: object, bias: object = None, residual: object = None
) -> tuple[Problem, dict[str, Operand]]:
    """The problem that these operands pose, and the operands by name."""
    n, k = _operands.instance("weights", weights, Weights).shape
    x = _operands.typed("x", x, np.float32)
    if x.ndim != 2 or x.shape[1] != k:
        raise ArgumentError(f"x has the shape {x.shape}; expected [tokens, K], and the weights' K is {k}.")
    operands = {"x": x} | _operands.optional("bias", bias, (n,), "[N]")
    operands |= _operands.optional("residual", residual, (len(x), n), "[tokens, N]")
    return Problem(weights.kind, "broadcast", 1, n, k, len(x), 1), operands


def _record(
    rec: gpulane.Recorder,
    weights: Sequence[Weights],
    x: object,
    biases: Sequence[object],
    outs: Sequence[OnDevice | None],
    *,
    scale: float = 1.0,
    residual: object = None,
    tokens: object,
    variant: str | None,
) -> tuple[OnDevice, ...]:
    dev, scale = _operands.instance("rec", rec, gpulane.Recorder).device, _operands.factor("scale", scale)
    posed = [
        checked(weights_on(dev, "weights", one, Weights), x, bias, residual)
        for one, bias in zip(weights, biases, strict=True)
    ]
    largest, shared = max(posed, key=lambda pair: pair[0].n)
    chosen, count = choose(dev, largest, variant), _tokens.checked(tokens, largest.tokens)
    results = tuple(
        _operands.result(rec, out, (problem.tokens, problem.n), "[tokens, N]")
        for out, (problem, _) in zip(outs, posed, strict=True)
    )
    given = {name: _operands.on_device(rec, value) for name, value in shared.items() if name != "bias"}
    parts = [
        (
            Product("linear", problem, chosen, one._shards, dense=True, scale=scale),
            {"bias": _operands.on_device(rec, operands["bias"])} if "bias" in operands else {},
            out,
        )
        for one, (problem, operands), out in zip(weights, posed, results, strict=True)
        if out.size
    ]
    token_bytes = [4 * largest.k, *(4 * problem.n for problem, _ in posed)]
    for run in _tokens.runs(dev, largest.tokens, count, token_bytes) if parts else ():
        bound = [
            (
                product,
                {
                    "x": given["x"][run.rows],
                    **bias,
                    **_product.result_buffers(out, given.get("residual"), run),
                },
            )
            for product, bias, out in parts
        ]
        _product.record_side_by_side(rec, run, bound)
    return results


def record_linear(
    rec: gpulane.Recorder,
    weights: Weights,
    x: ArrayLike | OnDevice,
    *,
    bias: ArrayLike | OnDevice | None = None,
    scale: float = 1.0,
    residual: ArrayLike | OnDevice | None = None,
    out: OnDevice | None = None,
    tokens: _tokens.Count | None = None,
    variant: str | None = None,
) -> OnDevice:
    """Record `linear`, and return `out`, or else the result in a new scratch buffer.

    Args:
        residual: It may be `out` itself.
        tokens: A uint32 `rec.scalar`, or a number: only so many of the rows are computed, and the rest of
            `out` is left as it was. A request's count beyond the rows stands for all of them.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
    """
    return _record(
        rec, [weights], x, [bias], [out], scale=scale, residual=residual, tokens=tokens, variant=variant
    )[0]


def _one_each(name: str, given: object, count: int) -> Sequence[Any]:
    if given is None:
        return [None] * count
    if not isinstance(given, tuple | list) or len(given) != count:
        raise ArgumentError(f"{name} must be a tuple of {count}, with an item for each of the weights.")
    return given


def record_linears(
    rec: gpulane.Recorder,
    weights: Sequence[Weights],
    x: ArrayLike | OnDevice,
    *,
    bias: Sequence[ArrayLike | OnDevice | None] | None = None,
    out: Sequence[OnDevice | None] | None = None,
    tokens: _tokens.Count | None = None,
    variant: str | None = None,
) -> tuple[OnDevice, ...]:
    """Record `linear` of one `x` with each of the weights, and return a buffer for each.

    It suits attention's query, key and value. With few tokens they take one dispatch, whatever their kinds.
    `bias` and `out` have an item for each of the weights.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
    """
    if not isinstance(weights, tuple | list) or not weights:
        raise ArgumentError("weights must be a tuple of one or more Weights.")
    biases, outs = _one_each("bias", bias, len(weights)), _one_each("out", out, len(weights))
    return _record(rec, weights, x, biases, outs, tokens=tokens, variant=variant)


def record_as_output(
    weights: Weights, scale: float, variant: str | None, rec: gpulane.Recorder, buffers: Mapping[str, Any]
) -> None:
    out = rec.output("out", (len(buffers["x"]), weights.shape[0]), np.float32, zero=False)
    record_linear(rec, weights, **buffers, scale=scale, out=out, variant=variant)


def linear(
    weights: Weights,
    x: ArrayLike | gpulane.Buffer,
    *,
    bias: ArrayLike | gpulane.Buffer | None = None,
    scale: float = 1.0,
    residual: ArrayLike | gpulane.Buffer | None = None,
    variant: str | None = None,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return `residual + scale * (x @ W.T + bias)`, as `float32[tokens, N]`.

    The first call with each shape records a graph, and may compile.

    Args:
        x: `float32[tokens, K]`.
        bias: `float32[N]`.
        residual: `float32[tokens, N]`.
        variant: As for `expert_matmul`.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
        WaitTimeoutError: The result is not ready within `timeout_s`.

    Example:
        ```python
        logits = kernels.linear(kernels.upload_weights(dev, head), x)
        ```
    """
    _, operands = checked(weights, x, bias, residual)
    scale = _operands.factor("scale", scale)
    record = functools.partial(record_as_output, weights, scale, variant)
    graph = weights._graphs.get(weights.device, ("linear", scale, repr(variant)), record, operands)
    return graph.run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
