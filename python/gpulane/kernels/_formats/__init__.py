"""GGUF's formats of weights. Each public module here describes one, as its `FORMAT`."""

import importlib
import pkgutil

from ._format import PANEL, Bytes, Floats, Format

_MODULES = [one.name for one in pkgutil.iter_modules(__path__) if not one.name.startswith("_")]
FORMATS: dict[str, Format] = {
    name.upper(): importlib.import_module(f"{__name__}.{name}").FORMAT for name in sorted(_MODULES)
}

__all__ = ["FORMATS", "PANEL", "Bytes", "Floats", "Format"]
