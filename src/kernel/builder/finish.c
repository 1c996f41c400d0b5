// Finishing a kernel: drops what no effect depends on, renumbers the rest and lays out its arrays.
#include <string.h>

#include "base/numbers.h"
#include "kernel/builder/builder.h"

typedef struct {
  bool live;
  pn_reg first_piece, next_piece; // A list of the instructions that this one owns.
  pn_reg renamed;
} fate;

typedef struct {
  fate *fates;
  pn_reg *pending;
  int pending_count;
} marker;

static void mark(marker *marks, pn_reg x) {
  if (!x || marks->fates[x].live) return;
  marks->fates[x].live = true;
  marks->pending[marks->pending_count++] = x;
}

// An instruction needs its operands, its scope and its owner. It brings its pieces with it: a
// variable that is read its sets, a loop its breaks and its end. An else must earn its own place.
static fate *find_live(const pn_listing *listing) {
  size_t count = (size_t)listing->code.count;
  marker marks = {PN_NEW_ARRAY(listing->arena, fate, count),
                  PN_NEW_ARRAY(listing->arena, pn_reg, count), 0};
  fate *fates = marks.fates;
  for (pn_reg x = 1; x < count; x++) {
    pn_reg owner = listing->nesting.at[x].owner;
    if (pn_instruction_has(&listing->code.at[x], PN_I_EFFECT)) mark(&marks, x);
    if (!owner || listing->code.at[x].op == PN_I_ELSE) continue;
    fates[x].next_piece = fates[owner].first_piece;
    fates[owner].first_piece = x;
  }
  while (marks.pending_count) {
    pn_reg x = marks.pending[--marks.pending_count];
    for (int i = 0; i < PN_MOST_OPERANDS; i++) mark(&marks, listing->code.at[x].in[i]);
    mark(&marks, listing->nesting.at[x].scope);
    mark(&marks, listing->nesting.at[x].owner);
    for (pn_reg piece = fates[x].first_piece; piece; piece = fates[piece].next_piece)
      mark(&marks, piece);
  }
  return fates;
}

static int32_t reserve(pn_arena *arena, int32_t *total, const pn_instruction *array) {
  int32_t place = *total,
          most = array->op == PN_I_TABLE ? PN_MOST_TABLE_BYTES : PN_MOST_SCRATCH_BYTES;
  *total += (int32_t)pn_round_up(array->value, PN_ARRAY_ALIGNMENT);
  if (*total > most) {
    pn_raise(arena, PN_RESOURCE_EXHAUSTED, "a kernel's %s arrays take over %d bytes",
             pn_opcodes[array->op].name, most);
  }
  return place;
}

static void place_array(const pn_kernel_builder *k, pn_kernel *kernel, pn_instruction *array) {
  int32_t *total = array->op == PN_I_SHARED    ? &kernel->shared_bytes
                   : array->op == PN_I_PRIVATE ? &kernel->private_bytes
                                               : &kernel->table_bytes;
  int32_t place = reserve(pn_k_arena(k), total, array);
  if (array->op == PN_I_TABLE) {
    memcpy((char *)pn_kernel_tables(kernel) + place, k->table_contents.at[array->place],
           (size_t)array->value);
  }
  array->place = place;
}

static pn_kernel *allocate(const pn_kernel_builder *k, const fate *fates) {
  pn_kernel header = {.magic = PN_KERNEL_MAGIC,
                      .wave_size = (int16_t)k->target->wave_size,
                      .resident_blocks = (int8_t)k->resident_blocks,
                      .fills_chip = k->fills_chip,
                      .block_threads = k->block_threads,
                      .parameter_count = k->parameter_count,
                      .count = 1};
  for (int x = 1; x < k->listing.code.count; x++) {
    const pn_instruction *instruction = &k->listing.code.at[x];
    header.count += fates[x].live;
    if (fates[x].live && instruction->op == PN_I_TABLE)
      reserve(pn_k_arena(k), &header.table_bytes, instruction);
  }
  pn_kernel *kernel = pn_arena_alloc(pn_k_arena(k), pn_kernel_size(&header), 1);
  *kernel = header;
  kernel->table_bytes = 0;
  kernel->code[0] = k->listing.code.at[0];
  return kernel;
}

const pn_kernel *pn_kernel_finish(pn_kernel_builder *k) {
  pn_listing_end(&k->listing);
  fate *fates = find_live(&k->listing);
  pn_kernel *kernel = allocate(k, fates);
  const unsigned sections[] = {PN_I_GLOBAL | PN_I_STATIC, PN_I_GLOBAL, 0};
  pn_reg next = 1;
  for (int section = 0; section < PN_COUNT_OF(sections); section++) {
    for (int x = 1; x < k->listing.code.count; x++) {
      pn_instruction kept = k->listing.code.at[x];
      if (!fates[x].live || (pn_opcodes[kept.op].traits & sections[0]) != sections[section])
        continue;
      for (int i = 0; i < PN_MOST_OPERANDS; i++) kept.in[i] = fates[kept.in[i]].renamed;
      if (kept.op == PN_I_VARIABLE) kept.place = 0;
      if (pn_instruction_has(&kept, PN_I_ARRAY) && kept.op != PN_I_BUFFER)
        place_array(k, kernel, &kept);
      fates[x].renamed = next;
      kernel->code[next++] = kept;
    }
  }
  return kernel;
}
