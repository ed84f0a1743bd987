"""What the selftest reports."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

SCHEMA_VERSION = 1


@dataclass(frozen=True)
class Result:
    """How one check went on one engine.

    Attributes:
        engine: None for a check of the machine.
        status: "passed", "failed" or "skipped".
        cause: Of a failure: "wrong_answer", "error", "crash" or "timeout".
        detail: Why it failed or was skipped.
        output: The end of what the process printed during a check that failed.
        figures: What the check measured.
    """

    name: str
    engine: str | None
    status: str
    cause: str | None = None
    detail: str | None = None
    output: str | None = None
    duration_s: float = 0.0
    figures: dict[str, float] = field(default_factory=dict)


@dataclass
class Report:
    """The results in the order run, and for each engine that opened a description of its adapter."""

    results: list[Result] = field(default_factory=list)
    adapters: dict[str, dict[str, Any]] = field(default_factory=dict)

    def count(self, status: str) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def ok(self) -> bool:
        return self.count("failed") == 0

    def to_dict(self) -> dict[str, Any]:
        checks = [dataclasses.asdict(result) for result in self.results]
        return {"schema_version": SCHEMA_VERSION, "ok": self.ok, "adapters": self.adapters, "checks": checks}
