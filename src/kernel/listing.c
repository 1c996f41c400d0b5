#include "kernel/listing.h"

#include <string.h>

#include "base/numbers.h"

enum { MOST_BLOCK_THREADS = 1024, MATRIX_WAVE = 32 };

pn_listing pn_listing_begin(pn_arena *arena, pn_code blame, int wave_size) {
  pn_listing listing = {.arena = arena, .blame = blame, .wave_size = wave_size};
  PN_PUSH(arena, &listing.code, {.op = PN_I_NONE});
  PN_PUSH(arena, &listing.nesting, {0});
  return listing;
}

bool pn_listing_in_scope(const pn_listing *listing, pn_reg x) {
  if (!x || x >= (pn_reg)listing->code.count) return false;
  const pn_nesting *nesting = listing->nesting.at;
  return !nesting[x].closer && !nesting[nesting[x].scope].closer;
}

// `letter` is one of pn_opcode's.
static bool fits(const pn_instruction *code, const pn_instruction *user, char letter, pn_reg x) {
  const pn_instruction *operand = &code[x];
  bool value = pn_instruction_has(operand, PN_I_VALUE);
  switch (letter | ('a' - 'A')) {
  case 't': return value && operand->type == user->type;
  case 's': return value && operand->type == code[user->in[0]].type;
  case 'p': return value && operand->type == PN_PRED;
  case 'u': return value && operand->type == PN_U32;
  case 'f': return value && operand->type == PN_F32;
  case 'i': return value && pn_is_integer(operand->type);
  case 'n': return value && operand->type != PN_PRED;
  case 'm': return pn_instruction_has(operand, PN_I_ARRAY);
  case 'a': return operand->op == PN_I_ADDRESS;
  case 'g': return operand->op == PN_I_GROUP;
  case 'l': return operand->op == PN_I_LIST;
  case 'v': return operand->op == PN_I_VARIABLE && operand->type == user->type;
  default: return false;
  }
}

static void check_operands(const pn_listing *listing, const pn_instruction *next) {
  const char *name = pn_opcodes[next->op].name, *letter = pn_opcodes[next->op].operands;
  for (int i = 0; i < PN_MOST_OPERANDS; i++, letter += *letter != '\0') {
    pn_reg x = next->in[i];
    if (!x && *letter < 'a') continue;
    if (!pn_listing_in_scope(listing, x)) {
      pn_raise(listing->arena, listing->blame, "invalid kernel: operand %d of %s is %s", i, name,
               x ? "out of scope" : "missing");
    }
    if (!fits(listing->code.at, next, *letter, x)) {
      const pn_instruction *operand = &listing->code.at[x];
      pn_raise(listing->arena, listing->blame, "invalid kernel: operand %d of %s %s is %s %s", i,
               pn_dtypes[next->type].name, name, pn_dtypes[operand->type].name,
               pn_opcodes[operand->op].name);
    }
  }
}

static bool is_group(const pn_instruction *group, pn_dtype type, int count) {
  return group->type == type && group->count == count;
}

static bool moves_valid_items(const pn_instruction *access) {
  pn_dtype item = access->variant;
  if (item == PN_S8 || item == PN_U8 || item == PN_S16 || item == PN_U16) {
    return access->count == 1 && access->type == pn_item_register(item);
  }
  return item == access->type && pn_is_power_of_two(access->count) &&
         access->count * pn_dtype_bytes(item) <= 16;
}

static bool takes_atomics(const pn_instruction *array) {
  return array->op != PN_I_PRIVATE && !pn_is_read_only(array);
}

static bool is_valid_team_mma(const pn_listing *listing, const pn_instruction *mma) {
  const pn_instruction *code = listing->code.at, *a = &code[mma->in[2]];
  bool is_half = pn_is_half(mma->variant);
  if ((!is_half && mma->variant != PN_F32) || listing->wave_size != MATRIX_WAVE) return false;
  int square = PN_SQUARE_LINE_BYTES / pn_dtype_bytes(mma->variant);
  if (mma->value <= 0 || mma->value % square || mma->value / square > 4) return false;
  if (!mma->in[1]) {
    return is_half && mma->in[2] && mma->in[3] && a->type == PN_U32 &&
           mma->value == 2 * (int64_t)mma->count &&
           is_group(&code[mma->in[3]], PN_F32, mma->count / 4);
  }
  return pn_array_of(code, mma->in[1])->op == PN_I_SHARED && !mma->in[2] && !mma->in[3] &&
         mma->count && mma->count % 8 == 0 && 2 * mma->count <= PN_MOST_TEAM_COLUMNS;
}

static bool is_valid_access(const pn_listing *listing, const pn_instruction *access) {
  const pn_instruction *code = listing->code.at, *array = pn_array_of(code, access->in[0]);
  switch (access->op) {
  case PN_I_LOAD: return moves_valid_items(access);
  case PN_I_ACCUMULATE:
    return takes_atomics(array) && pn_is_power_of_two(access->count) && access->count <= 4 &&
           (access->type == PN_F32 ? access->variant == PN_F32 : pn_is_half(access->variant)) &&
           is_group(&code[access->in[1]], access->type, access->count);
  case PN_I_STORE:
    return moves_valid_items(access) && !pn_is_read_only(array) &&
           is_group(&code[access->in[1]], access->type, access->count);
  case PN_I_ATOMIC:
    return takes_atomics(array) &&
           access->variant <= (pn_is_float(access->type) ? PN_ATOMIC_ADD : PN_ATOMIC_EXCHANGE);
  case PN_I_COMPARE_AND_SWAP: return takes_atomics(array);
  case PN_I_TEAM_MMA: return array->op == PN_I_SHARED && is_valid_team_mma(listing, access);
  case PN_I_LOAD_MATRICES:
    return listing->wave_size == MATRIX_WAVE && array->op == PN_I_SHARED && access->count == 4;
  default: return array->op == PN_I_BUFFER && pn_array_of(code, access->in[1])->op == PN_I_SHARED;
  }
}

static bool is_valid_mma(const pn_listing *listing, const pn_instruction *mma) {
  const pn_instruction *code = listing->code.at;
  return pn_fits_f32(mma->variant) && listing->wave_size == MATRIX_WAVE && mma->count == 4 &&
         is_group(&code[mma->in[0]], PN_U32, 4) && is_group(&code[mma->in[1]], PN_U32, 2) &&
         is_group(&code[mma->in[2]], PN_F32, 4);
}

static bool is_valid_square_mma(const pn_listing *listing, const pn_instruction *mma) {
  if (mma->value < PN_UNITS_CDNA || mma->value > PN_UNITS_RDNA3) return false;
  const pn_instruction *code = listing->code.at;
  const pn_square_layout *layout = pn_square_layout_of((pn_matrix_units)mma->value);
  int words = pn_fragment_words(layout);
  return pn_fits_f32(mma->variant) && mma->count == pn_square_sums(layout) &&
         listing->wave_size == layout->row.size * layout->column.size &&
         is_group(&code[mma->in[0]], PN_U32, words) && is_group(&code[mma->in[1]], PN_U32, words) &&
         is_group(&code[mma->in[2]], PN_F32, 4) &&
         (mma->count == 4 || is_group(&code[mma->in[3]], PN_F32, 4));
}

static bool is_valid_group(const pn_instruction *group) {
  for (int i = 0; i < PN_MOST_OPERANDS; i++) {
    if ((group->in[i] != 0) != (i < group->count)) return false;
  }
  return group->count <= PN_MOST_OPERANDS;
}

// The rules that the table of opcodes cannot state.
static bool follows_own_rules(const pn_listing *listing, const pn_instruction *next) {
  const pn_instruction *code = listing->code.at;
  int bits = pn_dtypes[next->type].bits;
  if (pn_opcodes[next->op].operands[0] == 'a') return is_valid_access(listing, next);
  switch (next->op) {
  case PN_I_CONSTANT: return bits == 64 || (uint64_t)next->value >> bits == 0;
  case PN_I_SHARED:
  case PN_I_PRIVATE:
  case PN_I_TABLE: return next->value >= 0 && next->value <= PN_MOST_TABLE_BYTES;
  case PN_I_BITCAST: return pn_dtypes[code[next->in[0]].type].bits == bits;
  case PN_I_PACK_HALVES: return pn_is_half(next->variant);
  case PN_I_GROUP: return is_valid_group(next);
  case PN_I_LIST:
    return is_group(&code[next->in[0]], next->type, 4) &&
           next->count == code[next->in[1]].count + 1 &&
           (!next->in[1] || code[next->in[1]].type == next->type);
  case PN_I_PART: return next->type == code[listing->code.count - 1].type;
  case PN_I_SHUFFLE: return next->variant <= PN_SHUFFLE_FROM;
  case PN_I_BALLOT: return bits >= listing->wave_size;
  case PN_I_MMA: return is_valid_mma(listing, next);
  case PN_I_SQUARE_MMA: return is_valid_square_mma(listing, next);
  case PN_I_WAIT_COPIES: return next->value >= 0;
  case PN_I_ELSE: return code[listing->scope].op == PN_I_IF;
  case PN_I_BREAK_IF: return listing->nesting.at[listing->scope].loop != 0;
  case PN_I_END: return listing->scope != 0;
  default: return true;
  }
}

void pn_listing_check(const pn_listing *listing, const pn_instruction *next) {
  if (next->op >= PN_OPCODE_COUNT || next->type >= PN_DTYPE_COUNT) {
    pn_raise(listing->arena, listing->blame, "invalid kernel: unknown instruction");
  }
  const pn_opcode *opcode = &pn_opcodes[next->op];
  if (!pn_has_bit(opcode->types, next->type)) {
    pn_raise(listing->arena, listing->blame, "invalid kernel: no %s of type %s", opcode->name,
             pn_dtypes[next->type].name);
  }
  check_operands(listing, next);
  if ((next->op == PN_I_PART) != (listing->parts_due > 0) || !follows_own_rules(listing, next)) {
    pn_raise(listing->arena, listing->blame, "invalid kernel: misused %s", opcode->name);
  }
}

static pn_reg owner_of(const pn_listing *listing, const pn_instruction *next) {
  const pn_nesting *nesting = listing->nesting.at;
  pn_reg previous = (pn_reg)listing->code.count - 1, scope = listing->scope;
  switch (next->op) {
  case PN_I_ELSE:
  case PN_I_END: return nesting[scope].owner ? nesting[scope].owner : scope;
  case PN_I_BREAK_IF: return nesting[scope].loop;
  case PN_I_SET: return next->in[0];
  case PN_I_PART: return nesting[previous].owner ? nesting[previous].owner : previous;
  default: return 0;
  }
}

pn_reg pn_listing_add(pn_listing *listing, const pn_instruction *next) {
  pn_reg added = (pn_reg)listing->code.count;
  pn_nesting nesting = {.owner = owner_of(listing, next)};
  if (next->op == PN_I_ELSE || next->op == PN_I_END) {
    listing->nesting.at[listing->scope].closer = added;
    listing->scope = listing->nesting.at[listing->scope].scope;
  }
  if (!pn_instruction_has(next, PN_I_GLOBAL)) nesting.scope = listing->scope;
  if (pn_instruction_has(next, PN_I_OPENS)) {
    const pn_nesting *outer = &listing->nesting.at[listing->scope];
    nesting.loop = next->op == PN_I_LOOP ? added : outer->loop;
    nesting.depth = outer->depth + 1;
    listing->scope = added;
  }
  if (pn_instruction_has(next, PN_I_PARTS)) listing->parts_due = next->count - 1;
  if (next->op == PN_I_PART) listing->parts_due--;
  PN_PUSH(listing->arena, &listing->code, *next);
  PN_PUSH(listing->arena, &listing->nesting, nesting);
  return added;
}

void pn_listing_end(const pn_listing *listing) {
  if (listing->scope || listing->parts_due) {
    pn_raise(listing->arena, listing->blame, "invalid kernel: something has no end");
  }
}

static bool is_array_total(int32_t bytes, int32_t most) {
  return bytes >= 0 && bytes <= most && bytes % PN_ARRAY_ALIGNMENT == 0;
}

static bool has_valid_header(const pn_kernel *kernel) {
  return kernel->magic == PN_KERNEL_MAGIC && pn_is_power_of_two(kernel->wave_size) &&
         kernel->wave_size <= 64 && kernel->block_threads > 0 &&
         kernel->block_threads <= MOST_BLOCK_THREADS && kernel->parameter_count >= 0 &&
         is_array_total(kernel->shared_bytes, PN_MOST_SCRATCH_BYTES) &&
         is_array_total(kernel->private_bytes, PN_MOST_SCRATCH_BYTES) &&
         is_array_total(kernel->table_bytes, PN_MOST_TABLE_BYTES) && kernel->count > 0 &&
         memcmp(kernel->code, &(pn_instruction){.op = PN_I_NONE}, sizeof(pn_instruction)) == 0;
}

static bool lies_within(const pn_instruction *array, int32_t total) {
  return array->place >= 0 && array->place % PN_ARRAY_ALIGNMENT == 0 &&
         array->place + array->value <= total;
}

static bool agrees_with_header(const pn_kernel *kernel, const pn_instruction *instruction) {
  switch (instruction->op) {
  case PN_I_PARAMETER:
  case PN_I_BUFFER: return instruction->value >= 0 && instruction->value < kernel->parameter_count;
  case PN_I_SHARED: return lies_within(instruction, kernel->shared_bytes);
  case PN_I_PRIVATE: return lies_within(instruction, kernel->private_bytes);
  case PN_I_TABLE: return lies_within(instruction, kernel->table_bytes);
  default: return true;
  }
}

pn_listing pn_listing_of(pn_arena *arena, const pn_kernel *kernel) {
  if (!has_valid_header(kernel)) pn_raise(arena, PN_DATA_LOSS, "invalid kernel: bad header");
  pn_listing listing = pn_listing_begin(arena, PN_DATA_LOSS, kernel->wave_size);
  for (const pn_instruction *next = kernel->code + 1; next < kernel->code + kernel->count; next++) {
    pn_listing_check(&listing, next);
    bool late = pn_instruction_has(next, PN_I_GLOBAL) &&
                !pn_instruction_has(next - 1, PN_I_GLOBAL | PN_I_STATIC);
    if (late || !agrees_with_header(kernel, next)) {
      pn_raise(arena, PN_DATA_LOSS, "invalid kernel: misplaced %s", pn_opcodes[next->op].name);
    }
    pn_listing_add(&listing, next);
  }
  pn_listing_end(&listing);
  return listing;
}
