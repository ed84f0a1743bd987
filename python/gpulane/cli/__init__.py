"""The `gpulane` command.

Each module in COMMANDS has `register(commands)`, which adds its subparsers and sets `run=` on them. A
run function takes the parsed arguments and returns an exit status, or None for success. It imports what
is heavy (NumPy, Rich, the core) itself, so that `--help` and the other commands do not pay for it.
"""

import argparse
import errno
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from .. import __version__
from .._errors import ArgumentError, Error
from . import (
    adapters,
    cache,
    capture,
    demo,
    doctor,
    exec,
    exporter,
    measure,
    overview,
    ray_node,
    run,
    selftest,
    software_driver,
    tune,
)
from ._output import print_problem, safe

COMMANDS = (
    doctor,
    selftest,
    adapters,
    demo,
    run,
    measure,
    tune,
    cache,
    capture,
    exporter,
    exec,
    ray_node,
    software_driver,
)

FAILED = 1
MISUSED = 2
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(safe(message))


def build_parser() -> argparse.ArgumentParser:
    """The parser of the whole command line."""
    parser = _Parser(
        prog="gpulane",
        description="Find the GPUs on this machine, and run WGSL kernels on them. "
        "With no command, show the host and its GPUs.",
    )
    parser.add_argument("--version", action="version", version=f"gpulane {__version__}")
    overview.register_default(parser)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in COMMANDS:
        module.register(commands)
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    args, extra = parser.parse_known_args(argv)
    # argparse stops filling a list of positionals at the first option. A command whose list is named
    # `arguments` takes them on both sides of its options.
    takes_more = isinstance(getattr(args, "arguments", None), list)
    unknown = [word for word in extra if word.startswith("-") or not takes_more]
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if extra:
        args.arguments = [*args.arguments, *extra]
    return args


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    print_problem("warning", " ".join(str(message).split()))


def _run(argv: Sequence[str] | None) -> int:
    try:
        args = _parse(argv)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            return int(args.run(args) or 0)
    finally:
        # A closed pipe must show here, and not while the interpreter exits.
        if sys.stdout is not None:
            sys.stdout.flush()


def _is_closed_pipe(error: Exception) -> bool:
    """Windows calls a write to one an invalid argument."""
    invalid = type(error) is OSError and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or (invalid and os.name == "nt")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except KeyboardInterrupt:
        return INTERRUPTED
    except (Error, OSError) as error:
        if _is_closed_pipe(error):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return PIPE_CLOSED
        print_problem("error", str(error))
        return MISUSED if isinstance(error, ArgumentError) else FAILED
