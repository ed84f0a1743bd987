"""Recorded dispatches, replayed as one request."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from . import arrays, journal, values
from .pending import Pending, finished

if TYPE_CHECKING:
    from .._faults.report import CheckReport
    from .._measure.profile import Profile
    from .device import Device
    from .kernel import Kernel

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class ArraySpec:
    """The declared form of a graph's input, output or parameter.

    Attributes:
        shape: Its shape. A request may give an input that is shorter along the first axis.
        dtype: The NumPy type of its elements.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


class ScratchPool(_core.ScratchPool):
    """Scratch memory that several graphs share, from `Device.scratch_pool`.

    It is as large as the largest of its graphs needs. It keeps a second block for its background graphs, so
    that normal requests can overtake them.
    """

    @property
    def memory_bytes(self) -> int:
        """The device memory that it holds."""
        return self._bytes()

    def __repr__(self) -> str:
        return f"<gpulane.ScratchPool of {self.memory_bytes} bytes>"


class Graph:
    """A recorded list of dispatches, from `Recorder.build`. Any number of threads and tasks may share it."""

    def __init__(
        self,
        device: Device,
        recorder: _core.Recorder,
        barriers: str,
        max_in_flight: int,
        priority: str,
        pool: ScratchPool | None,
        kernels: tuple[Kernel, ...],
        entries: tuple[journal.Entry, ...],
    ) -> None:
        self._journal = entries
        self._kernels = kernels  # for autotune, which shows their resources
        self._device, self._barriers, self._max_in_flight = device, barriers, max_in_flight
        self._priority = priority
        mode, background = _core.Barriers[barriers], priority == "background"
        self._core = _core.Graph(device._core, recorder, mode, max_in_flight, background, pool)
        self._run = self._core.run  # looking up a native method takes 3% of a small request

    def run(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        timeout_s: float | None = None,
    ) -> Arrays:
        """Make one request, and return its outputs by name. They are the caller's own.

        Args:
            inputs: A host array or a Buffer for each input, a Buffer for each parameter, and a number for
                each scalar. An input may be shorter than its capacity along the first axis; the rest is
                zeros.
            out: Host arrays or Buffers to write some or all of the outputs into. Host arrays are not written
                after a timeout.
            timeout_s: The longest wait, for a turn and for the GPU together.

        Raises:
            ArgumentError: An input is wrong. Nothing has run.
            WaitTimeoutError: After `timeout_s`. Its `submitted` says whether the request runs all the same.

        Example:
            ```python
            y = graph.run({"x": x, "rate": 0.5}, timeout_s=1)["y"]
            ```
        """
        return self._run(self._device, inputs, out, timeout_s)

    def submit(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        timeout_s: float | None = None,
    ) -> Pending[Arrays]:
        """Start one request, and return a `Pending` that gives its outputs.

        The arguments are those of `run`. You may reuse the inputs at once, and host arrays in `out` are
        written only while you wait for the result. This call blocks only while the graph has `max_in_flight`
        unfinished requests.

        Raises:
            ArgumentError: An input is wrong. Nothing has run.
            WaitTimeoutError: The request did not get its turn within `timeout_s`.
        """
        return self._core.submit(self._device, inputs, out, timeout_s, True)  # type: ignore[return-value]

    async def run_async(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        out: Mapping[str, Any] | None = None,
        timeout_s: float | None = None,
    ) -> Arrays:
        """Make one request and return its outputs, as `run` does, without blocking the event loop.

        The inputs are read before the coroutine first yields. A request that is cancelled before its turn
        never runs.

        Raises:
            ArgumentError: An input is wrong. Nothing has run.
            WaitTimeoutError: `timeout_s` has passed. Its `submitted` says whether the request will still run.
        """
        result: Arrays = await finished(self._core.submit(self._device, inputs, out, timeout_s, False))
        return result

    def profile(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        budget_s: float = 0.5,
        timeout_s: float | None = None,
    ) -> Profile:
        """Return the GPU time of each dispatch and each label. It runs on copies, so no buffer changes.

        Args:
            budget_s: The most time to sample for, after warming up.
            timeout_s: The longest wait for any one submission.

        Raises:
            ArgumentError: An input or an option is wrong.
            WaitTimeoutError: A submission took longer than `timeout_s`.
        """
        from .._measure.profiling import profile

        return profile(
            self, inputs, device_name=self._device.adapter.name, budget_s=budget_s, timeout_s=timeout_s
        )

    def check(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        allow_inf: bool | Iterable[str] = False,
        timeout_s: float | None = None,
    ) -> CheckReport:
        """Run one request slowly, and return its accesses out of bounds, and its first NaN and infinity.

        It runs on copies, so no buffer changes. Only the vulkan engine checks bounds; the report says so.

        Args:
            inputs: As for `run`, with the same errors.
            allow_inf: Where infinities are meant: True, or labels of dispatches and names of bindings.
            timeout_s: The longest wait for any one dispatch.

        Raises:
            ArgumentError: An input or an option is wrong. Faults in kernels are reported, and not raised.
            WaitTimeoutError: A dispatch took longer than `timeout_s`.

        Example:
            ```python
            report = graph.check({"ids": ids}, allow_inf=["mask"])
            assert report.ok, str(report)
            ```
        """
        from .._faults.api import check

        return check(self._device, self._journal, self._accepted(inputs), allow_inf, timeout_s)

    def trace(
        self,
        inputs: Mapping[str, object] | None = None,
        *,
        until: int | str = -1,
        round: int | None = None,
        timeout_s: float | None = None,
    ) -> dict[Any, NDArray[Any]]:
        """Return the buffers of one dispatch just after it ran, scratch included, by the shader's names.

        It runs on copies, so no buffer changes.

        Args:
            inputs: As for `run`, with the same errors.
            until: The dispatch's place in recorded order, or its label if no other has that one.
            round: For a dispatch in a loop, the round, from 0. The default is the first.
            timeout_s: The longest wait for any one dispatch.

        Raises:
            ArgumentError: There is no such dispatch, or with these inputs its loop has no such round.

        Example:
            ```python
            fault = graph.check(inputs).faults[0]
            buffers = graph.trace(inputs, until=fault.dispatch, round=fault.round)
            ```
        """
        from .._faults.api import trace

        return trace(self._device, self._journal, self._accepted(inputs), until, round, timeout_s)

    def _accepted(self, inputs: object) -> dict[str, Any]:
        """Return the inputs, or raise what a request would."""
        given = {} if inputs is None else values.as_dict(inputs, "inputs")
        self._core.check_inputs(given)
        return given

    def _specs(self, kind: _core.PortKind) -> dict[str, ArraySpec]:
        return {name: ArraySpec(*spec) for name, spec in self._core.specs(kind).items()}

    @property
    def device(self) -> Device:
        """The device that it runs on."""
        return self._device

    @property
    def inputs(self) -> dict[str, ArraySpec]:
        """The shape and dtype of each input, by name."""
        return self._specs(_core.PortKind.input)

    @property
    def outputs(self) -> dict[str, ArraySpec]:
        """The shape and dtype of each output, by name."""
        return self._specs(_core.PortKind.output)

    @property
    def parameters(self) -> dict[str, ArraySpec]:
        """The shape and the dtype of the device buffer that a request gives for each parameter."""
        return self._specs(_core.PortKind.parameter)

    @property
    def scalars(self) -> dict[str, np.dtype[Any]]:
        """The dtype of each scalar, by name."""
        dtypes = {scalar: dtype for dtype, scalar in arrays.SCALAR_TYPES.items()}
        return {name: dtypes[scalar] for name, scalar in self._core.scalar_types().items()}

    @property
    def priority(self) -> str:
        """Either "normal" or "background"."""
        return self._priority

    @property
    def memory_bytes(self) -> int:
        """The device memory that it holds for all of its requests in flight, a pool's scratch included."""
        return self._core.memory_bytes

    @property
    def barriers(self) -> str:
        """How its barriers were placed: "hazard", "serial" or "markers"."""
        return self._barriers

    @property
    def max_in_flight(self) -> int:
        """How many requests the GPU may have at once."""
        return self._max_in_flight

    @property
    def barrier_count(self) -> int:
        """The number of barriers between its dispatches."""
        return self._core.barrier_count

    @property
    def dispatch_count(self) -> int:
        """The number of dispatches that were recorded. Copies and fills are not counted."""
        return self._core.dispatch_count

    @property
    def labels(self) -> tuple[str, ...]:
        """The label of each dispatch, in recorded order."""
        return tuple(self._core.labels())

    def __repr__(self) -> str:
        return f"<gpulane.Graph of {self.dispatch_count} dispatches and {self.barrier_count} barriers>"
