"""The ways to compute a product, which of them a device can run, and which is the default."""

from __future__ import annotations

from dataclasses import dataclass, replace

import gpulane

from . import _operands
from ._formats import FORMATS, PANEL
from ._limits import narrow_subgroup

# Up to here, reading an expert once for each slot beats grouping the slots.
_FEW_TOKENS = 8
_FEW_SLOTS_ON_A_CPU = 3
# The subgroups of a workgroup that have work of their own.
_PARTS = 4
_SUBGROUPS = ("enable subgroups;", "diagnostic(off, subgroup_uniformity);")
_MATRICES = (
    "enable subgroups;",
    "enable chromium_experimental_subgroup_matrix;",
    "diagnostic(off, chromium.subgroup_matrix_uniformity);",
)


@dataclass(frozen=True)
class Variant:
    name: str
    file: str
    sizes: dict[str, int]
    header: tuple[str, ...] = ()
    memory_bytes: int = 0
    f16_tiles: bool = False
    flags: tuple[str, ...] = ()

    @property
    def integer(self) -> bool:
        return "-integer" in self.name

    @property
    def grouped(self) -> bool:
        return self.sizes["SLOTS"] > 1

    def sizes_for(self, sides: int) -> dict[str, int]:
        """The sizes for a product with one side, or two. A thread has at least one row of each."""
        sizes = self.sizes | {"SIDES": sides}
        if rows := sizes.get("THREAD_ROWS"):
            more = max(sides // rows, 1)
            sizes |= {
                "ROWS": sizes["ROWS"] * more,
                "THREAD_ROWS": rows * more,
                "THREAD_RESULTS": rows * more // sides,
            }
        return sizes


@dataclass(frozen=True)
class Problem:
    """All that decides which variant is best.

    `activations` is "broadcast", "per slot", or "geglu" for what follows any activation. A dense product has
    one expert.
    """

    kind: str
    activations: str
    experts: int
    n: int
    k: int
    tokens: int
    used: int


def variants(dev: gpulane.Device) -> tuple[str, ...]:
    """Return the names that `variant=` takes on this device.

    Raises:
        ArgumentError: `dev` is not a Device.
    """
    return tuple(usable(_operands.instance("dev", dev, gpulane.Device).adapter))


def usable(adapter: gpulane.AdapterInfo) -> dict[str, Variant]:
    limits = adapter.limits
    return {
        name: one
        for name, one in _every(adapter).items()
        if one is not None
        and one.sizes["THREADS"] <= min(limits.max_workgroup_threads, limits.max_workgroup_size[0])
        and one.memory_bytes <= limits.max_workgroup_memory_bytes
    }


def named(adapter: gpulane.AdapterInfo, name: object) -> Variant:
    found = usable(adapter)
    if not isinstance(name, str) or name not in _every(adapter):
        raise gpulane.ArgumentError(f"There is no variant {name!r:.80}; there are: {', '.join(found)}.")
    if name not in found:
        raise gpulane.UnsupportedError(
            f"{adapter.name} lacks a feature or a limit that the variant {name!r} needs. "
            f"It can run: {', '.join(found)}."
        )
    return found[name]


def default(adapter: gpulane.AdapterInfo, problem: Problem) -> Variant:
    slots_per_expert = problem.tokens * problem.used / problem.experts
    integer = "integer-dot-product" in adapter.features and FORMATS[problem.kind].quantized
    if adapter.kind == "software":
        wishes = ["rows" if slots_per_expert <= _FEW_SLOTS_ON_A_CPU else "registers"]
    elif slots_per_expert <= 1 or problem.tokens <= _FEW_TOKENS:
        wishes = ["matvec" + "-integer" * integer + "-split" * _is_worth_splitting(problem)]
    else:
        width = "-narrow" if slots_per_expert <= 8 else "-wide" if slots_per_expert > 48 else ""
        # F32 weights are kept for their precision. Before Xe2, Intel's matrices are slower than plain tiles.
        matrices = problem.kind != "F32" and narrow_subgroup(adapter) != 8
        wishes = [f"matrix{width}", "matrix"] if matrices else []
        wishes += [*(["tiles-integer"] if integer else []), f"tiles{width}", "tiles"]
    found = usable(adapter)
    return next(found[name] for name in (*wishes, "portable") if name in found)


def _is_worth_splitting(problem: Problem) -> bool:
    """Too few rows to fill a GPU, each long enough to share. A layer's `down` sums a token's slots."""
    terms = max(problem.used, 1) if problem.activations == "geglu" else 1
    return problem.tokens * problem.used * problem.n // terms <= 4096 and problem.k * terms >= 1024


def _every(adapter: gpulane.AdapterInfo) -> dict[str, Variant | None]:
    """None where a feature is missing. The first needs nothing, so tuning checks the others against it."""
    every: dict[str, Variant | None] = {
        "portable": _portable("portable", threads=64, thread_rows=4, parts=8),
        "portable-wide": _portable("portable-wide", threads=8, thread_rows=8, parts=1),
    }
    for width, thread_rows in (("", 2), ("-narrow", 1), ("-wide", 4)):
        every[f"matvec{width}"] = _matvec(f"matvec{width}", adapter, thread_rows)
    for width, slots in (("", 32), ("-narrow", 16), ("-wide", 64)):
        every[f"tiles{width}"] = _tiles(f"tiles{width}", adapter, slots)
        every[f"matrix{width}"] = _matrix(f"matrix{width}", adapter, slots)
    for name in ("matvec-split", "matvec-integer", "matvec-integer-split"):
        every[name] = _matvec(name, adapter, 2)
    every["tiles-integer"] = _tiles("tiles-integer", adapter, 32)
    sizes = {"THREADS": 16, "ROWS": 64, "THREAD_ROWS": 4, "SLOTS": 16}
    every["registers"] = Variant("registers", "registers", sizes)
    every["rows"] = Variant("rows", "rows", {"THREADS": 8, "ROWS": 32, "THREAD_ROWS": 4, "SLOTS": 1})
    sizes = {"THREADS": 8, "ROWS": 16, "SLOTS": 1, "PARTS": 8}
    every["lockstep"] = Variant("lockstep", "lockstep", sizes, memory_bytes=4 * 8 * 16)
    return dict(sorted(every.items(), key=lambda item: (item[0] != "portable", item[0])))


def _portable(name: str, *, threads: int, thread_rows: int, parts: int) -> Variant:
    rows = threads * thread_rows // parts
    sizes = {"THREADS": threads, "ROWS": rows, "SLOTS": 1, "THREAD_ROWS": thread_rows, "PARTS": parts}
    return Variant(name, "portable", sizes, memory_bytes=4 * rows * parts)


def _with_fixed_size(variant: Variant, adapter: gpulane.AdapterInfo) -> Variant:
    if not (size := narrow_subgroup(adapter)):
        return variant
    header = dict.fromkeys(("enable subgroups;", "enable subgroup_size_control;", *variant.header))
    sizes, flags = variant.sizes | {"SUBGROUP_SIZE": size}, (*variant.flags, "FIXED_SUBGROUP")
    return replace(variant, sizes=sizes, header=tuple(header), flags=flags)


def _matvec(name: str, adapter: gpulane.AdapterInfo, thread_rows: int) -> Variant | None:
    if "subgroups" not in adapter.features:
        return None
    # A guess at the size that the driver will choose. The kernel is right for any.
    likely = min(32, adapter.max_subgroup_size or 32) if (adapter.min_subgroup_size or 0) < 64 else 64
    split = name.endswith("-split")
    threads, rows = (
        _PARTS * (narrow_subgroup(adapter) or likely),
        (1 if split else _PARTS) * thread_rows * PANEL,
    )
    sizes = {"THREADS": threads, "ROWS": rows, "SLOTS": 1, "THREAD_ROWS": thread_rows, "PARTS": _PARTS}
    flags = ("SUBGROUPS", "SPLIT") if split else ("SUBGROUPS",)
    memory_bytes = 4 * _PARTS * rows if split else 0
    return _with_fixed_size(Variant(name, "matvec", sizes, _SUBGROUPS, memory_bytes, flags=flags), adapter)


def _tiles(name: str, adapter: gpulane.AdapterInfo, slots: int) -> Variant:
    rows = 64
    sizes = {"THREADS": rows * slots // 16, "ROWS": rows, "SLOTS": slots, "THREAD_ROWS": 4, "THREAD_SLOTS": 4}
    # Integer tiles take less, but tiles-integer multiplies float weights in float tiles.
    memory_bytes = 128 * (rows + slots + 1) + 4 * slots
    return _with_fixed_size(Variant(name, "tiles", sizes, memory_bytes=memory_bytes), adapter)


def _matrix(name: str, adapter: gpulane.AdapterInfo, slots: int) -> Variant | None:
    if not {"subgroups", "subgroup-matrix"} <= set(adapter.features) or not adapter.max_subgroup_size:
        return None
    rows = 64
    # Sums in f16 are too coarse. So Apple's GPUs, which lack f16 into f32, multiply f32.
    elements = ("f16", "f32") if "shader-f16" in adapter.features else ("f32",)
    fitting = [
        c
        for c in adapter.subgroup_matrices
        if c.component in elements and c.result == "f32"
        if slots % c.m == 0 and (rows // _PARTS) % c.n == 0 and c.k in (4, 8, 16, 32)
    ]
    if not fitting:
        return None
    config = max(fitting, key=lambda c: (c.component == "f16", c.m * c.n * c.k))
    half = config.component == "f16"
    depth, quad_bytes = (2, 8) if half else (1, 16)
    sizes = {
        "THREADS": _PARTS * (narrow_subgroup(adapter) or adapter.max_subgroup_size),
        "ROWS": rows,
        "SLOTS": slots,
        "PARTS": _PARTS,
        "MATRIX_M": config.m,
        "MATRIX_N": config.n,
        "MATRIX_K": config.k,
        "DEPTH": depth,
        "ACROSS": rows // _PARTS // config.n,
        "DOWN": slots // config.m,
    }
    header = (*(["enable f16;"] if half else []), *_MATRICES, f"alias Element = {config.component};")
    memory_bytes = (rows + slots) * (8 * depth + 2) * quad_bytes + 4 * config.m * rows + 8 * slots
    one = Variant(name, "matrix", sizes, header, memory_bytes, f16_tiles=half, flags=("SUBGROUPS",))
    return _with_fixed_size(one, adapter)
