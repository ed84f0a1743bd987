"""Sweeping candidates, and looking up the winner."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import gpulane

from .. import _display
from .._compute import values
from .._errors import ArgumentError, DeviceLostError, Error, WaitTimeoutError
from .._measure import options
from .._measure.clock import usable_clock
from .judge import Expected, Judge
from .results import Trial, Tuning
from .store import Key, Record, Slot, digest, report
from .subjects import graph_subject, kernel_subject
from .sweep import Candidate, Sweep

_FINALISTS = 4
_LEAST_MARGIN = 0.05
_FATAL = "it stopped an earlier sweep: "


def tuned(
    dev: gpulane.Device, sweep: Sweep, *, store: str | os.PathLike[str] | None = None
) -> Candidate | None:
    """Return the winner that `autotune` saved for this sweep on this device and driver, or None.

    It reads one file, and never compiles or measures. The sweep need not list its constants, but if it does,
    the winner must be among them. A stale or damaged file gives None, with a TuningWarning.

    Raises:
        ArgumentError: `dev`, `sweep` or `store` has the wrong type.
    """
    slot = _slot(dev, sweep, store)
    return _winner(slot, sweep) if slot else None


def tuned_for_any_source(dev: gpulane.Device, sweep: Sweep) -> Candidate | None:
    """As `tuned`, for a sweep whose variants have been rewritten but keep their names and their ways."""
    slot = _slot(dev, sweep, None)
    return _winner(slot.for_saved_source(), sweep) if slot else None


def _winner(slot: Slot, sweep: Sweep) -> Candidate | None:
    record = slot.load()
    if record is None or record.best is None:
        return None
    if not sweep._allows(record.best):
        report(f"The tuning file {slot.path} is stale: its winner, {record.best}, is not in the sweep.")
        return None
    return record.best


def autotune(
    dev: gpulane.Device,
    sweep: Sweep,
    arguments: Any = None,
    *,
    threads: Any = None,
    workgroups: Any = None,
    build: Callable[[Candidate], gpulane.Graph] | None = None,
    expected: Expected = None,
    tolerance: float = 1e-3,
    cache: str = "warm",
    budget_s: float = 0.5,
    timeout_s: float | None = None,
    store: str | os.PathLike[str] | None = None,
    progress: bool = False,
    force: bool = False,
) -> Tuning:
    """Check and time each candidate of a sweep, save the fastest correct one, and return the trials.

    Each trial is saved as soon as it ends, so a sweep that was interrupted or widened goes on from there.

    Args:
        arguments, threads, workgroups: As for `Device.run`; each may be a function of the Candidate. The
            buffers are left as they were.
        build: Tunes a whole graph instead. It returns the candidate's Graph, or raises UnsupportedError to
            skip it. `arguments` are then the graph's inputs. Each graph is run once, as a request.
        expected: The right outputs by name, or a function of the outputs that returns False or fails an
            assertion if they are wrong. By default they are those of the first variant: with the shader's
            own values for the swept constants where that can run, else of the first candidate that can.
        tolerance: A float may differ by this share of its size plus its array's median size.
        cache, budget_s, timeout_s: As for `benchmark`, for each candidate.
        store: The folder of tuning files. By default it is `tuning` in the device's cache folder.
        progress: Show a progress bar on standard error, if that is a terminal.
        force: Measure again what the store already has.

    Raises:
        ArgumentError: An argument is wrong, or no candidate gave the right answer.
        WaitTimeoutError: A candidate took longer than `timeout_s`. It is skipped when you resume.

    Example:
        ```python
        sweep = gpulane.Sweep("square", source, constants={"size": [64, 256]}, shape=(n,))
        kernel = sweep.kernel(dev, gpulane.autotune(dev, sweep, {"x": x, "y": y}, threads=n).best)
        ```
    """
    slot = _slot(dev, sweep, store)
    timing = {
        "cache": values.choice("cache", cache, ("warm", "cold")),
        "budget_s": options.positive("budget_s", budget_s),
        "timeout_s": None if timeout_s is None else options.positive("timeout_s", timeout_s),
    }
    tolerance = options.positive("tolerance", tolerance, or_zero=True)
    size = {unit: n for unit, n in (("threads", threads), ("workgroups", workgroups)) if n is not None}
    if len(size) + (build is not None) != 1 or not (build is None or callable(build)):
        raise ArgumentError(
            "Give one of threads= and workgroups= for a kernel, or a function build= for a graph."
        )
    if build is None:
        subject = kernel_subject(dev, sweep, arguments, size, timeout_s)
    else:
        subject = graph_subject(dev, build, arguments, timeout_s)

    candidates = sweep.candidates
    fixed_size = {unit: n for unit, n in size.items() if isinstance(n, int | tuple)}
    clock = usable_clock(dev, timeout_s)
    method = digest([cache, clock, tolerance, expected is None, repr(fixed_size)])[:16]
    ledger = _Ledger(slot, method, force=force)
    # The caller's functions may need every constant, and the shader's defaults are not among a candidate's.
    as_written = [] if any(map(callable, (build, arguments, *size.values()))) else [sweep._as_written()]
    references = [*as_written, *(c for c in candidates if not ledger.is_fatal(c))]
    judge = Judge(subject, expected, references=references, tolerance=tolerance, timing=timing, clock=clock)

    earlier = ledger.fastest(candidates)
    if earlier is None or (expected is not None and judge.trial(earlier, timed=False).status != "ok"):
        ledger.forget()  # the call that failed has since been fixed, or its check has changed
    waiting = [candidate for candidate in candidates if candidate not in ledger.trials]
    with _progress(bool(progress), len(candidates) - len(waiting), len(candidates)) as show:
        for candidate in waiting:
            show(candidate)
            ledger.add(ledger.attempt(judge, candidate))
    # Clocks drift during a sweep, and more between its sittings, so a close race is run again side by side.
    for first in _close_race([ledger.trials[c] for c in candidates]) if waiting else ():
        second = ledger.attempt(judge, first.candidate)
        if second.status == "wrong" or (second.time_s or math.inf) < (first.time_s or 0):
            ledger.add(second)

    trials = tuple(ledger.trials[candidate] for candidate in candidates)
    best = ledger.fastest(candidates)
    if best is None:
        listed = "".join(f"\n  {trial.candidate}: {trial.status}: {trial.reason}" for trial in trials[:5])
        raise ArgumentError(
            f"None of the {len(trials)} candidates of {sweep.name!r} ran and was right.{listed}"
        )
    ledger.finish(best)
    return Tuning(
        best, trials, clock, len(candidates) - len(waiting), ledger.slot.path if ledger.slot else None
    )


def _close_race(trials: list[Trial]) -> list[Trial]:
    """The leading trials, if noise could explain their order."""
    ranked = sorted((t for t in trials if t.time_s is not None), key=lambda t: t.time_s or 0)[:_FINALISTS]
    margin = 1 + _LEAST_MARGIN + 3 * max((trial.noise or 0 for trial in ranked), default=0)
    close = [trial for trial in ranked if (trial.time_s or 0) <= margin * (ranked[0].time_s or 0)]
    return close if len(close) > 1 else []


def _slot(dev: gpulane.Device, sweep: Sweep, store: object) -> Slot | None:
    if not isinstance(dev, gpulane.Device) or not isinstance(sweep, Sweep):
        raise ArgumentError(f"Expected a Device and a Sweep, and got {dev!r:.80} and {sweep!r:.80}.")
    folder = options.path("store", store) if store is not None else dev.cache_dir and dev.cache_dir / "tuning"
    adapter = dev.adapter
    device = f"{adapter.name} ({adapter.backend} {adapter.vendor_id:04x}:{adapter.device_id:04x})"
    key = Key(sweep.name, sweep.shape, device, dev.engine, sweep._source_digest(), adapter.driver)
    return Slot(folder, key) if folder else None


class _Ledger:
    """The trials so far, kept in step with the file. An earlier winner stands until this sweep has one."""

    def __init__(self, slot: Slot | None, method: str, *, force: bool) -> None:
        record = slot.load() if slot else None
        usable = record.trials if record and record.method == method and not force else ()
        self.trials = {trial.candidate: trial for trial in usable}
        self.slot, self._method, self._best = slot, method, record.best if record else None

    def fastest(self, candidates: tuple[Candidate, ...]) -> Candidate | None:
        times = {c: t.time_s for c in candidates if (t := self.trials.get(c)) and t.time_s is not None}
        return min(times, key=times.__getitem__, default=None)

    def is_fatal(self, candidate: Candidate) -> bool:
        return candidate in self.trials and (self.trials[candidate].reason or "").startswith(_FATAL)

    def forget(self) -> None:
        self.trials = {c: trial for c, trial in self.trials.items() if self.is_fatal(c)}

    def attempt(self, judge: Judge, candidate: Candidate) -> Trial:
        """A candidate that hangs or loses the device is noted, so that the next sweep gets past it."""
        try:
            return judge.trial(candidate)
        except (DeviceLostError, WaitTimeoutError) as error:
            self.add(Trial(candidate, "skipped", f"{_FATAL}{error}"))
            raise

    def add(self, trial: Trial) -> None:
        self.trials[trial.candidate] = trial
        if trial.candidate == self._best and trial.status != "ok":
            self._best = None
        self._save()

    def finish(self, best: Candidate) -> None:
        if best != self._best:
            self._best = best
            self._save()

    def _save(self) -> None:
        if self.slot is not None:
            try:
                self.slot.save(Record(self.slot.key, self._method, tuple(self.trials.values()), self._best))
            except Error as error:
                self.slot = None
                report(f"The sweep goes on, but is not saved. {error}")


@contextlib.contextmanager
def _progress(shown: bool, done: int, total: int) -> Iterator[Callable[[Candidate], None]]:
    """Gives a function to call before each candidate."""
    if not (shown and (console := _display.console(stderr=True)).is_terminal):
        yield lambda _: None
        return
    from rich import progress

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    name = progress.TextColumn("{task.description}", markup=False)
    # With no refreshing thread, nothing else runs while a candidate is timed.
    with progress.Progress(*columns, name, console=console, auto_refresh=False, transient=True) as bar:
        task, counts = bar.add_task("", total=total, completed=done), iter(range(done, total))
        yield lambda one: bar.update(
            task, completed=next(counts), description=_display.safe(one), refresh=True
        )
