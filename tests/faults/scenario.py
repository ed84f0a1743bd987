"""Tests that each run in a process of their own, on the faulty driver. A process chooses its driver once.

    @scenario
    def test_something(rig): ...

It passes if the function returns, and the process then exits promptly, with status 0, having printed nothing.
"""

import functools
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import gpulane
from support import faulty_driver, run_python
from support.threads import PATIENCE_S, in_thread, until  # noqa: F401 (scenarios take them from here)

ADD = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> k: u32;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x < arrayLength(&y) { y[id.x] = x[id.x] + k; }
}
"""
X = np.arange(1000, dtype=np.uint32)
MIB = 1 << 20

_CHILD = """
import faulthandler, importlib, sys
sys.path[:0] = sys.argv[1:3]
import scenario
faulthandler.enable()
faulthandler.dump_traceback_later(2 * scenario.PATIENCE_S, exit=True)
rig = scenario.Rig(sys.argv[5])
getattr(importlib.import_module(sys.argv[3]), sys.argv[4]).body(rig)
"""


class Rig:
    """A device, the driver's controls, and a small workload."""

    def __init__(self, engine):
        self.engine = engine
        self.driver = faulty_driver.FaultyDriver()
        self.dev = self.open()
        assert self.driver.counts()["vkCreateDevice"] == 1

    def open(self):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*software")
            return gpulane.Device(adapter=0, engine=self.engine)

    def graph(self, dev=None, **options):
        """y = x + k + 1, by way of scratch."""
        dev = dev or self.dev
        rec, add = dev.recorder(), dev.kernel(ADD)
        x, t = rec.input("x", X.shape, X.dtype), rec.scratch(X.shape, X.dtype)
        rec.dispatch(add, {"x": x, "y": t, "k": rec.scalar("k", np.uint32)}, threads=X.size)
        rec.dispatch(add, {"x": t, "y": rec.output("y", X.shape, X.dtype), "k": 1}, threads=X.size)
        return rec.build(**options)

    def work(self, dev=None):
        """Use every path to the GPU once, and check the answers."""
        dev = dev or self.dev
        x, y = dev.upload(X), dev.zeros(X.shape, X.dtype)
        assert not y.read().any()
        dev.run(dev.kernel(ADD), {"x": x, "y": y, "k": 5}, threads=X.size)
        x.write(2 * X)
        assert np.array_equal(y.read(), X + 5)
        assert np.array_equal(x.read(), 2 * X)
        check(self.graph(dev).run(request(7)), 7)


def request(k):
    return {"x": X, "k": k}


def check(outputs, k):
    assert np.array_equal(outputs["y"], X + k + 1)


def raised(kind, call):
    with pytest.raises(kind) as caught:
        call()
    return caught.value


@functools.cache
def driver_variables(scratch):
    (scratch / "faulty").mkdir()
    return faulty_driver.build(scratch / "faulty")


def scenario(body=None, *, discrete=False, engines=None):
    if body is None:
        return functools.partial(scenario, discrete=discrete, engines=engines)

    @pytest.mark.skipif(sys.platform != "linux", reason="the faulty driver wraps lavapipe")
    def test(engine, tmp_path_factory):
        env = {
            **driver_variables(tmp_path_factory.getbasetemp()),
            "FAULTY_DRIVER_DISCRETE": 1 if discrete else None,
        }
        here = Path(__file__).parent
        arguments = here, here.parent, body.__module__, body.__name__, engine
        result = run_python(_CHILD, *arguments, env=env, timeout=3 * PATIENCE_S)
        assert result.stdout + result.stderr == ""

    test.body, test.__doc__ = body, body.__doc__
    return pytest.mark.parametrize("engine", engines, indirect=True)(test) if engines else test
