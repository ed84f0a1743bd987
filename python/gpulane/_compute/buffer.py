"""Device memory, and views of it."""

from __future__ import annotations

import math
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .. import _core
from .._errors import ArgumentError
from . import arrays, dlpack
from .values import describe, refuse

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
        row_bytes = shape[-1] * dtype.itemsize if len(shape) > 1 else 0
        super().__init__(whole, offset, self.nbytes, arrays.item_type(dtype), row_bytes)

    @property
    def device(self) -> Device:
        return self._device

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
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
        if isinstance(index, Integral) and not isinstance(index, bool):
            if not -length <= int(index) < length:
                raise _OutOfRange(f"The index {describe(index)} is outside an axis of length {length}.")
            return self._view(row, self._dtype, int(index) % length * row_bytes)
        try:
            start, stop, step = index.indices(length) if isinstance(index, slice) else (0, 0, 0)
        except (TypeError, ValueError):
            step = 0
        if step != 1:
            raise refuse("The index", index, "an integer, or a slice of the first axis with a step of 1")
        return self._view((max(stop - start, 0), *row), self._dtype, start * row_bytes)

    def reshape(self, shape: int | Sequence[int], *more: int) -> Self:
        """Return a view with another shape. One length may be -1."""
        lengths = [*shape, *more] if isinstance(shape, tuple | list) else [shape, *more]
        free = [i for i, length in enumerate(lengths) if isinstance(length, Integral) and length == -1][:1]
        checked = list(arrays.as_shape([1 if i in free else length for i, length in enumerate(lengths)]))
        if free and (others := math.prod(checked)):
            checked[free[0]] = self.size // others
        if math.prod(checked) != self.size:
            raise ArgumentError(f"A buffer of shape {self._shape} cannot take the shape {tuple(lengths)}.")
        return self._view(*arrays.layout(checked, self._dtype)[:2])

    def view(self, dtype: DTypeLike) -> Self:
        """Return a view of the same bytes as another dtype. The last axis changes length to fit."""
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
    """An array in device memory, from `Device.upload` or `Device.zeros`. It keeps its contents.

    Reads and writes are in order with the device's dispatches.
    """

    def read(self, *, out: NDArray[Any] | None = None, timeout_s: float | None = None) -> NDArray[Any]:
        """Wait for the work submitted so far, and return the contents: in `out`, or in a new array."""
        target = None if out is None else arrays.writable(out, "out", self._shape, self._dtype)
        direct = target is not None and target.flags.c_contiguous
        filled = target if direct and target is not None else np.empty(self._shape, self._dtype)
        self._device._core.read(self, filled, timeout_s)
        if target is not None and not direct:
            target[...] = filled
        return filled if out is None else out

    def write(self, array: object) -> None:
        """Replace the contents with an array of the same shape and dtype, which may be reused at once."""
        source = arrays.conform(array, "The array to write", self._shape, self._dtype)
        self._device._core.write(self, arrays.contiguous(source))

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


class GraphBuffer(Shaped):
    """An input, an output or scratch memory of a `Recorder`. Each request in flight has its own."""
