// The parts of NCCL's ABI that Pinion uses, which RCCL has too. tests/test_cluster_abi.py checks
// them against nccl.h.
#pragma once

#include <limits.h>

#include "base/dylib.h"

enum { PN_ncclSuccess = 0, PN_ncclInProgress = 7 };
enum { PN_ncclSum = 0, PN_ncclProd = 1, PN_ncclMax = 2, PN_ncclMin = 3 };
enum {
  PN_ncclInt8 = 0,
  PN_ncclUint8 = 1,
  PN_ncclInt32 = 2,
  PN_ncclUint32 = 3,
  PN_ncclInt64 = 4,
  PN_ncclUint64 = 5,
  PN_ncclFloat16 = 6,
  PN_ncclFloat32 = 7,
  PN_ncclFloat64 = 8,
  PN_ncclBfloat16 = 9,
};

typedef struct {
  char internal[128];
} pn_ncclUniqueId;

// As of release 2.14. Later ones give their other settings the defaults.
typedef struct {
  size_t size;
  unsigned magic, version;
  int blocking, cgaClusterSize;
} pn_ncclConfig_t;

// As NCCL_CONFIG_INITIALIZER, whose INT_MIN means the default, but with `blocking` off.
#define PN_NCCL_NONBLOCKING \
  { sizeof(pn_ncclConfig_t), 0xcafebeef, 21400, 0, INT_MIN }

// clang-format off
#define PN_NCCL_SYMBOLS(X)                                                                        \
  X(version, "ncclGetVersion", int, (int *))                                                      \
  X(error_string, "ncclGetErrorString", const char *, (int))                                      \
  X(last_error, "ncclGetLastError", const char *, (void *))                                       \
  X(unique_id, "ncclGetUniqueId", int, (pn_ncclUniqueId *))                                       \
  X(open, "ncclCommInitRankConfig", int, (void **, int, pn_ncclUniqueId, int, pn_ncclConfig_t *)) \
  X(state, "ncclCommGetAsyncError", int, (void *, int *))                                         \
  X(finalize, "ncclCommFinalize", int, (void *))                                                  \
  X(abort, "ncclCommAbort", int, (void *))                                                        \
  X(group_start, "ncclGroupStart", int, (void))                                                   \
  X(group_end, "ncclGroupEnd", int, (void))                                                       \
  X(all_reduce, "ncclAllReduce", int, (void *, void *, size_t, int, int, void *, void *))         \
  X(reduce_scatter, "ncclReduceScatter", int, (void *, void *, size_t, int, int, void *, void *)) \
  X(all_gather, "ncclAllGather", int, (void *, void *, size_t, int, void *, void *))              \
  X(broadcast, "ncclBroadcast", int, (void *, void *, size_t, int, int, void *, void *))          \
  X(send, "ncclSend", int, (void *, size_t, int, int, void *, void *))                            \
  X(receive, "ncclRecv", int, (void *, size_t, int, int, void *, void *))
// clang-format on

typedef struct {
  PN_NCCL_SYMBOLS(PN_SYMBOL_FIELD)
} pn_nccl_table;

extern pn_dylib pn_nccl_library;
