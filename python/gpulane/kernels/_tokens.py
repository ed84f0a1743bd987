"""How many tokens a dispatch computes. wgsl/tokens.wgsl is the other side."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

import gpulane

from .._compute import values
from . import _limits

Count: TypeAlias = "int | gpulane.GraphScalar"


@dataclass(frozen=True)
class Run:
    """The rows of a batch that one dispatch binds, and how many tokens the whole batch has."""

    rows: slice
    tokens: Count

    @property
    def count(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @property
    def fields(self) -> dict[str, object]:
        return {"tokens": self.tokens, "first_token": self.rows.start, "capacity": self.count}


def checked(tokens: object, capacity: int) -> Count:
    """The `tokens=` of a `record_` function whose arrays have `capacity` rows."""
    if not isinstance(tokens, gpulane.GraphScalar):
        return capacity if tokens is None else values.whole("tokens", tokens, 0, capacity)
    if tokens.dtype != np.uint32:
        raise values.refuse("tokens", tokens, "a scalar of uint32")
    return tokens


def whole(capacity: int) -> Run:
    return Run(slice(0, capacity), capacity)


def runs(dev: gpulane.Device, capacity: int, tokens: Count | None, token_bytes: Iterable[int]) -> list[Run]:
    """As `_limits.passes`."""
    count = capacity if tokens is None else tokens
    return [Run(rows, count) for rows in _limits.passes(dev, capacity, token_bytes)]
