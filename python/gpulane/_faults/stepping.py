"""Running a graph's request one dispatch at a time, in recorded order, with `Device.run`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._compute import journal, values
from .._compute.buffer import Buffer, Shaped
from .._compute.shader_memory import Reflected
from .memory import Memory, bytes_of, flatten

if TYPE_CHECKING:
    from .._compute.device import Device
    from .._compute.kernel import Kernel

Name = str | tuple[int, int]


@dataclass(frozen=True)
class Bound:
    """A buffer of one dispatch. `declared` is the dtype of the whole buffer that it is a view of."""

    name: Name
    binding: Reflected
    buffer: Buffer
    declared: np.dtype[Any] | None


@dataclass(frozen=True)
class Turn:
    """A dispatch whose time has come, with the request's own buffers and numbers."""

    number: int
    round: int | None
    dispatch: journal.Dispatch
    buffers: list[Bound]


def name_of(binding: Reflected) -> Name:
    return binding["name"] or (binding["group"], binding["binding"])


def argument_name(kernel: Kernel, key: Name) -> Name:
    """Return the shader's name for an argument. Of a binding's aliases, it is the one that was used."""
    return key if isinstance(key, str) else name_of(kernel._argument_keys[key])


def recompile(kernel: Kernel, code: bytes, *, reports_bounds: bool) -> _core.Kernel:
    """Return a WGSL or SPIR-V kernel again, with indices that stay inside their bindings."""
    constants = kernel._core_constants
    request = _core.Language[kernel.language], code, kernel.entry, constants, kernel.label
    return _core.Kernel(kernel.device._core, *request, True, (0, 0, 0), 0, reports_bounds)


class Stepper:
    """Does a request's copies, fills and loops, and hands each dispatch to the caller to run."""

    def __init__(
        self,
        device: Device,
        entries: Sequence[journal.Entry],
        inputs: Mapping[str, Any],
        timeout_s: float | None,
    ) -> None:
        self.device = device
        self._entries, self._inputs = entries, inputs
        self._timeout_s = None if timeout_s is None else values.seconds(timeout_s)
        self._memory = Memory(device, entries, inputs)
        dispatches = (entry for entry in flatten(entries) if isinstance(entry, journal.Dispatch))
        self._numbers = dict(zip(map(id, dispatches), itertools.count()))
        self._safe_kernels: dict[Kernel, _core.Kernel] = {}

    def turns(self) -> Iterator[Turn]:
        """Yield each dispatch, which must have run before the next is asked for."""
        for number, entry in enumerate(self._entries):
            yield from self._turns_of(entry, None)
            self._memory.free_after(number)

    def _turns_of(self, entry: journal.Entry, round: int | None) -> Iterator[Turn]:
        memory = self._memory
        match entry:
            case journal.Dispatch():
                yield self._turn(entry, round)
            case journal.Copy(source, target):
                bytes_of(memory.buffer(target)).write(bytes_of(memory.buffer(source)))
            case journal.Fill(target, item):
                self.device._core.fill(memory.buffer(target), item)
            case journal.Declare(_core.PortKind.scratch, _, scratch):  # in a loop, once for each round
                memory.clear(scratch)
            case journal.Repeat(count, flag, body):
                for inner_round in range(self._resolve(count)):
                    if flag is not None and not self.read(memory.buffer(flag)).any():
                        break
                    for inner in body:
                        yield from self._turns_of(inner, inner_round)

    def _turn(self, recorded: journal.Dispatch, round: int | None) -> Turn:
        arguments = self._resolve(recorded.arguments)
        buffers = []
        for key, value in recorded.arguments.items():
            if isinstance(value, Shaped):
                binding = recorded.kernel._argument_keys[key]
                name = argument_name(recorded.kernel, key)
                buffers.append(Bound(name, binding, arguments[key], self._memory.declared_dtype(value)))
        buffers.sort(key=lambda one: (one.binding["group"], one.binding["binding"]))
        threads, workgroups = self._resolve(recorded.threads), self._resolve(recorded.workgroups)
        dispatch = recorded._replace(arguments=arguments, threads=threads, workgroups=workgroups)
        return Turn(self._numbers[id(recorded)], round, dispatch, buffers)

    def _resolve(self, value: Any) -> Any:
        """Return a recorded value with the request's buffers and scalars in it."""
        if isinstance(value, Shaped):
            return self._memory.buffer(value)
        if isinstance(value, _core.Scalar):
            scalar: Any = value
            return scalar.dtype.type(values.plain(self._inputs[scalar.name], scalar.name, False)).item()
        if isinstance(value, dict):
            return {key: self._resolve(field) for key, field in value.items()}
        if isinstance(value, tuple):
            return value._make(map(self._resolve, value))  # type: ignore[attr-defined]
        return [self._resolve(item) for item in value] if isinstance(value, list) else value

    def run(self, turn: Turn, kernel: _core.Kernel | None = None, more: Mapping[Any, Buffer] = {}) -> None:
        """Run the dispatch and wait for it: with another kernel and more arguments, if they are given."""
        recorded, arguments, threads, workgroups, _ = turn.dispatch
        chosen: Any = kernel or self._safe(recorded)
        with values.without_warnings():  # they were given when the graph was recorded
            pending = self.device.run(chosen, {**arguments, **more}, threads=threads, workgroups=workgroups)
        pending.wait(timeout_s=self._timeout_s)

    def _safe(self, kernel: Kernel) -> _core.Kernel:
        """A kernel that is suspected of a wrong index must not run without its bounds checks."""
        if kernel._bounds_checks or kernel.language == "msl":
            return kernel
        if kernel not in self._safe_kernels:
            self._safe_kernels[kernel] = recompile(kernel, kernel._code, reports_bounds=False)
        return self._safe_kernels[kernel]

    def read(self, buffer: Buffer) -> NDArray[Any]:
        return buffer.read(timeout_s=self._timeout_s)
