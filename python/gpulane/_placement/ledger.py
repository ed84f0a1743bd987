"""Reading and locking the ledger: a folder with one file for each lease, which only its holder writes."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

from .._errors import Error, NoDeviceError
from . import markers
from .record import Record, UnreadableError, decode

if sys.platform == "win32":
    from .folder_windows import Folder as Folder
    from .folder_windows import default_path, user_name
else:
    from .folder_posix import Folder as Folder
    from .folder_posix import default_path, user_name

# The lease's id, its holder's process id, and a part that is new for each file.
_FILE_NAME = re.compile(r"([0-9a-f]{10})-([0-9]{1,10})-[0-9a-f]{8}\.lease")
# How long a reader gives a holder to write a damaged record again.
REPAIR_WAIT_S = 3.0


class Entry(NamedTuple):
    """A live lease. If its record cannot be read, `record` is None and `problem` says why."""

    id: str
    record: Record | None
    problem: str = ""
    pid: int | None = None
    uid: int | None = None
    age_s: float = 0.0

    def user(self) -> str | None:
        return None if self.uid is None else user_name(self.uid)


def location() -> str:
    return os.path.abspath(os.environ.get("GPULANE_LEASE_DIR") or default_path())


def new_id() -> str:
    return os.urandom(markers.ID_BITS // 8).hex()


def new_file_name(lease_id: str) -> str:
    return f"{lease_id}-{os.getpid()}-{os.urandom(4).hex()}.lease"


@contextlib.contextmanager
def explaining_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno is None:  # It is the caller's own, such as a TimeoutError from a signal handler.
            raise
        raise Error(
            f"Cannot use the ledger of leases in {path}: {error.strerror}. It must be a local folder where "
            "this user can create files. Repair it, or set GPULANE_LEASE_DIR to another for every launcher."
        ) from None


@contextlib.contextmanager
def locked(path: str, patience_s: float) -> Iterator[Folder]:
    """The folder, made if need be, while no other caller can be granted a lease."""
    with explaining_errors(path), contextlib.closing(Folder(path, create=True)) as folder:
        started, pause_s = time.monotonic(), 0.0005
        while not folder.try_lock():
            if time.monotonic() - started > patience_s:
                raise NoDeviceError(
                    f"The ledger of leases in {path} has been locked for {patience_s:.0f} s. A process was "
                    "probably stopped in the middle of a reservation: resume it or end it."
                )
            time.sleep(pause_s)
            pause_s = min(pause_s * 1.5, 0.02)
        try:
            yield folder
        finally:
            folder.unlock()


def read(folder: Folder, *, tidy: bool = False) -> list[Entry]:
    """Return the live leases, oldest first. `tidy` removes the files of dead ones, and needs the lock."""
    entries: dict[str, Entry] = {}
    for name in folder.names():
        if not (match := _FILE_NAME.fullmatch(name)):
            continue
        if (live := folder.read(name)) is None:
            if tidy:
                folder.remove(name)
            continue
        lease_id, pid = match[1], int(match[2])
        data, uid, age_s = live
        try:
            entries[lease_id] = Entry(lease_id, decode(data), "", pid, uid, age_s)
        except UnreadableError as error:
            entries.setdefault(lease_id, Entry(lease_id, None, str(error), pid, uid))
    ordered = sorted(entries.values(), key=lambda entry: entry.record.ticket if entry.record else -1)
    return [*_lost(folder.path, ordered), *ordered]


def read_settled(path: str) -> list[Entry]:
    """Like `read`, without the lock. It waits a little for records that are being written or repaired."""
    deadline, pause_s = time.monotonic() + REPAIR_WAIT_S, 0.001
    awaited: set[str] | None = None
    while True:
        with explaining_errors(path):
            try:
                with contextlib.closing(Folder(path, create=False)) as folder:
                    entries = read(folder)
            except FileNotFoundError:
                entries = _lost(path, [])
        unreadable = {entry.id for entry in entries if entry.record is None}
        # One that turns up on a later pass is being created. Waiting for each of those might never end.
        awaited = unreadable if awaited is None else awaited & unreadable
        if not awaited or time.monotonic() > deadline:
            return [entry for entry in entries if entry.record or entry.id in awaited]
        time.sleep(pause_s)
        pause_s = min(pause_s * 2, 0.05)


def _lost(path: str, present: list[Entry]) -> list[Entry]:
    missing = markers.others(path, (entry.id for entry in present))
    return [Entry(lease_id, None, "is missing") for lease_id in sorted(missing)]
