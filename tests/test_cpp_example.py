"""The core runs a kernel in a program that has no Python."""

import os
import subprocess
import sys
from pathlib import Path

import _gpulane_testing
import pytest

from gpulane import _software_driver
from support import compile_glsl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it computes on the software driver")

# `tools/dev build` compiles examples/cpp, and puts the program here.
PROGRAM = Path(_gpulane_testing.__file__).with_name("_gpulane_examples") / "square"
KERNEL = Path(__file__).parents[1] / "examples/cpp/square.comp"


@pytest.fixture
def square(tmp_path):
    loader, _ = _software_driver.installed()
    (tmp_path / "libvulkan.so.1").symlink_to(loader)
    (tmp_path / "square.spv").write_bytes(compile_glsl(KERNEL.read_text()))

    def run(**env):
        env = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), **env}
        command = [PROGRAM, tmp_path / "square.spv"]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    return run


def test_it_squares_numbers_and_links_no_python(square, without_gpu):
    result = square(VK_DRIVER_FILES=_software_driver.installed()[1])
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.startswith("llvmpipe") and result.stdout.endswith(": 1 4 9 16 25\n")
    assert b"Py_Initialize" not in (program := PROGRAM.read_bytes()) and b"libpython" not in program


def test_with_no_adapter_it_says_so(square, without_gpu, tmp_path):
    result = square(VK_DRIVER_FILES=str(tmp_path / "none.json"))
    assert result.returncode == 1
    assert result.stderr.startswith("No GPU was found.") and "Adapters: none." in result.stderr
