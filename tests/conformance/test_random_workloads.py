"""Threads and tasks make random calls on one device, and NumPy says what each must have given.

Each client has buffers of its own, and shares graphs, a scratch pool and a counter with the others. It logs
its calls in the order in which it made them, without waiting for them. The log is then replayed in NumPy.

GPULANE_TEST_SEEDS=100-400 runs those seeds in place of the usual ones. A seed does not fix the timing.
"""

import asyncio
import functools
import gc
import os
import random
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

from gpulane import WaitTimeoutError
from support import random_graphs
from support.random_graphs import (
    BULK_BYTES,
    MIX,
    MOST_ROUNDS,
    PORT_ROWS,
    ROW,
    WORDS,
    RandomGraph,
    as_bytes,
    random_span,
)
from support.shaders import INCREMENT, keep_busy
from support.threads import PATIENCE_S, in_thread, until

THREADS, CLIENTS_PER_THREAD, ROUNDS, CALLS_PER_ROUND = 3, 2, 3, 16
SMALL = ("a", "b", "c", "recorded")
# The first is written in pieces that wait for the GPU. Neither is whole words.
LARGE_BYTES = (18 * 2**20 + 1, 3 * 2**20 + 2)
UNTOUCHED = 0xA5


def seeds():
    first, _, last = os.environ.get("GPULANE_TEST_SEEDS", "0-1").partition("-")
    return range(int(first), int(last or first) + 1)


@dataclass
class Call:
    """`twin` does to the NumPy buffers what the call does, and returns what it must return."""

    description: str
    twin: Callable
    ran: bool | None = True  # None after a cancellation, which does not say
    result: object = None  # None if it has none, or nobody took it


def first_mismatch(memory, calls):
    """The first call whose result is wrong, whichever of the cancelled ones ran. None if there is none."""
    later = []
    for index, call in enumerate(calls):
        if call.ran is None:
            without = first_mismatch({name: data.copy() for name, data in memory.items()}, calls[index + 1 :])
            if without is None:
                return None
            later.append(index + 1 + without)
        expected = None if call.ran is False else call.twin(memory)
        if expected is not None and call.result is not None and not same(call.result, expected):
            return max([index, *later])
    return None


def same(result, expected):
    if isinstance(expected, dict):
        return all(same(result[name], data) for name, data in expected.items())
    return np.array_equal(result.ravel().view(np.uint8), expected)


class Shared:
    """What all the clients use."""

    def __init__(self, dev, rng):
        self.dev, self.pool, self.mix = dev, dev.scratch_pool(), dev.kernel(MIX)
        self.table = np.frombuffer(rng.randbytes(8 * ROW), np.uint8)
        self.recorded = {"table": dev.upload(self.table)}
        self.graphs = [
            RandomGraph(dev, rng, self.recorded, [], self.pool, rng.randint(0, 20)) for _ in range(5)
        ]
        # Long enough for the scheduler to treat it as slow to record.
        self.long_graph = RandomGraph(dev, rng, self.recorded, [], self.pool, 520)

        self.counter, rec = dev.zeros(1, np.uint32), dev.recorder()
        rec.dispatch(dev.kernel(INCREMENT), {"y": self.counter}, threads=1)
        rec.copy(self.counter, rec.output("ticket", 1, np.uint32))
        self.ticket_graphs = [rec.build(max_in_flight=1, priority=one) for one in ("normal", "background")]


class Client:
    def __init__(self, shared, seed, large_bytes):
        self.shared, self.dev, self.rng = shared, shared.dev, random.Random(seed)
        sizes = dict.fromkeys(SMALL, 8 * ROW) | {"large": large_bytes}
        self.memory = {name: np.zeros(size, np.uint8) for name, size in sizes.items()}
        self.buffers = {name: self.dev.zeros(size, np.uint8) for name, size in sizes.items()}
        self.graphs, self.tickets = list(shared.graphs), []
        self.calls, self.tasks, self.pendings, self.never_written = [], [], [], []

    async def run(self):
        weights = {
            self.request: 12,
            self.write: 4,
            self.read: 4,
            self.copy: 2,
            self.fill: 1,
            self.dispatch: 2,
            self.take_ticket: 2,
            self.delay: 2,
            self.build: 0.5,
            self.replace_buffer: 0.5,
        }
        for _ in range(ROUNDS):
            for act in self.rng.choices(list(weights), list(weights.values()), k=CALLS_PER_ROUND):
                await act()
            await self.check()

    async def check(self):
        finals = {
            name: self.log(f"the last read of {name}", lambda m, name=name: m[name]) for name in self.memory
        }
        for name, call in finals.items():
            call.result = await self.buffers[name].read_async()
        await asyncio.gather(*self.tasks)
        for index, (call, pending) in enumerate(reversed(self.pendings)):
            call.result = await pending if index % 2 else pending.wait()
        wrong = first_mismatch(self.memory, self.calls)
        story = "\n".join(f"{call.description}, ran={call.ran}" for call in self.calls[: (wrong or 0) + 1])
        assert wrong is None, f"The last of these calls gave a wrong result:\n{story}"
        assert all((as_bytes(array) == UNTOUCHED).all() for array in self.never_written)
        self.memory = {name: call.result for name, call in finals.items()}
        self.calls, self.tasks, self.pendings, self.never_written = [], [], [], []

    def log(self, description, twin):
        self.calls.append(Call(description, twin))
        return self.calls[-1]

    # The ways to make a call. Each returns once the call has its place in the device's line.

    async def make(self, call, *, in_task, blocking=None, submit=None, untimed=None, outputs=(), then=None):
        """Make the call in one of the ways given. `outputs` stay as they are unless it returns in time."""
        rng = self.rng
        way = rng.choice([way for way in (in_task, blocking, submit, untimed) if way])
        timeout_s = rng.choice([None, None, None, 0, 0.0003, 0.003])
        cancel_s, dropped = rng.choice([*[None] * 6, 0, 0.001]), rng.random() < 0.3
        name = "in a task" if way is in_task else "submitted" if way is submit else "blocking"
        call.description += f", {name}, timeout_s={None if way is untimed else timeout_s}"

        async def attempt():
            try:
                result = way() if way is untimed else way(timeout_s=timeout_s)
                if way is in_task:
                    call.result = await result
                elif way is not submit:
                    call.result = result if way is blocking else None
                elif dropped:
                    self.never_written += outputs
                else:
                    self.pendings.append((call, result))
            except WaitTimeoutError as error:
                call.ran = error.submitted
                assert (error.pending is not None) == error.submitted
                self.never_written += outputs
                if error.submitted and not dropped:
                    self.pendings.append((call, error.pending))
            except asyncio.CancelledError:
                call.ran = None
                self.never_written += outputs
            if then:
                then()

        self.tasks.append(task := asyncio.create_task(attempt()))
        await asyncio.sleep(0)
        if cancel_s is not None:
            asyncio.get_running_loop().call_later(cancel_s, task.cancel)

    # The calls.

    def any_buffer(self):
        return "large" if self.rng.random() < 0.25 else self.rng.choice(SMALL)

    def any_span(self):
        name, unit = self.any_buffer(), self.rng.choice([1, 4])
        whole = len(self.memory[name])
        size = self.rng.choice(
            [whole, whole - self.rng.randint(1, 9), self.rng.randint(0, whole), self.rng.randint(0, 9)]
        )
        return random_span(self.rng, self.memory, name, size, unit)

    def rows(self, name, count):
        return random_span(self.rng, self.memory, name, count * ROW, ROW)

    def noise(self, size):
        return np.resize(np.frombuffer(self.rng.randbytes(4099), np.uint8), size)

    def matrix(self, span):
        return span.of(self.buffers, np.uint32).reshape(span.size // ROW, WORDS)

    async def request(self):
        rng = self.rng
        graph = self.shared.long_graph if rng.random() < 0.02 else rng.choice(self.graphs)
        free = [name for name in SMALL if name not in graph.recorded]
        p, q = (self.rows(name, PORT_ROWS) for name in rng.sample(free, 2))
        numbers = {
            "k": rng.getrandbits(32),
            "threads": rng.randint(0, 400),
            "length": rng.randint(0, PORT_ROWS),
            "rounds": rng.randint(0, MOST_ROUNDS),
        }
        words = {name: rng.randint(0, MOST_ROUNDS) for name in graph.flags} | {"counts": rng.randint(0, 400)}
        x = self.rows(rng.choice(SMALL), rng.randint(0, PORT_ROWS))
        host = {"x": self.noise(x.size)} if rng.random() < 0.7 else {}
        host |= {"bulk": self.noise(rng.randint(0, BULK_BYTES))} if graph.has_bulk else {}
        arrays = {name: data.copy() for name, data in host.items()}
        arrays |= {name: np.array([word], np.uint32) for name, word in words.items()}
        inputs = numbers | arrays | {"p": self.matrix(p), "q": self.matrix(q)}
        inputs["x"] = arrays["x"].view(np.uint32).reshape(-1, WORDS) if "x" in host else self.matrix(x)

        out, targets = {}, {}
        for name, buffer in zip(("y", "rows"), rng.sample(SMALL, 2), strict=True):
            span = self.rows(buffer, PORT_ROWS if name == "y" else numbers["length"])
            if (kind := rng.choice(["new", "array", "buffer"])) == "buffer":
                out[name], targets[name] = self.matrix(span), span
            elif kind == "array":
                out[name] = np.full(span.size, UNTOUCHED, np.uint8).view(np.uint32).reshape(-1, WORDS)
        table = self.shared.table

        def twin(memory):
            given = np.pad(host["x"] if "x" in host else x.of(memory), (0, PORT_ROWS * ROW - x.size))
            ports = {"x": given, "p": p.of(memory), "q": q.of(memory), "table": table}
            expected = graph.expected(memory | ports, numbers | words)
            for name, span in targets.items():
                span.of(memory)[:] = expected.pop(name)
            if graph.has_bulk:
                expected["echo"] = np.pad(host["bulk"], (0, BULK_BYTES - len(host["bulk"])))
            return expected

        built = graph.graph
        await self.make(
            self.log(f"{built.priority} {built} with p={p}, q={q}, x={x}, {numbers}, out={targets}", twin),
            in_task=functools.partial(built.run_async, inputs, out=out),
            blocking=functools.partial(built.run, inputs, out=out),
            submit=functools.partial(built.submit, inputs, out=out),
            outputs=[array for name, array in out.items() if name not in targets],
        )
        for array in arrays.values():
            array.fill(1)  # they have been read

    async def write(self):
        span = self.any_span()
        data, view = self.noise(span.size), span.of(self.buffers)
        given = data.copy()
        await self.make(
            self.log(f"write {span}", lambda memory: np.copyto(span.of(memory), data)),
            in_task=functools.partial(view.write_async, given),
            untimed=functools.partial(view.write, given),
            then=lambda: given.fill(1),
        )

    async def read(self):
        span = self.any_span()
        view, out = span.of(self.buffers), self.rng.choice([None, np.empty(span.size, np.uint8)])
        await self.make(
            self.log(f"read {span}", span.of),
            in_task=functools.partial(view.read_async, out=out),
            blocking=functools.partial(view.read, out=out),
        )

    async def copy(self):
        source = self.any_buffer()
        one, other = random_graphs.random_copy(
            self.rng, self.memory, source, self.rng.choice([source, self.any_buffer()])
        )
        await self.make(
            self.log(f"copy {one} to {other}", lambda memory: np.copyto(other.of(memory), one.of(memory))),
            in_task=functools.partial(other.of(self.buffers).write_async, one.of(self.buffers)),
            untimed=functools.partial(other.of(self.buffers).write, one.of(self.buffers)),
        )

    async def fill(self):
        span, value = random_graphs.random_fill(self.rng, self.memory, self.any_buffer())
        self.log(f"fill {span} with {value!r}", lambda memory: span.of(memory, value.dtype).fill(value))
        span.of(self.buffers, value.dtype).fill(value)

    async def dispatch(self):
        count, k = self.rng.randint(1, 8), self.rng.getrandbits(32)
        x, y = (self.rows(name, count) for name in self.rng.sample([*SMALL, "large"], 2))
        arguments = self.shared.mix, {"x": self.matrix(x), "y": self.matrix(y), "k": k}
        await self.make(
            self.log(f"mix {x} into {y}", lambda m: random_graphs.mix(x.of(m), y.of(m), k, count * WORDS)),
            in_task=functools.partial(self.dev.run_async, *arguments, workgroups=count),
            untimed=functools.partial(self.dev.run, *arguments, workgroups=count),
        )

    async def take_ticket(self):
        graph = self.rng.choice(self.shared.ticket_graphs)
        self.tickets.append(call := self.log("take a ticket", lambda _: None))
        await self.make(call, in_task=graph.run_async, blocking=graph.run, submit=graph.submit)

    async def delay(self):
        """Makes later calls wait, so that they meet in the scheduler and their time runs out."""
        keep_busy(self.dev, 0.003)

    async def build(self):
        """The graph records a buffer of this client's, and may make the pool grow under others' requests."""
        recorded = self.shared.recorded | {"recorded": self.buffers["recorded"]}
        graph = RandomGraph(
            self.dev, self.rng, recorded, ["recorded"], self.shared.pool, self.rng.randint(0, 40)
        )
        self.graphs[self.rng.randrange(len(self.graphs))] = graph

    async def replace_buffer(self):
        """Drops a buffer that unfinished calls may be using."""
        name = self.rng.choice(["a", "b", "c", "large"])
        size = len(self.memory[name])
        data = self.rng.choice([np.zeros(size, np.uint8), self.noise(size)])
        self.log(f"replace {name}", lambda memory: np.copyto(memory[name], data))
        self.buffers[name] = self.dev.upload(data) if data.any() else self.dev.zeros(size, np.uint8)


def check_tickets(clients, issued):
    """Each request that ran took one number, and a client's numbers rise in the order of its calls."""
    calls = [call for client in clients for call in client.tickets]
    assert sum(call.ran is True for call in calls) <= issued <= sum(call.ran is not False for call in calls)
    taken = [[call.result["ticket"][0] for call in client.tickets if call.result] for client in clients]
    assert all(numbers == sorted(numbers) for numbers in taken)
    everyone = [number for numbers in taken for number in numbers]
    assert len(everyone) == len(set(everyone) & set(range(1, issued + 1)))


def run_clients(dev, seed):
    rng = random.Random(seed)
    shared = Shared(dev, rng)
    sizes = [*LARGE_BYTES, *[100_001] * (THREADS * CLIENTS_PER_THREAD - len(LARGE_BYTES))]
    clients = [Client(shared, rng.getrandbits(64), size) for size in sizes]

    async def together(group):
        await asyncio.gather(*(client.run() for client in group))

    for thread in [in_thread(asyncio.run, together(clients[i::THREADS])) for i in range(THREADS)]:
        thread.result(2 * PATIENCE_S)
    check_tickets(clients, int(shared.counter.read()[0]))


def held_bytes(dev):
    gc.collect()
    dev.synchronize(timeout_s=PATIENCE_S)
    stats = dev.memory_stats()
    return stats.buffer_bytes + stats.graph_bytes


@pytest.mark.parametrize("seed", seeds())
def test_results_are_those_of_the_order_submitted(dev, seed):
    keep_busy(dev, 0)  # which keeps a buffer
    before = held_bytes(dev)
    run_clients(dev, seed)
    until(lambda: held_bytes(dev) <= before)
