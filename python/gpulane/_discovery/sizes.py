"""Sizes, as bytes or as text such as "30 GiB". The core parses them, so all give the same errors."""

from __future__ import annotations

from numbers import Integral

from .. import _core
from .._errors import ArgumentError


def parse_size(given: object, name: str) -> int:
    """Return the bytes. Raises ArgumentError, which names `name`."""
    if type(given) is int and 0 <= given < 1 << 63:
        return given
    return _core.parse_size(size_text(given, name), name)


def size_text(given: object, name: str) -> str:
    """Return the size as text for the core."""
    if isinstance(given, str):
        return given.encode(errors="replace").decode()
    if type(given) is int or (isinstance(given, Integral) and not isinstance(given, bool)):
        return str(given) if int(given).bit_length() < 200 else f"a number of {int(given).bit_length()} bits"
    if isinstance(given, float):
        return str(given)
    raise ArgumentError(f"{name} is {given!r:.80}; expected bytes, or a size such as '512 MiB'.")
