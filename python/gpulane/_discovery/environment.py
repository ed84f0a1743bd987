"""The variables that give a child process some GPUs and no others."""

from __future__ import annotations

from collections.abc import Iterable

from .._errors import ArgumentError
from .choosing import is_mig_slice
from .records import GpuInfo

_CUDA, _ROCR, _HIP = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"


def visibility_env(gpus: Iterable[GpuInfo] | GpuInfo, *, style: str = "uuid") -> dict[str, str]:
    """Return the variables that give a child process these GPUs alone, in this order.

        env = gpulane.visibility_env(gpulane.discover().select(count=2))
        subprocess.run(command, env={**os.environ, **env})

    Args:
        gpus: One or more GPUs of one machine.
        style: "uuid" names each GPU by its UUID where it has one. "index" names it by its number, for
            programs that take nothing else.

    Raises:
        ArgumentError: There is no GPU, one is given twice, MIG slices are mixed with whole NVIDIA cards, or
            the style is "index" and one is a MIG slice.
    """
    group = _checked(gpus)
    if len(group) == 1:
        return group[0].visibility_env(style=style)
    nvidia = [gpu.visibility_env(style=style) for gpu in group if gpu.vendor == "nvidia"]
    amd = [gpu.visibility_env(style=style) for gpu in group if gpu.vendor == "amd"]
    if len({env.get(_CUDA, "").isdigit() for env in nvidia}) > 1:  # CUDA does not mix numbers with UUIDs
        nvidia = [gpu.visibility_env(style="index") for gpu in group if gpu.vendor == "nvidia"]

    # Each GPU's own variables hide the other vendors. Mesa's can name only one GPU.
    result = {name: value for gpu in group for name, value in gpu.visibility_env(style=style).items()}
    result.pop("DRI_PRIME", None)
    if amd and _ROCR in amd[0]:
        result[_ROCR] = _join(_ROCR, amd)
        result[_HIP] = ",".join(map(str, range(len(amd))))  # HIP counts what ROCr leaves
    elif amd and _HIP in amd[0]:
        result[_HIP] = _join(_HIP, amd)
    if nvidia and _CUDA in nvidia[0]:
        result |= {name: value for name, value in nvidia[0].items() if name.startswith("CUDA_")}
        result[_CUDA] = _join(_CUDA, nvidia)
    elif amd and amd[0].get(_CUDA, "").isdigit():  # some frameworks insist that it agrees with HIP's
        result[_CUDA] = result[_HIP]
    return result


def _join(name: str, envs: list[dict[str, str]]) -> str:
    return ",".join(env[name] for env in envs if env.get(name))


def _checked(given: object) -> list[GpuInfo]:
    group = list(given) if isinstance(given, Iterable) else [given]
    gpus = [gpu for gpu in group if isinstance(gpu, GpuInfo)]
    if not gpus or len(gpus) < len(group):
        raise ArgumentError(f"gpus is {given!r:.80}; expected one or more GpuInfo, as `select` returns.")
    ids = [gpu.id for gpu in gpus]
    if len(set(ids)) < len(ids):
        raise ArgumentError(f"gpus has {max(ids, key=ids.count)!r} twice; expected each GPU once.")
    if len({is_mig_slice(gpu) for gpu in gpus if gpu.vendor == "nvidia"}) > 1:
        raise ArgumentError(
            f"gpus mixes MIG slices with whole cards ({', '.join(ids)!r:.400}), which CUDA cannot give "
            "to one process. Start a process for each."
        )
    return gpus
