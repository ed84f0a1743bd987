"""Conda packages without conda, through py-rattler."""

import asyncio
import os
import shutil
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from ._errors import Error, UnsupportedError

_NETWORK_TIMEOUT_S = 120


def require_rattler() -> None:
    """Raise, saying what to install, unless py-rattler can be imported."""
    try:
        import rattler  # noqa: F401
    except ImportError as error:
        raise UnsupportedError(
            f"Installing the software driver needs py-rattler ({error}). Run: pip install 'gpulane[software]'"
        ) from None


def create_prefix(specs: Sequence[str], staging: Path, final: Path, *, channel: str) -> dict[str, str]:
    """Install `specs` in `staging`, ready to be renamed to `final`. Returns each package's version."""
    import rattler
    from rattler import exceptions

    # Beside the files, so that they are hard links and deleting the downloads leaves one copy.
    downloads = staging / ".downloads"
    source = Path(channel).resolve().as_uri() if os.sep in channel and "://" not in channel else channel

    async def create() -> dict[str, str]:
        client = rattler.Client.default_client(timeout=_NETWORK_TIMEOUT_S)
        records = await rattler.solve(
            [source],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index", client=client),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records,
            staging,
            alternative_target_prefix=final,
            cache_dir=downloads / "packages",
            client=client,
            execute_link_scripts=False,
            show_progress=False,
        )
        return {record.name.normalized: str(record.version) for record in records}

    try:
        return asyncio.run(create())
    except exceptions.SolverError as error:
        raise UnsupportedError(f"{channel} has no {' and '.join(specs)} for this machine: {error}") from None
    except Exception as error:  # rattler's errors share no base class
        raise Error(
            f"Could not install {' and '.join(specs)} from {channel}: {str(error).strip()}\n"
            "Check the network, HTTPS_PROXY and the free disk space, or name a mirror with --channel."
        ) from None
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
        wait_for_rattlers_threads()


def wait_for_rattlers_threads() -> None:
    """The thread that delivered a result may still be in Python, and crashes if Python exits under it.

    See https://github.com/PyO3/pyo3-async-runtimes/issues/40.
    """
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        if sys._current_frames().keys() <= {thread.ident for thread in threading.enumerate()}:
            return
        time.sleep(0.001)
