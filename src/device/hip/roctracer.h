// What Pinion uses of roctracer and ROCTX. Constants and members keep AMD's names after PN_.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
  PN_ACTIVITY_DOMAIN_HIP_OPS = 2,
  PN_ACTIVITY_DOMAIN_HIP_API = 3,
  PN_ACTIVITY_API_PHASE_ENTER = 0,
  PN_HIP_OP_ID_DISPATCH = 0,
  PN_HIP_OP_ID_COPY = 1,
  // The kind of a copy is one of OpenCL's commands.
  PN_CL_COMMAND_READ_BUFFER = 0x11F3,
  PN_CL_COMMAND_WRITE_BUFFER = 0x11F4,
  PN_CL_COMMAND_FILL_BUFFER = 0x1207,
};

typedef struct {
  uint32_t domain, kind, op;
  uint64_t correlation_id, begin_ns, end_ns;
  int device_id;
  uint64_t queue_id;
  union {
    size_t bytes;
    const char *kernel_name;
  };
} pn_activity_record_t;

// Its arguments follow.
typedef struct {
  uint64_t correlation_id;
  uint32_t phase;
} pn_hip_api_data_t;

typedef struct {
  uint32_t mode;
  size_t buffer_size;
  void *alloc_fun, *alloc_arg;
  void (*buffer_callback_fun)(const char *begin, const char *end, void *context);
  void *buffer_callback_arg;
} pn_roctracer_properties_t;

typedef void (*pn_roctracer_callback)(uint32_t domain, uint32_t id, const void *data,
                                      void *context);

#define PN_ROCTRACER_SYMBOLS(X)                                                                   \
  X(error_string, "roctracer_error_string", const char *, (void))                                 \
  X(now, "roctracer_get_timestamp", int, (uint64_t *))                                            \
  X(open_pool, "roctracer_open_pool_expl", int, (const pn_roctracer_properties_t *, void **pool)) \
  X(close_pool, "roctracer_close_pool_expl", int, (void *pool))                                   \
  X(flush, "roctracer_flush_activity_expl", int, (void *pool))                                    \
  X(next_record, "roctracer_next_record", int,                                                    \
    (const pn_activity_record_t *, const pn_activity_record_t **))                                \
  X(enable_calls, "roctracer_enable_domain_callback", int,                                        \
    (int domain, pn_roctracer_callback callback, void *context))                                  \
  X(disable_calls, "roctracer_disable_domain_callback", int, (int domain))                        \
  X(enable_activity, "roctracer_enable_domain_activity_expl", int, (int domain, void *pool))      \
  X(disable_activity, "roctracer_disable_domain_activity", int, (int domain))

#define PN_ROCTX_SYMBOLS(X)                           \
  X(push, "roctxRangePushA", int, (const char *name)) \
  X(pop, "roctxRangePop", int, (void))
