"""Runners, the overhead, best(), and the results as values."""

import dataclasses
import json
import pickle
import re
from pathlib import Path

import pytest

import gpulane
from gpulane import Runner
from support.discovered import causes, ids
from support.machines import APU, GIB, MIB, AmdGpu
from support.scripted_nvml import NOT_SUPPORTED, Card, uuid_of

T4, H100, RADEON = uuid_of(0), uuid_of(1), AmdGpu().address


@pytest.fixture
def three(nvidia, machine, monkeypatch):
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    nvidia(Card("Tesla T4", (7, 5), 16 * GIB, 15 * GIB), Card("H100", (9, 0), 80 * GIB, 2 * GIB))
    machine.amd(AmdGpu())


@pytest.mark.parametrize(
    ("runners", "expected"),
    [
        ([], [T4, H100, RADEON]),
        ([Runner()], [T4, H100, RADEON]),
        ([Runner(vendors=["amd"])], [RADEON]),
        (Runner(vendors="NVIDIA"), [T4, H100]),
        ([Runner(capabilities=["bf16", "matrix"])], [H100, RADEON]),
        ([Runner(families={"cuda"}, capabilities="bf16")], [H100]),
        ([Runner(families=["rocm"]), Runner(capabilities=["fp8"])], [H100, RADEON]),
        ([Runner(vendors=[])], []),
    ],
)
def test_runners(three, runners, expected):
    found = gpulane.discover(runners=runners)
    assert ids(found) == expected
    assert causes(found) == {name: "runner" for name in (T4, H100, RADEON) if name not in expected}


def documented_capabilities():
    manual = (Path(__file__).parents[2] / "docs/discovery.md").read_text()
    section = manual.partition("## Capabilities")[2].partition("\n## ")[0]
    return re.findall(r"(?m)^\| `(\w+)` \|[^|]*\| from `sm_(\d+)`", section)


@pytest.mark.parametrize("sm", [50, 53, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120, 150])
def test_cuda_capabilities_follow_the_manual(nvidia, sm):
    nvidia(Card("NVIDIA card", divmod(sm, 10)))
    table = documented_capabilities()
    assert len(table) == 7
    assert gpulane.discover().gpus[0].capabilities == {name for name, first in table if sm >= int(first)}


def test_small_turing_chips_have_no_matrix_units(nvidia):
    nvidia(Card("NVIDIA GeForce GTX 1660 Ti", (7, 5)))
    assert gpulane.discover().gpus[0].capabilities == {"fp16", "int8"}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        (90000, "fp16"),
        (100300, "fp16 int8"),
        (90010, "fp16 int8 matrix bf16"),
        (90402, "fp16 int8 matrix bf16 tf32 fp8"),
        (90500, "fp16 int8 matrix bf16 fp8 fp4"),
        (120001, "fp16 int8 matrix bf16 fp8"),
    ],
)
def test_amd_capabilities(machine, target, expected):
    machine.amd(AmdGpu(target=target))
    assert gpulane.discover().gpus[0].capabilities == set(expected.split())


def test_best_is_discrete_then_most_free(nvidia, machine):
    nvidia(Card(faults={"nvmlDeviceGetMemoryInfo": NOT_SUPPORTED}), Card(free=2 * GIB), Card(free=9 * GIB))
    machine.amd(APU)
    found = gpulane.discover()
    assert found.best().id == found.best(min_free_bytes=9 * GIB).id == uuid_of(2)
    assert found.best(min_free_bytes=9 * GIB + 1).id == APU.address
    with pytest.raises(gpulane.NoDeviceError, match=f"{99 * GIB} bytes free") as raised:
        found.best(min_free_bytes=99 * GIB)
    assert found.explain() in str(raised.value)


def test_the_overhead_comes_from_the_first_that_is_set(three, monkeypatch):
    def free(**options):
        figures = gpulane.free_memory(**options)
        found = gpulane.discover(**options)
        assert figures == {gpu.id: gpu.free_bytes for gpu in found.gpus}
        assert found.gpus[0].total_bytes == 16 * GIB
        return [size / GIB for size in figures.values()]

    monkeypatch.setenv("OLLAMA_GPU_OVERHEAD", str(GIB))
    monkeypatch.setenv("GPULANE_GPU_OVERHEAD", " ")
    assert free() == [14, 1, 22]
    monkeypatch.setenv("OLLAMA_GPU_OVERHEAD", "ignored")
    monkeypatch.setenv("GPULANE_GPU_OVERHEAD", "3GiB")
    assert free() == [12, 0, 20]
    assert free(overhead=0) == [15, 2, 23]


@pytest.mark.parametrize(
    ("size", "spellings"),
    [
        (
            512 * MIB,
            [512 * MIB, "536870912", "512MiB", "512 mib", "512M", "512Mi", " 0.5 GiB\r\n", '"512m"', ".5g"],
        ),
        (
            1_500_000_000,
            [1.5e9, "1.5GB", "1.5 gb", "1.5\N{NO-BREAK SPACE}GB", "1500 MB", "1,500,000,000", "1.5e9"],
        ),
        (1000, ["1kB", "1_000", "1000 bytes", "+1000B"]),
    ],
)
def test_sizes_as_people_type_them(three, size, spellings):
    for spelling in spellings:
        assert gpulane.free_memory(overhead=spelling)[T4] == 15 * GIB - size, spelling


@pytest.mark.parametrize("variable", ["GPULANE_GPU_OVERHEAD", "OLLAMA_GPU_OVERHEAD"])
def test_nonsense_names_its_variable(monkeypatch, variable):
    for value in [
        "lots",
        "-1",
        "-1GiB",
        "1,5 GB",
        "1.5",
        "10%",
        "GiB",
        "1 GiB 2",
        "nan",
        "inf",
        "9" * 30,
        "0x10",
        "\udcff",
    ]:
        monkeypatch.setenv(variable, value)
        for call in (gpulane.discover, gpulane.free_memory):
            with pytest.raises(gpulane.ArgumentError, match=f"^{variable} is "):
                call()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("overhead", [-1, True, 0.5, float("nan"), "", "\udcff", b"1", 2**63, 10**5000, "1" * 10**6, "1\0"]),
        ("timeout_s", [0, -1, float("nan"), "3", None, True]),
        ("runners", ["cuda", [None], 3]),
    ],
    ids=["overhead", "timeout_s", "runners"],
)
def test_wrong_arguments_are_named(name, values):
    for value in values:
        with pytest.raises(gpulane.ArgumentError, match=f"^{name} is ") as raised:
            gpulane.discover(**{name: value})
        assert len(str(raised.value)) < 400


def test_wrong_runners_and_minimums():
    with pytest.raises(gpulane.ArgumentError, match="capabilities"):
        Runner(capabilities=[16])
    with pytest.raises(gpulane.ArgumentError, match="min_free_bytes"):
        gpulane.discover(timeout_s=float("inf")).best(min_free_bytes=-1)


def test_results_are_plain_values(three):
    found = gpulane.discover(runners=[Runner(families="cuda")])
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, hash(copy)) == (found, hash(found))
    assert copy.gpus[0].visibility_env() == {"CUDA_VISIBLE_DEVICES": T4, "ROCR_VISIBLE_DEVICES": ""}
    assert dataclasses.replace(found.gpus[0]) == found.gpus[0]
    assert json.loads(json.dumps(found.to_dict())) == found.to_dict()
    assert list(found.to_dict()) == ["schema_version", "gpus", "excluded", "drivers", "system", "links"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.gpus[0].free_bytes = 0
