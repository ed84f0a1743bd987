"""AMD GPUs: from the kernel's files, and with the real ROCm-SMI looking at the same made-up files."""

import shutil
from dataclasses import replace

import pytest

import gpulane
from support import run_python, tool_prefix
from support.discovered import causes, ids, status
from support.machines import APU, GIB, KFD, AmdGpu

FIRST, SECOND = AmdGpu(), AmdGpu(bus=0x43)
DRM = "sys/class/drm/renderD128/device"


def test_a_discrete_card_in_full(machine):
    machine.amd(AmdGpu(unique_id=0xAB22334455667788))
    found = gpulane.discover()
    assert found.to_dict()["gpus"] == [
        {
            "id": "GPU-ab22334455667788",
            "name": "Radeon RX 7900 XTX",
            "vendor": "amd",
            "family": "rocm",
            "total_bytes": 24 * GIB,
            "free_bytes": 23 * GIB,
            "capabilities": ["bf16", "fp16", "int8", "matrix"],
            "architecture": "gfx1100",
            "integrated": False,
            "pci_address": "0000:03:00.0",
            "driver_version": "6.14.0-33-generic",
            "api_version": None,
            "numa_node": 0,
            "sources": ["kfd"],
            "index": 0,
            "cpu_affinity": None,
            "memory_pool_id": "GPU-ab22334455667788",
            "memory_pool_total_bytes": 24 * GIB,
            "memory_pool_free_bytes": 23 * GIB,
            "health": None,
            "health_detail": None,
            "health_remedy": None,
            "compute_mode": None,
            "occupied": False,
            "visibility_env": {"ROCR_VISIBLE_DEVICES": "GPU-ab22334455667788", "HIP_VISIBLE_DEVICES": "0"},
            "visibility_env_by_index": {"ROCR_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": "0"},
            "uuids": [],
            "luid": None,
        }
    ]
    assert (found.excluded, status(found, "kfd")["state"]) == ((), "ok")
    machine.write(DRM, {"mem_info_vram_used": 4 * GIB})
    assert gpulane.free_memory() == {"GPU-ab22334455667788": 20 * GIB}
    assert gpulane.discover().gpus[0].free_bytes == 20 * GIB


@pytest.mark.parametrize(
    ("target", "architecture"),
    [
        (80003, "gfx803"),
        (90010, "gfx90a"),
        (90012, "gfx90c"),
        (90402, "gfx942"),
        (120001, "gfx1201"),
        (0, None),
    ],
)
def test_targets_and_domains(machine, target, architecture):
    machine.amd(AmdGpu(target=target, domain=0x10002, bus=0xE3))
    (gpu,) = gpulane.discover().gpus
    assert (gpu.architecture, gpu.id) == (architecture, "10002:e3:00.0")


@pytest.mark.parametrize(
    ("vram", "gtt", "host", "expected"),
    [
        (APU.vram, APU.gtt, (125 * GIB, 120 * GIB), (113246208000, 113246208000 - 2 * GIB)),
        (APU.vram, APU.gtt, (125 * GIB, 30 * GIB), (113246208000, 30 * GIB)),
        ((8 * GIB, 0), (124 * GIB, 0), (119 * GIB, 110 * GIB), (119 * GIB, 110 * GIB)),
        ((96 * GIB, GIB), (15 * GIB, 0), (31 * GIB, 20 * GIB), (96 * GIB, 95 * GIB)),
    ],
    ids=["shared pool", "busy host", "pool above RAM", "large carve-out"],
)
@pytest.mark.parametrize("target", [110501, 130500], ids=["known", "future"])
def test_an_apu_has_its_larger_pool(machine, target, vram, gtt, host, expected):
    machine.amd(replace(APU, vram=vram, gtt=gtt, target=target))
    machine.memory(*host)
    (gpu,) = gpulane.discover().gpus
    assert (gpu.integrated, gpu.total_bytes, gpu.free_bytes) == (True, *expected)
    assert gpulane.free_memory() == {gpu.id: expected[1]}


def test_an_apu_is_under_the_cgroups_limit(machine):
    machine.amd(APU)
    machine.write("sys/fs/cgroup", {"memory.max": 16 * GIB, "memory.current": 6 * GIB})
    (gpu,) = gpulane.discover().gpus
    assert (gpu.total_bytes, gpu.free_bytes) == (16 * GIB, 10 * GIB)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (f"{DRM}/board_info", "type : cem"),
        (f"{DRM}/mem_info_vram_vendor", "hynix"),
        ("dev/dri/renderD128.fusion", 0),
    ],
)
def test_a_small_card_of_a_future_kind_is_still_discrete(machine, file, content):
    machine.amd(AmdGpu(target=130000, vram=(GIB, 0), discrete=False))
    machine.write("", {file: content})
    (gpu,) = gpulane.discover().gpus
    assert (gpu.integrated, gpu.total_bytes) == (False, GIB)


@pytest.mark.parametrize("node", ["dev/kfd", "dev/dri/renderD128"])
@pytest.mark.parametrize(("fault", "cause"), [("absent", "no_driver"), ("denied", "no_permission")])
def test_a_device_that_cannot_be_opened(machine, node, fault, cause):
    machine.amd(FIRST)
    (machine.root / node).unlink() if fault == "absent" else (machine.root / node).chmod(0)
    found = gpulane.discover()
    (entry,) = found.excluded
    assert (found.gpus, entry.cause, gpulane.free_memory()) == ((), cause, {})
    assert f"/{node}" in entry.reason
    assert ("--device" if fault == "absent" else "render") in entry.remedy


@pytest.mark.parametrize("withheld", [f"{KFD}/1/properties", "dev/dri/renderD128"])
def test_a_container_that_was_given_the_second_card(machine, monkeypatch, withheld):
    machine.amd(FIRST, SECOND)
    (machine.root / withheld).chmod(0) if "properties" in withheld else (machine.root / withheld).unlink()
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "0")
    found = gpulane.discover()
    assert (ids(found), causes(found)) == ([SECOND.address], {FIRST.address: "hidden"})
    assert found.gpus[0].visibility_env()["ROCR_VISIBLE_DEVICES"] == "0"


def test_nodes_are_in_the_order_of_their_numbers(machine):
    gpus = [AmdGpu(bus=0x80 - index) for index in range(12)]
    machine.amd(*gpus)
    assert ids(gpulane.discover()) == [gpu.address for gpu in gpus]


def test_a_card_that_kfd_does_not_list(machine):
    machine.amd(FIRST)
    shutil.rmtree(machine.root / "sys/class/kfd")
    (entry,) = gpulane.discover().excluded
    assert (entry.gpu.id, entry.gpu.total_bytes, entry.cause) == (FIRST.address, 24 * GIB, "no_driver")


def test_partitions_do_not_each_claim_the_whole_card(machine):
    card = AmdGpu(target=90402, device_id=0x74A1, vram=(192 * GIB, 0), unique_id=7, name="Instinct MI300X")
    machine.amd(card)
    machine.kfd_gpu_node(2, card, 129, function=1)
    machine.write("dev/dri", {"renderD129": b""})
    for node in (1, 2):
        machine.write(f"{KFD}/{node}/mem_banks/0", {"properties": f"heap_type 1\nsize_in_bytes {96 * GIB}"})
    found = gpulane.discover()
    assert [(gpu.id, gpu.total_bytes, gpu.free_bytes) for gpu in found.gpus] == [
        ("0000:03:00.0/0", 96 * GIB, 96 * GIB),
        ("0000:03:00.0/1", 96 * GIB, 96 * GIB),
    ]
    assert [gpu.visibility_env()["ROCR_VISIBLE_DEVICES"] for gpu in found.gpus] == ["0", "1"]
    assert found.excluded == ()


@pytest.fixture
def rocm_smi():
    return tool_prefix() / "lib/librocm_smi64.so.1"


@pytest.mark.parametrize("found_by", ["GPULANE_ROCM_SMI_LIBRARY", "ROCM_PATH"])
def test_the_real_rocm_smi_adds_to_the_same_gpus(machine, in_child, rocm_smi, found_by):
    machine.amd(AmdGpu(bus=0x43, unique_id=0x1122334455667788), APU, AmdGpu(domain=1, vram=(8 * GIB, GIB)))
    found = in_child(env={found_by: rocm_smi if "SMI" in found_by else tool_prefix()}, **machine.as_live())
    assert status(found, "rocm_smi")["state"] == "ok"
    assert status(found, "rocm_smi")["version"][0].isdigit()
    assert ids(found) == ["GPU-1122334455667788", APU.address, "0001:03:00.0"]
    assert [gpu["sources"] for gpu in found["gpus"]] == [["kfd", "rocm_smi"]] * 3
    assert not found["gpus"][1]["name"].startswith("0x")
    assert found["excluded"] == []


def test_free_memory_agrees_with_the_real_rocm_smi_except_where_that_makes_it_up(machine, in_child, rocm_smi):
    machine.amd(FIRST, SECOND)
    machine.write("sys/class/drm/renderD129/device", {"mem_info_vram_used": b""})
    theirs = """
        import ctypes, sys
        smi, total, used = ctypes.CDLL(sys.argv[1]), ctypes.c_uint64(), ctypes.c_uint64()
        assert smi.rsmi_init(ctypes.c_uint64(0)) == 0
        assert smi.rsmi_dev_memory_total_get(0, 0, ctypes.byref(total)) == 0
        assert smi.rsmi_dev_memory_usage_get(0, 0, ctypes.byref(used)) == 0
        print(total.value - used.value)
    """
    free = int(run_python(theirs, rocm_smi, **machine.as_live()).stdout)
    ours = in_child(
        "answer = gpulane.free_memory()", env={"GPULANE_ROCM_SMI_LIBRARY": rocm_smi}, **machine.as_live()
    )
    assert ours == {FIRST.address: free, SECOND.address: None}


@pytest.mark.parametrize("damage", ["no io_links", "junk properties", "no driver", "no library"])
def test_whatever_rocm_smi_does_the_caller_goes_on_in_silence(machine, in_child, rocm_smi, damage):
    if damage != "no driver":
        machine.amd(FIRST, SECOND)
    if damage == "no io_links":
        (machine.root / KFD / "2/io_links").rmdir()
    if damage == "junk properties":
        machine.write(f"{KFD}/0", {"properties": "junk", "gpu_id": "junk"})
    library = "absent.so" if damage == "no library" else rocm_smi
    found = in_child(env={"GPULANE_ROCM_SMI_LIBRARY": library}, **machine.as_live())
    assert ids(found) == ([] if damage == "no driver" else [FIRST.address, SECOND.address])
    if damage == "no library":
        assert "GPULANE_ROCM_SMI_LIBRARY is 'absent.so'" in status(found, "rocm_smi")["detail"]
