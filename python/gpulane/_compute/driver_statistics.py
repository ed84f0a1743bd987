"""Registers and spills, out of the statistics that each driver names in its own way."""

from __future__ import annotations

from collections.abc import Mapping

# In lower case, and best first.
_REGISTERS = (
    "register count",  # NVIDIA
    "vgprs",  # RADV
    "numusedvgprs",  # AMD, which may put "resourceUsage." before it
    "number of gprs",  # NVK
    "gprs",  # asahi
    "registers used",  # turnip
    "grf registers",  # ANV, which gives 0 where every thread gets the same number
    "max live registers",  # ANV's count before it spills
)
_SPILLS = {
    *("spilled sgprs", "spilled vgprs", "spill count", "spills", "spills to mem", "spills to memory"),
    "stp count",  # turnip's stores to private memory
}


def registers(statistics: Mapping[str, float]) -> int | None:
    """Every kernel uses a register, so a count of 0 means that the driver does not know."""
    known = {name.lower().rpartition(".")[2]: int(value) for name, value in statistics.items() if value}
    return next((known[name] for name in _REGISTERS if name in known), None)


def spills(statistics: Mapping[str, float]) -> int | None:
    found = [int(value) for name, value in statistics.items() if name.lower() in _SPILLS]
    return sum(found) if found else None
