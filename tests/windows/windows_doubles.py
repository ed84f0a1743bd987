"""Made-up answers from Windows itself. Each replaces system functions for the core alone, for one test.

The display kernel's structs and constants are win32more's, which are generated from Microsoft's headers. So
the tests that use them also check the core's own declarations.
"""

import contextlib
import ctypes
import os
import struct
import uuid
from ctypes import c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from win32more.Windows.Wdk.Graphics import Direct3D as d3dkmt

from gpulane import _core

GIB = 1 << 30
DOUBLES = Path(os.environ["GPULANE_TEST_DOUBLES"])
SYSTEM32 = Path(os.environ["SYSTEMROOT"], "System32")

NOT_FOUND, NO_INTERFACE, DEVICE_REMOVED, FAILED = 0x887A0002, 0x80004002, 0x887A0005, 0x80004005
SOFTWARE_DEVICE = d3dkmt.D3DKMT_ADAPTERTYPE(SoftwareDevice=1).Value
HYBRID_DISCRETE = d3dkmt.D3DKMT_ADAPTERTYPE(HybridDiscrete=1).Value
HYBRID_INTEGRATED = d3dkmt.D3DKMT_ADAPTERTYPE(HybridIntegrated=1).Value
INDIRECT_DISPLAY = d3dkmt.D3DKMT_ADAPTERTYPE(IndirectDisplayDevice=1).Value
PARAVIRTUALIZED = d3dkmt.D3DKMT_ADAPTERTYPE(Paravirtualized=1).Value

_KERNEL = ctypes.WinDLL("kernel32")
_kept = []  # the core may hold an adapter until the process ends


def read(layout, address):
    return struct.unpack(layout, ctypes.string_at(address, struct.calcsize(layout)))


def write(address, layout, *values):
    data = struct.pack(layout, *values)
    ctypes.memmove(address, data, len(data))


def _pointer_to(function):
    """Every argument arrives as a 64-bit word, whose upper half is junk if the real one is narrower."""
    callback = ctypes.WINFUNCTYPE(c_uint64, *[c_uint64] * function.__code__.co_argcount)(function)
    _kept.append(callback)
    return ctypes.cast(callback, c_void_p).value


def _import_slots():
    """Where the core keeps the address of each function that it imports, by that address."""
    base = ctypes.WinDLL(_core.__file__)._handle
    table, size = read("2I", base + read("I", base + 0x3C)[0] + 0xE8)  # the PE header's 13th directory
    assert _KERNEL.VirtualProtect(c_void_p(base + table), size, 4, ctypes.byref(c_uint64()))
    return {read("Q", slot)[0]: slot for slot in range(base + table, base + table + size, 8)}


_SLOTS = _import_slots()


@contextlib.contextmanager
def _replaced(**functions):
    """Give the core these in place of kernel32's."""
    before = {}
    for name, function in functions.items():
        slot = _SLOTS[ctypes.cast(_KERNEL[name], c_void_p).value]
        before[slot] = read("Q", slot)
        write(slot, "Q", _pointer_to(function))
    try:
        yield
    finally:
        for slot, address in before.items():
            write(slot, "Q", *address)


def _looked_up(**functions):
    """Give the core these when it asks any library for them."""
    pointers = {name.encode(): _pointer_to(function) for name, function in functions.items()}
    real = ctypes.WINFUNCTYPE(c_uint64, c_uint64, c_uint64)(("GetProcAddress", _KERNEL))
    return _replaced(GetProcAddress=lambda dll, name: pointers.get(ctypes.string_at(name)) or real(dll, name))


def _com_object(counts, methods):
    """`methods` are by their place in the interface, as in the SDK's headers."""

    def count(step):
        counts["references"] += step
        return 1

    methods = {1: lambda this: count(1), 2: lambda this: count(-1), **methods}
    table = (c_void_p * 20)(*[_pointer_to(methods[i]) if i in methods else None for i in range(20)])
    instance = c_void_p(ctypes.addressof(table))
    _kept.extend([table, instance])

    def give(out):
        count(1)
        write(out, "Q", ctypes.addressof(instance))
        return 0

    return give


@dataclass
class Adapter:
    name: str
    vendor_id: int
    luid: int
    address: tuple[int, int, int] | None  # the bus, with the segment above it; the device; the function
    device_id: int = 0x1234
    dedicated: int = 8 * GIB
    shared: int = 2 * GIB
    budget: int = 7 * GIB
    usage: int = 0
    unified: bool = False
    flags: int = 0
    kernel_type: int = 0
    has_budget: bool = True
    budget_error: int = 0
    decicelsius: int = 0

    def kernel_answers(self):
        bus, device, function = self.address or [0xFFFFFFFF] * 3
        return {
            d3dkmt.KMTQAITYPE_ADAPTERADDRESS: d3dkmt.D3DKMT_ADAPTERADDRESS(
                BusNumber=bus, DeviceNumber=device, FunctionNumber=function
            ),
            d3dkmt.KMTQAITYPE_ADAPTERTYPE: d3dkmt.D3DKMT_ADAPTERTYPE(Value=self.kernel_type),
            d3dkmt.KMTQAITYPE_ADAPTERPERFDATA: d3dkmt.D3DKMT_ADAPTER_PERFDATA(Temperature=self.decicelsius),
        }

    def com_object(self, counts):
        def query_interface(this, iid, out):
            adapter3 = uuid.UUID("645967a4-1392-4310-a798-8053ce3e93fd").bytes_le
            return give(out) if self.has_budget and read("16s", iid) == (adapter3,) else NO_INTERFACE

        def check_interface_support(this, iid, out):
            write(out, "4H", 5768, 101, 0, 32)
            return 0

        def get_desc1(this, out):
            ids, sizes = (self.vendor_id, self.device_id, 0, 0), (self.dedicated, 0, self.shared)
            write(out, "256s4I3QQI", self.name.encode("utf-16-le"), *ids, *sizes, self.luid, self.flags)
            return 0

        def query_video_memory_info(this, node, group, out):
            remote = (0 if self.unified else self.shared, 0)
            write(out, "4Q", *(remote if group & 1 else (self.budget, self.usage)), 0, 0)
            return self.budget_error

        methods = {0: query_interface, 9: check_interface_support, 10: get_desc1, 14: query_video_memory_info}
        give = _com_object(counts, methods)
        return give


@contextlib.contextmanager
def graphics(adapters, error=0):
    """DXGI and the display kernel. Yields how many references and kernel handles are open."""
    counts = {"references": 0, "handles": 0}
    objects = [adapter.com_object(counts) for adapter in adapters]

    def enum_adapters1(this, index, out):
        index &= 0xFFFFFFFF
        return objects[index](out) if index < len(objects) else NOT_FOUND

    factory = _com_object(counts, {12: enum_adapters1})

    def open_adapter(address):
        request = d3dkmt.D3DKMT_OPENADAPTERFROMLUID.from_address(address)
        luid = int.from_bytes(request.AdapterLuid, "little")
        request.hAdapter = [adapter.luid for adapter in adapters].index(luid)
        counts["handles"] += 1
        return 0

    def query_adapter(address):
        request = d3dkmt.D3DKMT_QUERYADAPTERINFO.from_address(address)
        answer = adapters[request.hAdapter].kernel_answers()[request.Type]
        if request.PrivateDriverDataSize != ctypes.sizeof(answer):
            return FAILED
        ctypes.memmove(request.pPrivateDriverData, bytes(answer), ctypes.sizeof(answer))
        return 0

    def close_adapter(request):
        counts["handles"] -= 1
        return 0

    with _looked_up(
        CreateDXGIFactory1=lambda iid, out: error or factory(out),
        D3DKMTOpenAdapterFromLuid=open_adapter,
        D3DKMTQueryAdapterInfo=query_adapter,
        D3DKMTCloseAdapter=close_adapter,
    ):
        yield counts


def processors(packages, cores, affinity=(0, 0)):
    """`cores` are (group, mask, efficiency class). `affinity` is the process's mask and its group's."""

    def record(relation, efficiency, group, mask):
        return struct.pack("<IIBB20xHQH6x", relation, 48, 0, efficiency, 1, mask, group)

    cache = struct.pack("<II48x", 2, 56)
    records = record(3, 0, 0, 1) * packages
    records += b"".join(record(0, efficiency, group, mask) + cache for group, mask, efficiency in cores)

    def get_topology(relation, out, size):
        fits = read("I", size)[0] >= len(records)
        write(size, "I", len(records))
        if fits:
            ctypes.memmove(out, records, len(records))
        return fits

    def get_affinity(process, own, system):
        write(own, "Q", affinity[0])
        write(system, "Q", affinity[1])
        return 1

    return _replaced(GetLogicalProcessorInformationEx=get_topology, GetProcessAffinityMask=get_affinity)


def memory(total, available, commit_limit, commit_room):
    def get_status(out):
        write(out + 8, "4Q", total, available, commit_limit, commit_room)
        return 1

    return _replaced(GlobalMemoryStatusEx=get_status)


def job(*, job_limit=0, process_limit=0, committed=0, cpu_rate=(0, 0), groups=()):
    flags = 0x200 * bool(job_limit) | 0x100 * bool(process_limit)
    answers = {
        9: struct.pack("<16xI92x2Q16x", flags, process_limit, job_limit),
        14: b"".join(struct.pack("<QH6x", mask, group) for group, mask in groups),
        15: struct.pack("2I", *cpu_rate),
        28: struct.pack("2Q", committed, 2 * committed),
    }

    def query(handle, question, out, size, returned):
        answer = answers[question & 0xFFFFFFFF]
        if size & 0xFFFFFFFF < len(answer):
            return 0
        ctypes.memmove(out, answer, len(answer))
        return 1

    return _replaced(QueryInformationJobObject=query)
