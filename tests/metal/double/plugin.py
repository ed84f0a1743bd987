"""For `pytest -p double.plugin`: any test fails that breaks a rule of Metal's or of ARC's."""

import os

import numpy as np
import pytest

from . import library, objc
from .device import Device
from .library import FLOAT3, UINT, buffer


def pytest_addoption(parser):
    parser.addoption("--discrete", action="store_true", help="give the double's GPU memory of its own")
    parser.addoption(
        "--real-dawn", action="store_true", help="compile with the macOS Dawn; no WGSL then runs"
    )


def pytest_configure(config):
    Device.hasUnifiedMemory = not config.option.discrete
    if config.option.real_dawn:
        import real_dawn

        from gpulane._compute import dawn_package

        dawn_package.load = real_dawn.entry_points
        # A Mac has no software driver, and this Dawn's C++ library could not read the name of its folder.
        os.environ["GPULANE_SOFTWARE_DRIVER_DIR"] = os.devnull


@pytest.fixture(autouse=True)
def rules_of_metal():
    yield
    violations, objc.violations[:] = objc.violations[:], []
    assert not violations, "\n".join(violations[:5])


@pytest.fixture(autouse=True, scope="session")
def msl_of_the_conformance_suite():
    """What Metal would make of it."""
    from conformance.test_msl_kernels import BROKEN, MSL

    def run(dispatch):
        count, offset = dispatch.memory(30, np.uint32)[0], dispatch.state.function.values[0][0]
        tile = dispatch.memory(3, np.float32)[:count] * np.resize(dispatch.memory(30, np.float32)[1:4], count)
        dispatch.memory(1, np.float32)[:count] = tile[::-1] + offset
        dispatch.memory(0, np.uint32)[0] += count

    arguments = [
        *(buffer("x", 3), buffer("y", 1, writable=True), library.threadgroup("tile", 0)),
        buffer("visits", 0, library.struct(__s=(0, UINT)), writable=True),
        buffer("p", 30, library.struct(count=(0, UINT), weights=(4, FLOAT3)), 16),
    ]
    constants = [library.constant("offset", 0, UINT)]
    library.define(MSL, library.Function("reverse_and_count", *arguments, constants=constants, run=run))
    library.sources[BROKEN] = "program_source:2:10: error: use of undeclared identifier 'undeclared'"
