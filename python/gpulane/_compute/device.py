"""One open GPU."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from numpy.typing import DTypeLike

from .. import _cache, _core
from .._discovery.results import GpuInfo
from .._errors import ArgumentError, UnsupportedError
from . import adapters, arrays, selection, sharing, values
from .adapters import AdapterInfo, Limits
from .buffer import Buffer
from .graph import ScratchPool
from .kernel import Kernel
from .metal import MetalDevice, device_behind
from .pending import Pending, finished
from .recorder import Arguments, Extent, Recorder
from .stats import CacheStats, Counters, MemoryStats

_DEBUG_SWITCHES = ("staging", "noncoherent", "align256", "uncached", "unexecuted")
_ENGINES = ("auto", "vulkan", "dawn", "metal")
# So many submissions can be on the GPU at once, and each may count the same moment.
_MOST_OVERLAP = 16
_MOST_TAGS = 65_536
_LONGEST_SPIN_S = 0.05


class _TagScope:
    """A `with` block of one tag. The stack is in the context, so tasks may share a scope, or nest it."""

    __slots__ = ("_number", "_stack")

    def __init__(self, stack: contextvars.ContextVar[tuple[int, Any]], number: int) -> None:
        self._stack = stack
        self._number = number

    def __enter__(self) -> None:
        self._stack.set((self._number, self._stack.get()))

    def __exit__(self, *_: object) -> None:
        number, outer = self._stack.get()
        if number == self._number:  # a generator may be resumed in a context that never entered
            self._stack.set(outer)


class Device:
    """One open GPU, which threads and tasks may share.

    Results are always those of running the work in the order in which it was submitted.

    Args:
        gpu: A GpuInfo or its id. None is the best visible GPU.
        adapter: An AdapterInfo or its index, visible or not, in place of `gpu`.
        engine: "auto", "vulkan", "dawn" or "metal". One that is asked for by name never falls back.
            "auto" is the one that GPULANE_ENGINE names, if that is set.
        require: Features that the device must have.
        allow_software: Whether a software driver may stand in for a GPU. None allows it, with a warning,
            only on a machine where no GPU was discovered at all.
        cache_dir: Where compiled kernels are kept. None is GPULANE_CACHE_DIR, else the user's cache folder.
            False keeps them in memory only.
        spin_s: How long a wait may poll before it sleeps, which spends CPU to save a wake-up. 0 never polls.

    Raises:
        NoDeviceError: No adapter fits. The message says why, and what to do.
        UnsupportedError: The engine that you named cannot run here.
        ForkError: The parent process opened a device before it forked this one.
        ArgumentError: An argument is wrong.

    Example:
        ```python
        with gpulane.Device() as dev:
            print(dev.adapter.name, dev.engine)
        ```
    """

    def __init__(
        self,
        gpu: GpuInfo | str | None = None,
        *,
        adapter: AdapterInfo | int | None = None,
        engine: str = "auto",
        require: Iterable[str] = (),
        allow_software: bool | None = None,
        cache_dir: str | os.PathLike[str] | Literal[False] | None = None,
        spin_s: float = 0.00025,
    ) -> None:
        engine = _engine(engine)
        software = None if allow_software is None else values.flag("allow_software", allow_software)
        required, switches = _features(require), _debug_switches()
        spin_ns, cap = _spin_ns(spin_s), _cache.max_bytes()
        with values.Reading("cache_dir", cache_dir):
            self._cache_dir = _cache.folder(cache_dir)
            folder = os.fsencode(self._cache_dir or "")

        survey = adapters.survey()
        chosen = selection.choose(survey, gpu, adapter, engine, required, software)
        if chosen.kind == "software" and software is None and adapter is None:
            message = f"No GPU was found, so gpulane is using a software driver on the CPU: {chosen.name}."
            warnings.warn(message, stacklevel=2)

        self._tag = contextvars.ContextVar[tuple[int, Any]]("gpulane.tag", default=(0, None))
        self._tag_numbers: dict[str, int] = {}
        self._lock = threading.Lock()
        self._opened_s = time.monotonic()
        self._core = _core.Device(
            survey.handles[chosen.index], engine, folder, cap, spin_ns, self._tag.get, Pending, **switches
        )
        self._adapter = adapters.describe(self._core.adapter, chosen.index, chosen.gpu_id)
        gpus = [*survey.found.gpus, *(entry.gpu for entry in survey.found.excluded)]
        self._gpu = next((one for one in gpus if one.id == chosen.gpu_id), None)
        self._metal_device = device_behind(self._core.adapter)

    @property
    def engine(self) -> str:
        """The engine in use: "vulkan", "dawn" or "metal"."""
        return self._core.engine

    @property
    def adapter(self) -> AdapterInfo:
        """The adapter that was opened."""
        return self._adapter

    @property
    def gpu(self) -> GpuInfo | None:
        """The GPU behind the adapter, as it was when the device opened."""
        return self._gpu

    @property
    def metal_device(self) -> MetalDevice | None:
        """The Metal device behind it on macOS, on either engine. None if that is not certain."""
        return self._metal_device

    @property
    def features(self) -> frozenset[str]:
        """The optional features that kernels may use, such as "shader-f16"."""
        return self._adapter.features

    @property
    def limits(self) -> Limits:
        """The most that the device allows."""
        return self._adapter.limits

    @property
    def cache_dir(self) -> Path | None:
        """The folder of the disk cache, or None if nothing is saved."""
        return self._cache_dir

    @property
    def closed(self) -> bool:
        """Whether the device has been closed."""
        return self._core.closed

    def kernel(
        self,
        source: str | bytes | os.PathLike[str],
        *,
        entry: str | None = None,
        language: str = "wgsl",
        constants: Mapping[Any, float] | None = None,
        label: str | None = None,
        bounds_checks: bool = True,
        workgroup_size: int | Sequence[int] | None = None,
        workgroup_memory_bytes: int | None = None,
        include_dirs: Iterable[str | os.PathLike[str]] | None = None,
    ) -> Kernel:
        """Return a kernel for one entry point of a shader. It is compiled, unless the cache has it.

        Args:
            source: The shader's text, the bytes of SPIR-V, or the Path of a file that holds either.
            entry: May be left out where the module has one compute entry point.
            language: "wgsl"; "spirv" on the vulkan engine; or "msl" on the metal engine.
            constants: Override constants, by name or by id.
            label: Its name in errors and profiles. The default is the entry point's.
            bounds_checks: False is unsafe: an index out of range may then corrupt memory or end the process.
            workgroup_size: For MSL, which does not declare it.
            workgroup_memory_bytes: For MSL: the size of its threadgroup argument.
            include_dirs: Where WGSL's `#include "file.wgsl"` looks, after the including file's own folder.
                No file is read from outside these and the folder of `source`.

        Raises:
            CompileError: The shader is invalid, or exceeds the device's limits.
            UnsupportedError: The engine or the device lacks the language, or something that the shader uses.
            ArgumentError: An argument is wrong, such as a constant that the shader does not have.

        Example:
            ```python
            scale = dev.kernel(Path("scale.wgsl"), constants={"size": 128})
            ```
        """
        msl = workgroup_size, workgroup_memory_bytes
        return Kernel(self, source, entry, language, constants, label, bounds_checks, *msl, include_dirs)

    def upload(self, array: object, *, shareable: bool = False) -> Buffer:
        """Return a new buffer that holds a copy of a host array.

        `array` is a NumPy array, or host memory that has the buffer protocol or DLPack. With
        `shareable=True`, other processes can attach to the buffer: see `Buffer.share`.

        Raises:
            ArgumentError: `array` is not an array in host memory, or its dtype cannot go on a device.
            OutOfMemoryError: The device has no room for it.
            UnsupportedError: `shareable` is true, and this is not the Vulkan engine on Linux.
        """
        upload = self._core.upload
        if shareable is not False and values.flag("shareable", shareable):
            sharing.check_support(self._core)
            upload = self._core.upload_shareable
        source = arrays.as_array(array, "The array to upload", swap=False)
        arrays.item_type(source.dtype)
        self._core.check_buffer_size(source.nbytes)
        return Buffer(self, upload(arrays.contiguous(source)), source.shape, source.dtype)

    def attach(self, handle: sharing.BufferHandle, *, timeout_s: float | None = 30.0) -> Buffer:
        """Return a read-only buffer over the memory that `handle`, from `Buffer.share`, names.

        Raises:
            ArgumentError: If no process holds that memory any more, or it is another user's.
            UnsupportedError: On another GPU or driver, and on any engine but Vulkan on Linux.
            WaitTimeoutError: If no holder answers within `timeout_s`, as when all of them are stopped.
        """
        whole = sharing.attach(self._core, handle, timeout_s)
        return Buffer(self, whole, handle.shape, handle.dtype, handle._offset_bytes)

    def zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> Buffer:
        """Return a buffer of zeros.

        Raises:
            ArgumentError: The shape or the dtype is not valid.
            OutOfMemoryError: The device has no room for it.
        """
        lengths, item, size = arrays.layout(shape, dtype)
        return Buffer(self, self._core.zeros(size), lengths, item)

    def run(
        self,
        kernel: Kernel,
        arguments: Arguments | None = None,
        *,
        threads: Extent | None = None,
        workgroups: Extent | None = None,
    ) -> Pending[None]:
        """Submit one dispatch, and return a `Pending` for it.

        This call waits only if 256 earlier dispatches are unfinished.

        Args:
            arguments: By the shader's own names, or by (group, binding): a buffer for each array, and a
                buffer or a value for anything else. A struct takes a mapping, and a matrix its columns.
            threads: One to three counts, rounded up to whole workgroups; or a uint32 buffer that holds them.
            workgroups: Likewise, in place of `threads`.

        Raises:
            ArgumentError: An argument is missing or does not fit its binding, or a count is too large.

        Example:
            ```python
            dev.run(scale, {"x": x, "y": y, "factor": 2.0}, threads=len(y)).wait()
            ```
        """
        return self._core.run(self, kernel, arguments, threads, workgroups, None, True)  # type: ignore[return-value]

    async def run_async(
        self,
        kernel: Kernel,
        arguments: Arguments | None = None,
        *,
        threads: Extent | None = None,
        workgroups: Extent | None = None,
        timeout_s: float | None = None,
    ) -> None:
        """Run one dispatch, as `run` does, and return when it has finished. It never blocks the event loop.

        Raises:
            ArgumentError: As for `run`.
            WaitTimeoutError: `timeout_s` has passed. Its `submitted` says whether the dispatch will still
                run.
        """
        await finished(self._core.run(self, kernel, arguments, threads, workgroups, timeout_s, False))

    def recorder(self) -> Recorder:
        """Return an empty `Recorder`, with which to build a graph."""
        return Recorder(self)

    def scratch_pool(self) -> ScratchPool:
        """Return an empty pool, for `Recorder.build(pool=)`. Its graphs share their scratch memory."""
        return ScratchPool(self._core)

    def synchronize(self, *, timeout_s: float | None = None) -> None:
        """Wait for all the work submitted so far.

        Raises:
            WaitTimeoutError: The work has not finished within `timeout_s`. It goes on running.
        """
        self._core.synchronize(self, timeout_s)

    def tag(self, name: str) -> contextlib.AbstractContextManager[None]:
        """Return a context manager that counts GPU time under `name`.

        It applies to what the current thread or task submits. If tags are nested, the innermost gets the
        time.

        Raises:
            ArgumentError: The name is not a string of at most 1,024 characters, or there are too many tags.

        Example:
            ```python
            with dev.tag("prefill"):
                graph.run(inputs)
            print(dev.gpu_time_s("prefill"))
            ```
        """
        self._core.start_tagging()
        number = self._tag_numbers.get(name) if type(name) is str else None
        return _TagScope(self._tag, number or self._number_tag(values.text("The tag", name)))

    def _number_tag(self, name: str) -> int:
        with self._lock:
            if name not in self._tag_numbers and len(self._tag_numbers) == _MOST_TAGS:
                raise ArgumentError(
                    f"The tag {values.describe(name)} is past the limit of {_MOST_TAGS} tags."
                )
            return self._tag_numbers.setdefault(name, len(self._tag_numbers) + 1)

    def gpu_time_s(self, tag: str | None = None) -> float | None:
        """Return the GPU time of all finished work with that tag, or of all work. Unknown is None.

        Raises:
            ArgumentError: `tag` is neither a string nor None.
        """
        if tag is None:
            total = self._lifetime_counters()
            return total.gpu_s if total.timed_submissions == total.submissions else None
        return self.gpu_times_s().get(values.text("The tag", tag), 0.0 if self._timed else None)

    def gpu_times_s(self) -> dict[str, float | None]:
        """Return `gpu_time_s` of every tag that has been used."""
        times, timed = dict(enumerate(self._core.accounts(False)[2])), self._timed
        with self._lock:
            return {name: times.get(n, 0.0) if timed else None for name, n in self._tag_numbers.items()}

    def counters(self, *, reset: bool = False) -> Counters:
        """Return the counts and times since the last reset. A reset leaves `gpu_time_s` as it is.

        Raises:
            ArgumentError: `reset` is not a bool.
        """
        return self._counters(self._core.accounts(values.flag("reset", reset))[0])

    def _lifetime_counters(self) -> Counters:
        return self._counters(self._core.accounts(False)[1])

    def _counters(self, row: tuple[int, int, float, float, float, float, int]) -> Counters:
        known = self._timed and (row[6] > 0 or row[0] == 0)
        return Counters(*row[:5], row[5] if known else None, row[6])

    @property
    def _timed(self) -> bool:
        """Whether it has timestamps, and those read so far are possible. Some Macs give only zeros."""
        _, lifetime, by_tag = self._core.accounts(False)
        most_s = _MOST_OVERLAP * (time.monotonic() - self._opened_s)
        return "timestamp-query" in self.features and (not by_tag or 0 < lifetime[5] <= most_s)

    def memory_stats(self) -> MemoryStats:
        """Return how much device memory gpulane holds, and what it is used for."""
        return MemoryStats(*self._core.memory_stats())

    def cache_stats(self) -> CacheStats:
        """Return the hits and misses of the kernel cache, and the size of its folder."""
        return CacheStats(*self._core.cache_stats())

    def close(self) -> None:
        """Free everything on the device. Any later use raises ClosedError, and so do waits in progress.

        Work in flight is not waited for beyond a moment: its memory is freed when the GPU is done.
        """
        self._core.close()

    def __enter__(self) -> Self:
        self._core.check()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = ", closed" if self.closed else ""
        return f"<gpulane.Device {self._adapter.name!r}, {self.engine} engine{state}>"


def _spin_ns(spin_s: object) -> int:
    with values.Reading("spin_s", spin_s):
        if (
            isinstance(spin_s, int | float)
            and not isinstance(spin_s, bool)
            and 0 <= spin_s <= _LONGEST_SPIN_S
        ):
            return round(spin_s * 1e9)
    raise values.refuse("spin_s", spin_s, f"a number of seconds from 0 to {_LONGEST_SPIN_S}")


def _engine(given: object) -> str:
    name, remedy = values.choice("engine", given, _ENGINES), 'Use engine="auto".'
    if name == "auto" and (setting := os.environ.get("GPULANE_ENGINE", "").strip()):
        name, remedy = values.choice("GPULANE_ENGINE", setting.lower(), _ENGINES), "Unset GPULANE_ENGINE."
    if name == "metal" and not _core.has_metal():
        raise UnsupportedError(f"The metal engine exists only on macOS. {remedy}")
    return name


def _features(require: object) -> frozenset[str]:
    with values.Reading("require", require):
        names = [require] if isinstance(require, str) or not isinstance(require, Iterable) else list(require)
        if all(isinstance(name, str) for name in names):
            return frozenset(map(str, names))
    raise values.refuse("require", require, "the names of features")


def _debug_switches() -> dict[str, bool]:
    given = os.environ.get("GPULANE_DEBUG", "").replace(",", " ").split()
    names = [values.choice("A switch in GPULANE_DEBUG", name, _DEBUG_SWITCHES) for name in given]
    return dict.fromkeys(names, True)
