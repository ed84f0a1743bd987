"""Each remedy that a message gives is applied. It must end the complaint, and keep the data."""

import re
import warnings

import ml_dtypes
import numpy as np
import pytest

from gpulane import ArgumentError, DataWarning, kernels
from support.shaders import reader

pytestmark = pytest.mark.parametrize("engine", ["vulkan"], indirect=True)

REMEDY = re.compile(r"kernel\.pack\([^)]*\)|(?:\.?(?:astype|view|reshape)\([^)]*\))+")
FRACTIONS = [0.25, -1.5, 3, 0.5] * 2
INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]
ARRAYS = [
    *(np.array(FRACTIONS, dtype) for dtype in ("f2", "f4", "f8", ml_dtypes.bfloat16)),
    *(np.array(FRACTIONS, dtype) for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)),
    *(np.array(FRACTIONS, dtype) * (1 + 2j) for dtype in ("c8", "c16")),
    *(np.array([np.iinfo(d).min, np.iinfo(d).max, 1, 2] * 2, d) for d in INTEGERS),
    np.arange(8),
    np.arange(8) > 3,
    np.float32([1e9, 1]),
    np.float16([0.25, 0.5, 1]),
    np.float16(FRACTIONS[:6]).reshape(2, 3),
    np.frombuffer(bytes(range(16)), "V2"),
]


def complaint(dev, kernel, array):
    with warnings.catch_warnings(action="error", category=DataWarning):
        try:
            dev.recorder().dispatch(kernel, {"x": dev.upload(array), "y": dev.zeros(1, "f4")}, workgroups=1)
        except (ArgumentError, DataWarning) as error:
            return str(error)
    return None


def apply(remedy, kernel, array):
    code = remedy if remedy.startswith("kernel") else f"array.{remedy}"
    return eval(code, {"np": np, "kernel": kernel, "name": "x", "array": array})


def numbers(array):
    parts = np.stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array
    return parts.ravel().tolist()


@pytest.mark.parametrize("scalar", ["f32", "f16", "u32", "i32"])
@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: f"{array.dtype}{array.shape}")
def test_a_remedy_for_a_dtype_keeps_the_values_or_the_bits(dev, scalar, array):
    if scalar == "f16" and "shader-f16" not in dev.features:
        pytest.skip("the adapter lacks shader-f16")
    kernel = dev.kernel(reader(["enable f16;" * (scalar == "f16"), f"array<{scalar}>"], ["x[0]"]))
    message = complaint(dev, kernel, array)
    if message is None:
        assert array.dtype == f"{scalar[0]}{int(scalar[1:]) // 8}" or (array.dtype, scalar) == ("u1", "u32")
        return
    remedies = REMEDY.findall(message)
    assert remedies, message
    for remedy in remedies:
        if remedy.startswith("kernel"):
            assert "checks that each value fits" in message or array.dtype.kind == "c"
            with warnings.catch_warnings(record=True) as rounded:
                warnings.simplefilter("always")
                try:
                    fixed = apply(remedy, kernel, array)
                except ArgumentError as error:  # it refuses only a value that the type cannot hold
                    misfit = float(re.search(r"(\S+) does not fit", str(error))[1])
                    limits = np.finfo("f2") if scalar == "f16" else np.iinfo(f"{scalar[0]}4")
                    assert not limits.min <= misfit <= limits.max
                    continue
            assert rounded or numbers(fixed) == numbers(array)
        elif "view" in remedy:
            whole = np.pad(array, (0, 1)) if "after adding zeros" in message else array
            assert (fixed := apply(remedy, kernel, whole)).tobytes() == whole.tobytes()
        else:
            assert numbers(fixed := apply(remedy, kernel, array)) == numbers(array)
        assert complaint(dev, kernel, fixed) is None, message


ION = "struct Ion { mass: f32, charge: f32 }"
ITEM = "struct Item { id: u32, at: vec3f }"
COUNT = np.arange(12, dtype="f4")


@pytest.mark.parametrize(
    ("declarations", "read", "array", "expected"),
    [
        (["array<vec3f>"], "x[1].x", COUNT.reshape(4, 3), [3]),
        (["array<vec3f>"], "x[1].x", COUNT.astype("f8").reshape(4, 3), [3]),
        (["array<vec3f>"], "x[1].x", COUNT, [4, 3]),
        (["array<mat3x3f>"], "x[0][1].x", COUNT[:9], [3]),
        (["array<vec4f>"], "x[1].x", COUNT.reshape(4, 3), [4]),
        (["array<vec4u>"], "x[0].y", np.eye(4, dtype="u1") * 3, [768, 0]),
        ([ION, "array<Ion>"], "x[0].mass", np.array([(1, 2)], [("charge", "f4"), ("mass", "f8")]), [2]),
        (
            [ITEM, "array<Item>"],
            "x[0].at.y",
            np.array([(1, (2, 3, 4))], [("id", "u4"), ("at", "f4", 3)]),
            [3],
        ),
    ],
)
def test_a_remedy_for_a_layout_gives_the_reading_that_it_promises(dev, declarations, read, array, expected):
    kernel, y = dev.kernel(reader(declarations, [read])), dev.zeros(1, "f4")

    def results(array, steps):
        if (message := complaint(dev, kernel, array)) is None:
            dev.run(kernel, {"x": dev.upload(array), "y": y}, workgroups=1)
            return y.read().tolist()
        assert steps, message
        return [r for one in REMEDY.findall(message) for r in results(apply(one, kernel, array), steps - 1)]

    assert results(array, steps=2) == expected


@pytest.mark.parametrize(
    "array", [array for array in ARRAYS if array.dtype != "f2"], ids=lambda a: str(a.dtype)
)
def test_the_shipped_kernels_advise_only_a_conversion_that_these_values_survive(dev, array):
    with pytest.raises(ArgumentError, match="float16 is needed") as caught:
        kernels.matmul_f16(dev, array[None], array[None])
    for remedy in REMEDY.findall(str(caught.value)):
        np.testing.assert_allclose(numbers(apply(remedy, None, array)), numbers(array), rtol=1e-3)
    assert re.search("astype|does not fit|cannot be converted", str(caught.value))
