"""Copies and fills, in graphs and between buffers, at any byte."""

import contextlib

import numpy as np
import pytest

from gpulane import ArgumentError
from support.shaders import INCREMENT

POINT = np.dtype([("id", np.uint16), ("xy", np.int16, 2)])


class Direct:
    """The calls of a recorder, made at once."""

    def copy(self, source, target):
        target.write(source)

    def fill(self, target, value):
        target.fill(value)


@pytest.mark.parametrize("way", ["direct", "graph", "background", "loop"])
def test_random_copies_and_fills_match_numpy(dev, way):
    rng = np.random.default_rng(1)
    expected = [rng.integers(256, size=size, dtype=np.uint8) for size in (1001, 2048)]
    buffers = [dev.upload(array) for array in expected]
    rec = Direct() if way == "direct" else dev.recorder()
    with rec.repeat(1) if way == "loop" else contextlib.nullcontext():
        for _ in range(150):
            unit = rng.choice([1, 4])
            (a, b), size = rng.integers(2, size=2), rng.integers(60) * unit
            i, j = (rng.integers((len(expected[k]) - size) // unit + 1) * unit for k in (a, b))
            if rng.random() < 0.3:
                value = rng.choice([0, 0x1234])
                rec.fill(buffers[b][j : j + size // 2 * 2].view(np.uint16), value)
                expected[b][j : j + size // 2 * 2].view(np.uint16)[:] = value
            elif a != b or abs(i - j) >= size:
                rec.copy(buffers[a][i : i + size], buffers[b][j : j + size])
                expected[b][j : j + size] = expected[a][i : i + size]
    if way != "direct":
        rec.build(priority="background" if way == "background" else "normal").run()
    assert all(np.array_equal(buffer.read(), array) for buffer, array in zip(buffers, expected, strict=True))


def test_large_ones_go_in_pieces(dev):
    size = 9 * 2**20
    expected = np.random.default_rng(2).integers(256, size=2 * size + 8, dtype=np.uint8)
    buffer = dev.upload(expected)
    for source, target in ((0, size + 4), (size + 5, 2)):
        buffer[target : target + size].write(buffer[source : source + size])
        expected[target : target + size] = expected[source : source + size]
    assert np.array_equal(buffer.read(), expected)
    buffer[2 : 2 + size].view(POINT).fill((1, (2, 3)))
    expected[2 : 2 + size].view(POINT)[:] = (1, (2, 3))
    assert np.array_equal(buffer.read(), expected)


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (np.int8, -128),
        (np.uint64, 2**64 - 1),
        (np.float16, 0.1),
        (np.float32, -0.0),
        (np.float32, np.inf),
        (np.float64, np.float64(1e300)),
        (np.complex64, 1 - 2j),
        (np.bool_, True),
        (POINT, (7, (8, -9))),
        (POINT, 0),
    ],
)
def test_a_fill_takes_any_value_of_its_dtype(dev, dtype, value):
    expected, rec = np.empty(7, dtype), dev.recorder()
    expected[:] = value
    rec.fill(rec.output("y", 7, dtype, zero=False), value)
    assert rec.build().run()["y"].tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(np.uint8, 256), (np.uint32, -1), (np.int32, 0.5), (np.float16, 1e6), (np.float32, 1j), (np.bool_, 2)]
    + [(np.float32, value) for value in ("1", None, [1.0], np.ones(3))]
    + [(POINT, value) for value in (1, (1,), (1, 2), {"id": 1, "z": (1, 2)})],
)
def test_a_value_that_does_not_fit_is_refused(dev, dtype, value):
    with pytest.raises(ArgumentError, match="value"):
        dev.zeros(3, dtype).fill(value)


def test_wrong_copies_are_refused(dev):
    rec, buffer = dev.recorder(), dev.zeros(64, np.uint32)
    wrong = {
        "is 16 bytes, but its target is 20": (buffer[:4], buffer[10:15]),
        "overlaps its target": (buffer[:4], buffer[3:7]),
        "another recorder": (dev.recorder().scratch(64, np.uint32), buffer),
        "expected a device buffer": (np.zeros(64, np.uint32), buffer),
    }
    for message, (source, target) in wrong.items():
        with pytest.raises(ArgumentError, match=message):
            rec.copy(source, target)
    with pytest.raises(ArgumentError, match="never cast"):
        buffer[:4].write(buffer[4:8].view(np.float32))


def test_they_are_planned_by_byte_range(dev):
    rec = dev.recorder()
    y = rec.output("y", 192, np.uint32)
    for i in range(2):
        rec.fill(y[64 * i : 64 * i + 64], i + 1)
    rec.dispatch(dev.kernel(INCREMENT), {"y": y[128:]}, threads=64)
    assert rec.build().barrier_count == 0
    rec.copy(y[128:130], y[63:65])
    graph = rec.build()
    assert (graph.barrier_count, graph.dispatch_count, graph.labels) == (1, 1, ("main",))
    assert graph.run()["y"][62:66].tolist() == [1, 1, 1, 2]


def test_the_pieces_of_a_large_fill_need_no_barriers(dev):
    rec, buffer = dev.recorder(), dev.zeros(20 * 2**20, np.uint8)
    rec.fill(buffer[5:], 7)
    graph = rec.build()
    graph.run()
    assert graph.barrier_count == 0
    assert np.bincount(buffer.read())[[0, 7]].tolist() == [5, len(buffer) - 5]
