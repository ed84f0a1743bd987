"""`gpulane demo`: a request of four kernels, recorded once, then run and checked many times."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import Error
from . import _options
from ._output import Commands, format_seconds, print_fields, print_json, print_line

if TYPE_CHECKING:
    from numpy.typing import NDArray

    import gpulane

    Layers = list[tuple[NDArray[Any], NDArray[Any]]]

_WIDTHS = (128, 64, 10)
_TOLERANCE = 1e-4


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "demo",
        help="serve a small classifier, check it against NumPy and time it",
        description="Record a four-kernel classifier as a graph, send it requests, check every answer "
        "against NumPy, and print the latency.",
    )
    parser.add_argument("--requests", type=_options.positive, default=500, metavar="N", help="default: 500")
    _options.add_json_option(parser)
    _options.add_device_options(parser)
    parser.set_defaults(run=_run)


def _record(dev: gpulane.Device, layers: Layers) -> gpulane.Graph:
    import numpy as np

    source = Path(__file__).with_suffix(".wgsl")
    rec = dev.recorder()
    features = rec.input("features", (_WIDTHS[0],), np.float32)
    temperature = rec.scalar("temperature", np.float32)
    probabilities = rec.output("probabilities", (_WIDTHS[-1],), np.float32)

    x = rec.scratch((_WIDTHS[0],), np.float32)
    rec.dispatch(dev.kernel(source, entry="normalise"), {"x": features, "y": x}, workgroups=(1, 1, 1))
    for index, (weights, bias) in enumerate(layers, 1):
        dense = dev.kernel(source, entry="dense", constants={"relu": index < len(layers)})
        y = rec.scratch(bias.shape, np.float32)
        arguments = {"x": x, "y": y, "weights": dev.upload(weights), "bias": dev.upload(bias)}
        rec.dispatch(dense, arguments, threads=bias.size)
        x = y
    softmax = dev.kernel(source, entry="softmax")
    rec.dispatch(softmax, {"x": x, "y": probabilities, "temperature": temperature}, workgroups=(1, 1, 1))
    return rec.build()


def _reference(layers: Layers, features: NDArray[Any], temperature: float) -> NDArray[Any]:
    import numpy as np

    x = features.astype(np.float64)
    x = (x - x.mean()) / np.sqrt(x.var() + 1e-5)
    for index, (weights, bias) in enumerate(layers, 1):
        x = x @ weights + bias
        x = np.maximum(x, 0) if index < len(layers) else x
    x = np.exp((x - x.max()) / temperature)
    return np.asarray(x / x.sum())


def _run(args: argparse.Namespace) -> None:
    import itertools

    import numpy as np

    random = np.random.default_rng(0)
    layers = [
        (random.standard_normal((n, m), np.float32) * n**-0.5, random.standard_normal(m, np.float32))
        for n, m in itertools.pairwise(_WIDTHS)
    ]
    times, worst = [], 0.0
    with _options.open_device(args) as dev:
        start = time.perf_counter()
        graph = _record(dev, layers)
        build_s = time.perf_counter() - start
        for index in range(args.requests):
            features, temperature = random.standard_normal(_WIDTHS[0], np.float32), random.uniform(0.5, 2)
            start = time.perf_counter()
            answer = graph.run({"features": features, "temperature": temperature})["probabilities"]
            times.append(time.perf_counter() - start)
            error = float(np.abs(answer - _reference(layers, features, temperature)).max())
            if not error <= _TOLERANCE:
                raise Error(
                    f"Answer {index} from {_options.describe(dev)} differs from NumPy's by {error:g}, "
                    f"and may differ by {_TOLERANCE:g}."
                )
            worst = max(worst, error)
        p50_s, p99_s = np.percentile(times, [50, 99], method="inverted_cdf").tolist()
        if args.json:
            figures = {"build_s": build_s, "p50_s": p50_s, "p99_s": p99_s, "max_error": worst}
            print_json({**_options.device_fields(dev), "requests": args.requests, **figures})
            return
        print_line(f"A {'-'.join(map(str, _WIDTHS))} classifier: normalise, dense + ReLU, dense, softmax.\n")
        print_fields(
            [
                ("device", _options.describe(dev)),
                (
                    "graph",
                    f"4 dispatches, {graph.barrier_count} barriers, ready in {format_seconds(build_s)}",
                ),
                ("check", f"all {args.requests} answers match NumPy (largest error {worst:.1e})"),
                (
                    "latency",
                    f"p50 {format_seconds(p50_s)}, p99 {format_seconds(p99_s)}, from input to answer",
                ),
            ]
        )
