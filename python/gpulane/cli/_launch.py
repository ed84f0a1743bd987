"""A shader file and its arguments, made ready to dispatch: what `run` and the measuring commands share."""

from __future__ import annotations

import argparse
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .._errors import ArgumentError, DataWarning
from . import _options
from ._shader_file import ShaderFile, add_include_option

if TYPE_CHECKING:
    import gpulane

    from ._kernel_arguments import Argument

ARGUMENT_HELP = """\
arguments, by the shader's own names:
  x=data.npy          an array from a file
  x=data.npz:key      an array of an archive; without :key, the one named x, or its only one
  x=1,2,3             a short array, a vector, or a matrix by columns
  n=1024              a number
  p.scale=0.5         a field of a struct
  y=zeros:32x64       zeros of the shader's element type, for an output
  x=random:32x64      seeded random numbers: floats from 0 to 1, integers below 256
  total=zeros         zeros, where the type fixes the size
  0:1=data.npy        by group and binding, for SPIR-V without names
  push_constants.member0=1   likewise, for its push constants

A size may be divided by an override constant, rounding up: --threads 4096/per_thread
"""


@dataclass(frozen=True)
class Extent:
    """For each axis, a count and the names of the constants that divide it."""

    axes: tuple[tuple[int, tuple[str, ...]], ...]

    @property
    def is_fixed(self) -> bool:
        return not any(names for _, names in self.axes)

    def counts(self, constants: Mapping[str, _options.Number]) -> tuple[int, ...]:
        result = []
        for count, names in self.axes:
            for name in names:
                if not (isinstance(divisor := constants.get(name), int) and divisor > 0):
                    raise ArgumentError(
                        f"A size is divided by {name}. Add a whole number: --constant {name}=N"
                    )
                count = -(-count // divisor)
            result.append(count)
        return tuple(result)


def _extent(word: str) -> Extent:
    axes = [axis.split("/") for axis in re.split("[x,]" if "/" not in word else ",", word)]
    if len(axes) > 3:
        raise argparse.ArgumentTypeError(f"expected X, X,Y or X,Y,Z, not {word!r}")
    return Extent(tuple((_options.positive(count), tuple(names)) for count, *names in axes))


def _entry(word: str) -> tuple[str, Extent | None]:
    name, colon, threads = word.partition(":")
    return name, _extent(threads) if colon else None


def add_launch_options(
    parser: argparse.ArgumentParser, *, example: str, constant_help: str | None = None
) -> None:
    """Add the shader, its arguments, and all else that prepare() and open_device() read."""
    parser.add_argument("shader", help="a WGSL or SPIR-V file, or - for standard input")
    parser.add_argument("arguments", nargs="*", default=[], metavar="NAME=VALUE", help="see below")
    parser.add_argument(
        "--entry",
        type=_entry,
        action="append",
        default=[],
        metavar="NAME[:THREADS]",
        help="an entry point, with its own size if need be; several run in turn, on the same buffers",
    )
    _options.add_constant_option(parser, constant_help)
    add_include_option(parser)
    parser.add_argument(
        "--cast",
        action="store_true",
        help="convert files to the dtypes that the shader needs, and tables to structs",
    )
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--threads",
        type=_extent,
        metavar="X[,Y[,Z]]",
        help="default: one for each element of the longest array",
    )
    size.add_argument("--workgroups", type=_extent, metavar="X[,Y[,Z]]", help="instead of --threads")
    parser.add_argument(
        "--timeout", type=_options.above_zero, metavar="SECONDS", help="give up on a wait after this long"
    )
    _options.add_device_options(parser)
    parser.epilog = f"{ARGUMENT_HELP}\nexample:\n  {example}\n"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter


@dataclass(frozen=True)
class Step:
    """One dispatch. `unit` is "threads" or "workgroups"; `origin` says where a default size came from."""

    kernel: gpulane.Kernel
    values: dict[Any, Any]
    unit: str
    extent: Extent
    origin: str

    def size(self, constants: Mapping[str, _options.Number]) -> dict[str, Any]:
        return {self.unit: self.extent.counts(constants)}


@dataclass(frozen=True)
class Launch:
    """`values` has the buffer, or the immediate value, of each of `arguments` by its key."""

    steps: list[Step]
    arguments: list[Argument]
    values: dict[Any, Any]
    constants: dict[str, _options.Number]

    @property
    def files(self) -> list[str]:
        return [file for one in self.arguments for file in one.files]

    def graph(self) -> gpulane.Graph:
        """The steps in turn, with a marker between each two."""
        rec = self.steps[0].kernel.device.recorder()
        for index, step in enumerate(self.steps):
            if index:
                rec.barrier()
            rec.dispatch(step.kernel, step.values, label=step.kernel.entry, **step.size(self.constants))
        return rec.build(max_in_flight=1)

    def __str__(self) -> str:
        return ", then ".join(
            f"{step.kernel.entry} with {'x'.join(map(str, step.extent.counts(self.constants)))} {step.unit}"
            f"{step.origin}"
            for step in self.steps
        )


def prepare(
    dev: gpulane.Device, shader: ShaderFile, args: argparse.Namespace, *, every_entry: bool = False
) -> Launch:
    """Compile the shader, and parse and upload its arguments. `every_entry` applies if none is named."""
    constants = _options.parse_constants(args.constant)
    entries = args.entry or [(name, None) for name in (_options.entries(shader) if every_entry else [None])]
    kernels = [_options.compile_shader(dev, shader, entry=name, constants=constants) for name, _ in entries]
    return bind(kernels, [threads for _, threads in entries], constants, args)


def bind(
    kernels: Sequence[gpulane.Kernel],
    threads: Sequence[Extent | None],
    constants: dict[str, _options.Number],
    args: argparse.Namespace,
) -> Launch:
    """Give kernels the arguments of the command line. Bindings of one name share a buffer."""
    from . import _binding_names, _kernel_arguments

    dev = kernels[0].device
    signatures = [_binding_names.as_called(kernel._reflection, args.arguments) for kernel in kernels]
    limit = dev.limits.max_storage_binding_bytes
    arguments = _kernel_arguments.parse_arguments(signatures, args.arguments, cast=args.cast, max_bytes=limit)
    # The dispatches would say again what has been said of each file, or doubt padding that was added here.
    warnings.simplefilter("ignore", DataWarning)
    values = {
        one.key: one.value() if one.binding["space"] == "immediate" else dev.upload(one.array)
        for one in arguments
    }
    steps = []
    for kernel, signature, own in zip(kernels, signatures, threads, strict=True):
        used = _kernel_arguments.used_by(signature, arguments)
        extent, origin = own or args.workgroups or args.threads, ""
        if extent is None:
            count, why = _kernel_arguments.default_threads(signature, used)
            extent, origin = Extent(((count, ()),)), f" ({why}; --threads changes it)"
        unit = "workgroups" if args.workgroups and not own else "threads"
        steps.append(Step(kernel, {one.key: values[one.key] for one in used}, unit, extent, origin))
    return Launch(steps, arguments, values, constants)
