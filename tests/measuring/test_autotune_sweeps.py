"""What autotune chooses, rejects, saves and resumes. Times are made up here, so that no choice is luck."""

import json
import pickle
import types

import numpy as np
import pytest

import gpulane
from gpulane import Candidate, Sweep, Variant
from gpulane._tuning import judge

pytestmark = pytest.mark.filterwarnings("error")

SOURCE = """
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
override size = 16u;
override gain = 2.0;
@compute @workgroup_size(size) fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&y) { y[id.x] += gain * x[id.x]; }
}
"""
X = np.arange(1, 129, dtype=np.float32)


@pytest.fixture(scope="module")
def gpu(tmp_path_factory):
    with gpulane.Device(allow_software=True, cache_dir=tmp_path_factory.mktemp("cache")) as dev:
        yield dev


@pytest.fixture
def clock(monkeypatch):
    """Larger workgroups are faster. `timed` lists the sizes timed; `faults` and `once` hit one timing."""
    state = types.SimpleNamespace(timed=[], faults={}, once={})

    def benchmark(graph, inputs, **_):
        size = graph._kernels[0].workgroup_size[0]
        if size in state.faults:
            raise state.faults.pop(size)
        state.timed.append(size)
        return types.SimpleNamespace(
            gpu=types.SimpleNamespace(median_s=state.once.pop(size, 1 / size)), noise=0.0
        )

    monkeypatch.setattr(judge, "benchmark", benchmark)
    return state


@pytest.fixture
def tune(gpu, clock, tmp_path):
    def run(sweep, **options):
        arguments = {"x": gpu.upload(X), "y": gpu.zeros(X.shape, np.float32)}
        defaults = {"arguments": arguments, "threads": X.size, "store": tmp_path}
        return gpulane.autotune(gpu, sweep, **(defaults | options))

    return run


def sweep_of(**constants):
    return Sweep("axpy", SOURCE, constants=constants, shape=X.shape)


def test_the_fastest_right_candidate_wins_and_is_found_again(gpu, tune, clock, tmp_path):
    grids = [{"size": [8, 32, 1 << 20]}, {"size": 64, "gain": 3}]
    variants = [Variant("plain", SOURCE, constants=grids), Variant("typo", SOURCE.replace("y[id", "z[id"))]
    result = tune(sweep := Sweep("axpy", variants))
    assert [trial.status for trial in result.trials] == ["ok", "ok", "skipped", "wrong", "skipped"]
    assert "limit" in result.trials[2].reason and "'z'" in result.trials[4].reason
    assert result.trials[3].reason.startswith("y[0] is 3.0, not 2.0; 128 of 128")
    assert result.trials[1].resources["max_threads"] >= 32
    assert result.best == Candidate("plain", {"size": 32}) == gpulane.tuned(gpu, sweep, store=tmp_path)
    assert clock.timed == [8, 32]
    assert sweep.kernel(gpu, result.best).workgroup_size == (32, 1, 1)
    assert pickle.loads(pickle.dumps(result)) == result
    assert json.loads(result.path.read_text())["version"] == 1


def test_the_shader_as_written_is_the_reference_even_if_the_first_candidate_is_wrong(tune):
    assert tune(sweep_of(gain=[0, 2, 3])).best.constants == {"gain": 2}


def asserts(outputs):
    np.testing.assert_allclose(outputs["y"], 3 * X)


@pytest.mark.parametrize("expected", [{"y": 3 * X}, lambda outputs: outputs["y"] == 3 * X, asserts])
def test_the_callers_answer_decides(tune, expected):
    result = tune(sweep_of(gain=[2, 3]), expected=expected)
    assert [trial.status for trial in result.trials] == ["wrong", "ok"]


def test_a_size_may_depend_on_the_candidate(tune):
    result = tune(sweep_of(size=[32, 48]), threads=None, workgroups=lambda c: X.size // c.constants["size"])
    assert [trial.status for trial in result.trials] == ["ok", "wrong"]


def test_whole_graphs_are_tuned_on_their_outputs(gpu, tune):
    def build(candidate):
        if candidate.constants["size"] == 128:
            raise gpulane.UnsupportedError("not on this device")
        rec, kernel = gpu.recorder(), sweep.kernel(gpu, candidate)
        ports = {"x": rec.input("x", X.shape, np.float32), "y": rec.output("y", X.shape, np.float32)}
        for _ in range(1 if candidate.constants["size"] == 64 else 2):
            rec.dispatch(kernel, ports, threads=X.size)
        return rec.build()

    sweep = sweep_of(size=[128, 8, 32, 64])
    result = tune(sweep, arguments={"x": X}, threads=None, build=build)
    assert [trial.status for trial in result.trials] == ["skipped", "ok", "ok", "wrong"]
    assert result.best.constants == {"size": 32}


def test_an_interrupted_sweep_resumes_and_has_no_winner_until_then(gpu, tune, clock, tmp_path):
    sweep, clock.faults[32] = sweep_of(size=[8, 16, 32, 64]), KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        tune(sweep)
    assert gpulane.tuned(gpu, sweep, store=tmp_path) is None
    result = tune(sweep)
    assert (clock.timed, result.resumed, result.best.constants) == ([8, 16, 32, 64], 2, {"size": 64})


def test_only_what_is_new_is_measured_unless_forced(tune, clock):
    tune(sweep_of(size=[8, 32]))
    assert tune(sweep_of(size=[8, 32, 64])).best.constants == {"size": 64}
    assert tune(sweep_of(size=[8, 32])).best.constants == {"size": 32}
    assert clock.timed == [8, 32, 64]
    assert tune(sweep_of(size=[8, 32]), force=True).resumed == 0
    assert tune(sweep_of(size=[8, 32]), cache="cold").resumed == 0


def test_a_close_race_is_run_again(tune, clock):
    clock.once[64] = 1.02 / 32
    assert tune(sweep_of(size=[8, 32, 64])).best.constants == {"size": 64}
    assert clock.timed == [8, 32, 64, 32, 64]


def test_an_earlier_winner_stands_while_a_new_sweep_is_unfinished(gpu, tune, clock, tmp_path):
    first = tune(sweep := sweep_of(size=[8, 32]))
    clock.faults[32] = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        tune(sweep, force=True)
    assert gpulane.tuned(gpu, sweep, store=tmp_path) == first.best


def test_a_candidate_that_lost_the_device_is_not_tried_again(tune, clock):
    sweep, clock.faults[8] = sweep_of(size=[8, 32]), gpulane.DeviceLostError("hung")
    with pytest.raises(gpulane.DeviceLostError):
        tune(sweep)
    assert "hung" in tune(sweep).trials[0].reason
    assert clock.timed == [32]


def test_a_saved_winner_must_pass_a_changed_check(tune):
    assert tune(sweep_of(gain=[2, 3]), expected={"y": 2 * X}).best.constants == {"gain": 2}
    assert tune(sweep_of(gain=[2, 3]), expected={"y": 3 * X}).best.constants == {"gain": 3}


def test_a_call_that_failed_can_be_fixed(gpu, tune, tmp_path):
    with pytest.raises(gpulane.ArgumentError, match=r"(?s)None of the 2 candidates.*'x'.*is missing"):
        tune(sweep := sweep_of(size=[8, 32]), arguments={})
    assert gpulane.tuned(gpu, sweep, store=tmp_path) is None
    assert tune(sweep).best.constants == {"size": 32}


def test_a_damaged_file_is_reported_and_replaced(gpu, tune, tmp_path):
    tune(sweep := sweep_of(size=[8, 32])).path.write_text("{")
    with pytest.warns(gpulane.TuningWarning, match="damaged"):
        assert tune(sweep).resumed == 0
    assert gpulane.tuned(gpu, sweep, store=tmp_path).constants == {"size": 32}


def test_a_store_that_cannot_be_written_loses_no_result(tune, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(gpulane.TuningWarning, match="not saved") as caught:
        result = tune(sweep_of(size=[8, 32]), store=tmp_path / "file")
    assert (result.best.constants, result.path, len(caught)) == ({"size": 32}, None, 1)


def test_the_default_store_is_in_the_devices_cache_and_survives_clearing_it(gpu, tune):
    result = tune(sweep := sweep_of(size=[8, 32]), store=None)
    assert result.path.parent == gpu.cache_dir / "tuning"
    assert gpulane._core.DiskCache(str(gpu.cache_dir), 1 << 20).clear() > 0
    assert gpulane.tuned(gpu, sweep) == result.best


def test_a_check_that_cannot_fail_is_reported(gpu, tune):
    with pytest.warns(gpulane.TuningWarning, match="does nothing would pass"):
        tune(sweep_of(size=8), arguments={"x": gpu.upload(0 * X), "y": gpu.upload(X)})


def test_nothing_is_printed(tune, capfd):
    tune(sweep_of(size=8), progress=True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"threads": None}, "Give one of"),
        ({"build": print}, "Give one of"),
        ({"threads": None, "build": lambda _: None}, "expected a Graph"),
        ({"expected": {"z": X}}, "no output 'z'"),
        ({"expected": X}, "give a mapping"),
        ({"expected": {"y": "text"}}, "expected numbers"),
        ({"tolerance": -1}, "tolerance"),
        ({"cache": "hot"}, "cache"),
        ({"store": 1}, "store"),
    ],
)
def test_bad_options_are_refused(tune, options, cause):
    with pytest.raises(gpulane.ArgumentError, match=cause):
        tune(sweep_of(size=8), **options)
