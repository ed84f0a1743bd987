"""What bounds or frees the host's memory, beyond a cgroup's hard limit."""

import pytest

import gpulane
from gpulane import cli
from support.machines import GIB

CG = "sys/fs/cgroup"
V2 = ("/", "/sys/fs/cgroup", "cgroup2")


def memory_gib():
    system = gpulane.system_info()
    return system.total_bytes / GIB, system.available_bytes / GIB


def node(machine, number, total, free, *, cache=0, cpus="0-1"):
    sizes = {"MemTotal": total, "MemFree": free, "Inactive(file)": cache}
    lines = [f"Node {number} {key + ':':<16}{gib << 20} kB" for key, gib in sizes.items()]
    machine.write(f"sys/devices/system/node/node{number}", {"meminfo": "\n".join(lines), "cpulist": cpus})


def zfs(machine, size, least):
    rows = f"c_min  4  {least * GIB}\ncompressed_size  4  1\nsize  4  {size * GIB}"
    machine.write("proc/spl/kstat/zfs", {"arcstats": f"9 1 0x01 147 39984 1 2\nname  type data\n{rows}"})


@pytest.mark.parametrize(("hard", "high"), [("max", 8 * GIB), (16 * GIB, 8 * GIB), (8 * GIB, 16 * GIB)])
def test_a_limit_that_throttles_counts(machine, hard, high):
    machine.cgroups("0::/a/b", V2)
    machine.write(f"{CG}/a", {"memory.max": hard, "memory.high": high, "memory.current": 3 * GIB})
    machine.write(f"{CG}/a/b", {"memory.swap.high": 2 * GIB, "memory.swap.current": GIB})
    assert (memory_gib(), gpulane.system_info().free_swap_bytes) == ((8, 5), GIB)


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/status": "Mems_allowed:\t2\nMems_allowed_list:\t1"},
        {"proc/self/cgroup": "0::/a/b", f"{CG}/a/cpuset.mems.effective": 1, f"{CG}/a/b/cpuset.mems": ""},
        {"proc/self/cgroup": "3:cpuset:/a", f"{CG}/cpuset/a/cpuset.mems": 1},
        {"proc/self/cpuset": "/a", "proc/mounts": "none /dev/cpuset cpuset rw 0 0", "dev/cpuset/a/mems": 1},
        {"proc/self/membind": 1},
    ],
    ids=["status", "version 2", "version 1", "cpuset file system", "numactl"],
)
def test_only_the_allowed_numa_nodes_count(machine, files):
    node(machine, 0, 40, 30)
    node(machine, 1, 24, 10, cache=8)
    assert memory_gib() == (64, 48)
    machine.write("", files)
    assert memory_gib() == (24, 18)


def grace_hopper(machine):
    """Node 1 is this container's GPU, node 2 is another's, node 3 is an expander, and node 4 is empty."""
    machine.memory((480 + 96 + 96 + 64) * GIB, (400 + 90 + 96 + 64) * GIB)
    node(machine, 0, 480, 400)
    for number, total, free in [(1, 96, 90), (2, 96, 96), (3, 64, 64), (4, 0, 0)]:
        node(machine, number, total, free, cpus="")
    machine.write("proc/driver/nvidia/gpus/0009:01:00.0", {"numa_status": "Node:      1\nStatus:    online"})


def test_gpu_memory_is_not_the_hosts_and_other_memory_without_cpus_is(machine):
    grace_hopper(machine)
    assert memory_gib() == (544, 464)
    machine.memory(32 * GIB, 30 * GIB)  # as LXCFS shows it
    assert memory_gib() == (32, 30)


@pytest.mark.parametrize(
    ("size", "least", "limit", "available"),
    [(50, 2, "max", 53), (1, 2, "max", 5), (50, 2, 16 * GIB, 12), (200, 2, "max", 5)],
    ids=["spare", "below its least", "under a limit", "another machine's"],
)
def test_zfs_gives_its_cache_back(machine, size, least, limit, available):
    machine.memory(64 * GIB, 5 * GIB)
    zfs(machine, size, least)
    machine.write(CG, {"memory.max": limit, "memory.current": 4 * GIB})
    assert memory_gib()[1] == available


@pytest.mark.parametrize(("mode", "available"), [(0, 48), (2, 10)])
def test_strict_overcommit(machine, mode, available):
    with open(machine.root / "proc/meminfo", "a") as meminfo:
        meminfo.write(f"CommitLimit: {40 << 20} kB\nCommitted_AS: {30 << 20} kB\n")
    machine.write("proc/sys/vm", {"overcommit_memory": mode})
    assert memory_gib() == (64, available)


def test_a_capture_keeps_all_of_these(machine, monkeypatch, tmp_path):
    grace_hopper(machine)
    zfs(machine, 10, 2)
    machine.write("proc/self", {"status": "Mems_allowed_list:\t0-2"})
    assert memory_gib() == (480, 400)
    before = gpulane.system_info()
    assert cli.main(["capture", str(tmp_path / "capture")]) == 0
    monkeypatch.setenv("GPULANE_SYSROOT", str(tmp_path / "capture"))
    assert gpulane.system_info() == before
