"""Tuning files: one for each sweep, shape, device, source and driver.

Version 1 is named `NAME-JOB-STATE.json`. JOB is a hash of what a caller asks about (the sweep's name, its
shape, the device and the engine), and STATE of what goes stale under it (the source and the driver). So a
new source or driver replaces nothing, and the file that it leaves behind can be found and reported.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import Error
from .._files import replacing
from .._log import warn_caller
from .results import Trial, TuningWarning
from .sweep import Candidate

FORMAT = "gpulane-tuning"
VERSION = 1
_MAX_FILE_BYTES = 64 << 20


@dataclass(frozen=True)
class Key:
    name: str
    shape: Any
    device: str
    engine: str
    source: str
    driver: str


@dataclass(frozen=True)
class Record:
    """A file's contents. `method` stands for how its trials were checked and timed.

    `best` is None until a sweep has finished.
    """

    key: Key
    method: str
    trials: tuple[Trial, ...]
    best: Candidate | None


class _Unusable(Exception):
    pass


def digest(value: object) -> str:
    """Of the value, not of its text, so that a file may be indented or encoded anew."""
    return hashlib.sha256(json.dumps(_whole_numbers(value), sort_keys=True).encode()).hexdigest()


def _whole_numbers(value: object) -> object:
    """JSON tools may write 2.0 as 2."""
    if isinstance(value, dict):
        return {name: _whole_numbers(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_whole_numbers(part) for part in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def report(message: str) -> None:
    warn_caller(message, TuningWarning)


class Slot:
    """The place of one key in a folder."""

    def __init__(self, folder: Path, key: Key) -> None:
        self.key = key
        job = digest([key.name, key.shape, key.device, key.engine])[:16]
        self._prefix = f"{re.sub(r'[^A-Za-z0-9_]', '_', key.name[:40])}-{job}-"
        self.path = folder / f"{self._prefix}{digest([key.source, key.driver])[:16]}.json"

    def load(self) -> Record | None:
        """The record of this key. A file that is there but cannot be used is reported, and is a miss."""
        try:
            record = _read(self.path)
            if record is not None and record.key != self.key:
                raise _Unusable(f"is stale: it is for another {self._difference(record.key)}")
        except _Unusable as problem:
            report(f"The tuning file {self.path} {problem}. It is ignored; tune {self.key.name!r} again.")
            return None
        if record is None:
            self._report_stale()
        return record

    def for_saved_source(self) -> Slot:
        """The slot of a file whose key differs from this one only in its source, or else this slot."""
        for path in sorted(self.path.parent.glob(f"{self._prefix}*.json")):
            try:
                record = _read(path)
            except _Unusable as problem:
                report(f"The tuning file {path} {problem}. It is ignored; tune {self.key.name!r} again.")
                continue
            if record and dataclasses.replace(record.key, source=self.key.source) == self.key:
                return Slot(path.parent, record.key)
        return self

    def _difference(self, other: Key) -> str:
        ours, theirs = dataclasses.asdict(self.key), dataclasses.asdict(other)
        names = [name for name in ours if ours[name] != theirs[name]]
        return " and ".join(f"driver ({other.driver})" if name == "driver" else name for name in names)

    def _report_stale(self) -> None:
        try:
            others = sorted(self.path.parent.glob(f"{self._prefix}*.json"), key=lambda p: p.stat().st_mtime)
            record = _read(others[-1]) if others else None
        except (OSError, _Unusable):
            return  # it is reported to whoever asks for it by its own key
        if record is not None and record.key != self.key:
            report(
                f"The tuning file {others[-1]} is stale: it is for another {self._difference(record.key)}. "
                f"It is ignored; tune {self.key.name!r} again."
            )

    def save(self, record: Record) -> None:
        self._check_replaceable()
        body = {"format": FORMAT, "version": VERSION, **dataclasses.asdict(record)}
        text = json.dumps({**body, "checksum": digest(body)}, indent=1, allow_nan=False)
        try:
            # The parent may be the pipeline cache's folder, which must be private.
            self.path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"Cannot write {self.path}: {error.strerror or error}.") from None
        with replacing(self.path) as file:
            file.write(text.encode() + b"\n")

    def _check_replaceable(self) -> None:
        """A later release's file is not damaged, so it is kept."""
        try:
            version = _document(self.path).get("version")
        except (OSError, _Unusable):
            return
        if isinstance(version, int) and version > VERSION:
            raise Error(f"{self.path} is from a later gpulane (version {version}), and is left as it is.")


def _document(path: Path) -> dict[str, Any]:
    if path.exists() and not path.is_file():
        raise _Unusable("is not a plain file")
    with open(path, "rb") as file:
        data = file.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise _Unusable(f"is damaged: it has more than {_MAX_FILE_BYTES >> 20} MiB")
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise _Unusable(f"is damaged: it is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _Unusable(f'is damaged: it lacks "format": "{FORMAT}"')
    return document


def _read(path: Path) -> Record | None:
    try:
        body = _document(path)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _Unusable(f"cannot be read: {error.strerror}") from None
    if body.get("version") != VERSION:
        raise _Unusable(f"has version {body.get('version')!r:.40}, and this gpulane reads version {VERSION}")
    try:
        if body.pop("checksum", None) != digest(body):
            raise _Unusable("is damaged: it has been changed since it was saved, and its checksum is wrong")
        trials = tuple(Trial(**{**t, "candidate": Candidate(**t["candidate"])}) for t in body["trials"])
        return Record(Key(**body["key"]), body["method"], trials, body["best"] and Candidate(**body["best"]))
    except (KeyError, TypeError, RecursionError) as error:
        raise _Unusable(f"is damaged: {error!r}") from None
