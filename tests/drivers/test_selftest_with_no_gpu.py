"""Nothing executes over the no-op kernel, so no check of the selftest may pass there."""

import json

import noop_kernel
import pytest

from gpulane._selftest.registry import every_check
from support import run_gpulane


@pytest.mark.parametrize("switch", ["unexecuted", ""])
def test_every_check_fails(switch):
    names = [name for name, check in every_check().items() if check.on_device and name != "kernels"]
    if noop_kernel.DRIVER not in noop_kernel.SHARING:
        names.remove("sharing")
    options = [f"--only={name}" for name in (*names, "kernels/matvec-narrow")]
    result = run_gpulane(
        "selftest",
        "--json",
        "--engine=vulkan",
        *options,
        env={"GPULANE_DEBUG": switch},
        check=False,
        timeout=280,
    )
    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"], report["debug"]) == (1, False, switch or None)
    opened, *checks = report["checks"]
    assert (opened["name"], opened["status"]) == ("open", "passed")
    assert {one["name"].partition("/")[0] for one in checks} == {*names, "kernels"}
    for one in checks:
        lacking = one["status"] == "skipped" and "lacks" in one["detail"]
        lost = not switch and one["cause"] == "error" and "DeviceLostError" in one["detail"]
        assert one["cause"] == "wrong_answer" or lacking or lost, one
