"""Converting an array to another dtype, for a caller who asked for that. Every value is checked."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ArgumentError
from .item_types import is_bfloat16_bits, kind_of


def convert(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """`array` as `dtype`. Floats may round; any other change of a value is an ArgumentError.

    The error's text is a clause about the value, for the caller to put after the array's name. An array of
    objects must hold Python's numbers.
    """
    if array.dtype == dtype:
        return array
    if kind_of(array.dtype) not in "biufO":
        raise ArgumentError(f"{array.dtype} cannot be converted to {dtype}.")
    if is_bfloat16_bits(array.dtype):
        array = np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    elif array.dtype.isbuiltin != 1 and array.dtype.itemsize <= 2:  # such as bfloat16
        array = array.astype(np.float32)
    with np.errstate(all="ignore"):
        if dtype.kind == "f":
            limits = f"at most {np.finfo(dtype).max:g} in size"
            wide = np.clip(array, -1e308, 1e308).astype(np.float64) if array.dtype.kind == "O" else array
            fits = np.isfinite(wide.astype(dtype)) | (array != array) | (array == np.inf) | (array == -np.inf)
        else:
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            limits = f"whole, from {low} to {high}"
            wide = array if array.dtype.kind in "Oiu" else array.astype(np.float64)
            fits = (wide >= low) & (wide < high + 1)
            if wide.dtype.kind not in "iu":
                fits &= wide % 1 == 0
        if not np.all(fits):
            misfit = np.atleast_1d(array)[~np.atleast_1d(fits).astype(bool)].flat[0]
            raise ArgumentError(f"{misfit} does not fit {dtype}, which is {limits}.")
        return array.astype(dtype)


def rounded_integer(array: NDArray[Any], converted: NDArray[Any]) -> int | None:
    """The first integer of `array` that its conversion to floats has changed, if there is one."""
    if array.dtype.kind not in "iu" or is_bfloat16_bits(array.dtype) or converted.dtype.kind != "f":
        return None
    with np.errstate(all="ignore"):
        changed = np.atleast_1d(array)[np.atleast_1d(converted.astype(array.dtype) != array)]
    return int(changed.flat[0]) if changed.size else None


def as_pairs(array: NDArray[Any]) -> NDArray[Any]:
    """Complex numbers with a last axis for their real and imaginary parts. Other arrays are unchanged."""
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array
