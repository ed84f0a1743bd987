"""Graph.check finds nothing in the kernels and the examples that ship, on shapes that fill no tile."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from gpulane import kernels
from gpulane.cli import demo
from support import experts
from support.experts import Layer, normal, random_ids

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True)


def assert_clean(graph, inputs=None):
    report = graph.check(inputs)
    assert report.ok and report.bounds_checked and report.dispatches_run >= graph.dispatch_count, str(report)


@pytest.mark.parametrize("variant", experts.FAMILIES)
def test_the_products(dev, variant):
    experts.require(dev, variant)
    gate_up, down = Layer.random(dev, "Q4_K", 5, 192, 256, scale=2e-4), Layer.random(dev, "Q8_0", 5, 70, 96)
    rec, ids = dev.recorder(), random_ids(7, 3, 5)
    weights = (gate_up.weights, down.weights)
    kernels.record_feed_forward(rec, *weights, normal(7, 256), ids, normal(7, 3), variant=variant)
    assert_clean(rec.build())


def test_rows_and_routing(dev):
    rec, table = dev.recorder(), Layer.dense(dev, "F16", 13, 77).weights
    x = kernels.record_get_rows(rec, table, np.int32([12, 0, 5]))
    kernels.record_route(rec, kernels.record_linear(rec, table, x), used=3)
    assert_clean(rec.build())


def test_the_demo(dev):
    layers = [(normal(n, m) / n, normal(m)) for n, m in zip(demo._WIDTHS, demo._WIDTHS[1:], strict=False)]
    assert_clean(demo._record(dev, layers), {"features": normal(demo._WIDTHS[0]), "temperature": 0.5})


def test_the_search_example(dev):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/search_service.py"))
    assert_clean(example["build_search"](dev, normal(2500, 24)), {"query": normal(24) / 10})


@pytest.mark.parametrize("tokens", [1, 19])
def test_a_transformers_other_steps(dev, tokens):
    rec = dev.recorder()
    q = kernels.record_rms_norm(rec, normal(tokens, 6 * 40), normal(6 * 40)).reshape(tokens, 6, 40)
    q = kernels.record_rope(rec, q, normal(20), position=3)
    cache = rec.parameter("cache", (30, 2, 2, 40), np.float16)
    y = kernels.record_attention(rec, q, normal(tokens, 2, 40), normal(tokens, 2, 40), cache, position=3)
    kernels.record_sample(rec, y.reshape(1, -1), top_k=5, top_p=0.9)
    assert_clean(rec.build(), {"cache": dev.zeros((30, 2, 2, 40), np.float16)})
