"""Replacing each line of the form `#include "file.wgsl"` with that file's text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from .._errors import ArgumentError, CompileError
from . import shader_files
from .shader_files import MOST_SOURCE_BYTES

_DEEPEST = 100
_BREAKS = "\n\v\f\r\x85\u2028\u2029"  # WGSL's, by which its compiler counts lines
_LINE = re.compile(f"[^{_BREAKS}]*(?:\r\n|[{_BREAKS}])|[^{_BREAKS}]+")
_COMMENT_MARK = re.compile(r"/\*|\*/|//")
_KEYWORD = re.compile(r"\s*#\s*(include|version)\b")
_INCLUDE = re.compile(r'\s*#\s*include\s*"([^"\0]+)"\s*;?\s*(//.*|/\*(?:(?!\*/|/\*).)*\*/)?\s*')
_DIRECTIVES = re.compile(r"(\s*((enable|requires)\s[\w\s,]+|diagnostic\s*\([\w\s,.]+\)\s*);)+\s*(//.*)?\s*")


class Line(NamedTuple):
    """A line and its line break. `file` is None for source given as text, and `number` counts from 1."""

    text: str
    file: str | None
    number: int


def split(text: str, file: str | None) -> list[Line]:
    return [Line(line, file, number) for number, line in enumerate(_LINE.findall(text), 1)]


def code_of(lines: Sequence[Line]) -> Iterator[str]:
    """Each line with blanks in place of its comments. WGSL's block comments nest."""
    depth = 0
    for line in lines:
        code, start = "", 0
        while mark := _COMMENT_MARK.search(line.text, start):
            before = line.text[start : mark.start()]
            code += " " * len(before) if depth else before
            if mark[0] == "//" and not depth:
                break
            # Only half of a mark that means nothing here is used up: the rest may begin another.
            counts = mark[0] == "/*" or (mark[0] == "*/" and depth > 0)
            start = mark.end() if counts else mark.start() + 1
            code += "  " if counts else " " if depth else "*"
            depth += (mark[0] == "/*") - (mark[0] == "*/" and depth > 0)
        else:
            code += "" if depth else line.text[start:]
        yield code


def expand(text: str, name: str | None, path: Path | None, folders: Sequence[Path]) -> list[Line] | None:
    """The lines of the whole shader, or None if `text` includes nothing.

    `name` is what errors call the text, and `path` is its file, whose folder is searched before `folders`.
    """
    if not re.search(r"#\s*(include|version)", text):
        return None
    expansion = _Expansion([*([path.parent] if path else []), *folders])
    expansion.add(text, name, path)
    return expansion.directives + expansion.lines if expansion.changed else None


class _Expansion:
    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._seen: set[tuple[int, int]] = set()
        self._open: dict[tuple[int, int] | None, str] = {}  # the files being read, outermost first
        self._size = 0
        self.changed = False
        self.lines: list[Line] = []
        # WGSL wants `enable` and its kin before any declaration, whichever file they are in.
        self.directives: list[Line] = []

    def add(self, text: str, name: str | None, path: Path | None) -> None:
        self._size += len(text)
        if self._size > MOST_SOURCE_BYTES:
            raise ArgumentError(f"With {name or 'the source'}, the shader is above the limit of 16 MiB.")
        identity = _identity(path) if path else None
        self._open[identity] = name or "the source"
        lines = split(text if not text or text[-1] in _BREAKS else text + "\n", name)
        for line, code in zip(lines, code_of(lines), strict=True):
            keyword = _KEYWORD.match(code)
            if keyword and keyword[1] == "version":
                remedy = f"Compile it first: glslang -V -S comp {name or 'FILE'} -o kernel.spv"
                raise (
                    ArgumentError(f"{name} is GLSL. {remedy}")
                    if name
                    else _error(line, f"this is GLSL. {remedy}")
                )
            if keyword:
                self._include(line, path)
            elif ";" in code and _DIRECTIVES.fullmatch(line.text):
                self.directives.append(line)
            else:
                self.lines.append(line)
        del self._open[identity]

    def _include(self, line: Line, includer: Path | None) -> None:
        self.changed = True
        if not (directive := _INCLUDE.fullmatch(line.text)):
            raise _error(line, 'an include must be alone on its line, in the form #include "file.wgsl".')
        path = self._find(line, directive[1], includer)
        identity = _identity(path)
        if identity in self._open:
            names = list(self._open.values())[list(self._open).index(identity) :]
            raise _error(
                line, f"these files include each other in a cycle: {' -> '.join([*names, str(path)])}."
            )
        if identity in self._seen:
            return
        if len(self._open) > _DEEPEST:
            raise _error(line, f"includes are nested more than {_DEEPEST} deep.")
        self._seen.add(identity)
        try:
            text = shader_files.read(path, str(path))
        except ArgumentError as error:
            raise _error(line, str(error)) from None
        if isinstance(text, bytes) or "\0" in text:
            raise _error(line, f"{path} is not WGSL text.")
        self.add(shader_files.with_newlines(text), str(path), path)

    def _find(self, line: Line, wanted: str, includer: Path | None) -> Path:
        if not self._folders:
            raise _error(
                line,
                f'it includes "{wanted}", but source given as text reads no file unless it is told where. '
                "Give include_dirs= (--include-dir on the command line), or give the source as a Path.",
            )
        allowed = [Path(os.path.realpath(folder)) for folder in self._folders]
        searched = list(dict.fromkeys([*([includer.parent] if includer else []), *self._folders]))
        outside = False
        for folder in searched:
            path = folder / wanted.replace("\\", "/")
            # Whether a file exists outside the folders is never asked, so an error cannot tell it.
            if not any(map(Path(os.path.realpath(path)).is_relative_to, allowed)):
                outside = True
            elif os.path.isfile(path):
                return path
        if outside:
            fault = f"is outside the folders that may be read: {', '.join(map(str, self._folders))}"
        else:
            fault = f"was not found in: {', '.join(map(str, searched))}"
        raise _error(
            line,
            f'the included file "{wanted}" {fault}. Add its folder to include_dirs= (--include-dir on the '
            "command line).",
        )


def _identity(path: Path) -> tuple[int, int]:
    """The same for every spelling of a file, through links and on file systems that ignore case."""
    try:
        status = path.stat()
    except OSError as error:
        raise ArgumentError(f"Cannot read the shader {path}: {error.strerror}.") from None
    return status.st_dev, status.st_ino or hash(os.path.realpath(path))


def _error(line: Line, message: str) -> CompileError:
    column = line.text.index("#") + 1
    place = f"{line.file}:{line.number}:{column}" if line.file else f"Line {line.number} of the shader"
    error = CompileError(f"{place}: {message}")
    error.file, error.line, error.column = line.file, line.number, column
    return error
