"""`gpulane exec --memory SIZE -- COMMAND`."""

import argparse
import math
import os
import re

from . import _machine
from ._output import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "exec",
        help="reserve GPU memory, and run a program on it",
        usage="%(prog)s --memory SIZE [OPTIONS] -- COMMAND [ARGUMENT ...]",
        description="Reserve memory on the best GPUs, and run COMMAND with only those visible. The lease "
        "lasts as long as the program does. Signals and the exit status are passed on.",
    )
    add = parser.add_argument
    add("--memory", required=True, type=_memory, metavar="SIZE", help="how much on each GPU, such as 30GiB")
    add("--count", type=int, default=1, metavar="N", help="how many GPUs (default: 1)")
    add(
        "--timeout",
        type=_wait_seconds,
        default=0.0,
        metavar="SECONDS",
        help="how long to wait in line for room; inf has no limit (default: 0)",
    )
    add(
        "--gpu",
        action="append",
        metavar="ID",
        help="choose only among these, by id or index; may be repeated",
    )
    add("--any-model", action="store_true", help="allow GPUs of different models")
    add("--overhead", default=argparse.SUPPRESS, metavar="SIZE", help="memory to hold back on each GPU")
    add("--label", metavar="TEXT", help="what to call the lease (default: the program's name)")
    add(
        "--style",
        choices=("uuid", "index"),
        default="uuid",
        help="how the visibility variables name the GPUs (default: uuid)",
    )
    add(
        "--load-time",
        type=_machine.seconds,
        metavar="SECONDS",
        help="count the memory as allocated after this long; for containers, where the driver cannot tell",
    )
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")
    parser.set_defaults(run=_run)


def _memory(given: str) -> str:
    """Other launchers read a bare number as megabytes. As bytes, it would reserve next to nothing."""
    if re.fullmatch("[1-9][0-9]{0,5}", given.strip()):
        raise argparse.ArgumentTypeError(f"{given!r} would be bytes; add a unit, such as GiB or MiB")
    return given


def _wait_seconds(given: str) -> float:
    try:
        value = float(given)
    except ValueError:
        value = math.nan
    if not value >= 0:
        raise argparse.ArgumentTypeError(f"{given!r} is not a number of seconds, 0 or more")
    return value


def _run(args: argparse.Namespace) -> int:
    from .._discovery.environment import visibility_env
    from .._placement.api import reserve
    from . import _program
    from ._allocation_notice import watch_for_allocation

    command = _program.command_in(args.command, "gpulane exec --memory 30GiB -- COMMAND")
    try:
        _program.check_exists(command)  # A misspelt name should not be found out after an hour in line.
    except OSError as error:
        return _program.report_failure(command, error)

    program = _program.Program()
    lease = reserve(
        args.memory,
        count=args.count,
        timeout_s=args.timeout,
        gpus=args.gpu,
        same_model=not args.any_model,
        overhead=args.overhead,
        label=os.path.basename(command[0]) if args.label is None else args.label,
    )
    try:
        env = {**os.environ, **visibility_env(lease.gpus, style=args.style)}
        env |= watch_for_allocation(lease, args.load_time)
        # The program inherits the lease's lock, so the lease covers a server that it leaves behind.
        lock = lease._entry.duplicate()
        try:
            program.start(command, env, lock)
        except OSError as error:
            return _program.report_failure(command, error)
        finally:
            os.close(lock)
        program.wait()
    finally:
        lease._entry.remove(unless_inherited=True)
    return program.end_likewise()
