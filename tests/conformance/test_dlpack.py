"""Buffers give copies through DLPack, and bfloat16 goes both ways. test_pytorch_tensors.py has PyTorch."""

import ctypes
import pickle

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError
from support.shaders import INCREMENT, SCALE

versioned = pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="NumPy is too old")

POINTER = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# From dlpack.h, for 64 bits.
TYPE_CODE, FLAGS, TENSOR = 20, 24, 32
UINT, BFLOAT = 1, 4


def type_code(capsule):
    if "versioned" in repr(capsule):
        return ctypes.c_uint8.from_address(POINTER(capsule, b"dltensor_versioned") + TENSOR + TYPE_CODE)
    return ctypes.c_uint8.from_address(POINTER(capsule, b"dltensor") + TYPE_CODE)


class Bfloat16:
    """Gives the bits of a uint16 array as bfloat16."""

    def __init__(self, bits):
        self.bits = bits

    def __dlpack_device__(self):
        return (1, 0)

    def __dlpack__(self, **options):
        capsule = self.bits.__dlpack__(**options)
        type_code(capsule).value = BFLOAT
        return capsule


class OldBfloat16(Bfloat16):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "f2", "f4", "i8", "c8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_numpy_gets_the_contents(dev, dtype, shape):
    array = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    np.testing.assert_array_equal(np.from_dlpack(dev.upload(array)), array, strict=True)


def test_an_export_follows_the_work_before_it_and_is_a_copy(dev):
    buffer = dev.zeros((3, 64), np.uint32)
    dev.run(dev.kernel(INCREMENT), {"y": buffer}, threads=buffer.size)
    row = np.from_dlpack(buffer[1])
    buffer.write(np.full((3, 64), 7, np.uint32))
    dev.synchronize()
    del buffer
    assert row.tolist() == [1] * 64


@versioned
def test_it_says_that_it_copied(dev):
    buffer = dev.upload(np.arange(4))
    assert buffer.__dlpack_device__() == (1, 0)
    for copy in (None, True):
        capsule = buffer.__dlpack__(max_version=(1, 0), dl_device=(1, 0), copy=copy)
        assert ctypes.c_uint64.from_address(POINTER(capsule, b"dltensor_versioned") + FLAGS).value == 2
        assert np.from_dlpack(buffer, device="cpu", copy=copy).tolist() == [0, 1, 2, 3]
    assert "versioned" not in repr(buffer.__dlpack__()) + repr(buffer.__dlpack__(max_version=(0, 8)))
    with pytest.raises(BufferError, match="copy=False"):
        np.from_dlpack(buffer, copy=False)


@pytest.mark.parametrize(
    "options",
    [
        {"copy": False},
        {"dl_device": (2, 0)},
        {"dl_device": "cpu"},
        {"stream": 1},
        pytest.param({"max_version": 1}, marks=versioned),
    ],
)
def test_what_cannot_be_done_is_a_buffer_error(dev, options):
    with pytest.raises(BufferError, match=next(iter(options))) as caught:
        dev.zeros(4, np.float32).__dlpack__(**options)
    assert isinstance(caught.value, gpulane.Error)


def test_structs_are_refused_with_a_remedy(dev):
    structs = dev.zeros(2, [("a", np.float32), ("b", np.uint32)])
    with pytest.raises(BufferError, match=r"view\(np.uint8\)"):
        np.from_dlpack(structs)
    assert np.from_dlpack(structs.view(np.uint8)).shape == (16,)


def test_a_buffer_is_still_not_taken_for_a_host_array(dev):
    with pytest.raises(ArgumentError, match="host array"):
        dev.upload(dev.zeros(4, np.float32))
    assert not hasattr(dev.recorder().scratch(4, np.float32), "__dlpack__")


@pytest.mark.parametrize("producer", [Bfloat16, OldBfloat16])
def test_bfloat16_keeps_its_bits_and_its_type(dev, producer):
    bits = np.arange(1 << 16, dtype=np.uint16).reshape(256, 256).T  # every value, and not contiguous
    buffer = dev.upload(producer(bits))
    np.testing.assert_array_equal(buffer.read(), bits, strict=True)
    alike = dev.zeros(4, pickle.loads(pickle.dumps(buffer.dtype)))
    for same in (buffer, buffer[3:5], buffer.reshape(-1), alike, dev.upload(buffer.read())):
        capsule = same.__dlpack__()
        assert type_code(capsule).value == BFLOAT
    for plain in (buffer.view(np.uint16), dev.upload(bits)):
        np.testing.assert_array_equal(np.from_dlpack(plain), bits, strict=True)


def test_bfloat16_is_not_taken_for_float16(dev):
    with pytest.raises(ArgumentError, match="bfloat16; expected float16"):
        dev.zeros(4, np.float16).write(Bfloat16(np.zeros(4, np.uint16)))


def test_the_bits_of_bfloat16_are_not_taken_for_integers(dev):
    values = np.array([1, -2.5, 0.15625, 300], np.float32)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    np.testing.assert_array_equal(dev.kernel(SCALE).pack("x", Bfloat16(bits), cast=True), values, strict=True)
    np.testing.assert_array_equal(dev.kernel(SCALE).pack("x", bits, cast=True), bits)
    with pytest.raises(ArgumentError, match=r"-2\.5 does not fit"):
        dev.kernel(INCREMENT).pack("y", Bfloat16(bits), cast=True)
    with pytest.raises(ArgumentError, match=r"bfloat16.*view\(np.uint32\)"):
        dev.run(dev.kernel(INCREMENT), {"y": dev.upload(Bfloat16(bits))}, threads=2)
