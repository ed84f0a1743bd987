"""Runs each suite of the core's C++ unit tests in a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.drivers import missing

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they are built on Linux only")

SUITES = [
    suite
    for path in sorted(Path(__file__).parent.glob("test_*.cpp"))
    for suite in re.findall(r'TEST_SUITE_BEGIN\("(.*)"\)', path.read_text())
]


@pytest.mark.parametrize("suite", SUITES)
def test_suite(suite):
    program = os.environ.get("GPULANE_CORE_TESTS") or missing("GPULANE_CORE_TESTS")
    result = subprocess.run([program, f"--test-suite={suite}"], capture_output=True, text=True, timeout=240)
    assert result.returncode == 0, result.stdout + result.stderr
    assert re.search(r"test cases: +[1-9]", result.stdout)
