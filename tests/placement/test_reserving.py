"""Choosing and claiming memory, and how a lease ends."""

import collections
import json
import os
import pickle
import pwd
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import gpulane
from support import run_python
from support.machines import AmdGpu
from support.placing import eventually, fits, h100, has_left
from support.scripted_nvml import GIB, LOST, Card, uuid_of


def test_a_lease_has_the_roomiest_gpu_until_its_block_ends(nvidia, ledger):
    nvidia(h100(40), h100(60))
    assert gpulane.leases() == () and not ledger.exists()
    with gpulane.reserve("30 GiB", label="server") as lease:
        assert [gpu.id for gpu in lease.gpus] == [uuid_of(1)]
        assert lease.env == {"CUDA_VISIBLE_DEVICES": uuid_of(1)}
        (info,) = gpulane.leases()
        assert pickle.loads(pickle.dumps(info)) == info
        assert json.loads(json.dumps(info.to_dict())) == {
            "id": lease.id,
            "state": "held",
            "pid": os.getpid(),
            "user": pwd.getpwuid(os.geteuid()).pw_name,
            "label": "server",
            "gpu_ids": [uuid_of(1)],
            "memory_bytes": 30 * GIB,
            "count": 1,
            "created_s": pytest.approx(time.time(), abs=120),
        }
        assert has_left(40)
    assert gpulane.leases() == () and list(ledger.iterdir()) == []
    assert has_left(60)
    lease.release()
    with pytest.raises(gpulane.ClosedError):
        lease.mark_allocated()


def test_a_group_is_granted_whole_or_not_at_all(nvidia, reserve):
    nvidia(h100(), h100(), h100(), Card())
    assert [gpu.id for gpu in reserve("70 GiB", count=2).gpus] == [uuid_of(0), uuid_of(1)]
    assert not fits(15, count=2)
    assert len(gpulane.leases()) == 1
    mixed = reserve("15 GiB", count=2, same_model=False)
    assert mixed.env["CUDA_VISIBLE_DEVICES"] == f"{uuid_of(2)},{uuid_of(3)}"


def test_the_choice_can_be_narrowed(nvidia, machine, reserve, monkeypatch):
    nvidia(h100(), h100(50), h100(faults={"nvmlDeviceGetMemoryInfo": LOST}))
    machine.amd(AmdGpu())
    assert reserve(GIB, gpus=uuid_of(1)).gpus[0].id == uuid_of(1)
    assert has_left(49, gpus=[1]) and has_left(49, gpus=["1", "GPU-elsewhere"])
    with pytest.raises(gpulane.ArgumentError, match="Several GPUs have the index 0"):
        reserve(GIB, gpus=[0])
    assert reserve(GIB, runners=gpulane.Runner(vendors="amd")).gpus[0].vendor == "amd"
    assert has_left(70, overhead="10 GiB")
    assert not fits(1, gpus=uuid_of(2))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    assert has_left(49)


def test_slices_that_share_memory_are_booked_against_one_pool(nvidia, reserve):
    def part(number, instance):
        return Card(uuid="MIG-" + uuid_of(10 + number)[4:], total=40 * GIB, free=40 * GIB, instance=instance)

    slices = {0: part(0, (2, 0)), 1: part(1, (2, 1)), 2: part(2, (1, 0))}
    nvidia(h100(slices=slices))
    assert not fits(30, count=3, timeout_s=None)
    assert [reserve("30 GiB").gpus[0].id for _ in range(2)] == [slices[0].uuid, slices[2].uuid]
    assert has_left(10)


def test_each_partition_of_an_amd_card_gives_only_its_share(machine, reserve):
    machine.amd_partitions(AmdGpu(vram=(192 * GIB, GIB)), 4)
    assert len({gpu.id for gpu in reserve("40 GiB", count=4).gpus}) == 4
    assert has_left(7)


def test_a_card_in_exclusive_mode_takes_one_lease(nvidia, reserve):
    nvidia(h100(compute_mode=3))
    reserve(GIB)
    with pytest.raises(gpulane.NoDeviceError, match="exclusive mode and has a lease"):
        reserve(GIB)


def test_a_refusal_says_who_holds_what_as_plain_text(nvidia, reserve):
    nvidia(h100())
    reserve("60 GiB", label="big\x1b[2J")
    with pytest.raises(gpulane.NoDeviceError) as caught:
        reserve("30 GiB")
    for words in ("30.0 GiB on one GPU", f"{uuid_of(0)}: 20.0 GiB", f"process {os.getpid()} (big\\x1b[2J)"):
        assert words in str(caught.value)


@pytest.mark.parametrize("options", [{"memory": "81 GiB"}, {"count": 3}, {"gpus": [0], "count": 2}])
def test_what_could_never_be_had_is_refused_without_waiting(nvidia, options):
    nvidia(h100(), h100())
    with pytest.raises(gpulane.NoDeviceError, match="even when idle"):
        gpulane.reserve(**{"memory": GIB, **options}, timeout_s=None)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("memory", [0, -1, "lots", None, True, 1 << 300]),
        ("count", [0, 1.5, True, "2"]),
        ("timeout_s", [-1, "5", float("nan")]),
        ("gpus", [0, [], [None]]),
        ("label", [5, "x" * 1025]),
    ],
)
def test_a_bad_argument_is_named(nvidia, ledger, name, values):
    nvidia(h100())
    for value in values:
        with pytest.raises(gpulane.ArgumentError, match=name):
            gpulane.reserve(**{"memory": GIB, name: value})
    assert not ledger.exists()


def test_a_lease_ends_with_a_killed_holder_though_its_forked_child_lives(nvidia, holder, ledger):
    nvidia(h100())
    process = holder("""
        lease = gpulane.reserve("50 GiB")
        if os.fork() == 0:
            lease.release()  # it is the parent's, so this does nothing
            print(flush=True)
            sys.stdin.read()
            os._exit(0)
    """)
    process.tell()
    assert [info.pid for info in gpulane.leases()] == [process.pid] and has_left(30)
    process.kill()
    process.wait()
    assert gpulane.leases() == () and has_left(80)
    assert list(ledger.iterdir()) == []


def test_64_launchers_at_once_never_overbook(nvidia):
    nvidia(*[h100()] * 4, record=False)
    result = run_python("""
        import os, gpulane
        gpulane.reserve
        (start, started), (answers, answer), (end, ended) = os.pipe(), os.pipe(), os.pipe()
        for _ in range(64):
            if os.fork() == 0:
                os.close(started), os.close(ended)
                os.read(start, 1)
                try:
                    said = gpulane.reserve("30 GiB").gpus[0].id
                except Exception as error:
                    said = str(error).splitlines()[0]
                os.write(answer, f"{said}\\n".encode())
                os.read(end, 1)
                os._exit(0)
        os.close(started)
        lines = open(answers)
        print(*(lines.readline() for _ in range(64)), sep="", end="")
    """)
    expected = {uuid_of(index): 2 for index in range(4)} | {"Cannot reserve 30.0 GiB on one GPU now.": 56}
    assert collections.Counter(result.stdout.splitlines()) == expected
    eventually(lambda: gpulane.leases() == ())


def test_threads_that_come_and_go_never_overbook(nvidia):
    nvidia(h100(), record=False)
    inside, most = [], []

    def work(_):
        with gpulane.reserve("30 GiB", timeout_s=120) as lease:
            inside.append(lease)
            time.sleep(0.005)
            most.append(len(inside))
            inside.remove(lease)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(24)))
    assert len(most) == 24 and max(most) <= 2
