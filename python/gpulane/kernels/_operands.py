"""Checking what callers pass, and bringing it to the device."""

from __future__ import annotations

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

import gpulane
from gpulane import ArgumentError

from .._compute import arrays, values
from .._compute.casting import convert

OnDevice: TypeAlias = "gpulane.Buffer | gpulane.GraphBuffer"
Operand: TypeAlias = "NDArray[Any] | OnDevice"

_T = TypeVar("_T")

_REALS = (int, float, np.integer, np.floating)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)


def instance(name: str, value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise ArgumentError(f"{name} has the type {type(value).__name__}; expected {kind.__name__}.")
    return value


def _is_on_device(value: object) -> bool:
    return isinstance(value, gpulane.Buffer | gpulane.GraphBuffer)


def host_array(name: str, value: object) -> NDArray[Any]:
    """As `Device.upload` reads an array, except that lists are taken too."""
    with values.Reading(name, value):
        try:
            array = np.asanyarray(value)
        except (TypeError, ValueError, RuntimeError) as error:
            raise ArgumentError(f"{name} is not an array: {error}") from None
    return arrays.as_array(array, name)


def typed(name: str, value: Any, dtype: DTypeLike) -> Operand:
    """`value` as a buffer or a NumPy array, which must already have this dtype."""
    array: Operand = value if _is_on_device(value) else host_array(name, value)
    if array.dtype != dtype:
        wanted = np.dtype(dtype)
        remedy = _remedy(array, wanted) if isinstance(array, np.ndarray) else ""
        raise ArgumentError(f"{name} holds {array.dtype}, but {wanted} is needed{remedy}.")
    return array


def _remedy(array: NDArray[Any], wanted: np.dtype[Any]) -> str:
    """A conversion is advised only if this array's values would survive it."""
    if array.dtype.kind == "O":
        return ""
    try:
        convert(array, wanted)
    except ArgumentError as error:
        return f", and {str(error).removesuffix('.')}"
    return f": convert it with astype(np.{wanted})"


def shaped(name: str, array: Operand, shape: tuple[int, ...], meaning: str) -> Operand:
    if array.shape != shape:
        raise ArgumentError(f"{name} has the shape {array.shape}; expected {meaning}, which is {shape}.")
    return array


def indices(value: Any, axes: tuple[str, ...], allowed: range, reason: str) -> Operand:
    """int32 ids. Those from the host are checked, so any integer type converts without loss."""
    ids: Operand = value if _is_on_device(value) else host_array("ids", value)
    if ids.ndim != len(axes):
        raise ArgumentError(f"ids has the shape {ids.shape}; expected [{', '.join(axes)}].")
    if not isinstance(ids, np.ndarray):
        return ids.view(np.int32) if ids.dtype == np.uint32 else typed("ids", ids, np.int32)
    if ids.dtype.kind not in "iu":
        raise ArgumentError(f"ids holds {ids.dtype}; expected integers.")
    if ids.size and (int(ids.min()) < allowed.start or int(ids.max()) >= allowed.stop):
        at = np.argwhere((ids < allowed.start) | (ids >= allowed.stop))[0].tolist()
        raise ArgumentError(f"ids{at} is {ids[tuple(at)]}, which is out of range: {reason}.")
    return ids.astype(np.int32, copy=False)


def expert_ids(value: Any, experts: int) -> Operand:
    reason = f"with {experts} experts, an id is 0 to {experts - 1}, or -1 to skip the slot"
    return indices(value, ("tokens", "used"), range(-1, experts), reason)


def optional(name: str, value: object, shape: tuple[int, ...], meaning: str) -> dict[str, Operand]:
    """A float32 operand by its name, or nothing if it is None."""
    return {} if value is None else {name: shaped(name, typed(name, value, np.float32), shape, meaning)}


def factor(name: str, value: Any) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, _REALS)
        or not -_LARGEST_FLOAT <= value <= _LARGEST_FLOAT
    ):
        raise values.refuse(name, value, "a finite number within the range of float32")
    return float(value)


def on_device(rec: gpulane.Recorder, array: Operand) -> OnDevice:
    """A NumPy array is uploaded, and so is fixed when it is recorded."""
    if isinstance(array, np.ndarray):
        return rec.device.upload(array)
    if array.device is not rec.device:
        raise ArgumentError(f"{array!r} is on another device: {array.device!r}, not {rec.device!r}.")
    return array


def result(
    rec: gpulane.Recorder,
    out: OnDevice | None,
    shape: tuple[int, ...],
    meaning: str,
    *,
    name: str = "out",
    dtype: DTypeLike = np.float32,
) -> OnDevice:
    """The caller's buffer for a result, or else new scratch. The kernels write all of it."""
    if out is None:
        return rec.scratch(shape, dtype, zero=False)
    if not _is_on_device(out):
        raise ArgumentError(f"{name} has the type {type(out).__name__}; expected a Buffer or a GraphBuffer.")
    return on_device(rec, shaped(name, typed(name, out, dtype), shape, meaning))
