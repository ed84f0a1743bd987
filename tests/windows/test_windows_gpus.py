"""DXGI, and its merging with NVML and HIP."""

import shutil
from dataclasses import replace

import pytest
import windows_doubles as doubles
from windows_doubles import DOUBLES, GIB, Adapter

import gpulane
from support.scripted_nvml import MISMATCH, Card, Nvml, uuid_of

RTX = Adapter(
    "NVIDIA GeForce RTX 4090", 0x10DE, 0x1_0000_A001, (0x1A, 0, 0), 0x2684, 23 * GIB, budget=22 * GIB
)
RADEON = Adapter("AMD Radeon RX 7900 XTX", 0x1002, 0xFFFF_FFFF_0000_B001, (3, 0, 0), dedicated=24 * GIB)
IRIS = Adapter("Intel® Iris Xe", 0x8086, 0xC001, (0, 2, 0), dedicated=GIB // 8, shared=16 * GIB, unified=True)
WARP = Adapter("Microsoft Basic Render Driver", 0x1414, 0xD001, None, flags=2)


@pytest.fixture
def machine(enter):
    """Discovers on a host of 32 GiB, 20 of them available, that has these adapters."""
    enter(doubles.memory(32 * GIB, 20 * GIB, 32 * GIB, 20 * GIB))

    def discover(*adapters, error=0):
        discover.open = enter(doubles.graphics(adapters, error))
        return gpulane.discover(rescan=True)

    return discover


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    def install(*cards, **options):
        monkeypatch.setenv("GPULANE_NVML_LIBRARY", str(tmp_path / "scripted.dll"))
        return Nvml(DOUBLES / "nvml.dll", tmp_path / "scripted.dll", cards, **options)

    return install


@pytest.fixture
def hip(tmp_path, monkeypatch):
    def install(script, version=6):
        (tmp_path / "bin").mkdir()
        name = "amdhip64.dll" if version == 5 else "amdhip64_6.dll"
        shutil.copy(DOUBLES / f"hip{version}.dll", tmp_path / "bin" / name)
        monkeypatch.setenv("HIP_PATH", str(tmp_path))
        monkeypatch.setenv("SCRIPTED_HIP", script)

    return install


def status(found, name):
    (only,) = (driver for driver in found.drivers if driver.name == name)
    return only


def test_without_doubles_every_driver_explains_itself():
    found = gpulane.discover(rescan=True)
    assert [driver.name for driver in found.drivers] == ["nvml", "hip", "dxgi", "vulkan"]
    assert (status(found, "nvml").state, status(found, "hip").state) == ("missing", "missing")
    assert not any(word in found.explain() for word in ("modprobe", "/dev/", "--gpus", "libvulkan"))


def test_the_load_is_memory_and_temperature(machine):
    machine(replace(RADEON, budget=22 * GIB, usage=GIB, decicelsius=615), IRIS)
    radeon, iris = gpulane.usage().values()
    assert radeon == gpulane.GpuUsage(3 * GIB, 24 * GIB, None, 61.5, None, None, None)
    assert (iris.temperature_c, machine.open["handles"]) == (None, 0)


def test_an_adapter_with_its_budget(machine):
    adapter = replace(RADEON, budget=22 * GIB, usage=GIB)
    (gpu,) = machine(adapter, WARP).gpus
    assert (gpu.name, gpu.vendor, gpu.family, gpu.integrated) == (RADEON.name, "amd", "dxgi", False)
    assert (gpu.id, gpu.driver_version, gpu.sources) == ("0000:03:00.0", "32.0.101.5768", ("dxgi",))
    assert (gpu.total_bytes, gpu.free_bytes, gpu._luid) == (24 * GIB, 21 * GIB, RADEON.luid)
    adapter.budget = 5 * GIB
    assert gpulane.free_memory(overhead=GIB) == {gpu.id: 3 * GIB}
    adapter.usage = 6 * GIB
    assert gpulane.free_memory() == {gpu.id: 0}
    still_open = machine.open
    machine()
    assert still_open == {"references": 0, "handles": 0}


@pytest.mark.parametrize(
    ("changes", "total", "free"),
    [
        ({"budget": 15 * GIB}, 16, 15),
        ({"shared": 28 * GIB, "budget": 27 * GIB}, 28, 20),  # no more than the host has
        ({"dedicated": 96 * GIB, "budget": 110 * GIB}, 96, 96),  # set aside at boot, so not the host's
        ({"unified": False, "kernel_type": doubles.HYBRID_INTEGRATED}, 16, 7),
    ],
)
def test_an_integrated_gpu_has_the_larger_pool(machine, changes, total, free):
    (gpu,) = machine(replace(IRIS, **changes)).gpus
    assert (gpu.name, gpu.integrated) == (IRIS.name, True)
    assert (gpu.total_bytes, gpu.free_bytes) == (total * GIB, free * GIB)


@pytest.mark.parametrize("changes", [{"has_budget": False}, {"budget_error": doubles.FAILED}])
def test_without_a_budget_free_memory_is_unknown(machine, changes):
    (gpu,) = machine(replace(RADEON, **changes)).gpus
    assert (gpu.total_bytes, gpu.free_bytes, gpu.integrated) == (24 * GIB, None, None)


def test_a_removed_adapter_is_lost(machine):
    adapter = replace(RADEON)
    machine(adapter)
    adapter.budget_error = doubles.DEVICE_REMOVED
    found = gpulane.discover()
    assert (found.gpus, [entry.cause for entry in found.excluded]) == ((), ["lost"])


@pytest.mark.parametrize(
    "extra",
    [
        WARP,
        replace(WARP, flags=0),  # as it is when it drives the display
        replace(WARP, vendor_id=0x1AE0),
        replace(RADEON, luid=7, address=None, kernel_type=doubles.SOFTWARE_DEVICE),
        replace(RADEON, luid=7, address=None, kernel_type=doubles.INDIRECT_DISPLAY),  # Remote Desktop
        replace(RADEON, luid=7),
    ],
)
def test_software_and_virtual_adapters_are_skipped(machine, extra):
    found = machine(RADEON, extra)
    assert ([gpu._luid for gpu in found.gpus], found.excluded) == ([RADEON.luid], ())


def test_adapters_off_the_bus_stay_apart(machine):
    adreno = Adapter("x" * 128, int.from_bytes(b"QCOM", "little"), 1, None)
    found = machine(adreno, replace(adreno, luid=2, address=(0, 0, 0)), replace(adreno, luid=3, vendor_id=5))
    assert [(gpu.vendor, gpu.pci_address) for gpu in found.gpus] == [("qualcomm", None)] * 2 + [
        ("unknown", None)
    ]
    assert ({gpu.name for gpu in found.gpus}, len({gpu.id for gpu in found.gpus})) == ({"x" * 128}, 3)


def test_a_virtual_machines_adapter_has_no_address_of_its_own(machine):
    (gpu,) = machine(replace(RADEON, kernel_type=doubles.PARAVIRTUALIZED)).gpus
    assert gpu.pci_address is None


def test_nvml_and_dxgi_merge_by_address(machine, nvml):
    nvml(Card(free=GIB), Card(address="0001:1a:00.0"), Card(name="Tesla T4"))  # the last is in TCC mode
    found = machine(IRIS, replace(RTX, luid=2, address=(0x11A, 0, 0)), RTX)
    by_id = {gpu.id: gpu for gpu in found.gpus}
    first, second, tesla = (by_id.pop(uuid_of(index)) for index in range(3))
    assert (first.family, first.sources, first.free_bytes) == ("cuda", ("nvml", "dxgi"), GIB)
    assert (first._luid, second._luid, tesla._luid) == (RTX.luid, 2, None)
    assert [gpu.visibility_env() for gpu in by_id.values()] == [{"CUDA_VISIBLE_DEVICES": "-1"}]


def test_a_card_without_an_address_is_not_counted_twice(machine, nvml):
    nvml(Card())
    assert [gpu.id for gpu in machine(replace(RTX, address=None)).gpus] == [uuid_of(0)]


def test_a_hidden_card_does_not_come_back_through_dxgi(machine, nvml, monkeypatch):
    nvml(Card(), Card())
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    found = machine(RTX, replace(RTX, luid=2, address=(0x1B, 0, 0)))
    assert ([gpu._luid for gpu in found.gpus], [entry.cause for entry in found.excluded]) == ([2], ["hidden"])


def test_either_driver_works_when_the_other_fails(machine, nvml):
    library = nvml(Card(), faults={"nvmlInit": MISMATCH})
    found = machine(RTX)
    assert ([gpu.family for gpu in found.gpus], status(found, "nvml").state) == (["dxgi"], "mismatch")
    assert "Device Manager" in status(found, "nvml").remedy
    library.faults.clear()
    library.update()
    found = machine(error=0x887A0004)
    assert ([gpu.family for gpu in found.gpus], status(found, "dxgi").state) == (["cuda"], "error")
    assert "0x887a0004" in status(found, "dxgi").detail


@pytest.mark.parametrize("version", [5, 6])
def test_hip_and_dxgi_merge(machine, hip, version):
    hip(f"Radeon|gfx1100|{RADEON.luid}|0000:03:00.0;Instinct|gfx90a:sramecc+:xnack-|2|0000:04:00.0;", version)
    found = machine(replace(RADEON, luid=2, address=(4, 0, 0), budget=GIB), RADEON)
    assert [(gpu.name, gpu.architecture, gpu.pci_address, gpu.free_bytes) for gpu in found.gpus] == [
        ("Radeon", "gfx1100", "0000:03:00.0", 7 * GIB),
        ("Instinct", "gfx90a", "0000:04:00.0", GIB),
    ]
    assert {(gpu.family, gpu.sources, gpu.api_version) for gpu in found.gpus} == {
        ("rocm", ("hip", "dxgi"), "6.2")
    }
    assert "matrix" in found.gpus[0].capabilities


def test_hip_numbers_its_gpus_without_rocr(machine, hip, monkeypatch):
    hip(f"first|gfx1036|2|0000:04:00.0;second|gfx1100|{RADEON.luid}|0000:03:00.0;")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    found = machine(RADEON, replace(RADEON, luid=2, address=(4, 0, 0)), IRIS)
    assert [(gpu.name, gpu.visibility_env()) for gpu in found.gpus] == [
        ("second", {"HIP_VISIBLE_DEVICES": "1"}),
        (IRIS.name, {"HIP_VISIBLE_DEVICES": "-1"}),
    ]
    assert [(entry.gpu.name, entry.gpu.integrated) for entry in found.excluded] == [("first", True)]


@pytest.mark.parametrize(
    ("script", "state", "words"),
    [
        ("error 100", "not_loaded", "no GPU"),
        ("error 35", "mismatch", "too old"),
        ("error 999", "error", "999"),
        ("crash", "error", "exception 0xc0000005"),
    ],
)
def test_a_failing_hip_leaves_the_adapter(machine, hip, script, state, words):
    hip(script)
    found = machine(RADEON)
    assert ([gpu.family for gpu in found.gpus], status(found, "hip").state) == (["dxgi"], state)
    assert words in status(found, "hip").detail
