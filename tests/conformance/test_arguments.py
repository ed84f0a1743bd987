"""A wrong argument raises at the call that gave it, and leaves the device usable."""

import collections
import types

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError
from support.shaders import INCREMENT, SCALE

PAIR = """
@group(0) @binding(0) var<storage, read_write> a: array<u32>;
@group(0) @binding(1) var<storage, read_write> b: array<u32>;
@compute @workgroup_size(1) fn main() { a[0] = arrayLength(&b); b[0] = 2; }
"""
GRID = """
@group(0) @binding(0) var<storage, read_write> y: array<u32, 3>;
@compute @workgroup_size(4, 2)
fn main(@builtin(num_workgroups) n: vec3u, @builtin(global_invocation_id) id: vec3u) {
  if (all(id == vec3u(0))) { y = array(n.x, n.y, n.z); }
}
"""


@pytest.fixture(params=["run", "recorded"])
def dispatch(request, dev):
    """Device.run, and then the same dispatch as a graph."""

    def recorded(*args, **options):
        rec = dev.recorder()
        rec.dispatch(*args, **options)
        return rec.build().submit()

    return dev.run if request.param == "run" else recorded


def circular():
    value = []
    value.append(value)
    return value


WRONG = {
    "unknown": (lambda dev: {"z": 1}, "'z'.* is unknown. The kernel takes: 'x', 'y', 'p'"),
    "odd key": (lambda dev: {3.5: 1}, "3.5.* is unknown"),
    "escape codes": (lambda dev: {"\x1b[2J": 1}, r"\\x1b"),
    "twice": (lambda dev: {(0, 0): dev.zeros(4, "f4")}, "given twice"),
    "dtype": (lambda dev: {"x": dev.zeros(4, "f8")}, "'x'.* float64.* float32"),
    "integers": (lambda dev: {"x": dev.zeros(4, "i4")}, "int32"),
    "host array": (lambda dev: {"x": np.zeros(4, "f4")}, r"upload\(\)"),
    "none": (lambda dev: {"y": None}, "must be a device buffer"),
    "no mapping": (lambda dev: {"p": 2.0}, "mapping with the fields 'factor'"),
    "field": (lambda dev: {"p": {"factr": 2.0}}, "unknown field 'factr'"),
    "no field": (lambda dev: {"p": {}}, "missing the field 'factor'"),
    "text": (lambda dev: {"p": {"factor": "2"}}, "'2'; expected a number"),
    "too large": (lambda dev: {"p": {"factor": 1e39}}, "p.factor.* outside the range of f32"),
    "enormous": (lambda dev: {"p": {"factor": 10**5000}}, "outside the range of f32"),
    "circular": (lambda dev: {"p": {"factor": circular()}}, "sequence of 1"),
    "endless": (lambda dev: {"p": {"factor": range(10**30)}}, "expected a number"),
    "small uniform": (lambda dev: {"p": dev.zeros(0, "f4")}, "holds 0 bytes"),
    "misaligned": (lambda dev: {"x": dev.zeros(64, "u1")[2:18].view("f4")}, "misaligned view.* byte 2"),
    "port": (lambda dev: {"x": dev.recorder().scratch(4, "f4")}, "recorder"),
    "scalar": (lambda dev: {"p": {"factor": dev.recorder().scalar("k", "f4")}}, "recorder that made it"),
}


@pytest.mark.parametrize(("change", "message"), WRONG.values(), ids=WRONG)
def test_a_wrong_argument(dev, dispatch, change, message):
    scale, y = dev.kernel(SCALE), dev.zeros(4, "f4")
    good = {"x": dev.upload(np.ones(4, "f4")), "y": y, "p": {"factor": 2}}
    with pytest.raises(ArgumentError, match=message):
        dispatch(scale, good | change(dev), threads=4)
    assert not y.read().any()
    dispatch(scale, good, threads=4)
    assert y.read().tolist() == [2] * 4


def test_a_missing_argument_lists_the_shaders_names(dev, dispatch):
    with pytest.raises(ArgumentError, match=r"'x'.* is missing. The kernel takes: 'x', 'y', 'p'"):
        dispatch(dev.kernel(SCALE), threads=1)
    with pytest.raises(ArgumentError, match="mapping"):
        dispatch(dev.kernel(SCALE), [1, 2], threads=1)
    with pytest.raises(ArgumentError, match=r"Device\.kernel"):
        dispatch(SCALE, {}, threads=1)


def test_any_mapping_and_any_kind_of_number(dev, dispatch):
    x, y = dev.upload(np.ones(1, "f4")), dev.zeros(1, "f4")
    for value, p in enumerate(
        [
            {"factor": np.float32(1)},
            types.MappingProxyType({"factor": np.array(2.0)}),
            collections.namedtuple("P", "factor")(np.int64(3)),
            np.array([(4,)], [("factor", "f4")]),
            dev.upload(np.float32([5])),
        ],
        1,
    ):
        dispatch(dev.kernel(SCALE), collections.UserDict(x=x, y=y, p=p), threads=np.int8(1))
        assert y.read()[0] == value


def test_aliasing(dev, dispatch):
    whole = dev.zeros(192, "u4")
    with pytest.raises(ArgumentError, match=r"'b'.* overlaps 'a'"):
        dispatch(dev.kernel(PAIR), {"a": whole[:65], "b": whole[64:]}, workgroups=1)
    with pytest.raises(ArgumentError, match="both read-only and writable"):
        x, y = whole.view("f4")[:64], whole.view("f4")[64:]
        dispatch(dev.kernel(SCALE), {"x": x, "y": y, "p": {"factor": 1}}, threads=1)
    dispatch(dev.kernel(PAIR), {"a": whole[:64], "b": whole[64:]}, workgroups=1)
    assert whole.read()[[0, 64]].tolist() == [128, 2]


def test_views_must_be_aligned_as_the_device_says(dev, dispatch):
    words = dev.limits.storage_alignment_bytes // 4
    buffer, increment = dev.zeros(3 * words, "u4"), dev.kernel(INCREMENT)
    dispatch(increment, {"y": buffer[words : 2 * words]}, threads=64)
    assert buffer.read().tolist() == [0] * words + [1] * words + [0] * words
    if words > 1:
        with pytest.raises(ArgumentError, match=f"multiples of {4 * words}"):
            dispatch(increment, {"y": buffer[words // 2 :]}, threads=64)
    with pytest.raises(ArgumentError, match="past its end"):
        dispatch(increment, {"y": buffer.view("u1")[:3]}, threads=64)


def test_empty_buffers_can_be_bound(dev, dispatch):
    whole = dev.zeros(128, "u4")
    for empty in (dev.zeros(0, "u4"), whole[3:3]):
        dispatch(dev.kernel(INCREMENT), {"y": empty}, threads=64).wait()
    assert not whole.read().any()


def test_a_binding_above_the_limit(dev):
    limit = dev.limits.max_storage_binding_bytes
    rec = dev.recorder()  # its ports take no memory until it is built
    if limit + 4 <= dev.limits.max_buffer_bytes - 16:
        with pytest.raises(ArgumentError, match=f"limit for a storage binding is {limit}"):
            rec.dispatch(dev.kernel(INCREMENT), {"y": rec.scratch(limit // 4 + 1, "u4")}, threads=1)


def test_objects_of_another_device(dev, dispatch):
    with gpulane.Device(adapter=dev.adapter, engine=dev.engine) as other:
        with pytest.raises(ArgumentError, match="another device"):
            dispatch(dev.kernel(INCREMENT), {"y": other.zeros(1, "u4")}, threads=1)
        with pytest.raises(ArgumentError, match="another device"):
            dispatch(other.kernel(INCREMENT), {"y": dev.zeros(1, "u4")}, threads=1)
        with pytest.raises(ArgumentError, match="another device"):
            dispatch(dev.kernel(INCREMENT), {"y": dev.zeros(1, "u4")}, threads=other.zeros(1, "u4"))


@pytest.mark.parametrize(
    ("extent", "expected"),
    [
        ({"threads": 1}, [1, 1, 1]),
        ({"threads": (9, 4, 3)}, [3, 2, 3]),
        ({"workgroups": [5, 2]}, [5, 2, 1]),
        ({"workgroups": np.array([2, 3])}, [2, 3, 1]),
        ({"workgroups": np.array(2)}, [2, 1, 1]),
        ({"threads": (4, 0)}, [0, 0, 0]),
    ],
)
def test_extents(dev, dispatch, extent, expected):
    y = dev.zeros(3, "u4")
    dispatch(dev.kernel(GRID), {"y": y}, **extent).wait()
    assert y.read().tolist() == expected


@pytest.mark.parametrize(
    "extent",
    [{}, {"threads": 1, "workgroups": 1}]
    + [
        {"threads": bad}
        for bad in (-1, 1.0, True, "1", b"1", {1: 1}, (), (1, 1, 1, 1), (1, None), 2**64, 10**100)
    ],
    ids=str,
)
def test_wrong_extents(dev, dispatch, extent):
    with pytest.raises(ArgumentError, match=r"threads|workgroups"):
        dispatch(dev.kernel(GRID), {"y": dev.zeros(3, "u4")}, **extent)


def test_too_many_workgroups(dev, dispatch):
    limit = dev.limits.max_workgroup_count[1]
    with pytest.raises(ArgumentError, match=f"{limit + 1} workgroups along y.* limit is {limit}"):
        dispatch(dev.kernel(GRID), {"y": dev.zeros(3, "u4")}, threads=(1, 2 * limit + 1))
