"""usage(), and drivers that stall while they are read."""

import dataclasses
import math
import pickle
import threading
import time

import pytest

import gpulane
from gpulane import GpuProcess, GpuUsage
from support import scripted_nvml as nv
from support.machines import GIB, AmdGpu
from support.scripted_nvml import Card, uuid_of

DRM = "sys/class/drm/renderD128/device"
UNKNOWN = GpuUsage(*[None] * 7)


@pytest.mark.parametrize("old", [False, True], ids=["new driver", "old driver"])
def test_an_nvidia_cards_load(nvidia, old):
    card = Card(utilization=87, temperature=71, power_mw=312_500, processes={11: GIB, 12: None})
    card.graphics_processes = {11: GIB, 13: 2 * GIB}
    library = nvidia(card, old=old)
    processes = GpuProcess(11, GIB), GpuProcess(12, None), GpuProcess(13, 2 * GIB)
    loads = gpulane.usage()
    assert loads == {uuid_of(0): GpuUsage(4 * GIB, 24 * GIB, 0.87, 71.0, 312.5, 450.0, processes)}
    assert pickle.loads(pickle.dumps(loads)) == loads
    with pytest.raises(dataclasses.FrozenInstanceError):
        loads[uuid_of(0)].power_w = 0
    library.cards[0] = Card(processes=dict.fromkeys(range(1, 101), GIB))
    library.update()
    load = gpulane.usage()[uuid_of(0)]
    assert (load.utilization, [process.pid for process in load.processes]) == (0, list(range(1, 101)))


def test_what_the_driver_does_not_say_is_unknown(nvidia, monkeypatch):
    silent = ["Memory", "Utilization", "Temperature", "Power", "Enforced", "ComputeRunning"]
    nvidia(Card(faults={f"nvmlDeviceGet{name}": nv.NOT_SUPPORTED for name in silent}), Card())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    assert gpulane.usage() == {uuid_of(0): UNKNOWN}


def test_a_result_is_the_callers_own(nvidia):
    nvidia(Card())
    gpulane.free_memory().clear()
    assert gpulane.free_memory() == {uuid_of(0): 20 * GIB}


def test_the_overhead_is_not_load(nvidia, monkeypatch):
    nvidia(Card())
    monkeypatch.setenv("GPULANE_GPU_OVERHEAD", "1GiB")
    assert gpulane.usage()[uuid_of(0)].used_bytes == 4 * GIB


def test_a_slice_has_its_own_memory_and_its_cards_sensors(nvidia):
    part = Card(uuid="MIG-1", total=10 * GIB, free=9 * GIB, processes={5: GIB})
    nvidia(Card(temperature=60, power_mw=90_000, slices={0: part}))
    assert gpulane.usage() == {"MIG-1": GpuUsage(GIB, 10 * GIB, None, 60, 90, 450, (GpuProcess(5, GIB),))}


@pytest.mark.parametrize(
    ("sensor", "meter"), [("temp1_input", "power1_average"), ("temp2_input", "power1_input")]
)
def test_an_amd_cards_load(machine, sensor, meter):
    machine.amd(AmdGpu(), AmdGpu(bus=4))
    machine.write(DRM, {"gpu_busy_percent": 42})
    machine.write(f"{DRM}/hwmon/hwmon3", {sensor: 55_000, meter: 130_000_000, "power1_cap": 327_000_000})
    machine.kfd_process(900, {1: GIB, 2: 0})
    assert list(gpulane.usage().values()) == [
        GpuUsage(GIB, 24 * GIB, 0.42, 55, 130, 327, (GpuProcess(900, GIB),)),
        GpuUsage(GIB, 24 * GIB, None, None, None, None, ()),
    ]


@pytest.mark.parametrize(
    ("read", "unknown"), [("free_memory", None), ("usage", UNKNOWN)], ids=["free", "usage"]
)
def test_a_stalled_gpu_costs_one_wait_and_hides_no_other(nvidia, read, unknown):
    read = getattr(gpulane, read)
    library = nvidia(Card(), Card(), Card())
    before = read()
    library.cards[1].faults = {"nvmlDeviceGetMemoryInfo": "hang"}
    library.update()
    assert read(timeout_s=1) == {**before, uuid_of(1): unknown}
    began = time.monotonic()
    for _ in range(20):
        assert read(timeout_s=30) == {**before, uuid_of(1): unknown}
    assert read(timeout_s=math.inf) == {**before, uuid_of(1): unknown}
    assert time.monotonic() - began < 25
    library.release()
    while read() != before:
        assert time.monotonic() - began < 90
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("card", "free"),
    [(Card(free=GIB), GIB), (Card(faults={"nvmlDeviceGetMemoryInfo": "hang"}), None)],
    ids=["change", "stall"],
)
def test_a_burst_of_calls_is_fresh_and_keeps_its_deadline(nvidia, card, free):
    library = nvidia(Card(), record=False)
    assert gpulane.free_memory() == {uuid_of(0): 20 * GIB}
    library.cards = [card]
    threading.Timer(0.05, library.update).start()
    give_up = time.monotonic() + 60
    while gpulane.free_memory(timeout_s=0.5) != {uuid_of(0): free}:
        assert time.monotonic() < give_up


def test_calls_in_a_burst_have_their_own_overheads(nvidia):
    nvidia(Card(), record=False)
    overheads = [0] * 5 + [GIB] * 5
    for overhead in overheads * 50:
        assert gpulane.free_memory(overhead=overhead) == {uuid_of(0): 20 * GIB - overhead}


def test_a_driver_that_never_starts(nvidia, machine):
    nvidia(Card(), faults={"nvmlInit": "hang"})
    machine.amd(AmdGpu())
    assert gpulane.free_memory(timeout_s=1) == {AmdGpu().address: 23 * GIB}
    assert list(gpulane.usage()) == [AmdGpu().address]


@pytest.mark.parametrize("timeout_s", [0, -1, "1", float("nan")])
def test_a_wrong_timeout(timeout_s):
    for read in (gpulane.free_memory, gpulane.usage):
        with pytest.raises(gpulane.ArgumentError, match=r"^timeout_s is "):
            read(timeout_s=timeout_s)
