"""For random structs, the GPU finds each number where the packer put it, and reflection agrees."""

import numpy as np
from hypothesis import given, settings

from support.shader_types import TYPES, Module, places


@settings(max_examples=20)
@given(TYPES)
def test_the_gpu_echoes_the_struct(dev, node):
    module = Module()
    name, value = module.spell(node), module.value(node, "given")
    reads = "".join(f"numbers[{i}] = u32({leaf});" for i, leaf in enumerate(module.leaves))
    kernel = dev.kernel(f"""{" ".join(module.structs)}
    @group(0) @binding(0) var<storage, read> given: {name};
    @group(0) @binding(1) var<storage, read_write> numbers: array<u32>;
    @group(0) @binding(2) var<storage, read_write> copies: array<{name}>;
    @compute @workgroup_size(1) fn main() {{ {reads} copies[arrayLength(&copies) - 1] = given; }}""")
    reflected = kernel.bindings[0].type
    numbers, copies = dev.zeros(len(module.leaves), np.uint32), dev.zeros(3 * reflected.size_bytes, np.uint8)
    dev.run(kernel, {"given": value, "numbers": numbers, "copies": copies}, workgroups=1)

    expected = list(range(1, len(module.leaves) + 1))
    assert numbers.read().tolist() == expected
    last = copies.read()[2 * reflected.size_bytes :]
    assert [last[at : at + 4].view(f"{scalar[0]}4")[0] for at, scalar in places(reflected)] == expected
