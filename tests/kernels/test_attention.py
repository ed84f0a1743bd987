"""Attention and its cache, against float64."""

import asyncio

import numpy as np
import pytest

import gpulane
from gpulane import kernels
from support import transformer

RNG = np.random.default_rng(0)


def operands(tokens, heads, kv_heads, size):
    return [RNG.standard_normal((tokens, count, size), np.float32) for count in (heads, kv_heads, kv_heads)]


def history(dev, context, kv_heads, size, position):
    """What lies past `position` is NaN, which must never reach a result."""
    cache = RNG.standard_normal((context, 2, kv_heads, size)).astype(np.float16)
    cache[position:] = np.nan
    return cache, dev.upload(cache)


def check(got, before, after, q, k, v, position, scale, frequencies=(), layout="interleaved"):
    end = position + len(q)
    q, k = (transformer.rope(one, frequencies, position, layout) for one in (q, k))
    np.testing.assert_allclose(after[position:end], np.stack([k, v], axis=1), rtol=1e-3, atol=2e-3)
    for part in (np.s_[:position], np.s_[end:]):
        np.testing.assert_array_equal(after[part], before[part])
    wanted = transformer.attend(q, after[:end, 0], after[:end, 1], scale)
    np.testing.assert_allclose(got, wanted, atol=2e-3 if len(frequencies) else 2e-5)


@pytest.mark.parametrize(
    ("tokens", "heads", "kv_heads", "size", "context", "position", "layout"),
    [
        (1, 6, 2, 64, 700, 699, "interleaved"),  # the keys are split, and the last one is new
        (1, 9, 1, 20, 100, 0, None),  # more heads to a key than one workgroup takes
        (67, 3, 1, 80, 200, 5, "halves"),
        (3, 2, 2, 512, 600, 126, None),  # the first token sees nothing of the second split
    ],
)
def test_attention(dev, tokens, heads, kv_heads, size, context, position, layout):
    q, k, v = operands(tokens, heads, kv_heads, size)
    before, cache = history(dev, context, kv_heads, size, position)
    rope = (transformer.frequencies(size - 8), layout) if layout else ((), "interleaved")
    got = kernels.attention(q, k, v, cache, position=position, rope_frequencies=rope[0], rope_layout=rope[1])
    check(got, before, cache.read(), q, k, v, position, size**-0.5, *rope)


def test_huge_scores_and_values_stay_finite(dev):
    q, k, v = operands(1, 9, 1, 20)
    _, cache = history(dev, 100, 1, 20, 99)
    v[0, 0, :2] = 1e9, -1e9
    got = kernels.attention(q, k, v, cache, position=99, scale=1e6)
    after = cache.read()
    assert after[99, 1, 0, :2].tolist() == [65504, -65504]
    np.testing.assert_allclose(got, transformer.attend(q, after[:, 0], after[:, 1], 1e6), atol=1e-5)


def build(dev, cache, capacity, position=None):
    rec = dev.recorder()
    q, k, v = (rec.input(name, (capacity, n, 32), np.float32) for name, n in (("q", 4), ("k", 2), ("v", 2)))
    kernels.record_attention(
        rec,
        *(q, k, v, cache),
        position=rec.scalar("position", np.uint32) if position is None else position,
        tokens=rec.scalar("tokens", np.uint32),
        scale=0.3,
        out=rec.output("out", q.shape, np.float32),
    )
    return rec.build(barriers="markers")


def request(count, **scalars):
    return dict(zip("qkv", operands(count, 4, 2, 32), strict=True), tokens=count, **scalars)


@pytest.mark.parametrize(("capacity", "counts"), [(1, [1, 0, 1, 1, 1]), (9, [9, 1, 0, 5])])
def test_each_request_gives_its_tokens_and_position(dev, capacity, counts):
    position = 126
    before, cache = history(dev, 300, 2, 32, position)
    graph = build(dev, cache, capacity)
    for count in counts:
        inputs = request(count, position=position)
        got, after = graph.run(inputs)["out"], cache.read()
        check(got[:count], before, after, *(inputs[name] for name in "qkv"), position, 0.3)
        assert not got[count:].any()
        before, position = after, position + count


def test_tokens_past_the_end_are_refused_and_write_nothing(dev):
    both = dev.zeros((2, 300, 2, 2, 32), np.float16)
    graph = build(dev, both[0], 9)
    calls = [
        graph.run,
        graph.submit,
        lambda inputs: asyncio.run(graph.run_async(inputs)),
    ]
    for call, position in zip(calls, [292, 300, np.uint32(2**32 - 1)], strict=True):
        with pytest.raises(gpulane.ArgumentError, match="past the end of a cache of 300 positions"):
            call(request(9, position=position))
    with pytest.raises(gpulane.ArgumentError, match="more than the 9 rows"):
        graph.run(request(9, position=0) | {"tokens": 10})
    with pytest.raises(gpulane.ArgumentError, match="cache of 300 positions: it is 301"):
        kernels.attention(*operands(2, 4, 2, 32), both[0], position=299)
    assert not both.read().any()
    graph.run(request(9, position=291))
    assert both.read()[0, 299].all() and not both.read()[1].any()


def test_a_position_on_the_device_is_checked_there(dev):
    before, cache = history(dev, 300, 2, 32, 295)
    position = dev.zeros(1, np.uint32)
    graph = build(dev, cache, 9, position)
    for first in (296, 2**32 - 2):
        position.write(np.array([first], np.uint32))
        with pytest.raises(gpulane.ArgumentError, match="past the end of a cache of 300"):
            graph.run(request(5))
    np.testing.assert_array_equal(cache.read(), before)
    position.write(np.array([295], np.uint32))
    inputs = request(5)
    got = graph.run(inputs)["out"][:5]
    check(got, before, cache.read(), *(inputs[name] for name in "qkv"), 295, 0.3)


def test_a_loop_stops_writing_at_the_end_of_the_cache_that_its_request_names(dev):
    both = dev.zeros((2, 300, 2, 2, 32), np.float16)
    rec = dev.recorder()
    cache, position = rec.parameter("cache", both.shape[1:], np.float16), rec.input("position", 1, np.uint32)
    advance = dev.kernel("""@group(0) @binding(0) var<storage, read_write> position: u32;
                            @compute @workgroup_size(1) fn main() { position++; }""")
    with rec.repeat(3):
        kernels.record_attention(rec, *operands(1, 4, 2, 32), cache, position=position)
        rec.dispatch(advance, {"position": position}, threads=1)
    graph = rec.build()
    graph.run({"cache": both[1], "position": np.uint32([7])})
    with pytest.raises(gpulane.ArgumentError, match="past the end of a cache of 300"):
        graph.run({"cache": both[0], "position": np.uint32([298])})
    assert np.argwhere(both.read().any(axis=(2, 3, 4))).tolist() == [
        [0, 298],
        [0, 299],
        [1, 7],
        [1, 8],
        [1, 9],
    ]


def test_memory_does_not_grow_with_the_context(dev):
    short, long = (build(dev, dev.zeros((context, 2, 2, 32), np.float16), 9) for context in (4096, 65536))
    assert long.memory_bytes == short.memory_bytes


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"q": np.ones((2, 3, 32), "f4")}, "3 heads and k has 2"),
        ({"q": np.ones((2, 4, 30), "f4")}, "head size of 30"),
        ({"v": np.ones((1, 2, 32), "f4")}, r"v has the shape \(1, 2, 32\)"),
        ({"cache": np.zeros((8, 2, 2, 32), "f2")}, "expected a device buffer"),
        ({"cache": ((8, 2, 2, 32), "f4")}, "cache holds float32"),
        ({"cache": ((8, 2, 64), "f2")}, r"\[context, 2, kv_heads, head_size\]"),
        ({"position": 1.0}, "position is 1.0"),
        ({"position": ((2,), "u4")}, "expected one number"),
        ({"scale": float("nan")}, "scale is nan"),
        ({"rope_frequencies": np.ones(17)}, "rope_frequencies is .* at most 16"),
    ],
)
def test_a_wrong_argument_is_named(dev, change, cause):
    given = dict(zip("qkv", operands(2, 4, 2, 32), strict=True), cache=((8, 2, 2, 32), "f2"), position=0)
    given = {name: dev.zeros(*one) if type(one) is tuple else one for name, one in (given | change).items()}
    with pytest.raises(gpulane.ArgumentError, match=cause):
        kernels.record_attention(dev.recorder(), **given)
