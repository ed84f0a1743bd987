"""The benchmarks' statistics and verdicts."""

import json
import runpy
import types
from pathlib import Path

harness = types.SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/_harness.py")))


def test_a_percentile_needs_a_sample_beyond_it():
    thousand = harness.Samples([range(1, 501), range(501, 1001)])
    assert (thousand.median_s, thousand.percentile_s(99), thousand.percentile_s(99.9)) == (500.5, 990, 999)
    assert harness.Samples([range(999)]).percentile_s(99.9) is None


def test_contenders_take_turns_in_rotating_order_and_warmup_is_dropped():
    order = []
    samplers = {name: lambda _, name=name: order.append(name) or [len(order)] for name in "ab"}
    results = harness.interleave(samplers, seconds=0, rounds=3, warmup=1)
    assert "".join(order) == "ab" + "ab" + "ba" + "ab"
    assert results["a"].rounds == [[3], [6], [7]]


def test_a_report_owns_up_to_a_software_driver_and_a_missed_target(tmp_path, capsys):
    report = harness.Report("it", adapter="[b]llvmpipe", software=True)
    report.ratio("near", harness.Samples([[3.0]]), 2.0, at_most=1.5)
    report.ratio("ahead", 19.0, 1.0, at_least=20)
    assert report.finish(harness.parser("").parse_args([])) == 0
    assert report.finish(harness.parser("").parse_args(["--check", "--json", str(tmp_path / "r.json")])) == 1
    printed = capsys.readouterr().out
    assert "[b]llvmpipe" in printed and "software driver" in printed
    assert "ahead: 19.00x (target: at least 20x) MISSED" in printed
    assert [ratio["met"] for ratio in json.loads((tmp_path / "r.json").read_text())["ratios"]] == [
        True,
        False,
    ]


def test_a_table_of_figures_keeps_exact_values_and_a_count_can_miss_its_target(tmp_path, capsys):
    report, row = harness.Report("it"), {"cpu_s": 2e-6, "calls": 1234.56, "unknown": None}
    report.figures("Costs", {key: key for key in row}, {"ours": row})
    report.figure("allocations", 0.01, at_most=0)
    assert report.finish(harness.parser("").parse_args(["--check", "--json", str(tmp_path / "r.json")])) == 1
    assert "ours 2 us 1,234.6 - allocations: 0.01 (target: at most 0) MISSED" in " ".join(
        capsys.readouterr().out.split()
    )
    assert json.loads((tmp_path / "r.json").read_text())["tables"][0]["rows"] == [{"name": "ours", **row}]
