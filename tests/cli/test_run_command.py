"""`gpulane run`: what users type and the files that they have, against NumPy."""

import io
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from support import compile_glsl, run_gpulane

SCALE = """// Scales, à la carte.
struct Params { factor: f32, shift: i32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(1) @binding(4) var<uniform> p: Params;
@group(0) @binding(2) var<storage, read> spare: array<u32>;
override per_thread = 1u;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
    for (var i = id.x * per_thread; i < min((id.x + 1) * per_thread, arrayLength(&y)); i++) {
        y[i] = x[i] * p.factor + f32(p.shift);
    }
}
"""
X = np.arange(300, dtype=np.float32)
LINE = "run k.wgsl x=x.npy y=zeros:300 p.factor=2.5 p.shift=-1"


@pytest.fixture(autouse=True)
def x_file(command):
    np.save("x.npy", X)


def kernel(declarations, body):
    """Bindings are numbered in order, and the body runs in one thread for each `i`."""
    lines = [
        d if d.startswith(("struct", "enable", "var<immediate>")) else f"@group(0) @binding({n}) {d};"
        for n, d in enumerate(declarations)
    ]
    main = "@compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) { let i = id.x;"
    return "\n".join([*lines, main, body, "}"])


def test_as_a_user_runs_it_with_the_shader_on_standard_input(engine):
    result = run_gpulane(*LINE.replace("k.wgsl", "-").split(), "--engine", engine, input=SCALE)
    assert_array_equal(np.load("y.out.npy"), X * 2.5 - 1)
    assert f"{engine} engine" in result.stdout and "y: float32 (300,), saved as y.out.npy" in result.stdout


@pytest.mark.parametrize(
    "data",
    [
        SCALE.replace("\n", "\r\n").encode("utf-8-sig"),
        SCALE.replace("\n", "\r").encode(),
        SCALE.encode("utf-16"),
        SCALE.encode("utf-16-be"),
        SCALE.encode("utf-32"),
        SCALE.encode("cp1252"),
        SCALE.encode() + b"\x1a",
    ],
    ids=["bom-crlf", "cr", "utf-16", "utf-16-unmarked", "utf-32", "cp1252", "ctrl-z"],
)
def test_a_shader_runs_however_it_was_saved(command, data):
    command(LINE, data)
    assert_array_equal(np.load("y.out.npy"), X * 2.5 - 1)


@pytest.mark.parametrize(
    ("options", "done"),
    [
        ("--threads 64", 64),
        ("--workgroups 2,1,1", 128),
        ("--threads 129/per_thread --constant per_thread=2", 256),
        ("spare=zeros:4", 300),
    ],
)
def test_the_size_of_the_dispatch(command, options, done):
    command(LINE.replace("x=", f"{options} x="), SCALE)
    assert_array_equal(np.load("y.out.npy"), np.where(done > X, X * 2.5 - 1, 0))


def test_files_keep_their_shape_whatever_their_order_in_memory(command):
    np.save("x.npy", np.asfortranarray(X.reshape(20, 15).astype(">f4")))
    command(LINE.replace("zeros:300", "zeros:20x15") + " --output-dir new/dir", SCALE)
    assert_array_equal(np.load("new/dir/y.out.npy"), X.reshape(20, 15) * 2.5 - 1)


def test_another_dtype_is_converted_only_when_asked_and_only_if_it_fits(command):
    np.save("x.npy", X.astype(np.float64))
    assert "holds float64" in command(LINE, SCALE, status=2).err
    command(LINE + " --cast")
    assert_array_equal(np.load("y.out.npy"), X * 2.5 - 1)
    np.save("x.npy", [1e300])
    assert "does not fit float32" in command(LINE + " --cast", status=2).err


def test_padding_is_added_on_the_way_in_and_removed_on_the_way_out(command):
    declarations = [
        "var<storage, read_write> v: array<vec3f>",
        "var<uniform> m: mat3x3f",
        "var<uniform> t: vec3f",
    ]
    np.save("v.npy", v := X[:12].reshape(4, 3))
    command("run k.wgsl v=v.npy m=1,2,3,4,5,6,7,8,9 t=[1,0,-1]", kernel(declarations, "v[i] = m * v[i] + t;"))
    assert_array_equal(np.load("v.out.npy"), v @ np.arange(1, 10).reshape(3, 3) + [1, 0, -1])
    assert_array_equal(np.load("v.npy"), v)


def test_structs_come_from_structured_files_or_by_field(command):
    declarations = ["struct Body { id: u32, at: vec3f }", "var<storage, read_write> bodies: array<Body>"]
    source = kernel(declarations, "bodies[i].at += f32(bodies[i].id);")
    np.save("b.npy", np.array([([1, 2, 3], 10), ([4, 5, 6], 20)], [("at", "f4", 3), ("id", "u4")]))
    for words in ("bodies=b.npy", "bodies.id=10,20 bodies.at=1,2,3,4,5,6"):
        command(f"run k.wgsl {words}", source)
        result = np.load("bodies.out.npy")
        assert (result["id"].tolist(), result["at"].tolist()) == ([10, 20], [[11, 12, 13], [24, 25, 26]])


def test_atomics_fixed_sizes_halves_and_immediates(command):
    declarations = [
        "enable f16;",
        "var<immediate> k: u32;",
        "var<storage, read_write> total: atomic<u32>",
        "var<storage, read_write> h: array<f16>",
    ]
    command(
        "run k.wgsl k=0x10 total=zeros h=1,2,3.5", kernel(declarations, "atomicAdd(&total, k); h[i] *= 2;")
    )
    assert np.load("total.out.npy") == 48
    assert_array_equal(np.load("h.out.npy"), np.float16([2, 4, 7]), strict=True)


def test_random_arguments_repeat_and_differ_from_each_other(command):
    source = kernel(
        ["var<storage, read_write> a: array<f32>", "var<storage, read_write> b: array<f32>"],
        "_ = a[0] + b[0];",
    )
    runs = []
    for _ in range(2):
        command("run k.wgsl a=random:100 b=random:100", source)
        runs.append([np.load("a.out.npy"), np.load("b.out.npy")])
    assert_array_equal(*runs)
    assert len(np.unique(runs[0])) == 200 and 0 <= np.min(runs) <= np.max(runs) <= 1


def test_entry_points_run_in_turn_on_the_same_buffers(command):
    source = SCALE + "@compute @workgroup_size(1) fn last() { y[299] = y[1]; }"
    assert "--entry: main, last" in command(LINE, source, status=2).err
    command(LINE + " --entry main --entry last:1")
    assert np.load("y.out.npy")[-2:].tolist() == [744, 1.5]


@pytest.mark.parametrize("engine", ["vulkan"], indirect=True)
@pytest.mark.parametrize(("flags", "name"), [((), "data"), (("-g0",), "0:3")])
def test_spirv_with_and_without_names(command, engine, flags, name):
    glsl = """#version 450
        layout(local_size_x = 1) in;
        layout(binding = 3) buffer Block { float values[]; } data;
        void main() { data.values[gl_GlobalInvocationID.x] += 1; }"""
    command(f"run k.wgsl {name}=x.npy --save {name}=out.npy", compile_glsl(glsl, *flags))
    assert_array_equal(np.load("out.npy"), X + 1)


def test_an_input_is_replaced_only_when_asked(command):
    np.save("y.out.npy", X)
    line = LINE.replace("zeros:300", "y.out.npy")
    assert "would replace an input" in command(line, SCALE, status=2).err
    assert "the shader" in command(line + " --save y=k.wgsl", status=2).err
    assert_array_equal(np.load("y.out.npy"), X)
    command(line + " --save y=y.out.npy")
    assert_array_equal(np.load("y.out.npy"), X * 2.5 - 1)


def test_a_compile_error_names_its_place(command):
    assert "k.wgsl:10:16: " in command(LINE, SCALE.replace("= x[i]", "= z[i]"), status=1).err


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("k.wgsl", "none.wgsl", "Cannot read the shader none.wgsl"),
        ("k.wgsl", "x.npy", "comes before its arguments"),
        (
            "x=x.npy",
            "",
            "Nothing was given for x. The shader takes: x=FILE.npy y=zeros:LENGTH p.factor=NUMBER",
        ),
        ("x=x.npy", "z=x.npy", "no binding named z"),
        ("x=x.npy", "x.npy", "NAME=VALUE"),
        ("x=x.npy", "x=none.npy", "cannot read none.npy"),
        ("x=x.npy", "x=k.wgsl", "not a whole .npy file"),
        ("x=x.npy", "x=300", "x=zeros:300 for that many zeros"),
        ("zeros:300", "zeros", "needs a length"),
        ("zeros:300", "zeros:-1", "write a shape"),
        ("zeros:300", "zeros:999999999x999999999", "the device binds"),
        ("p.shift=-1", "", "Add: p.shift=NUMBER"),
        ("p.shift=-1", "p.shift=1.5", "does not fit int32"),
        ("p.shift=-1", "p.shift=2147483648", "does not fit int32"),
        ("p.shift=-1", "p.shift=1 p.shift=2", "set the same thing"),
        ("p.shift=-1", "p.shift=1 p.scale=2", "no field scale"),
        ("2.5", "2,5", "expected 1 number(s), and got 2"),
        ("2.5", "1e39", "does not fit float32"),
        ("2.5", "1 per_thread=2", "--constant per_thread=2"),
        ("2.5", "1 --constant size=2", "no override constant 'size'"),
        ("2.5", "1 --constant per_thread=1,2", "only `gpulane tune`"),
        ("2.5", "1 --threads 300/per_thread", "--constant per_thread=N"),
        ("2.5", "1 --threads 0", "above 0"),
        ("2.5", "1 --workgroups 99999999999", "limit"),
        ("2.5", "1 --engine cuda", "'cuda'"),
    ],
)
def test_a_mistake_is_explained_and_writes_nothing(command, old, new, cause):
    assert cause in command(LINE.replace(old, new), SCALE, status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["k.wgsl", "x.npy"]


def saved(save, array):
    save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [b"", saved(np.save, X)[:-1], saved(np.save, np.array([{}])), b"1,2,3\n"],
    ids=["empty", "truncated", "pickled", "text"],
)
def test_a_file_that_is_not_an_array_of_numbers_is_refused(command, data):
    Path("x.npy").write_bytes(data)
    assert "not a whole .npy file of numbers" in command(LINE, SCALE, status=2).err


def test_a_check_reports_faults_and_still_saves_the_results(command, engine):
    source = kernel(
        ["var<storage> x: array<f32>", "var<storage, read_write> y: array<f32>"], "y[i] = 1 / x[i];"
    )
    line = f"run k.wgsl x=x.npy y=zeros:300 --engine {engine}"
    assert "Dispatch 0 (main) writes an infinity to y[0]." in command(f"{line} --check", source, status=1).out
    assert np.load("y.out.npy")[:3].tolist() == [np.inf, 1, 0.5]
    assert "No fault in 1 dispatch." in command(f"{line} --check --allow-inf").out
    assert "without --check" in command(f"{line} --allow-inf", status=2).err
    checked = engine == "vulkan"
    out = command(f"{line} --check --allow-inf --threads 301", status=int(checked)).out
    assert ("reads x[300] in thread (300, 0, 0)" if checked else "Bounds were not checked") in out
