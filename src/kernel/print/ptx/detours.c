#include "kernel/print/ptx/detours.h"

// The assembler of CUDA 13.0 makes one instruction of max(min(x, y), 0), and then takes a test of
// that against y for one against x.
static bool may_fuse_into_relu(const pn_instruction *code, const pn_instruction *max) {
  const pn_instruction *bound = &code[max->in[1]];
  int source = code[max->in[0]].op; // It sees through moves, and makes a minimum of a select.
  bool is_plain = source == PN_I_LOAD || source == PN_K_ADD || source == PN_K_SUB;
  return max->type == PN_S32 && bound->op == PN_I_CONSTANT && !bound->value && !is_plain;
}

// From Hopper on, it makes one instruction of max(max(x, -y), z) and of max(-(x + y), z), or of
// such minima, and forgets the minus. It cannot know that a block's second coordinate is zero, so
// adding that hides a negation.
enum { FIRST_TO_FUSE_EXTREMES = 90 };
#define HIDDEN_ZERO "mov.u32 %x, %ctaid.y; "

static bool is_number(const pn_instruction *x, int32_t number) {
  return x->op == PN_I_CONSTANT && (int32_t)x->value == number;
}

// The assembler also finds negations of its own, as in (a - b) - a.
static bool may_be_negation(const pn_instruction *x) {
  switch (x->op) {
  case PN_I_CONSTANT:
  case PN_I_LOAD:
  case PN_I_SHUFFLE:
  case PN_K_AND:
  case PN_K_SHR:
  case PN_K_MIN:
  case PN_K_MAX: return false;
  default: return true;
  }
}

static bool subtracts(const pn_instruction *x) {
  return x->op == PN_K_SUB || x->op == PN_K_NOT || x->op == PN_K_XOR;
}

// Beside a constant, only the minus of a sum is lost. That spares the clamps of most indices.
static bool needs_hiding(const pn_instruction *code, const pn_instruction *x,
                         const pn_instruction *other) {
  if (other->op != PN_I_CONSTANT) return may_be_negation(x);
  return subtracts(x) ||
         (x->op == PN_K_ADD && (subtracts(&code[x->in[0]]) || subtracts(&code[x->in[1]])));
}

static const char *extreme_pattern(bool hides_first, bool hides_second) {
  if (!hides_first) return hides_second ? HIDDEN_ZERO "add.$t %x, $1, %x; $o.$t $r, $0, %x;" : NULL;
  if (!hides_second) return HIDDEN_ZERO "add.$t %x, $0, %x; $o.$t $r, %x, $1;";
  return HIDDEN_ZERO "add.$t $r, $0, %x; add.$t %x, $1, %x; $o.$t $r, $r, %x;";
}

const char *pn_ptx_detour(const pn_instruction *code, const pn_instruction *instruction,
                          int capability) {
  if (instruction->op == PN_K_MAX && may_fuse_into_relu(code, instruction))
    return "shr.s32 %x, $0, 31; not.b32 %x, %x; and.b32 $r, $0, %x;";
  bool is_word = instruction->type == PN_S32 || instruction->type == PN_U32;
  if (!is_word || capability < FIRST_TO_FUSE_EXTREMES) return NULL;
  const pn_instruction *a = &code[instruction->in[0]], *b = &code[instruction->in[1]];
  switch (instruction->op) {
  case PN_K_MIN:
  case PN_K_MAX: return extreme_pattern(needs_hiding(code, a, b), needs_hiding(code, b, a));
  // These two are for the extremes that it makes of selects.
  case PN_K_SUB: return is_number(a, 0) ? HIDDEN_ZERO "sub.$t $r, %x, $1;" : NULL;
  case PN_K_MUL: return is_number(b, -1) ? HIDDEN_ZERO "sub.$t $r, %x, $0;" : NULL;
  default: return NULL;
  }
}
