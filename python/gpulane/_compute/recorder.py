"""Building graphs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from .. import _core
from . import arrays, casting, journal, values
from .buffer import Buffer, GraphBuffer, Shaped
from .graph import Graph, ScratchPool

if TYPE_CHECKING:
    from .device import Device
    from .kernel import Kernel

_MOST_IN_FLIGHT = 1024
_MOST_ROUNDS = 2**20


class GraphScalar(_core.Scalar):
    """A number that each request gives. It stands wherever a dispatch takes a number."""

    def __init__(self, recorder: _core.Recorder, name: str, dtype: arrays.DType, most: int | None) -> None:
        self._name, self._dtype = name, dtype
        super().__init__(recorder, name, arrays.SCALAR_TYPES[dtype], most)

    @property
    def name(self) -> str:
        """Its key among a request's inputs."""
        return self._name

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy type of the number."""
        return self._dtype

    def __repr__(self) -> str:
        return f"<gpulane.GraphScalar {self._name!r} {self._dtype}>"


Arguments: TypeAlias = Mapping[Any, object]
Count: TypeAlias = SupportsIndex | GraphScalar
Extent: TypeAlias = Count | Sequence[Count] | Buffer | GraphBuffer


class Recorder:
    """Collects the steps of a `Graph`. Each step is checked when it is recorded, and runs only in a request.

    Example:
        ```python
        rec = dev.recorder()
        x, y = rec.input("x", 64, np.float32), rec.output("y", 64, np.float32)
        rec.dispatch(square, {"x": x, "y": y}, threads=64)
        graph = rec.build()
        ```
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._core = _core.Recorder(device._core)
        self._kernels: dict[Kernel, None] = {}
        self._journal: list[journal.Entry] = []
        self._entries = self._journal  # where the next one goes: there, or in the body of the open loop
        self._lock = threading.RLock()  # keeps the journal in the core's order

    @property
    def device(self) -> Device:
        """The device that the graph will run on."""
        return self._device

    def input(self, name: str, shape: int | Sequence[int], dtype: DTypeLike) -> GraphBuffer:
        """Declare and return an array that each request copies in. A request may give fewer rows.

        Raises:
            ArgumentError: The name is taken, or the shape or the dtype is not valid.
        """
        return self._port(_core.PortKind.input, values.text("name", name), shape, dtype)

    def parameter(self, name: str, shape: int | Sequence[int], dtype: DTypeLike) -> GraphBuffer:
        """Declare and return a device buffer that each request names among its inputs.

        Kernels use that buffer in place, without a copy.

        Raises:
            ArgumentError: The name is taken, or the shape or the dtype is not valid.

        Example:
            ```python
            cache = rec.parameter("cache", (2048, 64), np.float16)
            ...
            graph.run({"cache": conversation.cache})
            ```
        """
        return self._port(_core.PortKind.parameter, values.text("name", name), shape, dtype)

    def output(
        self,
        name: str,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        *,
        zero: bool = True,
        length: GraphScalar | None = None,
    ) -> GraphBuffer:
        """Declare and return an array that each request gives back to its caller.

        Args:
            zero: With False it is not cleared first, so what no kernel writes may be from an earlier request.
            length: An integer scalar. A request then downloads and returns only that many rows.

        Raises:
            ArgumentError: The name is taken, or the shape, the dtype or `length` is not valid.
        """
        if length is not None and not values.is_a(length, GraphScalar):
            raise values.refuse("length", length, "a result of Recorder.scalar(), or None")
        return self._port(_core.PortKind.output, values.text("name", name), shape, dtype, zero, length)

    def scratch(self, shape: int | Sequence[int], dtype: DTypeLike, *, zero: bool = True) -> GraphBuffer:
        """Declare and return a temporary array, which takes up memory only while steps still use it.

        It starts as zeros in each request, or in each round if you declare it inside `repeat`. With
        `zero=False`, it starts with whatever other scratch left there.

        Raises:
            ArgumentError: The shape or the dtype is not valid.
        """
        return self._port(_core.PortKind.scratch, "", shape, dtype, zero)

    def scalar(self, name: str, dtype: DTypeLike, *, max: int | None = None) -> GraphScalar:
        """Declare and return a number that each request gives among its inputs.

        With `max`, a request is refused unless it gives an integer from 0 to `max`.

        Raises:
            ArgumentError: The name is taken, or the dtype is not an integer or floating-point type.
        """
        checked = arrays.as_dtype(dtype)
        if checked not in arrays.SCALAR_TYPES:
            raise values.refuse("dtype", checked, "an integer or floating-point type")
        most = None if max is None else values.whole("max", max, 0, 2**64 - 1)
        return GraphScalar(self._core, values.text("name", name), checked, most)

    def dispatch(
        self,
        kernel: Kernel,
        arguments: Arguments | None = None,
        *,
        threads: Extent | None = None,
        workgroups: Extent | None = None,
        label: str | None = None,
    ) -> None:
        """Record a dispatch, with the arguments of `Device.run`.

        Plain numbers are fixed now, and scalars get their values from each request. `label` names the
        dispatch in errors and profiles.

        Raises:
            ArgumentError: An argument is missing or does not fit its binding, or a count is too large.
        """
        checked = None if label is None else values.text("label", label)
        if type(arguments) is not dict:
            arguments = {} if arguments is None else values.as_dict(arguments, "arguments")
        with self._lock:
            self._core.dispatch(kernel, arguments, threads, workgroups, checked)
            self._entries.append(journal.dispatch(kernel, arguments, threads, workgroups, checked))
            self._kernels[kernel] = None

    def copy(self, source: Buffer | GraphBuffer, target: Buffer | GraphBuffer) -> None:
        """Record a copy between two buffers of the same size in bytes. They may be disjoint views of one.

        Raises:
            ArgumentError: The sizes differ, the two overlap, or `target` is read-only.
        """
        with self._lock:
            self._core.copy(_buffer("source", source), _buffer("target", target))
            self._entries.append(journal.Copy(source, target))

    def fill(self, target: Buffer | GraphBuffer, value: object) -> None:
        """Record setting every element of `target` to `value`, which its dtype must be able to hold.

        Raises:
            ArgumentError: The dtype cannot hold the value, or `target` is read-only.
        """
        checked = _buffer("target", target)
        item = casting.item_bytes(value, checked.dtype)
        with self._lock:
            self._core.fill(checked, item)
            self._entries.append(journal.Fill(checked, item))

    @contextlib.contextmanager
    def repeat(
        self, count: int | GraphScalar, *, while_: Buffer | GraphBuffer | None = None, max: int | None = None
    ) -> Iterator[None]:
        """Return a context manager whose recorded steps run up to `count` times in each request.

        Args:
            count: At most 1,048,576. It may be a uint32 or int32 scalar.
            while_: One uint32 on the device. It is read before each round, and 0 ends the loop.
            max: The most that a scalar `count` may be, unless the scalar was declared with one.

        Raises:
            ArgumentError: The loop is inside another, the count is too large or has no `max`, or `while_` is
                not one uint32.

        Example:
            ```python
            with rec.repeat(32, while_=running):
                rec.dispatch(step, {"state": state, "running": running}, threads=1)
            ```
        """
        most = None if max is None else values.whole("max", max, 0, _MOST_ROUNDS)
        scalar = count if values.is_a(count, GraphScalar) else None
        if scalar is None:
            most = values.whole("count", count, 0, _MOST_ROUNDS if most is None else most)
        with self._lock:
            self._core.begin_loop(most, scalar, None if while_ is None else _buffer("while_", while_))
            self._entries = []
            self._journal.append(journal.Repeat(scalar or most, while_, self._entries))
        try:
            yield
        finally:
            with self._lock:
                self._entries = self._journal
                self._core.end_loop()

    def barrier(self) -> None:
        """With `build(barriers="markers")`, make later steps wait here for all earlier ones."""
        self._core.add_marker()

    def build(
        self,
        *,
        barriers: str = "hazard",
        max_in_flight: int = 2,
        priority: str = "normal",
        pool: ScratchPool | None = None,
    ) -> Graph:
        """Return the graph of all that has been recorded, ready for its first request.

        Args:
            barriers: "hazard" has the fewest that give the result of the recorded order. "serial" has one
                between each two dispatches. "markers" has those of `barrier()`, and trusts them.
            max_in_flight: How many requests the GPU may have at once. Each has its own inputs and outputs,
                which are allocated now.
            priority: A "background" graph goes to the GPU in short slices. Later work passes it, unless one
                of the two writes a device buffer that the other uses.
            pool: From `Device.scratch_pool`. The graphs of one pool share their scratch memory.

        Raises:
            ArgumentError: An option is wrong, or the pool belongs to another device.
            OutOfMemoryError: The device has no room for the graph's inputs, outputs and scratch.
        """
        barriers = values.choice("barriers", barriers, ("hazard", "serial", "markers"))
        slots = values.whole("max_in_flight", max_in_flight, 1, _MOST_IN_FLIGHT)
        priority = values.choice("priority", priority, ("normal", "background"))
        if pool is not None and not values.is_a(pool, ScratchPool):
            raise values.refuse("pool", pool, "a result of Device.scratch_pool(), or None")
        with self._lock:
            recorded = tuple(self._kernels), tuple(self._journal)
            return Graph(self._device, self._core, barriers, slots, priority, pool, *recorded)

    def _limit_sum(self, scalars: Sequence[GraphScalar], most: int, reason: str) -> None:
        """Refuse a request in which one of these is negative, or they add up to more than `most`."""
        self._core.add_limit(list(scalars), most, reason)

    def _port(
        self,
        kind: _core.PortKind,
        name: str,
        shape: object,
        dtype: object,
        zero: object = False,
        length: GraphScalar | None = None,
    ) -> GraphBuffer:
        lengths, item, size = arrays.layout(shape, dtype)
        with self._lock:
            port = self._core.add_port(kind, name, lengths, item, size, values.flag("zero", zero), length)
            buffer = GraphBuffer(self._device, port, lengths, item)
            self._entries.append(journal.Declare(kind, name, buffer))
        return buffer


def _buffer(name: str, given: object) -> Shaped:
    if not values.is_a(given, Shaped):
        raise values.refuse(name, given, "a device buffer, or one that this recorder declared")
    return given
