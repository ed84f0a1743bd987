"""A request, and chains of dispatches, beside PyTorch's CUDA Graphs on the same NVIDIA GPU.

It needs a PyTorch with CUDA and Triton, which the machine must already have. The work is that of request.py
and submit.py. Both sides spin while they wait.
"""

import argparse
import importlib.util
import sys
from collections.abc import Callable

import numpy as np

import _setup
import gpulane
import request
import submit
from _harness import Report, Sampler, fastest, interleave, timed

OURS, THEIRS = "gpulane", "CUDA Graphs"
NVIDIA = 0x10DE
# Floats in a request.
SIZES = (1 << 10, 1 << 18)
CHAINS = (1, 256)


def compare_request(dev: gpulane.Device, report: Report, args: argparse.Namespace, size: int) -> None:
    import _cuda

    x, y = np.zeros((2, size), np.float32)

    def checked(call: Callable[[], object]) -> Sampler:
        return request.checked(timed(call), x, lambda: y, args.pause_s)

    graph, inputs, outputs = request.build_graph(dev, size, zero=False), {"x": x}, {"y": y}
    ways = {name: checked(call) for name, call in _cuda.requests(x, y).items()}
    samplers = {OURS: checked(lambda: graph.run(inputs, out=outputs)), **ways}
    results = interleave(samplers, seconds=args.seconds / 4)
    report.table(f"One request of {size} floats", results)
    best = results[fastest(results, list(ways))]
    report.ratio(f"A request of {size} floats, {THEIRS} / {OURS}", best, results[OURS])


def compare_chain(dev: gpulane.Device, report: Report, args: argparse.Namespace, dispatches: int) -> None:
    import _cuda

    ways = {
        name: submit.of_calls(dispatches, chain.submitter, chain.wait, chain.read)
        for name, chain in _cuda.chains(submit.X).items()
    }
    contenders = {OURS: submit.of_graph(dev, dispatches), **ways}
    for title, way in (("Host time to submit", "host"), ("Round trip of", "round trip")):
        results = submit.measure(contenders, args.seconds / 8, way)
        report.table(f"{title} a chain of {dispatches}", results)
        best = results[fastest(results, list(ways))]
        report.ratio(f"{title} a chain of {dispatches}, {THEIRS} / {OURS}", best, results[OURS])


def main() -> int:
    args = _setup.parser(__doc__).parse_args(namespace=submit.OPTIONS)
    dev, report = _setup.open_device("cuda_graphs", args)
    if dev.adapter.vendor_id != NVIDIA or not all(map(importlib.util.find_spec, ("torch", "triton"))):
        report.note("Nothing was measured: this needs an NVIDIA GPU, PyTorch with CUDA, and Triton.")
        return 0
    import _cuda

    report.note(_cuda.open_gpu(dev.adapter.gpu_id or ""))
    for size in SIZES:
        compare_request(dev, report, args, size)
    for dispatches in CHAINS:
        compare_chain(dev, report, args, dispatches)
    return report.finish(args)


if __name__ == "__main__":
    sys.exit(main())
