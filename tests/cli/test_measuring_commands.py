"""`gpulane bench`, `profile`, `tune` and `ceiling`."""

import dataclasses
import json
import os
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gpulane
from gpulane._measure import replay
from support import run_gpulane

BINDINGS = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
"""
DOUBLE = (
    BINDINGS
    + """
override size: u32;
override per_thread = 1u;
@compute @workgroup_size(size) fn double(@builtin(global_invocation_id) id: vec3u) {
    for (var i = id.x * per_thread; i < min((id.x + 1) * per_thread, arrayLength(&y)); i++) {
        y[i] = 2 * x[i];
    }
}
"""
)
STEPS = DOUBLE + "@compute @workgroup_size(1) fn last() { y[0] += 1; }"
ARGUMENTS = "k.wgsl x=random:256 y=zeros:256 --budget 0.02"
FIXED = f"{ARGUMENTS} --constant size=64"
TUNE = f"tune {ARGUMENTS} --store store"


def test_bench_prints_quantiles_rates_and_a_histogram(command):
    out = command(f"bench {FIXED} --bytes 2048 --flops 256", DOUBLE).out
    assert all(word in out for word in ("median", "GB/s", "GFLOP/s", "gpu time from", "#" * 40))


def test_bench_as_json_with_every_option(command):
    options = "--entry double --entry last:1 --entry last:1 --only last --barriers serial --repeats 3"
    result = command(f"bench {FIXED} {options} --cache cold --rotate y --bytes 8 --json", STEPS).json
    assert [result[key] for key in ("dispatch_count", "barrier_count", "repeats")] == [2, 1, 3]
    assert result["rotated_bytes"] == 1024 * result["rotated_copies"] >= 256 << 20
    assert result["gb_per_s"] == pytest.approx(8e-9 / result["gpu"]["median_s"])
    assert result["gpu"]["median_s"] == pytest.approx(np.median(result["gpu"]["samples_s"]))


def test_without_timestamps_the_wall_time_is_never_passed_off_as_the_gpus(command, monkeypatch):
    run = replay.Replay.run
    monkeypatch.setattr(
        replay.Replay, "run", lambda *a, **k: dataclasses.replace(run(*a, **k), intervals=None)
    )
    result = command(f"bench {FIXED} --bytes 8 --json", DOUBLE).json
    assert (result["gpu"], result["gb_per_s"]) == (None, None) and result["wall"]["median_s"] > 0
    assert "no usable timestamps" in command(f"bench {FIXED}").out
    assert command(f"profile {FIXED} --json").json["dispatches"][0]["gpu_s"] is None


def test_profile_times_every_entry_point_and_writes_a_trace(command):
    result = command(f"profile {FIXED} --trace trace.json --json", STEPS).json
    assert [(one["label"], one["gpu_s"] > 0) for one in result["dispatches"]] == [
        ("double", True),
        ("last", True),
    ]
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events if event.get("cat") == "gpu"] == ["double", "last"]
    assert "uninstrumented" in command(f"profile {FIXED}").out
    assert "would replace an input" in command(f"profile {FIXED} --trace k.wgsl", status=2).err


def test_tune_saves_a_winner_that_the_library_finds(command):
    line = f"{TUNE} --constant size=32,1000000 --constant per_thread=1,4 --threads 256/per_thread"
    assert "No winner is saved" in command(f"{line} --lookup", DOUBLE, status=1).err
    result = command(f"{line} --json").json
    assert [trial["status"] for trial in result["trials"]] == ["ok", "ok", "skipped", "skipped"]
    assert command(f"{line} --lookup --json").json["best"] == result["best"]
    again = command(line).out
    assert "4 of 4 trials are from the store" in again and "k size=1000000 per_thread=4: The kernel" in again
    with gpulane.Device(allow_software=True) as dev:
        sweep = gpulane.Sweep("k", DOUBLE, shape={"x": (256,), "y": (256,)})
        assert gpulane.tuned(dev, sweep, store="store") == gpulane.Candidate(**result["best"])


def test_tune_reports_a_stale_file(command):
    command(f"{TUNE} --constant size=32", DOUBLE)
    assert "is stale" in command(f"{TUNE} --constant size=32", DOUBLE + "// edited").err


def test_tune_compares_variants_with_the_right_answer(command):
    np.save("x.npy", x := np.arange(64, dtype=np.float32))
    np.save("y.npy", 3 * x.astype(np.float64))
    body = (
        "@compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) { y[i] = 3 * x[i]; }"
    )
    Path("triple.wgsl").write_text(BINDINGS + body)
    line = "tune k.wgsl x=x.npy y=zeros:64 --variant triple.wgsl --constant size=32"
    line += " --budget 0.02 --store store --json"
    assert command(line, DOUBLE).json["best"] == {"variant": "k", "constants": {"size": 32}}
    assert command(f"{line} --expect y=y.npy").json["best"] == {"variant": "triple", "constants": {}}


@pytest.mark.skipif(sys.platform == "win32", reason="has no pseudo-terminals")
def test_tune_shows_progress_on_a_terminal_and_keeps_it_out_of_its_json(command):
    Path("k.wgsl").write_text(DOUBLE)
    ours, theirs = os.openpty()
    shown = bytearray()

    def read():
        while b"1/2" not in shown and (more := os.read(ours, 1 << 16)):
            shown.extend(more)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    words = f"{TUNE} --constant size=32,64 --json".split()
    result = run_gpulane(*words, stderr=theirs, env={"TERM": "xterm", "COLUMNS": 100, "TTY_COMPATIBLE": None})
    reader.join(10)
    os.close(theirs), os.close(ours)
    assert b"1/2" in shown and len(json.loads(result.stdout)["trials"]) == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"bench {FIXED} --only other", "'other'"),
        (f"bench {FIXED} --rotate x", "--cache cold"),
        (f"bench {FIXED} --ceiling", "--bytes or --flops"),
        (f"bench {FIXED} --budget nan", "above 0"),
        (f"{TUNE} --constant size=1,x", "NAME=NUMBER"),
        (f"{TUNE} --constant size=8 --constant tile=1,2", "no override constant 'tile'"),
        (f"{TUNE} --constant size=8 --expect x=1", "for one of: y"),
        (f"{TUNE} --constant size=8 --expect y=1,2", "256 elements, and 2 were expected"),
        (f"{TUNE} --constant size=8 --threads 256/tile", "divided by tile"),
    ],
)
def test_a_mistake_is_explained(command, line, cause):
    assert cause in command(line, DOUBLE, status=2).err


def test_ceilings_are_measured_and_a_result_is_a_share_of_them(command, monkeypatch):
    result = command("ceiling --budget 0.05 --json").json
    figures = ("copy_gb_per_s", "f32_gflop_per_s", "matmul_f16_gflop_per_s", "dispatch_s", "round_trip_s")
    assert all(result[name] > 0 for name in figures) and result["clock"] == "gpu"
    assert sys.platform == "darwin" or result["mps_f16_gflop_per_s"] is None

    measured = gpulane.Ceiling(
        **{field.name: result[field.name] for field in dataclasses.fields(gpulane.Ceiling)}
    )
    monkeypatch.setattr(gpulane, "ceiling", lambda *_, **__: measured)
    assert f"{measured.copy_gb_per_s:.1f} GB/s" in command("ceiling").out
    assert (
        f"% of this device's {measured.copy_gb_per_s:.4g}"
        in command(f"bench {FIXED} --bytes 8 --ceiling", DOUBLE).out
    )
