// Kernel IR for people to read. Registers have the numbers that the interpreter's errors use.
#include <inttypes.h>

#include "kernel/print/printer.h"

static void print_operand(const pn_printer *printer, pn_reg x) {
  const pn_instruction *definition = &printer->kernel->code[x];
  uint64_t bits = (uint64_t)definition->value;
  if (definition->op == PN_I_GROUP) {
    for (int i = 0; i < definition->count; i++) {
      pn_fill(printer, i ? " " : "");
      print_operand(printer, definition->in[i]);
    }
  } else if (definition->op == PN_I_LIST) {
    for (int i = 0; i < definition->count; i++) {
      pn_fill(printer, i ? " " : "");
      print_operand(printer, pn_list_group(printer->kernel->code, x, i));
    }
  } else if (definition->op != PN_I_CONSTANT) {
    pn_print(printer->out, "%%%u", x);
  } else if (pn_is_float(definition->type)) {
    pn_print(printer->out, "%.*g", pn_is_wide(definition->type) ? 17 : 9,
             pn_decode_float(definition->type, bits));
  } else {
    pn_print(printer->out, "%" PRId64, pn_decode_integer(definition->type, bits));
  }
}

static const char *variant_name(const pn_instruction *instruction) {
  static const char *const buffers[] = {"", " read_only", " indirect", " read_only indirect"};
  static const char *const atomics[] = {" add", " min", " max", " and", " or", " xor", " exchange"};
  static const char *const shuffles[] = {" xor", " up", " down", " from"};
  static const char *const loops[] = {"", " independent", " merging", " merging"};
  switch (instruction->op) {
  case PN_I_BUFFER: return buffers[instruction->variant & (PN_READ_ONLY | PN_INDIRECT)];
  case PN_I_ATOMIC: return atomics[instruction->variant];
  case PN_I_SHUFFLE: return shuffles[instruction->variant];
  case PN_I_GET: return instruction->variant ? " other" : "";
  case PN_I_FOR: return loops[instruction->variant & (PN_INDEPENDENT_TRIPS | PN_MERGES_LANES)];
  default: return instruction->variant ? " transposed" : "";
  }
}

// R: all results, with their type. A: all operands. V: the variant. G: the guard, if any.
static void print_field(const pn_printer *printer, char letter) {
  const pn_instruction *instruction = pn_printing(printer);
  if (letter == 'V') pn_fill(printer, variant_name(instruction));
  if (letter == 'G' && instruction->in[2]) pn_fill(printer, " if $2");
  for (int i = 0; letter == 'A' && i < PN_MOST_OPERANDS && instruction->in[i]; i++) {
    pn_fill(printer, i ? ", " : " ");
    print_operand(printer, instruction->in[i]);
  }
  if (letter == 'R') {
    pn_fill(printer, "$r");
    for (pn_reg i = 1; i < instruction->count; i++)
      pn_print(printer->out, " %%%u", printer->at + i);
    pn_fill(printer, ": $t =");
  }
}

static const char *pattern_for(const pn_instruction *instruction) {
  switch (instruction->op) {
  case PN_I_CONSTANT:
  case PN_I_GROUP:
  case PN_I_LIST:
  case PN_I_PART: return NULL;
  case PN_I_PARAMETER: return "$R $o $v";
  case PN_I_VARIABLE: return "$R $o";
  case PN_I_BUFFER: return "$r = $o $v$V";
  case PN_I_SHARED:
  case PN_I_PRIVATE:
  case PN_I_TABLE: return "$r = $o of $v bytes";
  case PN_I_ADDRESS: return instruction->in[1] ? "$r = $0 + $1 * $v" : "$r = $0";
  case PN_I_LOAD: return "$R $o $m [$0 + $v]";
  case PN_I_ACCUMULATE:
  case PN_I_STORE: return "$o $m [$0 + $v], $1$G";
  case PN_I_ATOMIC: return "$R $o$V [$0 + $v], $1";
  case PN_I_COMPARE_AND_SWAP: return "$R $o [$0 + $v], $1, $2";
  case PN_I_LOAD_MATRICES: return "$R $o$V [$0 + $v]";
  case PN_I_COPY_ASYNC: return "$o [$1 + $p], [$0 + $v]$G";
  case PN_I_TEAM_MMA:
    return instruction->in[1] ? "$R $o $m $v wide [$1], [$0]" : "$R $o $m $v wide $2, [$0], $3";
  case PN_I_WAIT_COPIES: return "$o $v";
  case PN_I_PACK_HALVES:
  case PN_I_SQUARE_MMA:
  case PN_I_MMA: return "$R $o $m$A";
  default: return pn_instruction_has(instruction, PN_I_VALUE) ? "$R $o$V$A" : "$o$A";
  }
}

void pn_print_kernel_ir(pn_text *out, const pn_kernel *kernel, const char *symbol) {
  pn_printer printer = pn_printer_begin(out, kernel, symbol);
  printer.operand = print_operand;
  printer.field = print_field;
  pn_print(out, "kernel %s: %d threads, %d parameters\n", symbol, kernel->block_threads,
           kernel->parameter_count);
  for (printer.at = 1; printer.at < (pn_reg)kernel->count; printer.at++) {
    const char *pattern = pattern_for(pn_printing(&printer));
    if (pattern) pn_fill_line(&printer, pattern);
  }
}
