// The builder's core: value numbering, declarations, variables and control flow.
#include "kernel/builder/builder.h"

#include "base/numbers.h"

pn_kernel_builder *pn_kernel_begin(pn_arena *arena, const pn_target *target, int block_threads) {
  if (block_threads < 1 || block_threads > target->block_threads) {
    pn_raise(arena, PN_INTERNAL, "invalid kernel: %s has no blocks of %d threads", target->name,
             block_threads);
  }
  pn_kernel_builder *k = PN_NEW(arena, pn_kernel_builder);
  k->listing = pn_listing_begin(arena, PN_INTERNAL, target->wave_size);
  k->target = target;
  k->block_threads = block_threads;
  return k;
}

pn_arena *pn_k_arena(const pn_kernel_builder *k) { return k->listing.arena; }
const pn_target *pn_k_target(const pn_kernel_builder *k) { return k->target; }
pn_dtype pn_k_type(const pn_kernel_builder *k, pn_reg x) { return pn_k_definition(k, x).type; }

bool pn_k_is_constant(const pn_kernel_builder *k, pn_reg x, uint64_t *bits) {
  pn_instruction definition = pn_k_definition(k, x);
  if (definition.op != PN_I_CONSTANT) return false;
  if (bits) *bits = (uint64_t)definition.value;
  return true;
}

bool pn_k_in_scope(const pn_kernel_builder *k, pn_reg x) {
  return pn_listing_in_scope(&k->listing, x);
}

void pn_k_fill_chip(pn_kernel_builder *k) { k->fills_chip = pn_k_has_hopper(k); }

void pn_k_resident_blocks(pn_kernel_builder *k, int blocks) {
  int64_t most =
      pn_min(k->target->processor_blocks, k->target->processor_threads / k->block_threads);
  k->resident_blocks = (int)pn_clamp(blocks, 0, most);
}

static pn_reg append(pn_kernel_builder *k, const pn_instruction *instruction) {
  pn_reg first = pn_listing_add(&k->listing, instruction);
  while (k->listing.parts_due) {
    pn_listing_add(&k->listing, &(pn_instruction){.op = PN_I_PART, .type = instruction->type});
  }
  if (pn_instruction_has(instruction, PN_I_OPENS) || instruction->op == PN_I_END)
    k->straight_since = first;
  return first;
}

static pn_reg *register_for(pn_kernel_builder *k, pn_map *map, const void *key, size_t size) {
  void **slot = pn_map_slot(pn_k_arena(k), map, key, size);
  if (!*slot) *slot = PN_NEW(pn_k_arena(k), pn_reg);
  return *slot;
}

pn_reg pn_k_emit(pn_kernel_builder *k, pn_instruction instruction) {
  pn_listing_check(&k->listing, &instruction);
  bool reads_constant_memory = instruction.op == PN_I_LOAD &&
                               pn_is_read_only(pn_array_of(k->listing.code.at, instruction.in[0]));
  if (!pn_instruction_has(&instruction, PN_I_PURE) && !reads_constant_memory)
    return append(k, &instruction);
  pn_reg *known = register_for(k, &k->numbered, &instruction, sizeof instruction);
  if (!pn_k_in_scope(k, *known)) *known = append(k, &instruction);
  return *known;
}

pn_reg pn_k_group(pn_kernel_builder *k, const pn_reg *items, int count) {
  pn_instruction group = {
      .op = PN_I_GROUP, .type = pn_k_type(k, items[0]), .count = (uint8_t)count};
  for (int i = 0; i < count && i < PN_MOST_OPERANDS; i++) group.in[i] = items[i];
  return pn_k_emit(k, group);
}

pn_kernel_array pn_k_buffer(pn_kernel_builder *k, unsigned flags) {
  pn_instruction buffer = {
      .op = PN_I_BUFFER, .variant = (uint8_t)flags, .value = k->parameter_count++};
  return (pn_kernel_array){pn_k_emit(k, buffer)};
}

pn_reg pn_k_scalar_parameter(pn_kernel_builder *k, pn_dtype type) {
  return pn_k_emit(
      k, (pn_instruction){.op = PN_I_PARAMETER, .type = type, .value = k->parameter_count++});
}

pn_kernel_array pn_k_shared(pn_kernel_builder *k, int64_t bytes) {
  return (pn_kernel_array){pn_k_emit(k, (pn_instruction){.op = PN_I_SHARED, .value = bytes})};
}

pn_kernel_array pn_k_private(pn_kernel_builder *k, int64_t bytes) {
  return (pn_kernel_array){pn_k_emit(k, (pn_instruction){.op = PN_I_PRIVATE, .value = bytes})};
}

pn_kernel_array pn_k_table(pn_kernel_builder *k, pn_bytes contents) {
  pn_arena *arena = pn_k_arena(k);
  pn_reg *known = register_for(k, &k->tables, contents.data, contents.size);
  if (!*known) {
    *known = pn_k_emit(k, (pn_instruction){.op = PN_I_TABLE,
                                           .place = k->table_contents.count,
                                           .value = (int64_t)contents.size});
    PN_PUSH(arena, &k->table_contents, pn_arena_copy(arena, contents.data, contents.size, 1));
  }
  return (pn_kernel_array){*known};
}

pn_reg pn_k_bits(pn_kernel_builder *k, pn_dtype type, uint64_t bits) {
  if (!pn_is_wide(type)) bits &= type == PN_PRED ? 1 : UINT32_MAX;
  return pn_k_emit(k, (pn_instruction){.op = PN_I_CONSTANT, .type = type, .value = (int64_t)bits});
}

pn_reg pn_k_int(pn_kernel_builder *k, pn_dtype type, int64_t value) {
  if (pn_is_float(type)) return pn_k_float(k, type, (double)value);
  return pn_k_bits(k, type, type == PN_PRED ? value != 0 : (uint64_t)value);
}

pn_reg pn_k_float(pn_kernel_builder *k, pn_dtype type, double value) {
  if (!pn_is_float(type)) {
    pn_raise(pn_k_arena(k), PN_INTERNAL, "invalid kernel: a float of type %s",
             pn_dtypes[type].name);
  }
  return pn_k_bits(k, type, pn_encode_float(type, value));
}

pn_reg pn_k_thread(pn_kernel_builder *k) {
  if (k->block_threads == 1) return pn_k_int(k, PN_S32, 0);
  return pn_k_emit(k, (pn_instruction){.op = PN_I_THREAD, .type = PN_S32});
}

pn_reg pn_k_block(pn_kernel_builder *k) {
  return pn_k_emit(k, (pn_instruction){.op = PN_I_BLOCK, .type = PN_S32});
}

pn_variable pn_k_variable(pn_kernel_builder *k, pn_dtype type) {
  return (pn_variable){pn_k_emit(k, (pn_instruction){.op = PN_I_VARIABLE, .type = type})};
}

static pn_reg access_variable(pn_kernel_builder *k, uint8_t op, pn_variable variable, pn_reg x) {
  pn_reg access = pn_k_emit(
      k, (pn_instruction){.op = op, .type = pn_k_type(k, variable.id), .in = {variable.id, x}});
  k->listing.code.at[variable.id].place = (int32_t)access;
  return access;
}

pn_reg pn_k_get(pn_kernel_builder *k, pn_variable variable) {
  pn_reg latest = (pn_reg)pn_k_definition(k, variable.id).place;
  if (latest <= k->straight_since) return access_variable(k, PN_I_GET, variable, 0);
  pn_instruction access = pn_k_definition(k, latest);
  return access.op == PN_I_SET ? access.in[1] : latest;
}

void pn_k_set(pn_kernel_builder *k, pn_variable variable, pn_reg x) {
  access_variable(k, PN_I_SET, variable, x);
}

pn_variable pn_k_variable_from(pn_kernel_builder *k, pn_reg initial) {
  pn_variable variable = pn_k_variable(k, pn_k_type(k, initial));
  pn_k_set(k, variable, initial);
  return variable;
}

void pn_k_if(pn_kernel_builder *k, pn_reg condition) {
  pn_k_emit(k, (pn_instruction){.op = PN_I_IF, .in = {condition}});
}

void pn_k_else(pn_kernel_builder *k) { pn_k_emit(k, (pn_instruction){.op = PN_I_ELSE}); }
void pn_k_loop(pn_kernel_builder *k) { pn_k_emit(k, (pn_instruction){.op = PN_I_LOOP}); }
void pn_k_end(pn_kernel_builder *k) { pn_k_emit(k, (pn_instruction){.op = PN_I_END}); }

void pn_k_break_if(pn_kernel_builder *k, pn_reg condition) {
  pn_k_emit(k, (pn_instruction){.op = PN_I_BREAK_IF, .in = {condition}});
}

pn_reg pn_k_for(pn_kernel_builder *k, pn_reg start, pn_reg end, pn_reg step, unsigned flags) {
  return pn_k_emit(k, (pn_instruction){.op = PN_I_FOR,
                                       .type = pn_k_type(k, start),
                                       .variant = (uint8_t)flags,
                                       .in = {start, end, step}});
}

pn_reg pn_k_count_to(pn_kernel_builder *k, pn_reg end) {
  pn_dtype type = pn_k_type(k, end);
  return pn_k_for(k, pn_k_int(k, type, 0), end, pn_k_int(k, type, 1), 0);
}

void pn_k_merge_lanes(pn_kernel_builder *k) {
  pn_reg one = pn_k_int(k, PN_S32, 1);
  pn_k_for(k, one, one, one, PN_MERGES_LANES);
}

pn_reg pn_k_get_other(pn_kernel_builder *k, pn_variable variable) {
  return pn_k_emit(
      k, (pn_instruction){PN_I_GET, pn_k_type(k, variable.id), .variant = 1, .in = {variable.id}});
}
