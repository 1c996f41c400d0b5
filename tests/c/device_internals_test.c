// What the public device layer cannot show of itself: that the suite's kernels compile for GPUs
// that are absent, and that any heap allocation, or a library's start, may fail.
#include "base/memory.h"
#include "device/gpu/libraries.h"
#include "device_fixture.h"
#include "toolchain/source.h"

static void test_kernels_compile_for(const char *chip) {
  pn_arena arena = {0};
  pn_target target;
  pn_image image;
  CHECK_OK(pn_target_named(chip, &target));
  pn_status status = pn_compile_source(&arena, &target, kernel_source, &image);
  if (pn_status_code(status) == PN_NOT_FOUND || pn_status_code(status) == PN_UNIMPLEMENTED) {
    fprintf(stderr, "skipped %s: %s\n", chip, pn_status_message(status));
    pn_status_destroy(status);
  } else {
    CHECK_OK(status);
    CHECK(image.format == target.code && memcmp(image.code.data, "\177ELF", 4) == 0);
    CHECK(memmem(image.code.data, image.code.size, "\0reverse", sizeof "\0reverse"));
    status =
        pn_compile_source(&arena, &target, "PN_KERNEL(f, (int, x)) {\n x = missing; }", &image);
    CHECK(pn_status_code(status) == PN_INVALID_ARGUMENT);
    CHECK_FAILS(status, "missing");
  }
  pn_arena_release(&arena);
}

typedef struct {
  pn_device *device;
  pn_kernel_library *library;
  pn_command_buffer *body, *loop;
  pn_stream_event *event;
  pn_timer *timer;
} session;

static pn_status use_everything(session *s, int32_t *result) {
  pn_stream *own = NULL, *recorder = NULL;
  const pn_function *function = NULL;
  int32_t *memory = NULL;
  PN_TRY(pn_device_open(PN_PLATFORM_HOST, 0, &s->device));
  PN_TRY(pn_kernel_library_compile(s->device, kernel_source, &s->library));
  PN_TRY(pn_function_find(s->library, "append", &function));
  PN_TRY(pn_device_allocate(s->device, PN_ON_DEVICE, 8, (void **)&memory));
  PN_TRY(pn_stream_create(s->device, PN_PRIORITY_NORMAL, &own));
  PN_TRY(pn_stream_event_create(s->device, &s->event));
  PN_TRY(pn_timer_create(own, &s->timer));
  PN_TRY(pn_command_buffer_create(s->device, &s->body));
  PN_TRY(pn_command_buffer_begin(s->body, PN_IN_ORDER, &recorder));
  PN_TRY(pn_stream_launch(recorder, function, &one_thread, ARGUMENTS({memory}, {.i32 = 7})));
  PN_TRY(pn_command_buffer_end(s->body));
  PN_TRY(pn_command_buffer_create(s->device, &s->loop));
  PN_TRY(pn_command_buffer_begin(s->loop, PN_IN_ORDER, &recorder));
  PN_TRY(pn_stream_upload(recorder, memory, &(int32_t){1}, 4));
  PN_TRY(pn_stream_for(recorder, memory + 1, 3, s->body));
  PN_TRY(pn_command_buffer_end(s->loop));
  PN_TRY(pn_stream_submit(own, s->loop));
  return pn_stream_download(own, result, memory, 4);
}

// Under a leak checker, this also shows that nothing is left behind.
static void test_each_heap_allocation_may_fail(void) {
  for (long nth = 0;; nth++) { // The first round fails none, and fills the kernel cache.
    session s = {0};
    int32_t result = 0;
    pn_fail_allocation(nth);
    pn_status status = use_everything(&s, &result);
    bool all_tried = pn_fail_allocation(0) > 0;
    CHECK(status ? nth && pn_status_code(status) == PN_RESOURCE_EXHAUSTED : result == 1777);
    pn_status_destroy(status);
    pn_timer_destroy(s.timer);
    pn_stream_event_destroy(s.event);
    pn_command_buffer_destroy(s.loop);
    pn_command_buffer_destroy(s.body);
    pn_kernel_library_destroy(s.library);
    pn_device_close(s.device);
    if (all_tried) return;
  }
}

static int live_handles, refusals;

static int create_handle(void **out) {
  live_handles++;
  *out = &live_handles;
  return 0;
}

static int destroy_handle(void *handle) {
  --*(int *)handle;
  return 0;
}

static int set_stream(void *handle, void *wanted) {
  (void)handle, (void)wanted;
  return refusals-- > 0;
}

static void test_a_handle_that_refuses_its_stream_is_not_kept(void) {
  pn_blas_table table = {
      .create = create_handle, .destroy = destroy_handle, .set_stream = set_stream};
  pn_gpu_library blas = {{.title = "BLAS", .handle = &table}, PN_HANDLE_CALLS(table)};
  pn_library_handles handles = {&(pn_device){0}, .suite = &(pn_library_suite){.libraries = &blas}};
  refusals = 1;
  CHECK_FAILS(pn_open_library(&handles, 0), "BLAS failed while starting");
  CHECK(!live_handles && !handles.handles[0]);
  CHECK_OK(pn_open_library(&handles, 0));
  CHECK(live_handles == 1 && handles.handles[0]);
}

int main(void) {
  test_kernels_compile_for("h100");
  test_kernels_compile_for("mi300x");
  test_each_heap_allocation_may_fail();
  test_a_handle_that_refuses_its_stream_is_not_kept();
  return 0;
}
