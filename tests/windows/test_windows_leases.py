"""The ledger of leases, where a live file is one that its holder has open."""

import os
import subprocess
import sys

import pytest
from windows_doubles import DOUBLES

import gpulane
from support import run_gpulane
from support.placing import eventually, h100, has_left
from support.scripted_nvml import Nvml, uuid_of


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    Nvml(DOUBLES / "nvml.dll", tmp_path / "scripted.dll", [h100()])
    monkeypatch.setenv("GPULANE_NVML_LIBRARY", str(tmp_path / "scripted.dll"))
    monkeypatch.setenv("GPULANE_LEASE_DIR", str(tmp_path / "baux é"))
    return tmp_path / "baux é"


def test_a_lease_cannot_be_damaged_and_ends_with_its_holder(ledger):
    code = "import gpulane; gpulane.reserve('50 GiB'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        assert holder.stdout.readline()
        (file,) = ledger.glob("*.lease")
        for damage in (file.unlink, lambda: file.write_text("junk")):
            with pytest.raises(PermissionError):
                damage()
        assert [info.pid for info in gpulane.leases()] == [holder.pid] and has_left(30)
        holder.kill()
    eventually(lambda: has_left(80))
    assert os.listdir(ledger) == ["lock"]


def test_exec_holds_a_lease_and_passes_the_status_on():
    code = "import gpulane, os; print(os.environ['CUDA_VISIBLE_DEVICES'], len(gpulane.leases())); exit(7)"
    result = run_gpulane("exec", "--memory", "1GiB", "--", sys.executable, "-c", code, check=False)
    assert (result.returncode, result.stdout.split()) == (7, [uuid_of(0), "1"])
    assert gpulane.leases() == ()
