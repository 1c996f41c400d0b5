"""Pinion's declarations of ROCm against AMD's headers, where those are under ROCM_PATH."""

import os
from pathlib import Path

import pytest

from abi import (
    declared,
    includes,
    passed_alike,
    same_functions,
    same_names,
    same_struct,
    same_transforms,
    verify,
)

pytestmark = pytest.mark.once

ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / "include"


def prelude_of(ours, *theirs):
    if missing := [name for name in theirs if not (ROCM / name).exists()]:
        pytest.skip(f"needs AMD's {missing[0]}")
    return "#define __HIP_PLATFORM_AMD__\n" + includes("stdbool.h", ours, *theirs)


def test_runtime():
    prelude = prelude_of("device/hip/runtime.h", "hip/hip_runtime_api.h")
    symbols = declared(prelude, ROCM, "PN_HIP_SYMBOLS(PLAIN) PN_GPU_SYMBOLS(PLAIN, PN_HIP_NAME)")
    checks = passed_alike(prelude, ROCM, symbols) + same_names("device/hip/runtime.h")
    checks += """
        #define OWN(name, hip, value) SAME(hip, value)
        #define SHARED(name, cuda, hip, value) OWN(name, hip, value)
        PN_HIP_CONSTANTS(OWN) PN_GPU_CONSTANTS(SHARED)
        """
    place = {"location.type": "location.type", "location.id": "location.id"}
    checks += same_struct(
        "pn_gpu_pool_properties", "hipMemPoolProps", {"type": "allocType", **place}
    )
    checks += same_struct(
        "pn_gpu_page_properties", "hipMemAllocationProp", {"type": "type", **place}
    )
    checks += same_struct("pn_gpu_access", "hipMemAccessDesc", {"flags": "flags", **place})
    verify(prelude + checks, ROCM)


@pytest.mark.parametrize(
    ("ours", "theirs", "library"),
    [
        ("toolchain/rtc.h", "hip/hiprtc.h", "HIPRTC"),
        ("toolchain/hiprtc.h", "amd_comgr/amd_comgr.h", "COMGR"),
        ("device/hip/roctracer.h", "roctracer/roctx.h", "ROCTX"),
    ],
)
def test_tools(ours, theirs, library):
    prelude = prelude_of(ours, theirs)
    verify(prelude + same_functions(prelude, ROCM, [library]), ROCM)


def test_libraries(tmp_path, monkeypatch):
    (tmp_path / "cstddef").touch()  # This and the typedef let two of them pass as C.
    monkeypatch.setenv("CPATH", str(tmp_path))
    names = ["rocblas", "hipblas", "hipsolver", "hipsparse", "hipfft", "miopen"]
    prelude = prelude_of("device/hip/rocm.h", *(f"{x}/{x}.h" for x in names), "hipfft/hipfftXt.h")
    prelude = "typedef struct miopenTensorArgument_t miopenTensorArgument_t;\n" + prelude
    typed = [f"{x}_TYPED" for x in ("HIPBLAS", "HIPSOLVER", "HIPSOLVER_EIGEN", "HIPSPARSE")]
    checks = same_functions(prelude, ROCM, [*map(str.upper, names), *typed])
    checks += same_names("device/hip/rocm.h") + same_transforms("HIPFFT", "BACKWARD")
    verify(prelude + checks, ROCM)


def test_roctracer():
    """Two of its headers are for C++ alone, so their enums and structs are cut out of them."""
    header = "device/hip/roctracer.h"
    prelude = prelude_of(header, "roctracer/roctracer.h", "hip/hip_runtime_api.h")
    operations = (ROCM / "roctracer/roctracer_hip.h").read_text()
    calls = (ROCM / "hip/amd_detail/hip_prof_str.h").read_text()
    prelude += (
        operations[operations.index("typedef enum") : operations.index("hip_op_id_t;")] + "op;"
    )
    start = calls.index("typedef struct hip_api_data_s")
    prelude += calls[start : calls.index("union", start)] + "} hip_api_data_t;\n"
    checks = same_functions(prelude, ROCM, ["ROCTRACER"]) + same_names(header, ["hip_api_data_t"])
    verify(prelude + includes("CL/cl.h") + checks, ROCM)
