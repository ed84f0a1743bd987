"""The disk cache's folder on Windows. The tests that every platform shares run under Wine too."""

import ctypes
import os
from pathlib import Path

import pytest
from _gpulane_testing import DiskCache

from gpulane._folders import user_cache_dir

ENTRY = [b"code\r\n\x1a"]


def grant(path, rights):
    """Give these rights to everyone, beside full access for the owner."""
    rules, descriptor = f"D:(A;;FA;;;BA)(A;;{rights};;;WD)", ctypes.c_void_p()
    security = ctypes.windll.advapi32
    assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        rules, 1, ctypes.byref(descriptor), None
    )
    assert security.SetFileSecurityW(str(path), 4, descriptor)


@pytest.mark.parametrize(("rights", "used"), [("FR", True), ("FA", False)])
def test_a_folder_that_others_can_write_is_not_used(tmp_path, rights, used):
    cache = DiskCache(str(tmp_path), 1 << 20)
    cache.store(b"key", ENTRY)
    grant(tmp_path, rights)
    assert cache.load(b"key") == (ENTRY if used else None)
    assert used or "other users (S-1-1-0) can write" in cache.usage()["problem"]


def test_an_entry_that_others_can_write_is_a_miss(tmp_path):
    cache = DiskCache(str(tmp_path), 1 << 20)
    cache.store(b"key", ENTRY)
    grant(*tmp_path.iterdir(), "FA")
    assert cache.load(b"key") is None


@pytest.mark.parametrize(
    "spelling", ["{}/a/b/", "{}\\x\\..\\名前", "\\\\?\\{}\\a", "relative", "{}" + "\\long" * 60]
)
def test_each_spelling_of_a_path(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    DiskCache(spelling.format(tmp_path), 1 << 20).store(b"key", ENTRY)
    assert DiskCache(spelling.format(tmp_path), 1 << 20).load(b"key") == ENTRY
    assert len(list(Path(f"\\\\?\\{tmp_path}").rglob("*.gpulane"))) == 1


def test_an_entry_that_is_open_elsewhere_stays_whole(tmp_path):
    cache = DiskCache(str(tmp_path), 1 << 20)
    cache.store(b"key", ENTRY)
    with open(*tmp_path.iterdir(), "rb"):
        cache.store(b"key", [b"other"])
        assert cache.load(b"key") == ENTRY
    assert len(os.listdir(tmp_path)) == 1


def test_the_default_folder_is_in_local_app_data():
    assert user_cache_dir() == Path(os.environ["LOCALAPPDATA"], "gpulane")
