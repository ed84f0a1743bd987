"""Type-check the core for macOS, and test it against a double of Metal; arguments go to pytest."""

import json
import os
import sys
import sysconfig
from pathlib import Path

from .. import apt, darwin, project, venv
from ..darwin import FOLDER, TESTS
from ..shell import ROOT, call, left_out, say

# What only macOS compiles, and the file that asks which platform it is on.
_SOURCES = ("*.mm", "*_macos.cpp", "macos/*.cpp", "runtime/open.cpp")
# The functions of gpulane::drivers that double/dawn.cpp comes between, as their symbols begin.
_WRAPPED = {"SET_DAWN_SOURCE": "15set_dawn_source", "DAWN_COMPILE": "10DawnDevice7compile"}
_CONFORMANCE = ["tests/conformance", "--engine=metal", "--driver=system"]
_REAL_DAWN = ["tests/metal/test_real_dawn.py", "--real-dawn"]
_PASSES = [
    ["tests/metal", f"--ignore={_REAL_DAWN[0]}"],
    _REAL_DAWN,
    _CONFORMANCE,
    [*_CONFORMANCE, "--discrete"],
]


def build_double(build: Path, headers: Path) -> dict[str, str]:
    """Link the extension as macOS has it, and return the variables that make Python load that one.

    The rest of it is taken, already compiled, from the Linux build in `build`: the linker leaves Linux's
    probes and the absent Metal engine in their archives, because it has seen macOS's first.
    """
    bindings = build / "native/bindings"
    layers = [
        archive for path in (ROOT / "native").iterdir() for archive in build.glob(f"libgpulane_{path.name}.a")
    ]
    symbols = call(
        "nm", "--defined-only", "--extern-only", "-j", build / "libgpulane_drivers.a", quiet=True
    ).split()
    wrapped = {
        macro: next(symbol for symbol in symbols if symbol.startswith(f"_ZN7gpulane7drivers{name}E"))
        for macro, name in _WRAPPED.items()
    }
    compiler = [
        *(darwin.clang(), "-std=c++20", "-Wall", "-Werror", "-fPIC", "-fobjc-arc", *darwin.OBJC_OPTIONS),
        *(f"-I{ROOT / 'native'}", f"-isystem{headers}", f"-isystem{sysconfig.get_path('include')}"),
        *("-DGPULANE_VULKAN_PLATFORM=0", *(f'-D{macro}="{symbol}"' for macro, symbol in wrapped.items())),
    ]
    sources = [path for pattern in _SOURCES for path in (ROOT / "native").rglob(pattern)]
    objects = {
        path: FOLDER / f"{path.parent.name}_{path.name}.o" for path in [*sources, *TESTS.rglob("*.cpp")]
    }
    say("Building the extension for the double")
    darwin.in_parallel([[*compiler, "-c", source, "-o", target] for source, target in objects.items()])
    call(
        *(darwin.clang(), "-shared", "-o", FOLDER / "_core.so", *objects.values()),
        *(*bindings.glob("CMakeFiles/_core.dir/**/*.o"), *bindings.glob("libnanobind*.a")),
        *("-Wl,--start-group", *layers, "-Wl,--end-group"),
        *(f"-Wl,--wrap={symbol}" for symbol in wrapped.values()),
        quiet=True,
    )
    paths = [TESTS / "site", TESTS, *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "GPULANE_TEST_METAL": str(FOLDER),
        "GPULANE_TEST_METAL_COMPILER": json.dumps(compiler),
    }


def run(arguments: list[str]) -> None:
    if sys.platform != "linux" or os.uname().machine != "x86_64" or not apt.available():
        left_out("the checks for macOS", "they run on x86-64 Linux with Debian's packages")
        return
    project.build("test")
    darwin.declare_metal(venv.PYTHON)
    if not arguments:
        darwin.type_check(venv.PYTHON, project.HEADERS)
    env = project.runtime_environment() | build_double(project.BUILD, project.HEADERS)
    env |= darwin.prepare_real_dawn(venv.PYTHON)
    pytest = [venv.PYTHON, "-m", "pytest", "-p", "no:cacheprovider", "-p", "double.plugin"]
    say("Testing against the double")
    if arguments:
        call(*pytest, *arguments, env=env)
    else:
        darwin.in_parallel([[*pytest, "-q", *options] for options in _PASSES], env)
