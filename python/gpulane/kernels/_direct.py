"""Running an operation on NumPy arrays, by recording it once for each shape."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpulane

from ._operands import OnDevice, Operand

# Records an operation, given its operands by name, and declares the graph's outputs.
Record = Callable[["gpulane.Recorder", Mapping[str, OnDevice]], object]

# Each holds buffers for its inputs, scratch and outputs.
_KEPT_GRAPHS = 4


def host_inputs(operands: Mapping[str, Operand]) -> dict[str, NDArray[Any]]:
    return {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}


def build(dev: gpulane.Device, record: Record, operands: Mapping[str, Operand]) -> gpulane.Graph:
    """A graph whose inputs are the operands that are NumPy arrays."""
    rec = dev.recorder()
    buffers = {
        name: rec.input(name, value.shape, value.dtype) if isinstance(value, np.ndarray) else value
        for name, value in operands.items()
    }
    record(rec, buffers)
    return rec.build(max_in_flight=1)


class RecentGraphs:
    """The graphs of the last few calls."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._graphs: dict[Hashable, gpulane.Graph] = {}

    def get(
        self, dev: gpulane.Device, options: Hashable, record: Record, operands: Mapping[str, Operand]
    ) -> gpulane.Graph:
        """As `build`. `options` stands for all that `record` depends on, apart from the shapes."""
        if len(host_inputs(operands)) < len(operands):  # keeping it would keep the caller's buffers alive
            return build(dev, record, operands)
        key = (options, *((name, value.shape) for name, value in operands.items()))
        graph = self._graphs.get(key)
        if graph is None:
            graph = build(dev, record, operands)
        with self._lock:
            self._graphs.pop(key, None)
            self._graphs[key] = graph
            if len(self._graphs) > _KEPT_GRAPHS:
                del self._graphs[next(iter(self._graphs))]
        return graph

    def clear(self) -> None:
        with self._lock:
            self._graphs.clear()
