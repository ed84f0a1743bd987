"""The host's CPU time for a request of 256 dispatches that all use a buffer which the request names.

It runs over a kernel that executes nothing, as host.py does, and takes --chip likewise. gpulane's time
includes its wait. A peer's is only that of binding, encoding and submitting, with the buffer in a group of
its own.
"""

import itertools
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import noop_kernel

import _setup
import gpulane
import submit
from _harness import fastest, interleave
from _peers import Peer

DISPATCHES, IN_TURN = 256, 64
FIXED, KNOWN, NEW = "fixed buffers", f"{IN_TURN} buffers in turn", "a buffer never seen before"
# By case, the number of other buffers. With one for each dispatch, no two dispatches have the same bindings.
CASES = {"Dispatches that bind the same buffers": 1, "Dispatches with weights of their own": DISPATCHES}
_PEER_WGSL = submit.WGSL.replace("@group(0) @binding(1)", "@group(1) @binding(0)")


@dataclass(frozen=True)
class Contender:
    """`call` is timed with each result of `make`, which is not. `settle` follows a batch, off the clock."""

    make: Callable[[], object]
    call: Callable[[object], object]
    settle: Callable[[], object]

    def batch_s(self) -> float:
        arguments, call = [self.make() for _ in range(IN_TURN)], self.call
        self.settle()
        start = time.process_time()
        for argument in arguments:
            call(argument)
        elapsed_s = time.process_time() - start
        del arguments, argument
        self.settle()
        return elapsed_s / IN_TURN

    def sample(self, count: int) -> list[float]:
        return [self.batch_s() for _ in range(count)]


def of_gpulane(dev: gpulane.Device, weight_count: int) -> dict[str, Contender]:
    kernel, weights = dev.kernel(submit.WGSL), [dev.upload(submit.X) for _ in range(weight_count)]

    def build(y: gpulane.Buffer | None) -> gpulane.Graph:
        rec = dev.recorder()
        target = y or rec.parameter("y", submit.X.shape, submit.X.dtype)
        for x in itertools.islice(itertools.cycle(weights), DISPATCHES):
            rec.dispatch(kernel, {"x": x, "y": target}, threads=submit.X.size)
        return rec.build()

    def new() -> dict[str, gpulane.Buffer]:
        return {"y": dev.upload(submit.X)}

    return {
        FIXED: Contender(dict, build(dev.upload(submit.X)).run, dev.synchronize),
        KNOWN: Contender(
            itertools.cycle([new() for _ in range(IN_TURN)]).__next__, build(None).run, dev.synchronize
        ),
        NEW: Contender(new, build(None).run, dev.synchronize),
    }


def of_peer(peer: Peer, weight_count: int) -> Contender:
    pipeline, device, send = peer.pipeline(_PEER_WGSL), peer.device, peer.queue.submit
    groups = [peer.bind_group(pipeline, [peer.upload(submit.X)]) for _ in range(weight_count)]
    layout, repeats = pipeline.get_bind_group_layout(1), range(DISPATCHES)

    def call(y: object) -> None:
        group = device.create_bind_group(layout=layout, entries=[{"binding": 0, "resource": {"buffer": y}}])
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        bind, dispatch = compute.set_bind_group, compute.dispatch_workgroups
        compute.set_pipeline(pipeline)
        bind(1, group)
        if weight_count == 1:
            bind(0, groups[0])
            for _ in repeats:
                dispatch(1)
        else:
            for weights in groups:
                bind(0, weights)
                dispatch(1)
        compute.end()
        send([encoder.finish()])

    def settle() -> None:
        send([])  # so that no upload is left for the next submission
        peer.wait()

    return Contender(lambda: peer.upload(submit.X), call, settle)


def main() -> int:
    args = _setup.parser(__doc__, paced=False).parse_args()
    dev, report = _setup.open_unexecuted("parameters", args, noop_kernel.CHIP)
    peers = _setup.open_peers(dev)
    for case, weight_count in CASES.items():
        contenders = of_gpulane(dev, weight_count) | {
            peer.name: of_peer(peer, weight_count) for peer in peers
        }
        for name, one in contenders.items():
            with noop_kernel.counting() as counts:
                one.batch_s()
            if counts.submissions < IN_TURN:
                raise SystemExit(f"With {name}, {IN_TURN} calls made only {counts.submissions} submissions.")
        samplers = {name: one.sample for name, one in contenders.items()}
        times = interleave(samplers, seconds=args.seconds / len(CASES), rounds=10, warmup=2)
        rows = {name: {"cpu_s": one.median_s, "least_cpu_s": one.least_s} for name, one in times.items()}
        report.figures(case, {"cpu_s": "CPU time", "least_cpu_s": "least"}, rows)
        peer = fastest(times, _setup.PEERS)
        report.ratio(f"{case}: {KNOWN} / {FIXED}", times[KNOWN], times[FIXED], at_most=1.5)
        report.ratio(f"{case}: {peer} / {NEW}", times[peer], times[NEW], at_least=3)
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
