"""Discovery's results as JSON's types, and back. The dataclasses' annotations are the schema."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Any, NoReturn, TypeVar, get_args, get_origin, get_type_hints

from .._errors import ArgumentError
from .records import GpuInfo, Variables

SCHEMA_VERSION = 1

_Record = TypeVar("_Record")
# The keys of a GPU's private fields. They let a GPU that was read back be given to a child, or opened.
_KEYS = {
    "_env": "visibility_env",
    "_env_by_index": "visibility_env_by_index",
    "_uuids": "uuids",
    "_luid": "luid",
}
_EXPECTED = {
    str: "text",
    bool: "true or false",
    int: "a whole number, 0 or more",
    float: "a number, 0 or more",
}


def write(record: object) -> dict[str, Any]:
    """Return the record's fields, with a `schema_version`."""
    return {"schema_version": SCHEMA_VERSION, **to_plain(record)}


def to_plain(value: Any) -> Any:
    """Return a record, or a part of one, as JSON's types."""
    if is_dataclass(value):
        result = {f.name: to_plain(getattr(value, f.name)) for f in fields(value)}
        if isinstance(value, GpuInfo):
            for name, key in _KEYS.items():
                item = result.pop(name)
                result[key] = dict(item) if name.startswith("_env") and item is not None else item
        return result
    if isinstance(value, frozenset):
        return sorted(value)
    if isinstance(value, tuple):
        return [to_plain(item) for item in value]
    return value


def read(cls: type[_Record], data: object) -> _Record:
    """Return the record that `write` gave as `data`."""
    if not isinstance(data, Mapping):
        _refuse("data", data, "a dict (for JSON text, call json.loads first)")
    version = _read_value(int, data.get("schema_version"), "data['schema_version']")
    if version > SCHEMA_VERSION:
        raise ArgumentError(
            f"data has schema_version {version}; this release reads up to {SCHEMA_VERSION}. Upgrade gpulane."
        )
    return _read_record(cls, data, "data")


@cache
def _schema(cls: Any) -> list[tuple[str, Any, bool]]:
    """The name and the type of each field, and whether it is required."""
    hints = get_type_hints(cls)
    return [(f.name, hints[f.name], f.default is MISSING) for f in fields(cls)]


def _read_record(cls: type[_Record], data: object, place: str) -> _Record:
    if not isinstance(data, Mapping):
        _refuse(place, data, "a dict")
    values: dict[str, Any] = {"_env": None} if cls is GpuInfo else {}
    for name, kind, required in _schema(cls):  # type: ignore[arg-type]
        key = _KEYS.get(name, name)
        if key in data:
            values[name] = _read_value(kind, data[key], f"{place}[{key!r}]")
        elif required:
            raise ArgumentError(f"{place} lacks {key!r}; expected all that Discovery.to_dict() gives.")
    return cls(**values)


def _read_value(kind: Any, value: Any, place: str) -> Any:
    if isinstance(kind, UnionType):
        (known,) = (one for one in get_args(kind) if one is not NoneType)
        return None if value is None else _read_value(known, value, place)
    if kind in _EXPECTED:
        return _read_scalar(kind, value, place)
    if kind == Variables:
        if not isinstance(value, Mapping) or not all(
            isinstance(s, str) for pair in value.items() for s in pair
        ):
            _refuse(place, value, "a dict of text")
        return tuple(value.items())
    if (container := get_origin(kind)) is None:
        return _read_record(kind, value, place)
    if not isinstance(value, list | tuple):
        _refuse(place, value, "a list")
    return container(_read_value(get_args(kind)[0], item, f"{place}[{n}]") for n, item in enumerate(value))


def _read_scalar(kind: type, value: Any, place: str) -> Any:
    if kind in (str, bool):
        if isinstance(value, kind):
            return value
    # Some tools write every number with a fraction, and others drop a fraction of 0.
    elif (
        type(value) in (int, float) and 0 <= value < 1 << 64 and (kind is float or value == math.floor(value))
    ):
        return kind(value)
    _refuse(place, value, _EXPECTED[kind])


def _refuse(place: str, value: object, expected: str) -> NoReturn:
    shown = "out of range" if isinstance(value, int) and value.bit_length() > 64 else f"{value!r:.80}"
    raise ArgumentError(f"{place} is {shown}; expected {expected}, as Discovery.to_dict() gives.")
