"""feed_forward's activations, biases and layouts of weights, and the steps that it falls back on."""

import numpy as np
import pytest

from gpulane import ArgumentError, kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import Layer, assert_close, normal, product, random_ids

pytestmark = experts.on_one_engine

EXPERTS, K, HIDDEN, N = 5, 256, 96, 70


def sigmoid(values):
    return (1 + np.tanh(values / 2)) / 2


ACTIVATIONS = {
    "geglu": lambda gate, up: experts.geglu(np.concatenate([gate, up], -1)),
    "swiglu": lambda gate, up: gate * sigmoid(gate) * up,
    "clamped_swiglu": lambda gate, up: (
        gate.clip(None, 7) * sigmoid(1.702 * gate.clip(None, 7)) * (up.clip(-7, 7) + 1)
    ),
}


def check(dev, kinds, activation, *, tokens=19, **options):
    """A layer with every option. Its sums reach past the clamps, and skipped slots have NaN for a weight."""
    rows = 2 * HIDDEN // len(kinds)
    sides = [Layer.random(dev, kind, EXPERTS, rows, K, scale=0.02, seed=i) for i, kind in enumerate(kinds)]
    biases = [normal(EXPERTS, rows, seed=i) for i in range(len(kinds))]
    down, down_bias = Layer.random(dev, "Q8_0", EXPERTS, N, HIDDEN), 9 * normal(EXPERTS, N)
    x, ids, residual = normal(tokens, K), random_ids(tokens, 3, EXPERTS), normal(tokens, N)
    shares = np.where(ids < 0, np.nan, np.abs(normal(tokens, 3))).astype(np.float32)

    sums = np.concatenate(
        [product(side.exact, x, ids) + bias[ids] for side, bias in zip(sides, biases, strict=True)], -1
    )
    outputs = product(down.exact, ACTIVATIONS[activation](*np.split(sums, 2, -1)), ids) + down_bias[ids]
    wanted = residual + 0.25 * np.einsum("ts,tsn->tn", np.nan_to_num(shares), outputs)

    weights = tuple(side.weights for side in sides)
    gate_up, bias = (weights, tuple(biases)) if len(kinds) == 2 else (weights[0], biases[0])
    rec, total = dev.recorder(), dev.upload(residual)
    options |= {"activation": activation, "gate_up_bias": bias, "down_bias": down_bias, "scale": 0.25}
    kernels.record_feed_forward(
        rec, gate_up, down.weights, x, ids, shares, residual=total, out=total, **options
    )
    graph = rec.build(barriers="markers")
    graph.run()
    assert_close(total.read(), wanted)
    return graph


@pytest.mark.parametrize(
    "variant", [*experts.FAMILIES, "matvec-narrow", "matvec-split", *experts.INTEGER_VARIANTS]
)
def test_gate_and_up_apart(dev, variant):
    experts.require(dev, variant)
    check(dev, ("Q4_0", "Q4_0"), "clamped_swiglu", variant=variant)


@pytest.mark.parametrize(
    ("kinds", "activation", "dispatches"),
    [
        (["Q4_0"], "geglu", 2),
        (["Q4_0", "Q4_0"], "swiglu", 2),
        *((["Q4_0", "Q5_0"], activation, 4) for activation in ACTIVATIONS),
    ],
)
def test_decoding(dev, activation, kinds, dispatches):
    assert check(dev, kinds, activation, tokens=1).dispatch_count == dispatches


@pytest.mark.parametrize("kinds", [["Q4_0"], ["Q4_0", "Q4_0"]])
@pytest.mark.parametrize("binding_bytes", [1 << 16, 1 << 14], ids=["by rows", "by experts"])
def test_weights_that_are_cut_to_fit_a_binding(dev, monkeypatch, kinds, binding_bytes):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: binding_bytes)
    assert check(dev, kinds, "swiglu", tokens=5, variant="rows").dispatch_count > 2


@pytest.mark.parametrize("tokens", [1, 21])
def test_a_dense_layer_of_ragged_floats(dev, tokens):
    gate, up = (Layer.dense(dev, "F16", 45, 77, seed=seed) for seed in (0, 1))
    down, x, bias = Layer.dense(dev, "F32", 77, 45), normal(tokens, 77), normal(77) / 100
    got = kernels.feed_forward(
        (gate.weights, up.weights), down.weights, x, activation="swiglu", down_bias=bias, residual=x / 100
    )
    assert_close(got, x / 100 + ACTIVATIONS["swiglu"](x @ gate.exact.T, x @ up.exact.T) @ down.exact.T + bias)


def test_calls_that_differ_only_in_an_option_do_not_share_a_graph(dev):
    gate, up, down = (Layer.dense(dev, "Q8_0", 32, 32, seed=seed) for seed in range(3))
    x = normal(1, 32)
    for other, activation, scale in [
        (up, "geglu", 1),
        (up, "swiglu", 1),
        (up, "swiglu", 2),
        (down, "swiglu", 2),
    ]:
        got = kernels.feed_forward(
            (gate.weights, other.weights), down.weights, x, activation=activation, scale=scale
        )
        assert_close(got, scale * ACTIVATIONS[activation](x @ gate.exact.T, x @ other.exact.T) @ down.exact.T)


def test_bad_layers(dev):
    square, wide = (Layer.random(dev, "Q8_0", 2, 32, k).weights for k in (32, 64))
    dense = Layer.dense(dev, "Q8_0", 32, 32).weights
    good = {
        "gate_up": (square, square),
        "down": square,
        "x": normal(1, 32),
        "ids": [[0]],
        "router_weights": normal(1, 1),
    }
    for change, message in [
        ({"activation": "relu"}, "activation is 'relu'.*swiglu"),
        ({"gate_up": (square, wide)}, "up has 2 experts, N=32 and K=64.*N=32 and K=32"),
        ({"gate_up": (square, dense)}, "up has the type Weights; expected ExpertWeights"),
        ({"gate_up": (square,) * 3}, "gate_up has the type tuple"),
        ({"gate_up": (dense, dense), "down": dense}, "dense weights take neither"),
        ({"ids": None}, "Experts need ids"),
        ({"router_weights": None}, "Experts need ids and router_weights"),
        ({"gate_up_bias": normal(2, 64)}, "must be a pair"),
        ({"down_bias": normal(32)}, r"down_bias has the shape \(32,\).*\(2, 32\)"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernels.feed_forward(**good | change)
