"""Sweeps, the comparison of answers, and tuning files. Nothing here needs a device."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import gpulane
from gpulane import Candidate, Sweep, Variant
from gpulane._tuning.answers import mismatch
from gpulane._tuning.autotune import _slot

pytestmark = pytest.mark.filterwarnings("error")

SOURCE = "// The shader of the first stored sweep.\n"
SWEEP = Sweep("scale", SOURCE, shape={"n": 1024, "dtype": np.float32})
WINNER = Candidate("scale", {"size": 64, "fused": True, "gain": 2.0})


def device(**changes):
    """Only described: a lookup that compiled or ran anything would fail on it."""
    dev = mock.NonCallableMock(
        spec=["adapter", "engine", "cache_dir"], engine=changes.pop("engine", "vulkan")
    )
    dev.__class__ = gpulane.Device
    about = {"name": "Example GPU", "backend": "vulkan", "vendor_id": 0x1234, "device_id": 1, "driver": "1.0"}
    dev.adapter.configure_mock(**(about | changes))
    return dev


@pytest.fixture
def file(tmp_path):
    """A copy of a file that the first release wrote. Never write it anew."""
    [original] = Path(__file__).with_name("tuning-format-1").iterdir()
    return Path(shutil.copy(original, tmp_path))


def test_a_file_of_version_1_opens(file):
    assert gpulane.tuned(device(), SWEEP, store=file.parent) == WINNER
    trials = _slot(device(), SWEEP, file.parent).load().trials
    assert [(t.status, t.time_s) for t in trials] == [("ok", 1.5e-5), ("wrong", None), ("skipped", None)]
    assert trials[0].resources == {"max_threads": 1024}


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t").encode(),
        lambda text: text.replace(": 2.0", ": 2").encode(),
    ],
)
def test_a_file_that_was_only_saved_anew_opens(file, save):
    file.write_bytes(save(file.read_text()))
    assert gpulane.tuned(device(), SWEEP, store=file.parent) == WINNER


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[: len(text) // 2], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: "[]", "lacks"),
        (lambda text: text.replace('"size": 64', '"size": 65'), "checksum"),
        (lambda text: text.replace('"best"', '"worst"'), "checksum"),
        (lambda text: text.replace("1.5e-05", "NaN"), "checksum"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "version 2"),
    ],
)
def test_a_damaged_file_is_reported_and_not_used(file, damage, cause):
    file.write_text(damage(file.read_text()))
    with pytest.warns(gpulane.TuningWarning, match=f"{file.name}.*{cause}") as caught:
        assert gpulane.tuned(device(), SWEEP, store=file.parent) is None
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("dev", "sweep", "cause"),
    [
        (device(driver="1.1"), SWEEP, r"another driver \(1.0\)"),
        (device(), Sweep("scale", SOURCE + " ", shape=SWEEP.shape), "another source"),
        (device(), Sweep("scale", SOURCE, shape=SWEEP.shape, entry="other"), "another source"),
        (
            device(),
            Sweep("scale", SOURCE, shape=SWEEP.shape, constants={"size": [8, 16]}),
            "not in the sweep",
        ),
    ],
)
def test_a_stale_file_is_reported_and_not_used(file, dev, sweep, cause):
    with pytest.warns(gpulane.TuningWarning, match=f"{file.name} is stale.*{cause}") as caught:
        assert gpulane.tuned(dev, sweep, store=file.parent) is None
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("dev", "sweep"),
    [
        (device(name="Other GPU"), SWEEP),
        (device(device_id=2), SWEEP),
        (device(engine="dawn"), SWEEP),
        (device(), Sweep("scale", SOURCE, shape={"n": 2048, "dtype": "float32"})),
        (device(), Sweep("../scale", SOURCE, shape=SWEEP.shape)),
    ],
)
def test_another_job_is_a_quiet_miss(file, dev, sweep):
    assert gpulane.tuned(dev, sweep, store=file.parent) is None
    assert _slot(dev, sweep, file.parent).path.parent == file.parent


def test_the_key_ignores_how_it_is_spelt(file):
    shape = {"dtype": np.dtype("f4"), "n": np.int64(1024)}
    sweep = Sweep("scale", "\ufeff" + SOURCE.replace("\n", "\r\n"), shape=shape, constants={"size": [8, 64]})
    assert gpulane.tuned(device(), sweep, store=str(file.parent)) == WINNER


def test_a_lookup_makes_no_folder(tmp_path):
    assert gpulane.tuned(device(), SWEEP, store=tmp_path / "none") is None
    assert not list(tmp_path.iterdir())


def test_a_later_releases_file_is_not_replaced(file):
    slot = _slot(device(), SWEEP, file.parent)
    record = slot.load()
    file.write_text(later := file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(gpulane.Error, match="later gpulane"):
        slot.save(dataclasses.replace(record, best=None))
    assert file.read_text() == later


def test_candidates_are_each_combination_once_in_order():
    variants = [
        Variant("a", "", constants=[{"m": [1, 2, 1]}, {"m": 2}, {"k": np.arange(1)}]),
        Variant("b", ""),
    ]
    sweep = Sweep("s", variants, constants={"n": (n for n in (8, np.uint32(9)))})
    listed = ["a n=8 m=1", "a n=8 m=2", "a n=9 m=1", "a n=9 m=2", "a n=8 k=0", "a n=9 k=0"]
    assert list(map(str, sweep.candidates)) == [*listed[:4], *listed[4:], "b n=8", "b n=9"]
    assert pickle.loads(pickle.dumps(sweep)).candidates == sweep.candidates


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": ""}, "name"),
        ({"source": []}, "list of gpulane.Variant"),
        ({"source": 3}, "expected a shader"),
        ({"source": Path("none.wgsl")}, "Cannot read the shader none.wgsl"),
        ({"source": [Variant("a", ""), Variant("a", "")]}, "one name"),
        ({"source": [Variant("a", "")], "entry": "main"}, "each Variant"),
        ({"constants": {"n": []}}, "one or more"),
        ({"constants": {"n": "12"}}, "one or more"),
        ({"constants": {"n": b"12"}}, "one or more"),
        ({"constants": {"n": [float("nan")]}}, "finite"),
        ({"constants": [1, 2]}, "expected a mapping"),
        ({"constants": {"n": range(10**18)}}, "may have 10000"),
        ({"constants": dict.fromkeys("abcdefghij", range(100))}, "may have 10000"),
        ({"shape": {1, 2}}, "shape holds"),
    ],
)
def test_a_bad_sweep_is_refused(options, cause):
    with pytest.raises(gpulane.ArgumentError, match=cause):
        Sweep(**({"name": "s", "source": ""} | options))


NAN, INF = float("nan"), float("inf")


@pytest.mark.parametrize(
    ("got", "wanted", "dtype", "right"),
    [
        ([1, 2.001, 1e-5], [1, 2, 0], "f4", True),
        ([1, 2.1, 3], [1, 2, 3], "f4", False),
        ([0, 0, 0], [1e-20, 2e-20, 3e-20], "f4", False),
        ([1e9, 1, 5], [1e9, 1, 2], "f4", False),
        ([NAN, INF, 1.0001], [NAN, INF, 1], "f4", True),
        ([NAN], [1], "f4", False),
        ([1], [NAN], "f4", False),
        ([1], [INF], "f4", False),
        ([60000], [-60000], "f2", False),
        ([4_000_000_001], [4_000_000_000], "u4", False),
        ([1, 2], [1], "u4", False),
        ([(1, 2.0001)], [(1, 2)], "u4,f4", True),
        ([(1, 3)], [(1, 2)], "u4,f4", False),
    ],
)
def test_what_counts_as_the_right_answer(got, wanted, dtype, right):
    assert (mismatch({"y": np.array(got, dtype)}, {"y": np.array(wanted, dtype)}, 1e-3) is None) == right
