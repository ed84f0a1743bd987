"""Find the GPUs on a machine, and run WGSL kernels on them with the least delay."""

# Importing the package loads nothing else: each name brings in its module at first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import kernels as kernels
    from . import ray as ray
    from ._compute.adapters import AdapterInfo as AdapterInfo
    from ._compute.adapters import Limits as Limits
    from ._compute.adapters import SubgroupMatrixConfig as SubgroupMatrixConfig
    from ._compute.adapters import adapters as adapters
    from ._compute.buffer import Buffer as Buffer
    from ._compute.buffer import GraphBuffer as GraphBuffer
    from ._compute.device import Device as Device
    from ._compute.graph import ArraySpec as ArraySpec
    from ._compute.graph import Graph as Graph
    from ._compute.graph import ScratchPool as ScratchPool
    from ._compute.kernel import Kernel as Kernel
    from ._compute.kernel import KernelResources as KernelResources
    from ._compute.metal import MetalDevice as MetalDevice
    from ._compute.pending import Pending as Pending
    from ._compute.recorder import GraphScalar as GraphScalar
    from ._compute.recorder import Recorder as Recorder
    from ._compute.reflection import Binding as Binding
    from ._compute.reflection import Override as Override
    from ._compute.reflection import ShaderMember as ShaderMember
    from ._compute.reflection import ShaderType as ShaderType
    from ._compute.sharing import BufferHandle as BufferHandle
    from ._compute.stats import CacheStats as CacheStats
    from ._compute.stats import Counters as Counters
    from ._compute.stats import MemoryStats as MemoryStats
    from ._discovery.api import discover as discover
    from ._discovery.api import free_memory as free_memory
    from ._discovery.api import system_info as system_info
    from ._discovery.environment import visibility_env as visibility_env
    from ._discovery.records import CpuInfo as CpuInfo
    from ._discovery.records import DriverStatus as DriverStatus
    from ._discovery.records import ExcludedGpu as ExcludedGpu
    from ._discovery.records import GpuInfo as GpuInfo
    from ._discovery.records import GpuProcess as GpuProcess
    from ._discovery.records import GpuUsage as GpuUsage
    from ._discovery.records import Link as Link
    from ._discovery.records import SystemInfo as SystemInfo
    from ._discovery.results import Discovery as Discovery
    from ._discovery.runner import Runner as Runner
    from ._discovery.usage import usage as usage
    from ._errors import ArgumentError as ArgumentError
    from ._errors import ClosedError as ClosedError
    from ._errors import CompileError as CompileError
    from ._errors import DataWarning as DataWarning
    from ._errors import DeviceLostError as DeviceLostError
    from ._errors import Error as Error
    from ._errors import ForkError as ForkError
    from ._errors import NoDeviceError as NoDeviceError
    from ._errors import OutOfMemoryError as OutOfMemoryError
    from ._errors import UnsupportedError as UnsupportedError
    from ._errors import WaitTimeoutError as WaitTimeoutError
    from ._faults.report import CheckReport as CheckReport
    from ._faults.report import Fault as Fault
    from ._measure.benchmark import benchmark as benchmark
    from ._measure.ceiling import Ceiling as Ceiling
    from ._measure.ceiling import ceiling as ceiling
    from ._measure.profile import DispatchTime as DispatchTime
    from ._measure.profile import LabelTime as LabelTime
    from ._measure.profile import Profile as Profile
    from ._measure.results import Benchmark as Benchmark
    from ._measure.statistics import Times as Times
    from ._placement.api import reserve as reserve
    from ._placement.lease import Lease as Lease
    from ._placement.lease import LeaseInfo as LeaseInfo
    from ._placement.lease import leases as leases
    from ._tuning.autotune import autotune as autotune
    from ._tuning.autotune import tuned as tuned
    from ._tuning.results import Trial as Trial
    from ._tuning.results import Tuning as Tuning
    from ._tuning.results import TuningWarning as TuningWarning
    from ._tuning.sweep import Candidate as Candidate
    from ._tuning.sweep import Sweep as Sweep
    from ._tuning.sweep import Variant as Variant

__version__ = "0.1.0"

_NAMES = {
    "_compute.adapters": ("AdapterInfo", "Limits", "SubgroupMatrixConfig", "adapters"),
    "_compute.buffer": ("Buffer", "GraphBuffer"),
    "_compute.device": ("Device",),
    "_compute.graph": ("ArraySpec", "Graph", "ScratchPool"),
    "_compute.kernel": ("Kernel", "KernelResources"),
    "_compute.metal": ("MetalDevice",),
    "_compute.pending": ("Pending",),
    "_compute.recorder": ("GraphScalar", "Recorder"),
    "_compute.reflection": ("Binding", "Override", "ShaderMember", "ShaderType"),
    "_compute.sharing": ("BufferHandle",),
    "_compute.stats": ("CacheStats", "Counters", "MemoryStats"),
    "_discovery.api": ("discover", "free_memory", "system_info"),
    "_discovery.environment": ("visibility_env",),
    "_discovery.records": (
        "CpuInfo",
        "DriverStatus",
        "ExcludedGpu",
        "GpuInfo",
        "GpuProcess",
        "GpuUsage",
        "Link",
        "SystemInfo",
    ),
    "_discovery.results": ("Discovery",),
    "_discovery.runner": ("Runner",),
    "_discovery.usage": ("usage",),
    "_errors": (
        "ArgumentError",
        "ClosedError",
        "CompileError",
        "DataWarning",
        "DeviceLostError",
        "Error",
        "ForkError",
        "NoDeviceError",
        "OutOfMemoryError",
        "UnsupportedError",
        "WaitTimeoutError",
    ),
    "_faults.report": ("CheckReport", "Fault"),
    "_measure.benchmark": ("benchmark",),
    "_measure.ceiling": ("Ceiling", "ceiling"),
    "_measure.profile": ("DispatchTime", "LabelTime", "Profile"),
    "_measure.results": ("Benchmark",),
    "_measure.statistics": ("Times",),
    "_placement.api": ("reserve",),
    "_placement.lease": ("Lease", "LeaseInfo", "leases"),
    "_tuning.autotune": ("autotune", "tuned"),
    "_tuning.results": ("Trial", "Tuning", "TuningWarning"),
    "_tuning.sweep": ("Candidate", "Sweep", "Variant"),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}

__all__ = sorted(_MODULE_OF)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("kernels", "ray"):
            return __import__(f"gpulane.{name}", fromlist=["__all__"])
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'gpulane' has no attribute {name!r}")
        value = getattr(__import__(f"gpulane.{_MODULE_OF[name]}", fromlist=[name]), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "kernels", "ray", "__version__"]
