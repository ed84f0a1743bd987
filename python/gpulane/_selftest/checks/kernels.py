"""The kernels that ship with gpulane, in each variant that the device can run."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpulane
from gpulane import kernels

from ..answers import expect_close, expect_equal
from ..quantized import Floats, random_experts
from ..registry import device_check

# No size is a multiple of a tile's, and an expert has more slots than the widest tile.
_EXPERTS, _N, _K, _TOKENS, _USED = 3, 70, 512, 99, 3
# The matrix variants round their operands to f16.
_TOLERANCE = 1e-2


def _normal(*shape: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def _ids() -> NDArray[np.int32]:
    """With repeats within a token, and some slots skipped."""
    return np.random.default_rng(2).integers(-1, _EXPERTS, (_TOKENS, _USED), np.int32)


def _product(weights: Floats, x: NDArray[Any], ids: NDArray[np.int32]) -> Floats:
    slots = np.broadcast_to(x.reshape(len(ids), -1, x.shape[-1]), (*ids.shape, x.shape[-1]))
    out = np.zeros((*ids.shape, weights.shape[1]))
    for expert, matrix in enumerate(weights):
        out[ids == expert] = slots[ids == expert] @ matrix.T
    return out


def _geglu(halves: NDArray[Any]) -> Floats:
    gate, up = np.split(halves.astype(np.float64), 2, axis=-1)
    return np.asarray(0.5 * gate * (1 + np.tanh(np.sqrt(2 / np.pi) * (gate + 0.044715 * gate**3))) * up)


@device_check("kernels", cases=kernels.variants)
def products(dev: gpulane.Device, variant: str) -> None:
    """Each form of activations. The kinds of weights take turns, since each is another compile."""
    forms = [(_TOKENS, _K), (_TOKENS, _USED, _K), (_TOKENS, _USED, 2 * _K)]
    turns = itertools.islice(itertools.cycle(kernels.KINDS), 3 * kernels.variants(dev).index(variant), None)
    for kind, shape in zip(turns, forms, strict=False):
        raw, exact = random_experts(kind, _EXPERTS, _N, _K)
        x, geglu = _normal(*shape), shape[-1] != _K
        weights = kernels.upload_experts(dev, raw, kind)
        got = kernels.expert_matmul(weights, x, _ids(), geglu=geglu, variant=variant)
        wanted = _product(exact, _geglu(x) if geglu else x, _ids())
        expect_close(f"The {kind} product with x of shape {shape}", got, wanted, tolerance=_TOLERANCE)
    for k in (96, 75):  # whole blocks of 32, and ragged
        a, b = np.split(_normal(_TOKENS + _N, k).astype(np.float16), [_TOKENS])
        got, wanted = kernels.matmul_f16(dev, a, b, variant=variant), a.astype(np.float64) @ b.T
        expect_close(f"The f16 product with K={k}", got, wanted, tolerance=_TOLERANCE)


@device_check("formats")
def formats(dev: gpulane.Device) -> None:
    """Each kind's decoder: the rows themselves, and the default product for one token."""
    x, rows = _normal(1, _K), np.arange(_N)[::-1]
    for kind in kernels.KINDS:
        (raw,), (exact,) = random_experts(kind, 1, _N, _K)
        weights = kernels.upload_weights(dev, raw, kind)
        expect_close(
            f"The rows of {kind} weights", kernels.get_rows(weights, rows), exact[rows], tolerance=1e-5
        )
        expect_close(
            f"The dense {kind} product", kernels.linear(weights, x), x @ exact.T, tolerance=_TOLERANCE
        )


@device_check("route")
def route(dev: gpulane.Device) -> None:
    logits = _normal(_TOKENS, 300)
    best = np.argsort(-logits, axis=1, kind="stable")[:, :_USED]
    for gating, scores in (("softmax", np.exp(logits)), ("sigmoid", 1 / (1 + np.exp(-logits)))):
        ids, weights = kernels.route(dev, logits, used=_USED, gating=gating)
        chosen = np.take_along_axis(scores, best, axis=1)
        expect_equal("The chosen experts", ids, best)
        expect_close(f"The {gating} weights", weights, chosen / chosen.sum(1, keepdims=True), tolerance=1e-3)


@device_check("expert-map")
def expert_map(dev: gpulane.Device) -> None:
    experts = 200
    ids = np.random.default_rng(0).integers(-1, experts, (1000, 8), np.int32)
    found = kernels.expert_map(dev, ids, experts=experts)
    counts = np.bincount(ids[ids >= 0], minlength=experts)
    expect_equal("The experts' counts", found.counts, counts)
    expect_equal("The experts' offsets", found.offsets, [0, *counts.cumsum()])
    expect_equal("The sorted list of slots", np.sort(found.slots), np.arange(ids.size))
    owners = ids.ravel()[found.slots[: counts.sum()]]
    expect_equal("The expert of each listed slot", owners, np.repeat(np.arange(experts), counts))


@device_check("feed-forward")
def feed_forward(dev: gpulane.Device) -> None:
    """A whole layer with the default variants, for one token and for many."""
    hidden = 64
    gate_up_raw, gate_up = random_experts("Q4_K", _EXPERTS, 2 * hidden, _K)
    down_raw, down = random_experts("Q8_0", _EXPERTS, _N, hidden)
    weights = kernels.upload_experts(dev, gate_up_raw, "Q4_K"), kernels.upload_experts(dev, down_raw, "Q8_0")
    for tokens in (1, _TOKENS):
        x, ids, shares = _normal(tokens, _K), _ids()[:tokens], _normal(tokens, _USED)
        rows = _product(down, _geglu(_product(gate_up, x, ids)), ids)
        got, wanted = kernels.feed_forward(*weights, x, ids, shares), np.einsum("ts,tsn->tn", shares, rows)
        expect_close(f"The layer's result for {tokens} tokens", got, wanted, tolerance=2 * _TOLERANCE)
