"""Checks of the options that the measuring functions share."""

from __future__ import annotations

import math
import os
from numbers import Real
from pathlib import Path

from .._compute.values import Reading, refuse


def positive(name: str, value: object, *, or_zero: bool = False) -> float:
    with Reading(name, value):
        if isinstance(value, Real) and not isinstance(value, bool) and value < 1e300:
            number = float(value) if not value < 0 else -1.0
            if math.isfinite(number) and (number > 0 or (or_zero and number == 0)):
                return number
    raise refuse(name, value, "a number that is 0 or more" if or_zero else "a number above 0")


def path(name: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in os.fsdecode(value) or value == "":
        raise refuse(name, value, "a path")
    return Path(os.path.expanduser(os.fsdecode(value)))
