"""Draw the pictures in docs/images: the terminal, from real runs, and the chart, from docs/performance.md."""

import math
import os
import pty
import re
import subprocess
import sys
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

DOCS = Path(__file__).parents[1] / "docs"
COLUMNS = 100


def in_terminal(*arguments: str) -> str:
    """What the command prints to a terminal."""
    reader, writer = pty.openpty()
    env = {**os.environ, "COLUMNS": str(COLUMNS), "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    command = [sys.executable, "-m", "gpulane", *arguments]
    subprocess.run(command, stdin=subprocess.DEVNULL, stdout=writer, stderr=writer, env=env, check=True)
    os.write(writer, b"\0")
    printed = b""
    while not printed.endswith(b"\0"):
        printed += os.read(reader, 4096)
    return printed[:-1].decode().replace("\r\n", "\n")


def terminal() -> str:
    with open(os.devnull, "w") as nowhere:
        console = Console(record=True, width=COLUMNS, file=nowhere, force_terminal=True)
        for arguments in ((), ("demo",)):
            console.print(Text(" ".join(["$ gpulane", *arguments]), style="bold green"))
            console.print(Text.from_ansi(in_terminal(*arguments).rstrip()), end="\n" if arguments else "\n\n")
    return re.sub(r"@font-face \{.*?\}", "", console.export_svg(title="gpulane"), flags=re.DOTALL)


def speed_ups() -> list[tuple[str, str]]:
    """The first and last cell of each row, in the tables whose last column is headed "Speed-up"."""
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    rows = "".join(re.findall(r"\| Speed-up \|\n.*\n((?:\|.*\n)+)", page)).splitlines()
    cells = [row.strip("| ").split(" | ") for row in rows]
    return [(row[0], row[-1].removesuffix("x")) for row in cells]


def chart() -> str:
    rows = speed_ups()
    left, width, pitch, top = 270, 440, 26, 46
    decades = math.ceil(math.log10(max(float(ratio) for _, ratio in rows)))
    bottom = top + pitch * len(rows)

    def x(ratio: float) -> float:
        return round(left + width * math.log10(max(ratio, 1)) / decades, 1)

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="26" font-weight="bold">Times faster than the best peer, on a software driver '
        "(log scale)</text>",
    ]
    for ratio in (10**decade for decade in range(decades + 1)):
        parts.append(f'<path d="M{x(ratio)} {top}V{bottom}" stroke="#ddd"/>')
        parts.append(
            f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle" fill="#666">{ratio}x</text>'
        )
    for index, (name, ratio) in enumerate(rows):
        y, end = top + pitch * index, x(float(ratio))
        parts += [
            f'<text x="{left - 10}" y="{y + 17}" text-anchor="end">{escape(name.replace("`", ""))}</text>',
            f'<path d="M{left} {y + 13}H{end}" stroke="#3b7dd8" stroke-width="16"/>',
            f'<text x="{end + 6:.1f}" y="{y + 17}">{ratio}x</text>',
        ]
    size = f'width="{left + width + 60}" height="{bottom + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "images").mkdir(exist_ok=True)
    for name, draw in (("terminal", terminal), ("speed", chart)):
        (DOCS / "images" / f"{name}.svg").write_text(draw(), encoding="utf-8")
