"""The fused feed-forward layer."""

import itertools

import numpy as np
import pytest

from gpulane import kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import FAMILIES, Layer, assert_close, normal, random_ids


def layers(dev, down_kind="Q8_0"):
    return Layer.random(dev, "Q4_K", 5, 192, 256, scale=2e-4), Layer.random(dev, down_kind, 5, 70, 96)


def inputs(tokens, used=3, seed=0):
    ids = random_ids(tokens, used, 5, seed=seed)
    router_weights = np.where(ids < 0, np.nan, np.abs(normal(tokens, used, seed=seed))).astype(np.float32)
    return {"x": normal(tokens, 256, seed=seed), "ids": ids, "router_weights": router_weights}


def check(gate_up, down, given, **options):
    got = kernels.feed_forward(gate_up.weights, down.weights, **given, **options)
    assert_close(got, experts.feed_forward(gate_up.exact, down.exact, **given))


@pytest.mark.parametrize(("variant", "down_kind"), list(zip(FAMILIES, itertools.cycle(["Q8_0", "Q5_0"]))))
def test_the_layer_matches_float64(dev, variant, down_kind):
    experts.require(dev, variant)
    check(*layers(dev, down_kind), inputs(37), variant=variant)


def test_geglu_of_large_gates(dev):
    down, ids = Layer.random(dev, "Q8_0", 5, 70, 96), random_ids(4, 2, 5)
    halves = normal(4, 2, 192) * np.array([1, 30, 1e3, 1e6], np.float32)[:, None, None]
    got = kernels.expert_matmul(down.weights, halves, ids, geglu=True)
    assert_close(got, experts.product(down.exact, experts.geglu(halves), ids))


@pytest.mark.parametrize(("tokens", "used"), [(0, 3), (1, 1), (2, 0), (9, 8)])
def test_defaults_at_each_size(dev, tokens, used):
    check(*layers(dev), inputs(tokens, used))


def test_tokens_are_cut_to_fit_a_binding(dev, monkeypatch):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: 160_000)
    check(*layers(dev), inputs(150))


def test_a_request_is_one_submission(dev):
    gate_up, down = layers(dev)
    check(gate_up, down, inputs(20))
    before = dev.counters().submissions
    check(gate_up, down, inputs(20, seed=1))
    assert dev.counters().submissions == before + 1


@pytest.mark.parametrize("barriers", ["hazard", "serial", "markers"])
def test_layers_chain_in_a_callers_graph(dev, barriers):
    gate_up, down = layers(dev)[0], Layer.random(dev, "Q5_0", 5, 256, 96, scale=0.01)
    rec = dev.recorder()
    x, *routing = (rec.input(name, value.shape, value.dtype) for name, value in inputs(20).items())
    middle = kernels.record_feed_forward(rec, gate_up.weights, down.weights, x, *routing, variant="tiles")
    rec.barrier()
    out = rec.output("y", (20, 256), np.float32, zero=False)
    kernels.record_feed_forward(
        rec, gate_up.weights, down.weights, middle, *routing, out=out, variant="tiles"
    )
    graph = rec.build(barriers=barriers)
    assert graph.dispatch_count == 12  # each layer's two products share one map
    for seed in range(3):
        given = inputs(20, seed=seed)
        once = experts.feed_forward(gate_up.exact, down.exact, **given)
        twice = experts.feed_forward(gate_up.exact, down.exact, **{**given, "x": once})
        assert_close(graph.run(given)["y"], twice)
