"""expert_matmul, against gguf's dequantizer and a float64 product."""

import concurrent.futures
import itertools

import numpy as np
import pytest

from gpulane import kernels
from gpulane.kernels import _limits
from support import experts
from support.experts import FAMILIES, KINDS, VARIANTS, Layer, assert_close, normal, product, random_ids


@pytest.fixture(params=[*FAMILIES, "matvec-integer-split", "tiles-integer"])
def family(request, dev):
    experts.require(dev, request.param)
    return request.param


def check(layer, x, ids, **options):
    assert_close(kernels.expert_matmul(layer.weights, x, ids, **options), product(layer.exact, x, ids))


@pytest.mark.parametrize(
    ("variant", "kind"),
    [*itertools.product(FAMILIES, KINDS), *zip(VARIANTS[len(FAMILIES) :], itertools.cycle(KINDS))],
)
def test_every_variant_on_ragged_tiles(dev, variant, kind):
    experts.require(dev, variant)
    k = 768 if kind == "Q4_K" else 32 * 21
    layer = Layer.random(dev, kind, 7, 75, k)
    # Experts 0 and 6 are empty. The others have one slot, whole tiles, and ragged ones.
    ids = np.repeat([-1, 1, 2, 3, 4, 5], [5, 1, 64, 17, 70, 2])
    ids = np.random.default_rng(0).permutation(ids).reshape(53, 3)
    check(layer, normal(53, k), ids, variant=variant)
    check(layer, normal(53, 3, k), ids, variant=variant)


@pytest.mark.parametrize(
    ("count", "n", "k", "tokens", "used"),
    [(1, 1, 32, 1, 1), (3, 64, 64, 32, 2), (2, 129, 32, 9, 5), (300, 5, 96, 40, 8), (2, 6, 1 << 16, 3, 1)],
)
def test_sizes(dev, family, count, n, k, tokens, used):
    layer = Layer.random(dev, "Q8_0", count, n, k)
    ids = np.abs(random_ids(tokens, used, count)) % count
    got = kernels.expert_matmul(layer.weights, normal(tokens, k), ids, variant=family)
    wanted = product(layer.exact, normal(tokens, k), ids)
    assert_close(got.reshape(1, -1), wanted.reshape(1, -1))


@pytest.mark.parametrize(("n", "tokens", "used"), [(8, 0, 2), (8, 3, 0), (0, 3, 2)])
def test_empty_results(dev, n, tokens, used):
    weights = kernels.upload_experts(dev, experts.random_blocks("Q8_0", 2, n, 32), "Q8_0")
    out = kernels.expert_matmul(weights, normal(tokens, 32), np.zeros((tokens, used), np.int32))
    assert (out.shape, out.dtype) == ((tokens, used, n), np.float32)


def test_ids_out_of_range_on_the_device_give_zeros_and_no_stray_write(dev, family):
    layer, x = Layer.random(dev, "Q5_0", 3, 70, 64), normal(6, 64)
    ids = np.array([[0, 3], [-1, 2], [-2, 2**31 - 1], [-(2**31), 4], [1, 1 << 16], [2, 0]], np.int32)
    memory = dev.upload(np.full(64 + 840 + 64, 7, np.float32))
    rec = dev.recorder()
    out = memory[64:-64].reshape((6, 2, 70))
    kernels.record_expert_matmul(rec, layer.weights, dev.upload(x), dev.upload(ids), out=out, variant=family)
    rec.build().run()
    assert_close(out.read(), product(layer.exact, x, ids))
    assert (memory[:64].read() == 7).all()
    assert (memory[-64:].read() == 7).all()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("scale", [1e-6, 60000.0], ids=["subnormal scales", "huge scales"])
def test_values_beyond_the_range_of_f16(dev, family, kind, scale):
    layer = Layer.random(dev, kind, 2, 40, 256, scale=scale)
    x = normal(5, 256) * np.array([[1e-12], [1e-6], [0], [1e6], [1e12]], np.float32)
    check(layer, x, np.tile([0, 1], (5, 1)), variant=family)


@pytest.mark.parametrize("variant", experts.INTEGER_VARIANTS)
def test_integer_dot_products_keep_16_bits_and_nan(dev, variant):
    """llama.cpp's 8 bits give a normalised squared error of about 3e-5."""
    experts.require(dev, variant)
    layer, x, ids = Layer.random(dev, "Q4_K", 2, 200, 512), normal(9, 512), np.zeros((9, 1), int)
    x[8, 77] = np.nan
    got, wanted = kernels.expert_matmul(layer.weights, x, ids, variant=variant), product(layer.exact, x, ids)
    assert 1e-11 < ((got - wanted)[:8] ** 2).sum() / (wanted[:8] ** 2).sum() < 2e-9
    assert np.isnan(got[8]).all()


def test_a_token_that_is_not_finite_spoils_no_other(dev, family):
    layer, x, ids = Layer.random(dev, "Q8_0", 2, 40, 96), normal(9, 96), random_ids(9, 3, 2)
    x[4, 90], x[8], ids[8] = np.nan, np.inf, -1
    got = kernels.expert_matmul(layer.weights, x, ids, variant=family)
    others = np.arange(9) != 4
    assert_close(got[others], product(layer.exact, x, ids)[others])


@pytest.mark.parametrize(
    ("count", "n", "limit"),
    [(3, 203, 1 << 16), (40, 30, 1 << 16), (2, 301, 1 << 14)],
    ids=["by rows", "by experts", "by both"],
)
def test_weights_are_cut_to_fit_a_binding(dev, family, monkeypatch, count, n, limit):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: limit)
    layer = Layer.random(dev, "Q4_K", count, n, 512)
    sizes = [shard.buffer.nbytes for shard in layer.weights._shards]
    assert max(sizes) <= limit < sum(sizes)
    check(layer, normal(4, 512), random_ids(4, 3, count), variant=family)


def test_tokens_are_cut_to_fit_a_binding(dev, family, monkeypatch):
    monkeypatch.setattr(_limits, "binding_bytes", lambda dev: 1 << 15)
    check(Layer.random(dev, "Q8_0", 3, 33, 32), normal(200, 32), random_ids(200, 3, 3), variant=family)


def test_a_tensor_above_the_real_binding_limit(dev):
    if dev.limits.max_storage_binding_bytes > 1 << 27:
        pytest.skip("it would take gigabytes")
    pool = experts.random_blocks("Q8_0", 1, 509, 2048)[0]
    picks = np.random.default_rng(0).integers(0, 509, (66, 1001))
    weights = kernels.upload_experts(dev, pool[picks], "Q8_0")
    assert weights.nbytes > dev.limits.max_storage_binding_bytes
    x, ids = normal(2, 2048), np.array([[0, 65], [33, -1]])
    wanted = product(experts.dequantized(pool[picks[[0, 65, 33]]], "Q8_0"), x, np.array([[0, 1], [2, -1]]))
    for variant in (None, "tiles"):
        assert_close(kernels.expert_matmul(weights, x, ids, variant=variant), wanted)


def test_more_workgroups_than_one_dimension_holds(dev):
    layer, tokens = Layer.random(dev, "Q8_0", 5, 16, 32), 33001
    x, ids = normal(tokens, 32), random_ids(tokens, 2, 5)
    check(layer, x, ids, variant="lockstep")  # a workgroup for each slot


def test_operands_may_be_strided_lists_or_buffers(dev):
    layer, x, ids = Layer.random(dev, "Q8_0", 4, 20, 64), normal(64, 6).T[::2], random_ids(3, 2, 4)
    wanted = product(layer.exact, x, ids)
    for given in (
        ids.tolist(),
        np.asfortranarray(ids, np.int64),
        dev.upload(ids),
        dev.upload(ids.view(np.uint32)),
    ):
        assert_close(kernels.expert_matmul(layer.weights, x, given), wanted)
    assert_close(kernels.expert_matmul(layer.weights, dev.upload(x), ids), wanted)


def test_threads_share_weights_and_get_their_own_results(dev):
    layer = Layer.random(dev, "Q8_0", 4, 20, 64)

    def call(seed):
        tokens = 1 + seed % 7
        check(layer, normal(tokens, 64, seed=seed), random_ids(tokens, 2, 4, seed=seed))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(40)))
