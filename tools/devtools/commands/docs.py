"""Build the manual and the API reference into .dev/docs/site; any warning fails it."""

import shutil

from .. import venv
from ..shell import DEV, ROOT, Failure, call, say

# They keep their places, so that a link works both in the repository and on the site.
_SOURCES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "LICENSE", "docs", "examples")


def run(arguments: list[str]) -> None:
    if arguments:
        raise Failure("docs takes no arguments")
    venv.ensure("docs", "lint")  # ruff lays out the signatures
    shutil.rmtree(DEV / "docs", ignore_errors=True)
    (pages := DEV / "docs/pages").mkdir(parents=True)
    for name in _SOURCES:
        (pages / name).symlink_to(ROOT / name)
    call(venv.BIN / "mkdocs", "build", env=venv.activated())
    say(f"Open {DEV / 'docs/site/index.html'}")
