"""Each driver has its own names for registers and spills."""

import pytest

from gpulane._compute import driver_statistics


@pytest.mark.parametrize(
    ("statistics", "expected"),
    [
        ({"VGPRs": 48, "SGPRs": 108, "Pre-Sched VGPRs": 30, "Spilled SGPRs": 1, "Spilled VGPRs": 2}, (48, 3)),
        ({"GRF registers": 0, "Max live registers": 135, "Spill Count": 6}, (135, 6)),
        ({"Registers used": 19, "STP Count": 4, "LDP Count": 6}, (19, 4)),
        ({"GRF registers": 96, "Max live registers": 80, "Spill Count": 0}, (96, 0)),
        ({"resourceUsage.numUsedVgprs": 24}, (24, None)),
        ({"GRF registers": 0}, (None, None)),
        ({}, (None, None)),
    ],
)
def test_registers_and_spills(statistics, expected):
    assert (driver_statistics.registers(statistics), driver_statistics.spills(statistics)) == expected
