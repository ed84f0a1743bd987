"""Random weights in GGUF's formats, and their values, worked out with NumPy from the format alone."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from ..kernels._formats import FORMATS, Bytes

Floats = NDArray[np.float64]

_TRIED_BLOCKS = 8192


def random_experts(kind: str, experts: int, n: int, k: int) -> tuple[Bytes, Floats]:
    """Return `uint8[experts, n, row_bytes]` as GGUF stores it, and the weights `[experts, n, k]` in it."""
    form, random = FORMATS[kind], np.random.default_rng(0)
    # Of blocks of random bytes, those are kept whose weights are of a usual size.
    blocks = random.integers(0, 256, (_TRIED_BLOCKS, form.block_bytes), np.uint8)
    with np.errstate(all="ignore"):
        values = form.values(blocks).astype(np.float64)
        sizes = abs(values).max(axis=1)
    picks = random.choice(
        np.flatnonzero((sizes > 0.01) & (sizes < 0.5)), experts * n * k // form.block_weights
    )
    return blocks[picks].reshape(experts, n, -1), values[picks].reshape(experts, n, k)
