"""Every error that gpulane raises, and its warning about data."""

from typing import Any


class Error(Exception):
    """The base of every gpulane error."""


class CompileError(Error):
    """A shader did not compile.

    Attributes:
        file: The shader's file, or the included file that has the mistake. It is None for source that was
            given as text.
        line: The line of the mistake, counted from 1, or None if that is unknown.
        column: Its column, counted from 1, or None if that is unknown.
    """

    file: str | None = None
    line: int | None = None
    column: int | None = None


class ArgumentError(Error, ValueError):
    """An argument or a setting is wrong. Nothing was changed."""


class UnsupportedError(Error):
    """The device, the engine or the platform cannot do what was asked."""


class NoDeviceError(Error):
    """No device fits the request. The text says why, and what to do."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed. The device goes on working."""


class DeviceLostError(Error):
    """The device failed for good. Open a new one."""


class WaitTimeoutError(Error, TimeoutError):
    """A wait ran out of time.

    Attributes:
        submitted: False if the work never ran and never will, so that a retry is safe. True if it goes on.
        pending: If it goes on, a `Pending` that gives its result; else None. A pickled error has none.
    """

    submitted: bool = False
    pending: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args, {**vars(self), "pending": None}


class ClosedError(Error):
    """The device has been closed."""


class ForkError(Error):
    """A device was used in a forked child of the process that opened it."""


class DataWarning(UserWarning):
    """An array was accepted, but the kernel may not read it as its owner meant. The text says why."""
