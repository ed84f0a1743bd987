"""A shader's source, from text, bytes or a file, and errors that point into the files that it came from."""

from __future__ import annotations

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._display import safe
from .._errors import ArgumentError, CompileError
from . import arrays, includes, shader_files, values
from .includes import Line
from .shader_files import MOST_SOURCE_BYTES

_MOST_FOLDERS = 1000
# How Tint, and then gpulane's own reflection, give a position.
_POSITION = re.compile(
    r"(?<![\w.]):(\d+):(\d+)(?= (?:error|warning|note):)|Line (\d+), column (\d+) of the shader"
)
_ODD_CHARACTER = re.compile("[^ -~\t-\r\x85\u200e\u200f\u2028\u2029]")  # not plain ASCII, nor a blank of WGSL


@dataclass(frozen=True)
class Source:
    """What is compiled: `code` is SPIR-V's bytes, or text with every include replaced.

    `file` is the name of the file that it was read from. `lines` is given if it includes others.
    """

    code: str | bytes
    language: str
    file: str | None = None
    lines: Sequence[Line] | None = field(default=None, repr=False)

    def encoded(self) -> bytes:
        try:
            data = self.code if isinstance(self.code, bytes) else self.code.encode()
        except UnicodeError as error:
            raise _not_utf8(error) from None
        _check_size(len(data))
        return data

    def explain(self, error: CompileError) -> CompileError:
        """The compiler's error, with its positions in the user's own files."""
        message, line, column, file = str(error), error.line, error.column, self.file
        if isinstance(self.code, str) and self.language == "wgsl" and line:
            lines = self.lines or includes.split(self.code, self.file)

            def origin(number: int) -> Line:
                return lines[number - 1] if number <= len(lines) else _line_after(lines, self.file)

            def rewrite(found: re.Match[str]) -> str:
                at = origin(max(int(found[1] or found[3]), 1))
                if found[1]:
                    return f"{safe(at.file or '')}:{at.number}:{found[2]}"
                return f"Line {at.number}, column {found[4]} of {safe(at.file or 'the shader')}"

            message = _POSITION.sub(rewrite, message) + _odd_character(
                lines[:line] if line <= len(lines) else ()
            )
            _, file, line = origin(line)
        if file:
            message = (
                ":".join(safe(part) for part in (file, line, column) if part is not None) + f": {message}"
            )
        located = CompileError(message)
        located.file, located.line, located.column = file, line, column
        return located


def _line_after(lines: Sequence[Line], file: str | None) -> Line:
    """Where the text ends, if it ends with a line break."""
    return Line("", lines[-1].file, lines[-1].number + 1) if lines else Line("", file, 1)


def _odd_character(lines: Sequence[Line]) -> str:
    """Names a character of the last line that WGSL lacks. Text from web pages has some that look ordinary."""
    if not lines or not _ODD_CHARACTER.search(lines[-1].text):
        return ""
    *_, code = includes.code_of(lines)
    for column, character in enumerate(code, 1):
        if _ODD_CHARACTER.match(character) and not f"a{character}".isidentifier():
            name = unicodedata.name(character, "a character that is not printed").lower()
            remedy = (
                "Save the file as UTF-8" if character == "\ufffd" else "Delete it, or type it again in ASCII"
            )
            found = f"U+{ord(character):04X} ({name})"
            return f"\nColumn {column} holds {found}, which WGSL does not allow. {remedy}."
    return ""


def load(source: object, language: str, include_dirs: object = None) -> Source:
    """The source that `Device.kernel` was given. A file of SPIR-V is known by its content."""
    folders = checked_folders(include_dirs)
    with values.Reading("source", source):
        if isinstance(source, Source):
            return source
        if isinstance(source, os.PathLike):
            path = Path(os.fsdecode(source))
            return from_file(shader_files.read(path, str(path)), language, str(path), path, folders)
        if language == "spirv" and not isinstance(source, str):
            data = arrays.as_array(source, "source")
            _check_size(data.nbytes)
            return Source(data.tobytes(), language)
        if language == "spirv" or not isinstance(source, str | bytes | bytearray):
            expected = "the bytes of a SPIR-V module" if language == "spirv" else "the shader's text"
            raise values.refuse("source", source, f"{expected}, or the Path of its file")
        _check_size(len(source))
        try:
            text = str.__str__(source) if isinstance(source, str) else source.decode()
        except UnicodeError as error:
            raise _not_utf8(error) from None
    if re.fullmatch(r"[^\n;{}]{0,4096}\.(wgsl|metal)", text) and not text.startswith("//"):
        raise values.refuse(
            "source", text, f"the shader's text. For a file, give Path({values.describe(text)})"
        )
    return _from_text(text.removeprefix("\ufeff"), language, None, None, folders)


def from_file(
    content: str | bytes, language: str, name: str, path: Path | None, folders: list[Path]
) -> Source:
    """The source in what `shader_files.read` returned. `path` is None for a stream."""
    if isinstance(content, bytes):
        return Source(content, "spirv", name)
    if language == "spirv":
        raise ArgumentError(f"{name} is not SPIR-V: it does not begin with the number 0x07230203.")
    if "\0" in content:
        raise ArgumentError(f"{name} is neither a shader's text nor SPIR-V.")
    if not content.strip():
        raise ArgumentError(f"{name} is empty.")
    return _from_text(shader_files.with_newlines(content), language, name, path, folders)


def _from_text(text: str, language: str, name: str | None, path: Path | None, folders: list[Path]) -> Source:
    # MSL's includes are its own compiler's.
    lines = includes.expand(text, name, path, folders) if language == "wgsl" else None
    return Source(text if lines is None else "".join(line.text for line in lines), language, name, lines)


def checked_folders(given: Any) -> list[Path]:
    if given is None:
        return []
    with values.Reading("include_dirs", given):
        many = isinstance(given, Iterable) and not isinstance(given, str | bytes | os.PathLike)
        names: list[Any] = list(itertools.islice(given, _MOST_FOLDERS + 1)) if many else [given]
        if len(names) > _MOST_FOLDERS or not all(isinstance(name, str | os.PathLike) for name in names):
            raise values.refuse("include_dirs", given, f"a list of at most {_MOST_FOLDERS} folders")
        folders = [Path(os.fsdecode(name)) for name in names]
    for folder in folders:
        if not os.path.isdir(folder):
            raise ArgumentError(f"The folder {safe(folder)}, given for included files, does not exist.")
    return folders


def _not_utf8(error: UnicodeError) -> ArgumentError:
    return ArgumentError(f"source is not valid UTF-8 ({error}). For SPIR-V, pass language='spirv'.")


def _check_size(size: int) -> None:
    if size > MOST_SOURCE_BYTES:
        raise ArgumentError(f"source is {size} bytes or more; the limit is 16 MiB ({MOST_SOURCE_BYTES}).")
