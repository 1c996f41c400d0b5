#include "kernel/print/cpu/lanes.h"

#include <stdlib.h>

#include "base/numbers.h"

enum {
  LONGEST_STRIDE = 1 << 24, // The lanes of one step then lie within the range of an S32.
  HEAVY_BODY = 250, // So many instructions hardly notice a mask, and are slow to compile twice.
};

typedef struct {
  pn_lane_analysis lanes;
  const pn_instruction *code;
  pn_lane_facts *facts;
  pn_reg count;
  bool changed, impossible;
} analysis;

static bool merges(const pn_instruction *loop) { return loop->variant & PN_MERGES_LANES; }

static bool is_access(const pn_instruction *x) { return x->op == PN_I_LOAD || x->op == PN_I_STORE; }

uint64_t pn_digit_divisor(const pn_instruction *code, pn_reg x) {
  const pn_instruction *constant = &code[code[x].in[1]];
  if (!pn_is_unsigned(code[x].type) || constant->op != PN_I_CONSTANT) return 0;
  uint64_t bits = (uint64_t)constant->value;
  switch (code[x].op) {
  case PN_K_DIV:
  case PN_K_REM: return bits;
  case PN_K_SHR: return bits < (uint64_t)pn_dtypes[code[x].type].bits ? pn_bit((int64_t)bits) : 0;
  case PN_K_AND: return bits & (bits + 1) ? 0 : bits + 1;
  default: return 0;
  }
}

pn_reg pn_cut_operand(const pn_lane_analysis *lanes, pn_reg cut) {
  const pn_reg *in = lanes->kernel->code[cut].in;
  return in[lanes->facts[in[0]].spread != PN_LINEAR];
}

// Gives a variable or private array to the loop that writes it.
static void claim(analysis *a, pn_reg storage, pn_reg loop) {
  if (!loop || merges(&a->code[loop])) return;
  a->impossible |= a->facts[storage].loop && a->facts[storage].loop != loop;
  a->facts[storage].loop = loop;
}

static bool opens_lanes(const analysis *a, pn_reg x) {
  const pn_instruction *loop = &a->code[x], *step = &a->code[loop->in[2]];
  if (loop->op != PN_I_FOR) return false;
  if (!merges(loop))
    return loop->variant & PN_INDEPENDENT_TRIPS && step->op == PN_I_CONSTANT && step->value == 1;
  for (pn_reg at = x; at < a->lanes.nesting[x].closer; at++) {
    if (a->code[at].op == PN_I_GET && a->code[at].variant) return a->facts[a->code[at].in[0]].loop;
  }
  return false;
}

static bool find_loops(analysis *a) {
  bool any = false;
  for (pn_reg x = 1; x < a->count; x++) {
    const pn_instruction *instruction = &a->code[x];
    pn_reg loop = a->facts[a->lanes.nesting[x].scope].loop;
    if (!loop && opens_lanes(a, x)) loop = x;
    a->facts[x].loop = loop;
    any |= loop != 0;
    if (instruction->op == PN_I_SET) claim(a, instruction->in[0], loop);
    if (instruction->op == PN_I_STORE &&
        pn_array_of(a->code, instruction->in[0])->op == PN_I_PRIVATE)
      claim(a, a->code[instruction->in[0]].in[0], loop);
  }
  return any;
}

// What has a copy in each lane may be seen from outside only through a merge.
static void check_storage(analysis *a, pn_arena *arena) {
  bool *merged = PN_NEW_ARRAY(arena, bool, a->count);
  int *item_bytes = PN_NEW_ARRAY(arena, int, a->count);
  for (pn_reg x = 1; x < a->count; x++) {
    const pn_instruction *use = &a->code[x];
    if (use->op != PN_I_GET && use->op != PN_I_SET && !is_access(use)) continue;
    pn_reg storage = is_access(use) ? a->code[use->in[0]].in[0] : use->in[0];
    pn_lane_facts *facts = &a->facts[storage];
    if (!facts->loop) continue;
    facts->carried |= a->facts[x].loop != facts->loop;
    merged[storage] |= use->op == PN_I_GET && use->variant;
    if (facts->carried || is_access(use)) facts->spread = PN_VARYING;
    if (!is_access(use)) continue;
    int bytes = pn_dtype_bytes(use->variant);
    a->impossible |= item_bytes[storage] && item_bytes[storage] != bytes;
    item_bytes[storage] = bytes;
  }
  for (pn_reg x = 1; x < a->count; x++) a->impossible |= a->facts[x].carried && !merged[x];
}

static void find_indices(analysis *a) {
  for (pn_reg x = a->count - 1; x; x--) {
    const pn_instruction *instruction = &a->code[x];
    bool passes = a->facts[x].indexes && pn_instruction_has(instruction, PN_I_ARITHMETIC);
    for (int i = 0; i < PN_MOST_OPERANDS && (passes || instruction->op == PN_I_ADDRESS); i++)
      a->facts[instruction->in[i]].indexes = true;
  }
}

static void make_linear(pn_lane_facts *x, int64_t stride, pn_reg gate) {
  if (llabs(stride) > LONGEST_STRIDE) return;
  x->spread = stride ? PN_LINEAR : PN_UNIFORM;
  x->stride = (int32_t)stride;
  x->gate = stride ? gate : 0;
}

// For integer arithmetic with a linear operand and no varying one. It stays varying by default.
static void follow_strides(analysis *a, pn_reg x) {
  const pn_instruction *instruction = &a->code[x], *constant = &a->code[instruction->in[1]];
  pn_lane_facts *own = &a->facts[x];
  const pn_lane_facts *left = &a->facts[instruction->in[0]], *right = &a->facts[instruction->in[1]];
  const pn_lane_facts *linear = left->spread ? left : right;
  bool both = left->spread && right->spread, may_cut = own->indexes && own->foreseen && !both;
  int64_t factor =
      pn_decode_integer(pn_is_wide(instruction->type) ? PN_S64 : PN_S32, (uint64_t)constant->value);
  bool by_constant =
      constant->op == PN_I_CONSTANT && factor >= -LONGEST_STRIDE && factor <= LONGEST_STRIDE;
  switch (instruction->op) {
  case PN_K_ADD:
  case PN_K_SUB:
    if (both && left->gate != right->gate) return;
    make_linear(own, left->stride + (instruction->op == PN_K_ADD ? 1 : -1) * right->stride,
                linear->gate);
    return;
  case PN_K_MUL:
    if (by_constant) make_linear(own, left->stride * factor, left->gate);
    return;
  case PN_K_SHL:
    if (by_constant && factor >= 0 && factor < 32)
      make_linear(own, left->stride * (int64_t)pn_bit(factor), left->gate);
    return;
  case PN_I_BITCAST: make_linear(own, left->stride, left->gate); return;
  case PN_I_CONVERT: // Widening ends a run where the narrow number would wrap round.
    own->cuts = may_cut && pn_is_wide(instruction->type);
    if (own->cuts || !pn_is_wide(instruction->type)) make_linear(own, left->stride, left->gate);
    return;
  case PN_K_MIN:
  case PN_K_MAX:
    own->cuts = may_cut;
    if (may_cut) make_linear(own, linear->stride, x);
    return;
  default: break;
  }
  own->cuts = may_cut && pn_digit_divisor(a->code, x) >=
                             (uint64_t)a->lanes.width * (uint64_t)abs(linear->stride);
  bool keeps_stride = instruction->op == PN_K_REM || instruction->op == PN_K_AND;
  if (own->cuts) make_linear(own, keeps_stride ? left->stride : 0, left->gate);
}

static void raise_flag(analysis *a, bool *flag) {
  a->changed |= !*flag;
  *flag = true;
}

static void classify_effect(analysis *a, pn_reg x, pn_lane_variation widest) {
  const pn_instruction *instruction = &a->code[x];
  const pn_nesting *nesting = &a->lanes.nesting[x];
  pn_lane_facts *own = &a->facts[x], *owner = &a->facts[nesting->owner];
  switch (instruction->op) {
  case PN_I_SET:
    if (!widest && !own->divergence) break;
    a->changed |= owner->spread != PN_VARYING;
    a->impossible |= !owner->loop;
    own->spread = owner->spread = PN_VARYING;
    break;
  case PN_I_STORE: own->spread = widest ? PN_VARYING : PN_UNIFORM; break;
  case PN_I_IF: own->diverges = widest; break;
  case PN_I_ELSE: own->diverges = owner->diverges; break;
  case PN_I_BREAK_IF:
    a->impossible |= nesting->owner != nesting->scope;
    if (widest) raise_flag(a, &owner->diverges);
    break;
  case PN_I_FOR: a->impossible |= widest != PN_UNIFORM; break;
  case PN_I_LOOP:
  case PN_I_END: break;
  default: a->impossible = true;
  }
}

static void classify(analysis *a, pn_reg x) {
  const pn_instruction *instruction = &a->code[x];
  pn_reg scope = a->lanes.nesting[x].scope;
  pn_lane_facts *own = &a->facts[x];
  const pn_lane_facts *first = &a->facts[instruction->in[0]];
  own->divergence = a->facts[scope].diverges ? scope : a->facts[scope].divergence;
  own->spread = PN_UNIFORM;
  own->stride = 0;
  own->gate = 0;
  own->cuts = false;
  if (own->loop == x) {
    own->foreseen = true;
    make_linear(own, !merges(instruction), 0);
    return;
  }
  // Outside the body's own scope, only what can neither fault nor change may be computed early.
  bool divides = instruction->op == PN_K_DIV || instruction->op == PN_K_REM;
  own->foreseen =
      instruction->op == PN_I_LOAD
          ? scope == own->loop && pn_is_read_only(pn_array_of(a->code, instruction->in[0]))
          : pn_instruction_has(instruction, PN_I_PURE) &&
                (!divides || pn_digit_divisor(a->code, x));
  pn_lane_variation widest = PN_UNIFORM;
  for (int i = 0; i < PN_MOST_OPERANDS; i++) {
    const pn_lane_facts *operand = &a->facts[instruction->in[i]];
    if (operand->spread > widest) widest = operand->spread;
    own->foreseen &= operand->foreseen || operand->loop != own->loop;
  }
  if (instruction->op == PN_I_PART) {
    own->spread = own[-1].spread;
  } else if (instruction->op == PN_I_GET) {
    if (first->loop == own->loop || merges(&a->code[own->loop])) own->spread = first->spread;
  } else if (instruction->op == PN_I_ADDRESS) {
    own->spread = widest;
  } else if (pn_instruction_has(instruction, PN_I_PURE) || instruction->op == PN_I_LOAD) {
    own->spread = widest ? PN_VARYING : PN_UNIFORM;
    if (widest == PN_LINEAR && pn_instruction_has(instruction, PN_I_ARITHMETIC) &&
        pn_is_integer(instruction->type))
      follow_strides(a, x);
  } else {
    classify_effect(a, x, widest);
  }
  own->foreseen &= own->spread != PN_VARYING;
}

static void widen_operands(analysis *a, pn_reg x) {
  for (int i = 0; i < PN_MOST_OPERANDS; i++) {
    pn_reg operand = a->code[x].in[i];
    if (pn_instruction_has(&a->code[operand], PN_I_VALUE)) {
      a->facts[operand].widened = a->facts[operand].spread != PN_VARYING;
    } else if (a->code[operand].op == PN_I_GROUP) {
      widen_operands(a, operand);
    }
  }
}

static void find_needs(analysis *a) {
  for (pn_reg x = a->count - 1; x; x--) {
    const pn_instruction *instruction = &a->code[x];
    pn_lane_facts *own = &a->facts[x];
    if (!own->loop) continue;
    bool leaves_some =
        instruction->op == PN_I_BREAK_IF && own->divergence == a->lanes.nesting[x].scope;
    bool in_vectors = own->spread == PN_VARYING &&
                      (instruction->op != PN_I_ADDRESS || a->facts[instruction->in[1]].spread);
    if (in_vectors || own->diverges || leaves_some) widen_operands(a, x);
    own->in_header |= own->cuts;
    a->facts[own->loop].has_runs |= own->cuts;
    for (int i = 0; own->in_header && own->loop != x && i < PN_MOST_OPERANDS; i++)
      a->facts[instruction->in[i]].in_header |= a->facts[instruction->in[i]].loop == own->loop;
  }
}

// 64-bit items fill a register with half as many lanes. A few such integers may take two instead.
static bool needs_wide_lanes(const analysis *a) {
  int64_t balance = 0;
  for (pn_reg x = 1; x < a->count; x++) {
    const pn_instruction *instruction = &a->code[x];
    if (a->facts[x].spread != PN_VARYING || instruction->op == PN_I_ADDRESS) continue;
    bool wide = pn_is_wide(instruction->type);
    if (wide && is_access(instruction)) return true;
    if (instruction->type == PN_F64 || a->code[instruction->in[0]].type == PN_F64) return true;
    balance += wide ? 3 : -1;
  }
  return balance > 0;
}

// How many of the lowest bits are known to be clear.
static int low_zeros(const pn_instruction *code, pn_reg x, int depth) {
  const pn_instruction *term = &code[x];
  if (term->op == PN_I_CONSTANT) return __builtin_ctzll((uint64_t)term->value | pn_bit(16));
  if (!depth || !pn_instruction_has(term, PN_I_ARITHMETIC)) return 0;
  int left = low_zeros(code, term->in[0], depth - 1),
      right = low_zeros(code, term->in[1], depth - 1);
  switch (term->op) {
  case PN_K_MUL: return left + right;
  case PN_K_SHL:
    return left + (code[term->in[1]].op == PN_I_CONSTANT ? (int)code[term->in[1]].value & 31 : 0);
  case PN_K_ADD:
  case PN_K_MIN: return (int)pn_min(left, right);
  default: return 0;
  }
}

static void shape_steps(analysis *a, pn_reg loop) {
  const pn_instruction *code = a->code, *start = &code[code[loop].in[0]],
                       *end = &code[code[loop].in[1]];
  pn_lane_facts *own = &a->facts[loop];
  int weight = 0;
  for (pn_reg x = loop + 1; x < a->lanes.nesting[loop].closer; x++) {
    if (merges(&code[loop]) && code[x].op == PN_I_GET && code[x].variant) {
      own->copies = a->facts[a->facts[code[x].in[0]].loop].copies;
      return;
    }
    weight += a->facts[x].spread == PN_VARYING &&
              (pn_instruction_has(&code[x], PN_I_ARITHMETIC) || is_access(&code[x]));
  }
  own->copies = code[loop].variant & PN_FOUR_VECTORS  ? 4
                : code[loop].variant & PN_TWO_VECTORS ? 2
                                                      : 1;
  int zeros =
      (int)pn_min(low_zeros(code, code[loop].in[0], 4), low_zeros(code, code[loop].in[1], 4));
  bool is_short = end->op == PN_I_CONSTANT && start->op == PN_I_CONSTANT &&
                  end->value - start->value < a->lanes.width;
  own->has_masked_steps =
      own->has_runs || zeros < pn_floor_log2((int64_t)own->copies * a->lanes.width);
  own->has_whole_steps =
      !own->has_masked_steps || own->copies > 1 || (weight <= HEAVY_BODY && !is_short);
}

pn_lane_analysis pn_find_lanes(pn_arena *arena, const pn_kernel *kernel, const pn_nesting *nesting,
                               int vector_bytes) {
  pn_lane_facts *facts = PN_NEW_ARRAY(arena, pn_lane_facts, kernel->count);
  analysis a = {{kernel, nesting, vector_bytes / 4, facts},
                kernel->code,
                facts,
                (pn_reg)kernel->count,
                .changed = true};
  a.impossible = !find_loops(&a) || a.impossible;
  check_storage(&a, arena);
  find_indices(&a);
  while (a.changed && !a.impossible) {
    a.changed = false;
    for (pn_reg x = 1; x < a.count; x++) {
      if (facts[x].loop && !pn_instruction_has(&a.code[x], PN_I_GLOBAL)) classify(&a, x);
    }
  }
  if (a.impossible)
    return (pn_lane_analysis){kernel, nesting, 0,
                              PN_NEW_ARRAY(arena, pn_lane_facts, kernel->count)};
  find_needs(&a);
  if (needs_wide_lanes(&a)) a.lanes.width /= 2;
  for (pn_reg x = 1; x < a.count; x++) {
    if (facts[x].loop == x) shape_steps(&a, x);
  }
  return a.lanes;
}
