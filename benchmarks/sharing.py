"""The memory that four workers take for one table, when each uploads it and when they attach to it."""

import multiprocessing
import sys
import time
from multiprocessing.connection import Connection

import numpy as np
import psutil

import _setup
import gpulane

WORKERS = 4
WGSL = """
@group(0) @binding(0) var<storage, read> table: array<u32>;
@group(0) @binding(1) var<storage, read_write> total: atomic<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  var sum = 0u;
  for (var i = id.x; i < arrayLength(&table); i += 65536) { sum += table[i]; }
  atomicAdd(&total, sum);
}
"""
# A device gives back its staging memory once it has been idle for a while.
SETTLE_S = 3.0


def make_table(size_bytes: int) -> np.ndarray:
    return np.arange(size_bytes // 4, dtype=np.uint32)


def checksum(table: gpulane.Buffer) -> int:
    """A kernel reads every word, so that every page is really in use."""
    dev = table.device
    total = dev.zeros(1, np.uint32)
    dev.run(dev.kernel(WGSL), {"table": table, "total": total}, threads=65536)
    return int(total.read()[0])


def work(link: Connection, adapter: int) -> None:
    """Takes a handle to attach to or a size to upload, and holds that table until it is told to end."""
    with gpulane.Device(adapter=adapter, engine="vulkan") as dev:
        link.send(checksum(dev.zeros(1, np.uint32)))
        order = link.recv()
        start = time.perf_counter()
        table = dev.upload(make_table(order)) if isinstance(order, int) else dev.attach(order)
        dev.synchronize()
        link.send((time.perf_counter() - start, checksum(table)))
        link.recv()


def used_bytes(dev: gpulane.Device, workers: list[multiprocessing.Process]) -> int:
    """Up to a constant. A software driver's memory is the host's, where a shared page counts once in all."""
    time.sleep(SETTLE_S)
    if dev.gpu is not None and not dev.gpu.integrated:
        return -gpulane.free_memory()[dev.gpu.id]
    if dev.adapter.kind != "software":
        return -psutil.virtual_memory().available
    processes = [psutil.Process(), *(psutil.Process(worker.pid) for worker in workers)]
    return sum(process.memory_full_info().pss for process in processes)


def measure(dev: gpulane.Device, size_bytes: int, *, shared: bool) -> dict[str, float]:
    context = multiprocessing.get_context("spawn")
    links, ends = zip(*(context.Pipe() for _ in range(WORKERS)), strict=True)
    workers = [context.Process(target=work, args=(end, dev.adapter.index), daemon=True) for end in ends]
    for worker, end in zip(workers, ends, strict=True):
        worker.start()
        end.close()
    for link in links:
        link.recv()
    before = used_bytes(dev, workers)
    table = dev.upload(make_table(size_bytes), shareable=True) if shared else None
    answers = []
    for link in links:
        link.send(table.share() if table else size_bytes)
        answers.append(link.recv())
    seconds, sums = zip(*answers, strict=True)
    if set(sums) != {int(make_table(size_bytes).sum(dtype=np.uint32))}:
        raise SystemExit(f"WRONG ANSWER: the workers' sums are {sums}")
    grown = used_bytes(dev, workers) - before
    for link, worker in zip(links, workers, strict=True):
        link.send(None)
        worker.join()
    return {"mib": grown / 2**20, "tables": grown / size_bytes, "ready_s": float(np.median(seconds))}


def main() -> int:
    parser = _setup.parser(__doc__)
    parser.add_argument("--mib", type=int, default=120, help="the size of the table")
    args = parser.parse_args()
    dev, report = _setup.open_device("sharing", args)
    if dev.engine != "vulkan" or sys.platform != "linux":
        report.note("Only the Vulkan engine on Linux shares memory.")
        return report.finish(args)
    rows = {
        "each uploads": measure(dev, args.mib << 20, shared=False),
        "each attaches": measure(dev, args.mib << 20, shared=True),
    }
    headers = {"mib": "MiB in all", "tables": "tables", "ready_s": "a worker's wait"}
    report.figures(f"{WORKERS} workers and a table of {args.mib} MiB", headers, rows)
    report.figure("Tables held when shared", rows["each attaches"]["tables"], at_most=1.25)
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
