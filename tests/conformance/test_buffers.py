"""Arrays go to the device and come back unchanged, whatever their type, length and stride."""

import array
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpulane import ArgumentError
from support.shaders import INCREMENT, SCALE, keep_busy

PARTICLE = np.dtype({"names": ["at", "id"], "formats": [("<f4", 3), "<u4"], "itemsize": 16})


def noise(shape, dtype, seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "u4", "f8", "c8", PARTICLE])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (7,), (3, 5), (2, 0, 3), (70_001,)])
def test_round_trip(dev, shape, dtype):
    data = noise(shape, dtype)
    buffer = dev.upload(data)
    assert (buffer.shape, buffer.dtype, buffer.nbytes) == (shape, data.dtype, data.nbytes)
    back = buffer.read()
    assert (back.shape, back.dtype, back.tobytes()) == (shape, data.dtype, data.tobytes())


def test_transfers_of_several_pieces(dev):
    first, second = noise(20_000_003, "u1"), noise(20_000_000, "u1", seed=1)
    buffer = dev.upload(first)
    np.testing.assert_array_equal(buffer.read(), first)
    keep_busy(dev, 0.05)
    buffer[1:-2].write(second)
    np.testing.assert_array_equal(buffer[1:].read(), np.concatenate([second, first[-2:]]))


@pytest.mark.parametrize("length", [5, 100_000])
def test_zeros_hold_nothing_of_earlier_buffers(dev, length):
    dev.upload(np.full(length, 7, np.uint32)).read()
    assert not dev.zeros(length, np.uint32).read().any()


def test_any_stride(dev):
    data = np.arange(60, dtype=np.float32).reshape(6, 10)
    for strided in (data.T, data[::-2, 1::3], np.broadcast_to(data[0], (4, 10)), np.asfortranarray(data)):
        np.testing.assert_array_equal(dev.upload(strided).read(), strided)


class DLPackOnly:
    def __init__(self, data, device=(1, 0)):
        self.data, self.device = data, device

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


@pytest.mark.parametrize("dtype", ["f4", "u2", "c8", PARTICLE, [("rows", "f4", (2, 2))]])
def test_byte_order_is_no_part_of_a_value(dev, dtype):
    little = np.arange(5).astype(dtype)
    big = little.astype(little.dtype.newbyteorder(">"))
    assert big.tobytes() != little.tobytes()
    written, rec = dev.zeros(5, big.dtype), dev.recorder()
    written.write(big)
    with pytest.raises(ArgumentError, match="big-endian") as caught:
        dev.upload(big)
    remedy = re.search(r"array\.astype\(.*\)", str(caught.value))[0]
    for buffer in (dev.upload(eval(remedy, {"array": big})), written):
        assert (buffer.dtype, buffer.read().tobytes()) == (little.dtype, little.tobytes())
    assert rec.input("x", 5, big.dtype).dtype == little.dtype
    with pytest.raises(ArgumentError, match="out has the dtype"):
        written.read(out=big)
    with pytest.raises(ArgumentError, match="big-endian"):
        written.view(big.dtype)


def test_masked_values_are_not_taken_for_numbers(dev):
    masked = np.ma.masked_equal(np.float32([1, -999]), -999)
    with pytest.raises(ArgumentError, match=r"masked values.*filled\(value\)"):
        dev.upload(masked)
    assert dev.upload(masked.filled(0)).read().tolist() == [1, 0]
    assert dev.upload(masked[:1]).read().tolist() == [1]


def test_buffer_protocol_and_dlpack(dev):
    assert dev.upload(b"abc").read().tolist() == [97, 98, 99]
    assert dev.upload(array.array("f", [1.5, 2])).read().tolist() == [1.5, 2]
    assert dev.upload(memoryview(array.array("I", range(6)))[::2]).read().tolist() == [0, 2, 4]
    assert dev.upload(DLPackOnly(np.arange(6, dtype=np.float16)[::2])).read().tolist() == [0, 2, 4]
    with pytest.raises(ArgumentError, match="not in host memory"):
        dev.upload(DLPackOnly(np.zeros(1), device=(2, 0)))


@pytest.mark.parametrize(
    "bad",
    [None, 3, "text", [1.0], np.array([object()]), np.zeros(2, ">f4"), np.array(["a"]), np.zeros(1, "M8[s]")],
)
def test_upload_refuses_what_is_not_an_array_of_numbers(dev, bad):
    with pytest.raises(ArgumentError):
        dev.upload(bad)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [(-1, "f4"), (1.5, "f4"), (True, "f4"), (4, None), (4, "nonsense"), ((2**40, 2**40), "f4")],
)
def test_zeros_refuses_a_bad_shape_or_dtype(dev, shape, dtype):
    with pytest.raises(ArgumentError):
        dev.zeros(shape, dtype)


def test_a_buffer_above_the_limit_is_refused_before_any_copy(dev):
    limit = dev.limits.max_buffer_bytes
    with pytest.raises(ArgumentError, match=f"{limit + 1} bytes is above the device's limit"):
        dev.zeros(limit + 1, np.uint8)
    with pytest.raises(ArgumentError, match="above the device's limit"):
        dev.upload(np.broadcast_to(np.uint8(1), 2**50))


def test_read_into_the_callers_array(dev):
    data = np.arange(12, dtype=np.int32).reshape(3, 4)
    buffer, out, wide = dev.upload(data), np.empty_like(data), np.zeros((3, 8), np.int32)
    assert buffer.read(out=out) is out
    buffer.read(out=wide[:, ::2])
    assert out.tolist() == wide[:, ::2].tolist() == data.tolist()
    assert not wide[:, 1::2].any()
    for wrong in (np.empty((3, 4), np.float32), np.empty(12, np.int32), np.broadcast_to(out, (3, 4)), [0]):
        with pytest.raises(ArgumentError, match="out"):
            buffer.read(out=wrong)


def test_write_neither_casts_nor_reshapes(dev):
    buffer = dev.upload(np.ones(4, np.float32))
    with pytest.raises(ArgumentError, match="float64; expected float32"):
        buffer.write(np.zeros(4))
    with pytest.raises(ArgumentError, match=r"\(3,\); expected \(4,\)"):
        buffer.write(np.zeros(3, np.float32))
    assert buffer.read().tolist() == [1] * 4


def test_views_share_memory_as_in_numpy(dev):
    data = np.arange(24, dtype=np.uint32).reshape(6, 4)
    buffer = dev.upload(data)
    for pick in (
        lambda a: a[2:5][1:],
        lambda a: a[-1],
        lambda a: a[4:2],
        lambda a: a[1][2:99],
        lambda a: a.reshape(-1, 3)[2:4],
        lambda a: a[1:3].view(np.uint8)[1][3:6],
    ):
        np.testing.assert_array_equal(pick(buffer).read(), pick(data), strict=True)
    assert [row.read().tolist() for row in buffer] == data.tolist()
    for wrong in (slice(None, None, 2), (0, 1), 6, "a", slice(0.5, 2)):
        with pytest.raises(ArgumentError):
            buffer[wrong]
    with pytest.raises(ArgumentError, match="cannot take the shape"):
        buffer.reshape(5, 5)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 299), st.integers(0, 9)), min_size=1, max_size=6))
def test_writes_at_any_byte_leave_their_neighbours_alone(dev, writes):
    model = noise(299, "u1").copy()
    buffer = dev.upload(model)
    for seed, (start, length) in enumerate(writes):
        model[start : start + length] = part = noise(len(model[start : start + length]), "u1", seed + 1)
        buffer[start : start + length].write(part)
    np.testing.assert_array_equal(buffer.read(), model)


def test_transfers_keep_their_place_among_dispatches(dev):
    scale, source = dev.kernel(SCALE), np.zeros(64, np.float32)
    x, results = dev.upload(source), [dev.zeros(64, np.float32) for _ in range(20)]
    keep_busy(dev, 0.05)
    for value, y in enumerate(results):
        source[:] = value
        x.write(source)
        dev.run(scale, {"x": x, "y": y, "p": {"factor": value}}, threads=64)
    assert [y.read()[5] for y in results] == [value * value for value in range(20)]


def test_a_view_keeps_its_buffer_alive(dev):
    view = dev.upload(np.arange(256, dtype=np.uint32))[64:128]
    dev.upload(np.zeros(256, np.uint32))
    dev.run(dev.kernel(INCREMENT), {"y": view}, threads=64)
    assert view.read().tolist() == list(range(65, 129))


def test_numpy_does_not_copy_a_buffer_unasked(dev):
    with pytest.raises(ArgumentError, match=r"read\(\)"):
        np.asarray(dev.zeros(4, np.float32))
