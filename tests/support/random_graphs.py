"""Random graphs, each with a twin in NumPy that says what a request must give."""

from typing import NamedTuple

import numpy as np

ROW = 256  # bytes: a view that starts at a row can be bound on every device
WORDS = ROW // 4
PORT_ROWS = 4
PORT_SHAPE = (PORT_ROWS, WORDS)
MOST_ROUNDS = 20
BULK_BYTES = 2**20 + 3  # enough for the scheduler to treat a request as slow to copy

MIX = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> k: u32;
@compute @workgroup_size(64) fn mix(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arrayLength(&y) { y[id.x] = y[id.x] * 3 + x[id.x] + k; }
}
"""
COUNT_DOWN = """
@group(0) @binding(0) var<storage, read_write> left: u32;
@compute @workgroup_size(1) fn count_down() { left -= 1; }
"""


def mix(x, y, k, threads):
    """MIX, on arrays of bytes."""
    count = -(-threads // 64) * 64
    x, y = x.view(np.uint32)[:count], y.view(np.uint32)[:count]
    y[:] = y * np.uint32(3) + x + np.uint32(k)


def as_bytes(array):
    """A flat view of a host array or a device buffer."""
    return array.reshape(-1).view(np.uint8)


class Span(NamedTuple):
    """Bytes of a named buffer. It stands for the same part of the device's buffer and of its twin."""

    name: str
    start: int
    size: int

    def of(self, buffers, dtype=np.uint8):
        return buffers[self.name][self.start : self.start + self.size].view(dtype)


def random_span(rng, buffers, name, size, unit):
    return Span(name, unit * rng.randint(0, (len(buffers[name]) - size) // unit), size)


def random_copy(rng, buffers, source, target):
    """Two spans of one size that do not overlap, though they may be of one buffer."""
    unit = rng.choice([1, 4, ROW])
    most = min(len(buffers[source]), len(buffers[target])) // (3 if source == target else 1)
    size = unit * rng.randint(0, most // unit)
    while True:
        one, other = (random_span(rng, buffers, name, size, unit) for name in (source, target))
        if source != target or abs(one.start - other.start) >= size:
            return one, other


def random_fill(rng, buffers, name):
    """A span, and a NumPy scalar to fill it with."""
    dtype = np.dtype(rng.choice([np.uint8, np.uint16, np.uint32]))
    size = dtype.itemsize * rng.randint(0, len(buffers[name]) // dtype.itemsize)
    value = rng.choice([0, rng.getrandbits(8 * dtype.itemsize)])
    return random_span(rng, buffers, name, size, dtype.itemsize), dtype.type(value)


class RandomGraph:
    """Its inputs are x and perhaps bulk, its parameters p and q, and its outputs y, rows and perhaps echo.

    It only reads q. `recorded` are device buffers, as bytes, of which it may write those in `writable`.
    """

    def __init__(self, dev, rng, recorded, writable, pool, steps):
        self._rng, self._rec = rng, dev.recorder()
        self._mix, self._count_down = dev.kernel(MIX), dev.kernel(COUNT_DOWN)
        rec = self._rec
        self._scalars = {name: rec.scalar(name, np.uint32) for name in ("k", "threads", "length")}
        self._scalars["rounds"] = rec.scalar("rounds", np.uint32, max=MOST_ROUNDS)
        ports = {
            "x": rec.input("x", PORT_SHAPE, np.uint32),
            "p": rec.parameter("p", PORT_SHAPE, np.uint32),
            "q": rec.parameter("q", PORT_SHAPE, np.uint32),
            "y": rec.output("y", PORT_SHAPE, np.uint32),
            "rows": rec.output("rows", PORT_SHAPE, np.uint32, length=self._scalars["length"]),
        }
        self._counts = rec.input("counts", 1, np.uint32)
        self._buffers = {name: as_bytes(port) for name, port in ports.items()} | recorded
        self._targets = ["x", "p", "y", "rows", *writable]
        self._sources = [*self._buffers]
        self.recorded, self.flags = set(recorded), []
        self.has_bulk = rng.random() < 0.15
        if self.has_bulk:
            rec.copy(rec.input("bulk", BULK_BYTES, np.uint8), rec.output("echo", BULK_BYTES, np.uint8))

        self._steps = [
            self._loop() if rng.random() < 2 / max(steps, 30) else self._step() for _ in range(steps)
        ]
        self._steps += [self._dispatch(name, "y") for name in self._sources if name.startswith("scratch")]
        self.graph = rec.build(
            barriers=rng.choice(["hazard", "hazard", "serial"]),
            max_in_flight=rng.randint(1, 3),
            priority=rng.choice(["normal", "normal", "background"]),
            pool=rng.choice([pool, pool, None]),
        )

    def expected(self, memory, numbers):
        """Run the twin on `memory`, which has x, p, q and the recorded buffers. Return y and rows."""
        memory |= {name: np.zeros(PORT_ROWS * ROW, np.uint8) for name in ("y", "rows")}
        for step in self._steps:
            step(memory, numbers)
        return {"y": memory["y"], "rows": memory["rows"][: numbers["length"] * ROW]}

    # Each of these records something, and returns its twin: a function of the memory and the numbers.

    def _step(self):
        rng = self._rng
        source, target = rng.choice(self._sources[-8:] + self._sources), rng.choice(self._targets)
        kind = rng.choices(["dispatch", "scratch", "copy", "fill"], [5, 3, 2, 1])[0]
        if kind == "scratch":
            return self._scratch(source)
        if kind == "fill":
            return self._fill(*random_fill(rng, self._buffers, target))
        if kind == "copy" or source == target:
            return self._copy(*random_copy(rng, self._buffers, source, target))
        return self._dispatch(source, target)

    def _dispatch(self, source, target):
        rng, buffers = self._rng, self._buffers
        size = ROW * rng.randint(1, min(len(buffers[source]), len(buffers[target])) // ROW)
        x, y = (random_span(rng, buffers, name, size, ROW) for name in (source, target))
        k = rng.choice(["k", rng.getrandbits(32)])
        threads = rng.choices([size // 4, "threads", "counts"], [8, 2, 1])[0]
        given = self._scalars | {"counts": self._counts}
        arguments = {"x": x.of(buffers, np.uint32), "y": y.of(buffers, np.uint32), "k": given.get(k, k)}
        self._rec.dispatch(self._mix, arguments, threads=given.get(threads, threads))
        return lambda memory, numbers: mix(
            x.of(memory), y.of(memory), numbers.get(k, k), numbers.get(threads, threads)
        )

    def _copy(self, source, target):
        self._rec.copy(source.of(self._buffers), target.of(self._buffers))
        return lambda memory, _: np.copyto(target.of(memory), source.of(memory))

    def _fill(self, target, value):
        self._rec.fill(target.of(self._buffers, value.dtype), value)
        return lambda memory, _: target.of(memory, value.dtype).fill(value)

    def _scratch(self, source):
        """New scratch, and its first use. Older scratch falls out of use, so that its room is taken again."""
        name, size, zero = (
            f"scratch {len(self._buffers)}",
            ROW * self._rng.randint(1, 6),
            self._rng.random() < 0.8,
        )
        self._buffers[name] = self._rec.scratch(size, np.uint8, zero=zero)
        steps = [] if zero else [self._fill(Span(name, 0, size), np.uint8(7))]
        steps.append(self._dispatch(source, name))
        live = [one for one in self._targets if one.startswith("scratch")]
        if len(live) >= 3:
            self._forget([self._rng.choice(live)])
        self._sources.append(name)
        self._targets.append(name)

        def twin(memory, numbers):
            memory[name] = np.zeros(size, np.uint8)
            for step in steps:
                step(memory, numbers)

        return twin

    def _forget(self, names):
        self._sources = [name for name in self._sources if name not in names]
        self._targets = [name for name in self._targets if name not in names]

    def _loop(self):
        rng, outer = self._rng, set(self._buffers)
        count, name, flag = rng.choice(["rounds", rng.randint(0, MOST_ROUNDS)]), None, None
        if rng.random() < 0.6:
            self.flags.append(name := f"flag {len(self.flags)}")
            flag = self._rec.input(name, 1, np.uint32)
        with self._rec.repeat(self._scalars.get(count, count), while_=flag):
            body = [self._step() for _ in range(rng.randint(0, 5))]
            if flag:
                self._rec.dispatch(self._count_down, {"left": flag}, threads=1)
        self._forget(set(self._buffers) - outer)

        def twin(memory, numbers):
            for _ in range(min(numbers.get(count, count), numbers.get(name, MOST_ROUNDS))):
                for step in body:
                    step(memory, numbers)

        return twin
