#include "runtime/programs/redzones.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "runtime/programs/actions.h"

enum { PATTERN = 0xa5 };

typedef struct {
  pn_slot slot;
  bool written;
  pn_pointer home, guarded;
  // Slots that overlap move as one range, which the first of them describes. 0 for the others.
  int64_t range_bytes;
  bool starts_range;
} guarded_slot;

// The block has a table with the address of each slot, and then each range between its zones.
struct pn_redzones {
  pn_executor *executor;
  pn_pool_block *block;
  int count;
  guarded_slot slots[];
};

static void list_slots(pn_redzones *zones, const pn_command *command) {
  guarded_slot *next = zones->slots;
  PN_EACH (word, command->launch.words) {
    if (pn_names_slot(word)) *next++ = (guarded_slot){word->slot, .written = word->written};
  }
  PN_EACH (slot, command->call.operands) *next++ = (guarded_slot){*slot, .written = false};
  PN_EACH (slot, command->call.results) *next++ = (guarded_slot){*slot, .written = true};
  if (command->call.workspace.size) *next++ = (guarded_slot){.slot = command->call.workspace};
  zones->count = (int)(next - zones->slots);
}

static int by_home(const void *left, const void *right) {
  const guarded_slot *a = left, *b = right;
  return (a->home > b->home) - (a->home < b->home);
}

// Gives each slot its offset in the block, as `guarded`, and returns the block's size. A range
// keeps the alignment that it has at home.
static int64_t place_slots(pn_redzones *zones) {
  int64_t zone = zones->executor->redzone_bytes, end = zones->count * (int64_t)sizeof(pn_pointer);
  guarded_slot *first = NULL;
  qsort(zones->slots, (size_t)zones->count, sizeof *first, by_home);
  for (guarded_slot *s = zones->slots; s < zones->slots + zones->count; s++) {
    if (!first || s->home >= first->home + (uint64_t)first->range_bytes) {
      first = s;
      s->starts_range = true;
      s->guarded = pn_round_up(end, PN_BUFFER_ALIGNMENT) + zone + s->home % PN_BUFFER_ALIGNMENT;
    }
    s->guarded = first->guarded + (s->home - first->home);
    first->range_bytes =
        pn_max(first->range_bytes, (int64_t)(s->home - first->home) + s->slot.size);
    first->written |= s->written;
    end = (int64_t)first->guarded + first->range_bytes + zone;
  }
  return end;
}

static pn_status move_in(pn_redzones *zones) {
  pn_device *device = zones->executor->device;
  const pn_backend *backend = device->backend;
  pn_pointer base = zones->block->address, table[zones->count + 1];
  PN_TRY(backend->fill(device, device->stream, base, PATTERN, 1, zones->block->size));
  for (int i = 0; i < zones->count; i++) {
    guarded_slot *s = &zones->slots[i];
    table[i] = s->guarded += base;
    if (s->range_bytes)
      PN_TRY(backend->copy(device, device->stream, s->guarded, s->home, s->range_bytes));
  }
  int64_t table_bytes = zones->count * (int64_t)sizeof *table;
  return table_bytes ? backend->upload(device, device->stream, base, table, table_bytes) : NULL;
}

pn_status pn_redzones_begin(pn_executor *executor, const pn_command *command,
                            pn_slot_locator locate, const void *context, pn_redzones **out) {
  int most =
      command->launch.words.count + command->call.operands.count + command->call.results.count + 1;
  pn_redzones *zones = *out = pn_calloc(1, sizeof *zones + most * sizeof(guarded_slot));
  if (!zones) return pn_out_of_memory();
  zones->executor = executor;
  list_slots(zones, command);
  for (int i = 0; i < zones->count; i++)
    zones->slots[i].home = locate(context, zones->slots[i].slot);
  int64_t size = place_slots(zones);
  PN_TRY(pn_pool_allocate(&executor->pools[PN_MEMORY_DEVICE], size, &zones->block));
  if (zones->block) return move_in(zones);
  return pn_fail(PN_RESOURCE_EXHAUSTED, "out of memory: redzones need %" PRId64 " bytes", size);
}

static int find(const pn_redzones *zones, pn_slot slot) {
  for (int i = 0;; i++) {
    pn_slot other = zones->slots[i].slot;
    if (other.space == slot.space && other.index == slot.index && other.offset == slot.offset &&
        other.size == slot.size) {
      return i;
    }
  }
}

pn_pointer pn_redzones_address(const pn_redzones *zones, pn_slot slot) {
  return zones->slots[find(zones, slot)].guarded;
}

pn_pointer pn_redzones_table_entry(const pn_redzones *zones, pn_slot slot) {
  return zones->block->address + find(zones, slot) * sizeof(pn_pointer);
}

// `distance` is 1 for the byte that touches the range.
static pn_status blame(const char *kernel, const guarded_slot *range, int64_t distance,
                       bool after) {
  char buffer[32];
  pn_space space = range->slot.space;
  if (pn_is_port(range->slot)) {
    snprintf(buffer, sizeof buffer, "%s %d", space == PN_IN_RESULT ? "result" : "argument",
             range->slot.index);
  } else {
    snprintf(buffer, sizeof buffer, "a %s", space == PN_IN_CONSTANTS ? "constant" : "temporary");
  }
  return pn_fail(PN_DATA_LOSS,
                 "%s%s wrote into a redzone: byte %" PRId64 " %s of %s, which has %" PRId64
                 " bytes",
                 kernel ? "the kernel " : "the call", kernel ? kernel : "", distance,
                 after ? "past the end" : "before the start", buffer, range->range_bytes);
}

static pn_status check_zone(const pn_redzones *zones, const char *kernel, const guarded_slot *range,
                            bool after, uint8_t *copy) {
  pn_device *device = zones->executor->device;
  int64_t size = zones->executor->redzone_bytes;
  pn_pointer start = after ? range->guarded + range->range_bytes : range->guarded - size;
  PN_TRY(device->backend->download(device, device->stream, copy, start, size));
  for (int64_t distance = 1; distance <= size; distance++) {
    if (copy[after ? distance - 1 : size - distance] != PATTERN)
      return blame(kernel, range, distance, after);
  }
  return NULL;
}

static pn_status check_and_move_out(const pn_redzones *zones, const char *kernel, uint8_t *copy) {
  pn_device *device = zones->executor->device;
  for (const guarded_slot *s = zones->slots; s < zones->slots + zones->count; s++) {
    if (!s->starts_range) continue;
    PN_TRY(check_zone(zones, kernel, s, false, copy));
    PN_TRY(check_zone(zones, kernel, s, true, copy));
    if (s->written && s->range_bytes)
      PN_TRY(device->backend->copy(device, device->stream, s->home, s->guarded, s->range_bytes));
  }
  return NULL;
}

pn_status pn_redzones_end(pn_redzones *zones, const char *kernel, pn_status outcome) {
  if (!zones) return outcome;
  uint8_t *copy = outcome ? NULL : pn_malloc((size_t)zones->executor->redzone_bytes);
  if (!outcome) outcome = copy ? check_and_move_out(zones, kernel, copy) : pn_out_of_memory();
  pn_free(copy);
  pn_pool_free(&zones->executor->pools[PN_MEMORY_DEVICE], zones->block);
  pn_free(zones);
  return outcome;
}
