"""What a device reports about itself."""

from dataclasses import dataclass

from .._display import fields_text


@dataclass(frozen=True)
class Counters:
    """A device's requests and single dispatches, and where their time went. Transfers add only to `wait_s`.

    Attributes:
        submissions: The number of submissions.
        dispatches: The number of dispatches in them.
        encode_s: The host's time spent preparing submissions.
        submit_s: The time spent in the driver's calls to submit them.
        wait_s: The time that threads and tasks spent waiting.
        gpu_s: The GPU time of the timed submissions. It is None on a device without timestamps, and if there
            were submissions but none was timed.
        timed_submissions: How many submissions were timed.
    """

    submissions: int
    dispatches: int
    encode_s: float
    submit_s: float
    wait_s: float
    gpu_s: float | None
    timed_submissions: int

    __str__ = fields_text


@dataclass(frozen=True)
class MemoryStats:
    """The device memory that gpulane holds.

    Attributes:
        buffer_count: The number of live buffers.
        buffer_bytes: The memory of those buffers.
        graph_bytes: The memory that graphs hold for their requests.
        staging_bytes: The memory through which uploads and downloads are copied.
        retiring_bytes: Memory that was dropped, but that the GPU may still be using.
        total_bytes: The sum of those four sizes.
        peak_bytes: The largest that `total_bytes` has been.
        reserved_bytes: The memory taken from the driver to hold all this, or None if that is unknown.
    """

    buffer_count: int
    buffer_bytes: int
    graph_bytes: int
    staging_bytes: int
    retiring_bytes: int
    total_bytes: int
    peak_bytes: int
    reserved_bytes: int | None

    __str__ = fields_text


@dataclass(frozen=True)
class CacheStats:
    """How a device's kernels were obtained.

    Attributes:
        memory_hits: How many were already in this device's memory cache.
        disk_hits: How many were loaded from the disk cache.
        misses: How many were compiled from source.
        pipelines: How many compiled kernels the device holds now.
        compile_s: The total time spent compiling.
        disk_entries: The number of entries in the whole cache folder.
        disk_bytes: The size of those entries.
        disk_problem: Why the folder is not read or not written, or None.
    """

    memory_hits: int
    disk_hits: int
    misses: int
    pipelines: int
    compile_s: float
    disk_entries: int
    disk_bytes: int
    disk_problem: str | None

    __str__ = fields_text
