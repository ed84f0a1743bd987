"""The calls of gpulane that host.py measures, in this process or in a child that has another checkout."""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
import sysconfig
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

import noop_kernel
import numpy as np

import gpulane
import request
import submit

REQUEST, MANY, SINGLE = "A request of 1,024 floats", "256 dispatches, and a wait", "One dispatch, and a wait"
RUN_WITH_OUT, RUN_ASYNC = "run(out=)", "run_async(out=)"
WORKGROUPS = 16

# A call is too short for the CPU clock, so each sample is the mean of this many.
_BATCH = 50
_COUNTED_CALLS = 200
_WITH_A_SCALAR = request.WGSL.replace("2.0", "k") + "@group(0) @binding(2) var<uniform> k: f32;"


class Contender:
    """One way to do a piece of work. `repeat(n)` does it n times."""

    def __init__(self, repeat: Callable[[int], object]) -> None:
        self._repeat = repeat

    def sample(self, count: int) -> list[float]:
        """The CPU time of all threads for one call, `count` times over."""
        samples = []
        for _ in range(count):
            start = time.process_time()
            self._repeat(_BATCH)
            samples.append((time.process_time() - start) / _BATCH)
        return samples

    def count(self) -> dict[str, float | None]:
        """What one call asks of the heap and of the kernel."""
        with noop_kernel.counting() as counts:
            self._repeat(_COUNTED_CALLS)
        if counts.submissions < _COUNTED_CALLS:
            raise SystemExit(f"{_COUNTED_CALLS} calls made only {counts.submissions} submissions.")
        python, driver = counts.allocations["python"], counts.allocations["driver"]
        totals = {
            "own_allocations": counts.allocations.total() - python - driver,
            "python_allocations": python,
            "driver_allocations": driver,
            "ioctls": counts.ioctls,
            "command_bytes": counts.command_bytes,
        }
        return {name: None if total is None else total / _COUNTED_CALLS for name, total in totals.items()}


def calling(call: Callable[[], object]) -> Contender:
    def repeat(count: int) -> None:
        for _ in range(count):
            call()

    return Contender(repeat)


def _awaiting(loop: asyncio.AbstractEventLoop, call: Callable[[], Awaitable[object]]) -> Contender:
    async def repeat(count: int) -> None:
        for _ in range(count):
            await call()

    return Contender(lambda count: loop.run_until_complete(repeat(count)))


def _requests(dev: "gpulane.Device") -> dict[str, Contender]:
    x, y = np.zeros((2, WORKGROUPS * request.WORKGROUP), np.float32)
    tuned, plain = (request.build_graph(dev, x.size, zero=zero) for zero in (False, True))
    rec = dev.recorder()
    ports = {"x": rec.input("x", x.shape, x.dtype), "y": rec.output("y", y.shape, y.dtype, zero=False)}
    rec.dispatch(dev.kernel(_WITH_A_SCALAR), {**ports, "k": rec.scalar("k", np.float32)}, threads=x.size)
    scaled, loop = rec.build(), asyncio.new_event_loop()
    inputs, with_scalar, out = {"x": x}, {"x": x, "k": np.float32(2)}, {"y": y}

    async def suspended() -> None:
        """The GPU finishes only after the task has yielded, as a real one does."""
        with contextlib.ExitStack() as held:
            held.enter_context(noop_kernel.busy())
            loop.call_soon(held.close)
            await tuned.run_async(inputs, out=out)

    return {
        RUN_WITH_OUT: calling(lambda: tuned.run(inputs, out=out)),
        "run()": calling(lambda: plain.run(inputs)),
        "run(out=, timeout_s=9), NumPy scalar": calling(
            lambda: scaled.run(with_scalar, out=out, timeout_s=9)
        ),
        RUN_ASYNC: _awaiting(loop, lambda: tuned.run_async(inputs, out=out)),
        "run_async(out=), suspended": _awaiting(loop, suspended),
    }


def of_gpulane(dev: "gpulane.Device") -> dict[str, dict[str, Contender]]:
    """By piece of work, gpulane's ways to do it. The first of each is the one to compare with peers."""
    kernel, rec = dev.kernel(submit.WGSL), dev.recorder()
    arguments = {"x": dev.upload(submit.X), "y": dev.zeros(submit.X.shape, submit.X.dtype)}
    for _ in range(256):
        rec.dispatch(kernel, arguments, threads=64)
    return {
        REQUEST: _requests(dev),
        MANY: {"run()": calling(rec.build().run)},
        SINGLE: {"dev.run": calling(lambda: dev.run(kernel, arguments, threads=64).wait())},
    }


class OtherCheckout:
    """A child process that has another checkout's gpulane, and measures it on demand."""

    def __init__(self, folder: Path, engine: str) -> None:
        packages = Path(sysconfig.get_path("platlib", vars={"platbase": folder.resolve() / ".dev/venv"}))
        if not any(packages.glob("gpulane-*")):
            raise SystemExit(f"There is no gpulane in {packages}. Run `tools/dev build` in {folder} first.")
        start = (
            "import site, sys; site.addsitedir(sys.argv[1]); import _host_calls as c; c.serve(sys.argv[2])"
        )
        self._child = subprocess.Popen(
            [sys.executable, "-S", "-c", start, packages, engine],
            cwd=Path(__file__).parent,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.package = Path(pickle.load(self._child.stdout))  # where the child found gpulane

    def ask(self, *question: object) -> object:
        pickle.dump(question, self._child.stdin)
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)

    def close(self) -> None:
        self._child.communicate()


@dataclass(frozen=True)
class Remote:
    """A Contender of another checkout."""

    checkout: OtherCheckout
    work: str
    way: str

    def sample(self, count: int) -> list[float]:
        return self.checkout.ask(self.work, self.way, "sample", count)

    def count(self) -> dict[str, float | None]:
        return self.checkout.ask(self.work, self.way, "count")


def serve(engine: str) -> None:
    """Answer an OtherCheckout's questions until it closes the pipe."""
    try:
        dev = gpulane.Device(engine=engine)
    except gpulane.ArgumentError:  # 0.1.0 neither knows nor needs GPULANE_DEBUG=unexecuted
        os.environ["GPULANE_DEBUG"] = os.environ["GPULANE_DEBUG"].replace("unexecuted", "")
        dev = gpulane.Device(engine=engine)
    contenders = of_gpulane(dev)
    _answer(os.path.dirname(gpulane.__file__))
    while sys.stdin.buffer.peek():
        work, way, method, *arguments = pickle.load(sys.stdin.buffer)
        _answer(getattr(contenders[work][way], method)(*arguments))


def _answer(value: object) -> None:
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.buffer.flush()
