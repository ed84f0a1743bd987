"""A GGUF file's settings and tensors, with an error that says what is wrong for any file."""

import reprlib
from pathlib import Path
from typing import Any

import gguf
import numpy as np

_REQUIRED: Any = object()


class ModelError(Exception):
    """A file, or a prompt, that cannot be run correctly."""


class _Reader(gguf.GGUFReader):
    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> np.ndarray:
        """The library reads on past the end of a file, for as long as a damaged count tells it to."""
        end = int(offset) + int(count) * np.dtype(dtype).itemsize
        if end > len(self.data):
            raise EOFError(f"it has {len(self.data):,} bytes, but needs at least {end:,}")
        self.data = np.asarray(self.data)  # a memmap is several times slower to slice
        return super()._get(offset, dtype, count, override_order)


class GgufFile:
    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                if (magic := file.read(4)) != b"GGUF":
                    raise ModelError(f"{path} is not a GGUF file: it starts with {magic!r}.")
            reader = _Reader(path)
        except OSError as error:
            raise ModelError(f"{path} cannot be read: {error.strerror}.") from None
        except EOFError as error:
            raise ModelError(f"{path} is cut short or truncated: {error}. Download it again.") from None
        except (ValueError, KeyError, IndexError, OverflowError, RecursionError) as error:
            raise ModelError(f"{path} is damaged, or too new for the gguf package: {error}.") from None
        if reader.endianess != gguf.GGUFEndian.LITTLE:
            raise ModelError(f"{path} is big-endian, which is not implemented.")
        self.tensors = {tensor.name: tensor for tensor in reader.tensors}
        self._fields = reader.fields
        self._unread = set(reader.fields)
        if self.get("split.count", int, 1) > 1:
            raise ModelError(f"{path} is one part of a split model. Join them with llama-gguf-split --merge.")

    def get(self, key: str, kind: type, default: Any = _REQUIRED, *, items: type | None = None) -> Any:
        """A setting of this type. `items` is the type of a list's items."""
        self._unread.discard(key)
        if key not in self._fields:
            if default is _REQUIRED:
                raise ModelError(f"The file lacks the setting {key}.")
            return default
        try:
            value = self._fields[key].contents()
        except UnicodeDecodeError:
            raise ModelError(f"The setting {key} is not UTF-8.") from None
        if type(value) is not kind or (items and any(type(item) is not items for item in value)):
            raise ModelError(f"The setting {key} is {reprlib.repr(value)}; expected one {kind.__name__}.")
        return value

    def require(self, key: str, only: Any) -> None:
        """Refuse a setting that is there, unless it has the only value that is implemented."""
        if (value := self.get(key, type(only), only)) != only:
            raise ModelError(f"The setting {key} is {value!r}; only {only!r} is implemented.")

    def unread(self, prefix: str) -> list[str]:
        return sorted(key for key in self._unread if key.startswith(prefix))
