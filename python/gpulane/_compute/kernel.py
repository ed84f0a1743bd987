"""A compiled entry point."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._display import fields_text
from .._errors import ArgumentError, CompileError
from . import arrays, driver_statistics, sources, values
from .reflection import Binding, Override, bindings_of

if TYPE_CHECKING:
    from .device import Device


@dataclass(frozen=True)
class KernelResources:
    """The hardware resources that a kernel uses on its device. A figure that is unknown is None.

    Attributes:
        max_threads: The most threads that one workgroup of this kernel could have.
        execution_width: How many threads run together as one subgroup.
        workgroup_memory_bytes: The workgroup memory that it uses.
        registers: The number of registers that it uses, if the driver reports it.
        spills: The driver's count of spills from registers to memory, if it reports one.
        statistics: Every figure that the driver reports, under the driver's own names.
    """

    max_threads: int
    execution_width: int | None
    workgroup_memory_bytes: int
    registers: int | None
    spills: int | None
    statistics: dict[str, float]

    __str__ = fields_text


class Kernel(_core.Kernel):
    """One entry point of a shader, compiled for one device by `Device.kernel`."""

    def __init__(
        self,
        device: Device,
        source: object,
        entry: object,
        language: object,
        constants: object,
        label: object,
        bounds_checks: object,
        workgroup_size: object,
        workgroup_memory_bytes: object,
        include_dirs: object,
    ) -> None:
        self._device = device
        loaded = sources.load(
            source, values.choice("language", language, _core.Language.__members__), include_dirs
        )
        self._language, self._code = loaded.language, loaded.encoded()
        self._constants = {} if constants is None else values.as_dict(constants, "constants")
        if self._language != "msl" and (workgroup_size is not None or workgroup_memory_bytes is not None):
            raise ArgumentError(
                "workgroup_size and workgroup_memory_bytes are for MSL. Set them in the shader."
            )
        with values.Reading("constants", constants):
            self._core_constants = dict(_constant(key, value) for key, value in self._constants.items())
        self._bounds_checks = values.flag("bounds_checks", bounds_checks)
        try:
            super().__init__(
                device._core,
                _core.Language[self._language],
                self._code,
                None if entry is None else values.text("entry", entry),
                self._core_constants,
                None if label is None else values.text("label", label),
                self._bounds_checks,
                _workgroup_size(workgroup_size),
                values.whole("workgroup_memory_bytes", workgroup_memory_bytes or 0, 0, 2**32 - 1),
            )
        except CompileError as error:
            raise loaded.explain(error) from None

    @functools.cached_property
    def _reflection(self) -> dict[str, Any]:
        return self._signature()

    @functools.cached_property
    def _argument_keys(self) -> dict[object, dict[str, Any]]:
        """Each binding that the kernel uses, under every key that a dispatch may give it by."""
        found: dict[object, dict[str, Any]] = {}
        for binding in self._reflection["bindings"]:
            names = filter(None, (one["name"] for one in (binding, *binding["aliases"])))
            found |= dict.fromkeys([*names, (binding["group"], binding["binding"])], binding)
        if immediate := self._reflection["immediate"]:
            found[immediate["name"] or "push_constants"] = immediate
        return found

    @property
    def device(self) -> Device:
        """The device that it was compiled for."""
        return self._device

    @property
    def label(self) -> str:
        """Its name in errors and profiles."""
        return self._label()

    @property
    def language(self) -> str:
        """The language of its source: "wgsl", "spirv" or "msl"."""
        return self._language

    @property
    def source(self) -> str | bytes:
        """The text, with all that it includes; or the bytes of SPIR-V."""
        return self._code if self._language == "spirv" else self._code.decode()

    @property
    def constants(self) -> dict[str | int, float]:
        """The constants that were given."""
        return dict(self._constants)

    @property
    def entry(self) -> str:
        """The name of its entry point."""
        return str(self._reflection["entry"])

    @property
    def entries(self) -> tuple[str, ...]:
        """Every compute entry point of the module."""
        return tuple(self._reflection["entries"])

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """The number of threads of a workgroup along x, y and z."""
        x, y, z = self._reflection["workgroup_size"]
        return x, y, z

    @property
    def workgroup_memory_bytes(self) -> int:
        """The workgroup memory that it uses."""
        return int(self._reflection["workgroup_memory_bytes"])

    @functools.cached_property
    def bindings(self) -> tuple[Binding, ...]:
        """The arguments that the shader declares."""
        return bindings_of(self._reflection)

    @property
    def overrides(self) -> tuple[Override, ...]:
        """The constants that `Device.kernel` can set."""
        return tuple(
            Override(row["name"] or None, row["id"], row["type"]) for row in self._reflection["overrides"]
        )

    def pack(self, name: str | tuple[int, int], array: object, *, cast: bool = False) -> NDArray[Any]:
        """Return `array` laid out as a binding needs it, ready for `Device.upload` or a graph's input.

        It adds the padding of `vec3` rows and of structs, and puts the fields of a structured array in place
        by name. An array that needs none of that is returned as it is.

        Args:
            name: The binding's name, or its (group, binding).
            array: A host array, as for `Device.upload`.
            cast: Also convert to the shader's scalar types, and turn a table with a column for each number
                into structs. Floats may round; any other value that does not fit is an error.

        Raises:
            ArgumentError: The array does not fit the binding, or could be read in two ways.

        Example:
            ```python
            points = dev.upload(kernel.pack("points", np.random.rand(100, 3), cast=True))
            ```
        """
        from . import packing

        used = self._reflection["bindings"]
        with values.Reading("name", name):
            found = next((one for key, one in self._argument_keys.items() if key == name), None)
        if not found or found["space"] == "immediate":
            names = ", ".join(values.describe(one["name"] or (one["group"], one["binding"])) for one in used)
            raise values.refuse("name", name, f"a buffer that the kernel uses: {names or 'it has none'}")
        subject = f"The array for {values.describe(name)}"
        packer = packing.Packer(subject, values.flag("cast", cast), "cast=True", values.warn)
        given = arrays.as_array(array, subject)
        binding = packing.fitted(packing.called(found, [name]), given, cast=packer.cast)
        return packing.pack(binding["type"], given, packer)

    def native_code(self) -> bytes:
        """Return the code that the driver was given: SPIR-V on Vulkan, and MSL, as UTF-8, on Metal."""
        return self._native_code()

    def resources(self) -> KernelResources:
        """Return what the kernel takes on the device. This may compile it again, so keep it off a request."""
        threads, width, memory, statistics = self._resources()
        adapter = self._device.adapter
        if width is None and adapter.min_subgroup_size == adapter.max_subgroup_size:
            width = adapter.max_subgroup_size
        return KernelResources(
            threads or adapter.limits.max_workgroup_threads,
            width,
            self.workgroup_memory_bytes if memory is None else memory,
            driver_statistics.registers(statistics),
            driver_statistics.spills(statistics),
            statistics,
        )

    def __repr__(self) -> str:
        return f"<gpulane.Kernel {self.label!r}, workgroups of {self.workgroup_size}>"


def _constant(key: object, value: object) -> tuple[str, float]:
    by_id = isinstance(key, Integral)
    name = (
        str(values.whole("A constant's id", key, 0, 2**32 - 1))
        if by_id
        else values.text("A constant's name", key)
    )
    if not isinstance(value, int | float | np.integer | np.floating | np.bool_):
        raise values.refuse(f"The constant {name!r}", value, "a number or a bool")
    if isinstance(value, float | np.floating):
        return name, float(value)
    if not -(2**63) <= int(value) < 2**64:
        raise values.refuse(f"The constant {name!r}", value, "a float, or an integer of at most 64 bits")
    return name, int(value)


def _workgroup_size(given: object) -> tuple[int, ...]:
    if given is None:
        return 0, 0, 0
    sizes = given if isinstance(given, Sequence) else [given]
    if not 1 <= len(sizes) <= 3:
        raise values.refuse("workgroup_size", given, "one to three sizes")
    return (*(values.whole("workgroup_size", size, 1, 2**32 - 1) for size in sizes), 1, 1)[:3]
