"""What compiling leaves in the driver."""

from scenario import scenario

SOURCE = """override c = 1u; @group(0) @binding(0) var<storage, read_write> y: array<u32>;
@compute @workgroup_size(1) fn main() { y[0] = c; }"""


@scenario(engines=["vulkan"])
def test_the_compilers_own_pipelines_are_destroyed(rig):
    """Dawn makes a pipeline for each kernel too, on a device that runs nothing."""
    kernels = [rig.dev.kernel(SOURCE, constants={"c": c}) for c in range(80)]
    assert rig.driver.alive()["vkCreateComputePipelines"] <= len(kernels) + 32
