"""Callers with a timeout are served in order."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpulane
from gpulane._placement import reserving
from support.placing import eventually, fits, h100
from support.scripted_nvml import GIB, uuid_of


def in_line():
    return [info.label for info in gpulane.leases(waiting=True) if info.state == "waiting"]


@pytest.fixture
def join(reserve):
    """Joins the line on a thread, and returns the future of the lease once it is there."""
    with ThreadPoolExecutor(8) as pool:

        def run(label, memory, **options):
            future = pool.submit(reserve, memory, label=label, timeout_s=60, **options)
            eventually(lambda: label in in_line())
            return future

        yield run


def test_small_requests_do_not_starve_a_large_one(nvidia, reserve, join):
    nvidia(h100())
    first, second = reserve("30 GiB"), reserve("30 GiB")
    large, small = join("large", "75 GiB"), join("small", "10 GiB")
    assert in_line() == ["large", "small"] and len(gpulane.leases()) == 2
    first.release()
    with pytest.raises(gpulane.NoDeviceError, match=r"\(large\), waiting: 75.0 GiB"):
        reserve(GIB, timeout_s=0.2)
    second.release()
    lease = large.result(60)
    assert in_line() == ["small"]
    lease.release()
    assert small.result(60).memory_bytes == 10 * GIB


def test_a_line_holds_up_only_the_gpus_that_it_could_use(nvidia, reserve, join):
    nvidia(h100(), h100())
    first = reserve("30 GiB", gpus=uuid_of(0))
    waiting = join("waiting", "60 GiB", gpus=uuid_of(0))
    assert reserve("70 GiB").gpus[0].id == uuid_of(1)
    assert not fits(20)
    first.release()
    assert waiting.result(60).gpus[0].id == uuid_of(0)


def test_memory_freed_outside_any_lease_is_noticed(nvidia, join):
    nvml = nvidia(h100(10), live=True)
    waiting = join("waiting", "60 GiB")
    nvml.cards[0].free = 60 * GIB
    nvml.update()
    assert waiting.result(60).gpus[0].free_bytes == 60 * GIB


def test_a_caller_outwaits_a_driver_that_stalls(nvidia, reserve, join, monkeypatch):
    nvml = nvidia(h100(), live=True)
    first = reserve("60 GiB")
    waiting = join("waiting", "60 GiB")
    monkeypatch.setattr(reserving, "_DRIVER_WAIT_S", 0.1)
    nvml.cards[0].faults = {"nvmlDeviceGetMemoryInfo": "hang"}
    nvml.update()
    first.release()
    with pytest.raises(gpulane.NoDeviceError, match="did not answer"):
        reserve(GIB)
    assert not waiting.done()
    nvml.release()
    assert waiting.result(60).gpus[0].id == uuid_of(0)


def test_a_caller_whose_time_is_up_leaves_the_line(nvidia, reserve):
    nvidia(h100(10))
    started = time.monotonic()
    with pytest.raises(gpulane.NoDeviceError, match=r"within 0\.2 s"):
        reserve("20 GiB", timeout_s=0.2)
    assert time.monotonic() - started >= 0.2
    assert in_line() == [] and fits(10)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGINT, signal.SIGSTOP], ids=lambda fate: fate.name)
def test_a_caller_who_is_gone_or_stopped_holds_nobody_up(nvidia, start, reserve, monkeypatch, fate):
    nvidia(h100(10))
    # It must not be stopped while it has the lock, so it looks only once.
    code = """
import gpulane, signal
from gpulane._placement import reserving
signal.signal(signal.SIGINT, signal.default_int_handler)
reserving._POLL_S = 100
gpulane.reserve('20 GiB', timeout_s=None, label='other')
"""
    process = start("-c", code)
    eventually(lambda: in_line() == ["other"])
    assert not fits(1)
    monkeypatch.setattr(reserving, "_STOPPED_AFTER_S", 0.7)
    process.send_signal(fate)
    assert reserve(GIB, timeout_s=60).gpus
