"""Every public name and field is documented, and is in the API reference."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import gpulane
from support import public_api

REFERENCE = Path(__file__).parents[1] / "docs/reference"
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(importlib.import_module, public_api.MODULES)
    for name in module.__all__
}


def section(text, title):
    """The names that have an entry in one section of a docstring."""
    found = re.search(rf"^{title}:\n((?:    .*\n?)+)", text, re.MULTILINE)
    return re.findall(r"^    (\w+): \S", found[1], re.MULTILINE) if found else []


def own_docstring(value):
    text = inspect.cleandoc(value.__doc__ or "")
    generated = dataclasses.is_dataclass(value) and text.startswith(f"{value.__name__}(")
    return "" if generated else text


def function_gaps(name, function):
    text, signature = own_docstring(function), inspect.signature(function)
    if not text:
        yield f"{name} has no docstring"
    if signature.return_annotation not in (None, "None") and not re.search(r"\b[Rr]eturns?\b", text):
        yield f"{name} does not say what it returns"
    raised = section(text, "Raises")
    if signature.parameters.keys() - {"self"} and not raised and "raises nothing" not in text:
        yield f"{name} does not say what it raises"
    yield from (f"{name} raises the unknown {error}" for error in raised if error not in gpulane.__all__)


def class_gaps(name, cls):
    text = own_docstring(cls)
    if not text:
        yield f"{name} has no docstring"
    if cls.__name__ in public_api.CONSTRUCTED and not section(text, "Raises"):
        yield f"{name} does not say what it raises"
    for line in list(public_api.class_lines(name, cls))[1:]:
        member = re.match(r"\w+", line.removeprefix(f"{name}."))[0]
        value = getattr(cls, member, None)
        if member in public_api.PROTOCOLS or member in section(text, "Attributes"):
            continue
        if inspect.isfunction(value) or inspect.ismethod(value):
            yield from function_gaps(f"{name}.{member}", value)
        elif not (hasattr(value, "__get__") and value.__doc__):
            yield f"{name}.{member} is not described"


def gaps(names):
    for name, value in names.items():
        if inspect.isclass(value):
            yield from class_gaps(name, value)
        elif callable(value):
            yield from function_gaps(name, value)


def test_every_public_name_says_what_it_returns_and_raises():
    assert list(gaps(PUBLIC)) == []


def test_a_gap_is_found():
    @dataclasses.dataclass
    class Result:
        count: int = 0

    def add(x) -> int:
        """Add one."""

    assert list(gaps({"Result": Result, "add": add})) == [
        "Result has no docstring",
        "Result.count is not described",
        "add does not say what it returns",
        "add does not say what it raises",
    ]


def test_the_reference_has_every_public_name():
    text = "".join(page.read_text(encoding="utf-8") for page in REFERENCE.glob("*.md"))
    listed = re.findall(r"^::: (\S+)$", text, re.MULTILINE)
    assert [name for name in PUBLIC if name not in listed and name.rpartition(".")[0] not in listed] == []
