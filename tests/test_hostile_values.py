"""Whatever object is given for an array or a value, the only exception is an ArgumentError."""

import asyncio
import collections.abc
import contextlib
import datetime
import decimal
import fractions
import numbers

import numpy as np
import pytest

from gpulane import ArgumentError, Device, NoDeviceError, WaitTimeoutError
from gpulane._compute import arrays, values
from gpulane._measure import options
from support.shaders import INCREMENT


class Unrelated(Exception):
    pass


def fail(*_, **__):
    raise Unrelated("from the caller's own code")


def broken(*names, base=object, value=(), as_property=False):
    """An object whose attributes of these names raise."""
    members = dict.fromkeys(names, property(fail) if as_property else fail)
    kind = type("Broken", (base,), members)
    kind.__abstractmethods__ = frozenset()
    return kind(*value)


def nested(depth):
    dtype = np.dtype("f4")
    for _ in range(depth):
        dtype = np.dtype([("a", dtype)])
    return dtype


def objects():
    released = memoryview(b"1234")
    released.release()
    yield from (
        None,
        ...,
        1j,
        "",
        "\ud800",
        b"\xff",
        {64},
        [[1], [1, 2]],
        range(10**30),
        iter([1]),
        object,
        fail,
    )
    yield from (10**5000, -(10**400), float("nan"), decimal.Decimal("NaN"), fractions.Fraction(10**400, 3))
    yield from (datetime.timedelta(1), np.timedelta64(1, "s"), np.timedelta64("NaT"), np.datetime64("2020"))
    yield from (
        np.array(1, "m8[s]"),
        np.zeros(2, "M8[s]"),
        np.array(None),
        np.array(["a"]),
        np.zeros(2, "V0"),
    )
    yield from (np.ma.masked, np.ma.masked_all(2, [("a", "f4")]), np.longdouble(1), released, nested(2000))
    yield from (np.zeros(1, [("\ud800", "f4")]), np.zeros(1, [("a", "O")]), ("f4", (1,) * 32), {"names": 3})
    yield np.broadcast_to(np.zeros(1, ">f4"), (2, 2))
    for names in (
        ["__array__"],
        ["__dlpack__", "__dlpack_device__"],
        ["__repr__"],
        ["__eq__"],
        ["__getattr__"],
    ):
        yield broken(*names)
    for name in ("__array_interface__", "__class__", "dtype", "__dlpack__"):
        yield broken(name, as_property=True)
    yield broken("__int__", "__ge__", "__float__", base=numbers.Integral)
    yield broken("__len__", "__iter__", "keys", base=collections.abc.Mapping)
    yield broken("__len__", base=collections.abc.Sequence)
    yield broken("__iter__", base=list, value=[[1]])
    yield broken("_asdict", base=tuple)
    yield broken("__int__", "bit_length", "__ge__", base=int)
    yield broken("__float__", "__ge__", base=float)
    yield broken("__len__", "__hash__", "__eq__", "__getitem__", "encode", base=str, value=["a"])
    yield broken("shape", "dtype", base=np.ndarray, value=[2], as_property=True)


F4 = np.dtype("f4")
CALLS = {
    "describe": values.describe,
    "plain": lambda given: values.plain(given, "x", False),
    "plain struct": lambda given: values.plain(given, "x", True),
    "as_dict": lambda given: values.as_dict(given, "x"),
    "wrong_names": lambda given: values.wrong_names("input", [given], ["x"]),
    "seconds": values.seconds,
    "positive": lambda given: options.positive("x", given),
    "whole": lambda given: values.whole("x", given, 0, 9),
    "flag": lambda given: values.flag("x", given),
    "choice": lambda given: values.choice("x", given, {"a": 1}),
    "text": lambda given: values.text("x", given),
    "upload": lambda given: arrays.item_type(arrays.contiguous(arrays.as_array(given, "x")).dtype),
    "as_input": lambda given: arrays.as_input(given, "x", (2,), F4),
    "check_output": lambda given: arrays.check_output(given, "x", (2,), F4),
    "as_shape": arrays.as_shape,
    "a length": lambda given: arrays.layout([given], "f4"),
    "as_dtype": arrays.as_dtype,
    "layout": lambda given: arrays.layout(2, given),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_nothing_else_escapes(call):
    refused = 0
    for given in objects():
        refused += 1
        with contextlib.suppress(ArgumentError):
            call(given)
            refused -= 1
    assert refused or call is values.describe


def device_calls(dev):
    """For each argument of the calls that schedule work and keep state, a function that passes it."""
    kernel, buffer, rec = dev.kernel(INCREMENT), dev.zeros(4, np.uint32), dev.recorder()
    state, length = rec.parameter("p", 4, np.uint32), rec.scalar("n", np.uint32)
    rec.copy(rec.input("x", 4, np.uint32), state)
    rec.output("y", 4, np.uint32, length=length)
    graph, inputs, new = rec.build(), {"p": buffer, "x": buffer, "n": 2}, dev.recorder

    def repeat(rec, count, **keywords):
        with rec.repeat(count, **keywords):
            pass

    def run_with_timeout(given):
        with contextlib.suppress(WaitTimeoutError):  # one of the objects is a zero
            asyncio.run(dev.run_async(kernel, {"y": buffer}, threads=1, timeout_s=given))

    return [
        lambda given: new().parameter(given, 4, np.uint32),
        lambda given: new().output("y", 4, np.uint32, length=given),
        lambda given: new().scalar("n", np.uint32, max=given),
        lambda given: new().copy(given, buffer),
        lambda given: new().copy(buffer, given),
        lambda given: new().fill(given, 0),
        lambda given: new().fill(buffer, given),
        lambda given: repeat(new(), given),
        lambda given: repeat(new(), 1, while_=given),
        lambda given: repeat(new(), 1, max=given),
        lambda given: new().build(priority=given),
        lambda given: new().build(pool=given),
        *(lambda given, name=name: graph.run(inputs | {name: given}) for name in inputs),
        lambda given: graph.run(inputs, out={"y": given}),
        lambda given: graph.submit(inputs, out=given),
        lambda given: dev.run(kernel, {"y": buffer}, threads=given),
        lambda given: dev.run(kernel, {"y": buffer}, workgroups=(1, given)),
        lambda given: dev.run(kernel, {"y": given}, threads=1),
        run_with_timeout,
        lambda given: asyncio.run(buffer.read_async(out=given)),
        lambda given: asyncio.run(buffer.write_async(given)),
        buffer.write,
        buffer.fill,
        buffer.reshape,
        lambda given: buffer[given],
        lambda given: buffer[given:],
        lambda given: dev.kernel(INCREMENT, constants={"c": given}),
    ]


def test_nothing_else_escapes_from_a_device(dev):
    for call in device_calls(dev):
        test_nothing_else_escapes(call)


@pytest.mark.parametrize("name", ["gpu", "adapter", "engine", "require", "spin_s", "cache_dir"])
def test_nothing_else_escapes_from_opening_a_device(name, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def open_with(given):
        with contextlib.suppress(NoDeviceError):
            Device(allow_software=True, **{name: given}).close()

    test_nothing_else_escapes(open_with)


def test_a_duration_is_not_taken_for_its_count():
    for name in ("plain", "seconds", "whole", "as_shape"):
        with pytest.raises(ArgumentError, match="timedelta64"):
            CALLS[name](np.timedelta64(5, "ms"))


def test_the_callers_own_exception_is_kept_as_the_cause():
    with pytest.raises(ArgumentError, match=r"Unrelated: .from the caller's own code") as caught:
        arrays.as_array(broken("__array__"), "x")
    assert isinstance(caught.value.__cause__, Unrelated)
