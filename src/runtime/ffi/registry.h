// The process's FFI handlers and types, which pinion/ffi.h registers.
#pragma once

#include "device/device.h"
#include "pinion/ffi.h"

typedef void pn_ffi_deleter(void *object);

// As the public functions, for names that end in no NUL.
pn_status pn_ffi_add_handler(pn_bytes name, pn_bytes platform, const pn_ffi_handler *handler);
pn_status pn_ffi_add_type(pn_bytes name, int64_t *id, pn_ffi_deleter *deleter);

pn_status pn_ffi_find_handler(const char *name, const pn_backend *backend, pn_ffi_handler *out);
pn_status pn_ffi_find_type(int64_t id, pn_ffi_deleter **out);
