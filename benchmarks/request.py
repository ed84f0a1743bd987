"""A full request (write an input, one dispatch, read the output) beside the peers and a bare Vulkan loop."""

import sys
from collections.abc import Callable

import numpy as np

import _floor
import _setup
import gpulane
from _harness import Sampler, fastest, interleave, paced, timed
from _peers import SPIN_S

WGSL = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = 2.0 * x[id.x] + 1.0; }
"""
GLSL = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) writeonly buffer Y { float y[]; };
void main() { y[gl_GlobalInvocationID.x] = 2.0 * x[gl_GlobalInvocationID.x] + 1.0; }
"""
WORKGROUP = 64
# The peers and the floor reuse their output array and do not clear it; OURS does the same.
OURS, DEFAULTS = "gpulane (out=, zero=False)", "gpulane (defaults)"
NO_SPIN = "gpulane (out=, zero=False, spin_s=0)"
_RANDOM = np.random.default_rng(0)


def build_graph(dev: "gpulane.Device", length: int, *, zero: bool) -> "gpulane.Graph":
    recorder = dev.recorder()
    x = recorder.input("x", (length,), np.float32)
    y = recorder.output("y", (length,), np.float32, zero=zero)
    recorder.dispatch(dev.kernel(WGSL), {"x": x, "y": y}, threads=length)
    return recorder.build()


def checked(sampler: Sampler, x: np.ndarray, answer: Callable[[], np.ndarray], pause_s: float) -> Sampler:
    """Each turn has a new input, so a stale answer is a wrong one."""
    sampler = paced(sampler, pause_s)

    def sample(count: int) -> list[float]:
        x[:] = _RANDOM.integers(0, 1 << 20, x.size)
        times = sampler(count)
        np.testing.assert_array_equal(answer(), 2 * x + 1)
        return times

    return sample


def main() -> int:
    parser = _setup.parser(__doc__)
    parser.add_argument("--workgroups", type=int, default=16, help=f"each handles {WORKGROUP} floats")
    args = parser.parse_args()
    dev, report = _setup.open_device("request", args)
    x, y = np.zeros((2, args.workgroups * WORKGROUP), np.float32)

    def check(sampler: Sampler, answer: Callable[[], np.ndarray] = lambda: y) -> Sampler:
        return checked(sampler, x, answer, args.pause_s)

    tuned, plain = (build_graph(dev, x.size, zero=zero) for zero in (False, True))
    inputs, outputs, last = {"x": x}, {"y": y}, {}
    samplers = {
        OURS: check(timed(lambda: tuned.run(inputs, out=outputs))),
        DEFAULTS: check(timed(lambda: plain.run(inputs), after=last.update), lambda: last["y"]),
    }
    sleeper = gpulane.Device(adapter=dev.adapter, engine=dev.engine, spin_s=0)
    patient = build_graph(sleeper, x.size, zero=False)
    samplers[NO_SPIN] = check(timed(lambda: patient.run(inputs, out=outputs)))

    def add_fastest(name: str, ways: dict[str, Sampler]) -> None:
        best = fastest(interleave(ways, seconds=args.seconds / 10), list(ways))
        report.note(f"The fastest of {len(ways)} ways for {name}: {best}")
        samplers[name] = ways[best]

    def floor(spin_s: float) -> Sampler:
        loop = _floor.Floor(
            dev.adapter.name, GLSL, x, workgroups=args.workgroups, dispatches=1, spin_s=spin_s
        )
        return check(lambda count: loop.request(x, y, count))

    for peer in _setup.open_peers(dev):
        ways = peer.requests(WGSL, x, y, args.workgroups)
        add_fastest(peer.name, {way: check(timed(call)) for way, call in ways.items()})
    if _setup.has_floor(dev):
        add_fastest(_floor.NAME, {"block": floor(0), "spin": floor(SPIN_S)})

    results = interleave(samplers, seconds=args.seconds * 0.8, rounds=50)
    report.table(f"One request of {x.size} floats", results)
    peer = fastest(results, _setup.PEERS)
    report.ratio(f"{peer} / gpulane", results[peer], results[OURS], at_least=1.5)
    report.ratio(f"{peer} / gpulane with defaults", results[peer], results[DEFAULTS])
    if _floor.NAME in results:
        report.ratio("gpulane / bare Vulkan", results[OURS], results[_floor.NAME], at_most=1.15)
        report.ratio("gpulane with defaults / bare Vulkan", results[DEFAULTS], results[_floor.NAME])
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
