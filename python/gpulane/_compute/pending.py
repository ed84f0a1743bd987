"""Work that has been submitted."""

from __future__ import annotations

from collections.abc import Generator
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .. import _core

if TYPE_CHECKING:
    from .waiting import Notifier

T = TypeVar("T")

if TYPE_CHECKING:

    class _Submission(_core.Submission, Generic[T]): ...

else:

    class _Submission(_core.Submission):  # a native class allows no second base
        __slots__ = ()
        __class_getitem__ = classmethod(GenericAlias)


class Pending(_Submission[T]):
    """Work that the device has accepted. Wait for it, await it, or drop it: it runs in any case."""

    __slots__ = ()

    def wait(self, timeout_s: float | None = None) -> T:
        """Block until the work has finished, and return a graph's outputs, or None for a single dispatch.

        A timeout or Ctrl-C ends only this wait, and you may wait again.

        Raises:
            WaitTimeoutError: The work has not finished within `timeout_s`.
            ArgumentError: A thread count that the GPU read from a buffer was too large.
        """
        return self._wait(timeout_s)  # type: ignore[return-value]

    def done(self) -> bool:
        """Return whether `wait` would return at once."""
        return self._done()

    def __await__(self) -> Generator[Any, None, T]:
        if not self._done():
            yield from notifier_of(self).wait(self, owned=False).__await__()
        return self.wait()


def notifier_of(job: _core.Submission) -> Notifier:
    attributes = vars(job._device)
    if "_notifier" not in attributes:
        from .waiting import Notifier  # which imports asyncio

        attributes.setdefault("_notifier", Notifier(attributes["_core"]))
    notifier: Notifier = attributes["_notifier"]
    return notifier


async def finished(job: Any) -> Any:
    """The result of a job that the calling task has started."""
    await notifier_of(job).wait(job)
    return job._wait(None)


async def accepted(job: Any) -> None:
    """Return once a job that the calling task has started is sure to run."""
    await notifier_of(job).wait(job, accepted=True)
    job._promise()
