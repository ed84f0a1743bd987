"""The buffers of a request that is run step by step. None of the caller's is written."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._compute import arrays, journal
from .._compute.buffer import Buffer, Shaped

if TYPE_CHECKING:
    from .._compute.device import Device

_ALIGNMENT_BYTES = 256  # a view that can be bound can still be, if it moves by a multiple of this


@dataclass
class _Span:
    """The bytes of one buffer that the graph uses."""

    start: int
    end: int
    written: bool = False
    last_entry: int = 0


def _uses(entry: journal.Entry) -> Iterator[tuple[object, bool]]:
    """Yield each value that may be a buffer, and whether the entry writes it."""
    match entry:
        case journal.Dispatch(kernel, arguments, threads, workgroups):
            for key, value in arguments.items():
                yield value, kernel._argument_keys[key]["writable"]
            yield from ((threads, False), (workgroups, False))
        case journal.Copy(source, target):
            yield from ((source, False), (target, True))
        case journal.Fill(target):
            yield target, True
        case journal.Repeat(_, flag, body):
            yield flag, False
            for inner in body:
                yield from _uses(inner)


def flatten(entries: Sequence[journal.Entry]) -> Iterator[journal.Entry]:
    """Yield every entry, with a loop's body after the loop."""
    for entry in entries:
        yield entry
        if isinstance(entry, journal.Repeat):
            yield from flatten(entry.body)


class Memory:
    """Finds a buffer for each one that was recorded.

    A device buffer that nothing writes stands for itself. One that is written is copied at the start, as
    inputs are. Outputs and scratch are made at their first use. Each is freed after its last.
    """

    def __init__(
        self,
        device: Device,
        entries: Sequence[journal.Entry],
        inputs: Mapping[str, Any],
    ) -> None:
        self._device = device
        self._parameters: dict[Shaped, Buffer] = {}
        self._own: dict[Shaped, Buffer] = {}
        self._spans: dict[Shaped, _Span] = {}
        for entry in flatten(entries):
            match entry:
                case journal.Declare(_core.PortKind.parameter, name, buffer):
                    self._parameters[buffer] = inputs[name]
                case journal.Declare(_core.PortKind.input, name, buffer):
                    self._own[buffer] = self._snapshot(inputs[name], name, buffer)
                    self._spans[buffer] = _Span(0, buffer.nbytes)
        for number, entry in enumerate(entries):
            for value, written in _uses(entry):
                if isinstance(value, Shaped):
                    self._note_use(value, written, number)
        self._freed_after: dict[int, list[Shaped]] = {}
        for base, span in self._spans.items():
            self._freed_after.setdefault(span.last_entry, []).append(base)
            if isinstance(base, Buffer) and span.written:
                self._own[base] = device.zeros(span.end - span.start, np.uint8)
                self._own[base].write(bytes_of(base)[span.start : span.end])

    def _snapshot(self, given: object, name: str, declared: Shaped) -> Buffer:
        """Return an input on the device, at its full capacity."""
        if not isinstance(given, Buffer):
            given = arrays.as_input(given, name, declared.shape, declared.dtype)
        own = self._device.zeros(declared.shape, declared.dtype)
        (own[: len(given)] if own.ndim else own).write(given)
        return own

    def _place(self, view: Shaped) -> tuple[Shaped, int]:
        """Return the whole buffer that `view` is part of in this request, and its offset there."""
        base = view if view._base is None else view._base
        if (given := self._parameters.get(base)) is None:
            return base, view._offset
        base, offset = self._place(given)
        return base, offset + view._offset

    def _note_use(self, view: Shaped, written: bool, entry: int) -> None:
        base, offset = self._place(view)
        start, end = offset - offset % _ALIGNMENT_BYTES, offset + view.nbytes
        span = self._spans.setdefault(base, _Span(start, end))
        span.start, span.end = min(span.start, start), max(span.end, end)
        span.written |= written
        span.last_entry = entry

    def buffer(self, view: Shaped) -> Buffer:
        """Return the buffer that stands for a recorded one, with its shape and dtype."""
        base, offset = self._place(view)
        span = self._spans[base]
        if isinstance(base, Buffer) and not span.written:
            return base._view(view.shape, view.dtype, offset)
        if base not in self._own:
            self._own[base] = self._device.zeros(span.end - span.start, np.uint8)
        return self._own[base]._view(view.shape, view.dtype, offset - span.start)

    def declared_dtype(self, view: Shaped) -> np.dtype[Any] | None:
        """Return the dtype that the whole buffer was made with, if `view` starts at one of its items."""
        base, offset = self._place(view)
        return None if offset % base.dtype.itemsize else base.dtype

    def clear(self, scratch: Shaped) -> None:
        """Have it start as zeros again at its next use."""
        self._own.pop(scratch, None)

    def free_after(self, entry: int) -> None:
        for base in self._freed_after.get(entry, ()):
            self._own.pop(base, None)


def bytes_of(buffer: Buffer) -> Buffer:
    return buffer._view((buffer.nbytes,), np.dtype(np.uint8))
