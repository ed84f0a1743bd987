"""The GPU's clock against the host's, and the latency of a request."""

from __future__ import annotations

import time

import numpy as np

import gpulane

from ..answers import expect, expect_equal, random_words
from ..registry import device_check
from ..shaders import mix_graph, mixed

_STEPS = 4096
_SPIN = f"""
@group(0) @binding(0) var<storage, read_write> y: array<atomic<u32>, 64>;
@compute @workgroup_size(64) fn spin(@builtin(local_invocation_index) i: u32) {{
  var value = i + 1;
  for (var step = 0u; step < {_STEPS}u; step++) {{ value = (value ^ (value >> 7)) * 2654435761u + step; }}
  atomicAdd(&y[i], value);
}}
"""
# Work of this length makes the cost of submitting and waiting small beside it.
_LONG_ENOUGH_S = 0.02
# A system's watchdog may reset a GPU that is busy for a second or two.
_TOO_LONG_S = 0.25
_MOST_ATTEMPTS = 40
_LATENCY_BUDGET_S = 0.5
_MOST_REQUESTS = 2000


@device_check("timestamps", needs=("timestamp-query",))
def timestamps(dev: gpulane.Device) -> dict[str, float]:
    """A long request's GPU time is most of the host's wait for it, and never more."""
    one_workgroup = np.arange(1, 65, dtype=np.uint32)
    for step in range(_STEPS):
        one_workgroup = (one_workgroup ^ (one_workgroup >> 7)) * np.uint32(2654435761) + np.uint32(step)
    workgroups = 1
    for attempt in range(_MOST_ATTEMPTS):
        rec = dev.recorder()
        grid = (min(workgroups, 1 << 15), max(workgroups >> 15, 1))
        rec.dispatch(dev.kernel(_SPIN), {"y": rec.output("y", 64, np.uint32)}, workgroups=grid)
        graph, tag = rec.build(max_in_flight=1), f"selftest {attempt}"
        with dev.tag(tag):
            start = time.perf_counter()
            got = graph.run()["y"]
            wall_s = time.perf_counter() - start
        expect_equal("The result of the timed kernel", got, one_workgroup * np.uint32(workgroups))
        gpu_s = dev.gpu_time_s(tag) or 0.0
        problem = f"The GPU's clock gave {gpu_s:.6f} s for a request that took {wall_s:.6f} s on the host's."
        expect(0 <= gpu_s <= 1.05 * wall_s + 1e-4, problem)
        if wall_s >= _LONG_ENOUGH_S and gpu_s >= wall_s / 2:
            break
        if wall_s < _TOO_LONG_S:
            workgroups *= 2
    expect(gpu_s >= wall_s / 2, problem)
    profiled_s = graph.profile(budget_s=0.01).dispatches[0].gpu_s
    expect(profiled_s, f"A profile gave {profiled_s} s for a dispatch that took {gpu_s:.6f} s in a request.")
    return {"gpu_s": gpu_s, "wall_s": wall_s}


@device_check("latency")
def latency(dev: gpulane.Device) -> dict[str, float]:
    """Requests of 256 bytes in and out. Each has a new input, so that a stale answer is a wrong one."""
    graph, x = mix_graph(dev, 64), random_words(64)
    times: list[float] = []
    graph.run({"x": x, "key": 0})
    end = time.perf_counter() + _LATENCY_BUDGET_S
    while len(times) < _MOST_REQUESTS and (len(times) < 20 or time.perf_counter() < end):
        inputs = {"x": x, "key": len(times)}
        start = time.perf_counter()
        outputs = graph.run(inputs)
        times.append(time.perf_counter() - start)
        expect_equal(f"The answer to request {len(times)}", outputs["y"], mixed(x, len(times) - 1))
        x = outputs["y"]
    return {"median_s": float(np.median(times)), "p99_s": float(np.quantile(times, 0.99))}
