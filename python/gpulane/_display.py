"""Tables and figures for people. Text from users and drivers stays text: never markup or an escape code."""

from __future__ import annotations

import dataclasses
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

# Controls, format characters (which can reverse a line), lone surrogates and line separators.
_UNPRINTABLE = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
_UNLIMITED_COLUMNS = 10_000
_PRINTED_COLUMNS = 120
# `print` shows this many rows of a result that may have thousands.
PRINTED_ROWS = 30


def safe(value: object, *, multiline: bool = False) -> str:
    """`str(value)` with each character that a terminal would act on spelled out, as in `\\x1b`."""
    kept = "\n\t" if multiline else ""
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE and c not in kept else c for c in str(value)
    )


def text(value: object, style: str = "", *, multiline: bool = False) -> Text:
    """`value` as styled Rich text. None, which means unknown, is a dash."""
    from rich.text import Text

    return Text("-" if value is None else safe(value, multiline=multiline), style=style)


def console(*, stderr: bool = False) -> Console:
    """A console that reads no markup, and wraps nothing when it writes to a file or a pipe."""
    from rich.console import Console

    class PlainConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    result = PlainConsole(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not result.is_terminal:
        result.width = _UNLIMITED_COLUMNS
    return result


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], *, right: Sequence[str] = ()) -> Table:
    """A borderless table. Cells are made safe unless they are Rich text. `right` names numeric columns."""
    from rich.table import Table
    from rich.text import Text

    result = Table(box=None, pad_edge=False, header_style="bold", show_header=any(headers))
    for header in headers:
        result.add_column(text(header), justify="right" if header in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else text(cell) for cell in row))
    return result


def format_bytes(count: int | None) -> str:
    """A size in binary units, such as `1.5 GiB`."""
    if count is None:
        return "-"
    for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return f"{count} B"


def format_seconds(seconds: float | None) -> str:
    """A duration to three figures, such as `12.3 us`."""
    if seconds is None:
        return "-"
    for scale, unit in ((1e9, "ns"), (1e6, "us"), (1e3, "ms")):
        if seconds * scale < 999.5:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.2f} s"


def format_percent(share: float | None) -> str:
    """A share of 1, such as `12.5%`."""
    return "-" if share is None else f"{share:.1%}"


def plain(renderable: RenderableType) -> str:
    """What Rich would draw, as text without styles, for `__str__`."""
    from rich.console import Console

    output = io.StringIO()
    options: dict[str, Any] = {"force_terminal": False, "force_jupyter": False, "legacy_windows": False}
    Console(file=output, width=_PRINTED_COLUMNS, color_system=None, **options).print(renderable)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def fields_text(result: Any) -> str:
    """A dataclass as a line for each field, for `__str__`. Times and sizes get units in place of suffixes."""

    def rows(owner: Any) -> Iterator[tuple[str, object]]:
        for field in dataclasses.fields(owner):
            name, value = field.name, getattr(owner, field.name)
            if not field.repr:
                continue
            if dataclasses.is_dataclass(value):
                yield from rows(value)
            elif isinstance(value, dict):
                yield from value.items()
            elif name.endswith(("_s", "_bytes")):
                name, _, unit = name.rpartition("_")
                yield name, format_seconds(value) if unit == "s" else format_bytes(value)
            elif isinstance(value, tuple | frozenset):
                yield (
                    name,
                    ", ".join(map(str, value if isinstance(value, tuple) else sorted(value))) or "none",
                )
            else:
                yield name, format_percent(value) if name == "noise" else value

    return plain(table(("", ""), [(name.replace("_", " "), value) for name, value in rows(result)]))
