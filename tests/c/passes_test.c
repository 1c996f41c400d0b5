// Golden cases for the passes: each passes/NAME.mlir must become the graph in passes/NAME.expected.
//
// Run from tests/. With the argument --rewrite, it writes the expected files instead.
#include "passes/passes.h"

#include <glob.h>

#include "base/file.h"
#include "fixtures.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "read/read.h"

typedef struct {
  const char *path;
  pn_text text;
} golden_case;

static void run_passes(pn_arena *arena, void *context) {
  golden_case *golden = context;
  pn_bytes program;
  CHECK_OK(pn_read_file(arena, golden->path, &program));
  const pn_graph *graph = pn_read_module(arena, program, golden->path)->main;
  graph = pn_run_passes(arena, graph, target_named(arena, "h100"));
  pn_verify(arena, graph);
  pn_print_graph(&golden->text, graph);
}

typedef struct {
  const char *path;
  bool rewrite, failed;
} job;

// A case that is refused expects the error's message.
static void check_case(pn_arena *arena, void *context) {
  job *self = context;
  golden_case golden = {self->path, {.arena = arena}};
  pn_status status = pn_arena_try(arena, run_passes, &golden);
  if (status) pn_print(&golden.text, "error: %s\n", pn_status_message(status));
  pn_status_destroy(status);
  int stem = (int)(strlen(self->path) - strlen(".mlir"));
  const char *expected_path = pn_format(arena, "%.*s.expected", stem, self->path);
  if (self->rewrite) {
    CHECK_OK(pn_write_file(expected_path, (pn_bytes){golden.text.data, golden.text.size}, 0644));
  }
  pn_bytes expected;
  CHECK_OK(pn_read_file(arena, expected_path, &expected));
  if (strcmp(expected.data, golden.text.data) == 0) return;
  fprintf(stderr, "%s differs from:\n%s", expected_path, golden.text.data);
  self->failed = true;
}

int main(int count, char **arguments) {
  job self = {.rewrite = count > 1 && strcmp(arguments[1], "--rewrite") == 0};
  glob_t cases;
  CHECK(glob("passes/*.mlir", 0, NULL, &cases) == 0);
  for (size_t i = 0; i < cases.gl_pathc; i++) {
    self.path = cases.gl_pathv[i];
    CHECK_OK(pn_in_new_arena(check_case, &self));
  }
  globfree(&cases);
  return self.failed;
}
