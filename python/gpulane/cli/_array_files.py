"""Reading users' .npy and .npz files. Nothing is ever unpickled."""

import os
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._compute.arrays import as_array
from .._errors import ArgumentError

# --cast can make an array this many times smaller, so the exact check of its size comes later.
_MOST_SHRINKING = 8
_UNREADABLE = (ValueError, TypeError, OverflowError, SyntaxError, EOFError, MemoryError, tokenize.TokenError)
_BAD_ARCHIVE = (zipfile.BadZipFile, zlib.error, RuntimeError)  # the last is for a password, or a method


def load(
    word: str, path: str, key: str | None, *, names: Sequence[str], fields: Sequence[str], max_bytes: int
) -> dict[str | None, NDArray[Any]]:
    """The array of a file, under the key None; or an archive's array for each of `fields`, by name.

    An archive gives the array called `key`. Without a key it gives the first of `names` that it has, else all
    of `fields` if it has them, else its only array. `word` is the whole argument, for messages.
    """

    def check_size(size: int) -> None:
        if size > _MOST_SHRINKING * max_bytes:
            raise ArgumentError(f"{word}: {path} holds {size} bytes, and the device binds {max_bytes}.")

    try:
        with open(path, "rb") as file:
            is_archive = file.read(2) == b"PK"
        if not is_archive:
            if key is not None:
                raise ArgumentError(f"{word}: {path} is not an archive, so it has no array named {key}.")
            # Mapping a file allocates nothing on the word of its header.
            mapped = np.lib.format.open_memmap(path, mode="r")
            check_size(mapped.nbytes)
            _check_surplus(word, path, mapped.offset, mapped.nbytes)
            return {None: as_array(np.array(mapped, order="C"), word)}
        with zipfile.ZipFile(path) as archive:
            entries = {e.filename[:-4]: e for e in archive.infolist() if e.filename.endswith(".npy")}
            arrays = {}
            for field, name in _choose(word, path, list(entries), key, names, fields).items():
                check_size(entries[name].file_size)
                with archive.open(entries[name]) as entry:
                    arrays[field] = as_array(np.lib.format.read_array(entry, allow_pickle=False), word)
            return arrays
    except ArgumentError:
        raise
    except OSError as error:
        raise ArgumentError(f"{word}: cannot read {path}: {error.strerror or error}.") from None
    except (*_UNREADABLE, *_BAD_ARCHIVE) as error:
        kind = "npz" if is_archive else "npy"
        raise ArgumentError(
            f"{word}: {path} is not a whole .{kind} file of numbers ({error}). "
            f"Write one with numpy.{'savez' if is_archive else 'save'}."
        ) from None


def _check_surplus(word: str, path: str, header_bytes: int, array_bytes: int) -> None:
    """NumPy ignores what follows the array, so it would misread a file that was copied as text."""
    if not (surplus := os.path.getsize(path) - header_bytes - array_bytes):
        return
    with open(path, "rb") as file:
        if file.read(header_bytes).endswith(b"\r"):
            raise ArgumentError(
                f"{word}: {path} is damaged: its line ends were converted, as if it were text. "
                "Copy it again as a binary file."
            )
    warnings.warn(
        f"{word}: {path} has {surplus} bytes after its array, which are left out. For several arrays in one "
        "file, use numpy.savez.",
        stacklevel=1,
    )


def _choose(
    word: str, path: str, keys: list[str], key: str | None, names: Sequence[str], fields: Sequence[str]
) -> dict[str | None, str]:
    if not keys:
        raise ValueError("it is an archive with no .npy file in it")
    if wanted := [name for name in (names if key is None else [key]) if name in keys]:
        return {None: wanted[0]}
    if key is None and fields and set(fields) <= set(keys):
        return {field: field for field in fields}
    if key is None and len(keys) == 1:
        return {None: keys[0]}
    raise ArgumentError(
        f"{word}: {path} has no array named {names[0] if key is None else key}. "
        f"It has: {', '.join(keys[:40])}. "
        f"Choose one, as in {word.partition('=')[0]}={path}:{keys[0]}"
    )
