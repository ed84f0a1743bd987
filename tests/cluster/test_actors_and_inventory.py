"""Actors on two nodes: one has a lost card before two good ones, and the other has GPUs of two vendors."""

import os
import signal

import psutil
import pytest
import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

import gpulane
import gpulane.ray
from support.placing import eventually, h100
from support.posed_vulkan import Pose
from support.scripted_nvml import GIB, LOST, UNKNOWN, Card, uuid_of

WAIT_S = 180
GONE = {"nvmlDeviceGetMemoryInfo": LOST}
LARGE = [uuid_of(1), uuid_of(2)]
SMALL = uuid_of(11)
INTEL = "0000:4d:00.0"


@pytest.fixture(scope="module")
def nodes(cluster):
    large = cluster.add(h100(uuid=uuid_of(0), faults=GONE), *(h100(uuid=one) for one in LARGE))
    # This node lacks node_env(), so Ray's variable names the lost card for its first slot.
    intel = Pose(uuid="7" * 32, address=INTEL)
    cards = Card(uuid=uuid_of(10), faults=GONE), Card(uuid=SMALL)
    mixed = cluster.add(*cards, other_poses=[intel], with_node_env=False)
    ray.init(address=cluster.ray_cluster.address, _node_ip_address="127.0.0.1")
    return large, mixed


@pytest.fixture
def actor(nodes):
    """Starts an actor with these options. It is ended after the test."""

    @ray.remote(num_cpus=0)
    class Worker:
        def opens(self):
            try:
                with gpulane.Device() as dev:
                    return dev.adapter.gpu_id
            except gpulane.NoDeviceError as error:
                return str(error)

        def assigned(self):
            return [gpu.id for gpu in gpulane.ray.assigned_gpus()]

        def variable(self):
            return os.environ["CUDA_VISIBLE_DEVICES"]

    started = []

    def start(node=None, **options):
        where = {"label_selector": {"ray.io/node-id": node.id}} if node else {}
        started.append(Worker.options(**where, **options).remote())
        return started[-1]

    yield start
    for one in started:
        ray.kill(one)


def get(references):
    return ray.get(references, timeout=WAIT_S)


def waits(actor):
    return not ray.wait([actor.assigned.remote()], timeout=5)[0]


def test_nothing_starts_ray_by_itself():
    assert not ray.is_initialized()
    with pytest.raises(gpulane.Error, match=r"Call ray\.init\(\) first"):
        gpulane.ray.inventory()
    assert gpulane.adapters() and not ray.is_initialized()


def test_only_usable_gpus_are_counted_and_every_node_is_listed(nodes):
    assert ray.cluster_resources()["GPU"] == 4
    found = gpulane.ray.inventory(timeout_s=WAIT_S)
    assert [(found[node.id].state, found[node.id].detail) for node in nodes] == [("ok", None)] * 2
    assert [[gpu.id for gpu in found[node.id].discovery.gpus] for node in nodes] == [LARGE, [SMALL, INTEL]]
    assert [entry.cause for entry in found[nodes[0].id].discovery.excluded] == ["lost"]


def test_each_actor_opens_its_own_gpu_whatever_the_vendor(nodes, actor):
    actors = [actor(num_gpus=1) for _ in range(4)]
    opened = get([one.opens.remote() for one in actors])
    assert sorted(opened) == sorted([*LARGE, SMALL, INTEL])
    assert get([one.assigned.remote() for one in actors]) == [[gpu_id] for gpu_id in opened]
    assert [node.vulkan.opened() for node in nodes] == [[1, 2], [1, 2]]
    assert [get(actors[opened.index(gpu_id)].variable.remote()) for gpu_id in LARGE] == LARGE


def test_memory_is_booked_in_rays_own_accounts(nodes, actor):
    options = gpulane.ray.actor_options("30 GiB")
    whole = actor(nodes[0], num_gpus=1)
    (taken,) = get(whole.assigned.remote())
    (other,) = set(LARGE) - {taken}
    assert get([actor(**options).opens.remote() for _ in range(2)]) == [other, other]
    third = actor(**options)
    assert waits(third)
    ray.kill(whole)
    assert get(third.opens.remote()) == taken
    with pytest.raises(gpulane.NoDeviceError, match=r"2 of 80\.0 GiB"):
        gpulane.ray.actor_options(81 * GIB)


def test_an_actor_may_have_several_gpus(actor):
    assert get(actor(**gpulane.ray.actor_options("30 GiB", count=2)).assigned.remote()) == LARGE


def test_a_placement_groups_gpu_is_not_another_actors(nodes, actor):
    (taken,) = get(actor(nodes[0], num_gpus=1).assigned.remote())
    group = placement_group([{"GPU": 1}], bundle_label_selector=[{"ray.io/node-id": nodes[0].id}])
    inside = actor(num_gpus=1, scheduling_strategy=PlacementGroupSchedulingStrategy(group))
    assert {taken, get(inside.opens.remote())} == set(LARGE)
    remove_placement_group(group)


def test_an_actor_that_asked_for_no_gpu_opens_none(nodes, actor):
    assert "Ray gave this worker no GPU" in get(actor(nodes[0]).opens.remote())


def test_a_gpu_whose_memory_cannot_be_read_is_not_opened(nodes, actor):
    large = nodes[0]
    large.nvml.cards[1].faults = {"nvmlDeviceGetMemoryInfo": UNKNOWN}
    large.nvml.update()
    good, refused = sorted(get([actor(large, num_gpus=1).opens.remote() for _ in range(2)]), key=len)
    large.nvml.cards[1].faults = {}
    large.nvml.update()
    assert good == LARGE[1] and "withdraw_lost_gpus" in refused


def test_a_gpu_that_is_lost_later_is_refused_and_then_withdrawn(nodes, actor):
    large = nodes[0]
    assert gpulane.ray.withdraw_lost_gpus(timeout_s=WAIT_S) == {}
    large.nvml.cards[2].faults = GONE
    large.nvml.update()
    actors = [actor(large, num_gpus=1) for _ in range(2)]
    good, refused = sorted(get([one.opens.remote() for one in actors]), key=len)
    assert good == LARGE[0] and "fallen off the bus" in refused
    with pytest.raises(gpulane.NoDeviceError, match="withdraw_lost_gpus"):
        get([one.assigned.remote() for one in actors])
    for one in actors:
        ray.kill(one)

    for _ in range(2):
        assert gpulane.ray.withdraw_lost_gpus(timeout_s=WAIT_S) == {large.id: (LARGE[1],)}
    assert get(actor(large, num_gpus=1).opens.remote()) == LARGE[0]
    assert waits(actor(large, num_gpus=1))


def test_a_node_that_hangs_or_dies_is_reported_beside_the_others(cluster, nodes):
    large, mixed = nodes
    (raylet,) = mixed.ray_node.all_processes["raylet"]
    for process in (psutil.Process(raylet.process.pid), *psutil.Process(raylet.process.pid).children()):
        process.send_signal(signal.SIGSTOP)
    found = gpulane.ray.inventory(timeout_s=10)
    assert (found[mixed.id].state, found[mixed.id].discovery) == ("timeout", None)
    assert found[large.id].state == "ok"
    cluster.kill(mixed)
    eventually(lambda: gpulane.ray.inventory()[mixed.id].state == "dead", WAIT_S)
    assert gpulane.ray.inventory(timeout_s=WAIT_S)[large.id].state == "ok"
