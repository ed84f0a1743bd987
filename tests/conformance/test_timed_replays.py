"""Benchmarks and profiles on each engine. Only counts are asserted, and orderings with a wide margin."""

import json
import pickle

import numpy as np
import pytest

import gpulane
from gpulane._measure import replay

SOURCE = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
@group(0) @binding(2) var<uniform> n: u32;
@group(0) @binding(3) var<storage, read_write> alarm: array<u32>;

@compute @workgroup_size(64) fn add(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&y) { return; }
    var sum = x[id.x];
    for (var i = 0u; i < n; i++) { sum = sum * sum + i; }
    y[id.x] += sum;
}

// Asks for more workgroups than any device has, for good, once it sees anything but n.
@compute @workgroup_size(1) fn expect() {
    for (var i = 0u; i < arrayLength(&x); i++) { alarm[0] |= select(0xffffffffu, 0u, x[i] == n); }
}
"""
QUICK = {"budget_s": 0.02}
ONES = np.ones(64, np.uint32)


@pytest.fixture(scope="module")
def add(dev):
    return dev.kernel(SOURCE, entry="add")


@pytest.fixture(scope="module")
def chains(dev, add):
    """Two independent chains of three steps, with a marker between the chains."""
    rec, x = dev.recorder(), dev.upload(ONES)
    for label in "ab":
        y = rec.output(label, 64, np.uint32)
        for _ in range(3):
            rec.dispatch(add, {"x": x, "y": y, "n": 0}, threads=64, label=label)
        rec.barrier()
    return rec.build()


@pytest.fixture(scope="module")
def uneven(dev, add):
    """Of independent dispatches, one is hundreds of times the work of the others."""
    rec = dev.recorder()
    x, n = rec.input("x", 2048, np.uint32), rec.scalar("n", np.uint32)
    for label, rounds, threads in (("light", 0, 1), ("heavy", n, 2048), ("empty", 0, 0), ("light", 0, 1)):
        y = rec.scratch(2048, np.uint32)
        rec.dispatch(add, {"x": x, "y": y, "n": rounds}, threads=threads, label=label)
        rec.barrier()
    return rec.build(), {"x": np.ones(2048, np.uint32), "n": 10_000}


@pytest.fixture
def timestamps(dev):
    if "timestamp-query" not in dev.features:
        pytest.skip("the adapter has no timestamps")


def expect(rec, add, buffer, value):
    """A replay writes only to its own memory, so a wrong value is shown by a dispatch that is refused."""
    dev, alarm = rec.device, rec.scratch(1, np.uint32, zero=False)
    rec.dispatch(dev.kernel(SOURCE, entry="expect"), {"x": buffer, "n": value, "alarm": alarm}, threads=1)
    rec.dispatch(add, {"x": buffer, "y": rec.scratch(1, np.uint32), "n": 0}, workgroups=alarm, label="alarm")


def repeat(graph, repeats, inputs=None, *, only=None, rotate_bytes=0):
    with replay.Replay(graph, inputs, replay.choose(graph, only), (rotate_bytes, []), 60) as timer:
        return timer.run(repeats, barriers="hazard"), timer.core.rotated_copies


@pytest.mark.parametrize("cache", [{}, {"cache": "cold", "rotate_bytes": 1 << 16}], ids=["warm", "cold"])
def test_a_kernel_is_timed_and_its_buffers_stay_as_they_were(dev, add, cache):
    table = dev.upload(start := np.arange(256, dtype=np.uint32))
    arguments = {"x": dev.upload(ONES), "y": table[64:128], "n": 1}
    dev.counters(reset=True)
    result = gpulane.benchmark(add, arguments, threads=64, traffic_bytes=768, flops=128, **cache, **QUICK)
    np.testing.assert_array_equal(table.read(), start)
    if "timestamp-query" in dev.features:
        assert 0 < result.gpu.min_s <= result.gpu.median_s <= result.wall.median_s
        assert len(result.gpu.samples_s) == len(result.wall.samples_s)
        assert result.gb_per_s == pytest.approx(768e-9 / result.gpu.median_s) == 6 * result.gflop_per_s
    else:
        assert result.gpu is result.gb_per_s is None and result.wall.min_s > 0
    assert (result.rotated_bytes, result.rotated_copies) == ((1 << 16, 128) if cache else (0, 0))
    assert result.stop_reason in ("settled", "budget")
    assert dev.counters().submissions == 0
    assert pickle.loads(pickle.dumps(result)) == result and json.dumps(result.to_dict())


def test_repeats_of_a_kernel_share_one_timer(dev, add, timestamps):
    rec = dev.recorder()
    rec.dispatch(add, {"x": dev.upload(ONES), "y": dev.upload(ONES), "n": 0}, threads=64)
    assert len(repeat(rec.build(), 20)[0].intervals) == 1


@pytest.mark.parametrize(("barriers", "count"), [(None, 2), ("hazard", 2), ("serial", 5)])
def test_each_mode_has_its_barrier_count(chains, barriers, count):
    result = gpulane.benchmark(chains, barriers=barriers, **QUICK)
    assert (result.barriers, result.barrier_count, result.dispatch_count) == (barriers or "hazard", count, 6)


@pytest.mark.parametrize(("barriers", "count"), [("markers", 2), ("none", 0)])
def test_modes_that_leave_barriers_out_run_or_say_why_not(dev, uneven, barriers, count):
    graph, inputs = uneven
    if dev.engine == "dawn":
        with pytest.raises(gpulane.UnsupportedError, match=f"dawn engine cannot honour.*{barriers}"):
            gpulane.benchmark(graph, inputs, barriers=barriers)
    else:
        assert gpulane.benchmark(graph, inputs | {"n": 0}, barriers=barriers, **QUICK).barrier_count == count


@pytest.mark.parametrize(
    ("only", "dispatches", "barriers"),
    [(4, 1, 0), ("b", 3, 2), ([0, "b", 3], 4, 2), (range(2, 4), 2, 0), (-1, 1, 0)],
)
def test_only_takes_indices_and_labels(chains, only, dispatches, barriers):
    result = gpulane.benchmark(chains, only=only, budget_s=0.005)
    assert (result.dispatch_count, result.barrier_count) == (dispatches, barriers)


def test_only_times_what_it_names(uneven):
    light, heavy = (gpulane.benchmark(*uneven, only=only, repeats=1, budget_s=0.1) for only in ("light", 1))
    assert (light.gpu or light.wall).min_s < (heavy.gpu or heavy.wall).min_s


@pytest.mark.parametrize("kind", ["scratch", "output", "input"])
def test_each_repeat_starts_as_a_request_does(dev, add, kind):
    rec = dev.recorder()
    y = rec.scratch(64, np.uint32) if kind == "scratch" else getattr(rec, kind)("y", 64, np.uint32)
    rec.dispatch(add, {"x": dev.upload(ONES), "y": y, "n": 0}, threads=64)
    expect(rec, add, y, 2 if kind == "input" else 1)
    run, _ = repeat(rec.build(), 4, {"y": ONES} if kind == "input" else None)
    assert len(run.intervals) == 4 if "timestamp-query" in dev.features else run.intervals is None


def test_device_buffers_carry_over_within_a_sample_but_not_between_samples(dev, add):
    rec, y = dev.recorder(), dev.upload(ONES)
    rec.dispatch(add, {"x": dev.upload(ONES), "y": y, "n": 0}, threads=64)
    expect(rec, add, y, 2)
    with replay.Replay(graph := rec.build(), None, [0, 1, 2], (0, []), 60) as timer:
        for _ in range(3):
            timer.run(1, barriers="serial")
    with pytest.raises(gpulane.ArgumentError, match="'alarm' did not run"):
        repeat(graph, 2)


def test_dispatches_replayed_alone_find_what_the_others_left(dev, add):
    rec, x = dev.recorder(), dev.upload(ONES)
    y = rec.scratch(64, np.uint32)
    for _ in range(3):
        rec.dispatch(add, {"x": x, "y": y, "n": 0}, threads=64)
    expect(rec, add, y, 3)
    rec.dispatch(add, {"x": x, "y": y, "n": 0}, threads=64)
    graph = rec.build()
    for only in ([3, 4], [2, 3, 4]):
        repeat(graph, 3, only=only)
    with pytest.raises(gpulane.ArgumentError, match="'alarm' did not run"):
        repeat(graph, 3, only=[0, 3, 4])


@pytest.mark.parametrize("copies", [2, 3, 13])
def test_every_rotated_copy_holds_the_data(dev, add, copies):
    rec, table = dev.recorder(), dev.upload(np.repeat(np.uint32([5, 7, 9]), 64))
    expect(rec, add, table[64:128], 7)
    assert repeat(rec.build(), copies, rotate_bytes=copies * 256)[1] == copies


def test_rotation_takes_the_names_of_bindings_and_inputs(dev, add):
    rec = dev.recorder()
    rec.dispatch(
        add, {"x": rec.input("tokens", 64, np.uint32), "y": dev.zeros(192, np.uint32), "n": 0}, threads=1
    )
    graph, options = rec.build(), {"cache": "cold", "rotate_bytes": 3072, "budget_s": 0.005}
    for rotate, copies in ((None, 3), ("x", 12), (["tokens"], 12), ("y", 4), (["x", "y"], 3)):
        assert gpulane.benchmark(graph, {"tokens": ONES}, rotate=rotate, **options).rotated_copies == copies
    with pytest.raises(gpulane.ArgumentError, match=r"'w'.*'tokens', 'x', 'y'"):
        gpulane.benchmark(graph, {"tokens": ONES}, rotate="w", **options)


def test_a_profile_finds_the_slow_dispatch(uneven, timestamps):
    graph, inputs = uneven
    # The least disturbed of three: on a busy machine, any one dispatch may be held up.
    profiles = [graph.profile(inputs, **QUICK) for _ in range(3)]
    profile = min(profiles, key=lambda one: one.sum_s - one.dispatches[1].gpu_s)
    assert [(one.index, one.label) for one in profile.dispatches] == list(enumerate(graph.labels))
    assert [(one.label, one.count) for one in profile.labels] == [("heavy", 1), ("light", 2), ("empty", 1)]
    assert profile.dispatches[2].gpu_s == 0 < profile.dispatches[3].gpu_s
    assert profile.total_s > 0 < profile.serial_s


def test_a_profile_counts_a_guard_with_its_dispatch_and_changes_nothing(dev, add):
    rec, y = dev.recorder(), dev.upload(ONES)
    for label in "ab":
        rec.dispatch(add, {"x": dev.upload(ONES), "y": y, "n": 0}, threads=dev.upload(ONES[:1]), label=label)
    profile = rec.build().profile(**QUICK)
    timed = "timestamp-query" in dev.features
    assert [(one.label, bool(one.gpu_s)) for one in profile.dispatches] == [("a", timed), ("b", timed)]
    np.testing.assert_array_equal(y.read(), ONES)


def test_a_benchmark_gives_its_memory_back(dev, chains):
    before = dev.memory_stats().graph_bytes
    gpulane.benchmark(chains, cache="cold", rotate_bytes=1 << 20, **QUICK)
    assert dev.memory_stats().graph_bytes <= before


def test_autotune_checks_and_times_on_copies(dev, tmp_path):
    y = dev.upload(ONES)
    variants = [("right", SOURCE), ("wrong", SOURCE.replace("+= sum", "-= sum"))]
    sweep = gpulane.Sweep("add", [gpulane.Variant(name, source, entry="add") for name, source in variants])
    result = gpulane.autotune(
        dev, sweep, {"x": dev.upload(ONES), "y": y, "n": 0}, threads=64, store=tmp_path, **QUICK
    )
    assert [(trial.status, bool(trial.time_s)) for trial in result.trials] == [("ok", True), ("wrong", False)]
    assert gpulane.tuned(dev, sweep, store=tmp_path) == result.best == gpulane.Candidate("right")
    np.testing.assert_array_equal(y.read(), ONES)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": 6}, "from -6 to 5"),
        ({"only": "c"}, r"\['a', 'b'\]"),
        ({"only": []}, "empty"),
        ({"only": 1.0}, "whole number"),
        ({"barriers": "all"}, "'serial'"),
        ({"cache": "hot"}, "'cold'"),
        ({"rotate": "x"}, "cold"),
        ({"cache": "cold", "rotate": "y"}, "not a device buffer"),
        ({"cache": "cold", "rotate_bytes": 1 << 60}, "rotate_bytes"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 10**9}, "repeats"),
        ({"budget_s": float("inf")}, "budget_s"),
        ({"precision": 0}, "precision"),
        ({"flops": "many"}, "flops"),
        ({"timeout_s": -1}, "timeout_s"),
        ({"threads": 1}, "for a kernel"),
        ({"inputs": {"x": ONES}}, "no input 'x'"),
    ],
)
def test_bad_options_are_refused(chains, options, cause):
    with pytest.raises(gpulane.ArgumentError, match=cause):
        gpulane.benchmark(chains, **options)


def test_only_something_with_a_dispatch_can_be_timed(dev):
    for target, cause in ((SOURCE, "Graph or a Kernel"), (dev.recorder().build(), "no dispatch")):
        with pytest.raises(gpulane.ArgumentError, match=cause):
            gpulane.benchmark(target)
