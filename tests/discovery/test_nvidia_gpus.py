"""NVIDIA GPUs, through a scripted NVML."""

import ctypes

import pytest

import gpulane
from support import scripted_nvml as nv
from support.discovered import causes, ids, status
from support.machines import GIB, AmdGpu
from support.scripted_nvml import Card, address_of, uuid_of

MEMORY = "nvmlDeviceGetMemoryInfo"
HOST = (130663165952, 121411960832)


def memory_of(gpu):
    return gpu.total_bytes, gpu.free_bytes


def test_a_card_in_full(nvidia, machine):
    nvidia(Card("NVIDIA H100 80GB HBM3", (9, 0), 80 * GIB, 79 * GIB, address="0001:C1:00.2"), cuda=12080)
    machine.pci("0001:c1:00.2", 0x10DE, driver="nvidia", kind=0x030200, numa_node=1)
    found = gpulane.discover()
    assert found.to_dict()["gpus"] == [
        {
            "id": uuid_of(0),
            "name": "NVIDIA H100 80GB HBM3",
            "vendor": "nvidia",
            "family": "cuda",
            "total_bytes": 80 * GIB,
            "free_bytes": 79 * GIB,
            "capabilities": ["bf16", "fp16", "fp8", "int8", "matrix", "tf32"],
            "architecture": "sm_90",
            "integrated": False,
            "pci_address": "0001:c1:00.2",
            "driver_version": "580.65.06",
            "api_version": "12.8",
            "numa_node": 1,
            "sources": ["nvml"],
            "index": 0,
            "cpu_affinity": None,
            "memory_pool_id": uuid_of(0),
            "memory_pool_total_bytes": 80 * GIB,
            "memory_pool_free_bytes": 79 * GIB,
            "health": "ok",
            "health_detail": None,
            "health_remedy": None,
            "compute_mode": "default",
            "occupied": False,
            "visibility_env": {"CUDA_VISIBLE_DEVICES": uuid_of(0)},
            "visibility_env_by_index": {"CUDA_VISIBLE_DEVICES": "0"},
            "uuids": [uuid_of(0)[4:].replace("-", "")],
            "luid": None,
        }
    ]
    assert found.excluded == ()
    assert (status(found, "nvml")["state"], status(found, "nvml")["version"]) == ("ok", "580.65.06")


def test_nvidias_own_binding_sees_the_same(nvidia, monkeypatch):
    import pynvml

    library = nvidia(Card(free=3 * GIB), Card(free=5 * GIB))
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(str(library.path)))
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    pynvml.nvmlInit()
    theirs = []
    for handle in map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount())):
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle, pynvml.nvmlMemory_v2)
        address = pynvml.nvmlDeviceGetPciInfo(handle).busId[4:].lower()
        theirs.append((pynvml.nvmlDeviceGetUUID(handle), address, memory.total, memory.free))
    assert len(theirs) == 2
    assert [(gpu.id, gpu.pci_address, *memory_of(gpu)) for gpu in gpulane.discover().gpus] == theirs


def test_locality_domains_of_one_card_are_gpus_with_memory_of_their_own(nvidia):
    nvidia(Card(free=GIB), Card(address=address_of(0), free=2 * GIB))
    pools = [(gpu.memory_pool_id, gpu.free_bytes) for gpu in gpulane.discover().gpus]
    assert pools == [(uuid_of(0), GIB), (uuid_of(1), 2 * GIB)]


def test_figures_are_fresh_and_the_list_is_kept(nvidia):
    library = nvidia(Card())
    before = gpulane.discover()
    library.cards[0].free = 7 * GIB
    library.cards.append(Card())
    library.update()
    assert gpulane.free_memory() == {uuid_of(0): 7 * GIB}
    assert [gpu.free_bytes for gpu in gpulane.discover().gpus] == [7 * GIB]
    assert before.gpus[0].free_bytes == 20 * GIB
    assert [name for _, name in library.calls()].count("nvmlInit_v2") == 1
    assert ids(gpulane.discover(rescan=True)) == list(gpulane.free_memory()) == [uuid_of(0), uuid_of(1)]


@pytest.mark.parametrize("v2", [nv.NOT_SUPPORTED, nv.FUNCTION_NOT_FOUND, nv.WRONG_STRUCT])
@pytest.mark.parametrize(("name", "capability"), [("NVIDIA GB10", (12, 1)), ("NVIDIA Thor", (11, 0))])
def test_a_unified_memory_board_has_the_hosts_memory(nvidia, machine, name, capability, v2):
    nvidia(Card(name, capability, faults={f"{MEMORY}_v2": v2, MEMORY: nv.NOT_SUPPORTED}))
    machine.memory(127600748 * 1024, 118566368 * 1024)
    (gpu,) = gpulane.discover().gpus
    assert (gpu.integrated, memory_of(gpu)) == (True, HOST)
    machine.memory(HOST[0], 5 * GIB)
    assert gpulane.free_memory(overhead=GIB) == {gpu.id: 4 * GIB}


@pytest.mark.parametrize(
    "card",
    [
        Card(faults={MEMORY: nv.NOT_SUPPORTED}),
        Card("NVIDIA GB100", (10, 0), faults={MEMORY: nv.NOT_SUPPORTED}),
        Card("NVIDIA GB10", (12, 1), faults={MEMORY: nv.UNKNOWN}),
        Card("NVIDIA GB10", (12, 1), faults={MEMORY: nv.NO_PERMISSION}),
        Card(total=2**64 - 1, free=2**64 - 1),
        Card(total=0, free=0),
    ],
)
def test_other_missing_figures_are_unknown_and_never_the_hosts(nvidia, card):
    nvidia(card)
    assert [memory_of(gpu) for gpu in gpulane.discover().gpus] == [(None, None)]
    assert gpulane.free_memory() == {uuid_of(0): None}


@pytest.mark.parametrize(
    "card",
    [
        None,
        Card("Orin (nvgpu)", (8, 7), faults={MEMORY: nv.NOT_SUPPORTED, "nvmlDeviceGetPci": nv.NOT_SUPPORTED}),
        Card("Orin (nvgpu)", total=0, free=0, faults={"nvmlDeviceGetCudaCompute": nv.NOT_SUPPORTED}),
    ],
    ids=["no NVML", "no memory call", "zeros"],
)
def test_a_jetson_is_one_integrated_gpu(nvidia, machine, card):
    machine.write("etc", {"nv_tegra_release": "# R36 (release), REVISION: 4.3"})
    machine.write("proc/device-tree", {"compatible": b"nvidia,p3701-0000\0nvidia,tegra234\0"})
    if card:
        nvidia(card)
    found = gpulane.discover()
    (gpu,) = found.gpus
    assert (gpu.family, gpu.integrated, gpu.architecture) == ("cuda", True, "sm_87")
    assert (memory_of(gpu), found.excluded) == ((64 * GIB, 48 * GIB), ())
    assert gpulane.free_memory() == {gpu.id: 48 * GIB}


@pytest.mark.parametrize(
    ("files", "architecture"),
    [
        ({"sys/devices/soc0/family": "Tegra", "sys/devices/soc0/soc_id": 35, "dev/nvmap": b""}, "sm_87"),
        ({"sys/module/tegra_fuse/parameters/tegra_chip_id": 33, "dev/nvhost-ctrl-gpu": b""}, "sm_53"),
        ({"proc/device-tree/compatible": b"nvidia,p3668\0nvidia,tegra194\0", "dev/nvmap": b""}, "sm_72"),
        ({"dev/nvgpu/igpu0/ctrl": b""}, None),
    ],
)
def test_a_jetson_in_a_container(machine, files, architecture):
    machine.write("", {**files, "dev/null": b"", "sys/devices/platform/gpu.0/load": 250})
    machine.write("sys/class/thermal/thermal_zone1", {"type": "gpu-thermal", "temp": 48500})
    gpu = gpulane.discover().best()
    assert (gpu.integrated, gpu.architecture, gpu.free_bytes) == (True, architecture, 48 * GIB)
    load = gpulane.usage()[gpu.id]
    assert (load.used_bytes, load.utilization, load.temperature_c) == (16 * GIB, 0.25, 48.5)


def test_a_jetson_container_without_the_gpu_and_a_grace_server(machine):
    machine.write("", {"sys/devices/soc0/family": "Tegra", "sys/devices/soc0/soc_id": 35, "dev/null": b""})
    assert "--runtime nvidia" in gpulane.discover().excluded[0].remedy
    machine.write("", {"sys/devices/soc0/soc_id": 36})
    found = gpulane.discover(rescan=True)
    assert (found.gpus, found.excluded) == ((), ())


def a100_with_slices():
    slices = {
        0: Card("A100 MIG 1g.10gb", total=10 * GIB, free=9 * GIB, uuid="MIG-" + uuid_of(10)[4:]),
        2: Card("A100 MIG 3g.40gb", total=40 * GIB, free=33 * GIB, uuid="MIG-" + uuid_of(12)[4:]),
    }
    return Card("A100", (8, 0), slices=slices, faults={MEMORY: nv.NO_PERMISSION})


def test_mig_slices_are_gpus_and_their_parent_is_not(nvidia, machine, monkeypatch):
    card = a100_with_slices()
    nvidia(card, Card("A100", (8, 0)))
    machine.pci(address_of(0), 0x10DE, driver="nvidia", numa_node=3)
    small, large = (part.uuid for part in card.slices.values())
    found = gpulane.discover()
    assert gpulane.free_memory() == {small: 9 * GIB, large: 33 * GIB, uuid_of(1): 20 * GIB}
    assert [(gpu.total_bytes, gpu.architecture, gpu.numa_node) for gpu in found.gpus[:2]] == [
        (10 * GIB, "sm_80", 3),
        (40 * GIB, "sm_80", 3),
    ]
    assert causes(found) == {uuid_of(0): "partitioned"}
    assert found.best().visibility_env() == {"CUDA_VISIBLE_DEVICES": large}
    for value, expected in [
        (large, large),
        (f"MIG-{uuid_of(0)}/3/0", large),
        ("0", small),
        ("1", uuid_of(1)),
    ]:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
        assert ids(gpulane.discover()) == [expected]


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (Card(slices={}), "unsupported"),
        (Card(compute_mode=2), "unsupported"),
        (Card(faults={"nvmlDeviceGetHandle": nv.LOST}), "lost"),
        (Card(faults={"nvmlDeviceGetHandle": nv.NO_PERMISSION}), "no_permission"),
        (Card(faults={"nvmlDeviceGetHandle": nv.UNKNOWN}), "error"),
        (Card(faults={"nvmlDeviceGetHandle": 0, "nvmlDevice": nv.LOST}), "lost"),
        (Card(faults={MEMORY: nv.RESET_REQUIRED}), "lost"),
    ],
)
def test_one_bad_card_is_excluded_once_and_the_others_stay(nvidia, machine, card, cause):
    nvidia(Card(), card, Card())
    for index in range(3):
        machine.pci(address_of(index), 0x10DE, driver="nvidia")
    found = gpulane.discover()
    assert ids(found) == list(gpulane.free_memory()) == [uuid_of(0), uuid_of(2)]
    (entry,) = found.excluded
    assert (entry.cause, entry.gpu.pci_address) == (cause, address_of(1))
    assert entry.remedy in found.explain()


def test_a_card_that_is_lost_later(nvidia):
    library = nvidia(Card(), Card())
    assert len(gpulane.discover().gpus) == 2
    library.cards[0].faults = {"nvmlDevice": nv.LOST}
    library.update()
    assert gpulane.free_memory() == {uuid_of(0): None, uuid_of(1): 20 * GIB}
    found = gpulane.discover()
    assert (ids(found), causes(found)) == ([uuid_of(1)], {uuid_of(0): "lost"})


@pytest.mark.parametrize("code", [None, nv.FUNCTION_NOT_FOUND, nv.NOT_SUPPORTED, nv.WRONG_STRUCT])
def test_an_old_driver_lacks_the_newer_calls_or_fails_them(nvidia, code):
    newer = [
        f"{MEMORY}_v2",
        "nvmlDeviceGetPciInfo_v3",
        "nvmlDeviceGetMigMode",
        "nvmlSystemGetCudaDriverVersion_v2",
    ]
    nvidia(Card(), old=code is None, faults=dict.fromkeys(newer if code else [], code), cuda=10020)
    (gpu,) = gpulane.discover().gpus
    assert (memory_of(gpu), gpu.pci_address, gpu.api_version) == ((24 * GIB, 20 * GIB), address_of(0), "10.2")
    assert gpulane.free_memory() == {gpu.id: 20 * GIB}


def test_a_card_that_says_almost_nothing(nvidia):
    silent = ["nvmlDeviceGetUUID", "nvmlDeviceGetName", "nvmlDeviceGetCudaCompute", "nvmlSystem"]
    nvidia(Card(), Card(), faults=dict.fromkeys(silent, nv.NOT_SUPPORTED))
    gpu = gpulane.discover().gpus[1]
    assert (gpu.id, gpu.name) == (address_of(1), "NVIDIA GPU (device 2684)")
    assert (gpu.architecture, gpu.driver_version, gpu.capabilities) == (None, None, frozenset())
    assert gpu.visibility_env() == {"CUDA_VISIBLE_DEVICES": "1"}


@pytest.mark.parametrize(
    ("code", "state"),
    [(nv.MISMATCH, "mismatch"), (nv.NOT_LOADED, "not_loaded"), (4, "no_permission"), (nv.UNKNOWN, "error")],
)
def test_a_driver_that_does_not_start(nvidia, machine, code, state):
    library = nvidia(Card(), faults={"nvmlInit": code})
    machine.pci(address_of(0), 0x10DE, driver="nvidia")
    machine.amd(AmdGpu())
    found = gpulane.discover()
    assert status(found, "nvml")["state"] == state
    assert found.excluded[0].remedy == status(found, "nvml")["remedy"] is not None
    assert ids(found) == list(gpulane.free_memory()) == ["0000:03:00.0"]
    assert [name for _, name in library.calls()] == ["nvmlInit_v2"]


def test_candidates_are_tried_until_one_starts_and_stubs_never(nvidia, in_child, tmp_path):
    stub = nvidia(Card("stub"), path=tmp_path / "cuda/stubs/libnvidia-ml.so.1")
    distribution = nvidia(faults={"nvmlInit": nv.NOT_LOADED})
    windows = nvidia(Card("from Windows"))
    (tmp_path / "empty").mkdir()
    (tmp_path / "empty/libnvidia-ml.so.1").touch()  # as a container's image can keep
    (tmp_path / "alias").symlink_to(stub.path.parent)
    folders = [
        stub.path.parent,
        tmp_path / "alias",
        tmp_path / "empty",
        distribution.path.parent,
        windows.path.parent,
    ]
    found = in_child(env={"GPULANE_NVML_LIBRARY": None, "LD_LIBRARY_PATH": ":".join(map(str, folders))})
    assert [gpu["name"] for gpu in found["gpus"]] == ["from Windows"]
    assert (stub.calls(), len(distribution.calls())) == ([], 1)


@pytest.mark.parametrize("name", ["absent.so", "stubs/libnvidia-ml.so.1", "text.so", "libm.so.6"])
def test_a_wrong_library_setting_is_named(nvidia, monkeypatch, tmp_path, name):
    stub = nvidia(Card(), path=tmp_path / "stubs/libnvidia-ml.so.1")
    (tmp_path / "text.so").write_text("text")
    monkeypatch.setenv("GPULANE_NVML_LIBRARY", name if name == "libm.so.6" else str(tmp_path / name))
    driver = status(gpulane.discover(), "nvml")
    assert driver["state"] == "error"
    assert "GPULANE_NVML_LIBRARY" in driver["detail"]
    assert stub.calls() == []
