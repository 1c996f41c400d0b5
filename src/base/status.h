// Making and passing on errors.
#pragma once

#include <stdarg.h>

#include "pinion/status.h"

#define PN_PRINTF(format_at, values_at) __attribute__((format(printf, format_at, values_at)))

#define PN_TRY(call)           \
  do {                         \
    pn_status tried_ = (call); \
    if (tried_) return tried_; \
  } while (0)

// None of these fails: without memory they give the out-of-memory error, which needs none.
__attribute__((returns_nonnull)) pn_status pn_fail(pn_code code, const char *format, ...)
    PN_PRINTF(2, 3);
__attribute__((returns_nonnull)) pn_status pn_vfail(pn_code code, const char *format,
                                                    va_list values) PN_PRINTF(2, 0);
__attribute__((returns_nonnull)) pn_status pn_out_of_memory(void);
pn_status pn_status_copy(pn_status status);

// Consumes `status` and puts "<context>: " before its message. Success passes through.
pn_status pn_status_in(pn_status status, const char *format, ...) PN_PRINTF(2, 3);

// Consumes both, and gives the first that is an error.
pn_status pn_first_error(pn_status first, pn_status second);
