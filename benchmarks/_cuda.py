"""PyTorch's CUDA Graphs, written as well as they allow. This module does not import gpulane.

Each piece of work is offered with PyTorch's own kernel and with one in Triton, which can also work straight
on pinned host memory. The benchmark compares with whichever is fastest.
"""

from collections.abc import Callable

import numpy as np
import torch
import triton
import triton.language as tl

_BLOCK = 256


@triton.jit
def _double_and_add_one(x, y, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(y + at, 2.0 * tl.load(x + at) + 1.0)


@triton.jit
def _accumulate(x, y, block: tl.constexpr):
    at = tl.arange(0, block)
    tl.store(y + at, tl.load(y + at) + tl.load(x + at))


def open_gpu(uuid: str) -> str:
    """Make the GPU with this UUID the current one, and describe the peer."""
    found = [str(torch.cuda.get_device_properties(i).uuid) for i in range(torch.cuda.device_count())]
    matching = [i for i, one in enumerate(found) if one.replace("-", "") in uuid.replace("-", "")]
    if not matching:
        raise SystemExit(f"PyTorch has no GPU with the UUID {uuid}: {found}")
    torch.cuda.set_device(matching[0])
    return f"PyTorch {torch.__version__} and Triton {triton.__version__}, on {torch.cuda.get_device_name()}"


def _capture(work: Callable[[], object]) -> Callable[[], None]:
    """A function that replays `work`, which must already have run once so that its kernels are loaded."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    graph.work = work  # the graph does not keep its tensors alive
    return graph.replay


def requests(x: np.ndarray, y: np.ndarray) -> dict[str, Callable[[], None]]:
    """By description, each way to send `x`, compute 2 * x + 1 and receive it in `y`."""
    host_x, host_y = (torch.zeros(x.size, pin_memory=True) for _ in range(2))
    device_x, device_y, ones = (torch.ones(x.size, device="cuda") for _ in range(3))
    kernel = _double_and_add_one[(x.size // _BLOCK,)]
    pinned_x, pinned_y, wait = host_x.numpy(), host_y.numpy(), torch.cuda.current_stream().synchronize

    def with_copies() -> None:
        device_x.copy_(host_x, non_blocking=True)
        torch.add(ones, device_x, alpha=2, out=device_y)
        host_y.copy_(device_y, non_blocking=True)

    def request(work: Callable[[], object]) -> Callable[[], None]:
        work()
        replay = _capture(work)

        def call() -> None:
            pinned_x[...] = x
            replay()
            wait()
            y[...] = pinned_y

        return call

    return {
        "CUDA Graphs (copies in the graph)": request(with_copies),
        "CUDA Graphs (Triton on pinned memory)": request(lambda: kernel(host_x, host_y, _BLOCK)),
    }


class Chain:
    """Kernels that each add `x` to one array."""

    def __init__(self, x: np.ndarray, add: Callable[[torch.Tensor, torch.Tensor], object]) -> None:
        self._x = torch.from_numpy(x.view(np.int32)).cuda()
        self._y, self._add, self._dtype = torch.zeros_like(self._x), add, x.dtype
        self._stream = torch.cuda.current_stream()
        add(self._x, torch.zeros_like(self._x))

    def submitter(self, count: int) -> Callable[[], None]:
        return _capture(lambda: [self._add(self._x, self._y) for _ in range(count)])

    def wait(self, _: None) -> None:
        self._stream.synchronize()

    def read(self) -> np.ndarray:
        return self._y.cpu().numpy().view(self._dtype)


def chains(x: np.ndarray) -> dict[str, Chain]:
    return {
        "CUDA Graphs (PyTorch's kernel)": Chain(x, lambda x, y: y.add_(x)),
        "CUDA Graphs (Triton)": Chain(x, lambda x, y: _accumulate[(1,)](x, y, len(x), num_warps=2)),
    }
