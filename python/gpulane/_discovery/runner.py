"""What a program needs of a GPU."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from .._errors import ArgumentError
from .records import GpuInfo

_VERSION = r"[0-9]{1,10}(\.[0-9]{1,10})*"


@dataclass(frozen=True, init=False)
class Runner:
    """What a program needs of a GPU. None accepts any. Each set takes one name or several, in any case.

        gpulane.Runner(families="cuda", architectures=["sm_8?", "sm_90"], min_driver_version="550.54")

    Attributes:
        vendors: The GPU must be from one of these.
        families: It must be reached through one of these APIs.
        capabilities: It must have all of these.
        architectures: It must have one of these, in which `*` and `?` are wildcards.
        min_driver_version: Its driver must be this version or a later one, compared number by number.

    Raises:
        ArgumentError: A set holds something other than names, or the version is not valid.
    """

    vendors: frozenset[str] | None
    families: frozenset[str] | None
    capabilities: frozenset[str]
    architectures: frozenset[str] | None = None
    min_driver_version: str | None = None

    def __init__(
        self,
        *,
        vendors: Iterable[str] | None = None,
        families: Iterable[str] | None = None,
        capabilities: Iterable[str] = (),
        architectures: Iterable[str] | None = None,
        min_driver_version: str | int | None = None,
    ) -> None:
        object.__setattr__(self, "vendors", None if vendors is None else _names("vendors", vendors))
        object.__setattr__(self, "families", None if families is None else _names("families", families))
        object.__setattr__(self, "capabilities", _names("capabilities", capabilities))
        object.__setattr__(
            self, "architectures", None if architectures is None else _names("architectures", architectures)
        )
        object.__setattr__(
            self, "min_driver_version", None if min_driver_version is None else _version(min_driver_version)
        )

    def accepts(self, gpu: GpuInfo) -> bool:
        """Return whether this runner can use `gpu`.

        Raises:
            ArgumentError: `gpu` does not describe a GPU.
        """
        if not hasattr(gpu, "capabilities"):
            raise ArgumentError(f"Runner.accepts was given {gpu!r:.80}; expected one of discover().gpus.")
        return self._objection(gpu) is None

    def _objection(self, gpu: GpuInfo) -> str | None:
        for kind, value, wanted in (
            ("vendor", gpu.vendor, self.vendors),
            ("family", gpu.family, self.families),
        ):
            if wanted is not None and value not in wanted:
                return f"its {kind} is {value!r}, not one of {sorted(wanted)}"
        if missing := self.capabilities - gpu.capabilities:
            return f"it lacks {', '.join(map(repr, sorted(missing)))}"
        if self.architectures is not None:
            name = (gpu.architecture or "").lower()
            if not name or not any(fnmatchcase(name, pattern) for pattern in self.architectures):
                return (
                    f"its architecture is {_shown(gpu.architecture)}, not one of {sorted(self.architectures)}"
                )
        if self.min_driver_version is not None:
            numbers = _numbers(gpu.driver_version or "")
            if numbers is None or numbers < (_numbers(self.min_driver_version) or []):
                version = _shown(gpu.driver_version)
                return f"its driver's version is {version}, not {self.min_driver_version} or later"
        return None


def _shown(value: str | None) -> str:
    return "unknown" if value is None else repr(value)


def _version(given: object) -> str:
    """A float is refused, since 550.10 would become 550.1."""
    text = str(given).strip() if isinstance(given, str) or (type(given) is int and given < 1 << 32) else ""
    if not re.fullmatch(_VERSION, text):
        raise ArgumentError(f"Runner's min_driver_version is {given!r:.80}; expected text such as '550.54'.")
    return text


def _numbers(version: str) -> list[int] | None:
    """The numbers in "580.65.06", "6.14.0-33-generic" or "radv Mesa 24.2.8", without trailing zeros."""
    match = re.search(rf"(?<![\w.]){_VERSION}", version)
    if match is None:
        return None
    numbers = [int(part) for part in match[0].split(".")]
    while numbers and numbers[-1] == 0:
        numbers.pop()
    return numbers


def _names(option: str, given: object) -> frozenset[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise ArgumentError(f"Runner's {option} is {given!r:.80}; expected a name or a list of names.")
    return frozenset(str(name).strip().lower() for name in names)
