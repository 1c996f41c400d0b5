// Preparing a kernel for the interpreter: validation, and a home for each register.
#include "base/memory.h"
#include "base/numbers.h"
#include "kernel/interpreter/machine.h"

static const pn_kernel *decode(pn_arena *arena, pn_bytes encoded) {
  const pn_kernel *kernel = pn_arena_copy(arena, encoded.data, encoded.size, 1);
  if (encoded.size < sizeof *kernel || kernel->count < 0 || kernel->table_bytes < 0 ||
      pn_kernel_size(kernel) != encoded.size) {
    pn_raise(arena, PN_DATA_LOSS, "invalid kernel: wrong size");
  }
  return kernel;
}

typedef struct {
  pn_reg last_use;
  unsigned loops;                 // How many are around its definition.
  pn_reg first_dying, next_dying; // A list of the registers whose last use is here.
} lifetime;

typedef struct {
  lifetime *lifetimes;
  PN_LIST(pn_reg) loop_ends; // Of the open loops, outermost first.
} lifetime_scan;

// A register that a loop uses but does not define is needed on every trip.
static void note_use(lifetime_scan *scan, const pn_instruction *code, pn_reg x, pn_reg user) {
  bool bundles = code[x].op == PN_I_GROUP || code[x].op == PN_I_LIST;
  for (int i = 0; bundles && i < PN_MOST_OPERANDS; i++) note_use(scan, code, code[x].in[i], user);
  lifetime *life = &scan->lifetimes[x];
  pn_reg until =
      life->loops < (unsigned)scan->loop_ends.count ? scan->loop_ends.at[life->loops] : user;
  if (until > life->last_use) life->last_use = until;
}

static lifetime *find_lifetimes(const pn_listing *listing) {
  lifetime_scan scan = {.lifetimes = PN_NEW_ARRAY(listing->arena, lifetime, listing->code.count)};
  const pn_instruction *code = listing->code.at;
  for (pn_reg x = 1; x < (pn_reg)listing->code.count; x++) {
    bool repeats = code[x].op == PN_I_FOR || code[x].op == PN_I_LOOP;
    if (repeats) PN_PUSH(listing->arena, &scan.loop_ends, listing->nesting.at[x].closer);
    scan.lifetimes[x].loops = (unsigned)scan.loop_ends.count;
    scan.lifetimes[x].last_use = repeats ? listing->nesting.at[x].closer : x;
    for (int i = 0; i < PN_MOST_OPERANDS; i++) note_use(&scan, code, code[x].in[i], x);
    if (scan.loop_ends.count && scan.loop_ends.at[scan.loop_ends.count - 1] == x)
      scan.loop_ends.count--;
  }
  return scan.lifetimes;
}

static bool lives_in_frame(const pn_instruction *instruction) {
  if (instruction->op == PN_I_VARIABLE || instruction->op == PN_I_ADDRESS) return true;
  return pn_instruction_has(instruction, PN_I_VALUE) && instruction->op != PN_I_CONSTANT;
}

static size_t row_bytes(const pn_kernel *kernel) {
  return (size_t)kernel->wave_size * sizeof(uint64_t);
}

static void house_registers(pn_interpreter *interpreter, const pn_listing *listing) {
  lifetime *lifetimes = find_lifetimes(listing);
  PN_LIST(size_t) vacant = {0};
  pn_reg cleared = 0;
  for (pn_reg x = 1; x < (pn_reg)listing->code.count; x++) {
    if (!lives_in_frame(&listing->code.at[x])) continue;
    // All of an instruction's results are written at once, while its operands are read.
    for (; cleared < x && listing->code.at[x].op != PN_I_PART; cleared++) {
      for (pn_reg dead = lifetimes[cleared].first_dying; dead; dead = lifetimes[dead].next_dying) {
        PN_PUSH(listing->arena, &vacant, interpreter->homes[dead]);
      }
    }
    if (!vacant.count) {
      PN_PUSH(listing->arena, &vacant, interpreter->frame_bytes);
      interpreter->frame_bytes += row_bytes(interpreter->kernel);
    }
    interpreter->homes[x] = vacant.at[--vacant.count];
    lifetimes[x].next_dying = lifetimes[lifetimes[x].last_use].first_dying;
    lifetimes[lifetimes[x].last_use].first_dying = x;
  }
}

// The first row stands in for missing operands.
static void house_constants(pn_interpreter *interpreter) {
  const pn_kernel *kernel = interpreter->kernel;
  size_t rows = 1, row = row_bytes(kernel);
  for (int x = 0; x < kernel->count; x++) rows += kernel->code[x].op == PN_I_CONSTANT;
  interpreter->constants = pn_arena_alloc(&interpreter->arena, rows, row);
  interpreter->homes[0] = 1;
  for (size_t x = 0, offset = row; x < (size_t)kernel->count; x++) {
    const pn_instruction *constant = &kernel->code[x];
    if (constant->op != PN_I_CONSTANT) continue;
    for (int lane = 0; lane < kernel->wave_size; lane++) {
      pn_put_lane(interpreter->constants + offset, constant->type, lane, (uint64_t)constant->value);
    }
    interpreter->homes[x] = offset + 1;
    offset += row;
  }
}

typedef struct {
  pn_interpreter *interpreter;
  pn_bytes encoded;
} load_request;

static void load(pn_arena *arena, void *context) {
  const load_request *request = context;
  pn_interpreter *interpreter = request->interpreter;
  const pn_kernel *kernel = interpreter->kernel = decode(arena, request->encoded);
  pn_listing listing = pn_listing_of(arena, kernel);
  interpreter->nesting = listing.nesting.at;
  interpreter->homes = PN_NEW_ARRAY(arena, size_t, kernel->count);
  house_constants(interpreter);
  house_registers(interpreter, &listing);
  for (pn_reg x = 0; x < (pn_reg)kernel->count; x++) {
    if (interpreter->start == x && pn_instruction_has(&kernel->code[x], PN_I_STATIC))
      interpreter->start++;
    interpreter->depth = (int)pn_max(interpreter->depth, interpreter->nesting[x].depth);
    interpreter->has_barriers |= kernel->code[x].op == PN_I_BARRIER;
    interpreter->has_copies |=
        kernel->code[x].op >= PN_I_COPY_ASYNC && kernel->code[x].op <= PN_I_WAIT_COPIES;
  }
}

pn_status pn_interpreter_create(pn_bytes encoded, pn_interpreter **out) {
  pn_interpreter *interpreter = pn_calloc(1, sizeof *interpreter);
  if (!interpreter) return pn_out_of_memory();
  pn_status status = pn_arena_try(&interpreter->arena, load, &(load_request){interpreter, encoded});
  if (status) pn_interpreter_destroy(interpreter);
  *out = status ? NULL : interpreter;
  return status;
}

void pn_interpreter_destroy(pn_interpreter *interpreter) {
  if (interpreter) pn_arena_release(&interpreter->arena);
  pn_free(interpreter);
}

int pn_interpreter_parameter_count(const pn_interpreter *interpreter) {
  return interpreter->kernel->parameter_count;
}
