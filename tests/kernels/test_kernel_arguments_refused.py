"""What the expert kernels accept and refuse."""

import gguf
import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError, kernels
from support.experts import Layer, normal, random_blocks

RAW = random_blocks("Q8_0", 3, 8, 64)
X, IDS = normal(2, 64), np.array([[0, 1], [2, -1]])


@pytest.fixture
def weights(dev):
    return kernels.upload_experts(dev, RAW, "Q8_0")


def test_the_package_is_reached_lazily(run_python):
    code = """
import sys, gpulane
assert "gpulane.kernels" not in sys.modules and "numpy" not in sys.modules and "kernels" in dir(gpulane)
print(gpulane.kernels.upload_experts.__name__)
"""
    assert run_python(code).stdout.strip() == "upload_experts"


@pytest.mark.parametrize("kind", ["q8_0", "Q8_0", gguf.GGMLQuantizationType.Q8_0])
def test_ways_to_name_a_kind(dev, kind):
    weights = kernels.upload_experts(dev, RAW, kind)
    assert (weights.kind, weights.shape, weights.nbytes) == ("Q8_0", (3, 8, 64), RAW.nbytes)


def test_the_bytes_may_be_strided_and_are_left_alone(dev, weights):
    raw = np.asfortranarray(RAW)
    raw.flags.writeable = False
    got = kernels.expert_matmul(kernels.upload_experts(dev, raw, "Q8_0"), X, IDS)
    np.testing.assert_array_equal(got, kernels.expert_matmul(weights, X, IDS))


@pytest.mark.parametrize(
    ("raw", "kind", "message"),
    [
        (RAW, "Q2_K", "'Q2_K' is unsupported.*Q4_K, Q5_0, Q5_K"),
        (RAW, gguf.GGMLQuantizationType.IQ4_XS, "'IQ4_XS' is unsupported"),
        (RAW, None, "None is unsupported"),
        (RAW, "Q4_K", "row length of 68 bytes.*144 bytes.*multiple of its 256"),
        (RAW[..., :-1], "Q8_0", "row length of 67 bytes.*34 bytes"),
        (RAW[..., :0], "Q8_0", "row length of 0 bytes"),
        (RAW[:0], "Q8_0", "0 experts; expected 1 to"),
        (RAW[0], "Q8_0", r"uint8\[8, 68\]; expected uint8\[experts, N, row_bytes\]"),
        (RAW.astype(np.float32), "Q8_0", "float32"),
        ([[1], [1, 2]], "Q8_0", "not an array"),
    ],
)
def test_bad_tensors(dev, raw, kind, message):
    with pytest.raises(ArgumentError, match=message):
        kernels.upload_experts(dev, raw, kind)


@pytest.mark.parametrize(
    ("x", "ids", "message"),
    [
        (X, [[0, 1], [3, 0]], r"ids\[1, 0\] is 3.*0 to 2"),
        (X, [[0, -2], [0, 0]], r"ids\[0, 1\] is -2"),
        (X, [[0, 1 << 32], [0, 0]], "4294967296"),
        (X, np.full((2, 2), 2**32 - 1, np.uint32), "4294967295"),
        (X, IDS.astype(float), "ids holds float64"),
        (X, IDS[0], r"\[tokens, used\]"),
        (X.astype(np.float64), IDS, r"astype\(np.float32\)"),
        (X[:, :32], IDS, "row length of 32.*K is 64"),
        (X[:, :40], IDS, "multiple of the block of Q8_0, 32"),
        (X[:1], IDS, r"\(1, 64\).*\(2, 64\)"),
        (X[0], IDS, r"\(64,\)"),
        (normal(2, 3, 64), IDS, r"\(2, 3, 64\).*\(2, 2, 64\)"),
        (None, IDS, "x holds object"),
    ],
)
def test_bad_operands(weights, x, ids, message):
    with pytest.raises(ArgumentError, match=message):
        kernels.expert_matmul(weights, x, ids)


def test_a_refused_operation_records_nothing(dev, weights):
    rec = dev.recorder()
    x, ids = dev.upload(X), dev.upload(IDS.astype(np.int32))
    for change, message in [
        ({"out": dev.zeros((2, 2, 9), np.float32)}, r"\(2, 2, 8\)"),
        ({"out": dev.zeros((2, 2, 8), np.int32)}, "out holds int32"),
        ({"out": np.zeros((2, 2, 8), np.float32)}, "expected a Buffer"),
        ({"ids": dev.upload(IDS.astype(np.int16))}, "int32 is needed"),
        ({"ids": IDS + 1}, "out of range"),
        ({"variant": "fastest"}, "no variant 'fastest'.*portable"),
        ({"weights": RAW}, "expected ExpertWeights"),
    ]:
        with pytest.raises(ArgumentError, match=message):
            kernels.record_expert_matmul(
                rec, **{"weights": weights, "x": x, "ids": ids, "variant": "tiles", **change}
            )
    kernels.record_expert_matmul(rec, weights, x, ids, variant="portable")
    assert rec.build().dispatch_count == 1


def test_tensors_that_do_not_make_a_layer(dev, weights):
    gate_up = Layer.random(dev, "Q8_0", 3, 128, 64).weights
    with pytest.raises(ArgumentError, match=r"N=8.*K is 64.*3 experts, N=128"):
        kernels.feed_forward(weights, weights, X, IDS, normal(2, 2))
    with pytest.raises(ArgumentError, match=r"router_weights has the shape \(2,\)"):
        kernels.feed_forward(gate_up, weights, X, IDS, normal(2))


@pytest.mark.filterwarnings("ignore:.*software")
def test_weights_belong_to_their_device(weights, engine):
    with gpulane.Device(engine=engine, allow_software=True) as other:
        with pytest.raises(ArgumentError, match="another device"):
            kernels.record_expert_matmul(other.recorder(), weights, X, IDS)
        own = kernels.upload_experts(other, RAW, "Q8_0")
        kernels.expert_matmul(own, X, IDS)
    with pytest.raises(gpulane.ClosedError):
        kernels.expert_matmul(own, X, IDS)


@pytest.mark.parametrize("experts", [0, -1, 2.0, True, None, 1 << 40])
def test_bad_expert_counts(dev, experts):
    with pytest.raises(ArgumentError, match="experts is"):
        kernels.expert_map(dev, IDS, experts=experts)


def test_bad_dense_operands(dev):
    a = X.astype(np.float16)
    with pytest.raises(ArgumentError, match="the same K"):
        kernels.matmul_f16(dev, a, a[:, :32])
    with pytest.raises(ArgumentError, match=r"b holds float32.*astype\(np.float16\)"):
        kernels.matmul_f16(dev, a, X)
