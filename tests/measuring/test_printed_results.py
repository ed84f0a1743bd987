"""`print` of a result gives a few short lines, and so does the prompt's `repr`."""

import dataclasses

import numpy as np
import pytest

import gpulane
from gpulane._measure.profile import assemble
from gpulane._measure.sampling import Run
from support.shaders import SCALE


def lines(result):
    text = str(result)
    assert len(text.splitlines()) <= 70 and max(map(len, text.splitlines())) <= 120, text
    assert len(repr(result)) <= 1500 and "\x1b" not in text
    return [" ".join(line.split()) for line in text.splitlines()]


def test_a_profile_of_a_large_graph():
    labels = [f"[red]layer {i} \x1b" for i in range(363)]
    run = Run(1e-5, 1.0, tuple((i * 1e-3, (i + 1) * 1e-6) for i in range(363)))
    printed = lines(assemble(labels, "GPU", parts=[run], serial=[run], total=[run]))
    assert printed[:2] == ["label dispatches GPU time share", r"[red]layer 362 \x1b 1 363 us 0.5%"]
    assert "(333 more in table()) 333 55.6 ms 84.2%" in printed


def test_a_tuning_of_many_candidates():
    trials = [gpulane.Trial(gpulane.Candidate("k", {"n": n}), "ok", time_s=1 / n) for n in range(1, 1001)]
    wrong = gpulane.Trial(gpulane.Candidate("k", {"n": 0}), "wrong", "y[0] is 1, not 2\nand more")
    printed = lines(gpulane.Tuning(trials[-1].candidate, (wrong, *trials), "gpu", 0, None))
    assert (printed[1], printed[-1]) == ("n=1000 1 ms 1.00x - best", "(971 more in table())")
    assert lines(wrong) == ["k n=0: wrong (y[0] is 1, not 2)"] and lines(trials[9]) == ["k n=10: 100 ms"]


def test_a_ceiling():
    assert (
        "copy bandwidth 10.0 GB/s"
        in lines(gpulane.Ceiling(10, 20, None, 30, None, 256, 1e-6, 1e-5, "gpu"))[1]
    )


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
def test_what_a_device_and_a_kernel_report(dev):
    kernel = dev.kernel(SCALE)
    arguments = {"x": dev.zeros(4, np.float32), "y": dev.zeros(4, np.float32), "p": {"factor": 1}}
    timing = gpulane.benchmark(kernel, arguments, threads=4, budget_s=0.01)
    for result in (
        dev.adapter,
        dev.limits,
        dev.memory_stats(),
        dev.cache_stats(),
        kernel.resources(),
        timing.wall,
    ):
        assert len(lines(result)) >= len(dataclasses.fields(result)) - 1
    assert len(lines(timing)) == 1 and f"name {dev.adapter.name}" in lines(dev.adapter)
    assert lines(gpulane.Counters(2, 3, 1e-6, 2e-3, 1.5, None, 0))[2:6] == [
        "encode 1 us",
        "submit 2 ms",
        "wait 1.50 s",
        "gpu -",
    ]
    assert lines(kernel.bindings[2]) == [
        "@group(0) @binding(2) var<uniform> p: Params",
        "factor: f32, at byte 0",
    ]
