"""Write a folder that tests and measures gpulane on a GPU machine with no network: bundle [FOLDER]."""

import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from .. import apt, conda, project, venv
from ..shell import DEV, ROOT, Failure, call, once, say
from .wheel import find_python

_SOURCES = ROOT / "tools" / "bundle"
_WORK = DEV / "bundle-work"
_PYTHON_VERSION = "3.12"
_MOST_BYTES = 50 << 20
_CONFORMANCE_NEEDS = ("pytest", "hypothesis")
_FROM_CHECKOUT = (
    "pyproject.toml",
    "tests/conftest.py",
    "tests/support",
    "tests/conformance",
    "benchmarks",
    "examples/llm",
)
# The Vulkan loader, and what NVIDIA's driver loads even where there is no display.
_SPARE_PACKAGES = [
    *("libvulkan1", "libegl1", "libglvnd0", "libglx0", "libgl1", "libopengl0", "libgles2"),
    *("libxext6", "libx11-6", "libxcb1", "libxau6", "libxdmcp6", "libbsd0", "libmd0"),
]
_TOOLS = [
    "bin/glslang",
    "lib/libVkLayer_khronos_validation.so",
    "share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json",
]
_GGML = ["lib/libggml-vulkan.so.0", "bin/llama-bench"]
_BUILD_HELPERS = """
import sys
sys.path += ["benchmarks", "tests/support"]
import _floor, scripted_nvml
_floor._library()
scripted_nvml.build(sys.argv[1])
"""


def run(arguments: list[str]) -> None:
    if len(arguments) > 1 or any(word.startswith("-") for word in arguments):
        raise Failure("bundle takes only the folder to write, which is .dev/bundle by default")
    if sys.platform != "linux" or not apt.available():
        raise Failure("bundle takes the Vulkan loader from apt, and so needs Debian or Ubuntu")
    folder = Path(arguments[0]).resolve() if arguments else DEV / "bundle"
    _WORK.mkdir(parents=True, exist_ok=True)
    python = _builder()
    files = [_SOURCES / "run.py", _libraries_archive(), _packages_archive(python), _gpulane_archive(python)]
    size = sum(file.stat().st_size for file in files)
    if size >= _MOST_BYTES:
        raise Failure(f"the bundle has {size / 2**20:.1f} MiB, and must stay under {_MOST_BYTES >> 20}")
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        shutil.copy(file, folder)
    say(f"Wrote {folder} ({size / 2**20:.1f} MiB). On the GPU machine, run: python3 {folder.name}/run.py")


def _requirements() -> list[str]:
    groups = venv.PROJECT["dependency-groups"]
    testing = [line for line in groups["test"] if line.startswith(_CONFORMANCE_NEEDS)]
    return [*venv.PROJECT["project"]["dependencies"], *groups["bench"], *testing]


def _builder() -> Path:
    """The Python of an environment of the bundle's version, with what a build needs."""
    venv.ensure()
    python = _WORK / "venv/bin/python"
    needs = [*venv.PROJECT["build-system"]["requires"], *_requirements()]

    def make() -> None:
        say(f"Creating an environment of Python {_PYTHON_VERSION}")
        call(find_python(_PYTHON_VERSION), "-m", "venv", "--clear", _WORK / "venv", quiet=True)
        call(python, "-m", "pip", "install", *needs, quiet=True)

    once("bundle-venv", needs, python, make)
    return python


def _pack(folder: Path, archive: Path) -> None:
    with tarfile.open(archive, "w:xz", preset=2) as packed:
        for path in sorted(folder.iterdir()):
            packed.add(path, path.name)


def _libraries_archive() -> Path:
    """The loader, the tools that tests and benchmarks call, and llama.cpp."""
    archive, tools, ggml = _WORK / "libraries.tar.xz", conda.tools(), conda.ggml()
    spare = apt.unpack("bundle", _SPARE_PACKAGES)

    def make() -> None:
        say("Packing libraries")
        with tempfile.TemporaryDirectory(dir=_WORK) as name:
            root = Path(name)
            _copy_with_libraries(tools, _TOOLS, root / "tools")
            _copy_with_libraries(ggml, _GGML, root / "ggml")
            (root / "spare-libraries").mkdir()
            for path in spare.rglob("lib*.so.?"):
                shutil.copy(path, root / "spare-libraries")
            _pack(root, archive)

    made = [(prefix, prefix.stat().st_mtime_ns) for prefix in (tools, ggml, spare)]
    once("bundle-libraries", [made, _TOOLS, _GGML], archive, make)
    return archive


def _copy_with_libraries(prefix: Path, names: list[str], target: Path) -> None:
    """Copy these files of a conda prefix, and the libraries that they load from it, but for the loader."""
    binaries = [prefix / name for name in names if not name.endswith(".json")]
    loaded = re.findall(r"(\S+) => (/.*) \(0x", call("ldd", *binaries, quiet=True))
    libraries = {
        f"lib/{name}"
        for name, path in loaded
        if Path(path).resolve().is_relative_to(prefix.resolve()) and not name.startswith("libvulkan.")
    }
    for name in {*names, *libraries}:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(prefix / name, target / name)
    for runtime in target.glob("lib/libstdc++*"):  # nine tenths of it are for debuggers
        call("strip", "--strip-debug", runtime, quiet=True)


def _packages_archive(python: Path) -> Path:
    """The Python packages of others, except NumPy: gpulane should meet the machine's own."""
    archive = _WORK / "packages.tar.xz"

    def make() -> None:
        say("Packing Python packages")
        with tempfile.TemporaryDirectory(dir=_WORK) as name:
            packages = Path(name, "packages")
            call(
                python,
                "-m",
                "pip",
                "install",
                "--no-compile",
                "--target",
                packages,
                *_requirements(),
                quiet=True,
            )
            for path in (*packages.glob("numpy*"), packages / "bin"):
                shutil.rmtree(path)
            _pack(Path(name), archive)

    once("bundle-packages", _requirements(), archive, make)
    return archive


def _gpulane_archive(python: Path) -> Path:
    """The working tree's package, tests and benchmarks. Only what changed is compiled."""
    archive = _WORK / "gpulane.tar.xz"
    say(f"Building gpulane for Python {_PYTHON_VERSION} (the first build takes a few minutes)")
    with tempfile.TemporaryDirectory(dir=_WORK) as name:
        root = Path(name)
        options = [f"-DGPULANE_HEADER_DIR={project.HEADERS}", *project.compiler_cache_options()]
        call(
            *(python, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--no-compile", ROOT),
            *("--target", root / "packages", f"--config-settings=build-dir={DEV / 'bundle-build'}"),
            env={**project.build_environment(), "SKBUILD_CMAKE_ARGS": ";".join(options)},
            quiet=True,
        )
        _copy_tests_and_benchmarks(root)
        _build_benchmark_helpers(python, root / "prebuilt")
        revision = (
            call("git", "describe", "--always", "--dirty", quiet=True) if (ROOT / ".git").exists() else ""
        )
        (root / "revision").write_text(f"{venv.PROJECT['project']['version']} {revision}".strip())
        _pack(root, archive)
    return archive


def _copy_tests_and_benchmarks(root: Path) -> None:
    for name in _FROM_CHECKOUT:
        (root / name).parent.mkdir(exist_ok=True)
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, root / name)
    for script in (root / "benchmarks").glob("[!_]*.py"):
        if "import noop_kernel" in script.read_text():  # it measures drivers that have no GPU beneath them
            script.unlink()


def _build_benchmark_helpers(python: Path, folder: Path) -> None:
    """See tools/bundle/compiler."""
    folder.mkdir()
    compiler = Path(shutil.copy(_SOURCES / "compiler", folder))
    env = {
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "CC": compiler.name,
        "CXX": compiler.name,
        "GPULANE_BUNDLE_RECORDING": "1",
        "GPULANE_HEADER_DIR": str(project.HEADERS),
    }
    call(python, "-c", _BUILD_HELPERS, _WORK / "scripted_nvml.so", env=env, quiet=True)
