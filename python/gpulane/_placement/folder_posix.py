"""The ledger's folder on Linux and macOS. A file is live while some process holds flock() on it.

Other users write to this folder. So nothing here follows a link in it, opens an existing file for writing,
or removes another user's file.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import stat
import time

from .descriptors import Descriptor
from .record import MAX_RECORD_BYTES

_FILE_MODE = 0o644
_FOLDER_MODE = 0o1777


def default_path() -> str:
    """It ignores TMPDIR, which differs between the users and the jobs that must meet here."""
    return "/tmp/gpulane-leases"


def user_name(uid: int) -> str | None:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


class Folder:
    """An open folder. Without `create`, one that does not exist is a FileNotFoundError."""

    def __init__(self, path: str, *, create: bool) -> None:
        self.path = path
        try:
            # Anybody could have put a link at the default path.
            self._folder = _open_folder(path, follow=path != default_path())
        except FileNotFoundError:
            if not create:
                raise
            self._folder = _make_folder(path)

    def close(self) -> None:
        self._folder.close()

    def try_lock(self) -> bool:
        """The lock is on the folder itself, so there is no lock file to damage."""
        return _try_lock(self._folder.number, fcntl.LOCK_EX)

    def unlock(self) -> None:
        fcntl.flock(self._folder.number, fcntl.LOCK_UN)

    def names(self) -> list[str]:
        return os.listdir(self._folder.number)

    def read(self, name: str) -> tuple[bytes, int, float] | None:
        """Return a live file's contents, its owner and the seconds since it was written. Otherwise None."""
        try:
            if not stat.S_ISREG(self._stat(name).st_mode):
                return None
            file = self._open(name, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError as error:
            if isinstance(error, FileNotFoundError | PermissionError | BlockingIOError):
                return None
            raise
        with file as number:
            info = os.fstat(number)
            if not stat.S_ISREG(info.st_mode) or _try_lock(number, fcntl.LOCK_SH):
                return None
            data = os.read(number, min(info.st_size, MAX_RECORD_BYTES))
            return data, info.st_uid, time.time() - info.st_mtime

    def create(self, name: str) -> Descriptor | None:
        """Return a new live file, or None if a reader got in the way and another name should be tried."""
        file = self._open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL)
        if _try_lock(file.number, fcntl.LOCK_EX):
            os.fchmod(file.number, _FILE_MODE)
            return file
        file.close()
        return None

    def has(self, name: str, file: Descriptor) -> bool:
        """Whether `name` is still that file, and every user can read it."""
        try:
            info = self._stat(name)
        except FileNotFoundError:
            return False
        return os.path.samestat(info, os.fstat(file.number)) and info.st_mode & 0o444 == 0o444

    def remove(self, name: str) -> None:
        with contextlib.suppress(OSError):
            if self._stat(name).st_uid == os.geteuid():
                os.unlink(name, dir_fd=self._folder.number)

    def _stat(self, name: str) -> os.stat_result:
        return os.stat(name, dir_fd=self._folder.number, follow_symlinks=False)

    def _open(self, name: str, flags: int) -> Descriptor:
        return Descriptor(lambda: os.open(name, flags | os.O_NOFOLLOW, 0o600, dir_fd=self._folder.number))


def _open_folder(path: str, *, follow: bool) -> Descriptor:
    return Descriptor(lambda: os.open(path, os.O_RDONLY | os.O_DIRECTORY | (0 if follow else os.O_NOFOLLOW)))


def _make_folder(path: str) -> Descriptor:
    os.makedirs(os.path.dirname(path), exist_ok=True)
    try:
        os.mkdir(path, _FOLDER_MODE)
    except FileExistsError:
        return _open_folder(path, follow=False)
    folder = _open_folder(path, follow=False)
    with contextlib.suppress(OSError):  # Some file systems have no modes.
        os.fchmod(folder.number, _FOLDER_MODE)
    return folder


def _try_lock(number: int, kind: int) -> bool:
    try:
        fcntl.flock(number, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
