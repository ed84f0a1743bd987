"""Graph.check and Graph.trace, on every engine."""

import collections
import pickle
import warnings

import numpy as np
import pytest

import gpulane
from gpulane import ArgumentError
from support.shaders import INCREMENT, SCALE


def elementwise(dev, statement, *, x="f32", y="f32", head="", **options):
    return dev.kernel(
        f"""{head}
        @group(0) @binding(0) var<storage, read> x: array<{x}>;
        @group(0) @binding(1) var<storage, read_write> y: array<{y}>;
        @compute @workgroup_size(1)
        fn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; _ = &x; {statement} }}""",
        **options,
    )


def one_dispatch(kernel, x, y, threads):
    """A graph whose input "x" is like the array `x`."""
    rec = kernel.device.recorder()
    rec.dispatch(kernel, {"x": rec.input("x", x.shape, x.dtype), "y": y}, threads=threads, label="only")
    return rec.build()


def places(report):
    return [(fault.kind, fault.dispatch, fault.binding, fault.index, fault.length) for fault in report.faults]


def with_value(value, index, length=8):
    array = np.ones(length, "f4")
    array[index] = value
    return array


@pytest.fixture
def chain(dev):
    """y = x * k * 1e10 * 1e-10 * 0, through scratch, with one step in place on a device buffer."""
    scale, rec = dev.kernel(SCALE), dev.recorder()
    total = dev.upload(np.ones(8, "f4"))
    x, k = rec.input("x", 8, "f4"), rec.scalar("k", "f4")
    for label, factor in (("by k", k), ("up", 1e10), ("down", 1e-10), ("zero", 0.0)):
        y = rec.scratch(8, "f4")
        rec.dispatch(scale, {"x": x, "y": y, "p": {"factor": factor}}, threads=8, label=label)
        x = y
    rec.dispatch(elementwise(dev, "y[i] += x[i] + 1;"), {"x": x, "y": total}, threads=8, label="sum")
    return rec.build(), total


def test_a_sound_request_is_ok_and_changes_nothing(dev, chain):
    graph, total = chain
    report = graph.check({"x": np.ones(8, "f4"), "k": 2})
    assert report.ok and report.faults == () and report.dispatches_run == 5
    assert total.read().tolist() == [1] * 8
    assert report.bounds_checked == (dev.engine == "vulkan")
    assert ("Bounds were not checked" in str(report)) == (dev.engine != "vulkan")


def test_the_first_infinity_and_the_first_nan_are_found(chain):
    graph, total = chain
    inputs = {"x": with_value(1e20, 5), "k": 1e10}
    report = graph.check(inputs)
    assert places(report) == [("inf", 1, "y", 5, 8), ("nan", 3, "y", 5, 8)]
    assert not report.ok and [fault.label for fault in report.faults] == ["up", "zero"]
    assert "Dispatch 3 (zero) writes a NaN to y[5]." in str(report)
    assert pickle.loads(pickle.dumps(report)) == report
    assert total.read().tolist() == [1] * 8


@pytest.mark.parametrize(
    ("allow_inf", "first"), [(True, None), ("y", None), (["up", "down"], None), (["up"], 2), ((), 1)]
)
def test_an_infinity_can_be_allowed(chain, allow_inf, first):
    report = chain[0].check({"x": with_value(1e20, 5), "k": 1e10}, allow_inf=allow_inf)
    found = [(fault.kind, fault.dispatch) for fault in report.faults]
    assert found == [*([("inf", first)] if first else []), ("nan", 3)]


def test_a_nan_that_was_given_is_traced_to_its_input(chain):
    [fault] = chain[0].check({"x": with_value(np.nan, 2), "k": 1}).faults
    assert (fault.kind, fault.dispatch, fault.index, fault.inherited_from) == ("nan", 0, 2, ("x",))


@pytest.mark.parametrize("statement", ["y[i] += x[i] * x[0];", "y[i] = x[i] * x[0];"])
def test_a_nan_is_found_in_place_even_after_a_request_has_left_it_there(dev, statement):
    x, y = with_value(np.inf, 6), dev.upload(np.ones(8, "f4"))
    x[0] = 0
    graph = one_dispatch(elementwise(dev, statement), x, y, 8)
    assert places(graph.check({"x": x})) == [("nan", 0, "y", 6, 8)]
    graph.run({"x": x})
    left = y.read()
    assert places(graph.check({"x": x})) == [("nan", 0, "y", 6, 8)]
    assert y.read().tobytes() == left.tobytes()


def test_a_nan_that_no_dispatch_writes_is_no_fault(dev):
    add, rec = elementwise(dev, "y[i] += x[i];"), dev.recorder()
    y = dev.upload(np.float32([1, 2, np.nan, -np.inf]))
    rec.dispatch(add, {"x": dev.upload(np.ones(2, "f4")), "y": y}, threads=2)
    # It would make an infinity if the second run of the first dispatch had left anything behind.
    rec.dispatch(
        elementwise(dev, "y[0] = 1 / f32(x[0] == 2);"), {"x": y, "y": rec.output("z", 1, "f4")}, threads=1
    )
    assert rec.build().check().ok


def test_integers_that_look_like_nans_are_no_fault(dev):
    x = np.full(4, 0xFFFFFFFF, "u4")
    kernel = elementwise(dev, "y[i] = x[i];", x="u32", y="u32")
    assert one_dispatch(kernel, x, dev.zeros(4, "u4"), 4).check({"x": x}).ok


def test_floats_are_found_where_the_shader_has_them(dev):
    head = "struct Body { id: u32, at: vec3f }"
    kernel = elementwise(dev, "y[i].id = 0xffffffffu; y[i].at.z = x[i];", y="Body", head=head)
    x, bodies = with_value(np.inf, 3, 4), np.zeros((4, 8), "f4")
    bodies[:, 1] = np.nan  # padding
    graph = one_dispatch(kernel, x, dev.upload(bodies.view("u1").ravel()), 4)
    assert places(graph.check({"x": x})) == [("inf", 0, "y", 3, 4)]


def test_halves_are_found_in_the_words_that_hold_them(dev):
    kernel = elementwise(dev, "y[i] = x[i];", x="u32", y="u32")
    x = np.float16([1, 2, 3, 4, 5, np.nan]).view("u4")
    graph = one_dispatch(kernel, x, dev.zeros(6, "f2").view("u4"), 3)
    assert places(graph.check({"x": x})) == [("nan", 0, "y", 2, 3)]


def test_a_token_id_past_the_table_is_found_on_the_vulkan_engine(dev):
    embed = dev.kernel("""
        @group(0) @binding(0) var<storage, read> ids: array<u32>;
        @group(0) @binding(1) var<storage, read> table: array<vec4f>;
        @group(0) @binding(2) var<storage, read_write> rows: array<vec4f>;
        @compute @workgroup_size(4)
        fn embed(@builtin(global_invocation_id) id: vec3u) { rows[id.x] = table[ids[id.x]]; }""")
    rec, table = dev.recorder(), dev.upload(np.ones((100, 4), "f4"))
    ids = rec.input("ids", 4, "u4")
    for rows in (4, 3):
        rec.dispatch(embed, {"ids": ids, "table": table, "rows": rec.scratch((rows, 4), "f4")}, threads=4)
    graph = rec.build()
    bad, good = (graph.check({"ids": np.uint32([1, 99, token, 0])}) for token in (900_000, 5))
    if dev.engine != "vulkan":
        assert bad.ok and not bad.bounds_checked and dev.engine in bad.not_checked[0]
        return
    assert places(bad) == [("out_of_bounds", number, "table", 900_000, 100) for number in (0, 1)]
    assert "Dispatch 0 (embed) reads table[900000] in thread (2, 0, 0), but its length is 100." in str(bad)
    assert places(good) == [("out_of_bounds", 1, "rows", 3, 3)] and good.faults[0].access == "write"


def test_a_trace_gives_each_buffer_of_a_dispatch(chain):
    graph, total = chain
    inputs = {"x": np.arange(6, dtype="f4"), "k": np.float32(0.5)}
    halves = [0, 0.5, 1, 1.5, 2, 2.5, 0, 0]
    first, second = graph.trace(inputs, until=0), graph.trace(inputs, until="up")
    assert list(first) == ["x", "y"] and first["y"].tolist() == second["x"].tolist() == halves
    np.testing.assert_array_equal(second["y"], np.float32(halves) * np.float32(1e10))
    assert graph.trace(inputs)["y"].tolist() == [2] * 8 and total.read().tolist() == [1] * 8


def test_a_trace_equals_a_request_with_views_and_late_extents(dev):
    increment, rec = dev.kernel(INCREMENT), dev.recorder()
    state, counts = dev.zeros((6, 64), "u4"), rec.output("counts", 1, "u4")
    rec.dispatch(increment, {"y": state[2:4]}, threads=rec.scalar("n", "u4"))
    rec.dispatch(
        elementwise(dev, "y[0] = x[0] + 1;", x="u32", y="u32"), {"x": state[3], "y": counts}, threads=1
    )
    rec.dispatch(increment, {"y": state[1:5]}, workgroups=counts)
    graph = rec.build()
    for n in (64, 128):
        traced = graph.trace({"n": n})["y"]
        graph.run({"n": n})
        assert traced.shape == (4, 64) and traced.any()
        np.testing.assert_array_equal(traced, state.read()[1:5])


def test_values_are_those_of_the_time_of_recording(dev):
    scale, rec = dev.kernel(SCALE), dev.recorder()
    x, factor, threads = dev.upload(np.ones(4, "f4")), np.array(2, "f4"), [4]
    named = collections.namedtuple("Params", "factor")(rec.scalar("k", "f4"))
    arguments = {"x": x, "y": rec.scratch(4, "f4"), "p": {"factor": factor}}
    rec.dispatch(scale, arguments, threads=threads)
    factor[...], threads[0], arguments["p"] = 7, 0, named
    rec.dispatch(scale, arguments, threads=4)
    graph = rec.build()
    rec.dispatch(scale, {**arguments, "p": {"factor": 9}}, threads=4)
    assert [graph.trace({"k": 3}, until=until)["y"][0] for until in (0, -1)] == [2, 3]


def test_a_doubtful_layout_is_warned_of_only_when_it_is_recorded(dev):
    x = np.ones((4, 3), "f4")
    with pytest.warns(gpulane.DataWarning):
        graph = one_dispatch(elementwise(dev, "y[i] = x[i].x;", x="vec4f"), x, dev.zeros(3, "f4"), 3)
    with warnings.catch_warnings(action="error"):
        assert graph.check({"x": x}).ok


@pytest.mark.parametrize(
    ("call", "options", "message"),
    [
        ("check", {"inputs": {"k": 1}}, "missing the input 'x'"),
        ("trace", {"inputs": {"x": np.ones(8), "k": 1}}, "float64"),
        ("check", {"allow_inf": ["mask"]}, "'mask'; expected a dispatch's label or a binding's name: 'by k'"),
        ("check", {"allow_inf": 1}, "True or False"),
        ("check", {"timeout_s": -1}, "timeout_s"),
        ("trace", {"until": 5}, "from -5 to 4"),
        ("trace", {"until": "sideways"}, "'by k', 'up'"),
        ("trace", {"until": 1, "round": 1}, "has no round 1"),
    ],
)
def test_a_wrong_argument(chain, call, options, message):
    with pytest.raises(ArgumentError, match=message):
        getattr(chain[0], call)(**{"inputs": {"x": np.ones(8, "f4"), "k": 1}, **options})


def test_a_parameter_is_checked_in_a_copy(dev):
    square, rec = elementwise(dev, "y[i] = y[i] * y[i] * x[i];"), dev.recorder()
    state = rec.parameter("state", (2, 64), "f4")
    for name in ("x0", "x1", "x2"):
        rec.dispatch(square, {"x": rec.input(name, 64, "f4"), "y": state[1]}, threads=64)
    graph, start = rec.build(), np.ones((6, 64), "f4")
    start[3, 9] = 1e10
    states, twos = dev.upload(start), np.full(64, 2, "f4")
    inputs = {"x0": twos, "x1": dev.upload(twos), "x2": dev.upload(twos[:60])}
    assert graph.check({**inputs, "state": states[:2]}).ok
    assert places(graph.check({**inputs, "state": states[2:4]})) == [("inf", 1, "y", 9, 64)]
    assert graph.trace({**inputs, "state": states[4:]})["y"].tolist() == [128] * 60 + [0] * 4
    np.testing.assert_array_equal(states.read(), start)
    with pytest.raises(ArgumentError, match="state"):
        graph.check({**inputs, "state": states[:3]})


def test_copies_and_fills_are_done_but_not_counted(dev):
    add, rec = elementwise(dev, "y[i] += x[i];"), dev.recorder()
    kept, masked = dev.upload(np.float32([1, 2, 3, 4])), rec.scratch(4, "f4")
    rec.fill(masked, 10)
    rec.copy(kept[:2], kept[2:])
    rec.dispatch(add, {"x": kept, "y": masked}, threads=4)
    rec.fill(kept[3:], -np.inf)
    rec.dispatch(add, {"x": kept, "y": masked}, threads=4)
    graph = rec.build()
    assert graph.trace(until=0)["y"].tolist() == [11, 12, 11, 12]
    assert places(graph.check()) == [("inf", 1, "y", 3, 4)]
    assert kept.read().tolist() == [1, 2, 3, 4]


def test_a_loop_runs_as_it_does_in_a_request(dev):
    grow = elementwise(dev, "y[i] += x[i] * 1e10;")
    stop = elementwise(dev, "y[0] = u32(x[0] < 1e15);", y="u32")
    rec = dev.recorder()
    x, running = rec.input("x", 2, "f4"), rec.scratch(1, "u4")
    rec.fill(running, 1)
    with rec.repeat(rec.scalar("n", "u4", max=10), while_=running):
        local = rec.scratch(2, "f4")  # zeros in each round
        rec.dispatch(grow, {"x": x, "y": local}, threads=2)
        rec.copy(local, x)
        rec.dispatch(stop, {"x": x, "y": running}, threads=1)
    rec.dispatch(grow, {"x": x, "y": rec.output("y", 2, "f4")}, threads=2)
    graph = rec.build()

    for n, dispatches in ((0, 1), (1, 3), (10, 5)):
        inputs = {"x": np.float32([1, 2]), "n": n}
        assert graph.check(inputs).dispatches_run == dispatches
        np.testing.assert_array_equal(graph.trace(inputs)["y"], graph.run(inputs)["y"])
    np.testing.assert_allclose(graph.trace(inputs, until=0, round=1)["y"], [1e20, 2e20], rtol=1e-6)
    with pytest.raises(ArgumentError, match="it runs 2 times"):
        graph.trace(inputs, until=0, round=2)
    with pytest.raises(ArgumentError, match="'n'"):
        graph.check({**inputs, "n": 11})
    [fault] = graph.check({"x": np.float32([0, 1]), "n": 10}).faults
    assert (fault.kind, fault.dispatch, fault.round, fault.index) == ("inf", 0, 3, 1)


def test_scratch_that_shares_its_memory_is_traced_apart(dev):
    add_one, rec = elementwise(dev, "y[i] += x[i] + 1;"), dev.recorder()
    x = rec.scratch(1 << 14, "f4")
    for _ in range(40):
        rec.dispatch(add_one, {"x": x, "y": (x := rec.scratch(1 << 14, "f4"))}, threads=4)
    traced = rec.build(pool=dev.scratch_pool(), priority="background").trace(until=30)
    assert (traced["x"][:5].tolist(), traced["y"][:5].tolist()) == ([30] * 4 + [0], [31] * 4 + [0])
