"""Every format of weights, against gguf's dequantizer."""

import itertools
import types

import gguf
import numpy as np
import pytest

import gpulane
from gpulane import kernels
from gpulane.kernels import _limits
from gpulane.kernels._formats import FORMATS
from support import experts
from support.experts import (
    EVERY_KIND,
    FLOAT_KINDS,
    Layer,
    assert_close,
    dequantized,
    normal,
    random_blocks,
    random_ids,
)


def test_the_kinds_that_are_offered():
    assert sorted(kernels.KINDS) == sorted(EVERY_KIND)


@pytest.mark.parametrize(
    ("kind", "k"), [*((kind, 768) for kind in EVERY_KIND), *((kind, 77) for kind in FLOAT_KINDS)]
)
def test_rows_are_those_of_gguf_in_the_memory_of_the_file(dev, kind, k):
    for n in (1, 7, 1203):  # a narrow panel alone, one after a whole one, and several pieces
        raw = random_blocks(kind, 1, n, k)[0]
        weights, ids = kernels.upload_weights(dev, raw, kind), np.arange(n)[::-1]
        assert (weights.kind, weights.shape) == (kind, (n, k))
        assert raw.nbytes <= weights.nbytes < raw.nbytes + 16
        np.testing.assert_array_equal(kernels.get_rows(weights, ids), dequantized(raw, kind)[ids])


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_bound_on_a_weight_holds_and_is_near(kind):
    raw = random_blocks(kind, 1, 50, 512)[0]
    assert 1 <= FORMATS[kind].largest_weight(raw) / abs(dequantized(raw, kind)).max() < 4


# Every variant reads through the same decoders. So they take turns, since each pair is another compile.
@experts.on_one_engine
@pytest.mark.parametrize(
    ("kind", "variant"),
    [
        *zip(EVERY_KIND[3:], itertools.cycle(experts.FAMILIES)),
        *zip(EVERY_KIND[3:], itertools.cycle(experts.INTEGER_VARIANTS)),
        ("Q6_K", "lockstep"),  # it alone picks a half of the block by thread
    ],
)
def test_experts_of_each_kind(dev, kind, variant):
    experts.require(dev, variant)
    layer, x, ids = Layer.random(dev, kind, 3, 37, 768), normal(11, 768), random_ids(11, 3, 3)
    got = kernels.expert_matmul(layer.weights, x, ids, variant=variant)
    assert_close(got, experts.product(layer.exact, x, ids))


def test_every_scale_and_code_of_mxfp4(dev):
    """Up to the largest scale whose weights are finite. A device may take subnormal ones as zeros."""
    raw = np.zeros((253, 17), np.uint8)
    raw[:, 0], raw[:, 1:] = np.arange(253), np.arange(16) * 17
    got = kernels.get_rows(kernels.upload_weights(dev, raw, "MXFP4"), np.arange(253))
    np.testing.assert_allclose(got, dequantized(raw, "MXFP4"), rtol=0, atol=1e-37)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_an_array_of_floats_needs_no_kind(dev, dtype):
    values = normal(77, 6).astype(dtype).T
    np.testing.assert_array_equal(kernels.get_rows(kernels.upload_weights(dev, values), range(6)), values)
    with pytest.raises(gpulane.ArgumentError, match=r"raw is F\d\d, but kind is BF16"):
        kernels.upload_weights(dev, values, "BF16")


def test_any_other_kind_is_refused_by_name_with_nothing_uploaded(dev):
    before = dev.memory_stats().buffer_bytes
    for kind in (kind for kind in gguf.GGMLQuantizationType if kind.name not in EVERY_KIND):
        data = np.zeros((4, gguf.GGML_QUANT_SIZES[kind][1]), np.uint8)
        with pytest.raises(gpulane.ArgumentError, match=f"'{kind.name}' is unsupported.*'output.weight'"):
            kernels.upload_weights(
                dev, types.SimpleNamespace(name="output.weight", tensor_type=kind, data=data)
            )
    assert dev.memory_stats().buffer_bytes <= before


def test_rows_from_several_bindings_and_ids_out_of_range(dev, monkeypatch):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: 1 << 16)
    table, ids = Layer.dense(dev, "Q6_K", 1001, 256), np.arange(-7, 1015, 7, dtype=np.int32)
    assert len(table.weights._shards) > 2
    rec, out = dev.recorder(), dev.upload(np.full((len(ids), 256), 7, np.float32))
    kernels.record_get_rows(rec, table.weights, dev.upload(ids), scale=12, out=out)
    rec.build().run()
    assert_close(out.read(), 12 * table.exact[ids % 1001] * ((ids >= 0) & (ids < 1001))[:, None])
    for bad in (-1, 1001):
        with pytest.raises(gpulane.ArgumentError, match=rf"ids\[1\] is {bad}.*1001 rows"):
            kernels.get_rows(table.weights, [0, bad])
    assert kernels.get_rows(table.weights, np.zeros(0, int)).shape == (0, 256)
