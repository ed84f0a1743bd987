"""The shader that a command is given."""

from __future__ import annotations

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import ArgumentError

if TYPE_CHECKING:
    from .._compute.sources import Source


@dataclass(frozen=True)
class ShaderFile:
    """`name` is the path as it was typed, and `verbatim` is the file with its own line ends."""

    name: str
    source: Source
    verbatim: str | bytes

    @property
    def files(self) -> set[str]:
        """The shader's own file, and those that it includes."""
        return {self.name, *(line.file for line in self.source.lines or () if line.file)}


def add_include_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-I",
        "--include-dir",
        action="append",
        default=[],
        metavar="DIR",
        help='where to look for #include "FILE", after the shader\'s own folder; may be repeated',
    )


def read_shader(name: str, include_dirs: list[str]) -> ShaderFile:
    """Read WGSL or SPIR-V, told apart by content. The name `-` is standard input."""
    from .._compute import shader_files, sources

    folders = sources.checked_folders(include_dirs)
    name, path = ("<stdin>", None) if name == "-" else (name, Path(name))
    content = shader_files.read(path or sys.stdin.buffer, name)
    if isinstance(content, str) and "\0" in content:
        raise ArgumentError(f"{name} is neither WGSL text nor SPIR-V. The shader comes before its arguments.")
    return ShaderFile(name, sources.from_file(content, "wgsl", name, path, folders), content)
