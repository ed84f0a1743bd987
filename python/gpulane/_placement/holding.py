"""This process's own entries in the ledger, and the thread that repairs them."""

from __future__ import annotations

import contextlib
import os
import threading
import time

from .._log import logger
from . import ledger, markers
from .descriptors import Descriptor
from .ledger import Folder
from .record import Record, encode

_CHECK_INTERVAL_S = 0.5


class OwnEntry:
    """Keeps a record in the ledger until `remove`, or the end of the process. Creating one needs the lock."""

    def __init__(self, folder: Folder, record: Record) -> None:
        self.id, self.record = ledger.new_id(), record
        self._path, self._pid = folder.path, os.getpid()
        self._lock = threading.RLock()
        self._markers: list[Descriptor] = []
        self._name, self.file = self._create(folder)
        try:
            self._markers = markers.place(self._path, self.id)
            _keeper.add(self)
        except BaseException:
            self.remove()
            raise

    @property
    def live(self) -> bool:
        """False once it is removed, and in a forked child."""
        return self.file.number >= 0

    def update(self, record: Record) -> None:
        with self._lock, ledger.explaining_errors(self._path):
            if self.live:
                self.record = record
                _write(self.file, encode(record))

    def duplicate(self) -> int:
        """Return a new descriptor that keeps the lease live. A repair may close `file` at any time."""
        with self._lock:
            return os.dup(self.file.number)

    def remove(self, *, unless_inherited: bool = False) -> None:
        """End the lease. With `unless_inherited`, it lasts while a child has a `duplicate`."""
        if self._pid != os.getpid():
            return
        with self._lock:
            if not self.live:
                return
            markers.withdraw(self._markers)
            self.file.close()
            _keeper.discard(self)
            with contextlib.suppress(OSError), contextlib.closing(Folder(self._path, create=False)) as folder:
                if not (unless_inherited and folder.read(self._name)):
                    folder.remove(self._name)

    def check(self) -> None:
        """Put the record back if it was changed or removed. Show that a waiting caller is still running."""
        with self._lock:
            if not self.live:
                return
            with contextlib.closing(Folder(self._path, create=True)) as folder:
                if not folder.has(self._name, self.file):
                    self._replace(folder)
                    return
            data = encode(self.record)
            os.lseek(self.file.number, 0, os.SEEK_SET)
            damaged = os.read(self.file.number, len(data) + 1) != data
            if damaged or self.record.state == "waiting":
                _write(self.file, data)
            if damaged:
                logger.warning(
                    "The record of lease %s in %s was damaged, and is repaired.", self.id, self._path
                )

    def _replace(self, folder: Folder) -> None:
        old_name, old_file, old_markers = self._name, self.file, self._markers
        self._name, self.file = self._create(folder)
        self._markers = markers.place(self._path, self.id)
        markers.withdraw(old_markers)
        old_file.close()
        folder.remove(old_name)
        logger.warning("The record of lease %s in %s was lost, and is written again.", self.id, self._path)

    def _create(self, folder: Folder) -> tuple[str, Descriptor]:
        file = None
        while file is None:
            name = ledger.new_file_name(self.id)
            file = folder.create(name)
        try:
            _write(file, encode(self.record))
        except BaseException:
            file.close()
            folder.remove(name)
            raise
        return name, file


def _write(file: Descriptor, data: bytes) -> None:
    """In place, since the lock belongs to this file. A reader who sees half of it reads again."""
    os.lseek(file.number, 0, os.SEEK_SET)
    written = 0
    while written < len(data):
        written += os.write(file.number, data[written:])
    if os.fstat(file.number).st_size > len(data):
        os.ftruncate(file.number, len(data))


class _Keeper:
    """Checks the entries from a thread that runs only while there are some."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._entries: set[OwnEntry] = set()
        self._running = False

    def add(self, entry: OwnEntry) -> None:
        with self._lock:
            self._entries.add(entry)
            if not self._running:
                threading.Thread(target=self._run, name="gpulane-leases", daemon=True).start()
                self._running = True

    def discard(self, entry: OwnEntry) -> None:
        with self._lock:
            self._entries.discard(entry)

    def _run(self) -> None:
        while True:
            time.sleep(_CHECK_INTERVAL_S)
            with self._lock:
                entries = list(self._entries)
                if not entries:
                    self._running = False
                    return
            for entry in entries:
                try:
                    entry.check()
                except OSError as error:
                    logger.debug("Cannot check the record of lease %s: %s", entry.id, error)


_keeper = _Keeper()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keeper.reset)
