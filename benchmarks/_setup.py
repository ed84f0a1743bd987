"""Opening gpulane, and putting its peers on the same adapter."""

import argparse
import warnings

import _harness
import _peers
import gpulane
from gpulane import _software_driver

PEERS = tuple(_peers.MODULES)


def parser(description: str | None, *, seconds: float = 15.0, paced: bool = True) -> argparse.ArgumentParser:
    """The harness's options and --engine; if `paced`, also --pause-s."""
    result = _harness.parser(description, seconds=seconds)
    result.add_argument("--engine", default="auto", help="gpulane's engine")
    if paced:
        result.add_argument(
            "--pause-s", type=float, default=20e-6, help="between short samples; 0 is back to back"
        )
    return result


def open_device(name: str, args: argparse.Namespace) -> tuple["gpulane.Device", _harness.Report]:
    """gpulane's default device, and a report that names it. Peers opened afterwards can find its adapter."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*software")  # the report says so
        dev = gpulane.Device(engine=args.engine, allow_software=True)
    if driver := software_driver(dev):
        _peers.use_driver(*driver)
    report = _harness.Report(name, adapter=dev.adapter.name, software=dev.adapter.kind == "software")
    report.note(f"gpulane's engine: {dev.engine}")
    return dev, report


def open_unexecuted(
    name: str, args: argparse.Namespace, chip: str
) -> tuple["gpulane.Device", _harness.Report]:
    """Likewise, for a production driver over the no-op kernel."""
    dev = gpulane.Device(engine=args.engine)
    report = _harness.Report(name, adapter=f"{dev.adapter.name}, posed as {chip} by a no-op kernel")
    report.note(f"Driver: {dev.adapter.driver}. gpulane's engine: {dev.engine}")
    report.note("Nothing executes, and the kernel's time is left out. Each figure is for one call.")
    return dev, report


def software_driver(dev: "gpulane.Device") -> tuple[str, str] | None:
    """The loader and the manifest that other libraries need in order to see this device, if any."""
    return _software_driver.installed() if dev.adapter.kind == "software" else None


def open_peers(dev: "gpulane.Device") -> list[_peers.Peer]:
    return [_peers.Peer(name, dev.adapter.name) for name in PEERS]


def has_floor(dev: "gpulane.Device") -> bool:
    """Whether the bare Vulkan loop can run beside this device."""
    return dev.adapter.backend == "vulkan"
