"""Tensors to and from PyTorch. It runs in a child, to keep its threads and libraries from other tests."""

import importlib.util

from support import ENGINES, run_python
from support.drivers import missing

WIDEN = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<vec2f>;
@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
  y[id.x] = bitcast<vec2f>(vec2(x[id.x] << 16, x[id.x] & 0xffff0000));
}
"""

CODE = """
import sys
import ml_dtypes, numpy as np, pytest, torch, gpulane

torch.manual_seed(0)
for engine in sys.argv[2:]:
    dev = gpulane.Device(engine=engine, allow_software=True)
    for dtype in (torch.bfloat16, torch.float16, torch.float32, torch.int64, torch.uint8, torch.bool):
        whole = (torch.rand(6, 10) * 100).to(dtype)
        for tensor in (whole, whole.T, whole[1::2, 3:], whole[2, 2], whole[:0]):
            back = torch.from_dlpack(dev.upload(tensor))
            assert (back.dtype, back.device.type) == (dtype, "cpu") and torch.equal(back, tensor)

    weights = torch.randn(128).to(torch.bfloat16)
    buffer, y = dev.upload(weights), dev.zeros(128, np.float32)
    dev.run(dev.kernel(sys.argv[1]), {"x": buffer.view(np.uint32), "y": y}, threads=64)
    assert torch.equal(torch.from_dlpack(y), weights.float())

    assert dev.kernel(sys.argv[1]).pack("y", weights, cast=True).ravel().tolist() == weights.tolist()

    rec = dev.recorder()
    ports = {"x": rec.input("x", 128, buffer.dtype).view(np.uint32), "y": rec.output("y", 128, np.float32)}
    rec.dispatch(dev.kernel(sys.argv[1]), ports, threads=64)
    out = torch.empty(128)
    rec.build().run({"x": -weights}, out={"y": out})
    assert torch.equal(out, -weights.float())

    torch.from_dlpack(buffer, copy=True, device="cpu").zero_()
    into = torch.empty_like(weights)
    buffer.read(out=into)
    assert torch.equal(into, weights)
    buffer.write(weights * 2)
    assert torch.equal(torch.from_dlpack(buffer[64:]), weights[64:] * 2)

    named = dev.zeros(128, ml_dtypes.bfloat16)
    named.write(weights)
    assert named.read().tolist() == weights.tolist() and torch.equal(torch.from_dlpack(named), weights)

    with pytest.raises(BufferError, match="copy=False"):
        torch.from_dlpack(buffer, copy=False)
    with pytest.raises(gpulane.ArgumentError, match="detach"):
        dev.upload(weights.clone().requires_grad_())
    with pytest.raises(gpulane.ArgumentError, match="dtype"):
        dev.upload(weights.to(torch.float8_e4m3fn))
    print(engine)
"""


def test_tensors_go_up_and_come_back():
    if importlib.util.find_spec("torch") is None:
        missing("PyTorch")
    assert run_python(CODE, WIDEN, *ENGINES, timeout=280).stdout.split() == list(ENGINES)
