"""Twice the requests that the device can serve, with timeouts shedding the rest: by tasks, then by threads.

Arrivals are random, and do not wait for earlier answers. A request's timeout runs from its arrival. It counts
as served only if its call returned the answer: one that ran but timed out has wasted the device's time.
"""

import argparse
import asyncio
import collections
import contextlib
import itertools
import random
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import psutil

import _setup
import gpulane
from _harness import Report
from _load import Load, workgroups_for
from gpulane.cli._output import format_seconds

# The first period is the warm-up, in which allocators and pools reach their working size.
PERIODS = 10
HEADERS = {
    "arrived": "arrived",
    "served": "served",
    "shed": "shed before running",
    "wasted": "ran, but timed out",
    "most_overdue_s": "latest return after a timeout",
    "resident_mib": "resident MiB",
    "device_kib": "device KiB",
    "threads": "threads",
}


class Trial:
    """One spell of overload: its arrivals, what became of them, and the memory after each period."""

    def __init__(self, load: Load, rate: float, timeout_s: float, seconds: float) -> None:
        self.load, self.rate, self.timeout_s, self.seconds = load, rate, timeout_s, seconds
        self.rows: dict[str, dict[str, float]] = {}
        self.failure: Exception | None = None
        self._counts, self._lock = collections.Counter(), threading.Lock()

    def arrivals(self) -> Iterator[tuple[int, float]]:
        """Yield each request's number, and the time on perf_counter at which it arrives."""
        gaps, numbers = random.Random(0), itertools.count()
        start = arrival = time.perf_counter()
        for period in range(1, PERIODS + 1):
            end_s, arrived = self.seconds * period / PERIODS, 0
            while arrival < start + end_s and not self.failure:
                yield next(numbers), arrival
                arrived += 1
                arrival += gaps.expovariate(self.rate)
            self.rows[f"to {end_s:g} s"] = {"arrived": arrived, **self._end_period()}

    def _end_period(self) -> dict[str, float]:
        with self._lock:
            counts, self._counts = self._counts, collections.Counter()
        process = psutil.Process()
        return {
            **{name: counts[name] for name in ("served", "shed", "wasted", "most_overdue_s")},
            "resident_mib": process.memory_info().rss / 2**20,
            "device_kib": self.load.graph.device.memory_stats().total_bytes / 2**10,
            "threads": process.num_threads(),
        }

    @contextlib.contextmanager
    def request(self, arrival: float) -> Iterator[float]:
        """Yield the time that a request has left, and count how the block ends."""
        deadline, outcome = arrival + self.timeout_s, "served"
        try:
            yield max(0.0, deadline - time.perf_counter())
        except gpulane.WaitTimeoutError as error:
            outcome = "wasted" if error.submitted else "shed"
        except Exception as error:  # nobody waits for this task or thread
            self.failure = error
        overdue_s = time.perf_counter() - deadline
        with self._lock:
            self._counts[outcome] += 1
            self._counts["most_overdue_s"] = max(self._counts["most_overdue_s"], overdue_s)


def by_tasks(trial: Trial) -> None:
    async def serve(number: int, arrival: float) -> None:
        with trial.request(arrival) as left_s:
            await trial.load.run_async(number, left_s)

    async def accept() -> None:
        async with asyncio.TaskGroup() as tasks:
            for number, arrival in trial.arrivals():
                if (early_s := arrival - time.perf_counter()) > 0:
                    await asyncio.sleep(early_s)
                tasks.create_task(serve(number, arrival))

    asyncio.run(accept())


def by_threads(trial: Trial) -> None:
    def serve(number: int, arrival: float) -> None:
        with trial.request(arrival) as left_s:
            trial.load.run(number, left_s)

    # Twice the requests that wait at once on average. All start now, so that their stacks are no growth.
    count = round(2 * trial.rate * trial.timeout_s) + 8
    with ThreadPoolExecutor(count) as pool:
        everyone = threading.Barrier(count)
        list(pool.map(lambda _: everyone.wait(), range(count)))
        for number, arrival in trial.arrivals():
            if (early_s := arrival - time.perf_counter()) > 0:
                time.sleep(early_s)
            pool.submit(serve, number, arrival)


def capacity(load: Load, seconds: float) -> float:
    """Requests a second, with just enough callers to keep the device busy, and no timeouts."""
    callers, start = load.graph.max_in_flight + 1, time.perf_counter()

    def call(_: int) -> int:
        count = 0
        while time.perf_counter() < start + seconds:
            load.run(count)
            count += 1
        return count

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(call, range(callers))) / (time.perf_counter() - start)


def measure(
    report: Report, name: str, send: Callable[[Trial], None], load: Load, options: argparse.Namespace
) -> None:
    before = capacity(load, options.seconds / 20)
    trial = Trial(load, options.load * before, options.timeout_s, options.seconds)
    send(trial)
    if trial.failure:
        raise trial.failure
    after = capacity(load, options.seconds / 20)
    title = (
        f"By {name}: {trial.rate:.0f} requests a second, with a timeout of {format_seconds(trial.timeout_s)}"
    )
    report.figures(title, HEADERS, trial.rows)
    report.note(f"The capacity was {before:.0f} requests a second before, and {after:.0f} after.")
    rows, possible = list(trial.rows.values()), (before + after) / 2 * options.seconds
    served, wasted = (sum(row[outcome] for row in rows) for outcome in ("served", "wasted"))
    report.figure(f"By {name}: capacity served", 100 * served / possible, "%", at_least=90)
    report.figure(f"By {name}: capacity spent on requests that timed out", 100 * wasted / possible, "%")
    for key in ("resident_mib", "device_kib"):
        label = f"By {name}: {HEADERS[key]}, most / first period"
        report.ratio(label, max(row[key] for row in rows), rows[0][key], at_most=1.02)


def main() -> int:
    parser = _setup.parser(__doc__, seconds=120, paced=False)
    parser.add_argument("--load", type=float, default=2, help="arrivals, as a multiple of the capacity")
    parser.add_argument("--request-s", type=float, default=4e-3, help="a request's time on the device")
    parser.add_argument("--timeout-s", type=float, default=0.1)
    args = parser.parse_args()
    dev, report = _setup.open_device("overload", args)
    load = Load(dev, workgroups_for(dev, args.request_s))
    args.seconds /= 2
    for name, send in (("tasks", by_tasks), ("threads", by_threads)):
        measure(report, name, send, load, args)
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
