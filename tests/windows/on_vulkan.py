"""What needs an adapter. `tools/dev windows` names this file in its run on lavapipe."""

import gpulane


def test_the_default_engine_on_a_vulkan_adapter_is_vulkan(monkeypatch):
    # By name, because Wine also makes up a GPU, on a Direct3D 12 that Dawn cannot open.
    (lavapipe,) = (one for one in gpulane.adapters() if one.backend == "vulkan")
    with gpulane.Device(adapter=lavapipe) as dev:
        assert dev.engine == "vulkan"
    monkeypatch.setenv("GPULANE_ENGINE", "dawn")
    with gpulane.Device(adapter=lavapipe) as dev:
        assert dev.engine == "dawn"
