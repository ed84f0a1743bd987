"""Numbers that are fixed when an operation is recorded, or else given by each request."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import DTypeLike

import gpulane
from gpulane import ArgumentError

from .._compute import values
from . import _operands
from ._operands import OnDevice
from ._tokens import Count


def _scalar(name: str, value: gpulane.GraphScalar, dtype: DTypeLike) -> gpulane.GraphScalar:
    if value.dtype != dtype:
        raise ArgumentError(f"{name} is a scalar of {value.dtype}; declare it with np.{np.dtype(dtype)}.")
    return value


def count(name: str, value: object) -> Count:
    if isinstance(value, gpulane.GraphScalar):
        return _scalar(name, value, np.uint32)
    return values.whole(name, value, 0, 2**32 - 1)


def position(value: object) -> Count | OnDevice:
    if not isinstance(value, gpulane.Buffer | gpulane.GraphBuffer):
        return count("position", value)
    if _operands.typed("position", value, np.uint32).size != 1:
        raise ArgumentError(f"position has the shape {value.shape}; expected one number.")
    return value


def fixed_real(name: str, value: object, lowest: float, highest: float = math.inf) -> float:
    if not lowest <= (number := _operands.factor(name, value)) <= highest:
        bound = f"{lowest:.3g} or more" if highest == math.inf else f"from {lowest:.3g} to {highest:.3g}"
        raise values.refuse(name, value, f"a number {bound}")
    return number


def real(name: str, value: object, lowest: float, highest: float = math.inf) -> float | gpulane.GraphScalar:
    if isinstance(value, gpulane.GraphScalar):
        return _scalar(name, value, np.float32)
    return fixed_real(name, value, lowest, highest)
