"""Hybrid and big.LITTLE chips, and the topology files of old kernels and other architectures."""

import shutil

import pytest

import gpulane
from support.machines import CPU

UNKNOWN = (None, None)


def kinds():
    cpu = gpulane.system_info().cpu
    return cpu.performance_cores, cpu.efficiency_cores


def clocks(machine, megahertz, file="cpuinfo_max_freq"):
    machine.write(CPU, {f"cpu{cpu}/cpufreq/{file}": 1000 * mhz for cpu, mhz in enumerate(megahertz)})


@pytest.mark.parametrize(
    ("megahertz", "expected"),
    [
        ([5000, 5200, 3900, 3900], (2, 2)),
        ([4700, 4900, 4700, 4700], (4, 0)),
        ([5200, 5200, 4600, 4600], UNKNOWN),
        ([4800, 4800, 3800, 2500], UNKNOWN),
        ([5000, 3900], UNKNOWN),
    ],
    ids=["two classes", "favoured cores", "a small gap", "three classes", "some unknown"],
)
def test_peak_clocks(machine, megahertz, expected):
    clocks(machine, megahertz)
    assert kinds() == expected


def test_base_clocks_alone_do_not_make_two_kinds(machine):
    clocks(machine, [2700, 2700, 2100, 2100], "base_frequency")
    assert kinds() == UNKNOWN
    clocks(machine, [3900] * 4)
    assert kinds() == (4, 0)


def test_a_chip_that_may_be_hybrid_and_says_nothing(machine):
    machine.cpus([(0, 0), (0, 0), (0, 1), (0, 2)])
    assert kinds() == UNKNOWN
    machine.cpus([(0, core) for core in range(4)], describe=lambda _: "cpu family\t: 6\nmodel\t\t: 186")
    assert kinds() == UNKNOWN


def arm(machine, parts):
    """As on older kernels, each cluster of four is called a package. A part of None is not described."""
    places = [(cpu // 4, cpu % 4) for cpu in range(len(parts))]
    lines = [f"CPU implementer\t: 0x41\nCPU part\t: {part:#x}" if part else "" for part in parts]
    machine.cpus(places, describe=lines.__getitem__)


@pytest.mark.parametrize(
    ("parts", "megahertz", "expected"),
    [
        ([0xD03] * 6 + [0xD09] * 2, [], (2, 6)),
        ([0xD04] * 4 + [0xD03] * 4 + [0xD09] * 2, [], (2, 8)),
        ([0xD87] * 4 + [0xD85] * 4, [2800] * 4 + [3900] * 4, (4, 4)),
        ([0xD87] * 4 + [0xD85] * 4, [], UNKNOWN),
        ([None] * 7 + [0xD03], [1500] * 4 + [2100] * 4, (4, 4)),
        ([None] * 7 + [0xD03], [], UNKNOWN),
        ([0xD03] * 8, [], (8, 0)),
    ],
)
def test_big_little(machine, parts, megahertz, expected):
    arm(machine, parts)
    clocks(machine, megahertz)
    assert (kinds(), gpulane.system_info().cpu.packages) == (expected, 1)


def test_big_cores_may_be_switched_off(machine):
    arm(machine, [0xD03] * 4)
    machine.write(CPU, {"present": "0-7"})
    assert kinds() == UNKNOWN


def test_an_arm_server_has_its_packages(machine):
    arm(machine, [0xD0C] * 8)
    machine.write("sys/devices/system/node/node1", {"cpulist": "4-7"})
    assert gpulane.system_info().cpu.packages == 2


def test_an_old_kernel_has_only_masks_and_a_switch_for_each_cpu(machine):
    shutil.rmtree(machine.root / CPU)
    machine.write("proc", {"cpuinfo": None})
    for cpu in range(8):
        masks = {
            "core_siblings": f"00000000,{0xF << (cpu & 4):08x}",
            "thread_siblings": f"{3 << (cpu & 6):x}",
        }
        machine.write(f"{CPU}/cpu{cpu}/topology", {**masks, "physical_package_id": -1})
        machine.write(f"{CPU}/cpu{cpu}", {"online": int(cpu < 6)})
    cpu = gpulane.system_info().cpu
    assert (cpu.packages, cpu.physical_cores, cpu.logical_cores) == (2, 3, 6)


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ("cpu\t\t: POWER9, altivec supported\nclock\t: 3450MHz", "POWER9"),
        ("vendor_id       : IBM/S390", "IBM/S390"),
        ("uarch\t\t: sifive,u74-mc", "sifive,u74-mc"),
        ("cpu family\t: 6\ncpu MHz\t: 800", None),
    ],
)
def test_names(machine, lines, name):
    machine.cpus([(0, 0)], describe=lambda _: lines)
    assert gpulane.system_info().cpu.name == name
