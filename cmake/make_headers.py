"""Write webgpu.h and vulkan.h into a folder, from the wgpudawn and glad2 packages."""

import hashlib
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

VULKAN_EXTENSIONS = (
    "VK_EXT_memory_budget",
    "VK_EXT_pci_bus_info",
    "VK_EXT_physical_device_drm",
    "VK_EXT_pipeline_robustness",
    "VK_EXT_robustness2",
    "VK_EXT_shader_atomic_float",
    "VK_KHR_cooperative_matrix",
    "VK_KHR_external_memory_fd",
    "VK_KHR_pipeline_executable_properties",
    "VK_KHR_portability_enumeration",
    "VK_KHR_shader_maximal_reconvergence",
    "VK_KHR_shader_subgroup_uniform_control_flow",
    "VK_LUNARG_direct_driver_loading",
    "VK_MSFT_layered_driver",
)


def write_webgpu(folder: Path) -> None:
    """The wheel's cffi declarations are valid C++ once the lines that only cffi reads are gone."""
    wheel = importlib.metadata.distribution("wgpudawn")
    lines = ["#pragma once", "#include <stddef.h>", "#include <stdint.h>", 'extern "C" {']
    for name in ("webgpu_cdef.h", "webgpu_native_extra_cdef.h"):
        text = Path(str(wheel.locate_file(f"wgpudawn/_lib/{name}"))).read_text(encoding="utf-8")
        lines += [s for s in text.splitlines() if not (s.endswith("...") or s.startswith('extern "Python"'))]
    (folder / "webgpu.h").write_text("\n".join([*lines, "}", ""]), encoding="utf-8")


def write_vulkan(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "glad", "--quiet", "--reproducible", "--api", "vulkan=1.3"]
        command += ["--extensions", ",".join(VULKAN_EXTENSIONS), "--out-path", out, "c", "--mx"]
        subprocess.run(command, check=True)
        shutil.copytree(Path(out, "include"), folder, dirs_exist_ok=True)


def main() -> None:
    folder = Path(sys.argv[1])
    versions = [importlib.metadata.version(name) for name in ("wgpudawn", "glad2")]
    wanted = hashlib.sha256(Path(__file__).read_bytes() + repr(versions).encode()).hexdigest()
    stamp = folder / "stamp"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    folder.mkdir(parents=True, exist_ok=True)
    write_webgpu(folder)
    write_vulkan(folder)
    stamp.write_text(wanted)


if __name__ == "__main__":
    main()
