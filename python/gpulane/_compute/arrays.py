"""Host arrays, shapes and dtypes. Strides and byte order may change on the way in, but never a value."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._errors import ArgumentError
from . import dlpack
from .item_types import SCALAR_TYPES as SCALAR_TYPES
from .item_types import is_bfloat16_bits
from .item_types import item_type as item_type
from .values import Reading, describe, is_a, refuse, whole

Shape = tuple[int, ...]
DType = np.dtype[Any]

_MOST_AXES = 32


def _sharing_memory(given: Any, name: str) -> NDArray[Any]:
    """`given` as an ndarray over the same memory."""
    if type(given) is np.ndarray:
        return given
    with Reading(name, given):
        if isinstance(given, np.ndarray | np.generic):
            return np.asarray(given)
        if isinstance(given, _core.View):
            raise refuse(name, given, "a host array, not a device buffer")
        try:
            if hasattr(given, "__dlpack__"):
                return dlpack.host_array(given)
            if hasattr(given, "__array_interface__") or hasattr(given, "__array__"):
                return np.asarray(given)
            return np.asarray(memoryview(given))
        except (TypeError, ValueError, BufferError, RuntimeError, AttributeError) as error:
            expected = "a NumPy array, or host memory by the buffer protocol or DLPack"
            raise refuse(name, given, f"{expected} ({error})") from None


def as_array(given: Any, name: str, *, swap: bool = True) -> NDArray[Any]:
    """The numbers of `given` as an ndarray. They are copied only if their bytes must be swapped.

    Without `swap`, an array that would need that is refused.
    """
    array = _sharing_memory(given, name)
    if array.dtype.isbuiltin == 1 and type(given) is np.ndarray:
        return array
    with Reading(name, given):
        if hasattr(given, "_mask") and np.ma.getmaskarray(given).view(np.uint8).any():
            raise ArgumentError(
                f"{name} has masked values, and a device has no masks. Choose their value with filled(value)."
            )
        native = _little_endian(array.dtype)
        if native == array.dtype:
            return array
        if not swap:
            raise ArgumentError(
                f"{name} is big-endian, but a buffer has its array's dtype and a device is little-endian. "
                "Convert it with array.astype(array.dtype.newbyteorder('=')), which keeps its values."
            )
        return _copy(array, native)


def _little_endian(dtype: DType) -> DType:
    """`isnative` would overlook the order of an array inside a struct."""
    return dtype if dtype.isnative and dtype.base.names is None else dtype.newbyteorder("=")


def _copy(array: NDArray[Any], dtype: DType) -> NDArray[Any]:
    copy = np.zeros(array.shape, dtype)  # so that the padding of a struct is zeros
    copy[...] = array
    return copy


def _check_form(array: NDArray[Any], name: str, shape: Shape, dtype: DType, *, short: bool) -> NDArray[Any]:
    if array.dtype != dtype:
        bits = is_bfloat16_bits(array.dtype)
        if not (bits and dtype.name == "bfloat16"):  # which is ml_dtypes' type for the same bits
            given = "bfloat16" if bits else array.dtype
            raise ArgumentError(f"{name} has the dtype {given}; expected {dtype}. Arrays are never cast.")
        array = array.view(dtype)
    _check_shape(array.shape, name, shape, short=short)
    return array


def _check_shape(given: Shape, name: str, shape: Shape, *, short: bool) -> None:
    short = short and len(shape) == len(given) > 0
    if given != shape and not (short and given[1:] == shape[1:] and given[0] < shape[0]):
        fewer = ", or fewer along the first axis" if short else ""
        raise ArgumentError(f"{name} has the shape {given}; expected {shape}{fewer}.")


def check_buffer(given: Any, name: str, shape: Shape, dtype: DType, short: bool = False) -> None:
    """Raises unless `given` is in device memory, with this dtype and shape. `short` is as for `conform`."""
    if not is_a(given, _core.View):
        raise refuse(name, given, "a Buffer, from Device.upload() or Device.zeros(), or a view of one")
    buffer: Any = given
    if buffer.dtype != dtype:
        raise ArgumentError(f"{name} has the dtype {buffer.dtype}; expected {dtype}. Buffers are never cast.")
    _check_shape(buffer.shape, name, shape, short=short)


def conform(given: object, name: str, shape: Shape, dtype: DType, *, short: bool = False) -> NDArray[Any]:
    """`given` as an ndarray, if it has this dtype and shape. With `short`, its first axis may be shorter."""
    return _check_form(as_array(given, name), name, shape, dtype, short=short)


def contiguous(array: NDArray[Any]) -> NDArray[Any]:
    with Reading("The array", array):
        return array if array.flags.c_contiguous else _copy(array, array.dtype)


def writable(given: object, name: str, shape: Shape, dtype: DType) -> NDArray[Any]:
    """`given` as an ndarray that a result can be written into."""
    array = _check_form(_sharing_memory(given, name), name, shape, dtype, short=False)
    if not array.flags.writeable:
        raise ArgumentError(f"{name} is read-only.")
    if array.base is not given and array is not given and array.flags.owndata:
        raise refuse(name, given, "an array that shares its memory")
    return array


def as_input(given: object, name: str, shape: Shape, dtype: DType) -> NDArray[Any]:
    return contiguous(conform(given, f"The input {describe(name)}", shape, dtype, short=True))


def check_output(given: object, name: str, shape: Shape, dtype: DType) -> NDArray[Any]:
    return writable(given, f"out[{describe(name)}]", shape, dtype)


def cut_output(given: Any, rows: int, capacity: int) -> object:
    """What `out` has for an output that is cut to `rows`. One at the output's capacity is cut too."""
    array: Any = given if is_a(given, _core.View) else _sharing_memory(given, "An array in out")
    return array[:rows] if array.shape[:1] == (capacity,) else given


def as_shape(given: object) -> Shape:
    with Reading("shape", given):
        lengths = given if isinstance(given, Sequence) and not isinstance(given, str | bytes) else [given]
        if len(lengths) > _MOST_AXES:
            raise refuse("shape", given, f"at most {_MOST_AXES} axes")
        return tuple(whole("A length of the shape", length, 0, 2**62) for length in lengths)


def _parse_dtype(given: Any) -> DType:
    with Reading("dtype", given), contextlib.suppress(TypeError, ValueError, SyntaxError, OverflowError):
        if given is not None:  # which NumPy would take for float64
            dtype: DType = np.dtype(given)
            return dtype
    raise refuse("dtype", given, "a NumPy dtype")


def as_dtype(given: object) -> DType:
    """A dtype that a device's bytes can have."""
    dtype = _parse_dtype(given)
    item_type(dtype.base)
    return dtype


def layout(shape: object, dtype: object) -> tuple[Shape, DType, int]:
    """The shape, the dtype and the bytes of a buffer for the array that NumPy would make of these."""
    parsed = _parse_dtype(dtype)
    with Reading("dtype", dtype):
        item = as_dtype(_little_endian(parsed.base))
    lengths = as_shape(shape) + parsed.shape
    if len(lengths) > _MOST_AXES:
        raise refuse("shape", lengths, f"at most {_MOST_AXES} axes")
    if math.prod(filter(None, lengths)) * item.itemsize >= 2**63:
        raise ArgumentError(f"A {item} buffer of shape {lengths} is above any device's limit.")
    return lengths, item, math.prod(lengths) * item.itemsize
