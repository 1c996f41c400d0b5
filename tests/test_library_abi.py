"""Pinion's declarations of the vendor libraries against the vendors' headers, where present."""

import importlib.util
import re
from pathlib import Path

import pytest

from abi import (
    CUDA,
    SOURCE,
    declared,
    includes,
    passed_alike,
    same_functions,
    same_names,
    same_transforms,
    verify,
)
from pinion.library import wheel_folders

pytestmark = pytest.mark.once

# For each header of ours, NVIDIA's and the libraries that it declares.
HEADERS = {
    "cublas.h": (["cublasLt.h", "cublas_v2.h"], ["CUBLASLT", "CUBLAS", "CUBLAS_TYPED"]),
    "cusolver.h": (
        ["cusolverDn.h", "cusparse.h", "cufftXt.h"],
        ["CUSOLVER", "CUSOLVER_TYPED", "CUSOLVER_EIGEN", "CUSPARSE", "CUSPARSE_TYPED", "CUFFT"],
    ),
    "cudnn.h": (["cudnn.h"], ["CUDNN"]),
}


@pytest.mark.parametrize("header", HEADERS)
def test_nvidia(header):
    theirs, libraries = HEADERS[header]
    if not all((CUDA / name).exists() for name in theirs):
        pytest.skip("needs NVIDIA's headers")
    prelude = includes(f"device/cuda/{header}", *theirs)
    checks = same_functions(prelude, CUDA, libraries) + same_names(f"device/cuda/{header}")
    checks += same_transforms("CUFFT", "INVERSE") if "CUFFT" in libraries else ""
    verify(prelude + checks, CUDA)


def test_nvrtc():
    if not (CUDA / "nvrtc.h").exists():
        pytest.skip("needs NVIDIA's headers")
    prelude = includes("toolchain/rtc.h", "nvrtc.h")
    verify(prelude + same_functions(prelude, CUDA, ["NVRTC"]), CUDA)


def test_nvfatbin():
    folders = (folder.with_name("include") for folder in wheel_folders())
    include = next((folder for folder in folders if (folder / "nvFatbin.h").exists()), None)
    if not include:
        pytest.skip("needs nvFatbin's header")
    prelude = includes("toolchain/nvfatbin.h", "nvFatbin.h")
    verify(prelude + same_functions(prelude, include, ["FATBIN"]), include)


def test_nvjitlink():
    if not (CUDA / "nvJitLink.h").exists():
        pytest.skip("needs NVIDIA's headers")
    prelude = includes("toolchain/nvjitlink.h", "nvJitLink.h")
    checks = same_functions(prelude, CUDA, ["JIT_LINK"])
    for name in re.findall(r"PN_JIT_LINK_(\w+) = ", (SOURCE / "toolchain/nvjitlink.h").read_text()):
        checks += f"SAME(PN_JIT_LINK_{name}, NVJITLINK_{name})\n"
    verify(prelude + checks, CUDA)


def test_lapack():
    wheel = importlib.util.find_spec("scipy_openblas32")
    if not wheel:
        pytest.skip("needs OpenBLAS's headers")
    include = Path(wheel.origin).with_name("include")
    prelude = includes("device/host/openblas.h", "lapack.h") + (
        "#define REAL(name, p) DECLARE(s name _, p) DECLARE(d name _, p)\n"
        "#define COMPLEX(name, p) DECLARE(c name _, p) DECLARE(z name _, p)\n"
        "#define ALL(name, complex_name, p) REAL(name, p) COMPLEX(complex_name, p)\n"
    )
    lists = (
        "PN_LAPACK_FOR_ALL_TYPES(ALL) PN_LAPACK_FOR_REAL_TYPES(REAL)"
        " PN_LAPACK_FOR_COMPLEX_TYPES(COMPLEX)"
    )
    # BLAS's header leaves out the lengths of strings.
    symbols = [x for x in declared(prelude, include, lists) if not re.search("gemm|trsm", x[0])]
    verify(prelude + passed_alike(prelude, include, symbols), include)
