"""The first process of new network and process namespaces: bring loopback up, and run a command."""

import fcntl
import os
import socket
import struct
import sys

_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


def main(command: list[str]) -> int:
    if (interfaces := [name for _, name in socket.if_nameindex()]) != ["lo"]:
        sys.exit(f"Loopback must be the only network interface, and there are: {', '.join(interfaces)}")
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
    child = os.posix_spawn(command[0], command, os.environ)
    while True:  # Orphans become this process's children, and must be reaped too.
        pid, status = os.wait()
        if pid == child:
            return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
