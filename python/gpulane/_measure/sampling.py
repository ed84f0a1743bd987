"""Warming up, sizing a sample, and taking samples, for anything that can be run and timed."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from .statistics import Times, stop_reason, summarize

# Long enough that a submission's own cost is about 1% of it, and far below any watchdog.
_SAMPLE_S = 0.005
_WARMUP_SHARE = 0.1
_MOST_WARMUP_S = 0.5


@dataclass(frozen=True)
class Run:
    """One submission. `intervals` has each GPU timer's start and duration; it is None without timestamps."""

    submit_s: float
    wall_s: float
    intervals: list[tuple[float, float]] | None

    @property
    def gpu_s(self) -> float | None:
        return None if self.intervals is None else sum(duration for _, duration in self.intervals)

    @property
    def has_impossible_times(self) -> bool:
        """Whether the GPU's clock stood still, or counted far more time than passed."""
        return self.gpu_s is not None and not 0 < self.gpu_s <= 2 * self.wall_s + 0.001


# Runs a number of repeats in one submission.
Runner = Callable[[int], Run]
Clock = Callable[[], float]


def warm_up(run: Runner, *, most_repeats: int, budget_s: float, clock: Clock = time.perf_counter) -> int:
    """Run until the device is up to speed, and return how many repeats make one sample."""
    run(1)  # some drivers compile at the first dispatch, so this one says nothing
    sample_s = min(_SAMPLE_S, budget_s / 25)
    start, repeats, fastest_s, runs = clock(), 1, math.inf, 0
    while True:
        # The fastest so far, since an interruption can only make a run look slower.
        fastest_s = max(1e-9, min(fastest_s, run(repeats).wall_s / repeats))
        wanted = min(most_repeats, math.ceil(sample_s / fastest_s))
        elapsed_s, runs = clock() - start, runs + 1
        warm = runs >= 3 and elapsed_s >= min(_WARMUP_SHARE * budget_s, _MOST_WARMUP_S)
        if (warm and wanted <= 1.25 * repeats) or elapsed_s >= budget_s / 2:
            return wanted
        repeats = wanted


def take_samples(
    run: Runner, repeats: int, *, budget_s: float, precision: float, clock: Clock = time.perf_counter
) -> tuple[Times | None, Times, str]:
    """The GPU and wall times of one repeat, and why sampling stopped."""
    gpu: list[float] = []
    wall: list[float] = []
    start, reason = clock(), None
    while reason is None:
        one = run(repeats)
        wall.append(one.wall_s / repeats)
        if (gpu_s := one.gpu_s) is not None and len(gpu) + 1 == len(wall):
            gpu.append(gpu_s / repeats)
        else:
            gpu.clear()  # one sample without a GPU time puts them all on the host's clock
        reason = stop_reason(gpu or wall, elapsed_s=clock() - start, budget_s=budget_s, precision=precision)
    return summarize(gpu) if gpu else None, summarize(wall), reason
