"""What `discover` returns. Pickles from release 0.1 look here for its parts too."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

from .._errors import ArgumentError, NoDeviceError
from . import choosing, serializing, text
from .records import CpuInfo as CpuInfo
from .records import DriverStatus as DriverStatus
from .records import ExcludedGpu as ExcludedGpu
from .records import GpuInfo as GpuInfo
from .records import Link as Link
from .records import SystemInfo as SystemInfo
from .sizes import parse_size


@dataclass(frozen=True)
class Discovery:
    """The machine at one moment.

    Attributes:
        gpus: The GPUs that are usable, visible and accepted by some runner.
        excluded: The others, each with its reason.
        drivers: How each driver answered.
        system: The host's memory and processors.
        links: Each connection between two usable, visible GPUs of which something is known.
    """

    gpus: tuple[GpuInfo, ...]
    excluded: tuple[ExcludedGpu, ...]
    drivers: tuple[DriverStatus, ...]
    system: SystemInfo
    links: tuple[Link, ...] = ()

    def best(self, *, min_free_bytes: int | str = 0) -> GpuInfo:
        """Return the best GPU with that much free memory: healthy first, then discrete, then the most free.

        It never returns a GPU that has failed or is occupied. One whose free memory is unknown comes last,
        and qualifies only for a minimum of 0.

        Raises:
            NoDeviceError: No GPU qualifies.
        """
        return self.select(min_free_bytes=min_free_bytes)[0]

    def select(
        self, count: int = 1, *, min_free_bytes: int | str = 0, same_model: bool = True
    ) -> tuple[GpuInfo, ...]:
        """Return the best-connected group of `count` GPUs that each have that much free memory.

        Health counts before links, and links count before free memory. GPUs that share a memory pool must fit
        in it together. With `same_model`, all the GPUs are of one model.

        Raises:
            NoDeviceError: There is no such group.

        Example:
            ```python
            gpus = gpulane.discover().select(count=2, min_free_bytes="30 GiB")
            ```
        """
        count, need_bytes = choosing.check_count(count), _minimum(min_free_bytes)
        group = choosing.pick_group(
            self,
            count=count,
            need_bytes=need_bytes,
            same_model=bool(same_model),
            free={gpu.id: gpu.free_bytes for gpu in self.gpus},
            pool_free={
                gpu.memory_pool_id: gpu.memory_pool_free_bytes
                for gpu in self.gpus
                if gpu.memory_pool_id != gpu.id
            },
        )
        if group is None:
            raise NoDeviceError(f"{text.shortfall(self, count, need_bytes, same_model)}\n{self.explain()}")
        return group

    def link(self, a: GpuInfo | str, b: GpuInfo | str) -> Link:
        """Return how two GPUs, given as GpuInfo or ids, are connected. `kind` is None if that is unknown.

        Raises:
            ArgumentError: One of them is not on this machine.
        """
        ids = (self._id_of(a), self._id_of(b))
        for link in self.links:
            if link.gpu_ids in (ids, ids[::-1]):
                return link
        return Link(ids)

    def explain(self) -> str:
        """Return, as text, each GPU and its health, why any was excluded, and how each driver answered."""
        return text.explain(self)

    __str__ = explain

    def to_dict(self) -> dict[str, Any]:
        """Return the same fields as JSON's types, with a `schema_version`."""
        return serializing.write(self)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the Discovery that `to_dict`, or `gpulane --json`, gave in this or an earlier release.

        Unknown keys are ignored.

        Raises:
            ArgumentError: A key is missing or wrong. The message says which.
        """
        return serializing.read(cls, data)

    def _id_of(self, given: object) -> str:
        ids = [gpu.id for gpu in self.gpus] + [entry.gpu.id for entry in self.excluded]
        wanted = given.id if isinstance(given, GpuInfo) else given
        if not isinstance(wanted, str) or wanted not in ids:
            raise ArgumentError(f"There is no GPU {wanted!r:.80}; expected a GpuInfo or one of {ids!r:.800}.")
        return wanted


def _minimum(given: Any) -> float:
    """A number may have a fraction, as `0.9 * total` does."""
    is_number = isinstance(given, Real) and not isinstance(given, bool)
    if is_number and given >= 0:
        return given if given < 1 << 63 else math.inf
    return parse_size(given, "min_free_bytes")
