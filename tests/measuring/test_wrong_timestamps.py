"""A driver that offers timestamps, but gives impossible ones, is timed as one that has none."""

import json

import pytest

import support
from support import drivers

MEASURE = """
    import json, sys, gpulane, numpy as np
    SOURCE = '''
        override rounds = 1u;
        @group(0) @binding(0) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            var x = id.x;
            for (var i = 0u; i < rounds; i++) { x = x * x + i; }
            y[id.x] = x;
        }'''
    with gpulane.Device(engine=sys.argv[1], allow_software=True) as dev:
        arguments, rec = {"y": dev.zeros(4096, np.uint32)}, dev.recorder()
        rec.dispatch(dev.kernel(SOURCE), arguments, threads=4096)
        graph = rec.build()
        with dev.tag("step"):
            graph.run()
        result, profile = gpulane.benchmark(graph, budget_s=0.02), graph.profile(budget_s=0.02)
        variants = [
            gpulane.Variant(name, SOURCE.replace("= 1u", f"= {rounds}u"))
            for name, rounds in (("slow", 30000), ("quick", 1))
        ]
        tuning = gpulane.autotune(
            dev, gpulane.Sweep("rounds", variants), arguments, threads=4096, expected=lambda _: True,
            budget_s=0.05, store=sys.argv[2],
        )
        print(json.dumps({
            "offered": "timestamp-query" in dev.features,
            "benchmark": [result.gpu, result.wall.median_s > 0, "host's clock" in str(result)],
            "profile": [profile.total_s, profile.dispatches[0].gpu_s],
            "tuning": [tuning.clock, tuning.best == gpulane.Candidate("quick")],
            "accounts": [dev.gpu_time_s(), dev.gpu_time_s("step"), dev.counters().gpu_s],
        }, default=str))
"""


@pytest.fixture(scope="module")
def weak(tmp_path_factory):
    return drivers.driver_environment("weak", tmp_path_factory.mktemp("weak"))


@pytest.mark.parametrize("clock", ["zero", "wild"])
def test_measurements_use_the_hosts_clock_and_say_so(weak, engine, clock, tmp_path):
    result = support.run_python(MEASURE, engine, tmp_path, env=weak | {"WEAK_DRIVER_CLOCK": clock})
    assert json.loads(result.stdout) == {
        "offered": True,
        "benchmark": [None, True, True],
        "profile": [None, None],
        "tuning": ["wall", True],
        "accounts": [None, None, None],
    }
