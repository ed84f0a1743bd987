"""The hot path of a language model, dense or a mixture of experts, as WGSL kernels for every engine.

Each operation has two forms. `name(...)` takes arrays, waits, and returns a NumPy array.
`record_name(recorder, ...)` adds it to a graph, on device buffers.
"""

from ._attention import attention, record_attention
from ._dense import matmul_f16, record_matmul_f16
from ._expert_map import ExpertMap, expert_map, record_expert_map
from ._experts import expert_matmul, record_expert_matmul
from ._feed_forward import feed_forward, record_feed_forward
from ._get_rows import get_rows, record_get_rows
from ._linear import linear, record_linear, record_linears
from ._norm import record_rms_norm, rms_norm
from ._rope import record_rope, rope
from ._route import Routing, record_route, route
from ._sample import record_sample, sample
from ._tuning import tune_expert_matmul, tune_feed_forward, tune_linear, tune_matmul_f16
from ._variants import variants
from ._weights import KINDS, ExpertWeights, Weights, upload_experts, upload_weights

__all__ = [
    "KINDS",
    "ExpertMap",
    "ExpertWeights",
    "Routing",
    "Weights",
    "attention",
    "expert_map",
    "expert_matmul",
    "feed_forward",
    "get_rows",
    "linear",
    "matmul_f16",
    "record_attention",
    "record_expert_map",
    "record_expert_matmul",
    "record_feed_forward",
    "record_get_rows",
    "record_linear",
    "record_linears",
    "record_matmul_f16",
    "record_rms_norm",
    "record_rope",
    "record_route",
    "record_sample",
    "rms_norm",
    "rope",
    "route",
    "sample",
    "tune_expert_matmul",
    "tune_feed_forward",
    "tune_linear",
    "tune_matmul_f16",
    "upload_experts",
    "upload_weights",
    "variants",
]
