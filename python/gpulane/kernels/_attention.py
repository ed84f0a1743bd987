"""Causal grouped-query attention over a cache of keys and values."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

import gpulane
from gpulane import ArgumentError

from .._compute import values
from . import _direct, _limits, _operands, _per_request, _rope, _source, _tokens
from ._limits import ceil_div, grid
from ._operands import OnDevice, Operand
from ._tokens import Count

_LARGEST_HEAD = 512
# A thread keeps six numbers for each row, and more would not fit Intel's registers.
_MOST_ROWS = 8
_MOST_SPLITS = 32
# Few tokens make too few workgroups to fill a device, so the keys are split until there are about this many.
_GPU_WORKGROUPS, _CPU_WORKGROUPS = 256, 16


def _checked(q: object, k: object, v: object, cache: object) -> tuple[dict[str, Operand], OnDevice]:
    q, k, v = _rope.heads("q", q), _rope.heads("k", k), _rope.heads("v", v)
    (tokens, heads, size), kv_heads = q.shape, k.shape[1]
    if size % 4 or not 0 < size <= _LARGEST_HEAD:
        raise ArgumentError(f"q has a head size of {size}; expected a multiple of 4, up to {_LARGEST_HEAD}.")
    if not heads or not kv_heads or heads % kv_heads:
        raise ArgumentError(f"q has {heads} heads and k has {kv_heads}; expected a whole multiple of k's.")
    for name, array in (("k", k), ("v", v)):
        _operands.shaped(name, array, (tokens, kv_heads, size), "[tokens, kv_heads, head_size]")
    if not isinstance(cache, gpulane.Buffer | gpulane.GraphBuffer):
        raise values.refuse("cache", cache, "a device buffer, such as dev.zeros(shape, np.float16)")
    shape = (*cache.shape[:1], 2, kv_heads, size)
    _operands.shaped(
        "cache", _operands.typed("cache", cache, np.float16), shape, "[context, 2, kv_heads, head_size]"
    )
    if cache.nbytes > (limit := _limits.binding_bytes(cache.device)):
        raise gpulane.UnsupportedError(
            f"A cache of {len(cache)} positions takes {cache.nbytes} bytes, and this device binds at most "
            f"{limit}: enough for {limit * len(cache) // cache.nbytes} positions."
        )
    return {"q": q, "k": k, "v": v}, cache


def _sizes(dev: gpulane.Device, q: Operand, cache: OnDevice) -> dict[str, int]:
    """The constants of wgsl/attention.wgsl."""
    (tokens, heads, size), (context, _, kv_heads, _) = q.shape, cache.shape
    group, threads = heads // kv_heads, 64 if size <= 256 else 128
    rows = min(tokens * group, _MOST_ROWS if size <= 256 else _MOST_ROWS // 2)
    wanted = _CPU_WORKGROUPS if dev.adapter.kind == "software" else _GPU_WORKGROUPS
    splits = min(
        wanted // (kv_heads * ceil_div(tokens * group, rows)), context // (2 * threads), _MOST_SPLITS
    )
    return {
        "THREADS": threads,
        "QUADS": size // 4,
        "KV_HEADS": kv_heads,
        "GROUP": group,
        "ROWS": rows,
        "SPLITS": max(splits, 1),
        "APPENDS": int(tokens == 1 and group == rows),
    }


def _text(dev: gpulane.Device, sizes: dict[str, int]) -> str:
    if narrow := _limits.narrow_subgroup(dev.adapter):
        header = ["enable subgroups;", "enable subgroup_size_control;"]
        return _source.assemble(["attention"], sizes | {"SUBGROUP_SIZE": narrow}, header, ["FIXED_SUBGROUP"])
    return _source.assemble(["attention"], sizes)


def _past_the_end(context: int) -> str:
    return f"position + tokens is past the end of a cache of {context} positions"


def _require_room(rec: gpulane.Recorder, first: object, count: Count, capacity: int, context: int) -> None:
    """Refuse what is known not to fit, and have each request's scalars checked before it starts."""
    scalars = [one for one in (first, count) if isinstance(one, gpulane.GraphScalar)]
    fixed = sum(one for one in (first, count) if isinstance(one, int))
    if fixed > context:
        raise ArgumentError(f"{_past_the_end(context)}: it is {'at least ' * bool(scalars)}{fixed}.")
    if isinstance(count, gpulane.GraphScalar):
        rec._limit_sum([count], capacity, f"tokens is more than the {capacity} rows of attention's arrays")
    if scalars:
        rec._limit_sum(scalars, context - fixed, _past_the_end(context))


def record_attention(
    rec: gpulane.Recorder,
    q: ArrayLike | OnDevice,
    k: ArrayLike | OnDevice,
    v: ArrayLike | OnDevice,
    cache: OnDevice,
    *,
    position: int | gpulane.GraphScalar | OnDevice,
    scale: float | None = None,
    rope_frequencies: ArrayLike = (),
    rope_layout: str = "interleaved",
    out: OnDevice | None = None,
    tokens: int | gpulane.GraphScalar | None = None,
) -> OnDevice:
    """Record `attention`, and return `out`, or else the result in a new scratch buffer.

    Tokens that go past the cache's end are an ArgumentError, and the cache is then left as it was. With
    scalars it is raised before the request starts, and with a buffer by the wait.

    Args:
        cache: Usually a `rec.parameter`, so that one graph serves every conversation.
        position: A number, a `uint32` scalar, or a buffer of one `uint32`. A buffer lets a kernel advance
            it, and takes two more dispatches to check.
        tokens: How many of the tokens to compute. The rest of the result is left as it was.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or is not on this device.
        UnsupportedError: The cache is larger than the device can bind.
    """
    dev = _operands.instance("rec", rec, gpulane.Recorder).device
    operands, cache = _checked(q, k, v, cache)
    capacity, heads, size = shape = operands["q"].shape
    turning = _rope.rotation(rope_frequencies, rope_layout, size, prefix="rope_")
    first, count = _per_request.position(position), _tokens.checked(tokens, capacity)
    factor = size**-0.5 if scale is None else _per_request.fixed_real("scale", scale, 0, 1e30)
    _require_room(rec, first, count, capacity, len(cache))
    out = _operands.result(rec, out, shape, "that of q")
    if out.size == 0:
        return out

    sizes = _sizes(dev, operands["q"], cache)
    source, threads = _text(dev, sizes | turning.sizes), sizes["THREADS"]
    shared = {
        "sizes": {
            "capacity": capacity,
            "tokens": count,
            "context": len(cache),
            "scale": factor / math.log(2),
        },
        "position": first,
        "turns": turning.turns,
        "cache": _operands.on_device(rec, cache).reshape(-1).view(np.uint32),
        **{name: _operands.on_device(rec, operand).reshape(-1) for name, operand in operands.items()},
    }

    def dispatch(entry: str, workgroups: int, **buffers: OnDevice) -> None:
        kernel = dev.kernel(source, entry=entry, label=f"attention: {entry}")
        flat = {name: buffer.reshape(-1) for name, buffer in buffers.items()}
        rec.dispatch(kernel, shared | flat, workgroups=grid(dev, workgroups), label=kernel.label)

    if isinstance(first, gpulane.Buffer | gpulane.GraphBuffer):
        counts = rec.scratch(2, np.uint32, zero=False)
        dispatch("check_position", 1, counts=counts)
        rec.barrier()
        label = f"attention: {_past_the_end(len(cache))}"
        rec.dispatch(dev.kernel(source, entry="nothing"), workgroups=counts, label=label)
    if not sizes["APPENDS"]:
        dispatch("append", ceil_div(operands["k"].size // 4, threads))
        rec.barrier()
    splits = sizes["SPLITS"]
    sums = out if splits == 1 else rec.scratch((capacity, heads, splits, size + 4), np.float32, zero=False)
    dispatch(
        "attend", ceil_div(capacity * sizes["GROUP"], sizes["ROWS"]) * sizes["KV_HEADS"] * splits, out=sums
    )
    if splits > 1:
        rec.barrier()
        dispatch("join", ceil_div(out.size // 4, threads), partials=sums, out=out)
    return out


def attention(
    q: ArrayLike | gpulane.Buffer,
    k: ArrayLike | gpulane.Buffer,
    v: ArrayLike | gpulane.Buffer,
    cache: gpulane.Buffer,
    *,
    position: int,
    scale: float | None = None,
    rope_frequencies: ArrayLike = (),
    rope_layout: str = "interleaved",
    timeout_s: float | None = None,
) -> NDArray[np.float32]:
    """Add `k` and `v` to the cache at `position`, and return causal attention over the cache.

    The result is `softmax(scale * q @ keys.T) @ values` for each head, in the shape of `q`.

    Args:
        q: `float32[tokens, heads, head_size]`. Consecutive heads share a head of `k` and `v`.
        k, v: `float32[tokens, kv_heads, head_size]`.
        cache: `float16[context, 2, kv_heads, head_size]` on the device: a position's keys, then its values.
        scale: By default `1 / sqrt(head_size)`.
        rope_frequencies, rope_layout: As for `rope`, which is then applied to `q` and `k` with no dispatch of
            its own.

    Raises:
        ArgumentError: An operand has the wrong shape or dtype, or the tokens go past the cache's end.
        UnsupportedError: The cache is larger than the device can bind.
        WaitTimeoutError: The result is not ready within `timeout_s`.
    """
    operands, _ = _checked(q, k, v, cache)
    dev = _operands.instance("cache", cache, gpulane.Buffer).device

    def record(rec: gpulane.Recorder, buffers: Mapping[str, OnDevice]) -> None:
        record_attention(
            rec,
            buffers["q"],
            buffers["k"],
            buffers["v"],
            cache,
            position=position,
            scale=scale,
            rope_frequencies=rope_frequencies,
            rope_layout=rope_layout,
            out=rec.output("out", buffers["q"].shape, np.float32, zero=False),
        )

    return _direct.build(dev, record, operands).run(_direct.host_inputs(operands), timeout_s=timeout_s)["out"]
