"""The kernels and autotune."""

import numpy as np
import pytest

import gpulane
from gpulane import kernels
from gpulane.kernels import _variants
from support.experts import Layer, assert_close, normal, on_one_engine, product, random_ids, require

pytestmark = pytest.mark.filterwarnings("ignore:.*software")


def variant_recorded(layer, tokens):
    rec = layer.weights.device.recorder()
    kernels.record_expert_matmul(rec, layer.weights, normal(tokens, 64), random_ids(tokens, 2, 3))
    return rec.build().labels[-1].split()[-1]


@on_one_engine
def test_the_winner_is_used_by_a_later_device(dev, engine, monkeypatch):
    x, ids = normal(7, 64), random_ids(7, 2, 3)
    layer = Layer.random(dev, "Q8_0", 3, 52, 64)
    result = kernels.tune_expert_matmul(layer.weights, x, ids, budget_s=0.005)
    assert [(t.candidate.variant, t.status) for t in result.trials] == [
        (v, "ok") for v in kernels.variants(dev)
    ]

    loser = next(name for name in ("portable", "tiles") if name != result.best.variant)
    monkeypatch.setattr(_variants, "default", lambda adapter, problem: _variants.named(adapter, loser))
    with gpulane.Device(engine=engine, allow_software=True) as later:
        layer = Layer.random(later, "Q8_0", 3, 52, 64, seed=1)
        assert [variant_recorded(layer, tokens) for tokens in (5, 8, 9)] == [result.best.variant] * 2 + [
            loser
        ]
        assert_close(kernels.expert_matmul(layer.weights, x, ids), product(layer.exact, x, ids))


@pytest.mark.parametrize("engine", ["dawn"], indirect=True)
def test_the_layer_and_the_dense_product_can_be_tuned(dev, monkeypatch):
    few = {name: _variants.named(dev.adapter, name) for name in ("portable", "registers")}
    monkeypatch.setattr(_variants, "usable", lambda adapter: few)  # each is four more compiles
    gate_up, down = Layer.random(dev, "Q8_0", 3, 64, 64), Layer.random(dev, "Q8_0", 3, 12, 32)
    x, a = normal(4, 64), normal(9, 64).astype(np.float16)
    results = kernels.tune_feed_forward(gate_up.weights, down.weights, x, random_ids(4, 2, 3), budget_s=0.002)
    results += (kernels.tune_matmul_f16(dev, a, a, budget_s=0.002),)
    results += (kernels.tune_linear(Layer.dense(dev, "Q8_0", 12, 64).weights, x, budget_s=0.002),)
    assert {trial.status for result in results for trial in result.trials} == {"ok"}
    assert len({result.path for result in results}) == 4


def test_a_tuning_that_the_first_release_saved_still_applies(dev, engine, tmp_path):
    """It has that release's name and shape, and the digest of kernels that have changed since."""
    shape = {
        "kind": "Q8_0",
        "activations": "broadcast",
        "experts": 3,
        "n": 52,
        "k": 64,
        "tokens": 8,
        "used": 2,
    }
    sweep = gpulane.Sweep("gpulane.kernels", [gpulane.Variant("tiles-wide", "the old text")], shape=shape)
    with gpulane.Device(engine=engine, allow_software=True, cache_dir=tmp_path / "cache") as own:
        layer = Layer.random(own, "Q8_0", 3, 52, 64)

        def build(candidate):
            rec = own.recorder()
            out = rec.output("y", (1, 1, 52), np.float32)
            kernels.record_expert_matmul(rec, layer.weights, normal(1, 64), [[0]], out=out, variant="rows")
            return rec.build()

        gpulane.autotune(own, sweep, build=build, budget_s=0.001)
        assert variant_recorded(layer, 7) == "tiles-wide" != variant_recorded(layer, 9)


@on_one_engine
def test_f16_tiles_are_not_judged_wrong_after_an_activation(dev, monkeypatch):
    require(dev, "matrix-narrow")
    few = {name: _variants.named(dev.adapter, name) for name in ("portable", "matrix-narrow")}
    monkeypatch.setattr(_variants, "usable", lambda adapter: few)
    gate, up, down = (Layer.dense(dev, "Q8_0", 128, 128, scale=0.1, seed=i).weights for i in range(3))
    results = kernels.tune_feed_forward((gate, up), down, normal(16, 128), budget_s=0.002)
    assert [trial.status for result in results for trial in result.trials] == ["ok"] * 4
