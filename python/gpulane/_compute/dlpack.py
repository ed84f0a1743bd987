"""DLPack, in both directions. NumPy does the work, and this adds what it lacks: bfloat16."""

from __future__ import annotations

import ctypes
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._errors import ArgumentError
from .item_types import BFLOAT16_BITS, is_bfloat16_bits
from .values import describe, flag

CPU = (1, 0)

_HOST_DEVICES = (1, 3, 11)  # the CPU, and memory pinned by CUDA or ROCm
_UINT, _BFLOAT = 1, 4
_IS_COPIED = 2


class _ExportError(ArgumentError, BufferError):
    """Also a BufferError, which the standard asks for."""


class _Readable(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def read(self, *, out: NDArray[Any]) -> object: ...


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, which is also the start of a DLManagedTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


# Prototypes of our own: other libraries set the types of the functions in ctypes.pythonapi as they please.
_is_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_IsValid", ctypes.pythonapi)
)
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> tuple[_Tensor | None, _Versioned | None]:
    """The capsule's tensor, and its header if it has one. Neither for a layout that is not known."""
    if _is_capsule(capsule, b"dltensor"):
        return _Tensor.from_address(_pointer_in(capsule, b"dltensor")), None
    if _is_capsule(capsule, b"dltensor_versioned"):
        header = _Versioned.from_address(_pointer_in(capsule, b"dltensor_versioned"))
        if header.version[0] == 1:
            return header.tensor, header
    return None, None


class _AsBits:
    """A producer whose bfloat16 tensor is relabelled as uint16. The capsule is ours by then to change."""

    def __init__(self, producer: Any) -> None:
        self._producer = producer
        self.relabelled: _Tensor | None = None

    def __dlpack_device__(self) -> tuple[int, int]:
        return CPU

    def __dlpack__(self, **options: object) -> Any:
        capsule = self._producer.__dlpack__(**options)
        tensor, _ = _contents(capsule)
        if tensor is not None and (tensor.code, tensor.bits) == (_BFLOAT, 16):
            tensor.code, self.relabelled = _UINT, tensor
        return capsule


def host_array(producer: Any) -> NDArray[Any]:
    """Return an ndarray over the producer's memory. Raises what it or NumPy raises, or ValueError."""
    if producer.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise ValueError("it is not in host memory")
    source = _AsBits(producer)
    array = np.from_dlpack(source)
    if source.relabelled is None:
        return array
    source.relabelled.code = _BFLOAT  # the array keeps the tensor alive, and its deleter finds it as it was
    return array.view(BFLOAT16_BITS)


def export(buffer: _Readable, stream: object, max_version: Any, dl_device: Any, copy: object) -> object:
    """Return a capsule that holds a new copy of the buffer in host memory."""
    if copy is not None and not flag("copy", copy):
        raise _ExportError(f"{buffer!r} is in device memory, so it cannot be given with copy=False.")
    if dl_device is not None and not (isinstance(dl_device, tuple) and dl_device == CPU):
        raise _ExportError(
            f"dl_device is {describe(dl_device)}; expected the CPU, {CPU}. Move the copy later."
        )
    if stream is not None:
        raise _ExportError(f"stream is {describe(stream)}; expected None, since the copy is in host memory.")
    dtype = buffer.dtype
    bfloat16 = is_bfloat16_bits(dtype) or dtype.name == "bfloat16"  # the name is ml_dtypes'
    array = np.empty(buffer.shape, np.uint16 if bfloat16 else dtype)
    try:
        capsule = _capsule_of(array, max_version)
    except (TypeError, OverflowError):
        raise _ExportError(f"max_version is {describe(max_version)}; expected two integers.") from None
    except BufferError:
        raise _ExportError(f"DLPack has no type for {buffer!r}. Use read(), or view(np.uint8).") from None
    buffer.read(out=array.view(dtype))
    tensor, header = _contents(capsule)
    if tensor is not None and bfloat16:
        tensor.code = _BFLOAT
    if header is not None:
        header.flags |= _IS_COPIED
    return capsule


def _capsule_of(array: NDArray[Any], max_version: Any) -> object:
    if np.lib.NumpyVersion(np.__version__) < "2.1.0":  # a consumer must take the older capsule too
        return array.__dlpack__()
    return array.__dlpack__(max_version=max_version)
