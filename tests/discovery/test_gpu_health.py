"""Faulty, occupied and lost cards, and modes that change."""

import os

import pytest

import gpulane
from support import scripted_nvml as nv
from support.discovered import causes, ids
from support.machines import APU, GIB, AmdGpu
from support.scripted_nvml import Card, address_of, uuid_of

DRM = "sys/class/drm/renderD128/device"
MEMORY = "nvmlDeviceGetMemoryInfo"


def by_id(found):
    return {gpu.id: gpu for gpu in [*found.gpus, *(entry.gpu for entry in found.excluded)]}


@pytest.mark.parametrize(
    ("fault", "health", "words"),
    [
        ({"ecc_errors": 2}, "failed", "2 uncorrectable ECC errors"),
        ({"remap_failed": True}, "failed", "row remap has failed"),
        ({"recovery_action": 1}, "failed", "asks for a reset"),
        ({"faults": {MEMORY: nv.UNKNOWN}}, "failed", "free memory"),
        ({"compute_mode": 3, "processes": {4242: GIB}}, "ok", "another process holds it"),
        ({"remap_pending": True}, "degraded", "waiting for a reset"),
        ({"remap_pending": True, "capability": (7, 0)}, "degraded", "waiting to be retired"),
    ],
)
@pytest.mark.parametrize("when", ["at the scan", "later", "isolated"])
def test_a_bad_card_is_not_the_best_and_all_say_why(nvidia, monkeypatch, fault, health, words, when):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    library = nvidia(Card(free=24 * GIB), Card(free=GIB))
    if when == "later":
        assert gpulane.discover().best().id == uuid_of(0)
    library.cards[0] = Card(free=24 * GIB, **fault)
    library.update()
    found = gpulane.discover(isolate=when == "isolated")
    assert (found.best().id, found.best().index, found.best().health) == (uuid_of(1), 1, "ok")
    assert by_id(found)[uuid_of(0)].health == health
    assert words in found.explain()
    if health == "degraded":
        assert found.best(min_free_bytes=2 * GIB).id == uuid_of(0)
    else:
        with pytest.raises(gpulane.NoDeviceError, match=words):
            found.select(2, same_model=False)

    library.cards[0] = Card(free=24 * GIB)
    library.update()
    assert gpulane.discover().best().id == uuid_of(0)


@pytest.mark.parametrize(
    "card",
    [
        Card(corrected_errors=10**6, lifetime_ecc_errors=3),
        Card(compute_mode=3),
        Card(compute_mode=3, processes={os.getpid(): GIB}),
        Card(compute_mode=3, processes={77: GIB, 78: GIB}, mps_server=78),
        Card(compute_mode=3, graphics_processes={77: GIB}),
        Card(processes={77: GIB}),
    ],
    ids=["old errors", "exclusive and idle", "held by the caller", "MPS", "a display server", "shared"],
)
def test_what_does_not_count_against_a_card(nvidia, card):
    nvidia(card)
    gpu = gpulane.discover().best()
    assert (gpu.health, gpu.health_detail, gpu.occupied) == ("ok", None, False)


def test_a_card_that_keeps_no_figures_has_unknown_health_and_comes_last(nvidia, machine):
    silent = [MEMORY, "nvmlDeviceGetTotalEcc", "nvmlDeviceGetRe", "nvmlDeviceGetField"]
    nvidia(Card(faults=dict.fromkeys(silent, nv.NOT_SUPPORTED)))
    machine.amd(APU)
    found = gpulane.discover()
    assert (found.gpus[0].health, found.best().id) == (None, APU.address)


def test_slices_have_their_cards_health(nvidia):
    library = nvidia(Card(slices={0: Card(uuid="MIG-1")}))
    assert gpulane.discover().best().health == "ok"
    library.cards[0].ecc_errors = 1
    library.update()
    assert causes(gpulane.discover()) == {uuid_of(0): "partitioned", "MIG-1": "unhealthy"}


@pytest.mark.parametrize(
    ("files", "health"),
    [
        (
            {"ras/umc_err_count": "ue: 0\nce: 912", "ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : R"},
            "ok",
        ),
        ({"ras/gfx_err_count": "ue: 1\nce: 0"}, "failed"),
        ({"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : F"}, "failed"),
        ({"ras/gpu_vram_bad_pages": "0x00000001 : 0x00001000 : P"}, "degraded"),
        ({"ras/umc_err_count": "ue: 0\nce: 0\nde: 2"}, "degraded"),
        ({"mem_info_vram_used": b""}, "failed"),
    ],
)
def test_an_amd_cards_health(machine, files, health):
    first, second = AmdGpu(), AmdGpu(bus=4, vram=(24 * GIB, 9 * GIB))
    machine.amd(first, second)
    clean = {"umc_err_count": "ue: 0\nce: 0", "gfx_err_count": "ue: 0\nce: 0", "gpu_vram_bad_pages": b""}
    machine.write(f"{DRM}/ras", clean)
    assert gpulane.discover().best().id == first.address
    machine.write(DRM, files)
    found = gpulane.discover()
    assert by_id(found)[first.address].health == health
    assert (found.best().id, found.best().index) == (
        (first.address, 0) if health == "ok" else (second.address, 1)
    )


@pytest.mark.parametrize("how", ["calls fail", "no handle", "not counted"])
def test_a_lost_card_keeps_its_id_and_the_others_their_numbers(nvidia, machine, how):
    library = nvidia(Card(), Card(), Card())
    for index in range(3):
        machine.pci(address_of(index), 0x10DE, driver="nvidia")
    gpulane.discover()
    if how == "not counted":
        library.cards[1:] = [Card(uuid=uuid_of(2), address=address_of(2))]
    else:
        library.cards[1].faults = {
            "nvmlDeviceGetHandle": nv.LOST * (how == "no handle"),
            "nvmlDevice": nv.LOST,
        }
    library.update()
    for _ in range(2):
        found = gpulane.discover(rescan=True)
        assert (ids(found), causes(found)) == ([uuid_of(0), uuid_of(2)], {uuid_of(1): "lost"})
        assert (found.excluded[0].gpu.health, found.excluded[0].gpu.name) == ("failed", Card.name)
        assert [gpu.index for gpu in found.gpus] == [0, 2]


def test_a_new_process_has_a_lost_cards_id_from_the_kernel(nvidia, machine):
    nvidia(Card(), Card(faults={"nvmlDevice": nv.LOST}), Card(faults={"nvmlDevice": nv.LOST}))
    for index, uuid in enumerate([uuid_of(0), uuid_of(1), "GPU-????????-????-????-????-????????????"]):
        machine.pci(address_of(index), 0x10DE, driver="nvidia")
        text = f"Model: \t\t {Card.name}\nIRQ:   \t\t 57\nGPU UUID: \t {uuid}"
        machine.write(f"proc/driver/nvidia/gpus/{address_of(index)}", {"information": text})
    found = gpulane.discover()
    assert (ids(found), causes(found)) == ([uuid_of(0)], {uuid_of(1): "lost", address_of(2): "lost"})


def test_a_change_of_mode_shows_at_once(nvidia):
    library = nvidia(Card())

    def after(card):
        library.cards[0] = card
        library.update()
        found = gpulane.discover()
        assert list(gpulane.free_memory()) == ids(found)
        return [(gpu.id, gpu.compute_mode) for gpu in found.gpus]

    assert after(Card()) == [(uuid_of(0), "default")]
    assert after(Card(compute_mode=3)) == [(uuid_of(0), "exclusive_process")]
    assert after(Card(compute_mode=2)) == []
    assert after(Card(slices={0: Card(uuid="MIG-1")})) == [("MIG-1", None)]
    assert after(Card(slices={0: Card(uuid="MIG-2"), 1: Card(uuid="MIG-3")})) == [
        ("MIG-2", None),
        ("MIG-3", None),
    ]
    assert after(Card()) == [(uuid_of(0), "default")]


def test_a_new_amd_partition_mode_shows_at_once(machine):
    card = AmdGpu(vram=(192 * GIB, 0))
    machine.amd(card)
    machine.write(DRM, {"current_compute_partition": "SPX"})
    assert ids(gpulane.discover()) == [card.address]
    machine.kfd_gpu_node(2, card, 129, function=1)
    machine.write("", {"dev/dri/renderD129": b"", f"{DRM}/current_compute_partition": "DPX"})
    assert ids(gpulane.discover()) == [f"{card.address}/0", f"{card.address}/1"]
