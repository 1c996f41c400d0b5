#include "kernel/print/gpu_c.h"

static const char *qualifier(const pn_instruction *array) {
  switch (array->op) {
  case PN_I_SHARED: return "SHARED";
  case PN_I_PRIVATE: return "PRIVATE";
  case PN_I_TABLE: return "TABLE";
  default: return pn_is_read_only(array) ? "READ_ONLY" : "GLOBAL";
  }
}

// An address is an offset in its array. Shared and private arrays are small, so 32 bits reach all.
static const char *offset_type(const pn_instruction *array) {
  return array->op == PN_I_SHARED || array->op == PN_I_PRIVATE ? "32" : "64";
}

// The array that the instruction is, or that it reaches into.
static const pn_instruction *array_in_use(const pn_printer *printer) {
  const pn_instruction *used = pn_printing(printer);
  while (!pn_instruction_has(used, PN_I_ARRAY)) used = &printer->kernel->code[used->in[0]];
  return used;
}

// O: the width of an offset. V: the type of all that an access moves.
static void print_field(const pn_printer *printer, char letter) {
  const pn_instruction *instruction = pn_printing(printer);
  switch (letter) {
  case 'Q': pn_fill(printer, qualifier(array_in_use(printer))); break;
  case 'O': pn_fill(printer, offset_type(array_in_use(printer))); break;
  case 'V':
    pn_fill(printer, instruction->count == 4 ? "$mx4" : instruction->count == 2 ? "$mx2" : "$m");
    break;
  case 'A': // One sum, since a pointer must not leave its array even on the way.
    pn_print(printer->out, "(r%u", printer->kernel->code[instruction->in[0]].in[0]);
    pn_fill(printer, instruction->value ? " + (s$O)($0 + $v))" : " + (s$O)$0)");
    break;
  default: pn_print_c_field(printer, letter);
  }
}

const char *pn_c_items(const pn_printer *printer, pn_reg group) {
  const pn_instruction *items = &printer->kernel->code[group];
  pn_text text = {.arena = printer->out->arena};
  for (int i = 0; i < items->count; i++) {
    if (i) pn_print(&text, ", ");
    pn_print_c_operand(&(pn_printer){.out = &text, .kernel = printer->kernel}, items->in[i]);
  }
  return text.data;
}

const char *pn_c_results(const pn_printer *printer) {
  pn_text text = {.arena = printer->out->arena};
  for (pn_reg i = 0; i < pn_printing(printer)->count; i++)
    pn_print(&text, "%s r%u = v$i.s%u", i ? "," : "$t", printer->at + i, i);
  pn_print(&text, ";");
  return text.data;
}

static const char *statement(const pn_printer *printer) {
  const pn_instruction *instruction = pn_printing(printer);
  pn_arena *arena = printer->out->arena;
  switch (instruction->op) {
  case PN_I_PARAMETER:
    return instruction->type == PN_PRED     ? "$D word$v & 1;"
           : pn_is_float(instruction->type) ? "$D real$w(word$v);"
                                            : "$D word$v;";
  case PN_I_BUFFER:
    return instruction->variant & PN_INDIRECT ? "$Q char *$r = ($Q char *)*(READ_ONLY u64 *)word$v;"
                                              : "$Q char *$r = word$v;";
  case PN_I_TABLE: return "TABLE char *$r = (TABLE char *)$k_tables + $p;";
  case PN_I_ADDRESS: return instruction->in[1] ? "u$O $r = (u$O)$1 * $v;" : "u$O $r = 0;";
  case PN_I_LOAD:
    if (instruction->count == 1) return "$D *($Q $m *)$A;";
    return pn_format(arena, "$V v$i = *($Q $V *)$A; %s", pn_c_results(printer));
  case PN_I_STORE:
    return pn_format(arena,
                     instruction->count > 1 ? "%s*($Q $V *)$A = ($V){%s};" : "%s*($Q $m *)$A = %s;",
                     instruction->in[2] ? "if ($2) " : "", pn_c_items(printer, instruction->in[1]));
  default: return pn_c_statement(printer);
  }
}

static void print_parameters(pn_printer printer, const char *last) {
  const pn_kernel *kernel = printer.kernel;
  const char **types = PN_NEW_ARRAY(printer.out->arena, const char *, kernel->parameter_count);
  for (const pn_instruction *given = kernel->code; given < kernel->code + kernel->count; given++) {
    if (given->op == PN_I_BUFFER)
      types[given->value] = given->variant & PN_INDIRECT ? "READ_ONLY" : qualifier(given);
  }
  for (int i = 0; i < kernel->parameter_count; i++) {
    pn_print(printer.out, "%s\n    %s %sword%d", i ? "," : "", types[i] ? types[i] : "u64",
             types[i] ? "char *" : "", i);
  }
  if (last) pn_print(printer.out, "%s%s", kernel->parameter_count ? ", " : "", last);
}

void pn_print_gpu_c(pn_text *out, const pn_kernel *kernel, const pn_gpu_dialect *dialect,
                    const char *symbol) {
  pn_printer printer = pn_printer_begin(out, kernel, symbol);
  printer.operand = pn_print_c_operand;
  printer.field = print_field;
  if (kernel->table_bytes) {
    pn_fill(&printer, dialect->tables);
    pn_fill(&printer, " = {\n  ");
    pn_print_tables(&printer);
    pn_fill(&printer, "};\n");
  }
  dialect->print_heading(&printer);
  pn_fill(&printer, " $k(");
  print_parameters(printer, dialect->last_parameter);
  pn_fill(&printer, ") {\n");
  for (printer.at = 1; printer.at < (pn_reg)kernel->count; printer.at++) {
    const char *pattern = dialect->statement(&printer);
    if (!pattern) pattern = statement(&printer);
    if (pattern) pn_fill_line(&printer, pattern);
  }
  pn_print(out, "}\n");
}
