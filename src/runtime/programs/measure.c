#include "runtime/programs/measure.h"

#include <math.h>
#include <semaphore.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/buffers/raw.h"
#include "runtime/programs/replay.h"

enum { PATTERN_BYTES = 1 << 16 };

// More runs would add little to the accuracy of a program that takes so long.
static const double ENOUGH_SECONDS = 0.02;

struct pn_meter {
  pn_runtime *runtime;
  pn_executor *executor;
  pn_native_timer *timer;
  pthread_mutex_t turn;
};

static pn_status start_meter(pn_meter *meter) {
  PN_TRY(pn_runtime_create(&(pn_runtime_options){.visible_devices = PN_INTS(0)}, &meter->runtime));
  meter->executor = pn_runtime_executor(meter->runtime, 0);
  PN_TRY(pn_executor_enter(meter->executor));
  pn_device *device = meter->executor->device;
  return device->backend->timer->create(device, device->stream, &meter->timer);
}

pn_status pn_meter_open(pn_meter **out) {
  pn_meter *meter = pn_malloc(sizeof *meter);
  if (!meter) return pn_out_of_memory();
  *meter = (pn_meter){.turn = PTHREAD_MUTEX_INITIALIZER};
  pn_status status = start_meter(meter);
  if (status) pn_meter_close(meter);
  *out = status ? NULL : meter;
  return status;
}

void pn_meter_close(pn_meter *meter) {
  if (!meter) return;
  if (meter->timer) {
    pn_status_destroy(pn_executor_enter(meter->executor));
    meter->executor->device->backend->timer->destroy(meter->timer);
  }
  pn_runtime_destroy(meter->runtime);
  pn_free(meter);
}

const pn_target *pn_meter_target(const pn_meter *meter) {
  return pn_executor_target(meter->executor);
}

typedef struct {
  pn_executor *executor;
  const pn_executable *executable;
  pn_measurement *result;
  pn_loaded *loaded;
  pn_native_timer *timer;
  pn_buffer **arguments, **results;
  char *pattern;
} session;

static void add_laps(pn_arena *arena, pn_map *laps, const pn_commands *commands) {
  PN_EACH (command, *commands) {
    *pn_map_slot(arena, laps, &command, sizeof(const pn_command *)) = PN_NEW(arena, pn_laps);
    PN_EACH (body, command->bodies) add_laps(arena, laps, body);
  }
}

static void make_room(pn_arena *arena, void *context) {
  session *s = context;
  s->arguments = PN_NEW_ARRAY(arena, pn_buffer *, s->executable->arguments.count);
  s->results = PN_NEW_ARRAY(arena, pn_buffer *, s->executable->results.count);
  s->pattern = PN_NEW_ARRAY(arena, char, PATTERN_BYTES);
  add_laps(arena, &s->result->commands, &s->executable->commands);
}

// Zeros would flatter a chip, which runs faster when fewer bits switch.
static void draw_pattern(char *pattern, pn_dtype dtype, uint64_t seed) {
  int bytes = pn_dtype_bytes(pn_real_dtype(dtype));
  memset(pattern, 0, PATTERN_BYTES);
  for (int at = 0; pn_is_float(pn_real_dtype(dtype)) && at < PATTERN_BYTES; at += bytes) {
    seed = pn_hash_mix(seed, (uint64_t)at);
    uint64_t bits = pn_encode_float(pn_real_dtype(dtype), (double)(seed >> 11) * 0x1p-52 - 1);
    memcpy(pattern + at, &bits, (size_t)bytes);
  }
}

// The stream is locked. Made-up contents grow from a pattern by doubling, on the device.
static pn_status fill(session *s, int index) {
  pn_device *device = s->executor->device;
  int64_t size = s->loaded->port_bytes[index];
  pn_pointer address = 0;
  if (!size) return NULL;
  PN_TRY(pn_buffer_address(s->arguments[index], &address));
  draw_pattern(s->pattern, s->executable->arguments.at[index].dtype, (uint64_t)index);
  PN_TRY(device->backend->upload(device, device->stream, address, s->pattern,
                                 pn_min(size, PATTERN_BYTES)));
  for (int64_t done = PATTERN_BYTES; done < size; done *= 2) {
    PN_TRY(device->backend->copy(device, device->stream, address + (uint64_t)done, address,
                                 pn_min(done, size - done)));
  }
  return NULL;
}

static pn_status create_argument(session *s, int index, const void *contents) {
  const pn_port *port = &s->executable->arguments.at[index];
  pn_buffer_info info = {s->executor, PN_MEMORY_DEVICE, port->dtype, .dims = port->dims,
                         .order = port->order};
  if (contents) return pn_buffer_upload(info, contents, NULL, &s->arguments[index]);
  pn_filling filling = {0};
  PN_TRY(pn_filling_begin(info, &filling, &s->arguments[index]));
  pn_status status = pn_executor_lock(s->executor);
  if (!status) status = fill(s, index);
  pn_executor_unlock(s->executor);
  pn_filling_end(&filling, NULL);
  return status;
}

static int64_t bytes_in_use(pn_executor *executor) {
  return pn_executor_memory_stats(executor, PN_MEMORY_DEVICE).in_use;
}

// Arguments that the last run took over are made anew.
static pn_status run_once(session *s, const void *const *contents, const pn_stopwatch *watch) {
  for (int i = 0; i < s->executable->arguments.count; i++) {
    if (s->arguments[i] && !pn_buffer_is_deleted(s->arguments[i])) continue;
    pn_buffer_release(s->arguments[i]);
    s->arguments[i] = NULL;
    PN_TRY(create_argument(s, i, contents ? contents[i] : NULL));
  }
  pn_run_inputs inputs = {s->arguments, s->executable->arguments.count, .stopwatch = watch};
  pn_event *done = NULL;
  PN_TRY(pn_execute(s->loaded, &inputs, s->results, &done));
  pn_status status = pn_event_wait(done);
  pn_event_release(done);
  s->result->peak_bytes = pn_max(s->result->peak_bytes, bytes_in_use(s->executor));
  for (int i = 0; i < s->executable->results.count; i++) pn_buffer_release(s->results[i]);
  return status;
}

static pn_status run_all(session *s, const void *const *contents) {
  pn_device *device = s->executor->device;

  PN_TRY(run_once(s, contents, NULL)); // Loads kernels and records graphs.

  pn_laps whole = {0};
  pn_stopwatch watch = {device, s->timer, .whole = &whole};
  while (whole.count < PN_MOST_LAPS && whole.count * whole.seconds[0] < ENOUGH_SECONDS)
    PN_TRY(run_once(s, contents, &watch));
  s->result->seconds = pn_median(whole.seconds, whole.count);
  watch.commands = &s->result->commands;
  for (int lap = 0; lap < whole.count; lap++) PN_TRY(run_once(s, contents, &watch));
  return NULL;
}

static void note_unloaded(void *unloaded) { sem_post(unloaded); }

// A worker may still hold the last run when that is done, and the executable is only borrowed.
static pn_status load_and_run(session *s, const void *const *contents) {
  sem_t unloaded;
  sem_init(&unloaded, 0, 0);
  pn_status status = pn_load(s->executor, s->executable, note_unloaded, &unloaded, &s->loaded);
  if (!status) status = run_all(s, contents);
  pn_loaded_release(s->loaded);
  while (sem_wait(&unloaded)) continue; // A signal came first.
  sem_destroy(&unloaded);
  return status;
}

pn_status pn_measure(pn_arena *arena, pn_meter *meter, const pn_executable *executable,
                     const void *const *arguments, pn_measurement *out) {
  *out = (pn_measurement){0};
  session s = {meter->executor, executable, out, .timer = meter->timer};
  PN_TRY(pn_arena_try(arena, make_room, &s));
  pthread_mutex_lock(&meter->turn);
  pn_status status = pn_executor_lock(meter->executor);
  if (!status) pn_executor_free_scratch(meter->executor); // An earlier program's may be larger.
  pn_executor_unlock(meter->executor);
  if (!status) status = load_and_run(&s, arguments);
  for (int i = 0; i < executable->arguments.count; i++) pn_buffer_release(s.arguments[i]);

  pthread_mutex_unlock(&meter->turn);
  return status;
}

double pn_measured_seconds(const pn_measurement *measurement, const pn_command *command) {
  pn_laps *laps = pn_map_get(&measurement->commands, &command, sizeof(const pn_command *));
  return laps->count ? pn_median(laps->seconds, laps->count) : NAN;
}
