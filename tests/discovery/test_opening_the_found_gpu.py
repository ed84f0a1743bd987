"""From a discovered GPU to a Device. Each GPU is in the scripted NVML or in KFD's files, and lavapipe poses
as its Vulkan driver and notes when a device is created on it."""

import json

import pytest

import gpulane
from support import ENGINES, run_gpulane
from support.machines import GIB, AmdGpu
from support.posed_vulkan import Pose
from support.scripted_nvml import Card, address_of, uuid_of


def geforce(**identity):
    return Pose("RTX 4090", 0x10DE, 0x2684, "NVIDIA", **identity)


@pytest.fixture
def open_device(machine, in_child):
    """Returns the ids that the device gives for its GPU and its adapter, or the text of its NoDeviceError."""

    def run(posed, arguments="", **variables):
        code = f"""
            found = gpulane.discover()
            try:
                with gpulane.Device({arguments}) as device:
                    answer = [device.gpu and device.gpu.id, device.adapter.gpu_id]
            except gpulane.NoDeviceError as error:
                answer = str(error)
        """
        return in_child(code, env={**posed.env, **variables}, **machine.as_live())

    return run


@pytest.mark.parametrize("engine_name", ENGINES)
@pytest.mark.parametrize("roomy", [0, 1])
def test_the_best_of_two_identical_cards_is_the_one_opened(nvidia, vulkan, open_device, engine_name, roomy):
    nvidia(*(Card(free=(20 if index == roomy else 2) * GIB) for index in range(2)))
    posed = vulkan(geforce(uuid=uuid_of(1)), geforce(uuid=uuid_of(0)))
    assert open_device(posed, f"found.best(), engine={engine_name!r}") == [uuid_of(roomy)] * 2
    assert posed.opened() == [1 - roomy]


@pytest.mark.parametrize(
    "worse",
    [Card(free=GIB), Card(remap_pending=True), Card(compute_mode=3, processes={1: GIB})],
    ids=["fuller", "degraded", "occupied"],
)
def test_the_default_device_is_on_the_gpu_that_best_returns(nvidia, vulkan, open_device, worse):
    nvidia(worse, Card(free=2 * GIB))
    posed = vulkan(geforce(uuid=uuid_of(0)), geforce(uuid=uuid_of(1)))
    assert gpulane.discover().best().id == uuid_of(1) and len(gpulane.discover().gpus) == 2
    assert open_device(posed) == [uuid_of(1)] * 2


@pytest.mark.parametrize("engine_name", ENGINES)
def test_an_amd_card_is_joined_by_its_address(machine, vulkan, open_device, engine_name):
    machine.amd(AmdGpu(bus=3), AmdGpu(bus=4))
    machine.pci("0000:00:02.0", 0x8086, driver="i915")
    posed = vulkan(*(Pose("Radeon", 0x1002, uuid=bus * 32, address=f"0000:0{bus}:00.0") for bus in "34"))
    assert open_device(posed, f"'0000:04:00.0', engine={engine_name!r}") == ["0000:04:00.0"] * 2
    assert posed.opened() == [1]


@pytest.mark.parametrize("engine_name", ENGINES)
def test_the_default_device_honours_cuda_visible_devices(nvidia, vulkan, open_device, engine_name):
    nvidia(Card(), Card(free=GIB))
    posed = vulkan(geforce(uuid=uuid_of(0)), geforce(uuid=uuid_of(1)))
    assert open_device(posed, f"engine={engine_name!r}", CUDA_VISIBLE_DEVICES="1") == [uuid_of(1)] * 2
    assert posed.opened() == [1]


@pytest.mark.parametrize("arguments", ["", f"{uuid_of(0)!r}"], ids=["default", "by id"])
def test_a_hidden_card_is_not_opened(nvidia, vulkan, open_device, arguments):
    nvidia(Card())
    posed = vulkan(geforce(uuid=uuid_of(0)))
    assert "CUDA_VISIBLE_DEVICES" in open_device(posed, arguments, CUDA_VISIBLE_DEVICES="")
    assert posed.opened() == []


@pytest.mark.parametrize("arguments", ["", "found.best()"], ids=["default", "best"])
@pytest.mark.parametrize(
    "poses",
    [
        [geforce(), geforce()],
        [geforce(uuid="5" * 32, layered=True), geforce(uuid="6" * 32, layered=True)],
        [geforce(uuid=uuid_of(0), address=address_of(1))],
    ],
    ids=["no keys", "made-up UUIDs", "keys disagree"],
)
def test_a_doubtful_join_is_refused(nvidia, vulkan, open_device, poses, arguments):
    nvidia(Card(free=23 * GIB), Card())
    posed = vulkan(*poses)
    assert uuid_of(0) in open_device(posed, arguments, CUDA_VISIBLE_DEVICES="0")
    assert posed.opened() == []


def test_dawn_refuses_twins_that_only_their_addresses_tell_apart(machine, vulkan, open_device):
    machine.amd(AmdGpu(bus=3), AmdGpu(bus=4))
    posed = vulkan(*(Pose("Radeon", 0x1002, address=f"0000:0{bus}:00.0") for bus in "34"))
    assert "cannot tell" in open_device(posed, "'0000:04:00.0', engine='dawn'")
    assert posed.opened() == []


def test_a_mig_slice_does_not_open_its_whole_card(nvidia, vulkan, open_device):
    slices = {index: Card(uuid="MIG-" + uuid_of(10 + index)[4:]) for index in range(2)}
    nvidia(Card(slices=slices))
    posed = vulkan(geforce(uuid=uuid_of(0), address=address_of(0)))
    assert slices[0].uuid in open_device(posed, "found.best()")
    assert posed.opened() == []


def test_doctor_says_which_adapters_open_and_why_not(machine, nvidia, vulkan):
    nvidia(*[Card()] * 4)
    posed = vulkan(*(geforce(uuid=uuid_of(index)) for index in (0, 1, 3)))
    posed.spoil(1, "refuse")
    env = {**posed.env, "CUDA_VISIBLE_DEVICES": "0,1,2"}
    report = json.loads(run_gpulane("doctor", "--json", env=env, **machine.as_live()).stdout)
    said = report["findings"]["compute"]
    for index, words in enumerate(["opens on the vulkan engine", "does not open", "No adapter", "excluded"]):
        assert [words in one["detail"] for one in said if uuid_of(index) in one["detail"]] == [True]
    assert posed.opened() == [0]


def test_doctor_survives_a_compute_driver_that_crashes(machine, vulkan):
    machine.amd(AmdGpu())
    posed = vulkan(Pose("Radeon", 0x1002, address="0000:03:00.0"))
    posed.spoil(0, "crash")
    assert "The check crashed (signal 6)" in run_gpulane("doctor", env=posed.env, **machine.as_live()).stdout
