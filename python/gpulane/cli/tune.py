"""`gpulane tune`: find the fastest override constants of a user's shader, or the fastest of several."""

from __future__ import annotations

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._errors import ArgumentError, CompileError, Error, UnsupportedError
from . import _launch, _options
from ._output import Commands, console, print_fields, print_json, print_line
from ._shader_file import ShaderFile, read_shader

if TYPE_CHECKING:
    import gpulane

Grid = dict[str, list[_options.Number]]


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "tune",
        help="find the fastest constants for your own shader",
        description="Check and time every combination of constants, and save the fastest that is right.\n"
        "A sweep that was interrupted goes on from where it stopped.",
    )
    _launch.add_launch_options(
        parser,
        example="gpulane tune scale.wgsl x=random:65536 y=zeros:65536 p.factor=2 --constant size=32,64,128",
        constant_help="the values to try, as in size=32,64,128; may be repeated",
    )
    parser.add_argument(
        "--variant", action="append", default=[], metavar="FILE", help="another shader for the same job"
    )
    parser.add_argument(
        "--expect",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="a binding's right answer; default: what the first shader gives",
    )
    parser.add_argument(
        "--tolerance", type=float, default=1e-3, metavar="SHARE", help="for floats; default: 0.001"
    )
    _options.add_cache_option(parser)
    _options.add_budget_option(parser, 0.5, "the most time to sample each candidate for")
    parser.add_argument("--name", help="the sweep's name in the store; default: the shader's")
    parser.add_argument("--store", type=Path, metavar="DIR", help="default: `tuning` in the cache folder")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--force", action="store_true", help="measure again what the store already has")
    mode.add_argument("--lookup", action="store_true", help="print the saved winner, and measure nothing")
    _options.add_json_option(parser)
    parser.set_defaults(run=_run)


def _sample(dev: gpulane.Device, shader: ShaderFile, entry: str | None, grid: Grid) -> gpulane.Kernel:
    """Some candidate of a shader that compiles, from which to learn its bindings."""
    import gpulane

    errors = []
    for candidate in gpulane.Sweep("sample", "", constants=grid).candidates:
        try:
            return _options.compile_shader(dev, shader, entry=entry, constants=candidate.constants)
        except (ArgumentError, CompileError, UnsupportedError) as error:
            errors.append(error)
    raise errors[0]


def _grids(shaders: list[ShaderFile], grid: Grid) -> list[Grid]:
    """Each shader sweeps the constants that it declares. They all refuse a name that none has."""
    declared = [_options.override_names(shader) for shader in shaders]
    unknown = set(grid).difference(*declared)
    return [{name: grid[name] for name in grid if name in names or name in unknown} for names in declared]


def _shape(launch: _launch.Launch, words: list[str]) -> dict[str, Any]:
    """The arrays' shapes, and the other arguments as they were typed, since a size is often among them."""
    from ._binding_names import resolve, resolve_member

    shape: dict[str, Any] = {
        one.name: one.elements or one.array.shape for one in launch.arguments if one.length is not None
    }
    bindings = {one.name: one.binding for one in launch.arguments}
    others = bindings.keys() - shape.keys()
    for target, _, text in (word.partition("=") for word in words):
        found = resolve(target, bindings) or resolve_member(target, bindings)
        shape |= {".".join((name, *path)): text for name, path in found if name in others}
    return shape


def _expected(launch: _launch.Launch, args: argparse.Namespace) -> Any:
    """A check of each output in the form in which `gpulane run` saves it."""
    from .._tuning.answers import mismatch
    from ._argument_values import File, Numbers, parse_value
    from ._kernel_arguments import find

    writable = {one.name: one for one in launch.arguments if one.binding["writable"]}
    limit = launch.steps[0].kernel.device.limits.max_storage_binding_bytes
    given = {}
    for word in args.expect:
        target, _, text = word.partition("=")
        output = find(target, list(writable.values()))
        value = output and parse_value(word, text, names=[output.name], max_bytes=limit)
        if not output or not isinstance(value, File | Numbers):
            raise ArgumentError(f"--expect {word} must be NAME=FILE.npy, for one of: {', '.join(writable)}")
        given[output.name] = value.array.astype(float) if isinstance(value, Numbers) else value.array

    def check(outputs: dict[str, Any]) -> None:
        results = {name: writable[name].result(array) for name, array in outputs.items()}
        if problem := mismatch(results, given, args.tolerance):
            raise AssertionError(problem)

    return check if given else None


def _run(args: argparse.Namespace) -> None:
    import gpulane

    if len(args.entry) > 1:
        raise ArgumentError("tune takes one --entry.")
    entry, threads = args.entry[0] if args.entry else (None, None)
    shaders = [read_shader(path, args.include_dir) for path in (args.shader, *args.variant)]
    names = [Path(shader.name).stem for shader in shaders]
    if len(set(names)) < len(names):
        names = [shader.name for shader in shaders]
    if args.name and not args.variant:
        names = [args.name]
    grids = _grids(shaders, _options.parse_grid(args.constant))
    variants = [
        gpulane.Variant(
            name, shader.source.code, constants=grid, entry=entry, language=shader.source.language
        )
        for name, shader, grid in zip(names, shaders, grids, strict=True)
    ]
    with _options.open_device(args) as dev:
        kernels = [_sample(dev, shader, entry, grid) for shader, grid in zip(shaders, grids, strict=True)]
        launch = _launch.bind(kernels, [threads] * len(kernels), {}, args)
        sweep = gpulane.Sweep(args.name or names[0], variants, shape=_shape(launch, args.arguments))
        about = {**_options.device_fields(dev), "name": sweep.name, "shape": sweep.shape}
        fields = [("device", _options.describe(dev)), ("name", sweep.name), ("shape", sweep.shape)]
        if args.lookup:
            if (best := gpulane.tuned(dev, sweep, store=args.store)) is None:
                raise Error(f"No winner is saved for {sweep.name} at this shape, on this device and driver.")
            if args.json:
                print_json({**about, "best": dataclasses.asdict(best)})
            else:
                print_fields([*fields, ("best", best)])
            return
        result = _tune(dev, sweep, launch, args)
    if args.json:
        print_json({**about, **result.to_dict()})
        return
    resumed = (
        f"{result.resumed} of {len(result.trials)} trials are from the store; --force measures them again"
    )
    fields += [
        ("best", result.best),
        ("saved", result.path),
        *([("resumed", resumed)] * bool(result.resumed)),
    ]
    print_fields(fields)
    print_line()
    console().print(result)


def _tune(
    dev: gpulane.Device, sweep: gpulane.Sweep, launch: _launch.Launch, args: argparse.Namespace
) -> gpulane.Tuning:
    import gpulane

    first = launch.steps[0]
    steps = {variant.name: step for variant, step in zip(sweep.variants, launch.steps, strict=True)}
    alike = all(step.values.keys() == first.values.keys() for step in launch.steps)

    def size(candidate: gpulane.Candidate) -> tuple[int, ...]:
        others = {name: 1 for _, names in first.extent.axes for name in names if name in swept}
        return first.extent.counts(others | candidate.constants)

    # A variant that lacks a divisor which another has does one item in each thread.
    swept = {name for candidate in sweep.candidates for name in candidate.constants}
    count: dict[str, Any] = first.size({}) if first.extent.is_fixed else {first.unit: size}
    return gpulane.autotune(
        dev,
        sweep,
        first.values if alike else lambda candidate: steps[candidate.variant].values,
        **count,
        expected=_expected(launch, args),
        tolerance=args.tolerance,
        cache=args.cache,
        budget_s=args.budget,
        timeout_s=args.timeout,
        store=args.store,
        progress=True,
        force=args.force,
    )
