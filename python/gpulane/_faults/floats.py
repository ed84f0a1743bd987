"""Finding the dispatch that first writes a NaN or an infinity."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._compute import shader_memory
from .._compute.item_types import kind_of
from .._compute.shader_memory import Field, Reflected
from .memory import bytes_of
from .report import Fault
from .stepping import Bound, Stepper, Turn

Bytes = NDArray[np.uint8]

_TESTS: dict[str, Callable[[NDArray[Any]], NDArray[np.bool_]]] = {"nan": np.isnan, "inf": np.isinf}
_MARKER = 0.7109375  # a number that no kernel is likely to write


def _type_of(bound: Bound) -> Reflected:
    """Return the binding's type, or that of its alias by which the buffer was given."""
    aliases = (alias for alias in bound.binding["aliases"] if alias["name"] == bound.name)
    type_: Reflected = next(aliases, bound.binding)["type"]
    return type_


def _elements(type_: Reflected, size: int) -> int:
    """Return how many elements the type's runtime-sized array has, in a buffer of this size."""
    tail = shader_memory.runtime_array(type_)
    return max(size - tail[0], 0) // tail[1] if tail else 0


def float_fields(bound: Bound) -> list[Field]:
    """Return where a buffer holds floats.

    They are those that the shader declares. Where it sees only integers, they are those that the buffer was
    made with: WGSL packs f16 into u32, and adds floats atomically as u32.
    """
    type_, size = _type_of(bound), bound.buffer.nbytes
    elements = (_elements(type_, size),)
    if size >= shader_memory.size_bytes(type_, elements) > 0:
        fields = [field for field in shader_memory.fields(type_, elements) if field.dtype.kind == "f"]
        # Of several variables on one binding, the buffer's dtype tells which one it is meant for.
        if fields and not bound.binding["aliases"]:
            return fields
    for dtype in (bound.buffer.dtype, bound.declared):
        if dtype is not None and kind_of(dtype) == "f":
            return [Field((), dtype, 0, (size // dtype.itemsize,), (dtype.itemsize,), 1)]
    return []


def _locate(type_: Reflected, size: int, offset: int) -> tuple[int | None, int | None]:
    """Return the index and the length of the outermost array that holds the byte at `offset`."""
    elements = _elements(type_, size)
    while type_["kind"] == "structure":
        starts = (member for member in type_["members"] if member["offset"] <= offset)
        member = max(starts, key=lambda one: one["offset"], default=type_["members"][0])
        type_, offset = member["type"], offset - member["offset"]
    return (
        (offset // type_["stride"], type_["count"] or elements) if type_["kind"] == "array" else (None, None)
    )


def _first_offset(fields: list[Field], masks: list[NDArray[np.bool_]]) -> int | None:
    """Return the lowest byte at which a mask is set. Each has the shape of its field."""
    offsets = [
        field.offset + int(np.dot(np.unravel_index(mask.argmax(), mask.shape), field.strides))
        for field, mask in zip(fields, masks, strict=True)
        if mask.any()
    ]
    return min(offsets, default=None)


def _bits(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.view(f"u{numbers.itemsize}")


def _holds(kind: str, fields: list[Field], memory: Bytes) -> bool:
    return any(_TESTS[kind](field.view(memory)).any() for field in fields)


def _with_markers(fields: list[Field], memory: Bytes) -> Bytes:
    marked = memory.copy()
    for field in fields:
        numbers = field.view(marked)
        numbers[~np.isfinite(numbers)] = _MARKER
    return marked


def _first_written(kind: str, fields: list[Field], runs: list[tuple[Bytes, Bytes]]) -> int | None:
    """Return the offset of the first NaN, or infinity, that the first run leaves and that any run changed."""
    masks = []
    for field in fields:
        mask = _TESTS[kind](field.view(runs[0][1]))
        if mask.any():
            changes = [_bits(field.view(before)) != _bits(field.view(after)) for before, after in runs]
            mask = mask & np.any(changes, axis=0)
        masks.append(mask)
    return _first_offset(fields, masks)


@dataclass
class _Watched:
    """A writable buffer, and the kinds of number that the dispatch must not write to it."""

    bound: Bound
    fields: list[Field]
    kinds: list[str]
    runs: list[tuple[Bytes, Bytes]]  # its bytes before and after each run of the dispatch


class FloatWatch:
    """Compares each dispatch's writable buffers before and after it runs."""

    def __init__(self, stepper: Stepper, allows_inf: Callable[[Turn, Bound], bool]) -> None:
        self._stepper, self._allows_inf = stepper, allows_inf
        self._not_yet_found = list(_TESTS)

    @contextlib.contextmanager
    def watching(self, turn: Turn, faults: list[Fault]) -> Iterator[None]:
        """Add to `faults` if the dispatch, which runs in the `with` block, is the first to write one."""
        writable = [self._watch(turn, one) for one in turn.buffers if one.binding["writable"]]
        before = {id(one): self._read(one.bound) for one in writable if one.kinds}
        # A NaN that is written over one from an earlier request leaves the same bytes. To see that, the
        # dispatch runs a second time, with plain numbers in their place.
        twice = any(_holds(kind, one.fields, before[id(one)]) for one in writable for kind in one.kinds)
        if twice:
            before |= {id(one): self._read(one.bound) for one in writable if not one.kinds}
        yield
        watched = [one for one in writable if id(one) in before]
        for one in watched:
            one.runs.append((before[id(one)], self._read(one.bound)))
        if twice:
            self._run_on_markers(turn, watched)
        for kind in tuple(self._not_yet_found):
            if fault := self._find(kind, turn, watched):
                faults.append(fault)
                self._not_yet_found.remove(kind)

    def _watch(self, turn: Turn, bound: Bound) -> _Watched:
        fields = float_fields(bound) if self._not_yet_found else []
        kinds = [kind for kind in self._not_yet_found if kind == "nan" or not self._allows_inf(turn, bound)]
        return _Watched(bound, fields, kinds if fields else [], [])

    def _run_on_markers(self, turn: Turn, watched: list[_Watched]) -> None:
        marked = [_with_markers(one.fields if one.kinds else [], one.runs[0][0]) for one in watched]
        for one, memory in zip(watched, marked, strict=True):
            bytes_of(one.bound.buffer).write(memory)
        self._stepper.run(turn)
        for one, memory in zip(watched, marked, strict=True):
            one.runs.append((memory, self._read(one.bound)))
            bytes_of(one.bound.buffer).write(one.runs[0][1])

    def _find(self, kind: str, turn: Turn, watched: list[_Watched]) -> Fault | None:
        for one in watched:
            if kind in one.kinds and (offset := _first_written(kind, one.fields, one.runs)) is not None:
                break
        else:
            return None
        place = _locate(_type_of(one.bound), one.bound.buffer.nbytes, offset)
        before = {other.bound.name: other.runs[0][0] for other in watched}
        sources = tuple(
            bound.name
            for bound in turn.buffers
            if (fields := float_fields(bound))
            and (bound.name in before or not bound.binding["writable"])
            and _holds(kind, fields, before[bound.name] if bound.name in before else self._read(bound))
        )
        where = turn.number, turn.dispatch.label, one.bound.name, *place
        return Fault(kind, *where, round=turn.round, inherited_from=sources)

    def _read(self, bound: Bound) -> Bytes:
        return self._stepper.read(bytes_of(bound.buffer))
