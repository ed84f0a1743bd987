"""Choosing an adapter and an engine, and what is said when there is none."""

import dataclasses
import pickle
import sys

import pytest

import gpulane
from support import run_python

OPEN = """
    import gpulane
    try:
        print(gpulane.Device().engine)
    except gpulane.NoDeviceError as error:
        print(error)
"""


def test_import_loads_nothing():
    code = """
        import sys, os, gpulane
        print(sorted(name for name in sys.modules if name.startswith(("gpulane", "numpy", "threading"))))
    """
    assert run_python(code).stdout.strip().replace(", 'threading'", "") == "['gpulane']"


def test_adapters_open_by_index_and_describe_the_device(dev):
    listed = gpulane.adapters()
    assert [one.index for one in listed] == list(range(len(listed)))
    assert pickle.loads(pickle.dumps(listed)) == listed
    with gpulane.Device(adapter=dev.adapter.index, engine=dev.engine, require=dev.features) as again:
        assert again.adapter == dev.adapter
    assert again.closed
    # The list may be made without Dawn, so it must come out as Dawn's own would.
    mine = listed[dev.adapter.index]
    assert (mine.features, mine.limits) == (dev.features, dev.limits)
    assert mine.subgroup_matrices == dev.adapter.subgroup_matrices


def test_a_missing_feature_is_named(dev):
    with pytest.raises(gpulane.NoDeviceError, match="lacks the required 'warp-drive'"):
        gpulane.Device(engine=dev.engine, require=["warp-drive"], allow_software=True)


def test_an_adapter_or_a_gpu_that_is_not_there(dev):
    for options in (
        {"adapter": 99},
        {"adapter": -1},
        {"adapter": dataclasses.replace(dev.adapter, name="x")},
    ):
        with pytest.raises(gpulane.NoDeviceError, match=r"(?s)There is no adapter.*Adapters: 0"):
            gpulane.Device(**options)
    with pytest.raises(gpulane.NoDeviceError, match="no GPU with the id 'GPU-0'"):
        gpulane.Device("GPU-0", allow_software=True)


@pytest.mark.parametrize(
    "options",
    [{"engine": "cuda"}, {"gpu": 0}, {"adapter": "0"}, {"gpu": "a", "adapter": 0}, {"require": [1]},
     {"allow_software": "yes"}, {"cache_dir": True}, {"cache_dir": ""}, {"spin_s": -1}, {"spin_s": 1}],
    ids=str,
)  # fmt: skip
def test_wrong_options(options):
    with pytest.raises(gpulane.ArgumentError):
        gpulane.Device(**options)


@pytest.mark.skipif(sys.platform == "darwin", reason="it exists there")
def test_metal_is_unsupported_elsewhere():
    with pytest.raises(gpulane.UnsupportedError, match="macOS"):
        gpulane.Device(engine="metal")


def test_software_is_used_with_a_warning_unless_refused(without_gpu):
    with pytest.warns(UserWarning, match="software driver") as caught, gpulane.Device() as dev:
        assert (dev.engine, dev.adapter.kind, dev.gpu) == ("vulkan", "software", None)
    assert caught[0].filename == __file__
    for options in ({}, {"adapter": dev.adapter}):
        with pytest.raises(gpulane.NoDeviceError, match="allow_software"):
            gpulane.Device(allow_software=False, **options)


def test_without_any_driver_the_error_says_what_to_do(without_gpu, tmp_path):
    nothing = {"GPULANE_SOFTWARE_DRIVER_DIR": tmp_path, "VK_DRIVER_FILES": tmp_path / "none.json"}
    said = run_python(OPEN, env=nothing).stdout
    assert "gpulane software-driver install" in said
    has_loader = run_python("import ctypes; ctypes.CDLL('libvulkan.so.1')", check=False).returncode == 0
    assert ("found no driver" if has_loader else "no Vulkan loader") in said


def test_a_variable_changes_the_default_engine_and_no_named_one(monkeypatch, engine):
    monkeypatch.setenv("GPULANE_ENGINE", f" {engine.upper()}")
    with gpulane.Device(allow_software=True) as dev:
        assert dev.engine == engine
    monkeypatch.setenv("GPULANE_ENGINE", "cuda")
    with gpulane.Device(engine=engine, allow_software=True) as dev:
        assert dev.engine == engine
    with pytest.raises(gpulane.ArgumentError, match=r"GPULANE_ENGINE is 'cuda'.*'vulkan'"):
        gpulane.Device(allow_software=True)
