// The PTX printer. Register n is %pn, %rn or %dn by its width, and %q, %h, %x and %y are scratch.
//
// Float arithmetic states its rounding, which forbids the assembler to contract it.
#include "kernel/print/printer.h"

#include <inttypes.h>

#include "kernel/print/ptx/detours.h"
#include "kernel/print/ptx/head_start.h"
#include "kernel/print/ptx/team_mma.h"

enum { AMPERE = 80, HOPPER = 90 };

typedef struct {
  pn_printer printer;
  int capability;
  bool *used; // By register. An atomic whose result is not can be a reduction.
  pn_team_products team_products;
} ptx_printer;

static const pn_instruction *array_in_use(const pn_printer *printer) {
  return pn_array_of(printer->kernel->code, pn_printing(printer)->in[0]);
}

static char register_class(const pn_instruction *code, const pn_instruction *definition) {
  if (definition->op == PN_I_ADDRESS) definition = &code[definition->in[0]];
  if (pn_instruction_has(definition, PN_I_ARRAY)) return definition->op == PN_I_SHARED ? 'r' : 'd';
  return definition->type == PN_PRED ? 'p' : pn_is_wide(definition->type) ? 'd' : 'r';
}

static void print_operand(const pn_printer *printer, pn_reg x);

// The items of a group, or with none, the current instruction's results.
static void print_vector(const pn_printer *printer, const pn_reg *items, int count) {
  for (int i = 0; i < count; i++) {
    pn_fill(printer, i ? ", " : count > 1 ? "{" : "");
    print_operand(printer, items ? items[i] : printer->at + (pn_reg)i);
  }
  if (count > 1) pn_fill(printer, "}");
}

// Matrix products and sums of paired halves.
static bool takes_only_registers(const pn_instruction *instruction) {
  return instruction->op == PN_I_MMA || instruction->op == PN_I_TEAM_MMA ||
         (instruction->op == PN_I_ACCUMULATE && instruction->type == PN_U32);
}

// Puts the constants among an instruction's operands in their registers.
static void load_constants(const pn_printer *printer, const pn_instruction *user) {
  for (int i = 0; i < PN_MOST_OPERANDS; i++) {
    if (!user->in[i]) continue;
    const pn_instruction *operand = &printer->kernel->code[user->in[i]];
    if (operand->op == PN_I_GROUP || operand->op == PN_I_LIST) load_constants(printer, operand);
    if (operand->op == PN_I_CONSTANT && operand->type != PN_PRED)
      pn_print(printer->out, "  mov.b32 %%r%u, 0x%x;\n", user->in[i], (unsigned)operand->value);
  }
}

static void print_operand(const pn_printer *printer, pn_reg x) {
  const pn_instruction *code = printer->kernel->code, *definition = &code[x];
  uint64_t bits = (uint64_t)definition->value;
  if (definition->op == PN_I_GROUP) {
    print_vector(printer, definition->in, definition->count);
  } else if (definition->op != PN_I_CONSTANT || definition->type == PN_PRED ||
             takes_only_registers(pn_printing(printer))) {
    pn_print(printer->out, "%%%c%u", register_class(code, definition), x);
  } else if (pn_is_float(definition->type)) {
    pn_print(printer->out, definition->type == PN_F32 ? "0f%08" PRIX64 : "0d%016" PRIX64, bits);
  } else {
    pn_print(printer->out, bits < 1024 ? "%" PRIu64 : "0x%" PRIx64, bits);
  }
}

// An offset that does not fit in the instruction has been added into %y.
static bool is_far(const pn_printer *printer) {
  int64_t offset = pn_printing(printer)->value;
  return offset != (int32_t)offset && array_in_use(printer)->op != PN_I_SHARED;
}

static const char *space_name(const pn_instruction *array) {
  return array->op == PN_I_SHARED ? "shared" : array->op == PN_I_PRIVATE ? "local" : "global";
}

static bool is_streamed(const pn_instruction *array) {
  return array->op == PN_I_BUFFER && array->variant & PN_STREAMED;
}

// R: all results. A: the address. S: its state space. H: its cache hint. V: the vector suffix. U:
// the atomic update.
static void print_field(const pn_printer *printer, char letter) {
  static const char *const updates[] = {"add.$t", "min.$t",  "max.$t",  "and.b$w",
                                        "or.b$w", "xor.b$w", "exch.b$w"};
  const pn_instruction *instruction = pn_printing(printer);
  switch (letter) {
  case 'R': print_vector(printer, NULL, instruction->count); break;
  case 'A':
    pn_fill(printer, is_far(printer) ? "[%y]" : "[$0");
    if (!is_far(printer)) pn_print(printer->out, "+%d]", (int32_t)instruction->value);
    break;
  case 'S': pn_fill(printer, space_name(array_in_use(printer))); break;
  case 'H': pn_fill(printer, is_streamed(array_in_use(printer)) ? ".cs" : ""); break;
  case 'V':
    pn_fill(printer, instruction->count == 4 ? ".v4" : instruction->count == 2 ? ".v2" : "");
    break;
  default: {
    bool unsigned_only = instruction->variant == PN_ATOMIC_ADD && instruction->type == PN_S64;
    pn_fill(printer, unsigned_only ? "add.u64" : updates[instruction->variant]);
  }
  }
}

// By opcode: for floats, and for everything else. A single pattern serves both.
static const char *const patterns[PN_OPCODE_COUNT][2] = {
    [PN_K_NEG] = {"neg.$t $r, $0;"},
    [PN_K_ABS] = {"abs.$t $r, $0;"},
    [PN_K_SQRT] = {"sqrt.rn.$t $r, $0;"},
    [PN_K_FLOOR] = {"cvt.rmi.$t.$t $r, $0;"},
    [PN_K_CEIL] = {"cvt.rpi.$t.$t $r, $0;"},
    [PN_K_TRUNC] = {"cvt.rzi.$t.$t $r, $0;"},
    [PN_K_RINT] = {"cvt.rni.$t.$t $r, $0;"},
    [PN_K_ADD] = {"add.rn.$t $r, $0, $1;", "add.$t $r, $0, $1;"},
    [PN_K_SUB] = {"sub.rn.$t $r, $0, $1;", "sub.$t $r, $0, $1;"},
    [PN_K_MUL] = {"mul.rn.$t $r, $0, $1;", "mul.lo.$t $r, $0, $1;"},
    [PN_K_MULHI] = {"mul.hi.$t $r, $0, $1;"},
    [PN_K_DIV] = {"div.rn.$t $r, $0, $1;", "div.$t $r, $0, $1;"},
    [PN_K_REM] = {"rem.$t $r, $0, $1;"},
    [PN_K_MIN] = {"min.NaN.$t $r, $0, $1;", "min.$t $r, $0, $1;"},
    [PN_K_MAX] = {"max.NaN.$t $r, $0, $1;", "max.$t $r, $0, $1;"},
    [PN_K_AND] = {"and.b$w $r, $0, $1;"},
    [PN_K_OR] = {"or.b$w $r, $0, $1;"},
    [PN_K_XOR] = {"xor.b$w $r, $0, $1;"},
    [PN_K_SHL] = {"shl.b32 $r, $0, $1;"},
    [PN_K_SHR] = {"shr.$t $r, $0, $1;"},
    [PN_K_POPCNT] = {"popc.b32 $r, $0;"},
    [PN_K_CLZ] = {"clz.b32 $r, $0;"},
    [PN_K_EQ] = {"setp.eq.$s $r, $0, $1;"},
    [PN_K_NE] = {"setp.neu.$s $r, $0, $1;", "setp.ne.$s $r, $0, $1;"},
    [PN_K_LT] = {"setp.lt.$s $r, $0, $1;"},
    [PN_K_LE] = {"setp.le.$s $r, $0, $1;"},
    [PN_K_FAST_EXP2] = {"ex2.approx.ftz.f32 $r, $0;"},
    [PN_K_FAST_LOG2] = {"lg2.approx.ftz.f32 $r, $0;"},
    [PN_K_FAST_RCP] = {"rcp.approx.ftz.f32 $r, $0;"},
    [PN_K_FAST_RSQRT] = {"rsqrt.approx.ftz.f32 $r, $0;"},
    [PN_I_PARAMETER] = {"ld.param.$t $r, [$k_$v];"},
    [PN_I_THREAD] = {"mov.u32 $r, %tid.x;"},
    [PN_I_BLOCK] = {"mov.u32 $r, %ctaid.x;"},
    [PN_I_BUFFER] = {"ld.param.u64 $r, [$k_$v];"},
    [PN_I_SHARED] = {"mov.u32 $r, pn_shared+$p;"},
    [PN_I_PRIVATE] = {"mov.u64 $r, pn_private+$p;"},
    [PN_I_TABLE] = {"mov.u64 $r, $k_tables+$p;"},
    [PN_I_FMA] = {"fma.rn.$t $r, $0, $1, $2;"},
    [PN_I_SELECT] = {"selp.$t $r, $1, $2, $0;"},
    [PN_I_BITCAST] = {"mov.b$w $r, $0;"},
    [PN_I_PACK_HALVES] = {"cvt.rn.$mx2.f32 $r, $1, $0;"},
    [PN_I_UNPACK_F16] = {"cvt.u16.u32 %h, $0; cvt.f32.f16 $r, %h;"},
    [PN_I_COMPARE_AND_SWAP] = {"atom.$S.cas.b$w $r, $A, $1, $2;"},
    [PN_I_BALLOT] = {"vote.sync.ballot.b32 $r, $0, -1;"},
    [PN_I_WAVE_BARRIER] = {"bar.warp.sync -1;"},
    [PN_I_BARRIER] = {"bar.sync 0;"},
    [PN_I_COMMIT_COPIES] = {"cp.async.commit_group;"},
    [PN_I_WAIT_COPIES] = {"cp.async.wait_group $v;"},
    [PN_I_GET] = {"mov.$t $r, $0;"},
    [PN_I_SET] = {"mov.$t $0, $1;"},
    [PN_I_IF] = {"@!$0 bra L$c;"},
    [PN_I_ELSE] = {"bra L$c; L$i:"},
    [PN_I_LOOP] = {"L$i: .pragma \"nounroll\";"},
    [PN_I_BREAK_IF] = {"@$0 bra L$e;"},
    [PN_I_FOR] = {"mov.$t $r, $0; setp.ge.$t %q, $r, $1; @%q bra L$c; L$i: .pragma \"nounroll\";"},
};

// Each of these returns NULL where the table has the answer.

static const char *boolean_pattern(const pn_instruction *instruction) {
  switch (instruction->op) {
  case PN_I_CONSTANT: return "mov.pred $r, $v;";
  case PN_I_PARAMETER: return "ld.param.u32 %x, [$k_$v]; and.b32 %x, %x, 1; setp.ne.u32 $r, %x, 0;";
  case PN_K_AND:
  case PN_K_OR:
  case PN_K_XOR: return "$o.pred $r, $0, $1;";
  default: return NULL;
  }
}

// Counts are 32 bits wide whatever they count.
static const char *wide_pattern(const pn_instruction *instruction) {
  switch (instruction->op) {
  case PN_K_POPCNT: return "popc.b64 %x, $0; cvt.u64.u32 $r, %x;";
  case PN_K_CLZ: return "clz.b64 %x, $0; cvt.u64.u32 $r, %x;";
  case PN_K_SHL: return "cvt.u32.u64 %x, $1; shl.b64 $r, $0, %x;";
  case PN_K_SHR: return "cvt.u32.u64 %x, $1; shr.$t $r, $0, %x;";
  default: return NULL;
  }
}

static const char *extremum_pattern(pn_dtype type, int capability) {
  if (!pn_is_float(type) || (type == PN_F32 && capability >= AMPERE)) return NULL;
  return "$o.$t $r, $0, $1; setp.nan.$t %q, $0, $1; @%q add.rn.$t $r, $0, $1;";
}

static bool is_float_one(const pn_instruction *x) {
  return x->op == PN_I_CONSTANT && pn_is_float(x->type) &&
         pn_decode_float(x->type, (uint64_t)x->value) == 1;
}

static const char *conversion_pattern(pn_dtype from, pn_dtype to) {
  if (pn_is_float(to)) return from == PN_F32 ? "cvt.$t.$s $r, $0;" : "cvt.rn.$t.$s $r, $0;";
  if (!pn_is_float(from)) return "cvt.$t.$s $r, $0;";
  if (!pn_is_wide(from) && !pn_is_wide(to)) return "cvt.rzi.$t.$s $r, $0;";
  // Only between 32-bit types does the chip make zero of NaN.
  return "cvt.rzi.$t.$s $r, $0; setp.nan.$s %q, $0, $0; selp.$t $r, 0, $r, %q;";
}

static const char *address_pattern(const pn_instruction *code, const pn_instruction *address) {
  bool shared = code[address->in[0]].op == PN_I_SHARED;
  pn_dtype index = code[address->in[1]].type;
  if (!address->in[1]) return shared ? "mov.u32 $r, $0;" : "mov.u64 $r, $0;";
  if (shared)
    return pn_is_wide(index) ? "cvt.u32.u64 %x, $1; mad.lo.s32 $r, %x, $v, $0;"
                             : "mad.lo.s32 $r, $1, $v, $0;";
  if (index == PN_S32) return "mad.wide.s32 $r, $1, $v, $0;";
  if (index != PN_U32) return "mad.lo.s64 $r, $1, $v, $0;";
  return address->value >= 0 ? "mad.wide.u32 $r, $1, $v, $0;"
                             : "cvt.u64.u32 %y, $1; mad.lo.s64 $r, %y, $v, $0;";
}

static const char *access_pattern(const ptx_printer *ptx, const pn_instruction *access) {
  switch (access->op) {
  case PN_I_LOAD:
    return pn_is_read_only(array_in_use(&ptx->printer)) ? "ld.global$H.nc$V.$m $R, $A;"
                                                        : "ld.$S$H$V.$m $R, $A;";
  case PN_I_STORE: return access->in[2] ? "@$2 st.$S$H$V.$m $A, $1;" : "st.$S$H$V.$m $A, $1;";
  case PN_I_ACCUMULATE:
    if (access->type == PN_U32)
      return access->in[2] ? "@$2 red.$S.add.noftz$V.$mx2 $A, $1;"
                           : "red.$S.add.noftz$V.$mx2 $A, $1;";
    return access->in[2] ? "@$2 red.$S.add$V.$m $A, $1;" : "red.$S.add$V.$m $A, $1;";
  case PN_I_ATOMIC:
    if (ptx->used[ptx->printer.at] || access->variant == PN_ATOMIC_EXCHANGE)
      return "atom.$S.$U $r, $A, $1;";
    return "red.$S.$U $A, $1;";
  case PN_I_LOAD_MATRICES:
    return access->variant ? "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 $R, $A;"
                           : "ldmatrix.sync.aligned.m8n8.x4.shared.b16 $R, $A;";
  case PN_I_COPY_ASYNC:
    return access->in[2] ? "selp.u32 %x, 16, 0, $2; cp.async.cg.shared.global [$1+$p], $A, 16, %x;"
                         : "cp.async.cg.shared.global [$1+$p], $A, 16;";
  default: return NULL;
  }
}

// Turing's units take half of the depth at a time.
static const char *shallow_products(const pn_printer *printer) {
  const pn_instruction *code = printer->kernel->code, *mma = pn_printing(printer);
  const pn_reg *a = code[mma->in[0]].in, *b = code[mma->in[1]].in;
  const char *name = "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32";
  return pn_format(printer->out->arena,
                   "%s $R, {%%r%u, %%r%u}, {%%r%u}, $2; %s $R, {%%r%u, %%r%u}, {%%r%u}, $R;", name,
                   a[0], a[1], b[0], name, a[2], a[3], b[1]);
}

static const char *special_pattern(const ptx_printer *ptx, const pn_instruction *instruction) {
  static const char *const shuffles[] = {
      [PN_SHUFFLE_XOR] = "shfl.sync.bfly.b32 $r, $0, $1, 31, -1;",
      [PN_SHUFFLE_UP] = "shfl.sync.up.b32 $r, $0, $1, 0, -1;",
      [PN_SHUFFLE_DOWN] = "shfl.sync.down.b32 $r, $0, $1, 31, -1;",
      [PN_SHUFFLE_FROM] = "shfl.sync.idx.b32 $r, $0, $1, 31, -1;",
  };
  const pn_instruction *code = ptx->printer.kernel->code;
  pn_dtype type = instruction->type;
  if (code[instruction->in[0]].op == PN_I_ADDRESS) return access_pattern(ptx, instruction);
  const char *detour = pn_ptx_detour(code, instruction, ptx->capability);
  if (detour) return detour;
  switch (instruction->op) {
  case PN_K_MAX:
  case PN_K_MIN: return extremum_pattern(type, ptx->capability);
  case PN_K_DIV: return is_float_one(&code[instruction->in[0]]) ? "rcp.rn.$t $r, $1;" : NULL;
  case PN_I_CONVERT: return conversion_pattern(code[instruction->in[0]].type, type);
  case PN_I_PACK_HALVES:
    if (ptx->capability >= AMPERE) return NULL;
    return "{ .reg .b16 %l; cvt.rn.f16.f32 %l, $0; cvt.rn.f16.f32 %h, $1; mov.b32 $r, {%l, %h}; }";
  case PN_I_ADDRESS: return address_pattern(code, instruction);
  case PN_I_SHUFFLE: return shuffles[instruction->variant];
  case PN_I_MMA:
    if (ptx->capability < AMPERE) return shallow_products(&ptx->printer);
    return instruction->variant == PN_F32
               ? "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 $R, $0, $1, $2;"
               : "mma.sync.aligned.m16n8k16.row.col.f32.$m.$m.f32 $R, $0, $1, $2;";
  default:
    return type == PN_PRED    ? boolean_pattern(instruction)
           : pn_is_wide(type) ? wide_pattern(instruction)
                              : NULL;
  }
}

static void print_end(const pn_printer *printer) {
  pn_printer opener = *printer;
  opener.at = printer->nesting[printer->at].owner;
  if (pn_printing(&opener)->op == PN_I_LOOP) pn_fill_line(&opener, "bra L$i;");
  if (pn_printing(&opener)->op == PN_I_FOR)
    pn_fill_line(&opener, "add.$t $r, $r, $2; setp.lt.$t %q, $r, $1; @%q bra L$i;");
  pn_fill_line(printer, "L$i:");
}

// The assembler would move read-only loads above a plain wait, so it stands in a loop that never
// repeats.
static void print_wait(const ptx_printer *ptx, int number) {
  if (ptx->capability < HOPPER) return;
  pn_print(ptx->printer.out,
           "  W%d: griddepcontrol.wait;\n"
           "  mov.u32 %%x, %%nctaid.y; setp.gt.u32 %%q, %%x, 1; @%%q bra.uni W%d;\n",
           number, number);
}

static void print_instruction(ptx_printer *ptx) {
  const pn_printer *printer = &ptx->printer;
  const pn_instruction *instruction = pn_printing(printer),
                       *first = &printer->kernel->code[instruction->in[0]];
  if (takes_only_registers(instruction)) load_constants(printer, instruction);
  if (pn_print_team_products(printer, &ptx->team_products)) return;
  if (first->op == PN_I_ADDRESS && is_far(printer)) pn_fill_line(printer, "add.s64 %y, $0, $v;");
  const char *const *general = patterns[instruction->op],
                    *pattern = special_pattern(ptx, instruction);
  if (!pattern) pattern = general[general[1] && !pn_is_float(first->type)];
  if (pattern) pn_fill_line(printer, pattern);
  if (instruction->op == PN_I_BUFFER && instruction->variant & PN_INDIRECT)
    pn_fill_line(printer, "ld.global.u64 $r, [$r];");
  if (instruction->op == PN_I_END) print_end(printer);
}

static void print_heading(const pn_printer *printer) {
  const pn_kernel *kernel = printer->kernel;
  pn_text *out = printer->out;
  if (kernel->table_bytes) {
    pn_fill(printer, ".global .align 16 .b32 $k_tables[] = {\n  ");
    pn_print_tables(printer);
    pn_fill(printer, "};\n");
  }
  pn_fill(printer, ".visible .entry $k(");
  for (int i = 0; i < kernel->parameter_count; i++)
    pn_print(out, "%s\n  .param .u64 %s_%d", i ? "," : "", printer->symbol, i);
  pn_print(out, ")\n.maxntid %d\n", kernel->block_threads);
  if (kernel->resident_blocks) pn_print(out, ".minnctapersm %d\n", kernel->resident_blocks);
  pn_print(out,
           "{\n  .reg .pred %%q, %%p<%d>; .reg .b16 %%h; .reg .b32 %%x, %%r<%d>; .reg .b64 %%y, "
           "%%d<%d>;\n",
           kernel->count, kernel->count, kernel->count);
  if (kernel->private_bytes)
    pn_print(out, "  .local .align 16 .b8 pn_private[%d];\n", kernel->private_bytes);
}

void pn_print_ptx_prelude(pn_text *out, const pn_target *target) {
  int capability = target->compute_capability;
  pn_print(out,
           ".version 8.1\n.target sm_%d%s\n.address_size 64\n.extern .shared .align 1024 .b8 "
           "pn_shared[];\n",
           capability >= HOPPER   ? HOPPER
           : capability >= AMPERE ? AMPERE
                                  : capability,
           pn_has_teams(target) ? "a" : "");
}

void pn_print_ptx(pn_text *out, const pn_kernel *kernel, const pn_target *target,
                  const char *symbol) {
  ptx_printer ptx = {.printer = pn_printer_begin(out, kernel, symbol),
                     .capability = target->compute_capability,
                     .team_products = pn_begin_team_products(out->arena, kernel),
                     .used = PN_NEW_ARRAY(out->arena, bool, kernel->count)};
  ptx.printer.operand = print_operand;
  ptx.printer.field = print_field;
  for (int x = 1; x < kernel->count; x++) {
    for (int i = 0; i < PN_MOST_OPERANDS; i++) ptx.used[kernel->code[x].in[i]] = true;
  }
  print_heading(&ptx.printer);
  if (ptx.capability >= HOPPER && !kernel->fills_chip)
    pn_print(out, "  griddepcontrol.launch_dependents;\n");
  pn_instruction_order order = pn_order_for_head_start(out->arena, kernel);
  for (int i = 0; i < order.count; i++) {
    ptx.printer.at = order.at[i];
    if (order.at[i] == PN_WAIT_HERE) {
      print_wait(&ptx, i);
    } else {
      print_instruction(&ptx);
    }
  }
  pn_print(out, "  ret;\n}\n");
}
