"""The selftest compares discovery, on a scripted NVML, with a scripted nvidia-smi."""

import json
import os

import pytest

from gpulane._selftest.answers import WrongAnswer
from gpulane._selftest.checks.discovery import nvidia_smi
from gpulane._selftest.registry import Skipped
from support import run_gpulane
from support.scripted_nvml import GIB, Card, uuid_of

FIELDS = "uuid,name,pci.bus_id,driver_version,memory.total,memory.free,compute_cap"
FIRST = f"{uuid_of(0)}, NVIDIA GeForce RTX 4090, 00000000:1A:00.0, 580.65.06, 24576, 20480, 8.9"
SECOND = f"{uuid_of(1)}, NVIDIA H100 80GB HBM3, 00000000:1B:00.0, 580.65.06, 81559, 1024, 9.0"
H100 = {"name": "NVIDIA H100 80GB HBM3", "capability": (9, 0), "total": 81559 << 20, "free": GIB}
SLICE = "MIG-feb88891-0321-5fef-9c87-d4af3b54259e"


@pytest.fixture
def smi(tmp_path, monkeypatch):
    """Puts a program on the PATH that gives these rows for exactly these fields, and `listing` for -L."""

    def install(*rows, fields=FIELDS, listing=""):
        program = tmp_path / "nvidia-smi"
        table = "\n".join(rows)
        program.write_text(f"""#!/bin/sh
            case "$*" in
              -L) echo '{listing}' ;;
              '--query-gpu={fields} --format=csv,noheader,nounits') echo '{table}' ;;
              *) echo 'That is not a valid field to query.'; exit 2 ;;
            esac""")
        program.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.mark.parametrize(("second", "status"), [(SECOND, 0), (SECOND.replace("81559", "40960"), 1)])
def test_the_exit_status_says_whether_they_agree(nvidia, smi, second, status):
    nvidia(Card(), Card(**H100))
    smi(FIRST, second)
    result = run_gpulane("selftest", "--json", "--only=nvidia-smi", check=False)
    (check,) = json.loads(result.stdout)["checks"]
    assert (result.returncode, check["cause"]) == (status, "wrong_answer" if status else None)
    assert check["figures"] == ({} if status else {"gpus": 2})


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([FIRST.replace("4090", "4080")], "the name"),
        ([FIRST.replace("1A:", "2A:")], "pci_address"),
        ([FIRST.replace("580.65", "575.65")], "driver_version"),
        ([FIRST.replace("24576", "24500")], "total_bytes"),
        ([FIRST.replace("20480", "20000")], "free_bytes"),
        ([FIRST.replace("8.9", "12.0")], "sm_120"),
        ([FIRST, SECOND], "and discovery does not"),
        ([], "and nvidia-smi does not"),
    ],
)
def test_each_difference_is_named(nvidia, smi, rows, words):
    nvidia(Card())
    smi(*rows)
    with pytest.raises(WrongAnswer, match=words):
        nvidia_smi()


def test_hidden_gpus_and_held_back_memory_are_no_difference(nvidia, smi, monkeypatch):
    nvidia(Card(), Card(**H100))
    smi(FIRST, SECOND)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", uuid_of(0))
    monkeypatch.setenv("GPULANE_GPU_OVERHEAD", "1 GiB")
    assert nvidia_smi() == {"gpus": 2}


def test_an_old_driver_is_asked_for_fewer_fields(nvidia, smi):
    nvidia(Card())
    smi(FIRST.removesuffix(", 8.9"), fields=FIELDS.removesuffix(",compute_cap"))
    assert nvidia_smi() == {"gpus": 1}


def test_mig_slices_are_compared_too(nvidia, smi):
    nvidia(Card(slices={0: Card(uuid=SLICE, total=10 * GIB, free=GIB)}))
    card = FIRST.replace("24576, 20480", "[Insufficient Permissions], [N/A]")
    smi(card, listing=f"GPU 0: A card (UUID: {uuid_of(0)})\n  MIG 1g.10gb     Device  0: (UUID: {SLICE})")
    assert nvidia_smi() == {"gpus": 1}
    smi(card)
    with pytest.raises(WrongAnswer, match=SLICE):
        nvidia_smi()


def test_it_is_skipped_where_nvidia_smi_does_not_work(smi, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Skipped, match="There is no nvidia-smi"):
        nvidia_smi()
    smi(fields="none")
    with pytest.raises(Skipped, match="exit status 2: That is not a valid field"):
        nvidia_smi()
