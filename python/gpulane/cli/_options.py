"""The options that choose a device and a kernel, for every command that runs one."""

from __future__ import annotations

import argparse
import contextlib
from typing import TYPE_CHECKING, Any

from .._errors import ArgumentError, CompileError
from ._shader_file import ShaderFile

if TYPE_CHECKING:
    import gpulane

Number = bool | int | float


def positive(word: str) -> int:
    """An argparse type."""
    if not (word.isascii() and word.isdigit() and int(word) > 0):
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, not {word!r}")
    return int(word)


def above_zero(word: str) -> float:
    """An argparse type."""
    number = parse_number(word)
    if number is None or isinstance(number, bool) or not 0 < number < 1e300:
        raise argparse.ArgumentTypeError(f"expected a number above 0, not {word!r}")
    return float(number)


def parse_number(word: str) -> Number | None:
    """A number as Python or WGSL spells it (`0x10`, `1e-3`, `4u`, `0.5f`, `true`), or None."""
    word = word.strip().lower()
    if word in ("true", "false"):
        return word == "true"
    base = 16 if word.lstrip("+-").startswith("0x") else 10
    with contextlib.suppress(ValueError):
        return int(word[:-1] if word.endswith(("u", "i")) else word, base)
    for spelling in (word, word[:-1] if word.endswith(("f", "h")) else word):
        with contextlib.suppress(ValueError):
            return float(spelling)
    return None


def add_device_options(parser: argparse.ArgumentParser) -> None:
    """Add what open_device reads."""
    group = parser.add_argument_group("device")
    group.add_argument("--engine", default="auto", help="auto (the default), vulkan, dawn or metal")
    group.add_argument("--adapter", type=int, metavar="INDEX", help="one that `gpulane adapters` lists")


def open_device(args: argparse.Namespace) -> gpulane.Device:
    import gpulane

    return gpulane.Device(adapter=args.adapter, engine=args.engine)


def describe(dev: gpulane.Device) -> str:
    """The adapter and the engine, in words that never pass a software driver off as a GPU."""
    kind = ", a software driver on the CPU" if dev.adapter.kind == "software" else ""
    return f"{dev.adapter.name}{kind}; {dev.engine} engine"


def device_fields(dev: gpulane.Device) -> dict[str, str]:
    """The same, for JSON."""
    return {
        "adapter": dev.adapter.name,
        "kind": dev.adapter.kind,
        "driver": dev.adapter.driver,
        "engine": dev.engine,
    }


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_budget_option(parser: argparse.ArgumentParser, default: float, what: str) -> None:
    parser.add_argument(
        "--budget", type=above_zero, default=default, metavar="SECONDS", help=f"{what}; default: {default:g}"
    )


def add_cache_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cache", choices=("warm", "cold"), default="warm", help="cold reads fresh memory in each dispatch"
    )


def add_constant_option(parser: argparse.ArgumentParser, help_text: str | None = None) -> None:
    parser.add_argument(
        "--constant",
        action="append",
        default=[],
        metavar="NAME=NUMBER",
        help=help_text or "set an override constant, by its name or id; may be repeated",
    )


def parse_grid(words: list[str]) -> dict[str, list[Number]]:
    """The values of each `--constant NAME=A,B,C`."""
    grid: dict[str, list[Number]] = {}
    for word in words:
        name, _, spelling = word.partition("=")
        parts = spelling.strip("[]() ").removesuffix(",").split(",")
        values = [value for value in map(parse_number, parts) if value is not None]
        if len(values) < len(parts):
            raise ArgumentError(
                f"--constant {word} must have the form NAME=NUMBER, such as --constant size=64."
            )
        if name in grid:
            raise ArgumentError(f"--constant {name} is given twice.")
        grid[name] = values
    return grid


def parse_constants(words: list[str]) -> dict[str, Number]:
    grid = parse_grid(words)
    if several := [name for name, values in grid.items() if len(values) > 1]:
        raise ArgumentError(f"--constant {several[0]} has several values, which only `gpulane tune` takes.")
    return {name: values[0] for name, values in grid.items()}


def compile_shader(
    dev: gpulane.Device, shader: ShaderFile, *, entry: str | None, constants: dict[str, Number]
) -> gpulane.Kernel:
    """Compile a file. An error begins with `file:line:column`, which editors can follow."""
    if entry is None and len(names := entries(shader)) > 1:
        raise ArgumentError(
            f"{shader.name} has several entry points. Choose with --entry: {', '.join(map(str, names))}"
        )
    source: Any = shader.source  # already read, and it knows which file each line is from
    return dev.kernel(source, entry=entry, constants=constants)


def _outline(shader: ShaderFile) -> dict[str, Any]:
    """Empty for a shader that cannot be followed: compiling it gives the better message."""
    from .. import _core

    try:
        source = shader.source.code
        return _core.outline_spirv(source) if isinstance(source, bytes) else _core.outline_wgsl(source)
    except CompileError:
        return {"entries": [], "overrides": []}


def entries(shader: ShaderFile) -> list[str | None]:
    """Every compute entry point, in the file's order; or None alone, for the compiler to refuse."""
    return _outline(shader)["entries"] or [None]


def override_names(shader: ShaderFile) -> set[str]:
    """All that `--constant` may call the shader's constants."""
    rows = _outline(shader)["overrides"]
    return {str(row[key]) for row in rows for key in ("name", "id") if row[key] not in (None, "")}
