"""Declaring checks, and finding them."""

from __future__ import annotations

import functools
import importlib
import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

from . import checks

if TYPE_CHECKING:
    import gpulane

# A check may return figures for the report. Their names end in a unit, as in "median_s".
Figures = Mapping[str, float] | None
_Function = TypeVar("_Function", bound=Callable[..., Figures])


class Skipped(Exception):
    """Raised by a check that does not apply to this machine or device. The text says why."""


@dataclass(frozen=True)
class Check:
    name: str
    function: Callable[..., Figures]
    on_device: bool
    needs: tuple[str, ...] = ()
    cases: Callable[[gpulane.Device], Iterable[str]] | None = None


_CHECKS: dict[str, Check] = {}


def device_check(
    name: str, *, needs: tuple[str, ...] = (), cases: Callable[[gpulane.Device], Iterable[str]] | None = None
) -> Callable[[_Function], _Function]:
    """Have the function called with a Device of each engine.

    Args:
        needs: Features without which the check is skipped.
        cases: Gives the names of cases for a device. Each is then a check of its own, "name/case", and is
            passed to the function after the device.
    """
    return lambda function: _register(Check(name, function, True, needs, cases), function)


def machine_check(name: str) -> Callable[[_Function], _Function]:
    """Have the function called once, with no arguments, while no device is open."""
    return lambda function: _register(Check(name, function, False), function)


def _register(check: Check, function: _Function) -> _Function:
    if _CHECKS.setdefault(check.name, check) is not check:
        raise ValueError(f"Two checks are named {check.name!r}.")
    return function


def every_check() -> dict[str, Check]:
    """Return the checks by name, in the order of their modules' names and then of their source."""
    for module in pkgutil.iter_modules(checks.__path__):
        importlib.import_module(f"{checks.__name__}.{module.name}")
    return dict(sorted(_CHECKS.items(), key=lambda item: item[1].function.__module__))


def calls_for(dev: gpulane.Device | None) -> dict[str, Callable[[], Figures]]:
    """Return by full name what runs each check of `dev`, or each check of the machine if it is None."""
    calls: dict[str, Callable[[], Figures]] = {}
    for name, check in every_check().items():
        if check.on_device != (dev is not None):
            continue
        if dev is None:
            calls[name] = check.function
        elif lacking := [feature for feature in check.needs if feature not in dev.features]:
            calls[name] = functools.partial(_skip, f"The device lacks {' and '.join(lacking)}.")
        elif check.cases is None:
            calls[name] = functools.partial(check.function, dev)
        else:
            calls |= {
                f"{name}/{one}": functools.partial(check.function, dev, one) for one in check.cases(dev)
            }
    return calls


def _skip(reason: str) -> None:
    raise Skipped(reason)
