"""What the ledger says of one lease, and how that is stored.

A record is one line: the CRC-32 of a JSON object in eight hex digits, a space, and the object. Keys may be
added. `format_version` rises only if a reader that ignored the change would overbook.
"""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

FORMAT_VERSION = 1
MAX_RECORD_BYTES = 1 << 18
MAX_NUMBER = (1 << 63) - 1


@dataclass(frozen=True)
class Record:
    """A lease that is held, or a caller who waits for one."""

    ticket: int  # Lower tickets came first.
    state: str  # "held" or "waiting"
    pid: int
    start_ticks: int | None  # When the holder started. With `pid`, it names a process in any namespace.
    label: str | None
    created_s: float
    memory_bytes: int
    count: int
    pools: dict[str, str]  # The memory pool of each GPU that is held, or that a waiting caller could use.
    used_before: dict[str, dict[str, int]]  # By GPU and process id, at the grant. A GPU left out is unknown.
    allocated_bytes: int  # What the holder says that it has allocated on each GPU.


class UnreadableError(Exception):
    """The bytes are not a record that this release can count on. The text completes "Its record ..."."""


def encode(record: Record) -> bytes:
    body = json.dumps({"format_version": FORMAT_VERSION, **vars(record)}).encode()
    return b"%08x %s\n" % (zlib.crc32(body), body)


@lru_cache(maxsize=256)  # Every reservation reads every record, and few of them change.
def decode(data: bytes) -> Record:
    """Any user can write a record, so nothing about it is assumed."""
    checksum, _, body = data.partition(b"\n")[0].partition(b" ")
    try:
        if checksum == b"%08x" % zlib.crc32(body):
            values = json.loads(body)
            version = values["format_version"]
            if _is_number(version) and version > FORMAT_VERSION:
                raise UnreadableError(f"has format {version}, from a later release of gpulane")
            record = Record(*(values[name] for name in _FIELD_NAMES))
            if _is_valid(record):
                return record
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        pass
    raise UnreadableError("is damaged")


_FIELD_NAMES = [field.name for field in fields(Record)]


def _is_number(value: Any) -> bool:
    return type(value) is int and 0 <= value <= MAX_NUMBER


def _is_valid(record: Record) -> bool:
    numbers = [record.ticket, record.pid, record.memory_bytes, record.count, record.allocated_bytes]
    numbers += [used for processes in record.used_before.values() for used in processes.values()]
    return (
        all(map(_is_number, numbers))
        and record.state in ("held", "waiting")
        and (record.start_ticks is None or _is_number(record.start_ticks))
        and isinstance(record.label, str | None)
        and 0 <= record.created_s <= MAX_NUMBER
        and all(type(pool) is str for pool in record.pools.values())
    )
