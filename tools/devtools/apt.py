"""Debian packages: unpacked under .dev/ by any user, or installed on the machine by root."""

import os
import platform
import shutil
import subprocess
import tempfile
from pathlib import Path

from .shell import DEV, Failure, call, once, say

_STATE = DEV / "apt" / ".state"
_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def _private(state: Path) -> list[str]:
    """Options for package lists of our own: the machine's may be stale, and only root can refresh them."""
    for part in ("lists/partial", "cache/archives/partial"):
        (state / part).mkdir(parents=True, exist_ok=True)
    return [
        f"-oDir::State::Lists={state / 'lists'}",
        f"-oDir::Cache={state / 'cache'}",
        "-oDebug::NoLocking=true",
        "-oAPT::Sandbox::User=root",  # the _apt user may not be able to reach the checkout
    ]


def available() -> bool:
    """Whether this machine uses Debian's package tools."""
    return bool(shutil.which("apt-get") and shutil.which("dpkg"))


def unpack(name: str, packages: list[str]) -> Path:
    """.dev/apt/`name`, holding the files of exactly these packages. Their scripts are not run."""
    folder = DEV / "apt" / name

    def make() -> None:
        say(f"Unpacking from apt: {', '.join(packages)}")
        shutil.rmtree(folder, ignore_errors=True)
        call("apt-get", *_private(_STATE), "update", quiet=True)
        with tempfile.TemporaryDirectory(dir=_STATE) as downloads:
            call("apt-get", *_private(_STATE), "download", *packages, cwd=Path(downloads), quiet=True)
            for archive in Path(downloads).glob("*.deb"):
                call("dpkg", "-x", archive, folder, quiet=True)

    once(f"apt-{name}", packages, folder, make)
    return folder


def debian_mirror() -> str | None:
    """The address from which this machine takes its own release, if that is one of Debian's."""
    system = platform.freedesktop_os_release() if available() else {}
    if system.get("ID") != "debian":
        return None
    listing = ["apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)"]
    mirrors = call(*listing, f"Release: {system.get('VERSION_CODENAME')}", quiet=True).split()
    return mirrors[0] if mirrors else None


class Release:
    """A Debian release with its backports, which need not be the machine's. Downloads go to `scratch`."""

    def __init__(self, release: str, architecture: str, scratch: Path, *, prefer_backports: bool) -> None:
        self._scratch = scratch
        origin = f"[signed-by={_KEYRING}] {debian_mirror()} {release}"
        sources = [f"deb {origin} main", f"deb {origin}-backports main", f"deb-src {origin}-backports main"]
        (scratch / "sources.list").write_text("\n".join(sources) + "\n")
        (scratch / "status").touch()  # nothing counts as installed
        self._options = [
            *_private(scratch),
            f"-oDir::Etc::SourceList={scratch / 'sources.list'}",
            f"-oDir::Etc::SourceParts={os.devnull}",
            f"-oDir::State::Status={scratch / 'status'}",
            f"-oAPT::Architecture={architecture}",
            f"-oAPT::Architectures={architecture}",
        ]
        self._get("update", "--error-on=any")
        self._options.append("--download-only")
        if prefer_backports:
            self._options.append(f"--target-release={release}-backports")

    def unpack_with_dependencies(self, packages: list[str], folder: Path) -> None:
        self._get("install", "--yes", "--no-install-recommends", *packages)
        for archive in (self._scratch / "cache/archives").glob("*.deb"):
            call("dpkg", "-x", archive, folder, quiet=True)

    def source(self, package: str) -> Path:
        """A folder with the package's upstream source."""
        self._get("source", package)
        [archive] = self._scratch.glob(f"{package}_*.orig.tar.?z")
        folder = self._scratch / package
        folder.mkdir()
        call("tar", "--extract", "--strip-components=1", "--file", archive, cwd=folder, quiet=True)
        return folder

    def _get(self, *words: str) -> None:
        call("apt-get", *self._options, *words, cwd=self._scratch, quiet=True)


def install(packages: list[str]) -> None:
    """Have these packages installed on the machine, for programs that do not run from another folder."""
    if not available():
        raise Failure(f"this needs Debian's {', '.join(packages)}, and the machine has no apt-get")
    absent = [package for package in packages if not is_installed(package)]
    if not absent:
        return
    if os.geteuid() != 0:
        raise Failure(f"first run: sudo apt-get install --no-install-recommends {' '.join(absent)}")
    say(f"Installing from apt: {', '.join(absent)}")
    call("apt-get", "update", quiet=True)
    unattended = {"DEBIAN_FRONTEND": "noninteractive"}
    call("apt-get", "install", "-y", "--no-install-recommends", *absent, env=unattended, quiet=True)


def is_installed(package: str) -> bool:
    query = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout == "installed"
