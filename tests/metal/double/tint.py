"""Stands for Tint's MSL writer and Dawn's Metal pipelines, which the Linux build of Dawn lacks.

Its "MSL" is only a name for a WGSL program. When that is dispatched, the program runs on lavapipe, through
wgpudawn's own Python API, on what it finds where Dawn's Metal backend has Tint's code look:
- each binding in the slot of its rank, by group and then binding;
- in slot 30, the shader's immediates, a zero, and then each binding's size in bytes.
"""

import ctypes
import functools
import hashlib
import json
import os
import struct
import time

import numpy as np
import wgpudawn.backends.dawn

from . import library, objc
from .objc import require
from .system import Mac

ENTRY = "dawn_entry_point"
_BINDING_TYPES = {2: "uniform", 3: "storage", 4: "read-only-storage"}


class _Text(ctypes.Structure):
    _fields_ = (("data", ctypes.c_void_p), ("size", ctypes.c_size_t))


def cache_blob(code, allocations, workgroup_size):
    """Dawn's MslCompilation, as it is serialised, after a hash."""
    texts = b"".join(struct.pack("Q", len(text)) + text.encode() for text in (code, ENTRY))
    rest = struct.pack(f"=?Q{len(allocations)}I3I", False, len(allocations), *allocations, *workgroup_size)
    return hashlib.sha3_224(texts + rest).digest() + texts + rest


@objc.function
def tint_msl(address, *_):
    from _gpulane_testing import reflect_wgsl

    texts, mac = (_Text * 4).from_address(address), Mac.current
    wgsl, description, spirv = (ctypes.string_at(text.data, text.size) for text in texts[:3])
    program = json.loads(description)
    program["constants"] = {
        key: float(np.uint64(bits).view(np.float64)) for key, bits in program["constants"]
    }
    # With no MSL writer to ask, the size of the workgroup's variables is gpulane's own figure.
    shared = reflect_wgsl(wgsl.decode(), program["entry"], program["constants"])["workgroup_memory_bytes"]
    code = f"kernel void {ENTRY}() {{}} // " + json.dumps([wgsl.decode(), shared, program])
    mac.translations += 1
    mac.blob = mac.alter_blob(cache_blob(code, [shared] if shared else [], struct.unpack("3I", spirv[-12:])))
    texts[3] = _Text(ctypes.cast(mac.blob, ctypes.c_void_p).value, len(mac.blob))


def functions_of(code):
    wgsl, shared, program = json.loads(code.partition(" // ")[2])
    arguments = [library.buffer(f"v{slot}", slot) for slot in range(len(program["slots"]))]
    arguments.append(
        library.buffer("immediates", 30, size=program["immediate_bytes"] + 4 + 4 * len(arguments))
    )
    arguments += [library.threadgroup("shared", 0)] if shared else []
    run = functools.partial(_run, functools.cache(lambda: _compile(wgsl, **program)), program)
    return [library.Function(ENTRY, *arguments, run=run, **Mac.current.tint_function)]


@functools.cache
def _lavapipe():
    from gpulane import _software_driver

    os.environ["VK_DRIVER_FILES"] = str(_software_driver.installed()[1])
    adapter = wgpudawn.gpu.request_adapter_sync()
    features = {"shader-f16", "subgroups", "subgroup-size-control"} & set(adapter.features)
    return adapter.request_device_sync(required_features=list(features), required_limits=adapter.limits)


def _compile(wgsl, entry, constants, slots, immediate_bytes):
    device = _lavapipe()
    groups = [[] for _ in range(slots[-1][0] + 1 if slots else 0)]
    for group, binding, kind in slots:
        groups[group].append({"binding": binding, "visibility": 4, "buffer": {"type": _BINDING_TYPES[kind]}})
    layouts = [device.create_bind_group_layout(entries=entries) for entries in groups]
    stage = {"module": device.create_shader_module(code=wgsl), "entry_point": entry, "constants": constants}
    layout = device.create_pipeline_layout(bind_group_layouts=layouts, immediate_size=immediate_bytes)
    return device.create_compute_pipeline(layout=layout, compute=stage), layouts


def _run(compiled, program, dispatch):
    device, (pipeline, layouts) = _lavapipe(), compiled()
    slots, own, block = program["slots"], program["immediate_bytes"], dispatch.slots[30]
    zero, *sizes = struct.unpack_from(f"{1 + len(slots)}I", block, own)
    require(zero == 0 and len(block) % 16 == 0, "Tint's zero is not zero, or its block is not padded")
    parts = [dispatch.slots[slot][0].part(dispatch.slots[slot][1], size) for slot, size in enumerate(sizes)]
    copies = [device.create_buffer_with_data(data=part, usage="STORAGE|UNIFORM|COPY_SRC") for part in parts]

    encoder = device.create_command_encoder()
    compute = encoder.begin_compute_pass()
    compute.set_pipeline(pipeline)
    for index, layout in enumerate(layouts):
        entries = [
            {"binding": binding, "resource": {"buffer": copy}}
            for (group, binding, _), copy in zip(slots, copies, strict=True)
            if group == index
        ]
        compute.set_bind_group(index, device.create_bind_group(layout=layout, entries=entries))
    if own:
        compute.set_immediates(0, bytearray(block), 0, own)
    compute.dispatch_workgroups(*dispatch.counts())
    compute.end()
    started = time.perf_counter()
    device.queue.submit([encoder.finish()])
    for (_, _, kind), part, copy in zip(slots, parts, copies, strict=True):
        if _BINDING_TYPES[kind] == "storage":
            part[:] = device.queue.read_buffer(copy)
    return time.perf_counter() - started


library.readers.append(functions_of)
