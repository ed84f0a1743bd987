"""What gpulane.ray works out without Ray. tests/cluster tries it on a real cluster."""

import json
import sys

import pytest
from hypothesis import given, strategies

import gpulane
import gpulane.ray
from gpulane.ray._options import options_for
from support import run_gpulane, run_python
from support.machines import AmdGpu
from support.placing import h100
from support.scripted_nvml import GIB, LOST, Card, uuid_of

MIB = 1 << 20
SIZE = "gpulane/gpu-memory-mib"


def lost():
    return h100(faults={"nvmlDeviceGetMemoryInfo": LOST})


def node(size, slots=1):
    return {SIZE: str(size), **{f"gpulane/gpu-{slot}": f"id{slot}" for slot in range(slots)}}


@pytest.mark.filterwarnings("error")
def test_a_node_declares_its_usable_gpus_and_what_leases_leave(nvidia, reserve):
    nvidia(h100(), h100(70), lost(), h100(ecc_errors=2), h100(compute_mode=3, processes={1: GIB}))
    reserve("20 GiB")
    assert gpulane.ray.node_resources() == {
        "num_gpus": 2,
        "resources": {"gpu_memory_mib": 130 * 1024},
        "labels": {"gpulane/gpu-0": uuid_of(0), "gpulane/gpu-1": uuid_of(1), SIZE: str(60 * 1024)},
    }


def test_a_node_with_no_gpu_declares_none():
    assert gpulane.ray.node_resources() == {"num_gpus": 0, "resources": {}, "labels": {}}


def test_a_gap_in_the_numbers_needs_the_nodes_variables(nvidia, monkeypatch, recwarn):
    nvidia(lost(), h100(1), h100(), h100())
    declared = gpulane.ray.node_resources(min_free_bytes="2 GiB")
    assert "node_env()" in str(recwarn.pop(UserWarning).message)
    assert gpulane.ray.node_env(min_free_bytes="2 GiB", style="index")["CUDA_VISIBLE_DEVICES"] == "2,3"
    for name, value in gpulane.ray.node_env(min_free_bytes="2 GiB").items():
        monkeypatch.setenv(name, value)
    assert gpulane.ray.node_resources() == declared and not recwarn


def test_every_vendor_has_a_slot_and_each_variable_an_entry_for_it(nvidia, machine):
    nvidia(h100(), h100(slices={0: Card(uuid="MIG-" + uuid_of(9)[4:])}))
    machine.amd(AmdGpu())
    env = gpulane.ray.node_env()
    assert json.loads(env["RAY_OVERRIDE_RESOURCES"])["GPU"] == 3
    assert json.loads(env["RAY_OVERRIDE_LABELS"])["gpulane/gpu-2"] == "0000_03_00.0"
    assert env["CUDA_VISIBLE_DEVICES"] == f"{uuid_of(0)},MIG-{uuid_of(9)[4:]},-3"
    assert env["HIP_VISIBLE_DEVICES"] == "0,-2,-3"


def test_slices_that_share_memory_declare_it_once(nvidia):
    slices = {n: Card(uuid="MIG-" + uuid_of(9 + n)[4:], free=20 * GIB, instance=(2, n)) for n in range(2)}
    nvidia(h100(slices=slices))
    assert json.loads(gpulane.ray.node_env()["RAY_OVERRIDE_RESOURCES"])["gpu_memory_mib"] == 20 * 1024


def test_the_command_adds_to_what_an_autoscaler_set(nvidia):
    nvidia(h100(), h100())
    command = ["ray-node", "--gpu", uuid_of(1), "--overhead", "1GiB", "printenv", "RAY_OVERRIDE_RESOURCES"]
    result = run_gpulane(*command, env={"RAY_OVERRIDE_RESOURCES": '{"GPU": 8, "disk": 1}'})
    assert json.loads(result.stdout) == {"GPU": 1, "disk": 1, "gpu_memory_mib": 79 * 1024}


def test_bad_input_is_named(nvidia, monkeypatch):
    nvidia(h100())
    with pytest.raises(gpulane.NoDeviceError, match="GPU-typo"):
        gpulane.ray.node_resources(gpus="GPU-typo")
    with pytest.raises(gpulane.ArgumentError, match="memory"):
        gpulane.ray.actor_options("lots")
    with pytest.raises(gpulane.NoDeviceError, match="not a Ray actor"):
        gpulane.ray.assigned_gpus()
    monkeypatch.setenv("RAY_OVERRIDE_LABELS", "[1]")
    with pytest.raises(gpulane.ArgumentError, match="RAY_OVERRIDE_LABELS"):
        gpulane.ray.node_env()
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(gpulane.UnsupportedError, match="`ray` extra"):
        gpulane.ray.inventory()


def test_declaring_a_node_does_not_import_ray():
    run_python("import gpulane, sys; gpulane.ray.node_env(); assert 'ray' not in sys.modules")


def test_memory_becomes_a_fraction_that_is_enough_on_every_node_that_may_be_chosen():
    nodes = [node(8000), node(40000), node(80000, slots=2), {}]
    assert options_for(nodes, 20000 * MIB, 1, 0) == {
        "num_gpus": 0.5,
        "resources": {"gpu_memory_mib": 20000},
        "label_selector": {SIZE: "in(40000,80000)"},
    }
    assert options_for(nodes, 20000 * MIB, 1, 50000 * MIB)["num_gpus"] == 0.25
    assert options_for(nodes, MIB, 2, 0)["label_selector"] == {SIZE: "in(80000)"}
    with pytest.raises(gpulane.NoDeviceError, match=r"2 of 78\.1 GiB"):
        options_for(nodes, MIB, 3, 0)


def test_a_card_in_exclusive_mode_is_never_shared(nvidia):
    nvidia(h100(compute_mode=3))
    assert options_for([gpulane.ray.node_resources()["labels"]], GIB, 1, 0)["num_gpus"] == 1


@given(strategies.integers(1, 300_000), strategies.integers(1, 300_000))
def test_the_fraction_as_ray_cuts_it_is_the_least_that_is_enough(first, second):
    asked, size = sorted((first, second))
    parts = int(options_for([node(size)], asked * MIB, 1, 0)["num_gpus"] * 10_000)
    assert (parts - 1) * size < asked * 10_000 <= parts * size
