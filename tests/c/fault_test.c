// Fails each heap allocation and each device call in turn, from opening a device to closing it:
// first that call alone, and then all from it on. The outcome must be that failure or the right
// answer, and nothing may be left behind.
#include <limits.h>
#include <math.h>

#include "failing_backend.h"
#include "pinion/program.h"
#include "pjrt_fixture.h"
#include "toolchain/cache.h"

enum { COUNT = 131, MOST_DEVICES = 2 }; // A prime, so that an FFT is left to a library.

#define F "tensor<131xf32>"
#define C "tensor<131xcomplex<f32>>"
#define TOKEN "!stablehlo.token"

typedef struct {
  const char *name, *text;
  int devices;
  bool calls_back;
  float scale, offset; // Of result i, where argument i is i.
} program;

static const program loops = {
    "loops and a library",
    "func.func @main(%x: " F " {tf.aliasing_output = 0 : i32}) -> " F
    " {\n"
    "  %three = stablehlo.constant dense<3.0> : " F
    "\n"
    "  %y = stablehlo.while(%v = %x) : " F
    " cond {\n"
    "    %first = stablehlo.slice %v [0:1] : (" F
    ") -> tensor<1xf32>\n"
    "    %least = stablehlo.reshape %first : (tensor<1xf32>) -> tensor<f32>\n"
    "    %six = stablehlo.constant dense<6.0> : tensor<f32>\n"
    "    %again = stablehlo.compare LT, %least, %six : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "    stablehlo.return %again : tensor<i1>\n"
    "  } do {\n"
    "    %sorted = \"stablehlo.sort\"(%v) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "      %less = stablehlo.compare LT, %a, %b : (tensor<f32>, tensor<f32>) -> tensor<i1>\n"
    "      stablehlo.return %less : tensor<i1>\n"
    "    }) {dimension = 0 : i64} : (" F ") -> " F
    "\n"
    "    %next = stablehlo.add %sorted, %three : " F
    "\n"
    "    stablehlo.return %next : " F
    "\n"
    "  }\n"
    "  %z = stablehlo.complex %y, %three : " C
    "\n"
    "  %waves = stablehlo.fft %z, type = FFT, length = [131] : (" C ") -> " C
    "\n"
    "  %twice = stablehlo.add %waves, %waves : " C
    "\n"
    "  %back = stablehlo.fft %twice, type = IFFT, length = [131] : (" C ") -> " C
    "\n"
    "  %real = stablehlo.real %back : (" C ") -> " F
    "\n"
    "  return %real : " F
    "\n"
    "}\n",
    1, .scale = 2, .offset = 12};

static const program callback = {
    "a callback",
    "func.func @main(%x: " F ") -> " F
    " {\n"
    "  %start = stablehlo.create_token : " TOKEN
    "\n"
    "  %twice = stablehlo.add %x, %x : " F
    "\n"
    "  %sent = \"stablehlo.send\"(%twice, %start) <{is_host_transfer = true,\n"
    "    channel_handle = #stablehlo.channel_handle<handle = 1, type = 2>}>\n"
    "    : (" F ", " TOKEN ") -> " TOKEN
    "\n"
    "  %got:2 = \"stablehlo.recv\"(%sent) <{is_host_transfer = true,\n"
    "    channel_handle = #stablehlo.channel_handle<handle = 2, type = 3>}>\n"
    "    : (" TOKEN ") -> (" F ", " TOKEN
    ")\n"
    "  %sum = stablehlo.add %got#0, %x : " F
    "\n"
    "  return %sum : " F
    "\n"
    "}\n",
    1, .calls_back = true, .scale = 3};

static const program collective = {
    "two devices",
    "module attributes {mhlo.num_replicas = 2 : i32} { func.func @main(%x: " F ") -> " F
    " {\n"
    "  %sum = \"stablehlo.all_reduce\"(%x) ({ ^bb0(%a: tensor<f32>, %b: tensor<f32>):\n"
    "    %both = stablehlo.add %a, %b : tensor<f32>\n"
    "    stablehlo.return %both : tensor<f32>\n"
    "  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>} : (" F ") -> " F
    "\n"
    "  return %sum : " F
    "\n"
    "}}\n",
    2, .scale = 2};

static float argument[COUNT], result[COUNT], relayed[COUNT];
static const int64_t dims[] = {COUNT};

// Through the C API.

static pn_status through_c(const program *p) {
  pn_device *device = NULL;
  pn_program *loaded = NULL;
  pn_array *x = NULL, *y = NULL;
  pn_status status = pn_device_open(PN_PLATFORM_DEFAULT, 0, &device);
  if (!status) status = pn_program_load(device, p->text, strlen(p->text), NULL, &loaded);
  if (!status) status = pn_array_create(device, (pn_shape){PN_F32, 1, dims, NULL}, argument, &x);
  if (!status) status = pn_program_run(loaded, &x, 1, &y, 1);
  pn_program_destroy(loaded); // While it runs.
  if (!status) status = pn_array_read(y, result, sizeof result);
  pn_array_destroy(x);
  pn_array_destroy(y);
  pn_device_close(device);
  return status;
}

// Through PJRT.

// Leaves the call's arguments in `args`.
#define TRY(args, name, ...)                     \
  pjrt_##name args = {sizeof args, __VA_ARGS__}; \
  PN_TRY(CALL(name, &args))

typedef struct {
  pjrt_client *client;
  pjrt_executable *compiled, *restored;
  pn_buffer *arguments[MOST_DEVICES], *results[MOST_DEVICES], *moved;
  pjrt_event *ended[MOST_DEVICES];
} session;

static pjrt_error *keep(pjrt_chunk *chunk, pjrt_error_maker *make_error, size_t size, bool done,
                        void *context) {
  (void)make_error, (void)done, (void)context;
  memcpy(relayed, chunk->data, size);
  chunk->deleter(chunk->data, chunk->deleter_arg);
  return NULL;
}

static void give_back(pjrt_stream *stream, void *context) {
  (void)context;
  CHECK_OK(DO(CopyToDeviceStream_AddChunk, .stream = stream,
              .chunk = &(pjrt_chunk){.data = relayed, .size = sizeof relayed}));
  CHECK_OK(DO(CopyToDeviceStream_Destroy, .stream = stream));
}

static pn_status compile_and_restore(session *s, const program *p) {
  PN_TRY(compile(s->client, p->text, &s->compiled));
  TRY(loading, Client_Load, .client = s->client, .executable = s->compiled);
  s->restored = loading.loaded_executable;
  return NULL;
}

static pn_status use_pjrt(session *s, const program *p) {
  static pjrt_send send = {1, NULL, keep}, *sends = &send;
  static pjrt_recv recv = {2, NULL, give_back}, *recvs = &recv;
  TRY(creating, Client_Create, .num_options = 0);
  s->client = creating.client;
  PN_TRY(compile_and_restore(s, p));
  for (int i = 0; i < p->devices; i++) {
    TRY(uploading, Client_BufferFromHostBuffer, .client = s->client, .data = argument, .type = F32,
        .dims = dims, .num_dims = 1, .device = s->client->devices[i]);
    s->arguments[i] = uploading.buffer;
    PN_TRY(await(uploading.done_with_host_buffer));
  }
  pjrt_execute_options options = {sizeof options, .send_callbacks = &sends,
                                  .recv_callbacks = &recvs, .num_send_ops = p->calls_back,
                                  .num_recv_ops = p->calls_back};
  PN_TRY(DO(LoadedExecutable_Execute, .executable = s->restored, .options = &options,
            .argument_lists = (pn_buffer *const *[]){&s->arguments[0], &s->arguments[1]},
            .num_devices = p->devices, .num_args = 1, .device_complete_events = s->ended,
            .output_lists = (pn_buffer * *[]){&s->results[0], &s->results[1]}));
  TRY(moving, Buffer_CopyToDevice, .buffer = s->results[0], .dst_device = s->client->devices[1]);
  s->moved = moving.dst_buffer;
  TRY(reading, Buffer_ToHostBuffer, .src = s->moved, .dst = result, .dst_size = sizeof result);
  return await(reading.event);
}

static pn_status through_pjrt(const program *p) {
  session s = {0};
  pn_status status = use_pjrt(&s, p);
  for (int i = 0; i < MOST_DEVICES; i++) {
    CHECK_OK(DO(Event_Destroy, .event = s.ended[i]));
    CHECK_OK(DO(Buffer_Destroy, .buffer = s.arguments[i]));
    CHECK_OK(DO(Buffer_Destroy, .buffer = s.results[i]));
  }
  CHECK_OK(DO(Buffer_Destroy, .buffer = s.moved));
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = s.compiled));
  CHECK_OK(DO(LoadedExecutable_Destroy, .executable = s.restored));
  CHECK_OK(DO(Client_Destroy, .client = s.client));
  return status;
}

// The sweep.

typedef pn_status journey(const program *p);

// Returns whether it failed.
static bool travel(journey *way, const program *p, resource *scarce, long first, long last) {
  memset(result, 0, sizeof result);
  scarce->calls = 0;
  scarce->first_failure = first;
  scarce->last_failure = last;
  pn_status status = way(p);
  scarce->last_failure = 0;
  pn_status_destroy(queued_fault); // Its interpreter may have run out of memory.
  queued_fault = NULL;
  if (!status) {
    for (int i = 0; i < COUNT; i++)
      CHECK(fabsf(result[i] - p->scale * (float)i - p->offset) < .01F);
    return false;
  }
  if (!first || scarce->calls < first) CHECK_OK(status);
  bool ran_out = pn_status_code(status) == PN_RESOURCE_EXHAUSTED;
  CHECK_FAILS(status, scarce == &heap ? "out of host memory"
                      : ran_out       ? "out of memory"
                                      : INJECTED);
  return true;
}

static void sweep(journey *way, const program *p, resource *scarce, bool lasting) {
  travel(way, p, scarce, 0, 0); // Whatever the process keeps for good, it takes now.
  long blocks = heap.live, errors = 0, nth = 0;
  do {
    nth++;
    errors += travel(way, p, scarce, nth, lasting ? LONG_MAX : nth);
    if (heap.live != blocks || driver.live) {
      fprintf(stderr, "failing call %ld leaks %ld blocks and %ld of the device's objects\n", nth,
              heap.live - blocks, (long)driver.live);
      exit(1);
    }
  } while (scarce->calls >= nth);
  fprintf(stderr, "  %s through %s, %s %s: %ld errors in %ld\n", p->name,
          way == through_c ? "C" : "PJRT", scarce == &heap ? "heap" : "device",
          lasting ? "for good" : "once", errors, nth - 1);
  CHECK(2 * errors > nth); // Caches and the pool get over a few.
}

static void sweep_backend(const pn_backend *backend) {
  fprintf(stderr, "on %s\n", backend->name);
  fail_calls_of(backend);
  routines_run = 0;
  pn_device *warm = NULL; // It spares a GPU the making of a context for each journey.
  CHECK_OK(backend->open(0, &warm));
  for (int mode = 0; mode < 4; mode++) {
    resource *scarce = mode / 2 ? &driver : &heap;
    sweep(through_c, &loops, scarce, mode % 2);
    sweep(through_pjrt, &loops, scarce, mode % 2);
    sweep(through_pjrt, &callback, scarce, mode % 2);
    sweep(through_pjrt, &collective, scarce, mode % 2);
  }
  CHECK(routines_run);
  backend->close(warm);
}

// Takes a backend. A GPU is used only when named, since it takes minutes.
int main(int argc, char **argv) {
  const pn_backend *backends[] = {make_queued_backend(), &pn_host_backend, &pn_sim_backend,
                                  &pn_cuda_backend};
  for (int i = 0; i < COUNT; i++) argument[i] = (float)i;
  setenv("PINION_DEVICES", "2", 1);
  pn_cache_limit(0, 512 << 20); // What it kept in memory would look like a leak.
  for (int i = 0; i < PN_COUNT_OF(backends); i++) {
    if (argc > 1 ? strcmp(argv[1], backends[i]->name) == 0 : i < 2) sweep_backend(backends[i]);
  }
  CHECK(inner && (inner != &queued_backend || counted.conditionals));
  return 0;
}
