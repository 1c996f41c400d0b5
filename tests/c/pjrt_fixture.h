// Calling the plugin through its function table, and a program with its argument to try it on.
#pragma once

#include "check.h"
#include "pjrt/objects.h"

#define ARGS(name, ...) \
  (pjrt_##name) { .struct_size = sizeof(pjrt_##name), __VA_ARGS__ }

// These give a pn_status. The first takes a pointer to the arguments, and the second their fields.
#define CALL(name, args) pn_pjrt_status(GetPjrtApi()->name(args))
#define DO(name, ...) CALL(name, &ARGS(name, __VA_ARGS__))

// These call a function that must succeed, and give one of its outputs.
#define GET(name, output, ...) GET_FROM(GetPjrtApi(), name, output, __VA_ARGS__)
#define GET_FROM(table, name, output, ...) \
  ((pjrt_##name *)succeed((table)->name, &ARGS(name, __VA_ARGS__), __FILE__, __LINE__))->output

static inline void *succeed(pjrt_function *function, void *args, const char *file, int line) {
  check_status(pn_pjrt_status(function(args)), NULL, file, line);
  return args;
}

enum { S32 = 4, U8 = 6, F32 = 11, S4 = 21 }; // PJRT's numbers for these types.

static const char doubling[] =
    "func.func @main(%x: tensor<2x3xi32> {tf.aliasing_output = 0 : i32}) -> tensor<2x3xi32> {\n"
    "  %y = stablehlo.add %x, %x : tensor<2x3xi32>\n"
    "  return %y : tensor<2x3xi32>\n"
    "}\n";
static const int32_t rows[] = {1, 2, 3, 4, 5, 6};

static inline const pjrt_extension *find_extension(int type) {
  const pjrt_extension *extension = GetPjrtApi()->extension_start;
  while (extension->type != type) extension = extension->next;
  return extension;
}

// Consumes the event.
static inline pn_status await(pjrt_event *event) {
  pn_status status = DO(Event_Await, .event = event);
  CHECK_OK(DO(Event_Destroy, .event = event));
  return status;
}

static inline pn_status compile_with(pjrt_client *client, pn_bytes code, pn_bytes options,
                                     pjrt_executable **out) {
  pjrt_program program = {sizeof program, NULL, (char *)code.data, code.size, "mlir", 4};
  pjrt_Client_Compile args =
      ARGS(Client_Compile, .client = client, .program = &program, .compile_options = options.data,
           .compile_options_size = options.size);
  PN_TRY(CALL(Client_Compile, &args));
  *out = args.executable;
  return NULL;
}

static inline pn_status compile(pjrt_client *client, const char *text, pjrt_executable **out) {
  return compile_with(client, pn_string_bytes(text), (pn_bytes){0}, out);
}

// `layout` may be NULL.
static inline pn_buffer *upload_rows(pjrt_client *client, pjrt_memory *memory,
                                     pjrt_layout *layout) {
  pjrt_Client_BufferFromHostBuffer args =
      ARGS(Client_BufferFromHostBuffer, .client = client, .data = rows, .type = S32,
           .dims = (int64_t[]){2, 3}, .num_dims = 2, .memory = memory, .device_layout = layout);
  CHECK_OK(CALL(Client_BufferFromHostBuffer, &args));
  CHECK_OK(await(args.done_with_host_buffer));
  return args.buffer;
}

// Of a program with one argument and one result, on one device.
static inline pn_status execute(pjrt_executable *executable, pn_buffer *argument, pn_buffer **out) {
  return DO(LoadedExecutable_Execute, .executable = executable,
            .options = &(pjrt_execute_options){.struct_size = sizeof(pjrt_execute_options)},
            .argument_lists = (pn_buffer *const *[]){&argument}, .num_devices = 1, .num_args = 1,
            .output_lists = (pn_buffer * *[]){out});
}

static inline pjrt_event *start_download(pn_buffer *buffer, void *out) {
  return GET(Buffer_ToHostBuffer, event, .src = buffer, .dst = out, .dst_size = sizeof rows);
}

// The buffer holds `rows` times this factor.
static inline void check_multiple(pn_buffer *buffer, int factor) {
  int32_t got[6];
  CHECK_OK(await(start_download(buffer, got)));
  for (int i = 0; i < 6; i++) CHECK(got[i] == factor * rows[i]);
}
