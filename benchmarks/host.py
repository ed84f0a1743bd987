"""The host's CPU time, allocations and ioctls on a production driver, beside the peers and bare Vulkan.

The driver runs over a kernel that executes nothing. So there is no answer to check, all work is finished as
soon as it is submitted, and the kernel's own time is left out. `tools/dev bench host --chip CHIP` chooses
the chip, and may be repeated.
"""

import contextlib
import functools
import sys
from pathlib import Path

import noop_kernel
import numpy as np

import _floor
import _host_calls
import _setup
import request
import submit
from _harness import Report, Samples, fastest, interleave
from _host_calls import MANY, REQUEST, RUN_ASYNC, RUN_WITH_OUT, SINGLE, WORKGROUPS, Contender, calling
from _peers import SPIN_S, Peer

DISPATCHES = {MANY: 256, SINGLE: 1}
HEADERS = {
    "cpu_s": "CPU time",
    "least_cpu_s": "least",
    "own_allocations": "own allocations",
    "python_allocations": "Python's",
    "driver_allocations": "driver's",
    "ioctls": "ioctls",
    "command_bytes": "command bytes",
}
X, Y = np.zeros((2, WORKGROUPS * request.WORKGROUP), np.float32)


def ways_of_peer(peer: Peer, work: str) -> dict[str, Contender]:
    if work == REQUEST:
        return {way: calling(call) for way, call in peer.requests(request.WGSL, X, Y, WORKGROUPS).items()}
    send = peer.submitter(
        submit.WGSL, [peer.upload(submit.X), peer.buffer(submit.X.nbytes)], DISPATCHES[work]
    )
    waits = {"block": peer.wait, "spin": peer.spin_and_wait}
    return {way: calling(lambda wait=wait: (send(), wait())) for way, wait in waits.items()}


def ways_of_floor(adapter_name: str, work: str) -> dict[str, Contender]:
    def waiting(spin_s: float) -> Contender:
        make = functools.partial(_floor.Floor, adapter_name, spin_s=spin_s)
        if work == REQUEST:
            floor = make(request.GLSL, X, workgroups=WORKGROUPS, dispatches=1)
            return Contender(lambda count: floor.repeat(count, X, Y))
        return Contender(make(submit.GLSL, submit.X, workgroups=1, dispatches=DISPATCHES[work]).repeat)

    return {"block": waiting(0), "spin": waiting(SPIN_S)}


def measure(contenders: dict[str, Contender], seconds: float, rounds: int) -> dict[str, Samples]:
    samplers = {name: one.sample for name, one in contenders.items()}
    return interleave(samplers, seconds=seconds, rounds=rounds, warmup=2)


def best_way(report: Report, name: str, ways: dict[str, Contender], seconds: float) -> Contender:
    best = fastest(measure(ways, seconds, rounds=5), list(ways))
    report.note(f"The cheapest of {len(ways)} ways for {name}: {best}")
    return ways[best]


def compare(
    report: Report,
    work: str,
    ours: dict[str, Contender],
    peers: dict[str, Contender],
    other: _host_calls.OtherCheckout | None,
    seconds: float,
) -> None:
    contenders = {f"gpulane {way}": one for way, one in ours.items()}
    if other:
        contenders |= {f"other checkout {way}": _host_calls.Remote(other, work, way) for way in ours}
    contenders |= peers
    times = measure(contenders, seconds, rounds=20)
    rows = {
        name: {"cpu_s": times[name].median_s, "least_cpu_s": times[name].least_s, **one.count()}
        for name, one in contenders.items()
    }
    report.figures(work, HEADERS, rows)
    first, peer = next(iter(contenders)), fastest(times, _setup.PEERS)
    report.ratio(f"{work}: {peer} / gpulane", times[peer], times[first])
    report.ratio(f"{work}: gpulane / bare Vulkan", times[first], times[_floor.NAME])
    if work == REQUEST:
        report.ratio("run_async / run", times[f"gpulane {RUN_ASYNC}"], times[f"gpulane {RUN_WITH_OUT}"])
        report.figure("gpulane's own allocations with out=", rows[first]["own_allocations"], at_most=0)
    for way in ours if other else ():
        label = f"{work}, {way}: this checkout / the other"
        report.ratio(label, times[f"gpulane {way}"], times[f"other checkout {way}"], at_most=1)


def main() -> int:
    parser = _setup.parser(__doc__, paced=False)
    parser.add_argument(
        "--against", type=Path, metavar="FOLDER", help="another built checkout, to take turns"
    )
    args = parser.parse_args()
    dev, report = _setup.open_unexecuted("host", args, noop_kernel.CHIP)
    other = args.against and _host_calls.OtherCheckout(args.against, args.engine)
    if other:
        report.note(f"The other checkout's package: {other.package}")
    makers = {peer.name: functools.partial(ways_of_peer, peer) for peer in _setup.open_peers(dev)}
    makers[_floor.NAME] = functools.partial(ways_of_floor, dev.adapter.name)
    with contextlib.closing(other) if other else contextlib.nullcontext():
        for work, ours in _host_calls.of_gpulane(dev).items():
            report.note("")
            peers = {
                name: best_way(report, name, make(work), args.seconds * 0.02) for name, make in makers.items()
            }
            compare(report, work, ours, peers, other, args.seconds * (0.4 if work == REQUEST else 0.2))
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
