"""Multiplying each slot's activations by the expert that it chose."""

from __future__ import annotations

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane
from gpulane import ArgumentError

from . import _activation, _direct, _operands, _tokens
from ._choice import choose
from ._expert_map import record_map
from ._formats import FORMATS
from ._operands import OnDevice, Operand
from ._product import Product
from ._variants import Problem, Variant
from ._weights import ExpertWeights, weights_on


def checked(
    weights: ExpertWeights, x: object, ids: object, *, geglu: bool
) -> tuple[Problem, dict[str, Operand]]:
    """The problem that these operands pose, and the operands by name."""
    experts, n, k = _operands.instance("weights", weights, ExpertWeights).shape
    x, ids = _operands.typed("x", x, np.float32), _operands.expert_ids(ids, experts)
    tokens, used = ids.shape
    width, name = (2 * k, "2 * K") if geglu else (k, "K")
    if x.ndim >= 2 and x.shape[-1] != width:
        block = FORMATS[weights.kind].block_weights
        ragged = (
            f" K must be a multiple of the block of {weights.kind}, {block}." if x.shape[-1] % block else ""
        )
        raise ArgumentError(
            f"x has a row length of {x.shape[-1]}, but the weights' {name} is {width}.{ragged}"
        )
    if geglu or x.ndim > 2:
        _operands.shaped("x", x, (tokens, used, width), f"[tokens, used, {name}] for these ids")
    else:
        _operands.shaped("x", x, (tokens, width), "[tokens, K] for these ids")
    activations = "geglu" if geglu else "per slot" if x.ndim > 2 else "broadcast"
    return Problem(weights.kind, activations, experts, n, k, tokens, used), {"x": x, "ids": ids}


def record_routing(
    rec: gpulane.Recorder, ids: OnDevice, experts: int, run: _tokens.Run, *chosen: Variant
) -> list[dict[str, OnDevice]]:
    """For each variant, the buffers that lead it to its experts. Grouped variants share one map."""
    grouped = {}
    if any(variant.grouped for variant in chosen):
        found = record_map(rec, ids, experts, run)
        grouped = {"offsets": found.offsets, "slots": found.slots}
        rec.barrier()
    return [grouped if variant.grouped else {"ids": ids} for variant in chosen]


def record_expert_matmul(
    rec: gpulane.Recorder,
    weights: ExpertWeights,
    x: ArrayLike | OnDevice,
    ids: ArrayLike | OnDevice,
    *,
    out: OnDevice | None = None,
    geglu: bool = False,
    tokens: _tokens.Count | None = None,
    variant: str | None = None,
) -> OnDevice:
    """Record `expert_matmul`, and return `out`, or else the result in a new scratch buffer.

    `tokens` is as for `record_linear`.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    problem, operands = checked(weights_on(dev, "weights", weights, ExpertWeights), x, ids, geglu=geglu)
    product = Product("experts", problem, choose(dev, problem, variant), weights._shards)
    count = _tokens.checked(tokens, problem.tokens)
    out = _operands.result(rec, out, (problem.tokens, problem.used, problem.n), "[tokens, used, N]")
    if out.size == 0:
        return out
    x, ids = (_operands.on_device(rec, operand) for operand in operands.values())
    for run in _tokens.runs(dev, problem.tokens, count, (b.nbytes // problem.tokens for b in (x, ids, out))):
        rows = x[run.rows]
        if geglu:
            rows = rec.scratch((run.count, problem.used, problem.k), np.float32, zero=False)
            _activation.record(rec, "geglu", run, [x[run.rows]], rows)
            rec.barrier()
        (routing,) = record_routing(rec, ids[run.rows], problem.experts, run, product.variant)
        product.record(rec, run, {"x": rows, "out": out[run.rows], **routing})
    return out


def record_as_output(
    weights: ExpertWeights,
    geglu: bool,
    variant: str | None,
    rec: gpulane.Recorder,
    buffers: Mapping[str, OnDevice],
) -> None:
    out = rec.output("out", (*buffers["ids"].shape, weights.shape[1]), np.float32, zero=False)
    record_expert_matmul(rec, weights, buffers["x"], buffers["ids"], out=out, geglu=geglu, variant=variant)


def expert_matmul(
    weights: ExpertWeights,
    x: ArrayLike | gpulane.Buffer,
    ids: ArrayLike | gpulane.Buffer,
    *,
    geglu: bool = False,
    variant: str | None = None,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return each token's products with the experts that it chose, as `float32[tokens, used, N]`.

    `out[t, s]` is `W[ids[t, s]] @ x[t]`, or `W[ids[t, s]] @ x[t, s]`. The first call with each shape records
    a graph, and may compile.

    Args:
        x: `float32[tokens, K]`, which a token's slots share, or `float32[tokens, used, K]`.
        ids: Integers `[tokens, used]`. -1 skips a slot, which gives zeros. Any other id out of range is an
            ArgumentError in a NumPy array, and is skipped in a device buffer.
        geglu: `x` is `[tokens, used, 2 * K]`, gate then up, and `gelu_tanh(gate) * up` is multiplied.
        variant: One of `variants(dev)`. By default a saved tuning's winner, else one that suits the shape.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    _, operands = checked(weights, x, ids, geglu=geglu)
    record = functools.partial(record_as_output, weights, geglu, variant)
    graph = weights._graphs.get(weights.device, (bool(geglu), repr(variant)), record, operands)
    return graph.run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
