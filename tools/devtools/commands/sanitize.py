"""Run the core under ASan with UBSan, TSan and libFuzzer: sanitize [--quick] [address|thread|fuzz ...]."""

import argparse
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import apt, project, venv
from ..shell import DEV, ROOT, Failure, call, say
from . import test

_PARTS = ("address", "thread", "fuzz")
_FUZZ = ROOT / "tests/fuzz"
_READERS = ("wgsl", "spirv", "cache")
_RUNTIMES = {"address": "asan", "thread": "tsan"}
_EVERYTHING = ["tests/faults", "tests/conformance", "tests/shader"]
_QUICK = [
    "tests/faults/test_busy_device.py",
    "tests/faults/test_device_loss.py",
    "tests/conformance/test_copies_and_fills.py",
    "tests/conformance/test_loops.py",
    "tests/conformance/test_parameters.py",
    "tests/conformance/test_planned_scratch.py",
    "tests/conformance/test_random_workloads.py",
    "tests/conformance/test_scheduling.py",
]

# Python and the drivers are not instrumented, and keep memory until exit by design.
_OPTIONS = {
    "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1:die_after_fork=0"
    f":allocator_may_return_null=1:suppressions={_FUZZ / 'tsan.supp'}",
}

# An editable install finds its own _core ahead of PYTHONPATH, so this goes ahead of that.
_SITECUSTOMIZE = """
import importlib.util, sys

class Finder:
    def find_spec(name, path=None, target=None):
        file = {modules!r}.get(name)
        return file and importlib.util.spec_from_file_location(name, file)

sys.meta_path.insert(0, Finder)
"""


def _runtime(clang: str, name: str) -> Path | None:
    folders = (
        call(clang, "-print-runtime-dir", quiet=True).strip(),
        call(clang, "-print-resource-dir", quiet=True).strip(),
    )
    machine = call(clang, "-dumpmachine", quiet=True).split("-")[0]
    paths = [
        Path(folders[0], f"libclang_rt.{name}.so"),
        Path(folders[1], f"lib/linux/libclang_rt.{name}-{machine}.so"),
    ]
    return next((path for path in paths if path.exists()), None)


def _clang() -> str:
    """A Clang that has its sanitizers' runtimes. Before 18, they fail under newer kernels' address layout."""
    for version in range(25, 17, -1):
        if (clang := shutil.which(f"clang++-{version}")) and _runtime(clang, "tsan"):
            return clang
    apt.install(["clang-19", "libclang-rt-19-dev", "llvm-19"])
    return "clang++-19"


def _build(clang: str, sanitizer: str, quick: bool) -> Path:
    say(f"Building with -fsanitize={sanitizer}")
    folder = DEV / "sanitize" / (f"{sanitizer}-quick" if quick else sanitizer)
    options = [
        f"-DSANITIZER={sanitizer}",
        f"-DCMAKE_CXX_COMPILER={clang}",
        f"-DCMAKE_CXX_FLAGS={'-O0' if quick else '-O1'}",
        "-DCMAKE_BUILD_TYPE=None",
        f"-DPython_EXECUTABLE={venv.PYTHON}",
        f"-DGPULANE_HEADER_DIR={project.HEADERS}",
        project.DOCTEST_OPTION,
    ]
    call("cmake", "-S", _FUZZ, "-B", folder, "-GNinja", *options, env=project.build_environment(), quiet=True)
    call("cmake", "--build", folder, env=project.build_environment(), quiet=True)
    return folder


def _test_core(sanitizer: str, folder: Path) -> None:
    """All of this program is instrumented, so it needs none of _OPTIONS, and leaks count."""
    project.build_core_tests(folder)
    program = folder / "gpulane/tests/core/core_tests"
    output = call(program, env={"TSAN_OPTIONS": "halt_on_error=1"}, quiet=True)
    say(f"The core's unit tests under -fsanitize={sanitizer}: {output.splitlines()[-3]}")


def _test(clang: str, sanitizer: str, folder: Path, quick: bool, env: dict[str, str]) -> None:
    (core,) = folder.glob("gpulane/native/bindings/_core*.so")
    (hooks,) = folder.glob("gpulane/native_hooks/_gpulane_testing*.so")
    modules = {"gpulane._core": str(core), "_gpulane_testing": str(hooks)}
    site = folder / "site"
    site.mkdir(exist_ok=True)
    (site / "sitecustomize.py").write_text(_SITECUSTOMIZE.format(modules=modules))
    # The runtime must come first in the process, and finds the C++ library's throw only if that is loaded.
    preload = f"{_runtime(clang, _RUNTIMES[sanitizer])}:libstdc++.so.6"
    env = {**env, **_OPTIONS, "LD_PRELOAD": preload, "PYTHONPATH": f"{site}:{ROOT / 'python'}"}
    loaded = call(venv.PYTHON, "-c", "from gpulane import _core; print(_core.__file__)", env=env, quiet=True)
    if loaded.strip() != str(core):
        raise Failure(f"Python did not load the sanitized core: {loaded}")
    # A report goes to descriptor 2 and ends the process, so pytest must not be holding that back.
    options = ["-q", "--capture=sys", "-p", "no:cacheprovider", *(_QUICK if quick else _EVERYTHING)]
    output = call(venv.PYTHON, "-m", "pytest", *options, env=env, quiet=True)
    say(f"Under -fsanitize={sanitizer}: {output.splitlines()[-1]}")


def _fuzz(reader: str, folder: Path, seconds: int, env: dict[str, str]) -> None:
    corpus = DEV / "sanitize/corpus" / reader
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in (_FUZZ / "seeds" / reader).glob("*"):
        if seed.suffix != ".comp":
            shutil.copy(seed, corpus)
            continue
        for target in ("vulkan1.0", "vulkan1.3"):
            glslang = Path(env["GPULANE_TEST_PREFIX"], "bin/glslang")
            call(glslang, "--target-env", target, seed, "-o", corpus / f"{seed.stem}-{target}", quiet=True)
    options = [f"-max_total_time={seconds}", "-timeout=30", f"-dict={_FUZZ / reader}.dict"]
    output = call(folder / f"fuzz_{reader}", *options, f"-artifact_prefix={corpus}-", corpus, quiet=True)
    say(f"Fuzzed the {reader} reader: {output.splitlines()[-1]}")


def run(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="tools/dev sanitize", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the part that CI runs")
    parser.add_argument("--seconds", type=int, help="for each fuzzer (default 120, or 10 with --quick)")
    parser.add_argument("parts", nargs="*", metavar="|".join(_PARTS))
    args = parser.parse_args(arguments)
    parts = args.parts or _PARTS
    if not set(parts) <= set(_PARTS):
        parser.error(f"the parts are {', '.join(_PARTS)}")
    if sys.platform != "linux":
        raise Failure("sanitize runs on Linux only")
    env, clang = test.environment(), _clang()
    wanted = {"address" if part == "fuzz" else part for part in parts}
    builds = {sanitizer: _build(clang, sanitizer, args.quick) for sanitizer in sorted(wanted)}
    for sanitizer in _RUNTIMES:
        if sanitizer in parts:
            _test_core(sanitizer, builds[sanitizer])
    seconds = args.seconds or (10 if args.quick else 120)
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(_test, clang, s, builds[s], args.quick, env) for s in _RUNTIMES if s in parts]
        if "fuzz" in parts:
            jobs += [pool.submit(_fuzz, reader, builds["address"], seconds, env) for reader in _READERS]
    for job in jobs:
        job.result()
