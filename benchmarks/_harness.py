"""What the benchmarks share: interleaved measurement, percentiles, ratios against targets, the report.

args = parser(__doc__).parse_args()
report = Report("request", adapter=dev.adapter.name, software=True)
results = interleave({"gpulane": timed(ours), "peer": timed(theirs)}, seconds=args.seconds)
report.table("One request", results)
report.ratio("peer / gpulane", results["peer"], results["gpulane"], at_least=1.5)
sys.exit(report.finish(args))
"""

import argparse
import gc
import json
import math
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gpulane.cli._output import console, format_seconds, table, text

# Takes a number of repetitions, runs them, and returns the seconds that each took.
Sampler = Callable[[int], Sequence[float]]

FORMAT_VERSION = 1


def parser(description: str | None, *, seconds: float = 15.0) -> argparse.ArgumentParser:
    """The options that every benchmark takes."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("--seconds", type=float, default=seconds, help="time to spend measuring, in all")
    result.add_argument("--json", type=Path, metavar="FILE", help="also write the results there")
    result.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    return result


def timed(call: Callable[[], object], *, after: Callable[[object], object] | None = None) -> Sampler:
    """Time `call` alone. `after` gets each result off the clock, to wait for it or to check it."""

    def sample(count: int) -> list[float]:
        clock, samples = time.perf_counter, []
        for _ in range(count):
            start = clock()
            result = call()
            samples.append(clock() - start)
            if after is not None:
                after(result)
            del result  # or the next call would be charged for freeing it
        return samples

    return sample


def pause(pause_s: float) -> None:
    end = time.perf_counter() + pause_s
    while time.perf_counter() < end:
        pass


def paced(sampler: Sampler, pause_s: float) -> Sampler:
    """With the same pause, off the clock, before each sample.

    Work that follows within a microsecond finds a software driver's threads still awake. Only a loop in C
    is that quick, and no service's requests are.
    """

    def sample(count: int) -> list[float]:
        samples: list[float] = []
        for _ in range(count):
            pause(pause_s)
            samples += sampler(1)
        return samples

    return sample if pause_s else sampler


@dataclass
class Samples:
    """One contender's times in seconds, by round."""

    rounds: list[Sequence[float]] = field(default_factory=list)

    @property
    def count(self) -> int:
        return sum(map(len, self.rounds))

    @property
    def median_s(self) -> float:
        return statistics.median(s for one in self.rounds for s in one)

    @property
    def least_s(self) -> float:
        return min(s for one in self.rounds for s in one)

    def percentile_s(self, percent: float) -> float | None:
        """By nearest rank; None unless some sample lies beyond it."""
        ordered = sorted(s for one in self.rounds for s in one)
        rank = math.ceil(round(len(ordered) * percent / 100, 6))
        return ordered[rank - 1] if rank < len(ordered) else None


def interleave(
    samplers: Mapping[str, Sampler], *, seconds: float, rounds: int = 20, warmup: int = 3
) -> dict[str, Samples]:
    """Give each sampler an equal share of `seconds`, in turns, so that a noisy spell hits all alike.

    Every sampler runs at least once a round. The order rotates, and the collector runs only between turns.
    """
    names = list(samplers)
    turn_s = seconds / (rounds * len(names))
    counts = dict.fromkeys(names, 1)
    results = {name: Samples() for name in names}

    def turn(name: str, count: int) -> Sequence[float]:
        gc.collect(0)
        start = time.perf_counter()
        samples = samplers[name](count)
        counts[name] = max(1, min(count * 100, int(count * turn_s / (time.perf_counter() - start))))
        return samples

    gc.disable()
    try:
        for name in names * warmup:
            turn(name, 1)
        for index in range(rounds):
            shift = index % len(names)
            for name in names[shift:] + names[:shift]:
                results[name].rounds.append(turn(name, counts[name]))
    finally:
        gc.enable()
    return results


def fastest(results: Mapping[str, Samples], names: Sequence[str]) -> str:
    """Which of `names` has the lowest median."""
    return min(names, key=lambda name: results[name].median_s)


class Report:
    """Prints results as they come, and keeps them for JSON. `adapter` is None where no device is used."""

    def __init__(self, name: str, *, adapter: str | None = None, software: bool = False) -> None:
        self._console = console()
        self._tables: list[dict[str, object]] = []
        self._ratios: list[dict[str, object]] = []
        machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
        self._about = {
            "version": FORMAT_VERSION,
            "benchmark": name,
            "adapter": adapter,
            "software": software,
            "machine": machine,
            "python": platform.python_version(),
        }
        self._console.print(text(f"{name}: {machine}, Python {platform.python_version()}", "bold"))
        if adapter is not None:
            self.note(f"Adapter: {adapter}")
        if software:
            self.note("This is a software driver. Kernels run on the CPU, so no figure here is a GPU's.")

    def note(self, line: str) -> None:
        self._console.print(text(line))

    def table(self, title: str, results: Mapping[str, Samples], *, size_bytes: int | None = None) -> None:
        """One row for each contender; with `size_bytes`, its rate as well."""
        headers = ["", "p50", "p99", "p99.9", "samples", *(["GB/s"] if size_bytes else [])]
        shown, kept = [], []
        for name, samples in results.items():
            times = {
                "p50_s": samples.median_s,
                "p99_s": samples.percentile_s(99),
                "p999_s": samples.percentile_s(99.9),
            }
            rate = [f"{size_bytes / samples.median_s / 1e9:.2f}"] if size_bytes else []
            shown.append([name, *map(format_seconds, times.values()), samples.count, *rate])
            kept.append({"name": name, **times, "samples": samples.count})
        self._tables.append({"title": title, "size_bytes": size_bytes, "rows": kept})
        self._print_table(title, headers, shown)

    def figures(
        self, title: str, headers: Mapping[str, str], rows: Mapping[str, Mapping[str, float | None]]
    ) -> None:
        """A table of any figures, with each column's header by its key. A key that ends in `_s` is a time."""

        def cell(key: str, value: float | None) -> str:
            if value is None or key.endswith("_s"):
                return format_seconds(value)
            return f"{round(value, 1):,.10g}"

        self._tables.append({"title": title, "rows": [{"name": name, **row} for name, row in rows.items()]})
        shown = [[name, *(cell(key, row[key]) for key in headers)] for name, row in rows.items()]
        self._print_table(title, ["", *headers.values()], shown)

    def _print_table(self, title: str, headers: list[str], shown: list[list[object]]) -> None:
        self._console.print()
        self._console.print(text(title, "bold"))
        self._console.print(table(headers, shown, right=headers[1:]))

    def ratio(
        self,
        label: str,
        numerator: Samples | float,
        denominator: Samples | float,
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> float:
        """Print the ratio of two medians (or of two numbers), and whether it meets its target."""
        top, bottom = (x.median_s if isinstance(x, Samples) else x for x in (numerator, denominator))
        return self.figure(label, top / bottom, "x", at_least=at_least, at_most=at_most)

    def figure(
        self,
        label: str,
        value: float,
        unit: str = "",
        *,
        at_least: float | None = None,
        at_most: float | None = None,
    ) -> float:
        """Print a number, and whether it meets its target."""
        line, met = text(f"{label}: {value:.2f}{unit}"), None
        if at_least is not None or at_most is not None:
            met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
            bounds = [
                f"at {w} {b:g}{unit}" for w, b in (("least", at_least), ("most", at_most)) if b is not None
            ]
            line.append(f" (target: {' and '.join(bounds)}) ")
            line.append("met" if met else "MISSED", "green" if met else "bold red")
        self._ratios.append(
            {"label": label, "value": value, "at_least": at_least, "at_most": at_most, "met": met}
        )
        self._console.print(line)
        return value

    def finish(self, args: argparse.Namespace) -> int:
        """Write the JSON if it was asked for, and return the exit status."""
        if args.json:
            document = {**self._about, "tables": self._tables, "ratios": self._ratios}
            args.json.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
        return int(args.check and any(ratio["met"] is False for ratio in self._ratios))
