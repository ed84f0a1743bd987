"""Checking callers' plain values. The core calls some of these for any type that it does not know."""

from __future__ import annotations

import contextlib
import contextvars
import math
import reprlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, TypeGuard, TypeVar

import numpy as np

from .._errors import ArgumentError, DataWarning, Error, OutOfMemoryError
from .._log import warn_caller

T = TypeVar("T")

# The core takes no value above 64 KiB.
_MOST_ITEMS = 1 << 16
_LONGEST_NAME = 1024
_warning = contextvars.ContextVar("gpulane.data_warnings", default=True)

# The core converts these types itself.
NUMPY_NUMBERS: dict[type, type] = {np.dtype(code).type: int for code in np.typecodes["AllInteger"]}
NUMPY_NUMBERS |= {np.float16: float, np.float32: float, np.float64: float}


def describe(value: object) -> str:
    """A short, printable stand-in for any object."""
    try:
        if isinstance(value, np.ndarray):
            text = f"an array of {value.dtype} with the shape {value.shape}"
        elif isinstance(value, int) and value.bit_length() > 200:
            text = f"a number of {value.bit_length()} bits"
        else:
            text = repr(value[:80]) if isinstance(value, str | bytes) else reprlib.repr(value)
    except Exception:
        text = f"a {type(value).__name__}"
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:120])


def refuse(name: str, value: object, expected: str) -> ArgumentError:
    return ArgumentError(f"{name} is {describe(value)}; expected {expected}.")


def warn(message: str) -> None:
    if _warning.get():
        warn_caller(message, DataWarning)


@contextlib.contextmanager
def without_warnings() -> Iterator[None]:
    """Give no DataWarning in this thread or task. `warnings.catch_warnings` would silence all of them."""
    token = _warning.set(False)
    try:
        yield
    finally:
        _warning.reset(token)


class Reading:
    """A `with` block that looks into a caller's object, whose own methods may raise anything.

    What they raise leaves the block as the cause of a gpulane.Error.
    """

    __slots__ = ("_name", "_value")

    def __init__(self, name: str, value: object) -> None:
        self._name, self._value = name, value

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception) and not isinstance(error, Error):
            kind = OutOfMemoryError if isinstance(error, MemoryError) else ArgumentError
            raise kind(
                f"{self._name} is {describe(self._value)}, and reading it failed with {_explain(error)}."
            ) from error


def _explain(error: Exception) -> str:
    try:
        return f"{type(error).__name__}: {describe(str(error))}"
    except Exception:
        return type(error).__name__


def is_a(value: object, kind: type[T]) -> TypeGuard[T]:
    """As isinstance, but it runs none of the object's own code, and no proxy passes for a native object."""
    return issubclass(type(value), kind)


def _is_number(value: object, kind: type) -> bool:
    """Python counts a bool as an integer, and NumPy does the same for a duration."""
    return isinstance(value, kind) and not isinstance(value, bool | np.timedelta64)


def plain(value: Any, name: str, struct_wanted: bool) -> object:
    """`value` as a bool, an int, a float, a list or a dict: of exactly that type, at the top level."""
    subject = f"The argument {name!r}"
    with Reading(subject, value):
        if isinstance(value, np.ndarray) and (value.shape == () or (struct_wanted and value.shape == (1,))):
            if value.dtype.kind == "O" or getattr(value, "mask", None) is np.True_:
                raise refuse(subject, value, "a number")
            value = value.flat[0]
        if isinstance(value, bool | np.bool_):
            return bool(value)
        if isinstance(value, np.floating | float):
            return float(value)
        if _is_number(value, Integral):
            return int(value)
        if isinstance(value, np.void) and value.dtype.names:
            return {field: value[field] for field in value.dtype.names if not _is_void(value.dtype[field])}
        if isinstance(value, Mapping):
            return dict(value)
        if struct_wanted and isinstance(value, tuple) and hasattr(value, "_asdict"):
            return dict(value._asdict())
        if isinstance(value, np.ndarray | Sequence) and not isinstance(value, str | bytes | bytearray):
            try:
                if len(value) <= _MOST_ITEMS:
                    return list(value)
            except OverflowError:
                pass
    raise refuse(subject, value, "a number, a short sequence, a mapping or a device buffer")


def _is_void(dtype: np.dtype[Any]) -> bool:
    return dtype.base.kind == "V" and dtype.base.names is None


def as_dict(mapping: object, name: str) -> dict[Any, Any]:
    with Reading(name, mapping):
        if isinstance(mapping, Mapping):
            return dict(mapping)
    raise refuse(name, mapping, "a mapping from names to values")


def wrong_names(what: str, given: Collection[object], wanted: list[str]) -> str:
    """Return the error message for a request that lacks one of the graph's names, or has an unknown one."""
    known = ", ".join(map(describe, wanted[:40])) or "none"
    with Reading(f"The mapping of {what}s", given):
        problems = [f"has no {what} {describe(name)}" for name in given if name not in wanted]
        problems += [f"is missing the {what} {describe(name)}" for name in wanted if name not in given]
    return (
        f"The graph {problems[0] if problems else 'was given a changing mapping'}. Its {what}s are: {known}."
    )


def seconds(timeout_s: Any) -> float:
    with Reading("timeout_s", timeout_s):
        if _is_number(timeout_s, Real) and timeout_s >= 0:
            number = timeout_s if isinstance(timeout_s, int) else float(timeout_s)
            return float(number) if number < 1e18 else math.inf
    raise refuse("timeout_s", timeout_s, "None, or a number of seconds that is 0 or more")


def whole(name: str, value: Any, lowest: int, highest: int) -> int:
    with Reading(name, value):
        if _is_number(value, Integral) and lowest <= (number := int(value)) <= highest:
            return number
    raise refuse(name, value, f"a whole number from {lowest} to {highest}")


def flag(name: str, value: object) -> bool:
    with Reading(name, value):
        if isinstance(value, bool | np.bool_):
            return bool(value)
    raise refuse(name, value, "True or False")


def choice(name: str, value: object, choices: Collection[str]) -> str:
    with Reading(name, value):
        if isinstance(value, str) and value in choices:
            return str.__str__(value)
    raise refuse(name, value, "one of " + ", ".join(map(repr, choices)))


def text(name: str, value: object) -> str:
    """A name or a label, which the core can hold as UTF-8."""
    with Reading(name, value):
        if not isinstance(value, str) or not 0 < len(value) <= _LONGEST_NAME:
            raise refuse(name, value, f"a string of 1 to {_LONGEST_NAME} characters")
        try:
            return str.encode(value).decode()
        except UnicodeEncodeError:
            raise refuse(name, value, "valid Unicode, without lone surrogates") from None
