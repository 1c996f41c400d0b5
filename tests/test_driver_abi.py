"""Pinion's declarations of the CUDA driver against cuda.h, where present."""

import pytest

from abi import CUDA, declared, includes, passed_alike, same_struct, verify

pytestmark = [
    pytest.mark.once,
    pytest.mark.skipif(not (CUDA / "cuda.h").exists(), reason="needs NVIDIA's headers"),
]

PRELUDE = includes("device/cuda/driver.h", "cuda.h")

# Our struct, the driver's, and the members that must lie at the same offsets.
STRUCTS = [
    (
        "pn_cu_launch_attribute",
        "CUlaunchAttribute",
        {"id": "id", "value": "value.programmaticStreamSerializationAllowed"},
    ),
    (
        "pn_cu_launch_config",
        "CUlaunchConfig",
        {
            "grid": "gridDimX",
            "block": "blockDimX",
            "shared_bytes": "sharedMemBytes",
            "stream": "hStream",
            "attributes": "attrs",
            "attribute_count": "numAttrs",
        },
    ),
    ("pn_gpu_pool_properties", "CUmemPoolProps", {"type": "allocType", "location": "location"}),
    ("pn_gpu_page_properties", "CUmemAllocationProp", {"type": "type", "location": "location"}),
    ("pn_gpu_access", "CUmemAccessDesc", {"location.id": "location.id", "flags": "flags"}),
    ("pn_cu_update_result", "CUgraphExecUpdateResultInfo", {"node": "errorNode"}),
    (
        "pn_cu_conditional_node",
        "CUgraphNodeParams",
        {
            "node_type": "type",
            "handle": "conditional.handle",
            "type": "conditional.type",
            "body_count": "conditional.size",
            "bodies": "conditional.phGraph_out",
            "context": "conditional.ctx",
        },
    ),
]


def test_functions():
    symbols = declared(PRELUDE, CUDA, "PN_CUDA_SYMBOLS(PLAIN) PN_GPU_SYMBOLS(PLAIN, PN_CUDA_NAME)")
    verify(PRELUDE + passed_alike(PRELUDE, CUDA, symbols), CUDA)


def test_constants():
    checks = """
        #define OWN(prefix, name, value) SAME(prefix##name, value)
        #define SHARED(name, cuda, hip, value) SAME(cuda, value)
        PN_CUDA_CONSTANTS(OWN) PN_GPU_CONSTANTS(SHARED)
        """
    verify(PRELUDE + checks, CUDA)


@pytest.mark.parametrize(("ours", "theirs", "members"), STRUCTS)
def test_struct(ours, theirs, members):
    verify(PRELUDE + same_struct(ours, theirs, members), CUDA)
