"""Imports point one way in C++ and in Python, and the extension holds nothing that is only for tests."""

import ast
import os
import re
import shutil
import subprocess
from pathlib import Path

import gpulane
from gpulane import _core
from support.drivers import missing

ROOT = Path(__file__).parents[1]
SOURCES = {
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "python").rglob("*.py")
}
# A buffer, a kernel, a recorder and a graph each have a `.device`, whose type they name for type checkers.
OWNER = "gpulane._compute.device"


def home_of(module, name):
    """The module that is loaded for `module.name`. `gpulane` itself only forwards, at a name's first use."""
    if f"{module}.{name}" in SOURCES:
        return f"{module}.{name}"
    if module == "gpulane" and name in gpulane._MODULE_OF:
        return f"gpulane.{gpulane._MODULE_OF[name]}"
    return module


def imports_of(module):
    """The package's modules that this one imports anywhere: in functions and for type checkers too."""
    package = module if SOURCES[module].name == "__init__.py" else module.rpartition(".")[0]
    found = set()
    tree = ast.parse(SOURCES[module].read_text(encoding="utf-8"))
    blocks = [
        node for node in tree.body if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    ]
    for_types = {node for block in blocks for node in block.body}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            parent = package.rsplit(".", node.level - 1)[0] if node.level else None
            base = ".".join(filter(None, [parent, node.module]))
            if not (base == OWNER and node in for_types):
                found |= {home_of(base, alias.name) for alias in node.names}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "gpulane":
            found.add(home_of("gpulane", node.attr))
    return (found & SOURCES.keys()) - {module, "gpulane"}


def circles(imports):
    """Each set of modules that all reach one another."""

    def reach(module, seen):
        for other in imports[module] - seen:
            seen.add(other)
            reach(other, seen)
        return seen

    reached = {module: reach(module, set()) for module in imports}
    groups = {tuple(sorted(other for other in reached[one] if one in reached[other])) for one in imports}
    return sorted(groups - {()})


def test_the_package_has_no_import_circle():
    imports = {module: imports_of(module) for module in SOURCES}
    assert circles(imports) == []
    imports["gpulane._compute.dawn"].add("gpulane._compute.adapters")
    assert ("gpulane._compute.adapters", "gpulane._compute.dawn") in circles(imports)


def test_the_package_uses_every_function_and_class_of_the_extension():
    """What only tests use belongs in tests/native_hooks."""
    text = "".join(path.read_text(encoding="utf-8") for path in SOURCES.values())
    used = set(re.findall(r"\b_?core\.(\w+)", text))
    assert {name for name in vars(_core) if not name.startswith("__")} - used == set()
    assert not hasattr(_core.DiskCache, "store")


def test_an_include_that_points_the_wrong_way_fails_the_build(tmp_path):
    cmake = shutil.which("cmake") or missing("cmake")
    headers = os.environ.get("GPULANE_HEADER_DIR") or missing("GPULANE_HEADER_DIR")
    for folder in ("cmake", "native"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "CMakeLists.txt", tmp_path)
    options = ["-GNinja", "-DGPULANE_BINDINGS=OFF", f"-DGPULANE_HEADER_DIR={headers}"]
    subprocess.run(
        [cmake, "-S", tmp_path, "-B", tmp_path / "build", *options], check=True, capture_output=True
    )

    wrong = {
        "base": '#include "drivers/adapter.h"',
        "drivers": "#  include <runtime/open.h>",
        "engines": '#include "../discover/types.h"',
    }
    for layer, line in wrong.items():
        header = tmp_path / "native" / layer / "wrong.h"
        header.write_text(line)
        target = f"gpulane_{layer}" + "_includes" * (layer != "base")  # or the layers below would compile
        command = [cmake, "--build", tmp_path / "build", "--target", target]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode != 0 and f"native/{layer}/wrong.h includes" in result.stdout
        header.unlink()
