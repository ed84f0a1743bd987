"""The README and the docs run as written, and their links lead somewhere."""

import itertools
import json
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

from support import run_gpulane, run_python

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def statement(language, code):
    """The Python that runs one block. A WGSL block whose first line is `// NAME.wgsl` is also that file."""
    if language == "python":
        return f"exec(compile({code!r}, 'the block', 'exec'))"
    if language == "sh":
        return f"__import__('subprocess').run(['sh', '-ec', {code!r}], check=True)"
    if language == "wgsl":
        name = re.match(r"// (\S+\.wgsl)", code)
        compiles = f"__import__('gpulane').Device().kernel({code!r})"
        return f"open({name[1]!r}, 'w').write({code!r})" if name else compiles
    assert language in ("console", "dockerfile", "json", "text"), (
        f"a block marked {language!r} is not checked"
    )
    if language == "json":
        json.loads(code)
    return ""


@each_page
@pytest.mark.skipif(sys.platform == "win32", reason="the examples use a POSIX shell")
def test_the_blocks_of_a_page_run_in_order(page, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    for name, arguments in (("gpulane", "-m gpulane"), ("python", "")):
        (tools / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {arguments} "$@"\n')
        (tools / name).chmod(0o755)
    (folder := tmp_path / "page").mkdir()
    script = "\n".join(statement(*block) for block in blocks(page))
    env = {"PATH": f"{tools}:{os.environ['PATH']}", "GPULANE_CACHE_DIR": tmp_path / "cache"}
    run_python(script, env=env, cwd=folder, timeout=280)


@each_page
def test_setup_commands_exist(page):
    """These blocks install or build, so only their commands and extras are checked."""
    for line in (
        "".join(code for language, code in blocks(page) if language == "console")
        .replace("\\\n", "")
        .splitlines()
    ):
        words = shlex.split(line, comments=True)
        if words[:1] == ["tools/dev"]:
            assert (ROOT / "tools/devtools/commands" / f"{words[1]}.py").exists(), line
        elif words[:1] == ["gpulane"]:
            # What follows "--" is another program, which must not be run.
            run_gpulane(*itertools.takewhile(lambda word: word != "--", words[1:]), "--help")
        for extra in re.findall(r"\.\[(\w+)\]", line):
            assert f"\n{extra} = [" in (ROOT / "pyproject.toml").read_text(), line


@each_page
def test_links_lead_to_files_and_headings(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
