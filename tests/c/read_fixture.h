// Reading a program and printing its IR, for the tests of the reader and the verifier.
#pragma once

#include "base/file.h"
#include "base/numbers.h"
#include "fixtures.h"
#include "ir/print.h"
#include "read/read.h"

typedef struct {
  pn_arena arena;
  pn_bytes program;
  const pn_module *module;
  const char *printed;
} reading;

static inline void read_and_print(pn_arena *arena, void *context) {
  reading *result = context;
  pn_text text = {.arena = arena};
  result->module = pn_read_module(arena, result->program, "input");
  pn_print_graph(&text, result->module->main);
  result->printed = text.data;
}

// The caller releases `result->arena`.
static inline pn_status read_program(pn_bytes program, reading *result) {
  *result = (reading){.program = program};
  return pn_arena_try(&result->arena, read_and_print, result);
}

static inline pn_status status_of_reading(pn_bytes program) {
  reading result;
  pn_status status = read_program(program, &result);
  pn_arena_release(&result.arena);
  return status;
}
