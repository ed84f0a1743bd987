"""Which adapter a Device opens. Where that is not certain, it refuses."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from .. import _software_driver
from .._discovery.results import GpuInfo
from .._errors import ArgumentError, NoDeviceError, UnsupportedError
from .adapters import AdapterInfo, Survey
from .values import describe, refuse

_INSTALL_SOFTWARE = (
    "To compute on the CPU instead, install gpulane's `software` extra and run "
    "`gpulane software-driver install`."
)
_INSTALL_VULKAN = (
    "Install or update the GPU's Vulkan driver and the Vulkan loader (libvulkan1). In an NVIDIA container, "
    "also install libegl1 and libxext6, and set NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics."
)


class _MissingFeatureError(NoDeviceError, UnsupportedError):
    """No device has the required features, which is both kinds of error."""


def choose(
    survey: Survey, gpu: object, adapter: object, engine: str, require: frozenset[str], software: bool | None
) -> AdapterInfo:
    if gpu is not None and adapter is not None:
        raise ArgumentError("Device takes gpu= or adapter=, and not both.")
    if adapter is not None:
        candidates = [_by_index(survey, adapter, software)]
    else:
        candidates = _by_gpu(survey, gpu) if gpu is not None else _by_default(survey, software)
    suited = [one for one in candidates if engine in ("auto", "dawn", one.backend)] or candidates
    for one in suited:
        if require <= one.features:
            return one
    best = suited[0]
    raise _MissingFeatureError(
        f"{best.name!r} lacks the required {', '.join(map(describe, sorted(require - best.features)))}. "
        f"Its features are: {', '.join(sorted(best.features)) or 'none'}."
    )


def _by_index(survey: Survey, given: object, software: bool | None) -> AdapterInfo:
    index = given.index if isinstance(given, AdapterInfo) else given
    if isinstance(index, bool) or not hasattr(index, "__index__"):
        raise refuse("adapter", given, "an AdapterInfo or its index")
    chosen = next((one for one in survey.adapters if one.index == index), None)
    if chosen is None or (isinstance(given, AdapterInfo) and _identity(given) != _identity(chosen)):
        wanted = f"{given.index}, {given.name!r}" if isinstance(given, AdapterInfo) else describe(index)
        raise _failure(survey, f"There is no adapter {wanted}.")
    if chosen.kind == "software" and software is False:
        raise NoDeviceError(
            f"Adapter {index}, {chosen.name!r}, is a software driver, and allow_software is False."
        )
    return chosen


def _identity(adapter: AdapterInfo) -> tuple[object, ...]:
    return adapter.name, adapter.backend, adapter.gpu_id


def _by_gpu(survey: Survey, given: object) -> list[AdapterInfo]:
    if not isinstance(given, GpuInfo | str):
        raise refuse("gpu", given, "a GpuInfo or its id. For an adapter's index, use adapter=")
    wanted = given.id if isinstance(given, GpuInfo) else given
    for entry in survey.found.excluded:
        if entry.gpu.id == wanted:
            raise NoDeviceError(f"The GPU {wanted} is excluded. {entry.reason} {entry.remedy or ''}".rstrip())
    gpus = [gpu for gpu in survey.found.gpus if gpu.id == wanted]
    if not gpus:
        raise _failure(survey, f"There is no GPU with the id {describe(wanted)}.")
    if candidates := _adapters_of(survey, gpus):
        return candidates
    raise _failure(survey, *without_adapter(survey, gpus))


def _by_default(survey: Survey, software: bool | None) -> list[AdapterInfo]:
    found = survey.found
    discovered = bool(found.gpus or found.excluded)
    hardware = [one for one in survey.adapters if one.kind != "software"]
    candidates = _adapters_of(survey, found._ranked()) if discovered else hardware
    emulators = [one for one in survey.adapters if one.kind == "software"]
    if software or (software is None and not discovered and not hardware):
        candidates = candidates + emulators
    if candidates:
        return candidates
    if found.gpus:
        lines = without_adapter(survey, found.gpus)
    else:
        lines = ["Every GPU here is excluded." if discovered else "No GPU was found."]
    if emulators:
        lines.append("To compute on the CPU instead, pass allow_software=True.")
    elif sys.platform == "linux" and software is not False:
        lines.append(software_advice(survey))
    raise _failure(survey, *lines)


def software_advice(survey: Survey) -> str:
    """Return what to do about having no software adapter. `survey.problems` has the cause of a failure."""
    if not _software_driver.installed():
        return _INSTALL_SOFTWARE
    if survey.adapters:
        return "The software driver is installed, but it is loaded only where Vulkan has no usable GPU."
    return "The software driver is installed, but gave no adapter. `gpulane software-driver status` tests it."


def _adapters_of(survey: Survey, gpus: Sequence[GpuInfo]) -> list[AdapterInfo]:
    # Dawn's Direct3D 12 has neither f16 nor subgroups unless it was built with DXC.
    ordered = sorted(
        survey.adapters, key=lambda one: one.backend == "d3d12" and "subgroups" not in one.features
    )
    return [one for gpu in gpus for one in ordered if one.gpu_id == gpu.id]


def without_adapter(survey: Survey, gpus: Sequence[GpuInfo]) -> list[str]:
    """Return a line for each of these GPUs, and then the remedy."""
    lines = [f"No adapter is known to be the GPU {gpu.id} ({gpu.name!r})." for gpu in gpus]
    if any(one.gpu_id is None and one.kind != "software" for one in survey.adapters):
        return [*lines, "Some adapters cannot be matched to one GPU for certain. Choose one with adapter=."]
    return [*lines, _INSTALL_VULKAN if sys.platform == "linux" else "Update the GPU's driver."]


def _failure(survey: Survey, *lines: str) -> NoDeviceError:
    listed = ", ".join(f"{one.index}: {one.name!r}" for one in survey.adapters) or "none"
    problems = [f"Vulkan: {problem}." for problem in survey.problems]
    return NoDeviceError("\n".join([*lines, f"Adapters: {listed}.", *problems, survey.found.explain()]))
