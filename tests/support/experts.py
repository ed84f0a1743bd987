"""Quantized experts for tests, and their products in float64 from gguf's dequantizer."""

from dataclasses import dataclass

import gguf
import numpy as np
import pytest

from gpulane import kernels
from support import ENGINES

KINDS = ("Q4_K", "Q8_0", "Q5_0")
FLOAT_KINDS = ("F32", "F16", "BF16")
EVERY_KIND = (*KINDS, "Q6_K", "Q5_K", "Q4_0", "MXFP4", "IQ4_NL", "Q3_K", *FLOAT_KINDS)
FAMILIES = ("portable", "matvec", "tiles", "matrix", "lockstep", "registers", "rows")
INTEGER_VARIANTS = ("matvec-integer", "matvec-integer-split", "tiles-integer")
VARIANTS = (
    *FAMILIES,
    "portable-wide",
    "matvec-split",
    *INTEGER_VARIANTS,
    *(f"{f}-{width}" for f in ("matvec", "tiles", "matrix") for width in ("narrow", "wide")),
)
TOLERANCE = 5e-5
# For tests of a kernel's logic that compile many kernels. The other engines compile the same text.
on_one_engine = pytest.mark.parametrize("engine", ENGINES[:1], indirect=True, scope="session")


def require(dev, variant):
    """Skip where the device cannot run it. test_fallback_variants.py checks what each driver must offer."""
    if variant not in kernels.variants(dev):
        pytest.skip(f"{dev.adapter.name} cannot run {variant}")


def random_blocks(kind, experts, n, k, *, scale=0.002, seed=0):
    """Every field random, with finite f16 scales of either sign."""
    rng = np.random.default_rng(seed)
    weights, size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[kind]]
    if kind in FLOAT_KINDS:
        values = rng.normal(0, 20 * scale, (experts, n, k)).astype(np.float32)
        return gguf.quantize(values, gguf.GGMLQuantizationType[kind]).view(np.uint8)
    blocks = rng.integers(0, 256, (experts, n, k // weights, size), np.uint8)
    if kind == "MXFP4":
        blocks[..., 0] = 128 + round(np.log2(scale)) + blocks[..., 0] % 4
    else:
        fields = {"Q4_K": slice(4), "Q5_K": slice(4), "Q6_K": slice(208, 210), "Q3_K": slice(108, 110)}
        scales = blocks[..., fields.get(kind, slice(2))].view("<f2")
        scales[:] = rng.uniform(-scale, scale, scales.shape)
    return blocks.reshape(experts, n, k // weights * size)


@dataclass
class Layer:
    """A tensor on the device, and the same in float64."""

    weights: kernels.ExpertWeights | kernels.Weights
    exact: np.ndarray

    @classmethod
    def random(cls, dev, kind, experts, n, k, **options):
        raw = random_blocks(kind, experts, n, k, **options)
        return cls(kernels.upload_experts(dev, raw, kind), dequantized(raw, kind))

    @classmethod
    def dense(cls, dev, kind, n, k, **options):
        raw = random_blocks(kind, 1, n, k, **options)[0]
        return cls(kernels.upload_weights(dev, raw, kind), dequantized(raw, kind))


def dequantized(raw, kind):
    return gguf.dequantize(raw, gguf.GGMLQuantizationType[kind]).astype(np.float64)


def normal(*shape, seed=1):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def random_ids(tokens, used, experts, *, seed=2):
    """With repeats within a token, and some -1."""
    return np.random.default_rng(seed).integers(-1, experts, (tokens, used), np.int32)


def product(exact, x, ids):
    x = np.broadcast_to(x if x.ndim == 3 else x[:, None], (*ids.shape, x.shape[-1]))
    out = np.zeros((*ids.shape, exact.shape[1]))
    for expert in np.unique(ids[(ids >= 0) & (ids < len(exact))]):
        out[ids == expert] = x[ids == expert].astype(np.float64) @ exact[expert].T
    return out


def geglu(halves):
    gate, up = np.split(halves.astype(np.float64), 2, axis=-1)
    return 0.5 * gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * up


def feed_forward(gate_up, down, x, ids, router_weights):
    rows = product(down, geglu(product(gate_up, x, ids)), ids)
    return np.einsum("ts,tsn->tn", np.where(ids >= 0, router_weights, 0), rows)


def assert_close(got, wanted):
    """The normalised squared error of each row, so that none hides behind the others. Zeros are exact."""
    assert (got.dtype, got.shape) == (np.float32, wanted.shape)
    errors, sizes = ((got - wanted) ** 2).sum(-1), (wanted**2).sum(-1)
    assert (errors <= TOLERANCE * sizes).all(), f"rows {np.argwhere(~(errors <= TOLERANCE * sizes))[:5]}"
