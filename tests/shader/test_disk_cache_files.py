"""The disk cache's store: damage, eviction, permissions and sharing."""

import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from _gpulane_testing import DiskCache

posix = pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions and limits")
ENTRY = [b"first", b"", bytes(range(40))]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "a cache" / "é"


@pytest.fixture
def cache(folder):
    cache = DiskCache(str(folder), 1 << 20)
    cache.store(b"key", ENTRY)
    return cache


@pytest.fixture
def file(cache, folder):
    (only,) = folder.iterdir()
    return only


def test_an_entry_outlives_its_writer(cache, folder, file):
    again = DiskCache(str(folder), 1 << 20)
    assert (again.load(b"key"), again.load(b"other")) == (ENTRY, None)
    assert again.usage() == {"entries": 1, "bytes": file.stat().st_size, "problem": None}


def test_reading_creates_nothing(folder):
    cache = DiskCache(str(folder), 1 << 20)
    assert (cache.load(b"key"), cache.usage()["entries"], cache.clear()) == (None, 0, 0)
    assert not folder.parent.exists()


def test_every_truncation_and_every_damaged_byte_is_a_miss(cache, file):
    good = file.read_bytes()
    cut = [good[:length] for length in range(len(good))]
    flipped = [good[:i] + bytes([good[i] ^ 1 << i % 8]) + good[i + 1 :] for i in range(len(good))]
    for bad in [*cut, *flipped, good + b"\0", good * 2, bytes(len(good))]:
        file.write_bytes(bad)
        assert cache.load(b"key") is None
    cache.store(b"key", ENTRY)
    assert cache.load(b"key") == ENTRY


def test_the_entry_of_another_key_is_a_miss(cache, folder, file):
    cache.store(b"other", [b"other code"])
    (other,) = set(folder.iterdir()) - {file}
    other.replace(file)
    assert cache.load(b"key") is None


@posix
@pytest.mark.parametrize("kind", ["link", "pipe", "folder", "huge", "writable"])
def test_what_is_not_a_private_plain_file_is_a_miss(cache, file, tmp_path, kind):
    if kind == "writable":
        file.chmod(0o666)
    elif kind == "huge":
        os.truncate(file, 1 << 34)
    else:
        moved = file.rename(tmp_path / "moved")
        {"link": lambda: file.symlink_to(moved), "pipe": lambda: os.mkfifo(file), "folder": file.mkdir}[
            kind
        ]()
    assert cache.load(b"key") is None
    cache.store(b"key", ENTRY)
    assert cache.load(b"key") == (None if kind == "folder" else ENTRY)


def test_the_cap_evicts_the_least_recently_used(folder):
    cache = DiskCache(str(folder), 20_000)
    for i in range(100):
        cache.store(b"%d" % i, [bytes(1000)])
        assert cache.load(b"0")
        assert cache.usage()["bytes"] <= 20_000
    kept = [i for i in range(1, 100) if cache.load(b"%d" % i)]
    assert len(kept) >= 15
    assert kept == list(range(100 - len(kept), 100))


def test_an_entry_above_the_cap_evicts_nothing(cache):
    cache.store(b"large", [bytes(1 << 20)])
    assert (cache.load(b"large"), cache.load(b"key")) == (None, ENTRY)


def test_only_its_own_files_are_removed(folder, file):
    theirs = [folder / "notes.txt", folder / "mine.gpulane", folder / (file.name + ".bak")]
    abandoned, in_progress = (folder / f"{file.stem}.{n}.gpulane-tmp" for n in (1, 2))
    for path in [*theirs, abandoned, in_progress]:
        path.write_bytes(bytes(5000))
    os.utime(abandoned, (0, 0))
    small = DiskCache(str(folder), 200)
    small.store(b"new", ENTRY)
    assert (file.exists(), abandoned.exists(), in_progress.exists()) == (False, False, True)
    assert small.clear() == 1
    assert set(folder.iterdir()) == set(theirs)


def test_the_folder_may_vanish(cache, folder, file):
    file.unlink()
    folder.rmdir()
    assert cache.load(b"key") is None
    cache.store(b"key", ENTRY)
    assert cache.load(b"key") == ENTRY


@pytest.mark.parametrize("name", ["file", "file/below", "nul\0"])
def test_a_path_that_cannot_be_a_folder(tmp_path, name):
    (tmp_path / "file").touch()
    cache = DiskCache(f"{tmp_path}/{name}", 1 << 20)
    cache.store(b"key", ENTRY)
    assert cache.load(b"key") is None
    assert os.listdir(tmp_path) == ["file"]


@posix
def test_it_is_private_whatever_the_umask(folder):
    before = os.umask(0)
    try:
        DiskCache(str(folder), 1 << 20).store(b"key", ENTRY)
    finally:
        os.umask(before)
    paths = [folder.parent, folder, *folder.iterdir()]
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o700, 0o600]


@posix
@pytest.mark.parametrize("mode", [0o770, 0o707, 0o1777])
def test_a_folder_that_others_can_write_is_not_used(cache, folder, file, mode):
    folder.chmod(mode)
    cache.store(b"other", ENTRY)
    assert cache.load(b"key") is None
    assert "other users can write" in cache.usage()["problem"]
    assert list(folder.iterdir()) == [file]
    folder.chmod(0o755)
    assert cache.load(b"key") == ENTRY


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("which", ["folder", "file"])
def test_what_another_user_owns_is_not_read(cache, request, which):
    os.chown(request.getfixturevalue(which), 12345, 12345)
    assert cache.load(b"key") is None


@posix
def test_a_read_only_folder_is_still_read(cache, folder, file, run_python):
    code = """
        import logging, os  # while the standard library is within reach
        from _gpulane_testing import DiskCache
        if os.geteuid() == 0:  # root may write anywhere
            for name in [".", *os.listdir()]:
                os.chown(name, 12345, 12345)
            os.seteuid(12345)
        cache = DiskCache(".", 1 << 20)
        cache.store(b"other", [b"code"])
        print(cache.load(b"key")[0], cache.load(b"other"), cache.clear(), cache.usage()["problem"])
    """
    folder.chmod(0o500)
    result = run_python(code, cwd=folder)
    folder.chmod(0o700)
    assert (result.stdout, result.stderr) == ("b'first' None 0 it is read-only\n", "")


@posix
def test_a_write_that_runs_out_of_room_leaves_the_old_entry(cache, folder, file, run_python):
    code = """
        import resource, sys
        from _gpulane_testing import DiskCache
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        DiskCache(sys.argv[1], 1 << 20).store(b"key", [bytes(5000)])
    """
    assert run_python(code, folder).stderr == ""
    assert (cache.load(b"key"), list(folder.iterdir())) == (ENTRY, [file])


def test_processes_and_threads_never_see_half_a_write(folder, run_python):
    """Nothing is evicted here, so a miss would be a torn entry."""
    code = """
        import sys
        from concurrent.futures import ThreadPoolExecutor
        from _gpulane_testing import DiskCache
        cache = DiskCache(sys.argv[1], 1 << 24)
        def work(i):
            cache.store(b"%d" % (i % 3), [bytes([i]) * 30_000] * 2)
            first, second = cache.load(b"%d" % (i % 3))
            assert first == second == first[:1] * 30_000
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, range(150)))
    """
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: run_python(code, folder), range(3)))
    assert len(list(folder.iterdir())) == 3
