// Running one wave: control flow under a mask of active lanes, variables and arithmetic.
#include <inttypes.h>
#include <string.h>

#include "kernel/interpreter/machine.h"

pn_status pn_wave_fault(const pn_wave_state *wave, int lane, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(PN_INTERNAL, format, values);
  va_end(values);
  return pn_status_in(status, "%s %%%u in block %" PRId64 ", thread %d",
                      pn_opcodes[wave->code[wave->at].op].name, wave->at, wave->block->index,
                      wave->first_thread + lane);
}

static size_t bytes_of(const pn_wave_state *wave, pn_reg x) {
  return (size_t)wave->lanes * (pn_is_wide(wave->code[x].type) ? 8 : 4);
}

static void copy_lanes(const pn_wave_state *wave, pn_reg to, pn_reg from) {
  memcpy(pn_lanes(wave, to), pn_lanes(wave, from), bytes_of(wave, to));
}

// Sets lane i of the current instruction to first + i * step.
static void count_from(const pn_wave_state *wave, uint64_t first, uint64_t step) {
  void *out = pn_lanes(wave, wave->at);
  pn_dtype type = wave->code[wave->at].type;
  if (type == PN_PRED) first &= 1;
  for (int lane = 0, lanes = wave->lanes; lane < lanes; lane++)
    pn_put_lane(out, type, lane, first + (uint64_t)lane * step);
}

static void set_variable(const pn_wave_state *wave, pn_reg variable, pn_reg x) {
  if (wave->mask == wave->everyone) {
    copy_lanes(wave, variable, x);
    return;
  }
  void *out = pn_lanes(wave, variable);
  PN_EACH_LANE (lane, wave->mask)
    pn_put_lane(out, wave->code[x].type, lane, pn_lane(wave, x, lane));
}

static pn_status check_divisors(const pn_wave_state *wave, const pn_instruction *division) {
  pn_dtype type = division->type;
  uint64_t minus_one = pn_is_wide(type) ? UINT64_MAX : UINT32_MAX, lowest = minus_one / 2 + 1;
  PN_EACH_LANE (lane, wave->mask) {
    uint64_t divisor = pn_lane(wave, division->in[1], lane);
    if (!divisor) return pn_wave_fault(wave, lane, "division by zero");
    if (divisor == minus_one && pn_is_signed(type) &&
        pn_lane(wave, division->in[0], lane) == lowest) {
      return pn_wave_fault(wave, lane, "the division overflows");
    }
  }
  return NULL;
}

static pn_status run_arithmetic(const pn_wave_state *wave, const pn_instruction *instruction) {
  const pn_reg *in = instruction->in;
  pn_evaluate(instruction, wave->code[in[0]].type, wave->lanes, pn_lanes(wave, wave->at),
              pn_lanes(wave, in[0]), pn_lanes(wave, in[1]), pn_lanes(wave, in[2]));
  bool divides = instruction->op == PN_K_DIV || instruction->op == PN_K_REM;
  return divides && pn_is_integer(instruction->type) ? check_divisors(wave, instruction) : NULL;
}

// The active lanes in which a < b.
static uint64_t lanes_below(const pn_wave_state *wave, pn_dtype type, const void *a,
                            const void *b) {
  pn_lane32 below[PN_MOST_LANES];
  pn_evaluate(&(pn_instruction){.op = PN_K_LT}, type, wave->lanes, below, a, b, b);
  return pn_mask_of(wave, below);
}

static void drop_finished_lanes(pn_wave_state *wave, pn_reg counter) {
  const pn_instruction *loop = &wave->code[counter];
  wave->mask = lanes_below(wave, loop->type, pn_lanes(wave, counter), pn_lanes(wave, loop->in[1]));
}

static pn_status step_counter(pn_wave_state *wave, pn_reg counter) {
  const pn_instruction *loop = &wave->code[counter];
  void *now = pn_lanes(wave, counter);
  pn_lane64 next[PN_MOST_LANES];
  pn_evaluate(&(pn_instruction){.op = PN_K_ADD}, loop->type, wave->lanes, next, now,
              pn_lanes(wave, loop->in[2]), now);
  uint64_t stuck = wave->mask & ~lanes_below(wave, loop->type, now, next);
  if (stuck) return pn_wave_fault(wave, __builtin_ctzll(stuck), "the loop's counter does not rise");
  memcpy(now, next, bytes_of(wave, counter));
  drop_finished_lanes(wave, counter);
  return NULL;
}

// Each of these updates the mask and returns the scope that the wave is then in.

static pn_reg open_scope(pn_wave_state *wave, const pn_nesting *nesting) {
  const pn_instruction *opener = &wave->code[wave->at];
  pn_parked_lanes *parked = &wave->parked[nesting[wave->at].depth];
  if (opener->op == PN_I_ELSE) {
    wave->mask = parked->at_else;
    return wave->at;
  }
  parked->at_end = wave->mask;
  if (opener->op == PN_I_IF) wave->mask = pn_lanes_where(wave, opener->in[0]);
  if (opener->op == PN_I_FOR) {
    copy_lanes(wave, wave->at, opener->in[0]);
    drop_finished_lanes(wave, wave->at);
  }
  parked->at_else = parked->at_end & ~wave->mask;
  return wave->at;
}

static pn_reg close_scope(pn_wave_state *wave, const pn_nesting *nesting) {
  pn_reg opener = nesting[wave->at].owner;
  if (wave->code[opener].op != PN_I_IF && wave->mask) return wave->at = opener;
  wave->mask = wave->parked[nesting[opener].depth].at_end;
  return nesting[opener].scope;
}

static pn_reg break_out(pn_wave_state *wave, const pn_nesting *nesting) {
  const pn_nesting *here = &nesting[wave->at];
  uint64_t leaving = pn_lanes_where(wave, wave->code[wave->at].in[0]);
  for (int depth = nesting[here->scope].depth; depth > nesting[here->owner].depth; depth--) {
    wave->parked[depth].at_end &= ~leaving;
  }
  wave->mask &= ~leaving;
  return here->scope;
}

static pn_status run_control(pn_wave_state *wave, int op) {
  const pn_nesting *nesting = wave->block->interpreter->nesting;
  pn_reg owner = nesting[wave->at].owner;
  if (wave->code[owner].op == PN_I_FOR) PN_TRY(step_counter(wave, owner));
  pn_reg scope = op == PN_I_END        ? close_scope(wave, nesting)
                 : op == PN_I_BREAK_IF ? break_out(wave, nesting)
                                       : open_scope(wave, nesting);
  if (!wave->mask) wave->at = nesting[scope].closer - 1;
  return NULL;
}

static pn_status run_other(pn_wave_state *wave, const pn_instruction *instruction) {
  const pn_block_state *block = wave->block;
  switch (instruction->op) {
  case PN_I_PARAMETER: count_from(wave, block->words[instruction->value], 0); break;
  case PN_I_THREAD: count_from(wave, (uint64_t)wave->first_thread, 1); break;
  case PN_I_BLOCK: count_from(wave, (uint64_t)block->index, 0); break;
  case PN_I_VARIABLE: count_from(wave, UINT64_MAX, 0); break;
  case PN_I_GET: copy_lanes(wave, wave->at, instruction->in[0]); break;
  case PN_I_SET: set_variable(wave, instruction->in[0], instruction->in[1]); break;
  case PN_I_ADDRESS: pn_run_address(wave); break;
  case PN_I_LOAD: return pn_run_load(wave);
  case PN_I_STORE: return pn_run_store(wave);
  case PN_I_ACCUMULATE: return pn_run_accumulate(wave);
  case PN_I_ATOMIC:
  case PN_I_COMPARE_AND_SWAP: return pn_run_atomic(wave);
  case PN_I_COPY_ASYNC: return pn_run_copy(wave);
  case PN_I_COMMIT_COPIES:
    PN_EACH_LANE (lane, wave->mask) block->commits[wave->first_thread + lane]++;
    break;
  case PN_I_WAIT_COPIES: pn_run_wait(wave); break;
  case PN_I_IF:
  case PN_I_ELSE:
  case PN_I_LOOP:
  case PN_I_FOR:
  case PN_I_BREAK_IF:
  case PN_I_END: return run_control(wave, instruction->op);
  default: return pn_instruction_has(instruction, PN_I_WHOLE_WAVE) ? pn_run_collective(wave) : NULL;
  }
  return NULL;
}

pn_status pn_run_wave(pn_wave_state *wave) {
  pn_reg end = (pn_reg)wave->block->interpreter->kernel->count;
  for (; wave->at < end; wave->at++) {
    const pn_instruction *instruction = &wave->code[wave->at];
    PN_TRY(pn_instruction_has(instruction, PN_I_ARITHMETIC) ? run_arithmetic(wave, instruction)
                                                            : run_other(wave, instruction));
    if (instruction->op == PN_I_BARRIER) break;
  }
  return NULL;
}
