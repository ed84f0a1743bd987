"""`gpulane exporter`: the GPUs' health, load and leases, for Prometheus."""

import argparse
import re
import signal
import sys
import time

from .._errors import Error
from . import _machine
from ._output import Commands, print_line

_LOOPBACK = "127.0.0.1"
_TIMEOUT_S = 3.0


def register(commands: Commands) -> None:
    parser = commands.add_parser(
        "exporter",
        help="serve the GPUs' health, load and leases to Prometheus",
        description="Serve metrics at /metrics until interrupted. This needs the extra gpulane[prometheus].",
    )
    parser.add_argument(
        "--listen",
        type=_address,
        default=f"{_LOOPBACK}:9400",
        metavar="[HOST:]PORT",
        help="where to listen; 0.0.0.0:PORT lets other machines in, and port 0 is any (default: %(default)s)",
    )
    parser.add_argument(
        "--timeout",
        dest="scrape_timeout_s",
        type=_machine.seconds,
        default=_TIMEOUT_S,
        metavar="SECONDS",
        help="how long a scrape waits for a driver (default: %(default)g)",
    )
    parser.set_defaults(run=_run)


def _address(given: str) -> tuple[str, int]:
    """With no host, it is loopback: to open a port to other machines takes saying so."""
    match = re.fullmatch(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):)?([0-9]{1,5})", given.strip(), re.ASCII)
    if not match or int(match[3]) > 65535:
        raise argparse.ArgumentTypeError(
            f"{given!r:.80} is not an address such as 127.0.0.1:9400 or [::1]:9400"
        )
    return match[1] or match[2] or _LOOPBACK, int(match[3])


def _run(args: argparse.Namespace) -> None:
    from ..prometheus import Collector  # first, since it says what to install

    collector = Collector(machine=True, timeout_s=args.scrape_timeout_s)

    import prometheus_client

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a container's first process has no default action
    _machine.look(args.scrape_timeout_s)  # so that a driver that crashes never enters this process
    registry = prometheus_client.CollectorRegistry()
    registry.register(collector)
    host, port = args.listen
    shown = f"[{host}]" if ":" in host else host
    try:
        server, _ = prometheus_client.start_http_server(port, host, registry)
    except (OSError, UnicodeError) as error:
        raise Error(
            f"Cannot listen on {shown}:{port}: {error}. Give another address with --listen."
        ) from None
    try:
        print_line(f"Serving metrics at http://{shown}:{server.server_port}/metrics")
        sys.stdout.flush()
        while True:
            time.sleep(1)  # a signal that another thread takes does not end a sleep
    finally:
        server.shutdown()
