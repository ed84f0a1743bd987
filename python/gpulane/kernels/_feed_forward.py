"""A whole gated feed-forward layer, dense or a mixture of experts."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane

from .._compute import values
from . import _activation, _direct, _experts, _layer, _limits, _operands, _product, _source, _tokens
from ._choice import choose
from ._layer import AnyWeights, GateUp, Layer
from ._operands import OnDevice
from ._product import Buffers, Product
from ._tokens import Run
from ._variants import Variant
from ._weights import Tensor, weights_on

_THREADS = 128


@dataclass(frozen=True)
class Steps:
    """Records the two halves of a layer, on operands named as `_layer` names them."""

    rec: gpulane.Recorder
    layer: Layer
    operands: Buffers
    activation: str
    scale: float = 1.0

    def routing(self, run: Run, *chosen: Variant) -> list[dict[str, OnDevice]]:
        if self.layer.dense:
            return [{} for _ in chosen]
        ids = self.operands["ids"][run.rows]
        return _experts.record_routing(self.rec, ids, self.layer.first.experts, run, *chosen)

    def scratch(self, run: Run, width: int) -> OnDevice:
        return self.rec.scratch((run.count, self.layer.first.used, width), np.float32, zero=False)

    def gate_and_up(self, run: Run, variant: Variant, routing: Buffers, hidden: OnDevice) -> None:
        """One dispatch gives `hidden`, if it can bind a row of the gate with the same row of the other."""
        layer, gate, up = self.layer, self.layer.sides[0], self.layer.sides[-1]
        biases = [
            self.operands[name] for name in ("gate_up_bias", "gate_bias", "up_bias") if name in self.operands
        ]
        buffers = {"x": self.operands["x"][run.rows], **routing}
        apart = len(layer.sides) == 2
        if gate.kind == up.kind if apart else all(len(s.rows) == layer.first.n for s in gate._shards):
            product = Product(
                "gate and up",
                layer.first,
                variant,
                gate._shards,
                dense=layer.dense,
                activation=self.activation,
                up_shards=up._shards if apart else None,
            )
            buffers |= {"bias": biases[0], "up_bias": biases[-1]} if biases else {}
            product.record(self.rec, run, {**buffers, "out": hidden})
            return
        sums = [self.scratch(run, side.shape[-2]) for side in layer.sides]
        for i, side in enumerate(layer.sides):
            problem = dataclasses.replace(layer.first, kind=side.kind, n=side.shape[-2])
            product = Product("gate and up", problem, variant, side._shards, dense=layer.dense)
            product.record(
                self.rec, run, {**buffers, "out": sums[i]} | ({"bias": biases[i]} if biases else {})
            )
        self.rec.barrier()
        _activation.record(self.rec, self.activation, run, sums, hidden)

    def down(self, run: Run, variant: Variant, routing: Buffers, hidden: OnDevice, out: OnDevice) -> None:
        """One dispatch gives `out`, if a workgroup can reach all of a token's experts."""
        layer = self.layer
        product = Product("down", layer.second, variant, layer.down._shards, dense=layer.dense)
        buffers = {"x": hidden, **routing}
        buffers |= {"bias": self.operands["down_bias"]} if "down_bias" in self.operands else {}
        result = _product.result_buffers(out, self.operands.get("residual"), run)
        if not layer.dense:
            result |= {name: self.operands[name][run.rows] for name in ("ids", "router_weights")}
        whole = all(len(shard.experts) == layer.second.experts for shard in layer.down._shards)
        if layer.dense or (whole and layer.second.used and not variant.grouped):
            product = dataclasses.replace(product, summed=not layer.dense, scale=self.scale)
            product.record(self.rec, run, buffers | result)
            return
        rows = self.scratch(run, layer.second.n)
        if rows.size:
            product.record(self.rec, run, {**buffers, "out": rows})
            self.rec.barrier()
        self._weighted_sum(run, {"rows": rows, **result})

    def _weighted_sum(self, run: Run, buffers: Buffers) -> None:
        dev, second = self.rec.device, self.layer.second
        shape = {"used": second.used, "n": second.n, "experts": second.experts, "scale": self.scale}
        source = _source.assemble(
            ["weighted_sum"], {"THREADS": _THREADS}, flags=_product.result_flags(buffers)
        )
        self.rec.dispatch(
            dev.kernel(source),
            {"shape": run.fields | shape, **_product.bound(buffers)},
            workgroups=_limits.grid(dev, _limits.ceil_div(run.count * second.n, _THREADS)),
            label="weighted sum",
        )

    def runs(self, tokens: _tokens.Count | None) -> list[Run]:
        first, second = self.layer.first, self.layer.second
        by_token = [self.operands[name] for name in ("x", "ids") if name in self.operands]
        # Scratch is bound from its start, so it needs no alignment.
        scratch_bytes = _limits.ceil_div(4 * first.used * max(first.n, second.n), 256) * 256
        token_bytes = [4 * second.n, scratch_bytes, *(one.nbytes // first.tokens for one in by_token)]
        return _tokens.runs(self.rec.device, first.tokens, tokens, token_bytes)


def _record(
    layer: Layer,
    activation: str,
    scale: float,
    variant: str | None,
    rec: gpulane.Recorder,
    operands: Mapping[str, _operands.Operand],
    out: OnDevice | None,
    tokens: object = None,
) -> OnDevice:
    first, second = (choose(rec.device, problem, variant) for problem in (layer.first, layer.second))
    count = _tokens.checked(tokens, layer.first.tokens)
    out = _operands.result(rec, out, (layer.first.tokens, layer.second.n), "[tokens, N]")
    if out.size == 0:
        return out
    buffers = {name: _operands.on_device(rec, operand) for name, operand in operands.items()}
    steps = Steps(rec, layer, buffers, activation, scale)
    for run in steps.runs(count):
        hidden, routes = steps.scratch(run, layer.second.k), steps.routing(run, first, second)
        if hidden.size:
            steps.gate_and_up(run, first, routes[0], hidden)
            rec.barrier()
        steps.down(run, second, routes[1], hidden, out)
    return out


def _options(activation: object, scale: object) -> tuple[str, float]:
    return values.choice("activation", activation, _activation.NAMES), _operands.factor("scale", scale)


def record_feed_forward(
    rec: gpulane.Recorder,
    gate_up: GateUp,
    down: AnyWeights,
    x: ArrayLike | OnDevice,
    ids: ArrayLike | OnDevice | None = None,
    router_weights: ArrayLike | OnDevice | None = None,
    *,
    activation: str = "geglu",
    gate_up_bias: ArrayLike | OnDevice | tuple[ArrayLike | OnDevice, ArrayLike | OnDevice] | None = None,
    down_bias: ArrayLike | OnDevice | None = None,
    scale: float = 1.0,
    residual: ArrayLike | OnDevice | None = None,
    out: OnDevice | None = None,
    tokens: _tokens.Count | None = None,
    variant: str | None = None,
) -> OnDevice:
    """Record `feed_forward`, and return `out`, or else the result in a new scratch buffer.

    `residual` and `tokens` are as for `record_linear`.

    Raises:
        ArgumentError: An operand or `out` has the wrong shape or dtype, or is on another device.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    layer, operands = _layer.checked(gate_up, down, x, ids)
    weights_on(dev, "gate_up", layer.sides[0], Tensor)
    operands |= _layer.checked_extras(layer, router_weights, gate_up_bias, down_bias, residual)
    return _record(layer, *_options(activation, scale), variant, rec, operands, out, tokens)


def feed_forward(
    gate_up: GateUp,
    down: AnyWeights,
    x: ArrayLike | gpulane.Buffer,
    ids: ArrayLike | gpulane.Buffer | None = None,
    router_weights: ArrayLike | gpulane.Buffer | None = None,
    *,
    activation: str = "geglu",
    gate_up_bias: ArrayLike
    | gpulane.Buffer
    | tuple[ArrayLike | gpulane.Buffer, ArrayLike | gpulane.Buffer]
    | None = None,
    down_bias: ArrayLike | gpulane.Buffer | None = None,
    scale: float = 1.0,
    residual: ArrayLike | gpulane.Buffer | None = None,
    variant: str | None = None,
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Return the result of a gated feed-forward layer, as `float32[tokens, N]`.

    `out[t] = sum(router_weights[t, s] * down[e] @ activation(gate[e] @ x[t], up[e] @ x[t]))`

    The sum is over a token's slots s, with `e = ids[t, s]`. Dense weights have no such axis, and take no ids
    or router weights. The whole layer is one submission.

    Args:
        gate_up: `[experts, 2 * hidden, K]`, with the gate's rows first; or a pair `(gate, up)`.
        down: `[experts, N, hidden]`.
        x, ids, variant: As for `expert_matmul`.
        router_weights: `float32[tokens, used]`.
        activation: "geglu" is `gelu_tanh(gate) * up`, and "swiglu" is `silu(gate) * up`. "clamped_swiglu" is
            gpt-oss's: `g * sigmoid(1.702 * g) * (clip(up, -7, 7) + 1)`, with `g = min(gate, 7)`.
        gate_up_bias, down_bias: float32, with a number for each row of those weights. A pair needs a pair.
        scale, residual: The result is `residual + scale * out`.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or a value is out of range.
        UnsupportedError: The device cannot run that variant, or a token is too large to bind.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    layer, operands = _layer.checked(gate_up, down, x, ids)
    operands |= _layer.checked_extras(layer, router_weights, gate_up_bias, down_bias, residual)
    options = (*_options(activation, scale), variant)

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        out = rec.output("out", (layer.second.tokens, layer.second.n), np.float32, zero=False)
        _record(layer, *options, rec, buffers, out)

    owner, *others = layer.sides
    graph = owner._graphs.get(layer.device, (*others, down, repr(options)), record, operands)
    return graph.run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
