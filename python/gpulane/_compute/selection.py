"""Device's arguments as the core's request for an adapter, and the core's refusals as errors."""

from __future__ import annotations

import operator
from typing import SupportsIndex

from .._discovery.results import GpuInfo
from .._display import safe
from .._errors import ArgumentError, NoDeviceError, UnsupportedError
from .adapters import AdapterInfo, Survey
from .values import Reading, describe, refuse


class _MissingFeatureError(NoDeviceError, UnsupportedError):
    """No device has the required features, which is both kinds of error."""


def choose(
    survey: Survey, gpu: object, adapter: object, engine: str, require: frozenset[str], software: bool | None
) -> AdapterInfo:
    """Return the adapter to open. Raises NoDeviceError if there is none, or if it is not certain."""
    if gpu is not None and adapter is not None:
        raise ArgumentError("Device takes gpu= or adapter=, and not both.")
    with Reading("gpu", gpu):
        gpu_id = None if gpu is None else _gpu_id(gpu)
    with Reading("adapter", adapter):
        index = None if adapter is None else _index(survey, adapter)
    answer = survey.core.choose(gpu_id, index, engine, set(map(safe, require)), software)
    if isinstance(answer, int):
        return survey.adapters[answer]
    cause, message = answer
    if cause == "absent":
        raise _absent(survey, message)
    raise (_MissingFeatureError if cause == "feature" else NoDeviceError)(message)


def _gpu_id(given: object) -> str:
    if not isinstance(given, GpuInfo | str):
        raise refuse("gpu", given, "a GpuInfo or its id. For an adapter's index, use adapter=")
    return safe((given.id if isinstance(given, GpuInfo) else given)[:1000])


def _index(survey: Survey, given: object) -> int:
    if isinstance(given, AdapterInfo):
        if any(_identity(one) == _identity(given) for one in survey.adapters):
            return given.index
        wanted = f"{given.index}, {given.name!r}"
    elif isinstance(given, bool) or not isinstance(given, SupportsIndex):
        raise refuse("adapter", given, "an AdapterInfo or its index")
    elif operator.index(given).bit_length() < 64:
        return operator.index(given)
    else:
        wanted = describe(given)
    raise _absent(survey, survey.core.with_adapter_list(f"There is no adapter {wanted}."))


def _identity(adapter: AdapterInfo) -> tuple[object, ...]:
    return adapter.index, adapter.name, adapter.backend, adapter.gpu_id


def _absent(survey: Survey, message: str) -> NoDeviceError:
    return NoDeviceError(f"{message}\n{survey.found.explain()}")
