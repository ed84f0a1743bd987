"""Discovery's results in words."""

from __future__ import annotations

from .._display import format_bytes, safe
from .choosing import obstacle
from .records import GpuInfo, Machine


def explain(found: Machine) -> str:
    """Return the text of `Discovery.explain`."""
    lines = ["GPUs:" if found.gpus else "GPUs: none"]
    for gpu in found.gpus:
        free, total = ("unknown" if n is None else format_bytes(n) for n in (gpu.free_bytes, gpu.total_bytes))
        lines.append(f"  {_title(gpu)}: {free} free of {total}")
        if concern := concern_about(gpu):
            lines.append(f"    {concern}")
        if remedy := remedy_for(gpu):
            lines.append(f"    Remedy: {remedy}")
        if shared := sharing(gpu, found):
            lines.append(f"    {shared}")
    if found.excluded:
        lines.append("Excluded:")
    for entry in found.excluded:
        lines.append(f"  {_title(entry.gpu)}: {entry.reason}")
        if entry.remedy:
            lines.append(f"    Remedy: {entry.remedy}")
    lines.append("Drivers:")
    for driver in found.drivers:
        version = f", version {driver.version}" if driver.version else ""
        lines.append(f"  {driver.name}: {driver.state}{version}. {driver.detail or ''}".rstrip())
        if driver.remedy:
            lines.append(f"    Remedy: {driver.remedy}")
    return "\n".join(map(safe, lines))


def concern_about(gpu: GpuInfo) -> str | None:
    """Return what speaks against a GPU that is not excluded."""
    if reason := obstacle(gpu):
        return f"Never chosen: {reason}"
    return f"Degraded: {gpu.health_detail}" if gpu.health == "degraded" else None


def remedy_for(gpu: GpuInfo) -> str | None:
    """Return what to do about that."""
    if gpu.occupied and gpu.health != "failed":
        return "Wait for that process to end, or run `nvidia-smi -c DEFAULT` to let processes share the GPU."
    return gpu.health_remedy


def sharing(gpu: GpuInfo, found: Machine) -> str | None:
    """Return a sentence for a GPU that shares its memory with other GPUs."""
    everything = [*found.gpus, *(entry.gpu for entry in found.excluded)]
    others = sum(other.memory_pool_id == gpu.memory_pool_id for other in everything) - 1
    if others < 1:
        return None
    return f"It shares the memory of {gpu.memory_pool_id} with {others} other GPU{'s' * (others > 1)}."


def shortfall(found: Machine, count: int, need_bytes: float, same_model: bool) -> str:
    """Return why no group was found."""
    ready = [gpu for gpu in found.gpus if obstacle(gpu) is None]
    if not ready:
        return "There is no usable GPU."
    if count == 1:
        return f"No GPU has {need_bytes} bytes free."
    enough = [gpu for gpu in ready if (gpu.free_bytes or 0) >= need_bytes]
    problem = f"There is no group of {count} GPUs" + (
        f" with {need_bytes} bytes free each" if need_bytes else ""
    )
    if len(enough) < count:
        return f"{problem}: only {len(enough)} can be had."
    if same_model and len({gpu.name for gpu in enough}) > 1:
        return f"{problem} that are of one model. To mix models, pass same_model=False."
    return f"{problem}: those that have enough share their memory, or are partitioned in different ways."


def _title(gpu: GpuInfo) -> str:
    return f"{gpu.name} ({gpu.id}, {gpu.family})"
