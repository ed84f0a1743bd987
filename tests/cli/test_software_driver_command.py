"""`gpulane software-driver`, against a small conda channel in a folder."""

import hashlib
import io
import json
import os
import platform
import socket
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpulane import _software_driver, _software_install
from gpulane.cli import main
from support import run_gpulane, run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the software driver is for Linux")

ENTRY_POINTS = "void vkGetInstanceProcAddr(void) {} void vk_icdGetInstanceProcAddr(void) {}"


def write_channel(folder, packages):
    """`packages` maps (name, version) to {path: bytes}."""
    (folder / "noarch").mkdir(parents=True)
    records = {}
    for (name, version), files in packages.items():
        index = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "noarch"}
        paths = [{"_path": path, "path_type": "hardlink"} for path in files]
        info = {"info/index.json": index, "info/paths.json": {"paths_version": 1, "paths": paths}}
        archive = folder / "noarch" / f"{name}-{version}-0.tar.bz2"
        with tarfile.open(archive, "w:bz2") as tar:
            for path, data in {**files, **{k: json.dumps(v).encode() for k, v in info.items()}}.items():
                member = tarfile.TarInfo(path)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
        records[archive.name] = {**index, "sha256": hashlib.sha256(archive.read_bytes()).hexdigest()}
    (folder / "noarch/repodata.json").write_text(json.dumps({"packages": records}))
    return str(folder)


@pytest.fixture(scope="module")
def make_channel(tmp_path_factory):
    library = tmp_path_factory.mktemp("library") / "library.so"
    subprocess.run(["cc", "-shared", "-xc", "-", "-o", library], input=ENTRY_POINTS, text=True, check=True)

    def make(version="26.1.0", manifest="lvp_icd.json"):
        driver = {
            "lib/libvulkan_lvp.so": library.read_bytes(),
            f"share/vulkan/icd.d/{manifest}": b'{"ICD": {"library_path": "/elsewhere"}}',
        }
        loader = {"lib/libvulkan.so.1": library.read_bytes()}
        packages = {("mesa-lavapipe", version): driver, ("libvulkan-loader", "1.4"): loader}
        return write_channel(tmp_path_factory.mktemp("channel"), packages)

    return make


@pytest.fixture
def folder(tmp_path, monkeypatch):
    path = tmp_path / "a folder [b]é"
    monkeypatch.setenv("GPULANE_SOFTWARE_DRIVER_DIR", str(path))
    return path


def install(channel, *options, **settings):
    return run_gpulane("software-driver", "install", "--channel", channel, *options, **settings)


def contents(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.endswith(".lock"))


def test_install_status_and_remove(folder, make_channel, capsys):
    assert main(["software-driver", "status"]) == 1
    assert "gpulane software-driver install" in capsys.readouterr().out
    assert not folder.exists()

    assert f"26.1.0 is now installed in {folder}" in install(make_channel()).stdout
    assert "already installed" in install("./no-such-channel").stdout
    assert main(["software-driver", "status", "--json"]) == 0
    status = json.loads(capsys.readouterr().out)
    assert (status["loader"], status["manifest"]) == _software_driver.installed()
    assert (status["version"], status["problem"]) == ("26.1.0", None)

    (folder / "notes.txt").write_text("mine")
    assert main(["software-driver", "remove"]) == main(["software-driver", "remove"]) == 0
    assert _software_driver.installed() is None
    assert contents(folder) == ["notes.txt"]


def test_two_installs_at_once_download_once(folder, make_channel):
    with ThreadPoolExecutor() as pool:
        outputs = [result.stdout for result in pool.map(install, [make_channel()] * 2)]
    assert sorted("Downloading" in output for output in outputs) == [False, True]
    assert contents(folder) == [_software_driver.PREFIX]


def test_a_failed_update_keeps_the_old_driver_and_a_good_one_replaces_it(folder, make_channel):
    install(make_channel())
    assert install(make_channel("26.2.0", manifest="other.json"), "--force", check=False).returncode == 1
    assert _software_install.status().version == "26.1.0"
    assert contents(folder) == [_software_driver.PREFIX]
    install(make_channel("26.3.0"), "--force")
    assert _software_install.status().version == "26.3.0"


def test_what_a_killed_install_left_is_no_driver_and_is_cleared(folder, make_channel):
    (folder / _software_install._STAGING / "lib").mkdir(parents=True)
    (folder / _software_install._STAGING / "lib/half").write_text("")
    assert _software_driver.installed() is None
    install(make_channel())
    assert contents(folder) == [_software_driver.PREFIX]
    assert not list(folder.rglob("half"))


def test_a_damaged_driver_is_reported_with_its_remedy(folder, make_channel, capsys):
    install(make_channel())
    (folder / _software_driver.PREFIX / _software_driver.LIBRARY).write_bytes(b"")
    assert main(["software-driver", "status"]) == 1
    assert "install --force" in capsys.readouterr().out


def test_a_channel_with_only_an_old_lavapipe_is_refused(folder, make_channel):
    result = install(make_channel("25.0.0"), check=False)
    assert result.returncode == 1
    assert "has no mesa-lavapipe >=26.1" in result.stderr
    assert contents(folder) == []


def test_the_command_does_not_exit_under_the_thread_that_delivered_its_result(folder, make_channel):
    code = """
        import asyncio, sys, time
        from gpulane.cli import main
        deliver = asyncio.BaseEventLoop.call_soon_threadsafe

        def deliver_and_linger(*args, **options):
            deliver(*args, **options)
            for _ in range(200):
                time.sleep(0.001)

        asyncio.BaseEventLoop.call_soon_threadsafe = deliver_and_linger
        print(main(["software-driver", "install", "--channel", sys.argv[1]]), len(sys._current_frames()))
    """
    assert run_python(code, make_channel("25.0.0")).stdout.endswith("\n1 1\n")


def test_offline_says_what_to_check(folder):
    with socket.socket() as closed:  # bound but not listening, so connections are refused
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/channel"
        result = install(url, check=False, env={"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"})
    assert result.returncode == 1
    assert result.stderr.startswith("gpulane: error: Could not install")
    assert "Check the network" in result.stderr
    assert contents(folder) == []


def test_without_the_extra_it_names_the_extra(folder, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "rattler", None)
    assert main(["software-driver", "install"]) == 1
    assert "pip install 'gpulane[software]'" in capsys.readouterr().err
    assert not folder.exists()


@pytest.mark.parametrize(
    ("target", "name", "value", "expected"),
    [
        (sys, "platform", "darwin", "is for Linux"),
        (platform, "machine", lambda: "riscv64", "this is riscv64"),
        (platform, "libc_ver", lambda: ("", ""), "another C library"),
    ],
)
def test_an_unsupported_platform_is_named(folder, monkeypatch, capsys, target, name, value, expected):
    with monkeypatch.context() as patch:
        patch.setattr(target, name, value)
        assert main(["software-driver", "install"]) == 1
    assert expected in capsys.readouterr().err


def test_a_folder_that_cannot_be_made_is_named(folder, make_channel):
    folder.write_text("a file")
    assert "Set GPULANE_SOFTWARE_DRIVER_DIR" in install(make_channel(), check=False).stderr


def test_the_real_driver_loads_after_the_systems_cxx_runtime_and_from_another_place(tmp_path, driver):
    if driver != "lavapipe":
        pytest.skip("this is about lavapipe")
    (tmp_path / "moved").symlink_to(_software_driver.folder())
    code = """
        import ctypes, os, sys
        ctypes.CDLL("libstdc++.so.6")
        from gpulane import _software_driver
        loader, os.environ["VK_DRIVER_FILES"] = _software_driver.installed()
        assert "rattler" not in sys.modules
        vk, instance, count = ctypes.CDLL(loader), ctypes.c_void_p(), ctypes.c_uint32()
        assert vk.vkCreateInstance((ctypes.c_uint64 * 8)(1), None, ctypes.byref(instance)) == 0
        vk.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), None)
        print(count.value, *{line.split()[-1] for line in open("/proc/self/maps") if "libstdc++" in line})
    """
    count, runtime = run_python(code, env={"GPULANE_SOFTWARE_DRIVER_DIR": tmp_path / "moved"}).stdout.split()
    assert count == "1"
    assert "LD_PRELOAD" in os.environ or _software_driver.PREFIX not in runtime
