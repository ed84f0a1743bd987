"""Whether `Graph.check` and `Graph.trace` find a planted fault, and nothing else."""

from __future__ import annotations

import numpy as np

import gpulane

from ..answers import expect, expect_equal
from ..registry import device_check

_LENGTH = 1000
_LOOK_UP = """
@group(0) @binding(0) var<storage, read> ids: array<u32>;
@group(0) @binding(1) var<storage, read> table: array<u32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(64)
fn look_up(@builtin(global_invocation_id) id: vec3u) {
  if (id.x < arrayLength(&y)) { y[id.x] = bitcast<f32>(table[ids[id.x]]); }
}
"""


@device_check("finding-faults")
def finding_faults(dev: gpulane.Device) -> None:
    numbers = np.append(np.arange(1, _LENGTH + 1), np.nan).astype(np.float32)
    rec = dev.recorder()
    arguments = {"ids": rec.input("ids", _LENGTH, np.uint32), "table": dev.upload(numbers.view(np.uint32))}
    rec.dispatch(dev.kernel(_LOOK_UP), {**arguments, "y": rec.scratch(_LENGTH, np.float32)}, threads=_LENGTH)
    graph = rec.build()
    ids = np.arange(_LENGTH, dtype=np.uint32)[::-1].copy()

    def expect_faults(what: str, *wanted: tuple[str, str, int]) -> None:
        report = graph.check({"ids": ids})
        found = tuple((fault.kind, fault.binding, fault.index) for fault in report.faults)
        expect(found[:1] == wanted, f"The check of a request with {what} says: {report}")
        expect(report.bounds_checked or dev.engine != "vulkan", " ".join(report.not_checked))

    expect_faults("no fault")
    expect_equal("The traced scratch", graph.trace({"ids": ids})["y"], numbers[ids])
    ids[700] = _LENGTH
    expect_faults("a NaN at 700", ("nan", "y", 700))
    if dev.engine == "vulkan":
        ids[[300, 900]] = 900_000, 800_000
        expect_faults("the index 900000", ("out_of_bounds", "table", 900_000))
