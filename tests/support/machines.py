"""Made-up Linux machines: folders for GPULANE_SYSROOT, which can also stand for /sys and /dev themselves."""

import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

from .drivers import missing

MIB, GIB = 1 << 20, 1 << 30
KFD = "sys/class/kfd/kfd/topology/nodes"
CPU = "sys/devices/system/cpu"


@dataclass(frozen=True)
class AmdGpu:
    """One GPU as amdgpu shows it: by default a Radeon RX 7900 XTX. Each pool is (total, used)."""

    bus: int = 0x03
    domain: int = 0
    device_id: int = 0x744C
    target: int = 110000
    vram: tuple[int, int] = (24 * GIB, GIB)
    gtt: tuple[int, int] = (64 * GIB, 16 * MIB)
    name: str | None = "Radeon RX 7900 XTX"
    unique_id: int = 0
    discrete: bool = True
    hive: int = 0

    @property
    def address(self):
        return f"{self.domain:04x}:{self.bus:02x}:00.0"


APU = AmdGpu(0xC5, 0, 0x1586, 110501, (512 * MIB, 128 * MIB), (113246208000, 2 * GIB), None, 0, False)


def fields(**values):
    return "\n".join(f"{key} {value}" for key, value in values.items())


class Machine:
    """At first it has 64 GiB of memory, 48 of them available, 8 of swap, 4 cores and no GPU."""

    def __init__(self, root):
        self.root = root
        self._amd_count = 0
        self.memory(64 * GIB, 48 * GIB, 8 * GIB)
        self.cpus([(0, core) for core in range(4)])

    def write(self, folder, files):
        """Write each file with a last newline, as the kernel does. Bytes go as they are; None removes."""
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if value is not None:
                path.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def memory(self, total, available, free_swap=0):
        sizes = {"MemTotal": total, "MemFree": MIB, "MemAvailable": available}
        sizes |= {"SwapTotal": 2 * free_swap, "SwapFree": free_swap}
        self.write(
            "proc", {"meminfo": "\n".join(f"{k + ':':<16}{v // 1024:>8} kB" for k, v in sizes.items())}
        )

    def cpus(self, places, *, describe=lambda cpu: "model name\t: Made-up CPU\nflags\t\t: fpu sse2 avx2"):
        """`places` has the (package, core) of each logical CPU."""
        everything = f"0-{len(places) - 1}"
        for cpu, (package, core) in enumerate(places):
            siblings = ",".join(str(n) for n, place in enumerate(places) if place == (package, core))
            topology = {"physical_package_id": package, "core_id": core, "thread_siblings_list": siblings}
            self.write(f"{CPU}/cpu{cpu}/topology", topology)
        self.write(CPU, {"online": everything})
        blocks = (f"processor\t: {cpu}\n{describe(cpu)}\n" for cpu in range(len(places)))
        self.write("proc", {"cpuinfo": "\n".join(blocks)})
        self.affinity(everything)

    def affinity(self, cpus):
        self.write("proc/self", {"status": f"Name:\tpython\nCpus_allowed:\tff\nCpus_allowed_list:\t{cpus}"})

    def cgroups(self, membership, *mounts):
        """Each mount is (its root, its mount point, "cgroup2" or version 1's controllers)."""
        lines = ["21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw"]
        for number, (root, point, kind) in enumerate(mounts, 30):
            tail = "cgroup2 cgroup2 rw,nsdelegate" if kind == "cgroup2" else f"cgroup cgroup rw,{kind}"
            escaped = point.replace(" ", r"\040")
            lines.append(f"{number} 21 0:{number} {root} {escaped} rw,nosuid shared:9 - {tail}")
        self.write("proc/self", {"cgroup": membership, "mountinfo": "\n".join(lines)})

    def pci(
        self, address, vendor, device=0x1234, *, driver=None, kind=0x030000, numa_node=-1, under="pci0000:00"
    ):
        """Put a device on the bus, below the bridges `under`, and return its folder."""
        folder = f"sys/devices/{under}/{address}"
        ids = {"class": f"{kind:#08x}", "vendor": f"{vendor:#06x}", "device": f"{device:#06x}"}
        self.write(folder, {**ids, "numa_node": numa_node})
        self.link(f"sys/bus/pci/devices/{address}", folder)
        if driver:
            (self.root / "sys/bus/pci/drivers" / driver).mkdir(parents=True, exist_ok=True)
            self.link(f"{folder}/driver", f"sys/bus/pci/drivers/{driver}")
        return folder

    def amd(self, *gpus):
        """Add GPUs, with all that the real ROCm-SMI needs. The first is KFD's node 1 and renderD128."""
        self.kfd_node(0, cpu_cores_count=16, simd_count=0)
        self.write("dev", {"kfd": b""})
        self.write("proc/sys/kernel", {"osrelease": "6.14.0-33-generic"})
        for gpu in gpus:
            index, minor = self._amd_count, 128 + self._amd_count
            self._amd_count += 1
            folder = self.pci(gpu.address, 0x1002, gpu.device_id, driver="amdgpu", numa_node=index % 2)
            files = {
                "subsystem_vendor": "0x1002",
                "subsystem_device": "0x0000",
                "vbios_version": "113-MADEUP-001",
                "product_name": gpu.name,
                "unique_id": f"{gpu.unique_id:016x}" if gpu.unique_id else None,
                "mem_info_vram_vendor": "samsung" if gpu.discrete else None,
            }
            for pool, (total, used) in (("vram", gpu.vram), ("gtt", gpu.gtt)):
                files |= {f"mem_info_{pool}_total": total, f"mem_info_{pool}_used": used}
            self.write(folder, files)
            for name in (f"card{index}", f"renderD{minor}"):
                self.link(f"{folder}/drm/{name}/device", folder)
                self.link(f"sys/class/drm/{name}", f"{folder}/drm/{name}")
            self.write("dev/dri", {f"renderD{minor}": b""})
            self.kfd_gpu_node(index + 1, gpu, minor)

    def amd_partitions(self, gpu, count):
        """Add a card in `count` compute partitions, as KFD's next nodes."""
        first = self._amd_count
        self.amd(gpu)
        self._amd_count = first + count
        self.write(f"sys/bus/pci/devices/{gpu.address}", {"current_compute_partition": f"{count} parts"})
        for part, index in enumerate(range(first, first + count)):
            self.kfd_gpu_node(index + 1, gpu, 128 + index, function=part)
            self.write("dev/dri", {f"renderD{128 + index}": b""})
            bank = fields(heap_type=1, size_in_bytes=gpu.vram[0] // count)
            self.write(f"{KFD}/{index + 1}/mem_banks/0", {"properties": bank})

    def kfd_process(self, pid, held):
        """`held` has the process's bytes on each KFD node, by the node's number."""
        self.write(
            f"sys/class/kfd/kfd/proc/{pid}", {f"vram_{1000 + node}": size for node, size in held.items()}
        )

    def kfd_gpu_node(self, number, gpu, minor, function=0):
        self.kfd_node(
            number,
            cpu_cores_count=0,
            simd_count=192,
            array_count=24,
            simd_arrays_per_engine=2,
            cu_per_simd_array=4,
            gfx_target_version=gpu.target,
            vendor_id=0x1002,
            device_id=gpu.device_id,
            location_id=gpu.bus << 8 | function,
            domain=gpu.domain,
            drm_render_minor=minor,
            hive_id=gpu.hive,
            local_mem_size=0,
            unique_id=gpu.unique_id,
        )

    def kfd_node(self, number, **properties):
        files = {
            "gpu_id": number and 1000 + number,
            "name": "ip discovery",
            "properties": fields(**properties),
        }
        self.write(f"{KFD}/{number}", files)
        (self.root / KFD / str(number) / "io_links").mkdir(exist_ok=True)

    def as_live(self):
        """Options for run_python and run_gpulane that make this machine's /sys and /dev the real ones.

        The mounts are in a private namespace. /proc, the CPUs and the cgroups stay real.
        """
        if not _can_unshare():
            missing("permission for `unshare -Urm`")
        steps = []
        for kept in ("sys/devices/system", "sys/fs/cgroup", "dev/null", "dev/urandom"):
            place = self.root / kept
            (place.parent if kept.startswith("dev") else place).mkdir(parents=True, exist_ok=True)
            place.touch()
            steps.append(f'mount --rbind /{kept} "$0/{kept}"')
        for needed in ("dev/shm", "sys/class/drm"):
            (self.root / needed).mkdir(parents=True, exist_ok=True)
        steps += ['mount --rbind "$0/sys" /sys', 'mount --rbind "$0/dev" /dev', "unset GPULANE_SYSROOT"]
        script = " && ".join([*steps, 'exec "$@"'])
        command = shlex.join(["unshare", "-Urm", "sh", "-c", script, str(self.root), sys.executable])
        program = self.root / "python"
        program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        program.chmod(0o755)
        return {"executable": program}


@cache
def _can_unshare():
    return subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode == 0
