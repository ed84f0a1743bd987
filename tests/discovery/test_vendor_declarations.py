"""The probes link no vendor's library, so they declare what they call. Those declarations must be right."""

import ctypes
import os
import subprocess
from pathlib import Path

from support import scripted_nvml, tool_prefix
from support.drivers import missing

HERE = Path(__file__).parent


def check(name, *options):
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", f"-I{HERE.parents[1]}/native"]
    source = HERE / "declarations" / name
    result = subprocess.run([*compiler, *options, source], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def folder(variable):
    return os.environ.get(variable) or missing(variable)


def test_nvml():
    check("nvml.cpp", f"-I{scripted_nvml.header_folder()}")


def test_amdgpu():
    check("amdgpu.cpp", f"-I{tool_prefix()}/include/libdrm")


def test_rocm_smi():
    check("rocm_smi.cpp", f"-I{tool_prefix()}/include", f"-I{tool_prefix()}/include/libdrm")


def test_hip(monkeypatch):
    monkeypatch.syspath_prepend(folder("GPULANE_TEST_HIP_BINDINGS"))
    from rocm.bindings.hip import hipDeviceProp_t

    # Every four bytes spell their own offset, so a field of text starts with where it is.
    memory = ctypes.create_string_buffer(b"".join(b"%04d" % offset for offset in range(0, 8192, 4)))
    properties = hipDeviceProp_t.fromObj(ctypes.addressof(memory))
    check(
        "hip.cpp",
        f"-I{folder('GPULANE_TEST_HIP_HEADERS')}",
        f"-DCURRENT_TARGET_AT={int(properties.gcnArchName[:4])}",
        f"-DCURRENT_LUID_AT={int(properties.luid[:4])}",
        f"-DCURRENT_SIZE={properties.c_sizeof()}",
    )
