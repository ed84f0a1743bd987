"""`gpulane`, `gpulane doctor` and `gpulane capture`."""

import json
import os
import pty
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

import gpulane
from gpulane import cli
from support import run_gpulane
from support.machines import APU, GIB, KFD, AmdGpu
from support.scripted_nvml import LOST, MISMATCH, UNKNOWN, Card, uuid_of


@pytest.fixture
def command(capsys):
    """Runs the command line here, and returns its exit status and all that it printed."""
    return lambda *words: (cli.main([str(word) for word in words]), "".join(capsys.readouterr()))


def test_the_overview(nvidia, monkeypatch, command):
    nvidia(Card("[red]RTX[/] \x1b[2J", free=6 * GIB), Card("[red]RTX[/] \x1b[2J"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    code, shown = command()
    assert code == 0
    for part in [
        "Made-up CPU",
        "48.0 GiB free of 64.0 GiB",
        r"[red]RTX[/] \x1b[2J",
        uuid_of(1),
        "Hidden by CUDA_",
    ]:
        assert part in shown
    assert "█" * 15 + "░" * 5 + "  6.0 GiB free of 24.0 GiB" in shown
    assert "\x1b" not in shown + command("doctor")[1]
    assert "#" * 15 + "." * 5 in run_gpulane(env={"PYTHONIOENCODING": "ascii"}).stdout


def test_the_overview_shows_load_processes_and_leases(nvidia, command):
    busy = Card(free=6 * GIB, utilization=87, temperature=71, power_mw=312_400, processes={os.getpid(): GIB})
    nvidia(busy, Card(remap_pending=True))
    with gpulane.reserve("2 GiB", gpus=uuid_of(0), label="[b]embed\x1b"):
        rows = [line.split() for line in command()[1].splitlines()]
        report = json.loads(command("--json", "--usage")[1])
        narrow = run_gpulane(env={"FORCE_COLOR": "1", "COLUMNS": "80", "NO_COLOR": "1"}).stdout
    pid, lines = str(os.getpid()), [" ".join(row) for row in rows]
    assert f"0 {'█' * 15}{'░' * 5} 6.0 GiB free of 24.0 GiB 87% 71 C 312/450 W 2.0 GiB" in lines
    assert "GPU 1: Degraded: A row remap is waiting for a reset." in lines
    process, lease = (row for row in rows if row[:2] == ["0", pid])
    assert (process[2], process[5].startswith("python")) == ("1.0", True)
    assert (lease[2], lease[-1]) == ("2.0", r"[b]embed\x1b")
    (line,) = (line for line in narrow.splitlines() if "6.0 GiB free of 24.0 GiB" in line)
    assert (line.count("█") + line.count("░"), "312/450 W  2.0 GiB" in line) == (10, True)
    assert report["usage"][uuid_of(0)]["processes"] == [{"pid": os.getpid(), "used_bytes": GIB}]
    assert [lease["gpu_ids"] for lease in report["leases"]] == [[uuid_of(0)]]


def test_a_ledger_that_cannot_be_read_hides_nothing_else(nvidia, monkeypatch, tmp_path, command):
    nvidia(Card())
    (tmp_path / "file").touch()
    monkeypatch.setenv("GPULANE_LEASE_DIR", str(tmp_path / "file"))
    code, shown = command()
    assert (code, "20.0 GiB free" in shown, "Leases are not shown" in shown) == (0, True, True)


def test_a_machine_of_which_nothing_is_known(monkeypatch, tmp_path, command):
    monkeypatch.setenv("GPULANE_SYSROOT", str(tmp_path))
    code, shown = command()
    assert (code, "No usable GPU" in shown, "None" in shown) == (0, True, False)


def test_json_is_to_dict(nvidia, command):
    nvidia(Card())
    code, shown = command("--json", "--overhead", "1GiB")
    assert (code, json.loads(shown)) == (0, gpulane.discover(overhead=GIB).to_dict())
    assert json.loads(shown)["schema_version"] == 1


@pytest.mark.parametrize("variable", ["GPULANE_GPU_OVERHEAD", "GPULANE_SYSROOT"])
def test_a_wrong_setting_is_one_line(monkeypatch, command, variable):
    monkeypatch.setenv(variable, "nonsense")
    code, shown = command()
    assert (code, shown.startswith(f"gpulane: error: {variable} is 'nonsense'"), shown.count("\n")) == (
        2,
        True,
        1,
    )


@pytest.mark.parametrize("words", [["--watch", "0"], ["--watch", "nan"], ["doctor", "--timeout", "soon"]])
def test_a_wrong_duration(words, capsys):
    with pytest.raises(SystemExit):
        cli.main(words)
    assert "is not a number of seconds" in capsys.readouterr().err


@pytest.mark.parametrize("as_json", [False, True])
def test_watch_shows_fresh_figures(machine, monkeypatch, command, as_json):
    machine.amd(AmdGpu())
    used = [5 * GIB, 3 * GIB]

    def sleep(seconds):
        assert seconds == 2
        if not used:
            raise KeyboardInterrupt
        machine.write("sys/class/drm/renderD128/device", {"mem_info_vram_used": used.pop()})

    monkeypatch.setattr(time, "sleep", sleep)
    code, shown = command("--watch", 2, *["--json"] * as_json)
    if as_json:
        assert [json.loads(line)["gpus"][0]["free_bytes"] / GIB for line in shown.splitlines()] == [
            23,
            21,
            19,
        ]
    else:
        assert [line.split()[2] for line in shown.splitlines() if "of 24.0" in line] == [
            "23.0",
            "21.0",
            "19.0",
        ]
    assert code == 130


def test_watch_redraws_a_terminal_and_restores_its_cursor():
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "gpulane", "--watch", "0.05"]
    with subprocess.Popen(
        words,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as child:
        os.close(theirs)
        shown = b""
        while shown.count(b"Made-up CPU") < 3:
            shown += os.read(ours, 4096)
        child.send_signal(signal.SIGINT)
        while b"\x1b[?25h" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert (child.returncode, b"\x1b[1A" in shown, b"Traceback" in shown) == (130, True, False)


@pytest.mark.parametrize(
    ("cards", "faults", "visible", "expected", "words"),
    [
        ([], {}, None, 0, "No GPU was found"),
        ([Card()], {}, None, 0, uuid_of(0)),
        ([Card()], {}, "", 0, "Unset CUDA_VISIBLE_DEVICES"),
        ([Card(slices={0: Card(uuid="MIG-1")})], {}, None, 0, "MIG is on"),
        ([Card(), Card(faults={"nvmlDevice": LOST})], {}, None, 1, "Reset the GPU"),
        ([Card(remap_failed=True)], {}, None, 1, "row remap has failed"),
        ([Card(faults={"nvmlDeviceGetMemory": UNKNOWN})], {}, None, 1, "asked for its free memory"),
        ([Card(compute_mode=3, processes={1: GIB})], {}, None, 0, "another process holds it"),
        ([Card()], {"nvmlInit": MISMATCH}, None, 1, "Reboot"),
        ([Card()], {"nvmlInit": "crash"}, None, 1, "crashed"),
    ],
)
def test_doctor(nvidia, monkeypatch, command, cards, faults, visible, expected, words):
    nvidia(*cards, faults=faults)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    code, shown = command("doctor")
    assert code == expected
    assert all(part in shown for part in [words, "nvml", "kfd", "rocm_smi", "vulkan"])


def test_doctor_as_json(machine, command):
    machine.pci("0000:01:00.0", 0x10DE)
    for words in (["doctor", "--json"], ["--json", "doctor"]):
        code, shown = command(*words)
        report = json.loads(shown)
        assert (code, report["ok"], report["schema_version"]) == (1, False, 1)
        assert [finding["level"] for finding in report["findings"]["gpus"]] == ["problem"]


def test_doctor_gives_up_on_a_stuck_driver(nvidia, command):
    nvidia(Card(), faults={"nvmlInit": "hang"})
    code, shown = command("doctor", "--timeout", 0.5)
    assert (code, "did not answer within 0.5 s" in shown) == (1, True)


def private_machine(machine, version):
    """One with limits, three AMD GPUs and an idle card, and "secret" wherever a real one has a name."""
    machine.cpus([(0, 0), (0, 0), (0, 1)], describe=lambda _: "model name\t: Made-up\nSerial\t\t: secret1")
    machine.write("proc/self", {"status": "Name:\tsecret2\nCpus_allowed_list:\t0-1"})
    machine.amd(AmdGpu(unique_id=0x77), AmdGpu(bus=4), APU)
    machine.pci("0000:21:00.0", 0x10DE, driver="vfio-pci")
    (machine.root / KFD / "2/properties").chmod(0)
    machine.write("sys/class/drm/renderD128/device", {"serial_number": "secret3"})
    machine.write("", {"etc/hostname": "secret4", "proc/sys/kernel/hostname": "secret4"})
    if version == 2:
        machine.cgroups("0::/secret5/lxc.secret6/job", ("/secret5", "/run/secret 7", "cgroup2"))
        limits = {"memory.max": 32 * GIB, "memory.current": 2 * GIB, "cpu.max": "150000 100000"}
        machine.write("run/secret 7/lxc.secret6", limits)
    else:
        mounts = [
            ("/", f"/sys/fs/cgroup/{name}", f"{name},name=secret") for name in ("memory", "cpu,cpuacct")
        ]
        machine.cgroups("5:name=secret:/\n4:memory:/secret5\n3:cpu,cpuacct:/secret6", *mounts)
        limits = {"memory.limit_in_bytes": 32 * GIB, "memory.usage_in_bytes": 2 * GIB}
        machine.write("sys/fs/cgroup/memory/secret5", limits)
        machine.write(
            "sys/fs/cgroup/cpu,cpuacct/secret6", {"cpu.cfs_quota_us": 1500, "cpu.cfs_period_us": 1000}
        )
    with open(machine.root / "proc/self/mountinfo", "a") as mountinfo:
        mountinfo.write("90 21 0:90 / /home/secret8 rw - nfs4 secret9:/export rw,addr=secret\n")


@pytest.mark.parametrize("version", [1, 2])
def test_a_capture_replays_and_names_nobody(machine, monkeypatch, tmp_path, command, version):
    private_machine(machine, version)
    before = gpulane.discover()
    assert (before.system.total_bytes, before.system.cpu.usable_cores, len(before.gpus)) == (32 * GIB, 1.5, 2)
    folder = tmp_path / "new/capture"
    assert command("capture", folder)[0] == 0
    for path in folder.rglob("*"):
        assert not path.is_symlink() and path.stat().st_mode & 0o400
        assert "secret" not in str(path.relative_to(folder)) + (path.read_text() if path.is_file() else "")
    manifest = json.loads((folder / "gpulane-capture.json").read_text())
    monkeypatch.setenv("GPULANE_SYSROOT", str(folder))
    assert manifest["format_version"] == 1
    assert gpulane.discover().to_dict() == before.to_dict() == manifest["discovery"]


def test_a_capture_of_the_live_machine(monkeypatch, tmp_path, command):
    monkeypatch.delenv("GPULANE_SYSROOT")
    live = gpulane.system_info()
    assert command("capture", tmp_path / "capture")[0] == 0
    monkeypatch.setenv("GPULANE_SYSROOT", str(tmp_path / "capture"))
    replayed = gpulane.system_info()
    assert (replayed.cpu, replayed.total_bytes) == (live.cpu, live.total_bytes)


def test_capture_replaces_nothing(tmp_path, command):
    (tmp_path / "notes").write_text("mine")
    for target in (tmp_path, tmp_path / "notes"):
        code, shown = command("capture", target)
        assert (code, "expected a new or empty folder" in shown) == (2, True)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.fixture
def first_format(monkeypatch, tmp_path):
    """What release 0.1 captured of private_machine(). Every release must open it: never make it again."""
    with tarfile.open(Path(__file__).with_name("capture-format-1.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("GPULANE_SYSROOT", str(tmp_path / "capture"))
    return tmp_path / "capture/gpulane-capture.json"


def test_a_capture_of_format_1_opens(first_format):
    found = gpulane.discover()
    assert gpulane.free_memory() == {"GPU-0000000000000077": 23 * GIB, APU.address: 30 * GIB}
    assert [(entry.gpu.id, entry.cause) for entry in found.excluded] == [
        ("0000:04:00.0", "hidden"),
        ("0000:21:00.0", "no_driver"),
    ]
    assert "vfio-pci" in found.excluded[1].reason
    assert (found.system.cpu.physical_cores, found.system.cpu.usable_cores) == (2, 1.5)


@pytest.mark.parametrize(("manifest", "warning"), [('{"format_version": 2}', "format 2"), ("{", "damaged")])
def test_a_newer_or_damaged_capture_gets_a_warning(first_format, command, manifest, warning):
    first_format.write_text(manifest)
    code, shown = command()
    assert (code, warning in shown, "Radeon" in shown) == (0, True, True)
