"""One graph for any number of tokens up to its capacity."""

import numpy as np
import pytest

from gpulane import ArgumentError, kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import Layer, assert_close

pytestmark = experts.on_one_engine

CAPACITY = 70


@pytest.mark.parametrize("binding_bytes", [1 << 27, 1 << 16], ids=["one run", "two runs"])
@pytest.mark.parametrize("variant", ["rows", "registers", "matrix"])
def test_a_whole_layer_computes_only_the_tokens_of_each_request(dev, monkeypatch, variant, binding_bytes):
    experts.require(dev, variant)
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: binding_bytes)
    table, router = Layer.dense(dev, "Q8_0", 90, 256, scale=0.02), Layer.dense(dev, "F32", 4, 256)
    gate_up, down = Layer.random(dev, "Q8_0", 4, 64, 256), Layer.random(dev, "Q8_0", 4, 20, 32)
    rec = dev.recorder()
    count = {"tokens": rec.scalar("tokens", np.uint32)}
    x, logits, shares, y = (dev.zeros((CAPACITY, n), np.float32) for n in (256, 4, 2, 20))
    ids = dev.zeros((CAPACITY, 2), np.int32)
    kernels.record_get_rows(rec, table.weights, rec.input("words", CAPACITY, np.int32), out=x, **count)
    kernels.record_linear(rec, router.weights, x, out=logits, variant=variant, **count)
    kernels.record_route(rec, logits, used=2, out=kernels.Routing(ids, shares), **count)
    kernels.record_feed_forward(
        rec, gate_up.weights, down.weights, x, ids, shares, out=y, variant=variant, **count
    )
    graph = rec.build()

    for tokens in (CAPACITY, 3, 65, 0, 2**32 - 1):
        live = min(tokens, CAPACITY)
        for buffer in (x, logits, ids, shares, y):
            buffer.write(np.full(buffer.shape, 3, buffer.dtype))
        words = np.random.default_rng(tokens).integers(0, 90, live, np.int32)
        graph.run({"words": words, "tokens": tokens})
        assert all((buffer.read()[live:] == 3).all() for buffer in (x, logits, ids, shares, y))
        assert_close(logits.read()[:live], table.exact[words] @ router.exact.T)
        np.testing.assert_array_equal(ids.read()[:live], np.argsort(-logits.read()[:live])[:, :2])
        routing = ids.read()[:live], shares.read()[:live]
        assert_close(
            y.read()[:live], experts.feed_forward(gate_up.exact, down.exact, table.exact[words], *routing)
        )


def test_the_scalar_must_be_uint32(dev):
    rec = dev.recorder()
    with pytest.raises(ArgumentError, match=r"tokens is .*a scalar of uint32"):
        kernels.record_route(rec, experts.normal(2, 4), used=1, tokens=rec.scalar("n", np.float32))
