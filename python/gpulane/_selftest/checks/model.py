"""The operations that stand between a language model's matrix products."""

from __future__ import annotations

import numpy as np

import gpulane
from gpulane import kernels

from ..answers import expect, expect_close, expect_equal
from ..registry import device_check

# WGSL lets a sine be off by 2**-11, and the cache rounds to f16.
_TOLERANCE = 1e-2


@device_check("rms-norm")
def rms_norm(dev: gpulane.Device) -> None:
    for size in (2052, 37):
        x, weight = np.split(np.random.default_rng(0).standard_normal((6, size), np.float32), [5])
        wanted = x * weight / np.sqrt(np.mean(np.square(x, dtype=np.float64), axis=1, keepdims=True) + 1e-6)
        expect_close(
            f"The norm of {size} numbers", kernels.rms_norm(dev, x, weight[0]), wanted, tolerance=1e-4
        )


@device_check("rope")
def rope(dev: gpulane.Device) -> None:
    x, frequencies = np.random.default_rng(0).standard_normal((9, 3, 64), np.float32), 0.7 ** np.arange(32)
    turns = np.exp(1j * np.arange(100_000, 100_009)[:, None, None] * frequencies)
    got = kernels.rope(dev, x, frequencies, position=100_000)
    expect_close(
        "The rotated heads", got, (x.view(np.complex64) * turns).view(np.float64), tolerance=_TOLERANCE
    )


@device_check("attention")
def attention(dev: gpulane.Device) -> None:
    """A prefill, and then one token whose keys are split among workgroups."""
    length, heads, size = 301, 4, 64
    joined = np.random.default_rng(0).standard_normal((length, heads + 2, size), np.float32)
    q, k, v = np.split(joined, [heads, heads + 1], axis=1)
    scores = q.swapaxes(0, 1).astype(np.float64) @ k[:, 0].T / np.sqrt(size)
    weights = np.tril(np.exp(scores))
    wanted = (weights / weights.sum(axis=-1, keepdims=True) @ v[:, 0]).swapaxes(0, 1)
    cache = dev.zeros((512, 2, 1, size), np.float16)
    for name, run in (("a prefill", slice(0, length - 1)), ("one token", slice(length - 1, length))):
        got = kernels.attention(q[run], k[run], v[run], cache, position=run.start)
        expect_close(f"Attention for {name}", got, wanted[run], tolerance=_TOLERANCE)


@device_check("sample")
def sample(dev: gpulane.Device) -> None:
    logits = np.random.default_rng(0).standard_normal((64, 5001), np.float32)
    expect_equal("The greedy tokens", kernels.sample(dev, logits, temperature=0), logits.argmax(axis=1))
    # The five highest are almost equally likely here, so half of their probability takes three.
    drawn = kernels.sample(dev, logits, temperature=100, top_k=5, top_p=0.5)
    ranks = {int(np.sum(row > row[token])) for row, token in zip(logits, drawn % 5001, strict=True)}
    expect(ranks == {0, 1, 2}, f"The drawn tokens have the ranks {sorted(ranks)}; expected 0, 1 and 2.")
