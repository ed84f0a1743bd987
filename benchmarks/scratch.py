"""The memory of planned scratch beside the most that is live at once, and the time to build long graphs.

An array is live from the dispatch that writes it to the last that reads it. The graphs have no inputs or
outputs and one request in flight, so that all they hold is scratch.
"""

import itertools
import sys
import time
from typing import NamedTuple

import numpy as np

import _setup
import gpulane

WGSL = """
@group(0) @binding(0) var<storage, read> a: array<u32>;
@group(0) @binding(1) var<storage, read> b: array<u32>;
@group(0) @binding(2) var<storage, read> c: array<u32>;
@group(0) @binding(3) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  y[i] = a[i % arrayLength(&a)] * 3 + b[i % arrayLength(&b)] * 5 + c[i % arrayLength(&c)] * 7 + 1;
}
"""
BUILT_DISPATCHES = (3_750, 7_500, 15_000, 30_000)


class Step(NamedTuple):
    """A dispatch that writes a new array. Step 0 stands for the first array, which is a device buffer."""

    words: int
    reads: tuple[int, ...] = ()

    def operands(self) -> list[int]:
        return list(itertools.islice(itertools.cycle(self.reads), 3))


def chain(count: int, words: int) -> list[Step]:
    return [Step(words), *(Step(words, (index,)) for index in range(count))]


def transformer(layers: int = 30, tokens: int = 512, width: int = 576, hidden: int = 1536) -> list[Step]:
    """The arrays of a prefill of SmolLM2-135M, with three query heads to each key."""
    steps = [Step(tokens * width)]

    def add(columns: int, *reads: int) -> int:
        steps.append(Step(tokens * columns, reads))
        return len(steps) - 1

    x = 0
    for _ in range(layers):
        normed = add(width, x)
        query, key, value = add(width, normed), add(width // 3, normed), add(width // 3, normed)
        attended = add(width, add(width, query), add(width // 3, key), value)
        x = add(width, x, add(width, attended))
        normed = add(width, x)
        x = add(width, x, add(width, add(hidden, add(hidden, normed), add(hidden, normed))))
    return steps


def peak_live_bytes(steps: list[Step]) -> int:
    last_use = {read: index for index, step in enumerate(steps) for read in step.reads}
    changes = np.zeros(len(steps) + 1, np.int64)
    for index in range(1, len(steps) - 1):
        changes[index] += 4 * steps[index].words
        changes[last_use[index] + 1] -= 4 * steps[index].words
    return int(changes.cumsum().max())


def build(first: gpulane.Buffer, last: gpulane.Buffer, steps: list[Step], *, zero: bool) -> gpulane.Graph:
    rec, kernel = first.device.recorder(), first.device.kernel(WGSL)
    arrays = [first, *(rec.scratch(step.words, np.uint32, zero=zero) for step in steps[1:-1]), last]
    for step, y in zip(steps[1:], arrays[1:], strict=True):
        a, b, c = (arrays[read] for read in step.operands())
        rec.dispatch(kernel, {"a": a, "b": b, "c": c, "y": y}, threads=step.words)
    return rec.build(max_in_flight=1)


def on_host(first: np.ndarray, steps: list[Step]) -> np.ndarray:
    arrays = {0: first}
    for index, step in enumerate(steps[1:], 1):
        a, b, c = (np.resize(arrays[read], step.words) for read in step.operands())
        arrays[index] = a * np.uint32(3) + b * np.uint32(5) + c * np.uint32(7) + np.uint32(1)
        arrays.pop(index - 20, None)  # no step reads so far back
    return arrays[len(steps) - 1]


def memory(dev: gpulane.Device, steps: list[Step], *, zero: bool) -> dict[str, float]:
    first = np.random.default_rng(0).integers(1 << 32, size=steps[0].words, dtype=np.uint32)
    last = dev.zeros(steps[-1].words, np.uint32)
    graph = build(dev.upload(first), last, steps, zero=zero)
    graph.run()
    if not np.array_equal(last.read(), on_host(first, steps)):
        raise SystemExit("WRONG ANSWER from a graph with planned scratch")
    return {
        "declared_mib": sum(4 * step.words for step in steps[1:-1]) / 2**20,
        "live_mib": peak_live_bytes(steps) / 2**20,
        "held_mib": graph.memory_bytes / 2**20,
    }


def building(dev: gpulane.Device, dispatches: int) -> dict[str, float]:
    """The least CPU time of three tries to record and build a chain, with new scratch at each step."""
    steps, times_s = chain(dispatches, 64), []
    for _ in range(3):
        start = time.process_time()
        graph = build(dev.zeros(64, np.uint32), dev.zeros(64, np.uint32), steps, zero=True)
        times_s.append(time.process_time() - start)
        del graph
        dev.synchronize()
    return {"cpu_s": min(times_s), "each_s": min(times_s) / dispatches}


def main() -> int:
    args = _setup.parser(__doc__, paced=False).parse_args()
    dev, report = _setup.open_device("scratch", args)
    graphs = {"A chain of 100 steps of 1 MiB": chain(100, 1 << 18), "A transformer": transformer()}
    rows = {
        f"{name}, zero={zero}": memory(dev, steps, zero=zero)
        for name, steps in graphs.items()
        for zero in (False, True)
    }
    headers = {"declared_mib": "MiB declared", "live_mib": "most live", "held_mib": "held"}
    report.figures("Scratch", headers, rows)
    for name, row in rows.items():
        report.ratio(f"{name}: held / most live", row["held_mib"], row["live_mib"], at_most=1.25)

    rows = {f"{count:,} dispatches": building(dev, count) for count in BUILT_DISPATCHES}
    report.figures("Recording and building", {"cpu_s": "CPU time", "each_s": "for each"}, rows)
    shortest, *_, longest = rows.values()
    report.ratio(
        "For each dispatch, the longest / the shortest", longest["each_s"], shortest["each_s"], at_most=1.5
    )
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
