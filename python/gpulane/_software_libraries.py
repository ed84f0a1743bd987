"""Giving the software driver's libraries names that no other library has.

A process has one library of each name. If it has loaded the system's libxcb or libstdc++, lavapipe is bound
to that one and not to the newer one beside it, and fails. So the installer renames them, as auditwheel does
for a wheel. It also renames their symbol versions and makes their unique symbols ordinary, which patchelf
cannot do: otherwise the symbols of two libstdc++ would be mixed.

Every new name is as long as the old one, so nothing in a file moves.
"""

import mmap
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ._errors import Error

_USUAL, _PRIVATE = "lib", "lvp"
_KEPT = "libstdc++.so.6"  # gpulane 0.1 told some users to name this file in LD_PRELOAD

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_SHT_DYNAMIC, _SHT_DYNSYM, _SHT_VERDEF, _SHT_VERNEED = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE
_DT_NEEDED, _DT_SONAME = 1, 14
_VER_FLG_BASE = 1
_STB_WEAK, _STB_GNU_UNIQUE = 2, 10


def shared_names(driver: Path) -> set[str]:
    """Return the libraries beside `driver` that it asks for by their usual names. A damaged one has none."""
    try:
        return _bundled_needs(driver)
    except (Error, OSError):
        return set()


def isolate(driver: Path) -> None:
    """Rename every library beside `driver` that it loads. The driver works at each step on the way."""
    names: set[str] = set()
    waiting = _bundled_needs(driver)
    while waiting:
        names.add(name := waiting.pop())
        waiting |= _bundled_needs(driver.with_name(name)) - names
    if not names:
        return
    for name in names:
        _write_renamed(driver.with_name(name), driver.with_name(_private_name(name)), names)
    _write_renamed(driver, driver, names)
    originals = {driver.with_name(name).resolve() for name in names - {_KEPT}}
    for path in [path for path in driver.parent.iterdir() if path.resolve() in originals]:
        path.unlink()


def _private_name(name: str) -> str:
    return _PRIVATE + name.removeprefix(_USUAL)


def _bundled_needs(path: Path) -> set[str]:
    with open(path, "rb") as file:
        try:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                elf = _Elf(data)
                needs = {elf.text(at) for at in elf.dynamic_strings(_DT_NEEDED)}
        except (ValueError, LookupError, struct.error):
            raise Error(f"{path} is damaged, or is not a 64-bit Linux library.") from None
    return {name for name in needs if name.startswith(_USUAL) and path.with_name(name).exists()}


def _write_renamed(source: Path, target: Path, names: set[str]) -> None:
    draft = target.with_name(f".{target.name}.new")
    shutil.copy(source, draft)
    with open(draft, "r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        _Elf(data).rename(names, is_renamed=source.name in names)
    draft.replace(target)


class _Section(NamedTuple):
    offset: int = 0
    size: int = 0
    link: int = 0
    entries: int = 0


class _Elf:
    """The parts of a shared library by which the dynamic linker matches it with others."""

    def __init__(self, data: mmap.mmap) -> None:
        if data[: len(_MAGIC)] != _MAGIC:
            raise ValueError("not a 64-bit ELF file")
        self._data = data
        start, size, count = struct.unpack_from("<Q10xHH", data, 0x28)
        headers = [struct.unpack_from("<4xI16xQQII", data, start + index * size) for index in range(count)]
        self._sections = {kind: _Section(*fields) for kind, *fields in headers}
        self._strings: int = headers[self._sections[_SHT_DYNAMIC].link][1]

    def text(self, at: int) -> str:
        start = self._strings + at
        return self._data[start : self._data.find(b"\0", start)].decode()

    def dynamic_strings(self, wanted: int) -> list[int]:
        """Return where the strings of the dynamic entries with this tag are."""
        section = self._sections[_SHT_DYNAMIC]
        entries = struct.iter_unpack("<qQ", self._data[section.offset : section.offset + section.size])
        return [value for tag, value in entries if tag == wanted]

    def rename(self, names: set[str], *, is_renamed: bool) -> None:
        """Rename each mention of the libraries in `names`. `is_renamed` says that this is one of them."""
        files = self.dynamic_strings(_DT_NEEDED) + self.dynamic_strings(_DT_SONAME)
        versions = list(self._needed_versions(names, files))
        if is_renamed:
            versions += self._defined_versions()
        new = {at: _private_name(self.text(at)) for at in files if self.text(at) in names}
        new |= {at: self.text(at)[0].swapcase() + self.text(at)[1:] for at, _ in versions}
        for at, name in new.items():
            start = self._strings + at
            if self._data[start - 1] != 0:  # a linker may store one name as the end of another
                raise Error(f"The software driver's {self.text(at)!r} cannot be renamed.")
            self._data[start : start + len(name)] = name.encode()
        for at, hash_offset in versions:
            struct.pack_into("<I", self._data, hash_offset, _elf_hash(new[at]))
        self._weaken_unique_symbols()

    def _needed_versions(self, names: set[str], files: list[int]) -> Iterator[tuple[int, int]]:
        """Yield where the name and the hash of each version are, and add their libraries to `files`."""
        offset, _, _, entries = self._sections.get(_SHT_VERNEED, _Section())
        for _ in range(entries):
            count, file, first, following = struct.unpack_from("<2xHIII", self._data, offset)
            files.append(file)
            version = offset + first
            for _ in range(count if self.text(file) in names else 0):
                name, step = struct.unpack_from("<8xII", self._data, version)
                yield name, version
                version += step
            offset += following

    def _defined_versions(self) -> Iterator[tuple[int, int]]:
        offset, _, _, entries = self._sections.get(_SHT_VERDEF, _Section())
        for _ in range(entries):
            flags, first, following = struct.unpack_from("<2xH8xII", self._data, offset)
            if not flags & _VER_FLG_BASE:
                yield struct.unpack_from("<I", self._data, offset + first)[0], offset + 8
            offset += following

    def _weaken_unique_symbols(self) -> None:
        """A process has one unique symbol of each name, whatever its library and its version."""
        section = self._sections[_SHT_DYNSYM]
        for info in range(section.offset + 4, section.offset + section.size, 24):
            if self._data[info] >> 4 == _STB_GNU_UNIQUE:
                self._data[info] = _STB_WEAK << 4 | self._data[info] & 0xF


def _elf_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value
