"""Random weights in GGUF's block formats, and their values, worked out with NumPy from the format alone."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..kernels._formats import FORMATS, Bytes

Floats = NDArray[np.float64]


def _half(blocks: Bytes, index: int) -> Floats:
    """The f16 at that index of each block, as a column."""
    return blocks[:, 2 * index : 2 * index + 2].copy().view("<f2").astype(np.float64)


def _nibbles(packed: Bytes) -> Bytes:
    """The low halves of the last axis, and then its high halves."""
    return np.concatenate([packed & 15, packed >> 4], axis=-1)


def _q8_0(blocks: Bytes) -> Floats:
    return _half(blocks, 0) * blocks[:, 2:].view(np.int8)


def _q5_0(blocks: Bytes) -> Floats:
    fifth_bits = np.unpackbits(blocks[:, 2:6], axis=-1, bitorder="little")
    return np.asarray(_half(blocks, 0) * (_nibbles(blocks[:, 6:]) + 16.0 * fifth_bits - 16))


def _q4_k(blocks: Bytes) -> Floats:
    # Eight sub-blocks have a 6-bit scale and a 6-bit minimum each. The last four borrow their top bits.
    scales, minima, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    scale = _half(blocks, 0) * np.hstack([scales & 63, rest & 15 | scales >> 6 << 4])
    minimum = _half(blocks, 1) * np.hstack([minima & 63, rest >> 4 | minima >> 6 << 4])
    quants = _nibbles(blocks[:, 16:].reshape(-1, 4, 32)).reshape(-1, 8, 32)
    return scale[..., None] * quants - minimum[..., None]


# Every kind in FORMATS needs one.
_DEQUANTIZE: dict[str, Callable[[Bytes], Floats]] = {"Q8_0": _q8_0, "Q5_0": _q5_0, "Q4_K": _q4_k}


def random_experts(kind: str, experts: int, n: int, k: int) -> tuple[Bytes, Floats]:
    """Return `uint8[experts, n, row_bytes]` as GGUF stores it, and the weights `[experts, n, k]` in it."""
    form, random = FORMATS[kind], np.random.default_rng(0)
    blocks = random.integers(0, 256, (experts * n * k // form.block_weights, form.block_bytes), np.uint8)
    factors = random.uniform(-0.25, 0.25, (len(blocks), len(form.reach))) / form.reach
    blocks[:, : 2 * len(form.reach)] = factors.astype("<f2").view(np.uint8)
    return blocks.reshape(experts, n, -1), _DEQUANTIZE[kind](blocks).reshape(experts, n, k)
