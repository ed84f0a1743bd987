"""`gpulane bench`, `profile` and `ceiling`."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import ArgumentError
from .._files import same_file
from . import _launch, _options
from ._output import Commands, console, format_bytes, format_percent, print_fields, print_json, print_line
from ._shader_file import read_shader

if TYPE_CHECKING:
    import gpulane

_STOPPED = {
    "settled": "the median settled",
    "budget": "the budget ended before the median settled",
    "max_samples": "that is the most; the median did not settle",
}


def register(commands: Commands) -> None:
    bench = commands.add_parser(
        "bench",
        help="time your own shader on the GPU's clock",
        description="Time a shader: many repeats in each submission, sampled until the median settles.",
    )
    _launch.add_launch_options(
        bench, example="gpulane bench scale.wgsl x=random:1000000 y=zeros:1000000 p.factor=2 --bytes 8e6"
    )
    _options.add_cache_option(bench)
    bench.add_argument("--rotate", action="append", metavar="NAME", help="go cold on this binding alone")
    bench.add_argument(
        "--barriers", choices=("serial", "hazard", "markers", "none"), help="between entry points"
    )
    bench.add_argument(
        "--only", action="append", metavar="ENTRY", help="time this entry point, or index, alone"
    )
    bench.add_argument(
        "--bytes", type=_options.above_zero, metavar="N", help="read and written, to give GB/s"
    )
    bench.add_argument("--flops", type=_options.above_zero, metavar="N", help="operations, to give GFLOP/s")
    bench.add_argument(
        "--ceiling", action="store_true", help="also state those rates as shares of the device's"
    )
    bench.add_argument(
        "--repeats", type=_options.positive, metavar="N", help="in each sample; default: about 5 ms"
    )
    _options.add_budget_option(bench, 1.0, "the most time to sample for")
    _options.add_json_option(bench)
    bench.set_defaults(run=_bench)

    profile = commands.add_parser(
        "profile",
        help="show where the time of a shader's entry points goes",
        description="Time each entry point of a shader. By default all of them run, in the file's order.",
    )
    _launch.add_launch_options(
        profile, example="gpulane profile steps.wgsl x=x.npy y=zeros:1024 --trace trace.json"
    )
    profile.add_argument(
        "--trace", type=Path, metavar="FILE", help="write a Chrome trace, which Perfetto opens"
    )
    _options.add_budget_option(profile, 0.5, "the most time to sample for")
    _options.add_json_option(profile)
    profile.set_defaults(run=_profile)

    ceiling = commands.add_parser(
        "ceiling",
        help="measure the most that this device can do",
        description="Measure a device's copy bandwidth, arithmetic rate and dispatch overhead.",
    )
    _options.add_budget_option(ceiling, 3.0, "the time for all the sampling")
    _options.add_json_option(ceiling)
    _options.add_device_options(ceiling)
    ceiling.set_defaults(run=_ceiling)


def _bench(args: argparse.Namespace) -> None:
    import gpulane

    if args.ceiling and not (args.bytes or args.flops):
        raise ArgumentError("--ceiling needs the kernel's work: add --bytes or --flops.")
    if args.rotate and args.cache != "cold":
        raise ArgumentError("--rotate needs --cache cold.")
    shader = read_shader(args.shader, args.include_dir)
    with _options.open_device(args) as dev:
        launch = _launch.prepare(dev, shader, args)
        result = gpulane.benchmark(
            launch.graph(),
            cache=args.cache,
            rotate=args.rotate,
            barriers=args.barriers,
            only=args.only and [int(w) if w.isascii() and w.isdigit() else w for w in args.only],
            traffic_bytes=args.bytes,
            flops=args.flops,
            repeats=args.repeats,
            budget_s=args.budget,
            timeout_s=args.timeout,
        )
        ceiling = gpulane.ceiling(dev, budget_s=3 * args.budget) if args.ceiling else None
        if args.json:
            print_json(
                {**_options.device_fields(dev), **result.to_dict(), "ceiling": ceiling and ceiling.to_dict()}
            )
            return
        print_fields([("device", _options.describe(dev)), ("ran", launch), *_bench_fields(result, ceiling)])
    for table in (result.table(), result.histogram()):
        print_line()
        console().print(table)


def _bench_fields(result: gpulane.Benchmark, ceiling: gpulane.Ceiling | None) -> list[tuple[str, object]]:
    cache = result.cache
    if result.rotated_copies:
        cache += f": {result.rotated_copies} copies, {format_bytes(result.rotated_bytes)} in all"
    samples = (
        f"{len(result.wall.samples_s)}, of {result.repeats} repeat(s) each; {_STOPPED[result.stop_reason]}"
    )
    fields: list[tuple[str, object]] = [("cache", cache), ("samples", samples)]
    if result.dispatch_count > 1:
        fields.append(("barriers", f"{result.barrier_count} ({result.barriers})"))
    if result.gpu is None:
        fields.append(("gpu time", "unknown: this device has no usable timestamps"))
    for name, rate, unit, most in (
        ("bandwidth", result.gb_per_s, "GB/s", ceiling and ceiling.copy_gb_per_s),
        ("arithmetic", result.gflop_per_s, "GFLOP/s", ceiling and ceiling.f32_gflop_per_s),
    ):
        if rate is not None:
            share = f", {format_percent(rate / most)} of this device's {most:.4g}" if most else ""
            fields.append((name, f"{rate:.4g} {unit}{share}"))
    return fields


def _profile(args: argparse.Namespace) -> None:
    shader = read_shader(args.shader, args.include_dir)
    with _options.open_device(args) as dev:
        launch = _launch.prepare(dev, shader, args, every_entry=True)
        if args.trace and any(same_file(args.trace, file) for file in (*shader.files, *launch.files)):
            raise ArgumentError(f"The trace {args.trace} would replace an input.")
        result = launch.graph().profile(budget_s=args.budget, timeout_s=args.timeout)
        if args.trace:
            result.write_trace(args.trace)
        if args.json:
            print_json({**_options.device_fields(dev), **result.to_dict()})
            return
        trace = [("trace", args.trace)] if args.trace else []
        print_fields(
            [("device", _options.describe(dev)), ("ran", launch), ("samples", result.samples), *trace]
        )
    print_line()
    console().print(result.table(by="dispatch" if len(result.labels) == len(result.dispatches) else "label"))


def _ceiling(args: argparse.Namespace) -> None:
    import gpulane

    with _options.open_device(args) as dev:
        result = gpulane.ceiling(dev, budget_s=args.budget)
        if args.json:
            print_json({**_options.device_fields(dev), **result.to_dict()})
            return
        print_line(f"{_options.describe(dev)}\n")
    console().print(result.table())
