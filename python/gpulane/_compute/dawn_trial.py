"""The child process in which `dawn` tries a library before it trusts it."""

import os
import sys

from .. import _core
from .._errors import Error
from . import dawn
from .adapters import survey


def run(path: str) -> None:
    """Compile a shader with the Dawn at `path`, print the verdict, and end the process."""
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    dawn.trust(path)
    objection = ""
    try:
        machine = survey()
        hidden = {entry.gpu.id for entry in machine.found.excluded}
        order = sorted(machine.adapters, key=lambda adapter: adapter.gpu_id in hidden)
        _core.try_dawn([machine.handles[adapter.index] for adapter in order])
    except Error as error:
        objection = str(error)
    os.write(1, f"{dawn.VERDICT} {objection}".encode(errors="replace"))
    os._exit(0)
