"""`gpulane ray-node -- ray start ...`."""

import argparse
import os

from ._output import Commands


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "ray-node",
        help="start a Ray node that declares this machine's usable GPUs",
        usage="%(prog)s [OPTIONS] -- ray start [ARGUMENT ...]",
        description="Run a command that starts a Ray node, with the variables that make the node declare "
        "only this machine's usable GPUs, and their memory. Signals and the exit status are passed on.",
    )
    add = parser.add_argument
    add("--gpu", action="append", metavar="ID", help="declare only these, by id or index; may be repeated")
    add("--min-free", default=0, metavar="SIZE", help="leave out a GPU that has less free")
    add("--overhead", default=argparse.SUPPRESS, metavar="SIZE", help="memory to hold back on each GPU")
    add(
        "--style",
        choices=("uuid", "index"),
        default="uuid",
        help="how the visibility variables name the GPUs (default: uuid)",
    )
    add("command", nargs=argparse.REMAINDER, metavar="COMMAND", help="the program, and its arguments")
    parser.set_defaults(run=_run)


def _run(args: argparse.Namespace) -> int:
    from ..ray import node_env
    from . import _program

    command = _program.command_in(args.command, "gpulane ray-node -- ray start --head")
    program = _program.Program()
    env = node_env(gpus=args.gpu, min_free_bytes=args.min_free, overhead=args.overhead, style=args.style)
    try:
        program.start(command, {**os.environ, **env})
    except OSError as error:
        return _program.report_failure(command, error)
    program.wait()
    return program.end_likewise()
