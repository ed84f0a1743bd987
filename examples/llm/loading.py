"""From a path to a model on the device, with a progress bar."""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import gguf
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

import gpulane

from .architecture import check_tensors, read_architecture
from .gguf_file import GgufFile, ModelError
from .model import Model
from .tokenizer import Tokenizer

console = Console(stderr=True)


class CheckedFile:
    """A file that has nothing that is not implemented. No device is needed for this."""

    def __init__(self, path: Path) -> None:
        self.file = GgufFile(path)
        self.arch = read_architecture(self.file)
        self.tokenizer = Tokenizer(self.file)
        check_tensors(self.file, self.arch, len(self.tokenizer.tokens))

    def context(self, wanted: int | None, usual: int | None = None) -> int:
        """The context that was asked for, or else the model's own, up to `usual`."""
        if wanted and wanted > self.arch.context:
            raise ModelError(f"--context is {wanted}, but the model's context is {self.arch.context}.")
        return wanted or min(self.arch.context, usual or self.arch.context)

    def upload(self, dev: gpulane.Device, context: int) -> Model:
        columns = ("Loading", BarColumn(), DownloadColumn(), TimeRemainingColumn())
        with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
            return Model(dev, self.arch, _counted(list(self.file.tensors.values()), progress), context)


def _counted(tensors: list[gguf.ReaderTensor], progress: Progress) -> Iterator[gguf.ReaderTensor]:
    task = progress.add_task("", total=sum(tensor.n_bytes for tensor in tensors))
    for tensor in tensors:
        yield tensor
        progress.advance(task, tensor.n_bytes)


def within(kind: type, lowest: float, highest: float = 2**32 - 1) -> Callable[[str], float]:
    """An option's type: a number in this range."""

    def number(text: str) -> float:
        if not lowest <= (value := kind(text)) <= highest:
            raise argparse.ArgumentTypeError(f"{text!r} is not from {lowest} to {highest}")
        return value

    return number


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, help="a GGUF file")
    parser.add_argument("--engine", default="auto", help="gpulane's engine")
    return parser
