"""The first start on a machine with no GPU, whatever Vulkan drivers and older libraries it has."""

import os
import subprocess
import sys
import textwrap

import pytest

from gpulane import _software_driver, _software_libraries
from support import run_gpulane, run_python, system_vulkan
from support.drivers import missing

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the software driver is for Linux"),
    pytest.mark.usefixtures("without_gpu"),
]

SEVEN = """
@group(0) @binding(0) var<storage, read_write> x: array<u32>;
@compute @workgroup_size(1) fn f() { x[0] = 7; }
"""
COMPUTE = f"""
import gpulane, numpy as np, sys
def compute(engine="auto"):
    with gpulane.Device(engine=engine, allow_software=True, cache_dir=False) as dev:
        x = dev.zeros(1, np.uint32)
        dev.run(dev.kernel({SEVEN!r}), {{"x": x}}, threads=1)
        print(dev.engine, x.read())
"""
OPEN = """
    import gpulane
    try:
        gpulane.Device()
    except gpulane.NoDeviceError as error:
        print(error)
"""
# Another library's C exit handler, which says whether the parent or the child runs it.
EXIT_HANDLER = """
import ctypes, gpulane, os, sys, warnings
warnings.simplefilter("ignore")  # Python's own, on forking with threads
libc = ctypes.PyDLL(None)
libc.strdup.restype = ctypes.c_void_p
words = ctypes.c_void_p(libc.strdup(b"parent"))
libc["__cxa_atexit"](libc.puts, words, None)

def exit_in_child(fork):
    if (child := fork()) == 0:
        libc.strcpy(words, b"child")
        libc.exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
"""


@pytest.fixture
def old_mesa(tmp_path):
    return system_vulkan.with_old_mesa(tmp_path)


@pytest.fixture(params=["this machine", "a loader alone", "Mesa 22.3"])
def machine(request, tmp_path):
    if request.param == "a loader alone":
        return system_vulkan.with_only_a_loader(tmp_path)
    if request.param == "Mesa 22.3":
        return system_vulkan.with_old_mesa(tmp_path)
    return system_vulkan.AS_INSTALLED


def test_both_engines_compute_and_nothing_is_printed(machine):
    result = run_python(COMPUTE + "compute(); compute('dawn')", env=machine)
    assert (result.stdout, result.stderr) == ("vulkan [7]\ndawn [7]\n", "")


def test_the_software_driver_loads_after_discovery_has_loaded_older_libraries(old_mesa):
    code = """
        gpulane.discover()
        assert "libxcb-dri3" in open("/proc/self/maps").read()
        compute("dawn")
        print(gpulane.discover(rescan=True).gpus)
    """
    assert run_python(COMPUTE + textwrap.dedent(code), env=old_mesa).stdout == "dawn [7]\n()\n"


def test_a_usable_software_driver_of_the_systems_is_listed_too(tmp_path):
    other = os.environ.get("GPULANE_TEST_SWIFTSHADER") or missing("GPULANE_TEST_SWIFTSHADER")
    code = """
        for adapter in gpulane.adapters():
            gpulane.Device(adapter=adapter, engine="dawn").close()
            print(adapter.name.split()[0])
    """
    env = {**system_vulkan.with_only_a_loader(tmp_path), "VK_ADD_DRIVER_FILES": other}
    assert sorted(run_python(COMPUTE + textwrap.dedent(code), env=env).stdout.split()) == [
        "SwiftShader",
        "llvmpipe",
    ]


def test_the_software_driver_computes_beside_an_old_cxx_runtime():
    """Through wgpudawn, which is built for such systems as gpulane's wheels are. This build is not."""
    runtime = os.environ.get("GPULANE_TEST_OLD_LIBSTDCXX") or missing("GPULANE_TEST_OLD_LIBSTDCXX")
    code = """
        import ctypes, sys, wgpudawn
        ctypes.CDLL(sys.argv[1])
        device = wgpudawn.gpu.request_adapter_sync().request_device_sync()
        stage = {"module": device.create_shader_module(code=sys.argv[2])}
        pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
        x = device.create_buffer(size=4, usage="STORAGE|COPY_SRC")
        entries = [{"binding": 0, "resource": {"buffer": x}}]
        commands = device.create_command_encoder()
        run = commands.begin_compute_pass()
        run.set_pipeline(pipeline)
        layout = pipeline.get_bind_group_layout(0)
        run.set_bind_group(0, device.create_bind_group(layout=layout, entries=entries))
        run.dispatch_workgroups(1)
        run.end()
        device.queue.submit([commands.finish()])
        print(device.queue.read_buffer(x)[0])
    """
    loader, manifest = _software_driver.installed()
    env = {"LD_PRELOAD": runtime, "VK_DRIVER_FILES": manifest}
    assert run_python(code, loader, SEVEN, env=env).stdout == "7\n"


def test_opening_a_device_never_changes_the_environment(old_mesa, tmp_path):
    """setenv races with getenv on every other thread."""
    spy = """
        #include <stdio.h>
        int setenv(const char* name, const char* value, int replace) { return puts(name) < 0; }
        int unsetenv(const char* name) { return puts(name) < 0; }
    """
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "spy.so"], input=spy.encode(), check=True
    )
    code = COMPUTE + "import os; os.putenv('BEFORE', ''); compute('dawn'); os.putenv('AFTER', '')"
    said = run_python(code, env={**old_mesa, "LD_PRELOAD": tmp_path / "spy.so", "LC_ALL": "C.UTF-8"}).stdout
    assert "dawn [7]" in said and "BEFORE\nAFTER\n" in said.replace("dawn [7]\n", "")


def test_without_the_software_driver_the_error_says_why_mesa_is_not_used(old_mesa, tmp_path):
    said = run_python(OPEN, env={**old_mesa, "GPULANE_SOFTWARE_DRIVER_DIR": tmp_path}).stdout
    assert "gpulane software-driver install" in said
    assert "Mesa 22.3" in said and "cannot be used, as" in said


def test_a_software_driver_that_does_not_load_is_reported_with_the_cause(machine, tmp_path):
    prefix = tmp_path / _software_driver.PREFIX
    (prefix / "lib").mkdir(parents=True)
    for name in (_software_driver.LOADER, _software_driver.LIBRARY, _software_driver.MANIFEST):
        (prefix / name).touch()
    said = run_python(OPEN, env={**machine, "GPULANE_SOFTWARE_DRIVER_DIR": tmp_path}).stdout
    assert "the software driver does not load" in said and "libvulkan_lvp.so: file too short" in said
    assert "software-driver status" in said and "software-driver install" not in said


def test_a_package_that_has_lost_its_relay_says_so():
    code = "import gpulane._compute.dawn as dawn; dawn._RELAY = 'lost/libvulkan.so.1'"
    result = run_python(f"{code}\n{COMPUTE}\ncompute()", check=False)
    assert result.returncode == 1
    assert "lost/libvulkan.so.1, which does not load" in result.stderr.splitlines()[-1]


def test_an_installation_by_the_first_release_is_repaired_without_a_download(tmp_path):
    def library(path, source, *options):
        path.parent.mkdir(parents=True, exist_ok=True)
        command = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", f"-Wl,-soname,{path.name}", "-o", path]
        subprocess.run([*command, *options], input=source.encode(), check=True)
        return path

    prefix = tmp_path / "driver" / _software_driver.PREFIX
    library(tmp_path / "system/libwindow.so.1", "void older(void) {}")
    newer = library(prefix / "lib/libwindow.so.1", "void newer(void) {}")
    source = "void newer(void); void vk_icdGetInstanceProcAddr(void) { newer(); }"
    driver = library(prefix / _software_driver.LIBRARY, source, newer, "-Wl,-rpath,$ORIGIN")
    library(prefix / _software_driver.LOADER, "void vkGetInstanceProcAddr(void) {}")
    (prefix / _software_driver.MANIFEST).touch()
    env = {"GPULANE_SOFTWARE_DRIVER_DIR": prefix.parent, "LD_LIBRARY_PATH": tmp_path / "system"}

    before = run_gpulane("software-driver", "status", env=env, check=False).stdout
    assert "undefined symbol: newer" in before and "--force" not in before
    run_gpulane("software-driver", "install", "--channel", tmp_path / "no channel", env=env)
    assert _software_libraries.shared_names(driver) == set()


@pytest.mark.parametrize("call", ["discover(rescan=True)", "adapters()"])
def test_looking_for_gpus_leaves_a_childs_exit_handlers_alone(old_mesa, call):
    code = f"""
        for _ in range(2):
            gpulane.{call}
            assert "libvulkan_lvp" in open("/proc/self/maps").read()
            exit_in_child(os.fork)
    """
    result = run_python(EXIT_HANDLER + textwrap.dedent(code), env=old_mesa)
    assert result.stdout.split() == ["child", "child", "parent"]


def test_a_device_opens_on_both_sides_of_a_fork_that_follows_discovery(old_mesa):
    code = """
        import os
        gpulane.adapters()
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        compute()
    """
    assert run_python(COMPUTE + textwrap.dedent(code), env=old_mesa).stdout == "vulkan [7]\n" * 2


def test_a_child_forked_behind_pythons_back_still_ends_with_its_status(old_mesa):
    code = EXIT_HANDLER + "gpulane.adapters(); exit_in_child(libc.fork)"
    assert run_python(code, env=old_mesa).stdout.split()[-1] == "parent"


def test_the_first_compile_works_in_the_last_exit_handler():
    code = "import atexit; atexit.register(lambda: compute())" + COMPUTE + "gpulane.adapters()"
    result = run_python(code)
    assert (result.stdout, result.stderr) == ("vulkan [7]\n", "")
