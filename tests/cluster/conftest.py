"""A real Ray cluster on made-up GPUs. `tools/dev ray` runs these tests, and nothing else collects them.

Each GPU is a card of the scripted NVML, for which lavapipe poses as the Vulkan driver.
"""

import contextlib
import json
import os
import socket
from dataclasses import dataclass
from unittest import mock

import pytest

from discovery.conftest import built  # noqa: F401
from support import posed_vulkan, run_python, scripted_nvml
from support.machines import Machine

collect_ignore_glob = [] if os.environ.get("GPULANE_TEST_RAY") else ["test_*.py"]
if not collect_ignore_glob:
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must have no network but loopback"


@dataclass
class Node:
    ray_node: object
    nvml: scripted_nvml.Nvml
    vulkan: posed_vulkan.Vulkan

    @property
    def id(self):
        return self.ray_node.node_id


class MadeUpCluster:
    """Ray's Cluster, each of whose nodes takes the environment that it is added under."""

    def __init__(self, built, folders):  # noqa: F811
        from ray.cluster_utils import Cluster

        self.ray_cluster, self._built, self._folders = Cluster(), built, folders

    def machine(self, *cards, other_poses=()):
        """The variables of a machine that has these GPUs, and its drivers."""
        folder = self._folders.mktemp("node")
        nvml = scripted_nvml.Nvml(self._built("nvml"), folder / "libnvidia-ml.so.1", cards, live=True)
        poses = [posed_vulkan.Pose(card.name, 0x10DE, 0x2330, "NVIDIA", card.uuid) for card in cards]
        vulkan = posed_vulkan.Vulkan(self._built("vulkan"), folder / "vulkan", [*poses, *other_poses])
        env = {"GPULANE_NVML_LIBRARY": nvml.path, "GPULANE_LEASE_DIR": folder / "leases", **vulkan.env}
        if not other_poses:  # With a made-up machine, Vulkan is not asked for GPUs.
            env["GPULANE_SYSROOT"] = Machine(folder / "machine").root
        return {name: str(value) for name, value in env.items()}, nvml, vulkan

    def add(self, *cards, other_poses=(), with_node_env=True):
        """Start a node that declares its GPUs by node_env(), or else by node_resources() alone."""
        env, nvml, vulkan = self.machine(*cards, other_poses=other_poses)
        call = "node_env" if with_node_env else "node_resources"
        code = f"import gpulane, json; print(json.dumps(gpulane.ray.{call}()))"
        declared = json.loads(run_python(code, env=env).stdout)
        env, options = (env | declared, {}) if with_node_env else (env, declared)
        if self.ray_cluster.head_node is None:
            options["include_dashboard"] = False
        with mock.patch.dict(os.environ, env):
            return Node(self.ray_cluster.add_node(node_ip_address="127.0.0.1", **options), nvml, vulkan)

    def kill(self, node):
        self.ray_cluster.remove_node(node.ray_node, allow_graceful=False)


@pytest.fixture(scope="module")
def cluster(built, tmp_path_factory):  # noqa: F811
    import ray

    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ))
        for name in [name for name in os.environ if name.endswith(("_VISIBLE_DEVICES", "_GPU_OVERHEAD"))]:
            del os.environ[name]
        made = MadeUpCluster(built, tmp_path_factory)
        stack.callback(made.ray_cluster.shutdown)
        stack.callback(ray.shutdown)
        yield made
