"""`gpulane run`: one dispatch of a user's shader, from .npy files and numbers to .npy files."""

from __future__ import annotations

import argparse
import os
import re
from pathlib import Path

from .._errors import ArgumentError
from .._files import replacing, same_file
from . import _launch, _options
from ._output import Commands, print_line
from ._shader_file import ShaderFile, read_shader


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "run",
        help="run your own shader on .npy files and numbers",
        description="Dispatch a shader once, and save each writable binding as NAME.out.npy.",
    )
    _launch.add_launch_options(parser, example="gpulane run scale.wgsl x=x.npy y=zeros:1024 p.factor=2.5")
    results = parser.add_argument_group("results")
    results.add_argument(
        "--output-dir", type=Path, default=Path(), metavar="DIR", help="default: this folder"
    )
    results.add_argument(
        "--save",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="save a binding there, even over an input; may be repeated",
    )
    checking = parser.add_argument_group("finding faults")
    checking.add_argument(
        "--check",
        action="store_true",
        help="also look for indices out of bounds, NaNs and infinities, and exit 1 if there are any",
    )
    checking.add_argument("--allow-inf", action="store_true", help="with --check: infinities are meant")
    parser.set_defaults(run=_run)


def _destinations(args: argparse.Namespace, shader: ShaderFile, launch: _launch.Launch) -> dict[str, Path]:
    """Where each writable binding goes. It is settled before the run, so that a mistake costs nothing."""
    from ._kernel_arguments import find

    writable = [one for one in launch.arguments if one.binding["writable"]]
    names = [one.name for one in writable]
    chosen: dict[str, Path] = {}
    for word in args.save:
        target, _, file = word.partition("=")
        if not (saved := find(target, writable)) or saved.name in chosen or not file:
            raise ArgumentError(
                f"--save {word} must be NAME=FILE, at most once for each of: {', '.join(names)}"
            )
        chosen[saved.name] = Path(os.path.expanduser(file))

    result: dict[str, Path] = {}
    for name in names:
        # SPIR-V may call a binding anything, "../x" included.
        path = chosen.get(name) or args.output_dir / (re.sub(r"\W", "_", name) + ".out.npy")
        if name not in chosen and any(same_file(path, file) for file in launch.files):
            raise ArgumentError(
                f"The result {path} would replace an input. To allow that, add: --save {name}={path}"
            )
        taken: list[str | Path] = [*shader.files, *result.values()]
        if path.is_dir() or any(same_file(path, other) for other in taken):
            raise ArgumentError(
                f"{path} is a folder, the shader or another result. Add: --save {name}=FILE.npy"
            )
        result[name] = path
    return result


def _run(args: argparse.Namespace) -> int:
    import numpy as np

    if args.allow_inf and not args.check:
        raise ArgumentError("--allow-inf has no effect without --check.")
    shader = read_shader(args.shader, args.include_dir)
    with _options.open_device(args) as dev:
        launch = _launch.prepare(dev, shader, args)
        paths = _destinations(args, shader, launch)
        graph = launch.graph()
        report = graph.check(allow_inf=args.allow_inf, timeout_s=args.timeout) if args.check else None
        graph.run(timeout_s=args.timeout)
        results = {
            one.name: one.result(launch.values[one.key].read())
            for one in launch.arguments
            if one.name in paths
        }
        heading = f"Ran {launch} on {_options.describe(dev)}"
    # Everything is saved before anything is printed, so a closed pipe loses no result.
    for name, array in results.items():
        with replacing(paths[name]) as file:
            np.save(file, array, allow_pickle=False)
    print_line(heading)
    for name, array in results.items():
        print_line(f"\n{name}: {array.dtype} {array.shape}, saved as {paths[name]}")
        print_line(np.array2string(array, threshold=32, max_line_width=100))
    if report is None:
        return 0
    print_line(f"\n{report}")
    return int(not report.ok)
