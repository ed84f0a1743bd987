"""Device memory, and views of it."""

from __future__ import annotations

import math
import operator
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _core
from .._errors import ArgumentError
from . import arrays, casting, dlpack, pending, sharing
from .values import Reading, describe, is_a, refuse

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .device import Device


class _OutOfRange(ArgumentError, IndexError):
    """Also an IndexError, which ends a loop over a buffer's rows."""


class Shaped(_core.View):
    """A C-ordered array that the GPU holds. Its views share its memory."""

    def __init__(
        self, device: Device, whole: _core.View, shape: arrays.Shape, dtype: arrays.DType, offset: int = 0
    ) -> None:
        self._device, self._shape, self._dtype = device, shape, dtype
        # A view knows the whole buffer that it is part of, and where in it.
        self._base: Shaped | None = None
        self._offset: int = offset
        if isinstance(whole, Shaped):
            self._base, self._offset = whole._base or whole, whole._offset + offset
        row_bytes = shape[-1] * dtype.itemsize if len(shape) > 1 else 0
        super().__init__(whole, offset, self.nbytes, arrays.item_type(dtype), row_bytes)

    @property
    def device(self) -> Device:
        """The device that it belongs to."""
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of its elements."""
        return self._dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        """The size of its elements together, in bytes."""
        return self.size * self._dtype.itemsize

    def __len__(self) -> int:
        if not self._shape:
            raise ArgumentError("A buffer of shape () has no axis to measure or to index.")
        return self._shape[0]

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int | slice) -> Self:
        """Return a view of one row, or of adjacent rows, along the first axis."""
        length, row = len(self), self._shape[1:]
        row_bytes = math.prod(row) * self._dtype.itemsize
        with Reading("The index", index):
            if isinstance(index, Integral) and not isinstance(index, bool):
                if not -length <= (number := operator.index(index)) < length:
                    raise _OutOfRange(f"The index {describe(index)} is outside an axis of length {length}.")
                return self._view(row, self._dtype, number % length * row_bytes)
            try:
                start, stop, step = index.indices(length) if isinstance(index, slice) else (0, 0, 0)
            except (TypeError, ValueError):
                step = 0
        if step != 1:
            raise refuse("The index", index, "an integer, or a slice of the first axis with a step of 1")
        return self._view((max(stop - start, 0), *row), self._dtype, start * row_bytes)

    def reshape(self, shape: int | Sequence[int], *more: int) -> Self:
        """Return a view with another shape. One length may be -1.

        Raises:
            ArgumentError: The shape has a different number of elements.
        """
        with Reading("shape", shape):
            lengths = [*shape, *more] if isinstance(shape, tuple | list) else [shape, *more]
            free = [i for i, one in enumerate(lengths) if isinstance(one, Integral) and one == -1][:1]
        checked = list(arrays.as_shape([1 if i in free else length for i, length in enumerate(lengths)]))
        if free and (others := math.prod(checked)):
            checked[free[0]] = self.size // others
        if math.prod(checked) != self.size:
            raise ArgumentError(f"A buffer of shape {self._shape} cannot take the shape {tuple(lengths)}.")
        return self._view(*arrays.layout(checked, self._dtype)[:2])

    def view(self, dtype: DTypeLike) -> Self:
        """Return a view of the same bytes as another dtype. The last axis changes length to fit.

        Raises:
            ArgumentError: The last axis is not a whole number of elements of that dtype.
        """
        wanted = arrays.as_dtype(dtype)
        shape = self._shape
        if wanted.itemsize != self._dtype.itemsize:
            row_bytes = (shape[-1] if shape else 1) * self._dtype.itemsize
            if wanted.itemsize == 0 or row_bytes % wanted.itemsize:
                raise ArgumentError(f"Rows of {row_bytes} bytes are not a whole number of {wanted}.")
            shape = (*shape[:-1], row_bytes // wanted.itemsize)
        return self._view(shape + wanted.shape, wanted.base)

    def _view(self, shape: arrays.Shape, dtype: arrays.DType, offset: int = 0) -> Self:
        return type(self)(self._device, self, shape, dtype, offset)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise ArgumentError(f"{self!r} is in device memory, and is not copied unasked. Use Buffer.read().")

    def __repr__(self) -> str:
        return f"<gpulane.{type(self).__name__} {self._dtype} {self._shape}>"


class Buffer(Shaped):
    """An array in device memory, from `Device.upload` or `Device.zeros`.

    Reads and writes take effect in order with the device's dispatches. `buffer[i]` and `buffer[a:b]` return
    views along the first axis. The memory is freed when the buffer and all its views have been dropped.

    Example:
        ```python
        buffer = dev.zeros((4, 64), np.float32)
        buffer[1].fill(2)
        assert buffer.read().sum() == 128
        ```
    """

    def read(self, *, out: NDArray[Any] | None = None, timeout_s: float | None = None) -> NDArray[Any]:
        """Wait for earlier work, and return the contents in `out`, or else in a new array.

        It does not wait for background work that never writes this buffer.

        Raises:
            ArgumentError: `out` is not a writable array of the buffer's shape and dtype.
            WaitTimeoutError: The wait took longer than `timeout_s`. The read is then given up.
        """
        filled, target = self._array_to_fill(out)
        self._device._core.read(self, filled, timeout_s)
        return _handed_over(filled, target, out)

    async def read_async(
        self, *, out: NDArray[Any] | None = None, timeout_s: float | None = None
    ) -> NDArray[Any]:
        """Return the contents as `read` does, without blocking the event loop.

        Raises:
            ArgumentError: `out` is not a writable array of the buffer's shape and dtype.
            WaitTimeoutError: The wait took longer than `timeout_s`.
        """
        filled, target = self._array_to_fill(out)
        await pending.finished(self._device._core.start_read(self._device, self, filled, timeout_s))
        return _handed_over(filled, target, out)

    def write(self, array: object) -> None:
        """Replace the contents with a host array, or another buffer, of the same shape and dtype.

        The array may be reused at once. This waits only if the caller is far ahead of the device.

        Raises:
            ArgumentError: The shape or the dtype differs, or this buffer is read-only.
        """
        if is_a(array, Shaped):
            arrays.check_buffer(array, "The buffer to write", self._shape, self._dtype)
            self._device._core.copy(array, self)
        else:
            self._device._core.write(self, self._array_to_write(array))

    async def write_async(self, array: object, *, timeout_s: float | None = None) -> None:
        """Write as `write` does, without blocking the event loop.

        Do not change the array until this returns or raises. A write that is cancelled or times out happens
        either completely or not at all.

        Raises:
            ArgumentError: The shape or the dtype differs, or this buffer is read-only.
            WaitTimeoutError: The device has not accepted the write within `timeout_s`.
        """
        core = self._device._core
        if is_a(array, Shaped):
            arrays.check_buffer(array, "The buffer to write", self._shape, self._dtype)
            await pending.accepted(core.start_copy(self._device, array, self, timeout_s))
        else:
            await pending.accepted(
                core.start_write(self._device, self, self._array_to_write(array), timeout_s)
            )

    def fill(self, value: object) -> None:
        """Set every element to `value`, on the device.

        Raises:
            ArgumentError: The dtype cannot hold the value, or this buffer is read-only.
        """
        self._device._core.fill(self, casting.item_bytes(value, self._dtype))

    def share(self, *, timeout_s: float | None = None) -> sharing.BufferHandle:
        """Wait for the work submitted so far, and return a handle for `Device.attach` in another process.

        Raises:
            ArgumentError: Unless the buffer came from `upload(shareable=True)` or from `attach`.
            UnsupportedError: On any engine but Vulkan on Linux.
        """
        dev = self._device
        handle = sharing.handle_for(dev._core, dev.adapter, self, self._shape, self._dtype)
        dev.synchronize(timeout_s=timeout_s)  # another process's queue knows nothing of this one's writes
        return handle

    def _array_to_write(self, array: object) -> NDArray[Any]:
        return arrays.contiguous(arrays.conform(array, "The array to write", self._shape, self._dtype))

    def _array_to_fill(self, out: object) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """A contiguous array for a read, and the one that it must then be copied to, if any."""
        target = None if out is None else arrays.writable(out, "out", self._shape, self._dtype)
        if target is not None and target.flags.c_contiguous:
            return target, None
        return np.empty(self._shape, self._dtype), target

    def __dlpack__(
        self,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Return a DLPack capsule of a copy in host memory. Raises BufferError for `copy=False`."""
        return dlpack.export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Return DLPack's name for the CPU, where `__dlpack__` puts its copy."""
        return dlpack.CPU


def _handed_over(filled: NDArray[Any], target: NDArray[Any] | None, out: NDArray[Any] | None) -> NDArray[Any]:
    if target is not None:
        target[...] = filled
    return filled if out is None else out


class GraphBuffer(Shaped):
    """An input, output, parameter or scratch array that a `Recorder` has declared.

    It stands for memory that each request provides. You can bind it, slice it and view it like a `Buffer`.
    """
