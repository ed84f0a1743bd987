"""`gpulane cache info|clear|warm`."""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import TYPE_CHECKING

from .._errors import ArgumentError, CompileError, Error, UnsupportedError
from . import _options
from ._output import (
    Commands,
    format_bytes,
    format_seconds,
    print_fields,
    print_json,
    print_line,
    print_problem,
)
from ._shader_file import ShaderFile, add_include_option, read_shader

if TYPE_CHECKING:
    import gpulane

    from .. import _core


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "cache",
        help="inspect, clear or fill the cache of compiled kernels",
        description="Manage the cache of compiled kernels: GPULANE_CACHE_DIR, or else in your cache folder.",
    )
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    info = actions.add_parser("info", help="show its folder, its size and its cap")
    _options.add_json_option(info)
    info.set_defaults(run=_info)

    actions.add_parser("clear", help="delete its entries, and nothing else").set_defaults(run=_clear)

    warm = actions.add_parser("warm", help="compile shaders now, so that a service starts quickly")
    warm.add_argument("arguments", nargs="+", metavar="FILE", help="WGSL or SPIR-V files")
    warm.add_argument("--entry", metavar="NAME", help="default: every compute entry point")
    _options.add_constant_option(warm)
    add_include_option(warm)
    _options.add_device_options(warm)
    warm.set_defaults(run=_warm)


def _open() -> tuple[Path, _core.DiskCache]:
    from .. import _cache, _core

    folder = _cache.folder(None)
    assert folder is not None
    return folder, _core.DiskCache(str(folder), _cache.max_bytes())


def _info(args: argparse.Namespace) -> None:
    from .. import _cache

    folder, cache = _open()
    usage, cap = cache.usage(), _cache.max_bytes()
    if args.json:
        sizes = {"entries": usage["entries"], "size_bytes": usage["bytes"], "max_bytes": cap}
        print_json({"folder": str(folder), **sizes, "problem": usage["problem"]})
        return
    size = f"{format_bytes(usage['bytes'])} of at most {format_bytes(cap)}"
    problem = [("problem", usage["problem"])] if usage["problem"] else []
    print_fields([("folder", folder), ("entries", usage["entries"]), ("size", size), *problem])


def _clear(_: argparse.Namespace) -> None:
    folder, cache = _open()
    removed, usage = cache.clear(), cache.usage()
    if usage["problem"] or (usage["entries"] and not removed):
        raise Error(f"Cannot clear {folder}: {usage['problem'] or 'its entries cannot be removed'}")
    print_line(f"Removed {removed} {'entry' if removed == 1 else 'entries'} from {folder}")


def _warm(args: argparse.Namespace) -> int:
    """A file that fails does not keep the others out of the cache."""
    constants = _options.parse_constants(args.constant)
    folder, cache = _open()
    failed = False
    with _options.open_device(args) as dev:
        for path in args.arguments:
            try:
                _warm_file(dev, read_shader(path, args.include_dir), args.entry, constants)
            except (ArgumentError, CompileError, UnsupportedError) as error:
                failed = True
                print_problem("error", str(error) if path in str(error) else f"{path}: {error}")
        device = _options.describe(dev)
    usage = cache.usage()
    if usage["problem"]:
        raise Error(f"Nothing was kept in {folder}: {usage['problem']}")
    print_line(f"{folder} holds {usage['entries']} entries. These are for {device}.")
    return int(failed)


def _warm_file(
    dev: gpulane.Device, shader: ShaderFile, entry: str | None, constants: dict[str, _options.Number]
) -> None:
    for name in [entry] if entry else _options.entries(shader):
        start = time.perf_counter()
        kernel = _options.compile_shader(dev, shader, entry=name, constants=constants)
        # A service may read a file that includes nothing by itself, as text or as bytes.
        if shader.source.lines is None and shader.verbatim != shader.source.code:
            dev.kernel(shader.verbatim, entry=name, constants=constants)
        print_line(f"{shader.name}: {kernel.entry} is ready ({format_seconds(time.perf_counter() - start)})")
