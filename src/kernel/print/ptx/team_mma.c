#include "kernel/print/ptx/team_mma.h"

enum { DEPTH_BYTES = 32, ADDRESS_UNIT = 16 }; // Of one instruction, and of a descriptor's fields.

static bool ends_stretch(const pn_instruction *instruction) {
  return pn_instruction_has(instruction, PN_I_EFFECT) || pn_alters_flow(instruction);
}

static bool is_result(const pn_instruction *code, pn_reg product, pn_reg x) {
  return x >= product && x < product + code[product].count;
}

// The assembler keeps a copy of any sum that is moved to a variable afterwards. So a result that
// only sets one is computed there, if nothing touches the variable in between.
static void find_variables(const pn_kernel *kernel, pn_reg product, const int *uses,
                           pn_reg *touched, pn_reg *variables) {
  const pn_instruction *code = kernel->code;
  for (pn_reg x = product; x < (pn_reg)kernel->count && !ends_stretch(&code[x]); x++) {
    if (code[x].op != PN_I_GET && code[x].op != PN_I_SET) continue;
    pn_reg variable = code[x].in[0], value = code[x].in[1];
    if (is_result(code, product, value) && uses[value] == 1 && touched[variable] != product) {
      variables[value] = variable;
    }
    touched[variable] = product;
  }
}

pn_team_products pn_begin_team_products(pn_arena *arena, const pn_kernel *kernel) {
  pn_team_products products = {0};
  int *uses = NULL;
  pn_reg *touched = NULL;
  for (pn_reg product = 1; product < (pn_reg)kernel->count; product++) {
    if (kernel->code[product].op != PN_I_TEAM_MMA) continue;
    if (!uses) {
      uses = PN_NEW_ARRAY(arena, int, kernel->count);
      touched = PN_NEW_ARRAY(arena, pn_reg, kernel->count);
      products.variables = PN_NEW_ARRAY(arena, pn_reg, kernel->count);
      for (int x = 1; x < kernel->count; x++) {
        for (int i = 0; i < PN_MOST_OPERANDS; i++) uses[kernel->code[x].in[i]]++;
      }
    }
    find_variables(kernel, product, uses, touched, products.variables);
  }
  return products;
}

static void print_result(const pn_printer *printer, const pn_team_products *products, int i) {
  pn_reg x = printer->at + (pn_reg)i;
  printer->operand(printer, products->variables[x] ? products->variables[x] : x);
}

// A descriptor holds an address, the distances between squares along a line and across lines, and
// the code of their swizzle.
static void print_descriptor(const pn_printer *printer, char name, int64_t line, int64_t along) {
  const pn_instruction *product = pn_printing(printer);
  unsigned start = (unsigned)pn_square_offset(product, line, along) / ADDRESS_UNIT;
  unsigned next_along = product->in[1] ? 1 : PN_SQUARE_BYTES / ADDRESS_UNIT;
  unsigned next_across = (unsigned)pn_square_offset(product, PN_SQUARE_LINES, 0) / ADDRESS_UNIT;
  pn_print(printer->out, "  add.u32 %%x, %%%c, 0x%x; mov.b64 %%%c_at, {%%x, 0x%x};\n", name,
           next_along << 16 | start, name, 1U << 30 | next_across);
}

static void print_step(const pn_printer *printer, const pn_team_products *products, int step) {
  const pn_instruction *code = printer->kernel->code, *product = pn_printing(printer);
  bool by_lines = product->in[1];
  bool tf32 = product->variant == PN_F32;
  int depth = DEPTH_BYTES / pn_dtype_bytes(product->variant);
  if (by_lines) print_descriptor(printer, 'a', 0, step * DEPTH_BYTES);
  print_descriptor(printer, 'b', by_lines ? 0 : step * depth, by_lines ? step * DEPTH_BYTES : 0);
  pn_print(printer->out, "  wgmma.mma_async.sync.aligned.m64n%dk%d", 2 * product->count, depth);
  for (int i = 0; i < product->count; i++) {
    pn_fill(printer, i ? ", " : tf32 ? ".f32.tf32.tf32 {" : ".f32.$m.$m {");
    print_result(printer, products, i);
  }
  if (by_lines) {
    pn_print(printer->out, "}, %%a_at, %%b_at, %d, 1, 1%s;\n", step > 0, tf32 ? "" : ", 0, 0");
    return;
  }
  pn_fill(printer, "}, ");
  printer->operand(printer, pn_list_group(code, product->in[2], step));
  pn_fill(printer, ", %b_at, 1, 1, 1, 1;\n");
}

static void print_product(const pn_printer *printer, const pn_team_products *products) {
  const pn_instruction *code = printer->kernel->code, *product = pn_printing(printer);
  pn_fill(printer, "  { .reg .b32 %a, %b; .reg .b64 %a_at, %b_at;\n  bfe.u32 %b, $0, 4, 14;\n");
  if (product->in[1]) pn_fill(printer, "  bfe.u32 %a, $1, 4, 14;\n");
  for (int i = 0; product->in[3] && i < product->count; i++) {
    pn_fill(printer, "  mov.f32 ");
    print_result(printer, products, i);
    pn_fill(printer, ", ");
    printer->operand(printer, code[pn_list_group(code, product->in[3], i / 4)].in[i % 4]);
    pn_fill(printer, ";\n");
  }
  pn_fill(printer, "  wgmma.fence.sync.aligned;\n");
  int64_t steps = product->in[1] ? product->value * pn_dtype_bytes(product->variant) / DEPTH_BYTES
                                 : code[product->in[2]].count;
  for (int step = 0; step < steps; step++) print_step(printer, products, step);
  pn_fill(printer, "  wgmma.commit_group.sync.aligned; }\n");
}

static bool must_wait_for(const pn_printer *printer, pn_reg product) {
  const pn_instruction *next = pn_printing(printer);
  for (int i = 0; i < PN_MOST_OPERANDS; i++) {
    if (is_result(printer->kernel->code, product, next->in[i])) return true;
  }
  return ends_stretch(next);
}

bool pn_print_team_products(const pn_printer *printer, pn_team_products *products) {
  const pn_instruction *next = pn_printing(printer);
  if (!products->variables) return false;
  int done = products->running.count;
  while (done && !must_wait_for(printer, products->running.at[done - 1])) done--;
  if (done) {
    products->running.count -= done;
    for (int i = 0; i < products->running.count; i++)
      products->running.at[i] = products->running.at[done + i];
    pn_print(printer->out, "  wgmma.wait_group.sync.aligned %d;\n", products->running.count);
  }
  // The matrix units see shared memory by a path of their own.
  if (next->op == PN_I_BARRIER) pn_fill_line(printer, "fence.proxy.async.shared::cta;");
  if (next->op != PN_I_TEAM_MMA) return next->op == PN_I_SET && products->variables[next->in[1]];
  print_product(printer, products);
  PN_PUSH(printer->out->arena, &products->running, printer->at);
  return true;
}
