"""The options that choose an engine, a driver and validation, and the fixtures that follow them."""

import os
import sys
import tempfile
import warnings
from pathlib import Path

import hypothesis
import pytest

import gpulane
import support
from support import drivers, validation

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")

VALIDATION = pytest.StashKey[support.Validation]()


def pytest_addoption(parser):
    group = parser.getgroup("gpulane")
    group.addoption(
        "--engine", action="append", choices=("vulkan", "dawn", "metal"), help="test only this engine"
    )
    group.addoption(
        "--driver",
        choices=("lavapipe", "swiftshader", "weak", "system"),
        default="lavapipe" if sys.platform == "linux" else "system",
        help="what to compute on; `weak` is lavapipe with few features, and `system` is this machine's GPU",
    )
    group.addoption(
        "--validate", action="store_true", help="fail a test on any message of the Vulkan validation layer"
    )


def pytest_configure(config):
    if config.option.validate:
        _restart_with_the_layers_runtime()
    scratch = Path(_until_exit(config, tempfile.TemporaryDirectory(prefix="gpulane-tests-")))
    os.environ.update(drivers.driver_environment(config.option.driver, scratch))
    os.environ["GPULANE_CACHE_DIR"] = str(scratch / "cache")
    os.environ["GPULANE_LEASE_DIR"] = str(scratch / "leases")
    if config.option.validate:
        config.stash[VALIDATION] = _until_exit(config, support.Validation(scratch))
        os.environ.update(config.stash[VALIDATION].env)


def _until_exit(config, manager):
    config.add_cleanup(lambda: manager.__exit__(None, None, None))
    return manager.__enter__()


def _restart_with_the_layers_runtime():
    if not os.environ.get("GPULANE_TEST_PREFIX"):
        raise pytest.UsageError("--validate needs GPULANE_TEST_PREFIX, which `tools/dev test` sets")
    if os.environ.get("LD_PRELOAD") != validation.cxx_runtime():
        os.environ["LD_PRELOAD"] = validation.cxx_runtime()
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def pytest_report_header(config):
    engines = ", ".join(config.option.engine or support.ENGINES)
    return (
        f"gpulane: engines {engines}; driver {config.option.driver}; "
        f"validation {'on' if config.option.validate else 'off'}; "
        f"GPULANE_DEBUG={os.environ.get('GPULANE_DEBUG', '')}"
    )


def pytest_generate_tests(metafunc):
    """A test that has its own `parametrize("engine", [...], indirect=True)` keeps it."""
    marks = metafunc.definition.iter_markers("parametrize")
    if "engine" in metafunc.fixturenames and not any(mark.args[:1] == ("engine",) for mark in marks):
        engines = metafunc.config.option.engine or support.ENGINES
        metafunc.parametrize("engine", engines, indirect=True, scope="session")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Charge the validation layer's messages to the setup, call or teardown during which they came."""
    report = yield
    if VALIDATION in item.config.stash and (messages := item.config.stash[VALIDATION].messages()):
        shown = f"{len(messages)} Vulkan validation message(s):\n\n" + "\n\n".join(messages[:3])
        if report.failed:
            report.sections.append(("Vulkan validation", shown))
        else:
            report.outcome, report.longrepr = "failed", shown
    return report


@pytest.fixture(scope="session")
def engine(request):
    """The name of each engine of this platform in turn."""
    if request.param not in (request.config.option.engine or support.ENGINES):
        pytest.skip(f"the {request.param} engine is not under test")
    return request.param


@pytest.fixture(scope="session")
def driver(request):
    """The value of --driver."""
    return request.config.option.driver


@pytest.fixture(scope="session")
def dev(request, engine, driver):
    """A Device on each engine in turn, which tests share and must not close."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*software")
        device = gpulane.Device(engine=engine, allow_software=True)
    with device:
        assert drivers.ADAPTER_NAMES.get(driver, "") in device.adapter.name
        assert not request.config.option.validate or validation.layer_is_loaded()
        yield device


@pytest.fixture
def without_gpu(driver):
    """Skips the test unless the software driver is all that this machine has."""
    found = gpulane.discover()
    if driver == "system" or found.gpus or found.excluded:
        pytest.skip("this machine has a GPU")


@pytest.fixture(scope="session")
def run_python():
    """support.run_python."""
    return support.run_python


@pytest.fixture
def validated(tmp_path):
    """A support.Validation: start a child with its `env`, then read its `messages()`."""
    with support.Validation(tmp_path) as collector:
        yield collector
