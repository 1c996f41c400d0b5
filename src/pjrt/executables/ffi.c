#include "pjrt/executables/ffi.h"

#include "base/memory.h"
#include "pjrt/objects.h"
#include "runtime/ffi/abi.h"
#include "runtime/ffi/registry.h"

struct pjrt_execute_context {
  pn_ffi_user_data *user_data;
};

pn_status pn_pjrt_FFI_Register_Handler(pjrt_FFI_Register_Handler *args) {
  pn_ffi_handler handler = {.execute = args->handler,
                            .recordable = args->traits & FFI_COMMAND_BUFFER_COMPATIBLE};
  return pn_ffi_add_handler((pn_bytes){args->target_name, args->target_name_size},
                            (pn_bytes){args->platform_name, args->platform_name_size}, &handler);
}

// The caller has chosen this plugin, and with it the platform.
pn_status pn_pjrt_Gpu_Register_Custom_Call(pjrt_Gpu_Register_Custom_Call *args) {
  if (args->api_version != 1)
    return pn_fail(PN_UNIMPLEMENTED, "only typed FFI handlers, of api_version 1, are supported");
  pn_ffi_handler handler = {args->handler_instantiate, args->handler_prepare,
                            args->handler_initialize, args->handler_execute, false};
  return pn_ffi_add_handler((pn_bytes){args->function_name, args->function_name_size},
                            pn_string_bytes("pinion"), &handler);
}

pn_status pn_pjrt_FFI_Type_Register(pjrt_FFI_Type_Register *args) {
  return pn_ffi_add_type((pn_bytes){args->type_name, args->type_name_size}, &args->type_id,
                         args->type_info ? args->type_info->deleter : NULL);
}

pn_status pn_pjrt_ExecuteContext_Create(pjrt_ExecuteContext_Create *args) {
  args->context = pn_calloc(1, sizeof *args->context);
  return args->context ? NULL : pn_out_of_memory();
}

pn_status pn_pjrt_ExecuteContext_Destroy(pjrt_ExecuteContext_Destroy *args) {
  if (args->context) pn_ffi_user_data_release(args->context->user_data);
  pn_free(args->context);
  return NULL;
}

pn_status pn_pjrt_FFI_UserData_Add(pjrt_FFI_UserData_Add *args) {
  if (!args->context) return pn_fail(PN_INVALID_ARGUMENT, "user data needs an execute context");
  return pn_ffi_user_data_add(&args->context->user_data, args->user_data.type_id,
                              args->user_data.data);
}

pn_ffi_user_data *pn_pjrt_user_data(const pjrt_execute_options *options) {
  bool given = options->struct_size > offsetof(pjrt_execute_options, context) && options->context;
  return given ? options->context->user_data : NULL;
}
