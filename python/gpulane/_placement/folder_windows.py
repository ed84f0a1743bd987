"""The ledger's folder on Windows, with the methods of the POSIX one.

A file is live while its holder has it open for writing. Windows lets nobody else change or delete it then.
"""

from __future__ import annotations

import contextlib
import ctypes
import msvcrt
import os
import sys
from ctypes import wintypes

from .descriptors import Descriptor
from .record import MAX_RECORD_BYTES

assert sys.platform == "win32"

_READ, _WRITE = 0x80000000, 0x40000000
_SHARE_READ, _SHARE_ALL = 1, 7
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_DO_NOT_FOLLOW_LINKS = 0x00200000
_SHARING_VIOLATION = 32
_INVALID_HANDLE = wintypes.HANDLE(-1).value

_create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
_create_file.restype = wintypes.HANDLE
_create_file.argtypes = (
    *(wintypes.LPCWSTR, wintypes.DWORD, wintypes.DWORD, wintypes.LPVOID),
    *(wintypes.DWORD, wintypes.DWORD, wintypes.HANDLE),
)


def default_path() -> str:
    """Every user may add files there, and read those of the others."""
    return os.path.join(os.environ.get("PROGRAMDATA") or r"C:\ProgramData", "gpulane-leases")


def user_name(uid: int) -> str | None:
    return None


class Folder:
    def __init__(self, path: str, *, create: bool) -> None:
        self.path = path
        self._lock: Descriptor | None = None
        if create:
            os.makedirs(path, exist_ok=True)
        else:
            os.stat(path)

    def close(self) -> None:
        self.unlock()

    def try_lock(self) -> bool:
        self._lock = self._open_unless_busy("lock", 0, _OPEN_ALWAYS)
        return self._lock is not None

    def unlock(self) -> None:
        if self._lock:
            self._lock.close()

    def names(self) -> list[str]:
        return os.listdir(self.path)

    def read(self, name: str) -> tuple[bytes, int, float] | None:
        """Windows may put off changing a file's time, so every live file counts as just written."""
        try:
            if unwritten := self._open_unless_busy(name, _SHARE_READ, _OPEN_EXISTING):
                unwritten.close()
                return None
            with self._open(name, _READ, _SHARE_ALL, _OPEN_EXISTING) as number:
                return os.read(number, min(os.fstat(number).st_size, MAX_RECORD_BYTES)), 0, 0.0
        except (FileNotFoundError, PermissionError):
            return None

    def create(self, name: str) -> Descriptor | None:
        return self._open(name, _READ | _WRITE, _SHARE_READ, _CREATE_NEW)

    def has(self, name: str, file: Descriptor) -> bool:
        return True

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            os.unlink(os.path.join(self.path, name))

    def _open(self, name: str, access: int, sharing: int, creation: int) -> Descriptor:
        path = os.path.join(self.path, name)
        handle = _create_file(path, access, sharing, None, creation, _DO_NOT_FOLLOW_LINKS, None)
        if handle == _INVALID_HANDLE:
            raise ctypes.WinError(ctypes.get_last_error())
        return Descriptor(lambda: msvcrt.open_osfhandle(handle, os.O_NOINHERIT))

    def _open_unless_busy(self, name: str, sharing: int, creation: int) -> Descriptor | None:
        try:
            return self._open(name, _READ, sharing, creation)
        except OSError as error:
            if error.winerror == _SHARING_VIOLATION:
                return None
            raise
