"""Which GPU, or which group of GPUs, is best."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from numbers import Integral

from .._errors import ArgumentError
from .records import GpuInfo, Link, Machine

# Every group is tried while that takes no more than this many looks at a link.
_MOST_PAIRS = 20_000
_PCIE_DISTANCES = {"switch": 2, "host_bridge": 3, "numa_node": 4, "system": 6}
_UNKNOWN_PCIE_DISTANCE = 5
_UNLINKED_DISTANCE = 7


def check_count(given: object) -> int:
    """Return a number of GPUs, or raise ArgumentError."""
    if isinstance(given, bool) or not isinstance(given, Integral) or not 1 <= int(given) < 1 << 31:
        shown = "out of range" if isinstance(given, int) and given.bit_length() > 64 else f"{given!r:.80}"
        raise ArgumentError(f"count is {shown}; expected a whole number of GPUs, 1 or more.")
    return int(given)


def obstacle(gpu: GpuInfo) -> str | None:
    """Return why the GPU is never chosen, if it is not."""
    if gpu.health == "failed":
        return gpu.health_detail or "It has failed."
    return "It is in exclusive mode, and another process holds it." if gpu.occupied else None


def is_mig_slice(gpu: GpuInfo) -> bool:
    return gpu.vendor == "nvidia" and (gpu.id.startswith("MIG-") or gpu.memory_pool_id != gpu.id)


def rank(gpu: GpuInfo, free_bytes: int | None) -> tuple[int, ...]:
    """A key by which the best GPU sorts first."""
    return (
        obstacle(gpu) is not None,
        free_bytes is None,
        gpu.health == "degraded",
        bool(gpu.integrated),
        -(free_bytes or 0),
    )


def pick_group(
    found: Machine,
    *,
    count: int,
    need_bytes: float,
    same_model: bool,
    free: Mapping[str, int | None],
    pool_free: Mapping[str, int | None],
) -> tuple[GpuInfo, ...] | None:
    """Return the best `count` GPUs that each have `need_bytes`, best first, or None.

    `free` has the free bytes of the GPUs on offer, by id. `pool_free` has those of their memory pools.
    """
    seats = {
        pool: int(room // need_bytes) for pool, room in pool_free.items() if need_bytes and room is not None
    }
    ranks = {
        gpu.id: rank(gpu, free[gpu.id])
        for gpu in found.gpus
        if gpu.id in free
        and (free[gpu.id] or 0) >= need_bytes
        and seats.get(gpu.memory_pool_id, 1)
        and obstacle(gpu) is None
    }
    fit = sorted((gpu for gpu in found.gpus if gpu.id in ranks), key=lambda gpu: ranks[gpu.id])
    if count == 1 or len(fit) < count:
        return (fit[0],) if len(fit) >= count else None

    kinds: dict[object, list[GpuInfo]] = {}
    for gpu in fit:
        # CUDA_VISIBLE_DEVICES cannot name MIG slices and whole cards together.
        kinds.setdefault((is_mig_slice(gpu), _model(gpu) if same_model else None), []).append(gpu)
    distances = {link.gpu_ids: _distance(link) for link in found.links}
    searches = [_Search(gpus, ranks, distances, seats) for gpus in kinds.values() if len(gpus) >= count]
    results = [(search.cost(group), group, search) for search in searches for group in search.groups(count)]
    if not results:
        return None
    _, group, search = min(results, key=lambda result: result[0])
    return tuple(search.gpus[place] for place in group)


def _model(gpu: GpuInfo) -> tuple[object, ...]:
    """A partition has its card's name, so its size is part of its model."""
    share = gpu.total_bytes if gpu.memory_pool_id != gpu.id else None
    return gpu.vendor, gpu.family, gpu.name, gpu.architecture, share and round(share / (1 << 30))


def _distance(link: Link) -> float:
    """The whole part is the kind of path. The fraction falls as the link gets wider."""
    if link.kind in (None, "pcie"):
        return _PCIE_DISTANCES.get(link.path or "", _UNKNOWN_PCIE_DISTANCE)
    width = link.count or (link.bytes_per_s or 0) / 25e9
    return (link.path not in ("direct", "switch")) + 1 / (2 + width)


class _Search:
    """The groups that can be made of `gpus`, which come best first. A group is a sorted list of places."""

    def __init__(
        self,
        gpus: Sequence[GpuInfo],
        ranks: Mapping[str, tuple[int, ...]],
        distances: Mapping[tuple[str, ...], float],
        seats: Mapping[str, int],
    ) -> None:
        self.gpus, self._seats = gpus, seats
        self._flaws = [ranks[gpu.id][:-1] for gpu in gpus]
        self._lack = [ranks[gpu.id][-1] for gpu in gpus]
        self._shares_pools = len({gpu.memory_pool_id for gpu in gpus}) < len(gpus)
        self._apart = [
            [distances.get((a.id, b.id)) or distances.get((b.id, a.id), _UNLINKED_DISTANCE) for b in gpus]
            for a in gpus
        ]

    def cost(self, group: Sequence[int]) -> tuple[object, ...]:
        """A group works at the pace of its worst link, and holds what fits in its fullest GPU."""
        apart = [self._apart[a][b] for a, b in combinations(group, 2)]
        lack = [self._lack[place] for place in group]
        flaws = [self._flaws[place] for place in reversed(group)]
        return flaws, max(apart), math.fsum(apart), max(lack), sum(lack)

    def groups(self, count: int) -> Iterator[Sequence[int]]:
        """Every group that fits its pools or, if there are too many, a good one for each GPU."""
        places = range(len(self.gpus))
        if math.comb(len(places), count) * math.comb(count, 2) <= _MOST_PAIRS:
            return filter(self._fits, combinations(places, count))
        return (group for seed in places if len(group := self._grow(seed, count)) == count)

    def _fits(self, group: Iterable[int]) -> bool:
        if not self._shares_pools:
            return True
        taken = Counter(self.gpus[place].memory_pool_id for place in group)
        return all(number <= self._seats.get(pool, number) for pool, number in taken.items())

    def _grow(self, seed: int, count: int) -> list[int]:
        """Add, again and again, the GPU that is nearest to the group."""
        group: list[int] = []
        taken = Counter[str]()
        costs = {place: (flaws, 0.0, 0.0, place) for place, flaws in enumerate(self._flaws)}
        newest = seed
        while costs and len(group) < count:
            group.append(newest)
            taken[pool := self.gpus[newest].memory_pool_id] += 1
            full = pool if taken[pool] == self._seats.get(pool) else None
            apart = self._apart[newest]
            costs = {
                place: (flaws, max(worst, apart[place]), total + apart[place], place)
                for flaws, worst, total, place in costs.values()
                if place != newest and self.gpus[place].memory_pool_id != full
            }
            newest = min(costs.values())[-1] if costs else newest
        return sorted(group)
