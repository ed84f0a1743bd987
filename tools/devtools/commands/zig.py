"""Compile and link the extension for macOS on Arm, with zig. Nothing is run."""

import sys

from .. import apt, darwin, project, venv
from ..shell import DEV, ROOT, Failure, call, left_out, say

_FOLDER = DEV / "zig"
_TARGET = "aarch64-macos.13.3"
_ZIG = [venv.PYTHON, "-m", "ziglang", "c++", "-target", _TARGET, "-g0", "-fno-sanitize=undefined"]
_ENVIRONMENT = {f"ZIG_{scope}_CACHE_DIR": str(_FOLDER / "cache") for scope in ("GLOBAL", "LOCAL")}
_OPTIONS = [
    *("-O0", "-Wunguarded-availability", "-Wno-nullability-completeness"),
    # zig brings the C library's headers and libc++. Only Metal's are ours.
    *("-idirafter", darwin.TESTS / "double/include", f"-I{darwin.FOLDER}"),
]
_LIST_IMPORTS = """
import lief, sys
lief.logging.disable()
binary = lief.parse(sys.argv[1])  # its symbols do not keep it alive
print(*(symbol.name for symbol in binary.imported_symbols))
"""


def run(arguments: list[str]) -> None:
    if arguments:
        raise Failure("zig takes no arguments")
    if sys.platform != "linux" or not apt.available():
        left_out("the build for macOS", "it runs on Linux with Debian's packages")
        return
    venv.ensure()
    venv.install("zig", ["ziglang~=0.15.1", darwin.LIEF])
    darwin.declare_metal(venv.PYTHON)
    commands = darwin.compile_commands(venv.PYTHON, project.HEADERS)
    objects = {path: _FOLDER / f"{index}-{path.name}.o" for index, path in enumerate(commands)}
    _FOLDER.mkdir(exist_ok=True)
    say(f"Compiling {len(commands)} files for macOS on Arm")
    darwin.in_parallel(
        [[*_ZIG, *words[1:], *_OPTIONS, "-c", path, "-o", objects[path]] for path, words in commands.items()],
        _ENVIRONMENT,
    )
    say("Linking")
    module = _FOLDER / "_core.so"
    # Python and Apple's frameworks are not here, so the linker leaves every missing symbol to the loader.
    link = [*_ZIG, "-shared", "-undefined", "dynamic_lookup", "-o", module, *objects.values()]
    call(*link, env=_ENVIRONMENT, quiet=True)
    imports = call(venv.PYTHON, "-c", _LIST_IMPORTS, module, quiet=True).split()
    if missing := [name for name in imports if "gpulane" in name or "nanobind" in name]:
        raise Failure(f"nothing that macOS builds defines {', '.join(missing)}")
    say(f"{module.relative_to(ROOT)} imports {len(imports)} symbols, and none of them is gpulane's own")
