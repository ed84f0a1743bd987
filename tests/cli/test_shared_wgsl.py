"""Shaders given as files, and the files that they include."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError, CompileError
from support import compile_glsl

OUT = "@group(0) @binding(0) var<storage, read_write> y: array<u32>;\n"
MAIN = OUT + "@compute @workgroup_size(1)\nfn main() { y[0] = answer(); }\n"
ANSWER = "fn answer() -> u32 { return 42; }"

vulkan_only = pytest.mark.parametrize("engine", ["vulkan"], indirect=True)


@pytest.fixture
def write(command):
    """Writes files in the test's own folder, and returns the path of the first."""

    def write(files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Path(next(iter(files)))

    return write


def answer(dev, source, **options):
    y = dev.zeros(1, "u4")
    dev.run(dev.kernel(source, **options), {(0, 0): y}, workgroups=1)
    return y.read()[0]


def failure(dev, source, **options):
    with pytest.raises(CompileError) as caught:
        dev.kernel(source, **options)
    return pickle.loads(pickle.dumps(caught.value))


def test_a_file_is_included_once_by_any_spelling(dev, write):
    files = {
        "src/k.wgsl": '#include "a/left.wgsl"\n  # include "right.wgsl" // too\n#include "base.wgsl";\n'
        + MAIN,
        "src/a/left.wgsl": '#include "../../lib/base.wgsl"\nfn answer() -> u32 { return BASE + TWO; }',
        "lib/right.wgsl": '#include "link.wgsl"\r\nconst TWO = 2u; // à'.encode("utf-16"),
        "lib/base.wgsl": "\ufeffconst BASE = 40u;",
    }
    path = write(files)
    Path("lib/link.wgsl").symlink_to("base.wgsl")
    assert answer(dev, path, include_dirs=["lib"]) == answer(dev, path, include_dirs=Path("lib")) == 42


@vulkan_only
def test_the_including_files_folder_comes_first_and_then_the_folders_in_order(dev, write):
    write(
        {f"{folder}/a.wgsl": ANSWER.replace("42", str(n)) for n, folder in enumerate(["own", "one", "two"])}
    )
    source = '#include "a.wgsl"\n' + MAIN
    assert answer(dev, write({"own/k.wgsl": source}), include_dirs=["one", "two"]) == 0
    assert answer(dev, source, include_dirs=["two", "one"]) == 2


@vulkan_only
def test_an_include_in_a_comment_is_a_comment(dev):
    comments = '// #include "a"\n/* /* */\n#include "b"\n#version 450\n*//*/\n#include "c"\n*/ // /*\n'
    assert answer(dev, comments + MAIN + ANSWER) == 42
    assert failure(dev, comments + '#include "d"').line == 8


@vulkan_only
def test_an_included_file_may_enable_what_it_needs(dev, write):
    half = "requires packed_4x8_integer_dot_product;\ndiagnostic(off, derivative_uniformity); // why\n"
    assert answer(dev, write({"k.wgsl": MAIN + '#include "a.wgsl"', "a.wgsl": half + ANSWER})) == 42


def test_an_error_names_the_real_file_and_line(dev, write):
    path = write({"k.wgsl": '// one\n#include "lib/a.wgsl"\n' + MAIN, "lib/a.wgsl": "\r\n\r\n" + ANSWER})
    write({"lib/a.wgsl": "\r\n// \u2028\r\n" + ANSWER.replace("42", "nope")})
    error, included = failure(dev, path), str(Path("lib/a.wgsl"))
    assert (error.file, error.line, error.column) == (included, 4, 29)
    assert str(error).startswith(f"{included}:4:29: ") and f"{included}:4:29 error: unresolved" in str(error)

    write({"lib/a.wgsl": "\n" * 9 + ANSWER, "k.wgsl": f'#include "lib/a.wgsl"\n{MAIN}{ANSWER}'})
    error = failure(dev, path)
    assert (error.file, error.line) == ("k.wgsl", 5) and f"{included}:10:" in str(error)
    error = failure(dev, path.read_text(), include_dirs=["."])
    assert (error.file, error.line) == (None, 5)


@vulkan_only
@pytest.mark.parametrize(
    ("files", "place", "cause"),
    [
        (
            {"src/a.wgsl": '\n#include "k.wgsl"'},
            ("a.wgsl", 2),
            r"cycle: src.k.wgsl -> src.a.wgsl -> src.k.wgsl",
        ),
        ({"src/a.wgsl": '#include "a.wgsl"'}, ("a.wgsl", 1), "cycle"),
        ({}, ("k.wgsl", 1), r'"a.wgsl" was not found in: src'),
        ({"src/a.wgsl/b": ""}, ("k.wgsl", 1), "was not found"),
        ({"src/a.wgsl": '#include "../b.wgsl"', "b.wgsl": ANSWER}, ("a.wgsl", 1), "outside the folders"),
        ({"src/a.wgsl": '#include "../src2/b"', "src2/b": ANSWER}, ("a.wgsl", 1), "outside the folders"),
        ({"src/a.wgsl": '#include "../absent"'}, ("a.wgsl", 1), "outside the folders"),
        ({"src/a.wgsl": "#include <b.wgsl>"}, ("a.wgsl", 1), "in the form"),
        ({"src/a.wgsl": b"\x03\x02\x23\x07"}, ("k.wgsl", 1), "not WGSL text"),
        (
            {"src/a.wgsl": '#include "0"'} | {f"src/{n}": f'#include "{n + 1}"' for n in range(101)},
            ("98", 1),
            "more than 100 deep",
        ),
    ],
)
def test_a_bad_include_is_explained(dev, write, files, place, cause):
    with pytest.raises(CompileError, match=cause) as caught:
        dev.kernel(write({"src/k.wgsl": '#include "a.wgsl"\n' + MAIN, **files}))
    assert (Path(caught.value.file).name, caught.value.line) == place


@vulkan_only
def test_nothing_is_read_outside_the_given_folders(dev, write):
    outside = write({"a.wgsl": ANSWER}).resolve()
    path = write({"src/k.wgsl": f'#include "{outside}"\n' + MAIN})
    assert "outside the folders" in str(failure(dev, path))
    assert answer(dev, path, include_dirs=["."]) == 42
    Path("src/link.wgsl").symlink_to(outside)
    assert "outside the folders" in str(failure(dev, '#include "link.wgsl"\n' + MAIN, include_dirs=["src"]))
    for source in ('#include "a.wgsl"\n' + MAIN, path.read_bytes()):
        assert "Give include_dirs=" in str(failure(dev, source))


@vulkan_only
def test_wrong_sources_and_folders(dev, write):
    write({"big.wgsl": " " * 2**23, "more.wgsl": " " * 2**23, "empty.wgsl": "\n"})
    for source, options, cause in [
        (Path("none.wgsl"), {}, "Cannot read the shader none.wgsl"),
        (Path("a\0b"), {}, "Cannot read the shader"),
        (Path("."), {}, "Cannot read the shader"),
        (Path("empty.wgsl"), {}, "is empty"),
        (Path("empty.wgsl"), {"language": "spirv"}, "is not SPIR-V"),
        ("k.wgsl", {}, r"give Path\('k.wgsl'\)"),
        (MAIN, {"include_dirs": ["none"]}, "none, given for included files, does not exist"),
        (MAIN, {"include_dirs": [3]}, "include_dirs"),
        ('#include "big.wgsl"\n#include "more.wgsl"', {"include_dirs": ["."]}, "16 MiB"),
    ]:
        with pytest.raises(ArgumentError, match=cause):
            dev.kernel(source, **options)


@vulkan_only
def test_a_file_of_spirv_is_known_by_its_content(dev, write):
    glsl = "#version 450\nlayout(binding = 0) buffer Y { uint y[]; };\nvoid main() { y[0] = 42; }"
    assert answer(dev, write({"k.bin": compile_glsl(glsl)})) == 42
    with pytest.raises(ArgumentError, match=r"is GLSL.+Compile it first"):
        dev.kernel(write({"k.comp": "/* A licence\n */\n// and more\n" + glsl}))


@vulkan_only
@pytest.mark.parametrize(
    ("odd", "name"),
    [
        ("\xa0", "no-break space"),
        ("\u200b", "zero width"),
        ("\u2212", "minus"),
        ("\x1b", "a character that is not"),
    ],
)
def test_a_character_that_only_looks_right_is_named(dev, odd, name):
    error = failure(dev, MAIN + "/* à€ */ " + ANSWER.replace(" 42", f" {odd}42"))
    assert f"U+{ord(odd):04X} ({name}" in str(error)


def test_the_cache_sees_a_change_in_an_included_file(engine, write, command, monkeypatch, tmp_path):
    monkeypatch.setenv("GPULANE_CACHE_DIR", str(tmp_path / "cache"))
    path = write({"k.wgsl": '#include "a.wgsl"\r\n' + MAIN, "lib/a.wgsl": ANSWER})
    command(f"cache warm k.wgsl -I lib --engine {engine}")
    with gpulane.Device(engine=engine, allow_software=True) as dev:
        assert (answer(dev, path, include_dirs=["lib"]), dev.cache_stats().misses) == (42, 0)
        write({"lib/a.wgsl": ANSWER.replace("42", "43")})
        assert (answer(dev, path, include_dirs=["lib"]), dev.cache_stats().misses) == (43, 1)


@vulkan_only
def test_commands_take_folders_and_a_service_finds_what_they_tuned(dev, write, command):
    path = write({"k.wgsl": '#include "a.wgsl"\n' + MAIN, "lib/a.wgsl": ANSWER})
    assert "k.wgsl:1:1: " in command("run k.wgsl y=zeros:1", status=1).err
    command("run k.wgsl y=zeros:1 --include-dir lib")
    assert np.load("y.out.npy").tolist() == [42]
    assert "the shader" in command("run k.wgsl y=zeros:1 -I lib --save y=lib/a.wgsl", status=2).err

    command("tune k.wgsl y=zeros:1 -I lib --budget 0.001 --store tuned")
    options = {"shape": {"y": [1]}, "include_dirs": ["lib"]}
    assert gpulane.tuned(dev, gpulane.Sweep("k", path, **options), store="tuned") == gpulane.Candidate("k")
    write({"lib/a.wgsl": "\n" + ANSWER.replace("42", "nope")})
    sweep = gpulane.Sweep("k", path, **options)
    with pytest.warns(gpulane.TuningWarning, match="another source"):
        assert gpulane.tuned(dev, sweep, store="tuned") is None
    with pytest.raises(CompileError, match=r"a\.wgsl:2:"):
        sweep.kernel(dev, sweep.candidates[0])
