"""What a background graph costs a small request beside it, and what being in the background costs the graph.

A background graph goes to the driver in slices of about 4 ms, or of one dispatch if that is longer. Both
cases are measured.
"""

import collections
import contextlib
import itertools
import random
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import _setup
import gpulane
from _harness import Report, Sampler, Samples, interleave
from _load import Load, workgroups_for
from gpulane.cli._output import format_seconds

SLICE_S = 4e-3
ROUNDS = 5
ALONE, BESIDE_BACKGROUND = "alone", "beside a background graph"
NUMBERS = itertools.count()


@contextlib.contextmanager
def saturating(load: Load) -> Iterator[None]:
    """Keep two requests of the graph submitted throughout the block, so that the device never idles."""
    started, stop = threading.Event(), threading.Event()

    def keep_busy() -> None:
        submitted = collections.deque()
        while not stop.is_set():
            inputs = load.inputs(next(NUMBERS))
            submitted.append((inputs, load.graph.submit(inputs)))
            started.set()
            if len(submitted) == 2:
                inputs, pending = submitted.popleft()
                load.check(inputs, pending.wait())
        for inputs, pending in submitted:
            load.check(inputs, pending.wait())

    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(keep_busy)
        thread.add_done_callback(lambda _: started.set())
        try:
            started.wait()
            yield
        finally:
            stop.set()
        thread.result()


def latencies(small: Load, seconds: float, slice_s: float) -> list[float]:
    """Each request follows a random pause, so that it may arrive at any point of a slice."""
    samples, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        time.sleep(random.uniform(0, slice_s))
        samples.append(small.run(next(NUMBERS)))
    return samples


def one_by_one(load: Load) -> Sampler:
    return lambda count: [load.run(next(NUMBERS)) for _ in range(count)]


def measure(dev: gpulane.Device, report: Report, dispatch_s: float, graph_s: float, seconds: float) -> None:
    workgroups, dispatches = workgroups_for(dev, dispatch_s), max(1, round(graph_s / dispatch_s))
    normal, background = (
        Load(dev, workgroups, dispatches=dispatches, priority=priority, max_in_flight=2)
        for priority in ("normal", "background")
    )
    samplers = {"normal": one_by_one(normal), "background": one_by_one(background)}
    alone = interleave(samplers, seconds=seconds * 0.3, rounds=10, warmup=2)
    dispatch_s = alone["normal"].median_s / dispatches
    case = f"{dispatches} dispatches of {format_seconds(dispatch_s)}"
    report.table(f"A graph of {case}, alone", alone)
    report.ratio(f"{case}: background / normal", alone["background"], alone["normal"], at_most=1.1)

    small, slice_s = Load(dev, 1), max(SLICE_S, dispatch_s)
    # Each neighbour, and its share of the time. A normal graph is there only for contrast.
    neighbours = {
        ALONE: (None, 0.25),
        BESIDE_BACKGROUND: (background, 0.4),
        "beside a normal one": (normal, 0.05),
    }
    results = {name: Samples() for name in neighbours}
    for _ in range(ROUNDS):
        for name, (load, share) in neighbours.items():
            with saturating(load) if load else contextlib.nullcontext():
                results[name].rounds.append(latencies(small, seconds * share / ROUNDS, slice_s))
    report.table(f"A small request, where a slice is {format_seconds(slice_s)}", results)
    quiet_s, busy_s = (results[name].percentile_s(99) for name in (ALONE, BESIDE_BACKGROUND))
    if quiet_s is None or busy_s is None:
        raise SystemExit("There are too few samples for a p99. Give more --seconds.")
    report.figure(
        f"{case}: added to a small request's p99", (busy_s - quiet_s) / slice_s, " slices", at_most=2
    )


def main() -> int:
    parser = _setup.parser(__doc__, seconds=40, paced=False)
    parser.add_argument("--graph-s", type=float, default=0.2, help="the long graph's time on the device")
    parser.add_argument("--dispatch-s", type=float, nargs="+", default=[0.5e-3, 10e-3], help="one case each")
    args = parser.parse_args()
    dev, report = _setup.open_device("priority", args)
    random.seed(0)
    # Longer slices need more time for as many samples.
    slices_s = [max(SLICE_S, dispatch_s) for dispatch_s in args.dispatch_s]
    for dispatch_s, slice_s in zip(args.dispatch_s, slices_s, strict=True):
        measure(dev, report, dispatch_s, args.graph_s, args.seconds * slice_s / sum(slices_s))
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
