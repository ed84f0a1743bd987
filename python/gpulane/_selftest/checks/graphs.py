"""The order of dispatches, requests that overlap, and sizes that only the GPU knows."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

import gpulane

from ..answers import WrongAnswer, expect_equal, random_words
from ..registry import device_check
from ..shaders import mix_graph, mix_kernel, mixed

_LENGTH = 1 << 16
# The buffer that each dispatch reads, and the one that it writes. Among them are a read after a write, a
# write after a read, two writes in a row, and neighbours that are independent.
_STEPS = [(0, 1), (0, 2), (1, 0), (2, 3), (0, 3), (3, 1), (2, 0), (1, 2), (0, 1), (2, 3), (3, 0)] * 3

_COUNT = """
@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
@compute @workgroup_size(1) fn count() { atomicAdd(&total, 1u); }
"""
_COPY = """
@group(0) @binding(0) var<storage, read> x: array<u32, 3>;
@group(0) @binding(1) var<storage, read_write> y: array<u32, 3>;
@compute @workgroup_size(1) fn copy() { y = x; }
"""


def _after_steps(first: NDArray[np.uint32]) -> NDArray[np.uint32]:
    arrays = [mixed(first, 0), *np.zeros((3, _LENGTH), np.uint32)]
    for key, (source, target) in enumerate(_STEPS):
        arrays[target] = mixed(arrays[source], key)
    return np.stack(arrays)


@device_check("barriers")
def barriers(dev: gpulane.Device) -> None:
    kernel = mix_kernel(dev)
    for mode in ("hazard", "serial", "markers"):
        rec = dev.recorder()
        arrays = [rec.output(name, _LENGTH, np.uint32) for name in "abcd"]
        x = rec.input("x", _LENGTH, np.uint32)
        rec.dispatch(kernel, {"x": x, "y": arrays[0], "key": 0}, threads=_LENGTH)
        for key, (source, target) in enumerate(_STEPS):
            if mode == "markers":
                rec.barrier()
            rec.dispatch(kernel, {"x": arrays[source], "y": arrays[target], "key": key}, threads=_LENGTH)
        graph = rec.build(barriers=mode)
        for seed in range(3):
            first = random_words(_LENGTH, seed)
            outputs = graph.run({"x": first})
            got = np.stack([outputs[name] for name in "abcd"])
            expect_equal(f"A graph with {mode} barriers", got, _after_steps(first))

    first = random_words(_LENGTH)
    buffers = [dev.upload(mixed(first, 0)), *(dev.zeros(_LENGTH, np.uint32) for _ in range(3))]
    for key, (source, target) in enumerate(_STEPS):
        dev.run(kernel, {"x": buffers[source], "y": buffers[target], "key": key}, threads=_LENGTH)
    expect_equal("A series of dispatches", np.stack([one.read() for one in buffers]), _after_steps(first))


@device_check("requests")
def requests(dev: gpulane.Device) -> None:
    """Each request gets its own answer, when many are in flight from threads and from tasks."""
    length = 4096
    graph = mix_graph(dev, length, max_in_flight=3)
    # The inputs get shorter, so that what an earlier request left in memory would show.
    given = [{"x": random_words(length - 97 * key, key), "key": key} for key in range(24)]
    wanted = [mixed(np.pad(random_words(length - 97 * key, key), (0, 97 * key)), key) for key in range(24)]

    async def gather() -> list[dict[str, NDArray[np.uint32]]]:
        return await asyncio.gather(*map(graph.run_async, given))

    pending = [graph.submit(inputs) for inputs in given]
    answers = {"submit": [one.wait() for one in pending]}
    with ThreadPoolExecutor(4) as pool:
        answers["threads"] = list(pool.map(graph.run, given))
    answers["tasks"] = asyncio.run(gather())
    for way, outputs in answers.items():
        expect_equal(f"The answers from {way}", np.stack([one["y"] for one in outputs]), wanted)


@device_check("indirect-counts")
def indirect_counts(dev: gpulane.Device) -> None:
    count = dev.kernel(_COUNT)
    rec = dev.recorder()
    counts, totals = rec.scratch(3, np.uint32), rec.output("totals", (2, 64), np.uint32)
    rec.dispatch(dev.kernel(_COPY), {"x": rec.input("counts", 3, np.uint32), "y": counts}, workgroups=1)
    rec.dispatch(count, {"total": totals[0][:1]}, workgroups=counts)
    rec.dispatch(count, {"total": totals[1][:1]}, threads=rec.scalar("n", np.uint32))
    graph = rec.build()

    def workgroups_run(x: int, y: int, z: int, n: int) -> NDArray[np.uint32]:
        return graph.run({"counts": np.array([x, y, z], np.uint32), "n": n})["totals"][:, 0]

    for x, y, z, n in ((5, 3, 2, 7), (0, 1, 1, 1000), (1000, 1, 1, 0), (1, 1, 1, 1)):
        what = f"The workgroups run for the counts {x, y, z} and {n}"
        expect_equal(what, workgroups_run(x, y, z, n), [x * y * z, n])
    too_many = dev.limits.max_workgroup_count[1] + 1
    if too_many < 1 << 32:
        try:
            workgroups_run(1, too_many, 1, 1)
        except gpulane.ArgumentError:
            expect_equal("The request after a count that was refused", workgroups_run(2, 2, 2, 3), [8, 3])
        else:
            raise WrongAnswer(f"A count of {too_many} workgroups, which is past the limit, was not refused.")


@device_check("large-grids")
def large_grids(dev: gpulane.Device) -> None:
    """Every workgroup runs once, along each axis, past 65,535 where the device allows that."""
    for axis, limit in enumerate(dev.limits.max_workgroup_count):
        grid = [1, 1, 1]
        grid[axis] = min(limit, 70_001)
        total = dev.zeros(1, np.uint32)
        dev.run(dev.kernel(_COUNT), {"total": total}, workgroups=grid)
        expect_equal(f"The workgroups run for the grid {grid}", total.read(), [grid[axis]])
