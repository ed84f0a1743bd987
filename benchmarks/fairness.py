"""The shares that threads and tasks get of one graph, when each asks again as soon as it has its answer."""

import asyncio
import itertools
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import _setup
from _harness import Report, Samples
from _load import Load, workgroups_for
from gpulane.cli._output import format_seconds

# Callers start one after another, so the requests of this first stretch are not counted.
WARMUP_S = 0.5


def compete(load: Load, callers: int, seconds: float) -> dict[str, Samples]:
    """The latencies of the threads and of the tasks, with one round of samples for each caller."""
    start, numbers = time.perf_counter() + WARMUP_S, itertools.count()
    end = start + seconds

    def thread() -> list[float]:
        samples = []
        while time.perf_counter() < end:
            elapsed_s = load.run(next(numbers))
            if time.perf_counter() > start:
                samples.append(elapsed_s)
        return samples

    async def task() -> list[float]:
        samples = []
        while time.perf_counter() < end:
            elapsed_s = await load.run_async(next(numbers))
            if time.perf_counter() > start:
                samples.append(elapsed_s)
        return samples

    async def all_tasks() -> list[list[float]]:
        return await asyncio.gather(*(task() for _ in range(callers)))

    with ThreadPoolExecutor(callers) as pool:
        threads = [pool.submit(thread) for _ in range(callers)]
        tasks = asyncio.run(all_tasks())
    return {"threads": Samples([one.result() for one in threads]), "tasks": Samples(tasks)}


def show(report: Report, case: str, results: dict[str, Samples]) -> None:
    report.table(f"Latency, with {case}", results)
    threads, tasks = results["threads"], results["tasks"]
    served = [len(one) for one in (*threads.rounds, *tasks.rounds)]
    report.figure(f"With {case}, the tasks' share", 100 * tasks.count / sum(served), "%")
    report.ratio(f"With {case}, the least served caller / the most served", min(served), max(served))


def main() -> int:
    parser = _setup.parser(__doc__, seconds=10, paced=False)
    parser.add_argument("--callers", type=int, default=16, help="the number of threads, and of tasks")
    parser.add_argument("--request-s", type=float, default=1e-3, help="a request's time on the device")
    args = parser.parse_args()
    dev, report = _setup.open_device("fairness", args)
    report.note(f"{args.callers} threads and {args.callers} tasks share one graph.")
    cases = {
        f"requests of about {format_seconds(args.request_s)}": workgroups_for(dev, args.request_s),
        "requests of one workgroup": 1,  # here the host is the bottleneck
    }
    for case, workgroups in cases.items():
        show(report, case, compete(Load(dev, workgroups), args.callers, args.seconds / len(cases)))
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
