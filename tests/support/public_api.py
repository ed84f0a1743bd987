"""Every public name, signature and command-line option, a line each. Run this file to write the snapshot."""

import argparse
import dataclasses
import functools
import importlib
import inspect
from pathlib import Path

SNAPSHOT = Path(__file__).parents[1] / "public_api.txt"
MODULES = ("gpulane", "gpulane.kernels", "gpulane.prometheus", "gpulane.ray")
PROTOCOLS = ("__await__", "__dlpack__", "__dlpack_device__", "__enter__", "__getitem__", "__len__")
# Only these are made by calling their class.
CONSTRUCTED = ("Device", "Runner", "Sweep", "Variant", "Collector")


def signature(function):
    found = inspect.signature(function)
    parameters = [
        one.replace(annotation=one.empty) for one in found.parameters.values() if one.name != "self"
    ]
    return str(inspect.Signature(parameters))


def class_lines(name, cls):
    bases = [base.__name__ for base in cls.__mro__[1:] if issubclass(base, Exception)]
    yield " < ".join([name + (signature(cls) if cls.__name__ in CONSTRUCTED else ""), *bases])
    members = {field.name: None for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("gpulane"):
            members |= vars(base)
    for member, value in members.items():
        if not member.startswith("_") or member in PROTOCOLS:
            called = callable(value) and not isinstance(value, functools.cached_property)
            yield f"{name}.{member}{signature(value) if called else ''}"


def command_lines(parser):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield command.prog
                yield from command_lines(command)
        elif action.dest != "help":
            yield from (
                f"{parser.prog} {option}" for option in action.option_strings or [action.dest.upper()]
            )


def lines():
    from gpulane import cli

    found = set(command_lines(cli.build_parser()))
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                found.update(class_lines(full, value))
            else:
                found.add(full + (signature(value) if callable(value) else ""))
    return sorted(found)


if __name__ == "__main__":
    SNAPSHOT.write_text("\n".join([*lines(), ""]))
