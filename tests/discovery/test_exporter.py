"""`gpulane exporter`, and the collector behind it. Every server here is on loopback."""

import http.client
import socket
import subprocess
import sys
import time

import prometheus_client
import pytest
from prometheus_client.parser import text_string_to_metric_families

import gpulane
from gpulane import cli
from gpulane.prometheus import Collector
from support import run_gpulane, run_python
from support import scripted_nvml as nv
from support.machines import GIB, AmdGpu
from support.scripted_nvml import Card, uuid_of

FIRST, SECOND = uuid_of(0), uuid_of(1)


def parse(text):
    """Each value by its name without the prefix, and then its labels in the order of their names."""
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(s.name.removeprefix("gpulane_"), *s.labels.values()): s.value for s in samples}
    assert len(values) == len(samples)
    return values


def scrape(collector):
    registry = prometheus_client.CollectorRegistry()
    registry.register(collector)
    return parse(prometheus_client.generate_latest(registry).decode())


def test_health_load_and_leases(nvidia, monkeypatch):
    name = 'RTX "4090"\\ } 1'
    busy = Card(name, utilization=87, temperature=71, power_mw=312_500, processes={11: GIB, 12: None})
    nvidia(busy, Card(name, ecc_errors=1), Card(name))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    with gpulane.reserve("2 GiB"):
        samples = scrape(Collector(machine=True, timeout_s=30))
    expected = {
        ("driver_up", "nvml"): 1,
        ("driver_up", "kfd"): 0,
        ("driver_info", "kfd", "missing", ""): 1,
        ("gpu_up", FIRST): 1,
        ("gpu_up", SECOND): 0,
        ("gpu_up", uuid_of(2)): None,
        ("gpu_excluded", "unhealthy", SECOND): 1,
        ("gpu_health", SECOND, "failed"): 1,
        ("gpu_health", SECOND, "ok"): 0,
        ("gpu_info", FIRST, "0", FIRST, name, nv.address_of(0), "nvidia"): 1,
        ("gpu_free_memory_bytes", FIRST): 20 * GIB,
        ("gpu_used_memory_bytes", FIRST): 4 * GIB,
        ("gpu_utilization_ratio", FIRST): 0.87,
        ("gpu_temperature_celsius", FIRST): 71,
        ("gpu_power_watts", FIRST): 312.5,
        ("gpu_processes", FIRST): 2,
        ("gpu_process_memory_bytes", FIRST, "11"): GIB,
        ("gpu_process_memory_bytes", FIRST, "12"): None,
        ("gpu_leased_memory_bytes", FIRST): 2 * GIB,
        ("leases", "held"): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected


@pytest.mark.parametrize("function", ["nvmlDeviceGetPowerUsage", "nvmlDeviceGetTotalEcc"])
def test_a_stalled_gpu_is_down_and_the_others_are_read(nvidia, function):
    library = nvidia(Card(), Card())
    gpulane.discover()
    collector = Collector(machine=True, timeout_s=1)
    library.cards[0].faults = {function: "hang"}
    library.update()
    for _ in range(3):
        samples = scrape(collector)
        assert [samples["gpu_up", FIRST], samples["gpu_up", SECOND], samples["driver_up", "nvml"]] == [
            0,
            1,
            0,
        ]
        assert ("gpu_used_memory_bytes", FIRST) not in samples
    library.release()
    deadline = time.monotonic() + 60
    while not scrape(collector)["gpu_up", FIRST]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_driver_that_never_starts_holds_up_no_scrape(nvidia, machine):
    nvidia(Card(), faults={"nvmlInit": "hang"})
    machine.amd(AmdGpu())
    assert scrape(Collector(timeout_s=1)) == {("gpu_free_memory_bytes", AmdGpu().address): 23 * GIB}
    assert scrape(Collector(machine=True, timeout_s=1))["driver_up", "nvml"] == 0


def test_a_card_that_goes_is_down_and_one_that_is_repaired_comes_back(nvidia, monkeypatch):
    monkeypatch.setattr("gpulane._machine_metrics._RESCAN_INTERVAL_S", 0)
    library = nvidia(Card(), Card())
    collector = Collector(machine=True, timeout_s=30)

    def up(*cards, **faults):
        library.cards, library.faults = list(cards), faults
        library.update()
        return {key[1]: value for key, value in scrape(collector).items() if key[0] == "gpu_up"}

    assert up(Card(), Card()) == {FIRST: 1, SECOND: 1}
    assert up(Card(), Card(faults={"nvmlDevice": nv.LOST})) == {FIRST: 1, SECOND: 0}
    assert up(nvmlInit=nv.MISMATCH) == {FIRST: 0, SECOND: 0}
    assert up(Card(), Card()) == {FIRST: 1, SECOND: 1}


@pytest.mark.parametrize(("faults", "up"), [({}, 1), ({"nvmlInit": "crash"}, 0)], ids=["working", "crashing"])
def test_the_command_serves_until_it_is_told_to_stop(nvidia, faults, up):
    nvidia(Card(), faults=faults)
    command = [sys.executable, "-m", "gpulane", "exporter", "--listen", ":0", "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            host, port = server.stdout.readline().split("/")[2].split(":")
            assert host == "127.0.0.1"
            connection = http.client.HTTPConnection(host, int(port), timeout=120)
            connection.request("GET", "/metrics")
            assert parse(connection.getresponse().read().decode())["driver_up", "nvml"] == up
            connection.close()
        finally:
            server.terminate()
    assert server.returncode == 0


def test_addresses(capsys):
    def address(*words):
        return cli.build_parser().parse_args(["exporter", *words]).listen

    assert address() == address("--listen", "9400") == ("127.0.0.1", 9400)
    assert address("--listen", "[::1]:80") == ("::1", 80)
    for wrong in ["localhost", "::1:80", "127.0.0.1:65536", "http://127.0.0.1:80", ""]:
        with pytest.raises(SystemExit):
            address("--listen", wrong)
        assert "is not an address such as" in capsys.readouterr().err


def test_a_port_in_use_and_a_missing_extra_are_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run_gpulane("exporter", "--listen", address, check=False)
        assert (result.returncode, f"Cannot listen on {address}" in result.stderr) == (1, True)
        code = "import sys, gpulane.cli as c; sys.modules['prometheus_client'] = None; c.main(sys.argv[1:])"
        assert "pip install 'gpulane[prometheus]'" in run_python(code, "exporter", "--listen", address).stderr
