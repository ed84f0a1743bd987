"""The parts of `tools/dev bundle` that run on the GPU machine, with a made-up bundle."""

import importlib.util
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SOURCES = Path(__file__).parents[1] / "tools/bundle"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a bundle is for Linux")


@pytest.fixture
def runner():
    spec = importlib.util.spec_from_file_location("bundle_runner", SOURCES / "run.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def root(tmp_path):
    """An unpacked bundle with a spare of one library that the machine has, and of one that it lacks."""
    (tmp_path / "spare-libraries").mkdir()
    for name in ("libm.so.6", "libabsent.so.1"):
        (tmp_path / "spare-libraries" / name).touch()
    return tmp_path


def test_only_the_libraries_that_the_machine_lacks_are_used(runner, root, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/driver")
    first, added = runner.environment(root)["LD_LIBRARY_PATH"].split(":")
    assert (first, os.listdir(added)) == ("/driver", ["libabsent.so.1"])


@pytest.mark.parametrize("registered", [False, True])
def test_a_mounted_nvidia_driver_is_added_unless_the_loader_knows_it(runner, root, monkeypatch, registered):
    monkeypatch.setattr(runner, "_NVIDIA_DATA", root)
    monkeypatch.setattr(runner, "_DRIVER_FOLDERS", [root])
    monkeypatch.setenv("XDG_DATA_DIRS", "/usr/share")
    if registered:
        (root / "nvidia_icd.json").touch()
    assert runner.environment(root)["XDG_DATA_DIRS"] == ("/usr/share" if registered else f"/usr/share:{root}")


def test_a_benchmark_that_crashes_does_not_stop_the_next(runner, root):
    (root / "benchmarks").mkdir()
    (root / "benchmarks/first.py").write_text("import os; print('dying'); os.kill(os.getpid(), 9)")
    (root / "benchmarks/second.py").write_text("import sys; open(sys.argv[2], 'w').write(sys.argv[3][2:])")
    steps = runner.Steps(root, root, log := io.StringIO())
    steps.bench(["--7"])
    assert [outcome[:2] for outcome in steps.outcomes] == [("bench first", -9), ("bench second", 0)]
    assert json.loads((root / "benchmarks.json").read_text())["reports"] == {"first": None, "second": 7}
    assert "dying" in log.getvalue()


def test_the_stand_in_compiler_gives_what_the_real_one_built(tmp_path):
    compiler = shutil.copy(SOURCES / "compiler", tmp_path)
    source = tmp_path / "a helper.c"
    source.write_text("int answer(void) { return 42; }")
    recording = {**os.environ, "GPULANE_BUNDLE_RECORDING": "1"}
    subprocess.run([compiler, "-shared", source, "-o", tmp_path / "built"], env=recording, check=True)
    source.unlink()
    subprocess.run([compiler, "-o", tmp_path / "given", "-shared", source], check=True)
    assert (tmp_path / "given").read_bytes() == (tmp_path / "built").read_bytes()
