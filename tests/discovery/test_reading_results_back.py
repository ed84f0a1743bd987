"""Discovery.from_dict, and what an earlier release saved."""

import copy
import json
import pickle
import tarfile
from pathlib import Path

import pytest

import gpulane
from gpulane import Discovery
from support.machines import GIB, AmdGpu
from support.scripted_nvml import Card


@pytest.fixture
def found(nvidia, machine):
    nvidia(
        Card(nvlinks=[1], cpus=range(2)),
        Card(nvlinks=[0]),
        Card(ecc_errors=1),
        Card(slices={0: Card(uuid="MIG-1")}),
    )
    machine.amd(AmdGpu())
    return gpulane.discover()


def test_json_gives_back_all_that_was_found(found):
    data = json.loads(json.dumps({**found.to_dict(), "added later": 1}))
    again = Discovery.from_dict(data)
    assert (again, hash(again), again.to_dict()) == (found, hash(found), found.to_dict())
    assert [vars(gpu) for gpu in again.gpus] == [vars(gpu) for gpu in found.gpus]
    assert gpulane.visibility_env(again.select(2), style="index")["CUDA_VISIBLE_DEVICES"] == "0,1"


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[key], (*path, key))


def test_a_wrong_value_anywhere_is_named(found):
    good = found.to_dict()
    for *path, key in filter(None, places(good)):
        for wrong in (-1, float("nan"), b"bytes"):
            data = parent = copy.deepcopy(good)
            for step in path:
                parent = parent[step]
            parent[key] = wrong
            with pytest.raises(gpulane.ArgumentError) as raised:
                Discovery.from_dict(data)
            assert str(raised.value).startswith("data" + "".join(f"[{step!r}]" for step in path))


def test_what_is_not_ours(found):
    good = found.to_dict()
    for data, words in [
        (json.dumps(good), "call json.loads"),
        ({}, "schema_version"),
        ({**good, "schema_version": 2}, "Upgrade gpulane"),
        ({"schema_version": 1}, "lacks 'gpus'"),
    ]:
        with pytest.raises(gpulane.ArgumentError, match=words):
            Discovery.from_dict(data)


def test_the_json_of_the_first_release():
    with tarfile.open(Path(__file__).with_name("capture-format-1.tar.gz")) as archive:
        manifest = json.load(archive.extractfile("capture/gpulane-capture.json"))
    gpu = Discovery.from_dict(manifest["discovery"]).best(min_free_bytes="20 GiB")
    assert (gpu.memory_pool_id, gpu.memory_pool_free_bytes, gpu.health) == (gpu.id, 23 * GIB, None)
    with pytest.raises(gpulane.ArgumentError, match="saved without its visibility variables"):
        gpu.visibility_env()


def test_a_pickle_of_the_first_release(found):
    gpu = copy.copy(found.gpus[0])
    for name in list(vars(gpu))[17:]:
        del vars(gpu)[name]
    again = pickle.loads(pickle.dumps(gpu, 0).replace(b"_discovery.records", b"_discovery.results"))
    assert (again.memory_pool_id, again.index, again.visibility_env()) == (gpu.id, None, gpu.visibility_env())


def test_results_print_as_short_lines(found):
    gpu, use = found.gpus[0], gpulane.usage()[found.gpus[0].id]
    assert str(found) == found.explain()
    for result in (gpu, use, found.excluded[0], found.drivers[0], found.system, found.system.cpu):
        lines = str(result).splitlines()
        assert 4 <= len(lines) <= 40 and max(map(len, lines)) <= 120
    assert ["name", *gpu.name.split()] in [line.split() for line in str(gpu).splitlines()]
