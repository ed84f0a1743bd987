"""`gpulane selftest` passes on a driver that is right, and reports each way in which a check can fail."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import gguf
import numpy as np
import psutil
import pytest

from gpulane._selftest import answers, process, quantized, registry, runner
from gpulane.kernels._formats import FORMATS
from support import ENGINES, run_gpulane

# Each is added as a later feature's check would be.
PLANTED = """
import ctypes, os, pathlib, time
import numpy as np
from gpulane._selftest.answers import expect_equal
from gpulane._selftest.registry import device_check, machine_check

@device_check("crashes")
def crashes(dev):
    os.write(1, b"the driver's last words \\x1b[2J\\xff\\n")
    ctypes.string_at(0)

@device_check("closes")
def closes(dev):
    dev.close()
    dev.zeros(1, "u4")

@device_check("wrong")
def wrong(dev):
    expect_equal("The sum", dev.upload(np.array([1, 2, 4])).read(), [1, 2, 3])

@device_check("rare", needs=("telepathy",))
def rare(dev):
    raise AssertionError

@device_check("right")
def right(dev):
    return {"words": len(dev.zeros(3, "u4").read())}

@machine_check("hangs")
def hangs():
    pathlib.Path(__file__).with_name("pid").write_text(f"{os.getpid()}\\n")
    time.sleep(1000)

@machine_check("ends")
def ends():
    pass
"""


def only(*names):
    return [f"--only={name}" for name in names]


@pytest.fixture
def at_start(tmp_path):
    """Gives the variables with which the command and its children run this code as they start."""

    def variables(code):
        (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(code))
        return {"PYTHONPATH": os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))}

    return variables


def selftest(*options, status, env=None):
    result = run_gpulane("selftest", "--json", *options, env=env, check=False, timeout=280)
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    report = json.loads(result.stdout)
    assert (report["schema_version"], report["ok"]) == (1, status == 0)
    return report


def outcomes(report):
    return [(one["name"], one["cause"] or one["status"]) for one in report["checks"]]


def test_it_passes_on_every_engine():
    """With one variant of the kernels, since a software driver takes minutes to compile them all."""
    names = [name for name in registry.every_check() if name not in ("kernels", "nvidia-smi")]
    report = selftest(*only(*names, "kernels/matvec-narrow"), status=0)
    assert tuple(report["adapters"]) == ENGINES
    for engine in ENGINES:
        ran = {one["name"]: one for one in report["checks"] if one["engine"] == engine}
        assert {name.partition("/")[0] for name in ran} == {"open", "kernels", *names}
        for name in ("transfers", "barriers", "f16", "subgroups", "timestamps", "kernels/matvec-narrow"):
            assert ran[name]["status"] == "passed"
        assert 0 < ran["latency"]["figures"]["median_s"] <= ran["latency"]["figures"]["p99_s"]
    assert report["discovery"]["schema_version"] and report["versions"]["numpy"] == np.__version__


def test_opening_can_be_checked_alone():
    report = selftest(*only("open"), status=0)
    assert outcomes(report) == [("open", "passed")] * len(ENGINES)
    assert tuple(report["adapters"]) == ENGINES


def test_a_failure_is_that_checks_alone(at_start, tmp_path):
    options = [*only("crashes", "closes", "wrong", "rare", "right"), f"--engine={ENGINES[0]}"]
    file = tmp_path / "a new folder" / "report.json"
    result = run_gpulane("selftest", *options, "--output", file, env=at_start(PLANTED), check=False)
    report = json.loads(file.read_text())
    assert (result.returncode, report["ok"]) == (1, False)
    assert outcomes(report) == [
        ("open", "passed"),
        ("crashes", "crash"),
        ("closes", "error"),
        ("wrong", "wrong_answer"),
        ("rare", "skipped"),
        ("right", "passed"),
    ]
    assert report["checks"][-1]["figures"] == {"words": 3}
    for words in (
        "FAILED: crash",
        "by signal 11",
        "the driver's last words \\x1b[2J",
        "in crashes",
        "ClosedError",
        "The sum is wrong in 1 of 3 places. At [2] it is 4; expected 3.",
        "lacks telepathy",
        "2 passed, 3 failed, 1 skipped",
    ):
        assert words in result.stdout
    assert "\x1b" not in result.stdout


def test_a_hang_is_that_checks_failure(at_start, tmp_path):
    report = selftest(*only("hangs", "ends"), "--timeout=2", env=at_start(PLANTED), status=1)
    assert outcomes(report) == [("hangs", "timeout"), ("ends", "passed")]
    assert "in hangs" in report["checks"][0]["output"]
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_it_gives_up_on_a_device_that_only_hangs(monkeypatch):
    def ask(worker, request):
        if "check" in request:
            return {"status": "failed", "cause": "timeout"}
        return {"status": "passed", "checks": list("abcde"), "adapter": {}}

    monkeypatch.setattr(process.Worker, "ask", ask)
    report = runner.run(engine="dawn", adapter=None, only=[], timeout_s=1, progress=lambda name: None)
    statuses = [result.status for result in report.results if result.engine]
    assert statuses == ["passed", "failed", "failed", "failed", "skipped", "skipped"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_check_that_hangs_ends_with_the_command(at_start, tmp_path, how):
    command = [sys.executable, "-m", "gpulane", "selftest", "--only=hangs"]
    env = {**os.environ, **at_start(PLANTED), "TMPDIR": str(tmp_path)}
    file, end = tmp_path / "pid", time.monotonic() + 120
    with subprocess.Popen(command, env=env, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)) as parent:
        while not (file.exists() and file.read_text()):
            assert parent.poll() is None and time.monotonic() < end
            time.sleep(0.02)
        worker = psutil.Process(int(file.read_text()))
        parent.send_signal(how)
    assert parent.returncode == (130 if how == signal.SIGINT else -how)
    with contextlib.suppress(psutil.NoSuchProcess):
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < end
            time.sleep(0.02)


def test_a_kernel_that_is_miscompiled_is_a_wrong_answer(at_start):
    env = at_start("""
        import gpulane
        compile = gpulane.Device.kernel
        gpulane.Device.kernel = lambda dev, source: compile(dev, source.replace("+ key", "- key"))
    """)
    report = selftest(*only("views", "bounds", "requests"), f"--engine={ENGINES[0]}", env=env, status=1)
    assert outcomes(report)[1:] == [
        ("views", "wrong_answer"),
        ("bounds", "passed"),
        ("requests", "wrong_answer"),
    ]


def test_a_device_that_does_not_open_is_a_failure():
    report = selftest("--adapter=99", "--only=views", f"--engine={ENGINES[0]}", status=1)
    assert outcomes(report) == [("open", "error")]
    assert "There is no adapter 99" in report["checks"][0]["detail"]


@pytest.mark.parametrize(
    ("option", "words"),
    [("--only=barrier", "barriers"), ("--only=kernels/tile", "kernels/tiles"), ("--engine=cuda", "dawn")],
)
def test_a_mistaken_name_is_refused_with_the_right_ones(option, words):
    result = run_gpulane("selftest", option, check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize("kind", FORMATS)
def test_its_weights_are_those_of_gguf(kind):
    raw, weights = quantized.random_experts(kind, 2, 5, 512)
    wanted = gguf.dequantize(raw, gguf.GGMLQuantizationType[kind])
    assert wanted.std() > 0.01
    np.testing.assert_allclose(weights, wanted, atol=1e-6)


@pytest.mark.parametrize("got", [[[1, 1], [0, 1e-9]], [[1, np.nan], [0, 0]], [[1, 1.02], [0, 0]], [1, 1]])
def test_an_answer_that_is_nearly_right_is_wrong(got):
    wanted = [[1, 1], [0, 0]]
    answers.expect_close("It", np.array([[1, 1.005], [0, 0]]), wanted, tolerance=0.01)
    with pytest.raises(answers.WrongAnswer):
        answers.expect_close("It", np.array(got), wanted, tolerance=0.01)
