"""What the tests of reservations and of Ray share."""

import time

import gpulane

from .scripted_nvml import GIB, Card


def h100(free=80, **options):
    """An 80 GiB card with so many GiB free."""
    return Card("NVIDIA H100", (9, 0), total=80 * GIB, free=free * GIB, **options)


def eventually(condition, timeout_s=60):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout_s} s"
        time.sleep(0.02)
    return value


def fits(gib, **options):
    """Whether so many GiB can be reserved now."""
    try:
        gpulane.reserve(gib * GIB, **options).release()
    except gpulane.NoDeviceError:
        return False
    return True


def has_left(gib, **options):
    """Whether exactly so many GiB are left."""
    return (not gib or fits(gib, **options)) and not fits(gib + 1, **options)
