"""Converting an array to another dtype, for a caller who asked for that. Every value is checked."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import ArgumentError
from .item_types import is_bfloat16_bits, kind_of
from .values import Reading, plain, refuse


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


def item_bytes(value: Any, dtype: np.dtype[Any]) -> bytes:
    """One element of `dtype` with this value. Floats may round, and 0 stands for the zeros of any dtype."""
    with Reading("value", value):
        if isinstance(value, np.generic | np.ndarray) and value.shape == () and value.dtype == dtype:
            return value.tobytes()
        if type(value) is int and value == 0:
            return bytes(dtype.itemsize)
        item = np.zeros((), dtype)
        _assign(item, value)
        return item.tobytes()


def _assign(item: NDArray[Any], value: Any) -> None:
    given: Any = (
        complex(value) if isinstance(value, complex | np.complexfloating) else plain(value, "value", True)
    )
    if names := item.dtype.names:
        fields = dict(zip(names, given, strict=False)) if isinstance(given, list) else given
        if not isinstance(given, list | dict) or len(given) != len(names) or set(fields) != set(names):
            raise refuse("value", value, f"a value for each of the fields {', '.join(names)}")
        for name in names:
            _assign_all(item[name], fields[name])
    elif not isinstance(given, int | float | complex) or (
        isinstance(given, complex) and item.dtype.kind != "c"
    ):
        raise refuse("value", value, f"a number that {item.dtype} can hold")
    elif item.dtype.kind == "c":
        _assign(item.real, given.real)
        _assign(item.imag, given.imag)
    else:
        item[()] = _number(given, item.dtype)


def _assign_all(items: NDArray[Any], value: Any) -> None:
    if items.shape == ():
        return _assign(items, value)
    rows = plain(value, "value", False)
    if not isinstance(rows, list) or len(rows) != len(items):
        raise refuse("value", value, f"a sequence of {len(items)}")
    for index, row in enumerate(rows):
        _assign_all(items[index, ...], row)


def _number(number: Any, dtype: np.dtype[Any]) -> Any:
    try:
        if dtype.kind == "b" and number in (0, 1):
            return number
        if is_bfloat16_bits(dtype):
            bits = int(convert(np.array(number, object), np.dtype(np.float32)).view(np.uint32))
            return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, ties to even
        if dtype.kind != "b":
            native = dtype if dtype.isbuiltin == 1 else np.dtype(np.float32)
            return convert(np.array([number], object), native)[0]
    except ArgumentError as error:
        raise ArgumentError(f"The value {error}") from None
    raise refuse("value", number, "True or False")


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
