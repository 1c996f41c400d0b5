#include "kernel/print/ptx/head_start.h"

// Early loads hold their registers across the wait. A loop takes the wait inside it only for many.
enum { MOST_EARLY_WORDS = 64, FEWEST_WORDS_IN_LOOP = 8 };

typedef struct {
  pn_arena *arena;
  const pn_kernel *kernel;
  const pn_instruction *code;
  pn_instruction_order order;
  bool *movable; // It needs nothing that comes after the wait in its stretch.
  bool *placed;
} sorter;

static const pn_instruction *buffer_of(const sorter *s, pn_reg x) {
  pn_reg address = s->code[x].in[0];
  if (s->code[address].op != PN_I_ADDRESS) return NULL;
  const pn_instruction *array = pn_array_of(s->code, address);
  return array->op == PN_I_BUFFER ? array : NULL;
}

static bool must_wait(const sorter *s, pn_reg x) {
  const pn_instruction *buffer = buffer_of(s, x);
  return buffer && !(buffer->variant & PN_SETTLED);
}

static int early_words(const sorter *s, pn_reg x) {
  const pn_instruction *load = &s->code[x];
  return load->op == PN_I_LOAD && s->movable[x] ? load->count * (1 + pn_is_wide(load->type)) : 0;
}

// Straight-line code, up to the next instruction of control.
typedef struct {
  pn_reg start, end;
  int early_words;
  bool waits;
} stretch;

static stretch survey(sorter *s, pn_reg start) {
  stretch found = {start, start, 0, false};
  for (; found.end < (pn_reg)s->kernel->count && !pn_alters_flow(&s->code[found.end]);
       found.end++) {
    pn_reg x = found.end;
    const pn_instruction *instruction = &s->code[x];
    bool movable = instruction->op == PN_I_LOAD ? buffer_of(s, x) && !must_wait(s, x)
                   : instruction->op == PN_I_PART
                       ? s->movable[x - 1]
                       : pn_instruction_has(instruction, PN_I_PURE | PN_I_GLOBAL) &&
                             !pn_instruction_has(instruction, PN_I_WHOLE_WAVE);
    for (int i = 0; i < PN_MOST_OPERANDS; i++) {
      movable &= instruction->in[i] < start || s->movable[instruction->in[i]];
    }
    s->movable[x] = movable;
    found.early_words += early_words(s, x);
    found.waits |= must_wait(s, x);
  }
  return found;
}

static void place(sorter *s, pn_reg x) {
  if (!s->placed[x]) PN_PUSH(s->arena, &s->order, x);
  s->placed[x] = true;
}

// Places the first early loads and what they depend on.
static void place_early_loads(sorter *s, stretch code) {
  bool *wanted = PN_NEW_ARRAY(s->arena, bool, code.end - code.start);
  int words = 0;
  for (pn_reg x = code.start; x < code.end && words < MOST_EARLY_WORDS; x++) {
    words += early_words(s, x);
    wanted[x - code.start] = early_words(s, x);
  }
  for (pn_reg x = code.end; x-- > code.start;) {
    if (!wanted[x - code.start]) continue;
    if (s->code[x].op == PN_I_PART) wanted[x - 1 - code.start] = true;
    for (int i = 0; i < PN_MOST_OPERANDS; i++) {
      if (s->code[x].in[i] >= code.start) wanted[s->code[x].in[i] - code.start] = true;
    }
  }
  for (pn_reg x = code.start; x < code.end; x++) {
    if (wanted[x - code.start]) place(s, x);
  }
}

static void place_around_wait(sorter *s, stretch code) {
  for (pn_reg x = code.start; !buffer_of(s, x); x++) place(s, x);
  place_early_loads(s, code);
  PN_PUSH(s->arena, &s->order, PN_WAIT_HERE);
}

static bool waits_before_loop(sorter *s, pn_reg x) {
  if (s->code[x].op != PN_I_LOOP && s->code[x].op != PN_I_FOR) return false;
  stretch first = survey(s, x + 1);
  return !first.waits || first.early_words < FEWEST_WORDS_IN_LOOP;
}

pn_instruction_order pn_order_for_head_start(pn_arena *arena, const pn_kernel *kernel) {
  sorter s = {arena,
              kernel,
              kernel->code,
              {0},
              PN_NEW_ARRAY(arena, bool, kernel->count),
              PN_NEW_ARRAY(arena, bool, kernel->count)};
  const int never = kernel->count;
  int depth = 0, waited_at = never; // The depth of the wait that every thread here has passed.
  for (pn_reg start = 1; start < (pn_reg)kernel->count;) {
    stretch code = survey(&s, start);
    if (code.waits && waited_at == never) {
      place_around_wait(&s, code);
      waited_at = depth;
    }
    for (pn_reg x = start; x < code.end; x++) place(&s, x);
    if (code.end == (pn_reg)kernel->count) break;
    if (waited_at == never && waits_before_loop(&s, code.end)) {
      PN_PUSH(arena, &s.order, PN_WAIT_HERE);
      waited_at = depth;
    }
    const pn_instruction *control = &s.code[code.end];
    place(&s, code.end);
    depth -= control->op == PN_I_END || control->op == PN_I_ELSE;
    if (depth < waited_at) waited_at = never;
    depth += pn_instruction_has(control, PN_I_OPENS);
    start = code.end + 1;
  }
  if (waited_at == never) PN_PUSH(arena, &s.order, PN_WAIT_HERE);
  return s.order;
}
