"""Links, select(), shared memory pools, and the variables for a group of GPUs."""

import itertools
import random
from dataclasses import replace

import pytest

import gpulane
from gpulane import Runner
from support.discovered import ids
from support.machines import GIB, KFD, AmdGpu, fields
from support.scripted_nvml import NOT_SUPPORTED, Card, address_of, uuid_of

MI300X = AmdGpu(target=90402, device_id=0x74A1, vram=(192 * GIB, 0), unique_id=7, name="Instinct MI300X")


def indices(gpus):
    return [gpu.index for gpu in gpus]


def about(link):
    return link.kind, link.path, link.count


def mig_slice(number, instance):
    return Card(
        "H100 MIG", total=40 * GIB, free=39 * GIB, uuid=f"MIG-{uuid_of(number)[4:]}", instance=instance
    )


def test_nvidia_links_and_cpus(nvidia):
    near, far = range(4), range(4, 8)
    nvidia(
        Card(nvlinks=[1, 1], pcie_switch=1, cpus=near),
        Card(nvlinks=[0, 0], pcie_switch=2, cpus=near),
        Card(nvlinks=["switch"] * 18, pcie_switch=2, cpus=near),
        Card(nvlinks=["switch"] * 12, pcie_switch=3, cpus=far),
    )
    found = gpulane.discover()
    assert [about(found.link(a, b)) for a, b in itertools.combinations(found.gpus, 2)] == [
        ("nvlink", "direct", 2),
        ("pcie", "numa_node", None),
        ("pcie", "system", None),
        ("pcie", "switch", None),
        ("pcie", "system", None),
        ("nvlink", "switch", 12),
    ]
    assert found.link(uuid_of(1), found.gpus[0]) == found.link(uuid_of(0), uuid_of(1))
    assert found.link(uuid_of(0), uuid_of(0)).kind is None
    assert [gpu.cpu_affinity for gpu in found.gpus[2:]] == [tuple(near), tuple(far)]
    with pytest.raises(gpulane.ArgumentError, match="There is no GPU 0; expected"):
        found.link(0, 1)


def test_the_bus_tells_what_the_driver_does_not(nvidia, machine):
    nvidia(*(Card() for _ in range(4)))
    switch = "pci0000:00/0000:00:01.0/0000:01:00.0"
    places = [
        f"{switch}/0000:02:00.0",
        f"{switch}/0000:02:08.0",
        "pci0000:00/0000:00:02.0",
        "pci0000:80/0000:80:01.0",
    ]
    for index, under in enumerate(places):
        folder = machine.pci(address_of(index), 0x10DE, driver="nvidia", numa_node=index // 3, under=under)
    machine.write(folder, {"local_cpulist": "2-3,6"})
    found = gpulane.discover()
    assert [found.link(found.gpus[0], gpu).path for gpu in found.gpus[1:]] == [
        "switch",
        "host_bridge",
        "system",
    ]
    assert [gpu.cpu_affinity for gpu in found.gpus[2:]] == [None, (2, 3, 6)]


def test_amd_links(machine):
    machine.amd(*(AmdGpu(bus=bus, hive=hive) for bus, hive in enumerate([0, 9, 9, 9], 3)))
    for node, other in [(2, 4), (4, 2)]:
        link = fields(type=11, node_from=node, node_to=other, weight=15, max_bandwidth=64000)
        machine.write(f"{KFD}/{node}/io_links/1", {"properties": link})
    found = gpulane.discover()
    lone, *hive = found.gpus
    assert [found.link(hive[0], gpu).kind for gpu in (lone, hive[1], hive[2])] == ["pcie", "xgmi", "xgmi"]
    assert found.link(hive[0], hive[2]).bytes_per_s == 64e9
    assert (indices(found.select(2)), indices(found.select(3))) == ([1, 3], [1, 2, 3])


def test_links_count_before_free_memory_and_health_before_links(nvidia):
    library = nvidia(
        Card(free=23 * GIB),
        Card(free=9 * GIB, nvlinks=[3]),
        Card(free=22 * GIB),
        Card(free=10 * GIB, nvlinks=[1]),
    )
    found = gpulane.discover()
    assert indices(found.select(count=2)) == [3, 1]
    assert indices(found.select(count=2, min_free_bytes="10 GiB")) == [0, 2]
    assert found.select() == (found.best(min_free_bytes="23GiB"),)
    library.cards[3].remap_pending = True
    library.update()
    assert indices(gpulane.discover().select(count=2)) == [0, 2]


def test_the_group_is_the_best_of_all_groups(nvidia):
    rng = random.Random(15)
    for _ in range(10):
        widths = {pair: rng.choice([0, 1, 1, 2]) for pair in itertools.combinations(range(8), 2)}
        cards = [Card() for _ in range(8)]
        for (a, b), width in widths.items():
            cards[a].nvlinks += [b] * width
            cards[b].nvlinks += [a] * width
        nvidia(*cards, record=False)

        def narrowest(group, widths=widths):
            return min(widths[pair] for pair in itertools.combinations(sorted(group), 2))

        for count in (2, 3, 4):
            chosen = indices(gpulane.discover().select(count))
            assert narrowest(chosen) == max(map(narrowest, itertools.combinations(range(8), count)))


def test_a_machine_too_large_to_try_every_group(nvidia):
    cards = [Card(pcie_switch=1 + index % 4, free=(20 - index % 3) * GIB) for index in range(32)]
    cards[0].free = cards[1].free = cards[3].free = 0
    nvidia(*cards, record=False)
    assert sorted(indices(gpulane.discover().select(8, min_free_bytes=GIB))) == list(range(2, 32, 4))


def test_a_group_is_of_one_model_unless_it_may_be_mixed(nvidia, machine, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    nvidia(Card("H100", (9, 0), 80 * GIB, 80 * GIB), Card(), Card(free=GIB))
    found = gpulane.discover()
    assert (indices(found.select(2)), indices(found.select(2, same_model=False))) == ([1, 2], [0, 1])
    with pytest.raises(gpulane.NoDeviceError, match="pass same_model=False"):
        found.select(3)
    with pytest.raises(gpulane.NoDeviceError, match="only 2 can be had"):
        found.select(3, min_free_bytes="2 GiB", same_model=False)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("count", [0, -1, 1.5, "2", True, None, 10**5000]),
        ("min_free_bytes", ["lots", -1, None, float("nan"), True]),
    ],
    ids=["count", "min_free_bytes"],
)
def test_wrong_arguments_are_named(name, values):
    for value in values:
        with pytest.raises(gpulane.ArgumentError, match=f"^{name} is "):
            gpulane.discover().select(**{name: value})


def test_compute_instances_share_their_gpu_instances_memory(nvidia):
    nvidia(Card(slices={0: mig_slice(10, (2, 0)), 1: mig_slice(11, (2, 1)), 2: mig_slice(12, (1, 0))}))
    found = gpulane.discover()
    first, second, apart = found.gpus
    assert first.memory_pool_id == second.memory_pool_id != apart.memory_pool_id
    assert found.explain().count("It shares the memory of") == 2
    assert found.select(2, min_free_bytes="30 GiB") == (first, apart)
    assert len(found.select(3, min_free_bytes="19 GiB")) == 3
    with pytest.raises(gpulane.NoDeviceError, match="share their memory"):
        found.select(3, min_free_bytes="20 GiB")
    assert (first.index, found.link(first, apart).kind) == (None, None)
    with pytest.raises(gpulane.ArgumentError, match="has no number"):
        gpulane.visibility_env([first], style="index")


def test_an_amd_partition_gets_a_lower_bound(machine):
    machine.amd_partitions(replace(MI300X, vram=(192 * GIB, 41 * GIB)), 4)
    gpus = gpulane.discover().gpus
    assert {
        (gpu.memory_pool_id, gpu.memory_pool_total_bytes, gpu.memory_pool_free_bytes) for gpu in gpus
    } == {(MI300X.address, 192 * GIB, 151 * GIB)}
    assert [gpu.free_bytes / GIB for gpu in gpus] == [7, 7, 7, 7]
    machine.kfd_process(4242, {1: 0, 2: 40 * GIB})
    assert [size / GIB for size in gpulane.free_memory().values()] == [47, 7, 47, 47]
    assert indices(gpulane.discover().select(3, min_free_bytes="40 GiB")) == [0, 2, 3]


@pytest.mark.parametrize("style", ["uuid", "index"])
@pytest.mark.parametrize(
    "inherited",
    [{}, {"CUDA_VISIBLE_DEVICES": "2,1,0"}, {"ROCR_VISIBLE_DEVICES": "2,0", "HIP_VISIBLE_DEVICES": "1,0"}],
    ids=["none", "cuda", "rocr"],
)
def test_a_groups_variables_show_that_group_alone(nvidia, machine, monkeypatch, style, inherited):
    nvidia(Card(), Card(faults={"nvmlDeviceGetUUID": NOT_SUPPORTED}), Card(), record=False)
    machine.amd(AmdGpu(unique_id=1), AmdGpu(bus=4), AmdGpu(bus=5, unique_id=3))
    for name, value in inherited.items():
        monkeypatch.setenv(name, value)
    gpus = gpulane.discover().gpus
    for group in [*itertools.permutations(gpus, 2), gpus]:
        env = gpulane.visibility_env(group, style=style)
        assert style == "uuid" or "GPU" not in "".join(env.values())
        with monkeypatch.context() as child:
            for name, value in env.items():
                child.setenv(name, value)
            assert ids(gpulane.discover()) == [
                gpu.id for gpu in sorted(group, key=lambda gpu: gpu.vendor == "amd")
            ]


def test_a_number_is_the_machines_and_not_the_place_among_the_visible(nvidia, monkeypatch):
    nvidia(Card("T4", (7, 5)), Card("H100", (9, 0)))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid_of(1))
    (gpu,) = gpulane.discover().gpus
    assert gpu.visibility_env(style="index") == {
        "CUDA_VISIBLE_DEVICES": "1",
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    }
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert indices(gpulane.discover().gpus) == [1]


def test_wrong_groups(nvidia):
    nvidia(Card(), Card(slices={0: mig_slice(10, None)}))
    card, part = gpulane.discover().gpus
    for gpus, words in [
        ([], "one or more"),
        ([card.id], "one or more"),
        ([card, card], "twice"),
        ([card, part], "MIG"),
    ]:
        with pytest.raises(gpulane.ArgumentError, match=words):
            gpulane.visibility_env(gpus)
    with pytest.raises(gpulane.ArgumentError, match="style is 'number'"):
        gpulane.visibility_env(card, style="number")
    with pytest.raises(gpulane.NoDeviceError):
        gpulane.discover().select(2, same_model=False)


@pytest.mark.parametrize(
    ("needs", "vendors"),
    [
        ({"architectures": "SM_89"}, ["nvidia"]),
        ({"architectures": ["sm_8", "gfx11*"]}, ["amd"]),
        ({"min_driver_version": "580.65.6.0"}, ["nvidia"]),
        ({"min_driver_version": "580.100"}, []),
        ({"min_driver_version": 581}, []),
        ({"min_driver_version": "6.8"}, ["nvidia", "amd"]),
    ],
)
def test_a_runner_asks_for_architectures_and_a_driver(nvidia, machine, needs, vendors):
    nvidia(Card())
    machine.amd(AmdGpu())
    found = gpulane.discover(runners=Runner(**needs))
    assert [gpu.vendor for gpu in found.gpus] == vendors
    assert all(
        "architecture is '" in entry.reason or "version is '" in entry.reason for entry in found.excluded
    )
    for gpu in found.gpus:
        assert not Runner(**needs).accepts(replace(gpu, architecture=None, driver_version=None))


def test_a_runner_given_something_other_than_a_gpu():
    with pytest.raises(gpulane.ArgumentError, match="given 3; expected one of discover"):
        Runner().accepts(3)


@pytest.mark.parametrize("version", [550.1, "r550", "", "5..1", True, -1])
def test_a_wrong_driver_version(version):
    with pytest.raises(gpulane.ArgumentError, match="min_driver_version"):
        Runner(min_driver_version=version)
