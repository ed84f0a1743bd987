"""linear, and several of them side by side."""

import numpy as np
import pytest

from gpulane import ArgumentError, kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import Layer, assert_close, normal

pytestmark = experts.on_one_engine


@pytest.mark.parametrize(("kind", "k"), [("Q6_K", 512), ("F32", 77), ("BF16", 1)])
def test_ragged_shapes_with_the_defaults(dev, kind, k):
    layer = Layer.dense(dev, kind, 67, k)
    for tokens in (0, 1, 37):
        assert_close(kernels.linear(layer.weights, normal(tokens, k)), normal(tokens, k) @ layer.exact.T)


@pytest.mark.parametrize("variant", ["rows", "tiles", "matrix"])
def test_a_bias_a_scale_and_a_residual(dev, variant):
    experts.require(dev, variant)
    layer, x, bias, residual = Layer.dense(dev, "Q4_0", 70, 96), normal(35, 96), normal(70), normal(35, 70)
    got = kernels.linear(layer.weights, x, bias=bias, scale=-9.0, residual=residual, variant=variant)
    assert_close(got, residual - 9 * (x @ layer.exact.T + bias))


def test_adding_in_place_across_several_bindings(dev, monkeypatch):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: 1 << 16)
    layer, x, bias = Layer.dense(dev, "Q8_0", 250, 256), normal(150, 256), normal(250)
    rec, total = dev.recorder(), dev.upload(normal(150, 250))
    kernels.record_linear(rec, layer.weights, x, bias=bias, residual=total, out=total)
    graph = rec.build()
    graph.run()
    assert graph.dispatch_count == 2 * 3
    assert_close(total.read(), normal(150, 250) + x @ layer.exact.T + bias)


@pytest.mark.parametrize(
    ("variant", "dispatches"), [("rows", 1), ("matvec-integer-split", 1), ("portable", 1), ("registers", 3)]
)
def test_weights_of_different_kinds_side_by_side(dev, variant, dispatches):
    experts.require(dev, variant)
    layers = [Layer.dense(dev, kind, n, 256) for kind, n in (("Q4_K", 70), ("F16", 5), ("Q6_K", 33))]
    rec, x, bias = dev.recorder(), normal(2, 256), normal(5)
    outs = [rec.output(str(i), (2, len(layer.exact)), np.float32) for i, layer in enumerate(layers)]
    weights = [layer.weights for layer in layers]
    kernels.record_linears(rec, weights, x, bias=(None, bias, None), out=outs, variant=variant)
    graph = rec.build()
    assert graph.dispatch_count == dispatches
    for got, layer, added in zip(graph.run().values(), layers, (0, bias, 0), strict=True):
        assert_close(got, x @ layer.exact.T + added)


def test_more_weights_than_one_dispatch_binds(dev):
    layers, rec, x = (
        [Layer.dense(dev, "Q8_0", 8, 32, seed=i) for i in range(7)],
        dev.recorder(),
        normal(1, 32),
    )
    outs = [dev.zeros((1, 8), np.float32) for _ in layers]
    kernels.record_linears(rec, [layer.weights for layer in layers], x, out=outs)
    rec.build().run()
    for out, layer in zip(outs, layers, strict=True):
        assert_close(out.read(), x @ layer.exact.T)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": normal(2, 31)}, r"\(2, 31\).*K is 32"),
        ({"x": normal(32)}, r"\(32,\); expected \[tokens, K\]"),
        ({"x": np.ones((2, 32))}, "x holds float64"),
        ({"bias": normal(9)}, r"bias has the shape \(9,\)"),
        ({"residual": normal(8)}, r"residual has the shape \(8,\)"),
        ({"scale": float("nan")}, "scale is nan"),
        ({"scale": "2"}, "scale is '2'"),
        ({"tokens": 3}, "tokens is 3"),
        ({"weights": normal(8, 32)}, "expected Weights"),
    ],
)
def test_bad_operands(dev, change, message):
    given = {"weights": Layer.dense(dev, "Q8_0", 8, 32).weights, "x": normal(2, 32)}
    with pytest.raises(ArgumentError, match=message):
        kernels.record_linear(dev.recorder(), **given | change)


def test_bad_groups(dev):
    weights, x = Layer.dense(dev, "Q8_0", 8, 32).weights, normal(2, 32)
    with pytest.raises(ArgumentError, match="a tuple of one or more Weights"):
        kernels.record_linears(dev.recorder(), weights, x)
    with pytest.raises(ArgumentError, match="bias must be a tuple of 2"):
        kernels.record_linears(dev.recorder(), (weights, weights), x, bias=[normal(8)])
