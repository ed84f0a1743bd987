"""An array means the same to a dispatch, to Kernel.pack and to the command line, whatever its dtype."""

import itertools
import math
import re
import warnings

import numpy as np
import pytest
from _gpulane_testing import reflect_wgsl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gpulane import ArgumentError, DataWarning
from gpulane._compute import packing, reflection
from support.shader_types import ANY_TYPES, Module, places
from support.shaders import reader

# The rules are above the engines.
pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True)


def outcome(call):
    """What `call` returns, or None if it is refused; and the text of its refusal or its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        try:
            return call(), " ".join(str(one.message) for one in caught)
        except ArgumentError as error:
            return None, str(error)


@pytest.fixture
def ways(dev, command):
    """The outcome of a dispatch, of one after Kernel.pack, and of `gpulane run`."""

    def run(declarations, reads, array, *, cast=False):
        source = reader(declarations, reads)
        kernel, y = dev.kernel(source), dev.zeros(len(reads), "f4")

        def dispatch(x):
            dev.run(kernel, {"x": dev.upload(x), "y": y}, workgroups=1)
            return y.read().tolist()

        packed = outcome(lambda: dispatch(kernel.pack("x", array, cast=cast)))
        np.save("x.npy", array)
        line = f"run k.wgsl x=x.npy y=zeros:{len(reads)} --workgroups 1" + " --cast" * cast
        said = command(line, source, status=0 if packed[0] else 2).err
        notes = "\n".join(note for note in said.splitlines() if "software driver" not in note)
        return outcome(lambda: dispatch(array)), packed, (packed[0] and np.load("y.out.npy").tolist(), notes)

    return run


def counting(*shape, dtype="f4"):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


def records(rows, dtype, **layout):
    names, formats = zip(*dtype, strict=True)
    return np.array(rows, {"names": names, "formats": formats, **layout})


VEC3 = ["array<vec3f>"], ["x[1].x"]
ION = ["struct Ion { mass: f32, charge: f32 }", "array<Ion>"], ["x[1].mass"]
BODY = ["struct Body { spin: mat3x3f, mass: f32 }", "array<Body>"], ["x[0].spin[2].z", "x[0].mass"]
ITEM = ["struct Item { id: u32, at: vec3f }", "array<Item>"], ["x[1].id", "x[1].at.z"]
PLACED = {"offsets": [0, 48], "itemsize": 64}


def body(*shape):
    return records([(counting(*shape), 50)], [("spin", ("f4", shape)), ("mass", "f4")], **PLACED)


# The shader, the array, what the kernel reads, and what is said of it.
BOUND_AS_IT_IS = {
    "padded rows": (VEC3, counting(3, 4), [5], ""),
    "flat, and only padding fits": (VEC3, counting(8), [5], ""),
    "padded matrices": ((["array<mat3x3f>"], ["x[1][0].x"]), counting(3, 12), [13], ""),
    "a padded matrix in a struct": (BODY, body(3, 4), [11, 50], ""),
    "a flat matrix in a struct": (BODY, body(12), [11, 50], ""),
    "complex": ((["array<vec2f>"], ["x[1].y"]), np.complex64([1 + 2j, 3 + 4j]), [4], ""),
    "a vec3 in four numbers": ((["vec3f"], ["x.z"]), counting(4), [3], ""),
    "long rows": ((["array<vec4f>"], ["x[2].x"]), counting(2, 8), [9], ""),
    "rows of three": ((["array<vec4f>"], ["x[1].x"]), counting(4, 3), [5], "rows of 3 .* groups of 4"),
    "rows of three for a struct": (ION, counting(2, 3), [3], "rows of 3 .* groups of 2"),
    "a transposed matrix": ((["mat2x4f"], ["x[1].x"]), counting(4, 2), [5], "rows of 2"),
    "int16": ((["array<i32>"], ["x[0]"]), np.int16([1, 2]), [0x20001], "int16.* packed, 2 to each word"),
    "uint8 for i32": ((["array<i32>"], ["x[0]"]), np.uint8([1, 2, 0, 0]), [0x201], "uint8.* packed"),
    "a table of uint8": ((["array<vec4u>"], ["x[0].y"]), np.eye(4, dtype="u1"), [256], "raw bytes"),
    "uint8 in a wrapper": (
        (["struct Block { data: array<f32> }", "Block"], ["x.data[0]"]),
        np.float32([7]).view("u1"),
        [7],
        "raw bytes",
    ),
    "surplus": ((["array<f32, 2>"], ["x[1]"]), counting(3), [2], "does not see the rest"),
    "a quaternion": (
        (["array<vec4f>"], ["x[0].x"]),
        records([(1, 2, 3, 4)], [(name, "f4") for name in "wxyz"]),
        [1],
        "field 'w' at offset 0",
    ),
}


@pytest.mark.parametrize(("shader", "array", "read", "said"), BOUND_AS_IT_IS.values(), ids=BOUND_AS_IT_IS)
def test_what_a_dispatch_takes_means_the_same_everywhere(ways, shader, array, read, said):
    for got, message in ways(*shader, array):
        assert got == read, message
        assert re.search(said, message) if said else not message


SWAPPED = [("charge", "f4"), ("mass", "f4")]
NEEDS_PACKING = {
    "rows of three": (VEC3, counting(4, 3), False, [4]),
    "flat, and only no padding fits": (VEC3, counting(9), False, [4]),
    "rows of two vectors": (VEC3, counting(4, 6), False, [4]),
    "matrices": ((["array<mat3x3f>"], ["x[1][0].x"]), counting(4, 3, 3), False, [10]),
    "fields in another order": (ION, records([(-1, 35), (1, 23)], SWAPPED), False, [23]),
    "a matrix in a struct": (BODY, body(3, 3), False, [9, 50]),
    "x, y and z": (VEC3, counting(2, 3).view([(name, "f4") for name in "xyz"])[:, 0], False, [4]),
    "cast rows of three": (VEC3, counting(4, 3, dtype="f8"), True, [4]),
    "cast padded rows": (VEC3, counting(3, 4, dtype="f8"), True, [5]),
    "a cast table": (ION, counting(2, 2, dtype="i8"), True, [3]),
    "a cast table of mixed types": (ITEM, counting(2, 4, dtype="f8"), True, [5, 8]),
    "a cast table of uint8": (ITEM, counting(2, 4, dtype="u1"), True, [5, 8]),
    "cast complex": ((["array<vec2f>"], ["x[1].y"]), np.array([1 + 2j, 3 + 4j]), True, [4]),
    "cast bools": ((["array<u32>"], ["x[1]"]), np.array([False, True]), True, [1]),
}


@pytest.mark.parametrize(("shader", "array", "cast", "read"), NEEDS_PACKING.values(), ids=NEEDS_PACKING)
def test_what_needs_packing_is_never_bound_without_it(ways, shader, array, cast, read):
    direct, packed, from_file = ways(*shader, array, cast=cast)
    assert direct[0] is None
    assert packed == from_file == (read, "")


REFUSED = {
    "rows that fit neither way": (VEC3, counting(6, 2), "rows of 2 float32, but each 'vec3<f32>'"),
    "a length that fits neither way": (VEC3, counting(7), "holds 7 float32"),
    "too few": ((["array<f32, 4>"], ["x[1]"]), counting(3), "needs 16"),
    "a matrix by the wrong axis": (BODY, body(4, 3), "'spin'.* rows of 3"),
    "a name out of place": (
        ION,
        records([(1, 2)], [("charge", "f4"), ("m", "f4")]),
        "'charge' at|no field mass",
    ),
    "names in another case": (
        ION,
        records([(1, 2)], [("Charge", "f4"), ("Mass", "f4")]),
        "'Charge' at|no field",
    ),
    "a table with a column too many": (ITEM, counting(2, 5), r"mixes scalar types|\(N, 4\)"),
    "a fraction for an integer": (ITEM, counting(2, 4) / 2, "mixes scalar types|0.5 does not fit uint32"),
}


@pytest.mark.parametrize("cast", [False, True])
@pytest.mark.parametrize(("shader", "array", "said"), REFUSED.values(), ids=REFUSED)
def test_what_fits_in_no_way_is_refused_with_its_cause(ways, shader, array, said, cast):
    for got, message in ways(*shader, array, cast=cast):
        assert got is None and re.search(said, message), message


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_twelve_flat_numbers_are_not_guessed_at(ways, dtype):
    direct, *others = ways(*VEC3, counting(12, dtype=dtype), cast=True)
    assert all(got is None and "fits both with padding and without" in message for got, message in others)
    # A buffer is bound where it lies, so only one of the two readings is open to a dispatch.
    assert dtype == "f8" or (direct[0] == [5] and "fits both" in direct[1])


def test_what_only_packing_can_know_is_said(ways):
    extra = records([(1, 2, 3), (4, 5, 6)], [*SWAPPED, ("spin", "f4")])
    for shader, array, read, said in [
        (ION, extra, [5], "left out: spin"),
        (ION, records([(1, 2), (3, 4)], [("m", "f4"), ("q", "f4")]), [3], "bound by position"),
        ((["array<f32>"], ["x[0]"]), np.array([2**24 + 1]), [2**24], "16777217, which float32 rounds"),
    ]:
        assert all(got == read and said in message for got, message in ways(*shader, array, cast=True)[1:])
    direct, *others = ways(["array<u32>"], ["x[0]"], np.uint8([1, 2, 0, 0]))
    assert direct == ([0x201], "") and all(got == [0x201] and "packed" in said for got, said in others)


def test_a_warning_points_at_the_caller_and_as_an_error_runs_nothing(dev):
    kernel, y = dev.kernel(reader(["array<i32>"], ["x[0]"])), dev.zeros(1, "f4")
    arguments = {"x": dev.upload(np.int16([1, 2])), "y": y}
    with warnings.catch_warnings(action="error"), pytest.raises(DataWarning):
        dev.run(kernel, arguments, workgroups=1)
    assert y.read()[0] == 0
    with pytest.warns(DataWarning, match="The argument 'x'") as caught:
        dev.recorder().dispatch(kernel, arguments, workgroups=1)
    assert caught[0].filename == __file__


def natural(node, shuffle, scalar=None):
    """The dtype that a NumPy user would write for a type: no padding, and fields in any order."""
    match node:
        case ("scalar", name):
            return np.dtype(scalar or f"{name[0]}4")
        case ("vector", name, count):
            element = ("scalar", name)
        case ("matrix", count, rows):
            element = ("vector", "f32", rows)
        case ("array", element, count):
            pass
        case ("struct", members):
            fields = [(f"m{i}", natural(member, shuffle, scalar)) for i, (_, member) in enumerate(members)]
            return np.dtype(shuffle(fields))
    inner = natural(element, shuffle, scalar)
    return np.dtype((inner.base, (count, *inner.shape)))


def spellings(node, count, random):
    """Arrays that all hold the numbers from 1 up, in the order in which `array<node>` declares them."""
    in_order = natural(node, list, "f8")
    table = counting(count, in_order.itemsize // 8, dtype="f8")
    items = np.ndarray(count, in_order, table)
    yield from (table, table.astype("f4"), table.astype(">i2"), np.asfortranarray(table))
    for scalar in (None, "f8", ">f4"):
        array = np.zeros(count, natural(node, lambda fields: random.sample(fields, len(fields)), scalar))
        assign_by_name(array, items)
        yield array


def assign_by_name(target, source):
    for name in target.dtype.names or ():
        assign_by_name(target[name], source[name])
    if not target.dtype.names:
        target[...] = source


def numbers_in(memory, element, stride):
    """What a kernel would read from these bytes."""
    raw = np.ascontiguousarray(memory).tobytes()
    starts = range(0, len(raw), stride)
    return [np.frombuffer(raw, f"{s[0]}4", 1, at)[0] for start in starts for at, s in places(element, start)]


@settings(max_examples=150)
@given(ANY_TYPES, st.integers(1, 4), st.randoms(use_true_random=False))
def test_random_types_are_packed_rightly_or_not_silently(engine, node, count, random):
    module = Module()
    name = f"array<{module.spell(node)}>"
    signature = reflect_wgsl(reader([*module.structs, name], ["arrayLength(&x)"]))
    row, reflected = signature["bindings"][0]["type"], reflection.bindings_of(signature)[0].type
    said = []
    direct, casting = (packing.Packer("x", cast, "cast", said.append) for cast in (False, True))
    for array in spellings(node, count, random):
        array = array.astype(array.dtype.newbyteorder("="))
        expected = list(range(1, count * len(places(reflected.element)) + 1))
        packed = packing.pack(row, array, casting)
        assert numbers_in(packed, reflected.element, reflected.stride_bytes) == expected and not said
        assert direct._problem(row, packed) is None
        # With its padding, it means the same again, also as a plain array of another dtype.
        for again in (packed, *([] if packed.dtype.names else [packed.astype("f8")])):
            assert packing.pack(row, again, casting).tobytes() == packed.tobytes() and not said
        # Whatever a dispatch takes in silence is read rightly.
        if direct._problem(row, array) is None:
            assert numbers_in(array, reflected.element, reflected.stride_bytes) == expected
    # Any other cut of the numbers has one meaning in every dtype: the same bytes, or a refusal.
    for columns in (n for n in range(1, len(expected) + 1) if len(expected) % n == 0):
        cuts = (
            counting(len(expected) // columns, columns, dtype=dtype) for dtype in ("f4", "f8", "u2", "i4")
        )
        assert (
            len({outcome(lambda cut=cut: packing.pack(row, cut, casting).tobytes())[0] for cut in cuts}) == 1
        )


@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(ANY_TYPES, st.randoms(use_true_random=False))
def test_the_gpu_finds_each_number_of_a_random_type(ways, node, random):
    module = Module()
    name = f"array<{module.spell(node)}>"
    module.value(("array", node, 2), "x")
    expected = list(range(1, len(module.leaves) + 1))
    for array in itertools.islice(spellings(node, 2, random), 1, None, 3):
        direct, packed, from_file = ways([*module.structs, name], module.leaves, array, cast=True)
        assert packed == from_file == (expected, "")
        assert direct[0] == expected or direct[1]
