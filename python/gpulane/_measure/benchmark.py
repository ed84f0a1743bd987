"""Timing a graph or a kernel as a whole."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import Any

import gpulane

from .._compute import values
from .._errors import ArgumentError
from . import options, replay
from .results import Benchmark
from .sampling import take_samples, warm_up

# Of one sample. A timer or a dispatch costs the host far more to record than the GPU to run.
_MOST_DISPATCHES = 4096
_MOST_GIVEN_DISPATCHES = 1 << 16


def benchmark(
    target: gpulane.Graph | gpulane.Kernel,
    inputs: Mapping[Any, Any] | None = None,
    *,
    threads: Any = None,
    workgroups: Any = None,
    cache: str = "warm",
    rotate: str | Iterable[str] | None = None,
    rotate_bytes: int | None = None,
    barriers: str | None = None,
    only: int | str | Iterable[int | str] | None = None,
    traffic_bytes: float | None = None,
    flops: float | None = None,
    repeats: int | None = None,
    budget_s: float = 1.0,
    precision: float = 0.01,
    timeout_s: float | None = None,
) -> Benchmark:
    """Return the time of a graph, or of one dispatch of a kernel. It writes only to copies of your buffers.

    Args:
        inputs: A graph's inputs, or a kernel's arguments.
        threads, workgroups: A kernel's size, as for `Device.run`.
        cache: "warm" reuses the same memory. "cold" goes round copies of it that exceed any cache.
        rotate: What a cold run copies, by the names of bindings or inputs. By default it is every device
            buffer and input that is bound as storage.
        rotate_bytes: The least size of all those copies together. By default it is 256 MiB.
        barriers: "serial", "hazard", "markers" or "none". By default it is the graph's own mode.
        only: Time these dispatches alone: their indices in recorded order, or their labels.
        traffic_bytes: What one repeat reads and writes, to give `gb_per_s`.
        flops: Its arithmetic operations, to give `gflop_per_s`.
        repeats: How many run back to back in one sample. By default enough to fill about 5 ms.
        budget_s: The most time to sample for, after warming up.
        precision: Stop sooner, once the median is known to within this share of itself.
        timeout_s: The longest wait for any one submission.

    Raises:
        ArgumentError: An input or an option is wrong.
        UnsupportedError: The engine cannot replay the work with those `barriers`.
        OutOfMemoryError: The device has no room for the copies.
        WaitTimeoutError: A submission took longer than `timeout_s`.

    Example:
        ```python
        print(gpulane.benchmark(square, {"x": x, "y": y}, threads=len(y)).wall.median_s)
        ```
    """
    budget_s, precision = options.positive("budget_s", budget_s), options.positive("precision", precision)
    work = [
        None if amount is None else options.positive(name, amount, or_zero=True)
        for name, amount in (("traffic_bytes", traffic_bytes), ("flops", flops))
    ]
    rotated = replay.rotation(cache, rotate, rotate_bytes)
    if isinstance(target, gpulane.Kernel):
        rec = target.device.recorder()
        rec.dispatch(target, inputs, threads=threads, workgroups=workgroups)
        target, inputs = rec.build(max_in_flight=1), None
    elif not isinstance(target, gpulane.Graph):
        raise values.refuse("The target", target, "a Graph or a Kernel")
    elif threads is not None or workgroups is not None:
        raise ArgumentError("threads= and workgroups= are for a kernel. A graph has its own.")

    barriers, chosen = replay.mode(target, barriers), replay.choose(target, only)
    if repeats is not None:
        repeats = values.whole("repeats", repeats, 1, max(1, _MOST_GIVEN_DISPATCHES // len(chosen)))
    with replay.Replay(target, inputs, chosen, rotated, timeout_s) as timer:
        run = functools.partial(timer.run, barriers=barriers)
        most = repeats or max(1, _MOST_DISPATCHES // len(chosen))
        enough = warm_up(run, most_repeats=most, budget_s=budget_s)
        gpu, wall, reason = take_samples(run, repeats or enough, budget_s=budget_s, precision=precision)
        rates = [None if n is None or not (gpu and gpu.median_s) else n / gpu.median_s / 1e9 for n in work]
        return Benchmark(
            gpu=gpu,
            wall=wall,
            noise=(gpu or wall).noise,
            stop_reason=reason,
            repeats=repeats or enough,
            dispatch_count=len(chosen),
            barriers=barriers,
            barrier_count=timer.barrier_count(barriers),
            cache=cache,
            rotated_bytes=timer.core.rotated_bytes,
            rotated_copies=timer.core.rotated_copies,
            gb_per_s=rates[0],
            gflop_per_s=rates[1],
        )
