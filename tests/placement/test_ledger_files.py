"""The ledger's folder: damage, other users' files, and the stored format."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import stat
import zlib

import pytest

import gpulane
from gpulane._placement import holding
from gpulane._placement import ledger as ledger_module
from support.placing import eventually, fits, h100, has_left
from support.scripted_nvml import GIB, uuid_of

NAME = "0123456789-4242-0badcafe.lease"
# A record as the first release with leases wrote it. Every later one must count it.
FORMAT_1 = {
    "format_version": 1,
    "ticket": 7,
    "state": "held",
    "pid": 4242,
    "start_ticks": 1000,
    "label": "old",
    "created_s": 1790000000.0,
    "memory_bytes": 30 * GIB,
    "count": 1,
    "pools": {uuid_of(0): uuid_of(0)},
    "used_before": {uuid_of(0): {}},
    "allocated_bytes": 0,
}


@pytest.fixture(autouse=True)
def card(nvidia):
    nvidia(h100())


@contextlib.contextmanager
def live_record(ledger, values):
    ledger.mkdir(exist_ok=True)
    body = json.dumps(values).encode()
    with open(ledger / NAME, "wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(b"%08x %s\n" % (zlib.crc32(body), body))
        yield


def replace(file):
    file.unlink()
    file.write_text("junk")


DAMAGE = {
    "emptied": lambda file: file.write_bytes(b""),
    "cut": lambda file: os.truncate(file, 40),
    "a digit changed": lambda file: file.write_bytes(file.read_bytes().replace(b"53687", b"13687")),
    "removed": lambda file: file.unlink(),
    "replaced": replace,
    "renamed": lambda file: file.rename(file.with_name("moved")),
    "folder removed": lambda file: shutil.rmtree(file.parent),
}


def test_damage_loses_no_live_lease(holder, ledger):
    process = holder(f"""
        from {holding.__package__} import holding
        holding._CHECK_INTERVAL_S = 0.1
        gpulane.reserve('50 GiB', label='kept')
    """)
    for name, damage in DAMAGE.items():
        damage(*ledger.glob("*.lease"))
        assert not fits(31), name
        eventually(lambda: [(info.pid, info.label) for info in gpulane.leases()] == [(process.pid, "kept")])
        assert has_left(30), name


@pytest.mark.parametrize("damage", ["emptied", "folder removed"])
def test_nothing_is_granted_until_a_stopped_holder_can_repair_its_record(holder, ledger, monkeypatch, damage):
    process = holder("gpulane.reserve('50 GiB')")
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    DAMAGE[damage](*ledger.glob("*.lease"))
    with monkeypatch.context() as patch:
        patch.setattr(ledger_module, "REPAIR_WAIT_S", 0.05)
        assert [info.state for info in gpulane.leases()] == ["damaged"]
        with pytest.raises(gpulane.NoDeviceError, match="Resume or end its holder"):
            gpulane.reserve(GIB)
    process.kill()
    process.wait()
    assert has_left(80)


def test_a_folder_removed_in_the_middle_of_a_grant_is_made_again(ledger, reserve, monkeypatch):
    read = ledger_module.read

    def remove_and_read(*args, **options):
        monkeypatch.setattr(ledger_module, "read", read)
        ledger.rmdir()
        return read(*args, **options)

    monkeypatch.setattr(ledger_module, "read", remove_and_read)
    reserve("30 GiB")
    assert has_left(50)


def test_what_else_lies_in_the_folder_is_never_followed_or_written(ledger, tmp_path, reserve):
    ledger.mkdir()
    (precious := tmp_path / "precious").write_text("mine")
    before = precious.stat().st_mtime_ns
    names = (ledger / NAME.replace("0123", f"{number:04}") for number in range(9))
    next(names).symlink_to(precious)
    next(names).symlink_to(tmp_path / "absent")
    next(names).hardlink_to(precious)
    next(names).mkdir()
    os.mkfifo(next(names))
    next(names).write_bytes(b"\xff" * 1000)
    (ledger / "lock").symlink_to(precious)
    reserve("30 GiB").mark_allocated()
    assert len(gpulane.leases()) == 1 and has_left(50)
    assert (precious.read_text(), precious.stat().st_mtime_ns) == ("mine", before)
    assert not (tmp_path / "absent").exists()


def test_every_user_can_add_to_the_folder_and_read_it_whatever_the_umask(ledger, reserve):
    earlier = os.umask(0o077)
    try:
        reserve(GIB)
    finally:
        os.umask(earlier)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (ledger, *ledger.iterdir())] == [0o1777, 0o644]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be a second user")
def test_two_users_share_a_ledger(holder, reserve, ledger, tmp_path):
    reserve("20 GiB")
    other = holder(f"""
        from gpulane._placement import ledger
        gpulane.reserve(1).release()  # The other user may not be able to read Python's files.
        os.chroot({str(tmp_path)!r}), os.chmod("/", 0o755), os.setuid(54321)
        ledger.location = lambda: "/ledger"
        gpulane.reserve("50 GiB")
        assert len(gpulane.leases()) == 2
    """)
    assert [info.user for info in gpulane.leases()] == ["root", "54321"] and has_left(10)
    other.kill()
    other.wait()
    assert has_left(60)
    assert sorted(path.stat().st_uid for path in ledger.iterdir()) == [0, 54321]


def test_a_link_at_the_default_path_is_not_followed(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "default").symlink_to(tmp_path / "elsewhere")
    monkeypatch.setattr("gpulane._placement.folder_posix.default_path", lambda: str(tmp_path / "default"))
    monkeypatch.setenv("GPULANE_LEASE_DIR", str(tmp_path / "default"))
    with pytest.raises(gpulane.Error, match="Cannot use the ledger"):
        gpulane.reserve(GIB)
    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_a_folder_that_cannot_be_used_is_named(ledger):
    ledger.write_text("a file")
    for call in (lambda: gpulane.reserve(GIB), gpulane.leases):
        with pytest.raises(gpulane.Error, match=f"{ledger}: Not a directory.*GPULANE_LEASE_DIR"):
            call()


def test_a_lock_that_is_never_given_up_is_reported(ledger, monkeypatch):
    monkeypatch.setattr("gpulane._placement.reserving._LOCK_WAIT_S", 0.05)
    with ledger_module.locked(str(ledger), 1), pytest.raises(gpulane.NoDeviceError, match="has been locked"):
        gpulane.reserve(GIB)


def test_format_1_is_counted_and_added_keys_are_ignored(ledger):
    with live_record(ledger, {**FORMAT_1, "added_later": True}):
        assert [(info.id, info.label) for info in gpulane.leases()] == [("0123456789", "old")]
        assert has_left(50)
    assert has_left(80)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format_version": 2}, "from a later release"),
        ({"memory_bytes": -GIB}, "is damaged"),
        ({"pools": []}, "is damaged"),
        ({"created_s": "now"}, "is damaged"),
    ],
)
def test_a_live_record_that_makes_no_sense_stops_grants(ledger, monkeypatch, change, words):
    monkeypatch.setattr(ledger_module, "REPAIR_WAIT_S", 0.01)
    with live_record(ledger, FORMAT_1 | change), pytest.raises(gpulane.NoDeviceError, match=words):
        gpulane.reserve(GIB)
