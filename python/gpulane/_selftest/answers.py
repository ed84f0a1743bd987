"""Inputs for checks, and the comparison of their results. `assert` will not do: `python -O` removes it."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


class WrongAnswer(Exception):
    """The device, or discovery, gave a result that is not the right one."""


def random_words(count: int, seed: int = 0) -> NDArray[np.uint32]:
    """Return words that are never 0, which is what memory holds if nothing ran."""
    return np.random.default_rng(seed).integers(1, 1 << 32, count, np.uint32)


def expect(condition: object, problem: str) -> None:
    """Raise WrongAnswer with the sentence `problem`, unless `condition` holds."""
    if not condition:
        raise WrongAnswer(problem)


def expect_equal(what: str, got: NDArray[Any], wanted: ArrayLike) -> None:
    """Raise WrongAnswer unless every element is exactly as wanted. `what` starts the message."""
    right = _same_shape(what, got, wanted)
    _report(what, got, right, got != right)


def expect_close(what: str, got: NDArray[Any], wanted: ArrayLike, *, tolerance: float) -> None:
    """Likewise, but an element may be off by `tolerance` times the root mean square of its row.

    So a row of zeros must be exact, and one wrong element cannot hide among many right ones.
    """
    right = _same_shape(what, got, wanted).astype(np.float64)
    allowed = tolerance * np.sqrt(np.mean(right**2, axis=-1, keepdims=True))
    _report(what, got, right, ~(np.abs(got - right) <= allowed))  # NaN is wrong too


def _same_shape(what: str, got: NDArray[Any], wanted: ArrayLike) -> NDArray[Any]:
    right = np.asarray(wanted)
    expect(got.shape == right.shape, f"{what} has the shape {got.shape}; expected {right.shape}.")
    return right


def _report(what: str, got: NDArray[Any], right: NDArray[Any], wrong: NDArray[np.bool_]) -> None:
    if wrong.any():
        first = tuple(int(i) for i in np.unravel_index(wrong.argmax(), wrong.shape))
        zeros = "" if got.any() else " It is all zeros, as if nothing had run."
        raise WrongAnswer(
            f"{what} is wrong in {np.count_nonzero(wrong)} of {wrong.size} places. "
            f"At {list(first)} it is {got[first]}; expected {right[first]}.{zeros}"
        )
