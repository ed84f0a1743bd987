"""Archives, files for single fields, and the names that other compilers leave in SPIR-V."""

import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from support import compile_glsl
from support.shaders import reader

FIRST_TWO = reader(["array<f32>"], ["x[0]", "x[1]"])
ITEMS = reader(["struct Item { id: u32, at: vec3f }", "array<Item>"], ["x[1].id", "x[1].at.x"])
ONE, OTHER = np.float32([1, 2]), np.float32([3, 4])


@pytest.fixture
def run(command):
    """The result, or with status=2 the error."""

    def run(words, source=FIRST_TWO, status=0):
        done = command(f"run k.wgsl y=zeros:2 --workgroups 1 {words}", source, status=status)
        return done.err if status else np.load("y.out.npy").tolist()

    return run


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_gives_the_array_that_is_named_or_its_only_one(run, save):
    save("only.npz", ONE.astype(">f4"))
    save("both.npz", other=OTHER, x=ONE)
    assert run("x=only.npz") == run("x=both.npz") == [1, 2]
    assert run("x=both.npz:other") == [3, 4]
    assert "no array named z. It has: other, x" in run("x=both.npz:z", status=2)
    save("neither.npz", a=ONE, b=OTHER)
    assert run(run("x=neither.npz", status=2).split()[-1]) == [1, 2]


def test_an_archive_may_hold_each_member_of_a_struct(run):
    np.savez("items.npz", at=np.arange(6.0).reshape(2, 3), id=[7, 8])
    assert run("x=items.npz --cast", ITEMS) == run("x.id=items.npz x.at=items.npz --cast", ITEMS) == [8, 3]


def test_a_file_that_is_longer_than_its_array(run, command):
    np.save("x.npy", ONE)
    saved = Path("x.npy").read_bytes()
    Path("x.npy").write_bytes(saved.replace(b"\n", b"\r\n"))
    assert "line ends were converted" in run("x=x.npy", status=2)
    Path("x.npy").write_bytes(saved * 2)
    assert f"{len(saved)} bytes after its array" in command("run k.wgsl y=zeros:2 --workgroups 1 x=x.npy").err
    assert np.load("y.out.npy").tolist() == [1, 2]


def test_a_bad_archive_is_refused(run):
    np.savez("pickled.npz", x=np.array([{}]))
    np.savez_compressed("whole.npz", x=np.arange(1000, dtype="f4"))
    data = Path("whole.npz").read_bytes()
    Path("cut.npz").write_bytes(data[:-30])
    Path("damaged.npz").write_bytes(data[:300] + bytes(50) + data[350:])
    with zipfile.ZipFile("other.npz", "w") as archive:
        archive.writestr("data.pkl", "")
    with zipfile.ZipFile("boastful.npz", "w") as archive, archive.open("x.npy", "w") as entry:
        np.lib.format.write_array_header_1_0(
            entry, {"descr": "<f4", "fortran_order": False, "shape": (2**50,)}
        )
    for name in ("pickled", "cut", "damaged", "other", "boastful"):
        assert "not a whole .npz file of numbers" in run(f"x={name}.npz", status=2)


def test_an_archive_is_an_input_that_no_result_replaces(command):
    np.savez("data.npz", x=ONE)
    line = "profile k.wgsl x=data.npz:x y=zeros:2 --trace data.npz"
    assert "would replace an input" in command(line, FIRST_TWO, status=2).err


def test_a_file_for_one_field_follows_the_same_rules(run):
    for dtype, cast in (("f4", ""), ("f8", "--cast")):
        np.save("padded.npy", np.arange(12, dtype=dtype).reshape(3, 4))
        np.save("flat.npy", np.arange(12, dtype=dtype))
        assert run(f"x.id=7,8,9 x.at=padded.npy {cast}", ITEMS) == [8, 4]
        assert "fits both" in run(f"x.id=7,8,9 x.at=flat.npy {cast}", ITEMS, status=2)
    np.save("ids.npy", np.int16([7, 8]))
    assert "use --cast" in run("x.id=ids.npy x.at=zeros:2", ITEMS, status=2)
    assert run("x.id=ids.npy x.at=zeros:2 --cast", ITEMS) == [8, 0]
    np.save("three.npy", np.float32([1, 2, 3]))
    pair = reader(["struct P { a: vec2f, b: f32 }", "P"], ["x.a.x", "x.b"])
    assert "holds more than 'vec2<f32>'" in run("x.a=three.npy x.b=1", pair, status=2)


@pytest.mark.parametrize("dtype", ["f2", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_a_cast_is_advised_only_where_it_works(run, dtype):
    words = reader(["array<u32>"], ["x[0] & 0xffff", "0"])
    np.save("x.npy", weights := np.array([0.25, 0.5, 1.5, 3], dtype))
    message = run("x=x.npy", words, status=2)
    assert "view(np.uint32)" in message and "--cast" not in message
    np.save("x.npy", weights.view(np.uint32))
    assert run("x=x.npy", words)[0] == weights.view("u2")[0]
    np.save("x.npy", np.array([2**40]))
    message = run("x=x.npy", words, status=2)
    assert "1099511627776 does not fit uint32" in message and "--cast" not in message


GLSL = """#version 450
layout(local_size_x = 1) in;
layout(binding = 0) buffer Block { float values[]; } result_1;
layout(push_constant) uniform Params { float first; float second; } params_1;
void main() { result_1.values[0] = params_1.first - params_1.second; }"""
BY_PLACE = "0:0=zeros:1 push_constants.first=3 push_constants.second=1"


def renamed(old, new):
    assert len(old) == len(new)
    return lambda: compile_glsl(GLSL).replace(old.encode(), new.encode())


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
@pytest.mark.parametrize(
    ("module", "words"),
    [
        (lambda: compile_glsl(GLSL), BY_PLACE),
        (lambda: compile_glsl(GLSL), "result_1=zeros:1 first=3 second=1"),
        (lambda: compile_glsl(GLSL, "-g0"), "0:0=zeros:1 push_constants.member0=3 push_constants.member1=1"),
        (renamed("result_1", "out.data"), "out.data=zeros:1 params_1.first=3 params_1.second=1"),
        (renamed("params_1", "$Globals"), "result_1=zeros:1 $Globals.first=3 $Globals.second=1"),
        (renamed("second", "b.@dat"), "result_1=zeros:1 params_1.first=3 params_1.b.@dat=1"),
        (renamed("result_1", "-a = b c"), BY_PLACE),
        (renamed("result_1", "params_1"), BY_PLACE),
    ],
)
def test_names_as_other_compilers_write_or_strip_them(command, engine, module, words):
    command(f"run k.wgsl {words} --save 0:0=y.npy", module())
    assert np.load("y.npy").tolist() == [2]
    # What the usage line says to type works too.
    usage = command("run k.wgsl", status=2).err.split("The shader takes: ")[1]
    command(f"run k.wgsl {usage.replace('LENGTH', '1').replace('NUMBER', '5')} --save 0:0=y.npy")
    assert np.load("y.npy").tolist() == [0]


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
def test_stripped_push_constants_of_one_member_or_of_no_use(command, engine):
    one = GLSL.replace(" float second;", "").replace(" - params_1.second", "")
    for word in ("push_constants=2", "push_constants.member0=2"):
        command(f"run k.wgsl 0:0=zeros:1 {word}", compile_glsl(one, "-g0"))
        assert np.load("0_0.out.npy").tolist() == [2]
    command(
        "run k.wgsl 0:0=zeros:1 push_constants=2", compile_glsl(one.replace("params_1.first", "7"), "-g0")
    )
    assert np.load("0_0.out.npy").tolist() == [7]
