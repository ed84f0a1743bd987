"""One buffer's memory in several processes. native/base/offer.h is the side that answers."""

from __future__ import annotations

import array
import contextlib
import errno
import os
import struct
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ArgumentError, OutOfMemoryError, UnsupportedError, WaitTimeoutError
from . import values

if TYPE_CHECKING:
    import socket

    from .. import _core
    from .adapters import AdapterInfo

_VERSION = 1
_MOST_MESSAGE_BYTES = 4096
# A holder may be killed or stopped just after it has accepted a connection. Another then gets the next one.
_ATTEMPT_S = 2.0
_RETRY_PAUSE_S = 0.01
_CREDENTIALS = struct.Struct("iII")  # the process, the user and the group


@dataclass(frozen=True)
class BufferHandle:
    """What `Device.attach` needs to reach a shared buffer. It pickles, and does not keep the memory alive.

    Attributes:
        shape: The shape of the buffer or view that was shared.
        dtype: The NumPy type of its elements.
        gpu_id: The id of its GPU, for `Device(gpu_id)`. It is None for a software driver.
        adapter_name: The name of its adapter.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    gpu_id: str | None
    adapter_name: str
    _address: str = field(repr=False)
    _offset_bytes: int = field(repr=False)
    _buffer_bytes: int = field(repr=False)
    _version: int = field(repr=False)


def check_support(core: _core.Device) -> None:
    """Raise UnsupportedError unless the device's engine and platform can share memory."""
    core.check()
    if sys.platform != "linux" or core.engine != "vulkan":
        remedy = 'Open the device with engine="vulkan", or upload' if sys.platform == "linux" else "Upload"
        raise UnsupportedError(
            f"Only the vulkan engine on Linux shares memory, and this is the {core.engine} engine on "
            f"{sys.platform}. {remedy} a copy in each process."
        )


def handle_for(
    core: _core.Device, adapter: AdapterInfo, view: _core.View, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> BufferHandle:
    check_support(core)
    address, offset, whole_bytes = core.shared_place(view)
    if not address:
        raise ArgumentError(f"{view!r} cannot be shared. Create it with upload(array, shareable=True).")
    return BufferHandle(shape, dtype, adapter.gpu_id, adapter.name, address, offset, whole_bytes, _VERSION)


def attach(core: _core.Device, handle: BufferHandle, timeout_s: float | None) -> _core.View:
    """Return the whole of the buffer that the handle is a view of."""
    check_support(core)
    if not isinstance(handle, BufferHandle):
        raise values.refuse("handle", handle, "the result of Buffer.share()")
    if handle._version != _VERSION:
        raise UnsupportedError(
            f"{handle} is from another version of gpulane. Run the same version in every process."
        )
    seconds = float("inf") if timeout_s is None else values.seconds(timeout_s)
    if (own := core.attach_own(handle._address)) is not None:
        return own
    with _received(handle, seconds) as received:
        return core.attach(handle._buffer_bytes, *received)


@contextlib.contextmanager
def _received(handle: BufferHandle, timeout_s: float) -> Iterator[tuple[bytes, int, int]]:
    """Gives a holder's message, the memory's descriptor and the listening socket's, and closes both."""
    end = time.monotonic() + timeout_s
    descriptors = array.array("i")
    try:
        while not (message := _ask(handle, descriptors, min(end - time.monotonic(), _ATTEMPT_S))):
            if time.monotonic() >= end:
                raise WaitTimeoutError(
                    f"No process that holds {handle} answered within {timeout_s:g} s. They may be stopped."
                )
            time.sleep(_RETRY_PAUSE_S)
        if len(descriptors) != 2:  # the kernel drops those for which there is no room
            raise _too_many_files()
        yield message, descriptors[0], descriptors[1]
    finally:
        for descriptor in descriptors:
            os.close(descriptor)


def _ask(handle: BufferHandle, descriptors: array.array[int], timeout_s: float) -> bytes:
    """Return the message and add the descriptors, or return nothing if another try may do better."""
    import socket

    try:
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as link:
            link.settimeout(max(timeout_s, _RETRY_PAUSE_S))
            link.connect(f"\0{handle._address}")
            _check_user(link, handle)
            room = socket.CMSG_SPACE(2 * descriptors.itemsize)
            message, control, _, _ = link.recvmsg(_MOST_MESSAGE_BYTES, room, socket.MSG_CMSG_CLOEXEC)
    except ConnectionRefusedError:
        raise ArgumentError(
            f"No process holds {handle} any more, or none on this machine and in this network namespace. "
            "A handle does not keep memory alive: keep the buffer until the others have attached."
        ) from None
    except (TimeoutError, BlockingIOError, ConnectionResetError):
        return b""
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE):
            raise _too_many_files() from None
        raise UnsupportedError(f"The system does not let this process reach {handle}: {error}.") from None
    for _, _, data in control:
        descriptors.frombytes(data)
    return message


def _check_user(link: socket.socket, handle: BufferHandle) -> None:
    """Holders check this too. Here it also keeps another user from posing as a holder that has gone."""
    import socket

    _, user, _ = _CREDENTIALS.unpack(
        link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    )
    if user != os.geteuid():
        raise ArgumentError(
            f"{handle} belongs to the user with id {user}, and this process runs as {os.geteuid()}. "
            "Run every process that shares it as the same user."
        )


def _too_many_files() -> OutOfMemoryError:
    return OutOfMemoryError("This process may open no more files, so it cannot attach. Raise `ulimit -n`.")
