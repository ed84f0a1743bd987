"""Memory that a holder has allocated is counted once, and nobody else's is taken for it."""

import os

import pytest

import gpulane
from support.drivers import missing
from support.machines import AmdGpu, _can_unshare
from support.placing import h100, has_left
from support.scripted_nvml import GIB

OWN = os.getpid()
STRANGER = os.getppid()


@pytest.fixture
def use(nvidia):
    """Sets the GiB that each process has on the one card."""
    nvml = nvidia(h100())

    def run(gib_by_pid):
        nvml.cards[0].processes = {pid: gib * GIB for pid, gib in gib_by_pid.items()}
        nvml.cards[0].free = (80 - sum(gib_by_pid.values())) * GIB
        nvml.update()

    return run


@pytest.mark.parametrize(("allocated", "left"), [(0, 50), (10, 50), (30, 50), (45, 35)])
def test_the_holders_own_memory_is_counted_once(use, reserve, allocated, left):
    reserve("30 GiB")
    use({OWN: allocated})
    assert has_left(left)


def test_so_is_that_of_its_children(use, reserve, holder):
    reserve("30 GiB")
    use({holder("").pid: 20, OWN: 5})
    assert has_left(50)


def test_so_is_memory_on_an_amd_card(machine, reserve):
    machine.amd(AmdGpu(vram=(24 * GIB, 0)))
    machine.kfd_process(STRANGER, {1: 0})
    reserve("10 GiB")
    machine.write("sys/class/drm/renderD128/device", {"mem_info_vram_used": 10 * GIB})
    assert has_left(4)
    machine.kfd_process(OWN, {1: 10 * GIB})
    assert has_left(14)


def test_a_strangers_memory_is_not_the_leases(use, reserve):
    reserve("30 GiB")
    use({STRANGER: 30})
    assert has_left(20)


def test_nor_is_what_the_holder_had_before(use, reserve):
    use({OWN: 20})
    reserve("30 GiB")
    assert has_left(30)
    use({OWN: 50})
    assert has_left(30)


@pytest.mark.parametrize("marked", [None, 0, 1])
def test_one_allocation_fills_only_one_of_two_leases(use, reserve, marked):
    leases = [reserve("30 GiB"), reserve("30 GiB")]
    use({OWN: 30})
    if marked is not None:
        leases[marked].mark_allocated()
    assert has_left(20)


@pytest.mark.parametrize("marked", [None, 0, 1])
def test_leases_filled_one_after_the_other_are_both_counted_once(use, reserve, marked):
    use({OWN: 10})
    leases = [reserve("20 GiB")]
    use({OWN: 30})
    leases.append(reserve("20 GiB"))
    use({OWN: 50})
    if marked is not None:
        leases[marked].mark_allocated()
    assert has_left(30)


def test_a_marked_lease_keeps_its_place_while_its_memory_is_freed(use, reserve):
    reserve("30 GiB").mark_allocated()
    assert has_left(50)


def test_in_a_container_the_holder_says_what_it_has_allocated(use, holder):
    if not _can_unshare():
        missing("permission for `unshare -Urm`")
    code = """
        from support.placing import has_left
        lease = gpulane.reserve("30 GiB")
        assert os.getpid() == 1
    """
    container = holder(
        code,
        prefix=["unshare", "-Urpf", "--kill-child", "--mount-proc"],
        env={**os.environ, "PYTHONPATH": os.path.dirname(os.path.dirname(__file__))},
    )
    assert [info.pid for info in gpulane.leases()] == [1]

    # The driver gives the host's ids, which the host can match. Its process 1 is not the container's.
    with open(f"/proc/{container.pid}/task/{container.pid}/children") as children:
        use({int(children.read()): 30, 1: 10})
    assert has_left(40)
    container.tell("__import__('ctypes').CDLL(os.environ['GPULANE_NVML_LIBRARY']).scripted_reload()")
    container.tell("assert has_left(10)")
    container.tell("lease.mark_allocated('20 GiB'); assert has_left(30)")
    container.tell("lease.mark_allocated(); assert has_left(40)")
    assert has_left(40)
