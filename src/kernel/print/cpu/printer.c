// The C printer, for a CPU. It puts independent loops into vectors itself (lanes.h), which is
// both surer and quicker than leaving that to the C compiler.
#include "kernel/print/cpu/printer.h"

#include "kernel/print/c_statements.h"

static const char *const patterns[PN_OPCODE_COUNT] = {
    [PN_K_FAST_EXP2] = "$D flush(__builtin_exp2($0));",
    [PN_K_FAST_LOG2] = "$D __builtin_log2(flush($0));",
    [PN_K_FAST_RCP] = "$D flush(1 / flush($0));",
    [PN_K_FAST_RSQRT] = "$D 1 / __builtin_sqrtf(flush($0));",
    [PN_I_BLOCK] = "$D block;",
    [PN_I_SHARED] = "_Alignas(64) char $r[$v];",
    [PN_I_PRIVATE] = "_Alignas(64) char $r[$v];",
    [PN_I_TABLE] = "char *$r = (char *)$k_tables + $p;",
    [PN_I_COMPARE_AND_SWAP] =
        "$D $1; __atomic_compare_exchange(($t *)($A), &$r, &($t){$2}, 0, 0, 0);",
};

static void print_operand(const pn_printer *printer, pn_reg x) {
  const pn_cpu_printer *p = (const pn_cpu_printer *)printer;
  if (p->form == PN_AS_SCALARS) {
    pn_print_c_operand(printer, x);
    return;
  }
  pn_print(printer->out, "v%u", x);
  if (pn_facts_of(p, x)->spread) pn_print(printer->out, "_%d", p->copy);
  if (p->form == PN_AS_ONE_LANE) pn_fill(printer, "[l]");
}

const char *pn_cpu_operand(const pn_cpu_printer *p, pn_reg x) {
  pn_text name = {.arena = p->base.out->arena};
  pn_cpu_printer aside = *p;
  aside.base.out = &name;
  print_operand(&aside.base, x);
  return name.data;
}

// A: the address. B: a buffer's start. u: the copy. V: the name of a variable's vectors.
static void print_field(const pn_printer *printer, char letter) {
  static const char *const definitions[] = {
      [PN_AS_SCALARS] = "$t $r =", [PN_AS_VECTORS] = "v$t $r =", [PN_AS_ONE_LANE] = "$r ="};
  const pn_cpu_printer *p = (const pn_cpu_printer *)printer;
  const pn_instruction *instruction = pn_printing(printer);
  switch (letter) {
  case 'A': // One sum, since a pointer must not leave its array even on the way.
    print_operand(printer, printer->kernel->code[instruction->in[0]].in[0]);
    pn_fill(printer, " + (s64)((u64)$0 + $v)");
    break;
  case 'B':
    pn_fill(printer,
            instruction->variant & PN_INDIRECT ? "*(char **)words[$v]" : "(char *)words[$v]");
    break;
  case 'D': pn_fill(printer, definitions[p->form]); break;
  case 'u': pn_print(printer->out, "%d", p->copy); break;
  case 'V': pn_print(printer->out, "v%u", instruction->in[0]); break;
  default: pn_print_c_field(printer, letter);
  }
}

static const char *atomic_pattern(const pn_instruction *atomic) {
  static const char *const updates[] = {
      [PN_ATOMIC_ADD] = "$D __atomic_fetch_add(($t *)($A), $1, 0);",
      [PN_ATOMIC_MIN] = "$D 0; UPDATE($t, $A, $r, $r < $1 ? $r : $1);",
      [PN_ATOMIC_MAX] = "$D 0; UPDATE($t, $A, $r, $r > $1 ? $r : $1);",
      [PN_ATOMIC_AND] = "$D __atomic_fetch_and(($t *)($A), $1, 0);",
      [PN_ATOMIC_OR] = "$D __atomic_fetch_or(($t *)($A), $1, 0);",
      [PN_ATOMIC_XOR] = "$D __atomic_fetch_xor(($t *)($A), $1, 0);",
      [PN_ATOMIC_EXCHANGE] = "$D __atomic_exchange_n(($t *)($A), $1, 0);",
  };
  if (!pn_is_float(atomic->type)) return updates[atomic->variant];
  return "$t $r; __atomic_load(($t *)($A), &$r, 0); UPDATE($t, $A, $r, $r + $1);";
}

static const char *access_pattern(const pn_printer *printer) {
  const pn_instruction *access = pn_printing(printer);
  pn_text line = {.arena = printer->out->arena};
  if (access->in[2]) pn_print(&line, "if ($2) ");
  for (pn_reg i = 0; i < access->count; i++) {
    if (access->op == PN_I_LOAD) {
      pn_print(&line, "%s r%u = (($m *)($A))[%u]", i ? "," : "$t", printer->at + i, i);
    } else {
      pn_reg item = printer->kernel->code[access->in[1]].in[i];
      pn_print(&line, "%s(($m *)($A))[%u] = %s", i ? ", " : "", i,
               pn_cpu_operand((const pn_cpu_printer *)printer, item));
    }
  }
  pn_print(&line, ";");
  return line.data;
}

const char *pn_scalar_statement(const pn_printer *printer) {
  const pn_instruction *instruction = pn_printing(printer);
  switch (instruction->op) {
  case PN_I_SELECT:
    return pn_is_float(instruction->type) ? pn_c_statement(printer) : "$D $0 ? $1 : $2;";
  case PN_I_ADDRESS: return instruction->in[1] ? "$D (u64)$1 * $v;" : "$D 0;";
  case PN_I_ATOMIC: return atomic_pattern(instruction);
  case PN_I_LOAD:
  case PN_I_STORE: return access_pattern(printer);
  default: return patterns[instruction->op] ? patterns[instruction->op] : pn_c_statement(printer);
  }
}

// A variable or private array with a copy in each lane, as seen from outside its loop: a set goes
// to all lanes, and a get reads the first. NULL for any other instruction.
static const char *storage_statement(const pn_cpu_printer *p) {
  const pn_instruction *instruction = pn_printing(&p->base);
  bool declares = pn_instruction_has(instruction, PN_I_GLOBAL);
  const pn_lane_facts *storage = pn_facts_of(p, declares ? p->base.at : instruction->in[0]);
  if (!storage->spread || !storage->loop) return NULL;
  int copies = pn_facts_of(p, storage->loop)->copies;
  pn_text line = {.arena = p->base.out->arena};
  switch (instruction->op) {
  case PN_I_PRIVATE: pn_print(&line, "_Alignas(64) char $r[$v * LANES * %d];", copies); break;
  case PN_I_GET: return "$D $V_0[0];";
  case PN_I_VARIABLE:
    for (int copy = 0; copy < copies; copy++) pn_print(&line, "v$t v$i_%d = {0}; ", copy);
    break;
  case PN_I_SET:
    for (int copy = 0; copy < copies; copy++) pn_print(&line, "$V_%d = ", copy);
    pn_print(&line, "SPLAT($t, %s$1);", instruction->type == PN_PRED ? "-" : "");
    break;
  default: break;
  }
  return line.data;
}

// Within a run, a cut follows from its value at the first trip.
static const char *cut_statement(const pn_cpu_printer *p) {
  return pn_format(p->base.out->arena, "$D first$i + ($t)(r%u - first) * %s;",
                   pn_facts_of(p, p->base.at)->loop, pn_stride_of(p, p->base.at));
}

static void print_vectors(pn_cpu_printer *p) {
  int op = pn_printing(&p->base)->op;
  if (op == PN_I_GROUP || op == PN_I_PART) return;
  p->form = PN_AS_VECTORS;
  for (p->copy = 0; p->copy < p->copies; p->copy++)
    (op == PN_I_LOAD || op == PN_I_STORE ? pn_print_vector_access : pn_print_vector_statement)(p);
  p->form = PN_AS_SCALARS;
  p->copy = 0;
}

void pn_print_cpu_instruction(pn_cpu_printer *p) {
  const pn_instruction *instruction = pn_printing(&p->base);
  const pn_lane_facts *facts = pn_facts_of(p, p->base.at);
  bool in_lanes = facts->loop && !pn_instruction_has(instruction, PN_I_GLOBAL);
  if (instruction->op == PN_I_ADDRESS) {
    if (pn_facts_of(p, instruction->in[1])->spread == PN_VARYING) return;
  } else if (facts->loop == p->base.at) {
    pn_print_lanes_loop(p);
    return;
  } else if (in_lanes && facts->spread == PN_VARYING) {
    print_vectors(p);
    return;
  } else if (in_lanes && pn_print_lanes_control(p)) {
    return;
  }
  const char *pattern = facts->cuts ? cut_statement(p) : storage_statement(p);
  if (!pattern) pattern = pn_scalar_statement(&p->base);
  if (pattern) pn_fill_line(&p->base, pattern);
  if (facts->widened) pn_print_widened(p);
}

// The block's function takes the words as arguments, where the compiler honours restrict.
static void print_parameters(pn_cpu_printer p, bool declaring) {
  for (p.base.at = 1; p.base.at < (pn_reg)p.base.kernel->count; p.base.at++) {
    const pn_instruction *parameter = pn_printing(&p.base);
    if (parameter->op == PN_I_BUFFER) {
      pn_fill(&p.base, !declaring                   ? ", $B"
                       : pn_is_read_only(parameter) ? ", char *restrict $r"
                                                    : ", char *$r");
    } else if (parameter->op == PN_I_PARAMETER) {
      pn_fill(&p.base, declaring                      ? ", $t $r"
                       : pn_is_float(parameter->type) ? ", real$w(words[$v])"
                       : parameter->type == PN_PRED   ? ", words[$v] & 1"
                                                      : ", words[$v]");
    }
  }
}

void pn_print_c(pn_text *out, const pn_kernel *kernel, const pn_target *target,
                const char *symbol) {
  if (kernel->wave_size > 1 || kernel->block_threads > 1) {
    pn_raise(out->arena, PN_UNIMPLEMENTED, "C is printed only for blocks of one thread");
  }
  pn_cpu_printer p = {.base = pn_printer_begin(out, kernel, symbol)};
  pn_printer *printer = &p.base;
  printer->operand = print_operand;
  printer->field = print_field;
  p.lanes = pn_find_lanes(out->arena, kernel, printer->nesting, target->vector_bytes);
  if (kernel->table_bytes) {
    pn_fill(printer, "static const _Alignas(16) u32 $k_tables[] = {\n  ");
    pn_print_tables(printer);
    pn_fill(printer, "};\n");
  }
  pn_fill(printer, "static __attribute__((noinline)) void $k_blocks(s64 block, s64 end");
  print_parameters(p, true);
  pn_fill(printer, ") {\n");
  if (p.lanes.width) pn_print(out, "#undef LANES\n#define LANES %d\nVECTORS\n", p.lanes.width);
  pn_fill(printer, "for (; block < end; block++) {\n");
  for (printer->at = 1; printer->at < (pn_reg)kernel->count; printer->at++)
    pn_print_cpu_instruction(&p);
  printer->at = 0;
  pn_fill(printer, "}}\nvoid $k(const u64 *words, s64 block, s64 end) {\n  $k_blocks(block, end");
  print_parameters(p, false);
  pn_fill(printer, ");\n}\n");
}
