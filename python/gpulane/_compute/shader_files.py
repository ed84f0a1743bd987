"""Reading a shader's file, however its editor saved it."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import BinaryIO

from .._errors import ArgumentError

MOST_SOURCE_BYTES = 16 << 20
# That much source is this much as UTF-32. Reading stops here, so that a wrong path (a model's weights,
# /dev/zero) is refused at once.
_MOST_FILE_BYTES = 4 * MOST_SOURCE_BYTES
_SPIRV_MAGIC = (b"\x03\x02\x23\x07", b"\x07\x23\x02\x03")


def read(file: Path | BinaryIO, name: str) -> str | bytes:
    """The bytes of SPIR-V, or else the text, with its line ends as they were saved."""
    try:
        with open(file, "rb") if isinstance(file, Path) else contextlib.nullcontext(file) as stream:
            data = stream.read(_MOST_FILE_BYTES + 1)
    except (OSError, ValueError) as error:
        raise ArgumentError(f"Cannot read the shader {name}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > _MOST_FILE_BYTES:
        raise ArgumentError(
            f"{name} has more than {_MOST_FILE_BYTES >> 20} MiB, and a shader may have 16 MiB."
        )
    if data.startswith(_SPIRV_MAGIC):
        return data
    if name.lower().endswith(".spv"):
        raise ArgumentError(f"{name} is not SPIR-V: it does not begin with the number 0x07230203.")
    # A shader begins in ASCII, as JSON does. Bytes of a legacy code page do no harm in a comment, and
    # anywhere else the compiler points at them.
    text = data.decode(json.detect_encoding(data), errors="replace")
    # Files that were joined keep a byte order mark at each seam; some editors end a file with Ctrl-Z or NULs.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a\0")


def with_newlines(text: str) -> str:
    """The text as `Path.read_text` would give it, so that both ways of reading a file share a cache entry."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
