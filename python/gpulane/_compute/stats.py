"""What a device reports about itself."""

from dataclasses import dataclass

from .._display import fields_text


@dataclass(frozen=True)
class Counters:
    """Requests and single dispatches, and where their time went. Transfers add only to `wait_s`.

    `encode_s` is the host's work before a submission, `submit_s` is the driver's call, and `wait_s` is the
    time that threads and tasks waited. `gpu_s` is that of the `timed_submissions`, from timestamps. It is
    None on a device without them, and if there were submissions but none was timed.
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

    `total_bytes` is the sum of buffers, graphs, staging, and memory that is `retiring`: dropped, but not yet
    finished with by the GPU. `reserved_bytes` is what was taken from the driver to hold it, where known.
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
    """How this device's kernels were obtained. A miss is a compile from source.

    The `disk_` figures are of the whole folder. `disk_problem` says why it is not read or not written.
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
