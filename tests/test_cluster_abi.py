"""Pinion's declarations of NCCL and MPI against the real headers, where present."""

import sys
from pathlib import Path

import pytest

from abi import (
    CUDA,
    MACROS,
    cc,
    declared,
    includes,
    passed_alike,
    same_functions,
    same_names,
    verify,
)

pytestmark = pytest.mark.once


def test_nccl():
    if not (CUDA / "nccl.h").exists():
        pytest.skip("needs NCCL's header")
    prelude = includes("cluster/nccl_abi.h", "nccl.h")
    symbols = declared(prelude, CUDA, "PN_NCCL_SYMBOLS(PLAIN)")
    by_cast = [s for s in symbols if not s[0].startswith(("ncclGroup", "ncclCommInit"))]
    assert len(by_cast) == len(symbols) - 3
    checks = passed_alike(prelude, CUDA, by_cast)
    checks += same_names("cluster/nccl_abi.h", ["ncclConfig_t"], structs=r"nccl[A-Z]\w+")
    checks += """
        #define IS(f, type) _Static_assert(__builtin_types_compatible_p(__typeof__(f), type), #f);
        IS(ncclGroupStart, ncclResult_t(void)) IS(ncclGroupEnd, ncclResult_t(void))
        IS(ncclCommInitRankConfig,
           ncclResult_t(ncclComm_t *, int, ncclUniqueId, int, ncclConfig_t *))
        void settings_differ(void) __attribute__((error("they are not NCCL's defaults")));
        void compare(void) {
          pn_ncclConfig_t ours = PN_NCCL_NONBLOCKING;
          ncclConfig_t theirs = NCCL_CONFIG_INITIALIZER;
          if (ours.magic != theirs.magic || ours.cgaClusterSize != theirs.cgaClusterSize ||
              ours.version != NCCL_VERSION(2, 14, 0)) settings_differ();
        }
    """
    cc(MACROS + prelude + checks, CUDA, "-O1", "-S", "-o-")


def test_mpi():
    include = Path(sys.prefix) / "include"
    if not (include / "mpi.h").exists():
        pytest.skip("needs MPICH's wheel")
    prelude = includes("cluster/mpi_abi.h", "mpi.h")
    checks = same_functions(prelude, include, ["MPI"])
    checks += same_names("cluster/mpi_abi.h", structs=r"MPI_\w+")
    verify(prelude + checks, include)
