"""A gated feed-forward layer's operands, checked against each other."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import gpulane
from gpulane import ArgumentError

from . import _experts, _linear, _operands
from ._operands import Operand
from ._variants import Problem
from ._weights import ExpertWeights, Tensor, Weights, weights_on

AnyWeights: TypeAlias = ExpertWeights | Weights
GateUp: TypeAlias = AnyWeights | tuple[ExpertWeights, ExpertWeights] | tuple[Weights, Weights]


@dataclass(frozen=True)
class Layer:
    """The weights, and the problems of the two products.

    `sides` is the gate and the up projection, or one tensor with both. `first.n` counts the rows of both.
    """

    sides: tuple[Tensor, ...]
    down: Tensor
    first: Problem
    second: Problem

    @property
    def dense(self) -> bool:
        return isinstance(self.down, Weights)

    @property
    def device(self) -> gpulane.Device:
        return self.down.device


def checked(gate_up: object, down: object, x: object, ids: object) -> tuple[Layer, dict[str, Operand]]:
    """The layer, and its operands by name."""
    given: dict[str, Any] = {"gate_up": gate_up}
    if isinstance(gate_up, tuple | list) and len(gate_up) == 2:
        given = {"gate": gate_up[0], "up": gate_up[1]}
    apart, (name, gate) = len(given) == 2, next(iter(given.items()))
    kind: type[Tensor] = Weights if isinstance(gate, Weights) else ExpertWeights
    dev = _operands.instance(name, gate, kind).device
    sides = tuple(weights_on(dev, name, side, kind) for name, side in given.items())
    last = weights_on(dev, "down", down, kind)
    *experts, n, hidden = last.shape
    for name, side in given.items():
        wanted = (*experts, hidden if apart else 2 * hidden, gate.shape[-1])
        if side.shape != wanted:
            order = "" if apart else ": the gate's rows, and then the up projection's"
            raise ArgumentError(
                f"{name} has {_described(side.shape)}. To match down, whose K is {hidden}, it needs "
                f"{_described(wanted)}{order}."
            )
    if (ids is None) != (kind is Weights):
        raise ArgumentError("Experts need ids and router_weights, and dense weights take neither.")
    first, operands = _linear.checked(gate, x) if ids is None else _experts.checked(gate, x, ids, geglu=False)
    second = replace(first, kind=last.kind, activations="geglu" if experts else "broadcast", n=n, k=hidden)
    return Layer(sides, last, replace(first, n=2 * hidden), second), operands


def _described(shape: tuple[int, ...]) -> str:
    *experts, n, k = shape
    return "".join(f"{count} experts, " for count in experts) + f"N={n} and K={k}"


def checked_extras(
    layer: Layer, router_weights: object, gate_up_bias: Any, down_bias: object, residual: object
) -> dict[str, Operand]:
    """The other operands that were given, by name. Biases that are apart are `gate_bias` and `up_bias`."""
    first, second = layer.first, layer.second
    if (router_weights is None) != layer.dense:
        raise ArgumentError("Experts need ids and router_weights, and dense weights take neither.")
    names, biases = ["gate_up_bias"], [gate_up_bias]
    if len(layer.sides) == 2 and gate_up_bias is not None:
        names, biases = ["gate_bias", "up_bias"], gate_up_bias
        if not isinstance(biases, tuple | list) or len(biases) != 2 or any(one is None for one in biases):
            raise ArgumentError(
                "The gate and the up projection are apart, so gate_up_bias must be a pair too."
            )
    meaning = "[N]" if layer.dense else "[experts, N]"
    operands = _operands.optional(
        "router_weights", router_weights, (first.tokens, first.used), "[tokens, used] like ids"
    )
    for name, bias, weights in [
        *zip(names, biases, layer.sides, strict=False),
        ("down_bias", down_bias, layer.down),
    ]:
        operands |= _operands.optional(name, bias, weights.shape[:-1], meaning)
    return operands | _operands.optional("residual", residual, (first.tokens, second.n), "[tokens, N]")
