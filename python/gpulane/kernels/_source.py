"""A kernel's text: the files of wgsl/ that it includes, its sizes as constants, its options resolved."""

import functools
import hashlib
import itertools
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from .._compute import sources
from .._errors import CompileError

# An installer may link each file into place, and an include may not lead out of its folder.
_FOLDER = (Path(__file__).parent / "wgsl" / "grid.wgsl").resolve().parent

# WGSL has no way to ask for unrolling, and a driver that declines keeps a thread's sums in memory.
_MARK = re.compile(r"^.*//\s*unroll\b.*$", re.MULTILINE | re.IGNORECASE)
_MARKED_LOOP = re.compile(
    r"^(?P<indent> *)for \(var (?P<name>\w+) = 0u; (?P=name) < (?P<count>\w+); (?P=name)\+\+\) "
    r"\{  // unroll\n(?P<body>.*?)^(?P=indent)\}\n",
    re.MULTILINE | re.DOTALL,
)
_CONDITION = re.compile(r"#(?:if (!?)(\w+)|(else)|endif)\s*")
_DECLARATION = re.compile(r"^(?:@.*\) )?(?:fn|const|struct|alias|var<.*?>) (\w+)", re.MULTILINE)
# More than any one kernel has.
_BINDINGS = 16


def keep_chosen(text: str, flags: Collection[str]) -> str:
    """Resolve the lines `#if FLAG`, `#if !FLAG`, `#else` and `#endif`, which may nest."""
    kept: list[str] = []
    holds: list[bool] = []
    for line in text.splitlines(keepends=True):
        if not (found := _CONDITION.fullmatch(line)):
            kept += [line] if all(holds) else []
        elif found[2]:
            holds.append((found[2] in flags) != bool(found[1]))
        elif found[3]:
            holds[-1] = not holds[-1]
        else:
            holds.pop()
    return "".join(kept)


@functools.cache
def numbered(text: str, number: int) -> str:
    """A shader whose names end in `_number`, with bindings of its own, so that several fit in one module."""
    names = "|".join(_DECLARATION.findall(text))
    # Not a struct's members, which follow a dot or come first on their line.
    text = re.sub(rf"(?<![.\w])(?:(?<=> )(?:{names})|(?:{names})(?!:))\b", rf"\g<0>_{number}", text)
    return re.sub(r"(?<=@binding\()\d+", lambda found: str(int(found[0]) + number * _BINDINGS), text)


def unroll(text: str, sizes: Mapping[str, int]) -> str:
    """Write out each loop that is marked `// unroll`. A mark that cannot be followed is a CompileError."""

    def refuse(marked: str, reason: str) -> CompileError:
        return CompileError(f"The loop `{marked.splitlines()[0].strip()}` cannot be unrolled: {reason}.")

    def expand(loop: re.Match[str]) -> str:
        indent, code = loop["indent"], re.sub("//.*", "", loop["body"])
        depths = list(itertools.accumulate(((c == "{") - (c == "}") for c in code), initial=0))
        if min(depths) < 0 or depths[-1]:
            raise refuse(loop[0], "its closing brace must be alone on a line, under its `for`")
        if re.search(r"\b(break|continue)\b", code):
            raise refuse(loop[0], "its `break` or `continue` would act on the loop around it")
        if loop["count"] not in sizes and not re.fullmatch(r"\d+u", loop["count"]):
            raise refuse(loop[0], f"its count must be a literal such as 4u, or one of: {', '.join(sizes)}")
        count = sizes[loop["count"]] if loop["count"] in sizes else int(loop["count"][:-1])
        body = unroll(loop["body"], sizes)
        return "".join(f"{indent}{{ const {loop['name']} = {i}u;\n{body}{indent}}}\n" for i in range(count))

    result = _MARKED_LOOP.sub(expand, text)
    if missed := _MARK.search(result):
        raise refuse(missed[0], "it must have the form `for (var i = 0u; i < COUNT; i++) {  // unroll`")
    return result


def assemble(
    files: Iterable[str], sizes: Mapping[str, int], header: Iterable[str] = (), flags: Iterable[str] = ()
) -> str:
    """A shader that includes the files, after `header` and `sizes`. `flags` are what `#if` finds true.

    The sizes are constants because overrides could not size a thread's arrays.
    """
    return _assemble(tuple(files), tuple(sizes.items()), tuple(header), frozenset(flags))


@functools.cache
def _included(files: tuple[str, ...]) -> str:
    return str(sources.load("\n".join(f'#include "{name}.wgsl"\n' for name in files), "wgsl", [_FOLDER]).code)


@functools.cache
def digest(files: tuple[str, ...]) -> str:
    """Of the files and what they include. Any change to them, even a comment, makes tunings stale."""
    return hashlib.sha256(_included(files).encode()).hexdigest()


@functools.cache
def _assemble(
    files: tuple[str, ...], sizes: tuple[tuple[str, int], ...], header: tuple[str, ...], flags: frozenset[str]
) -> str:
    constants = [f"const {name} = {value}u;" for name, value in sizes]
    return unroll("\n".join([*header, *constants, keep_chosen(_included(files), flags)]), dict(sizes))
