"""Graphs that take a chosen time on the device, and whose answers cost the host almost nothing to check."""

import time

import numpy as np

import gpulane

_MULTIPLIER, _INCREMENT, _STEPS = 1664525, 1013904223, 1000
# Every workgroup does the same work, so their number sets the time and leaves the answer alone.
_WGSL = f"""
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<atomic<u32>>;
@group(0) @binding(2) var<uniform> multiplier: u32;
@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) i: u32) {{
  var value = x[i];
  for (var step = 0u; step < {_STEPS}u; step++) {{ value = value * multiplier + {_INCREMENT}u; }}
  atomicStore(&y[i], value);
}}
"""
_WIDTH = 64
# The input is longer than the kernel needs, so that one that is never freed shows in the process's memory.
_RAMP = np.arange(4096, dtype=np.uint32)


class Load:
    """A chain of dispatches, each of which advances a random number generator that the last one left."""

    def __init__(
        self, dev: gpulane.Device, workgroups: int, *, dispatches: int = 1, **options: object
    ) -> None:
        rec, kernel = dev.recorder(), dev.kernel(_WGSL)
        source = rec.input("x", _RAMP.shape, np.uint32)
        scratch = [rec.scratch(_WIDTH, np.uint32, zero=False) for _ in range(min(2, dispatches - 1))]
        output = rec.output("y", _WIDTH, np.uint32, zero=False)
        for target in [*(scratch[index % 2] for index in range(dispatches - 1)), output]:
            rec.dispatch(kernel, {"x": source, "y": target, "multiplier": _MULTIPLIER}, workgroups=workgroups)
            source = target
        self.graph = rec.build(**options)
        # All the steps together are one multiplication and one addition.
        power = pow(_MULTIPLIER, _STEPS * dispatches, (_MULTIPLIER - 1) << 32)
        self._factor = np.uint32(power % 2**32)
        self._offset = np.uint32((power - 1) // (_MULTIPLIER - 1) * _INCREMENT % 2**32)

    @staticmethod
    def inputs(number: int) -> dict[str, np.ndarray]:
        """A new array for each number, so that a stale answer is a wrong one."""
        return {"x": _RAMP + np.uint32(number)}

    def check(self, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]) -> None:
        if not np.array_equal(outputs["y"], inputs["x"][:_WIDTH] * self._factor + self._offset):
            raise RuntimeError(f"WRONG ANSWER to request {inputs['x'][0]}: {outputs['y']}")

    def run(self, number: int, timeout_s: float | None = None) -> float:
        """Make a request, check its answer, and return the seconds that the call took."""
        inputs, start = self.inputs(number), time.perf_counter()
        outputs = self.graph.run(inputs, timeout_s=timeout_s)
        elapsed_s = time.perf_counter() - start
        self.check(inputs, outputs)
        return elapsed_s

    async def run_async(self, number: int, timeout_s: float | None = None) -> float:
        """As `run`, for a task."""
        inputs, start = self.inputs(number), time.perf_counter()
        outputs = await self.graph.run_async(inputs, timeout_s=timeout_s)
        elapsed_s = time.perf_counter() - start
        self.check(inputs, outputs)
        return elapsed_s


def workgroups_for(dev: gpulane.Device, dispatch_s: float) -> int:
    """The number of workgroups that makes one dispatch take about so long."""
    workgroups, dispatches = 1, 8
    while True:
        load = Load(dev, workgroups, dispatches=dispatches)
        taken_s = min(load.run(number) for number in range(5)) / dispatches
        if taken_s >= dispatch_s / 2:
            return max(1, round(workgroups * dispatch_s / taken_s))
        workgroups *= 2
