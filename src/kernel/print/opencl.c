// The dialect for OpenCL devices: OpenCL C 1.2, with Intel's sub-groups as waves where there are
// those. Elsewhere the builder has left no instruction of a wave.
#include "kernel/print/gpu_c.h"

// OpenCL has no options for aliasing or wrapping. So the types may alias, and signed arithmetic
// goes through unsigned.
static const char prelude[] =
    "#pragma OPENCL FP_CONTRACT OFF\n"
    "#ifdef cl_khr_int64_base_atomics\n"
    "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n"
    "#endif\n"
    "#ifdef cl_khr_int64_extended_atomics\n"
    "#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable\n"
    "#endif\n"
    "#define ALIASING(type, name) typedef type __attribute__((may_alias)) name;\n"
    "#define TYPE(type, name) ALIASING(type, name) ALIASING(type##2, name##x2) \\\n"
    "  ALIASING(type##4, name##x4)\n"
    "typedef bool pred;\n"
    "TYPE(char, s8) TYPE(short, s16) TYPE(int, s32) TYPE(long, s64)\n"
    "TYPE(uchar, u8) TYPE(ushort, u16) TYPE(uint, u32) TYPE(ulong, u64)\n"
    "#define GLOBAL __global\n"
    "#define READ_ONLY __global const\n"
    "#define SHARED __local\n"
    "#define PRIVATE __private\n"
    "#define TABLE __constant\n"
    "#define HELPER static inline __attribute__((always_inline))\n"
    "#define CHOOSE(w, c, yes, no) ((c) ? (yes) : (no))\n"
    "#define FLOATS(w, type, unsigned_type) TYPE(type, f##w) \\\n"
    "  HELPER u##w bits##w(f##w x) { return as_##unsigned_type(x); } \\\n"
    "  HELPER f##w real##w(u##w x) { return as_##type(x); } \\\n"
    "  HELPER f##w pick##w(pred c, f##w x, f##w y) { return c ? x : y; } \\\n"
    "  HELPER f##w min##w(f##w x, f##w y) { \\\n"
    "    return x == y ? real##w(bits##w(x) | bits##w(y)) : x < y || x != x ? x : y; } \\\n"
    "  HELPER f##w max##w(f##w x, f##w y) { \\\n"
    "    return x == y ? real##w(bits##w(x) & bits##w(y)) : x > y || x != x ? x : y; }\n"
    "FLOATS(32, float, uint)\n"
    "#ifdef cl_khr_fp64\n"
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "FLOATS(64, double, ulong)\n"
    "#endif\n"
    // A bound may round up when it is compared, but no float lies in between.
    "#define SATURATE(t, x, least, most) \\\n"
    "  (x != x ? 0 : x <= least ? least : x >= most ? most : (t)x)\n"
    "#define TO_s32(w, x) SATURATE(s32, x, INT_MIN, INT_MAX)\n"
    "#define TO_u32(w, x) SATURATE(u32, x, 0, UINT_MAX)\n"
    "#define TO_s64(w, x) SATURATE(s64, x, LONG_MIN, LONG_MAX)\n"
    "#define TO_u64(w, x) SATURATE(u64, x, 0, ULONG_MAX)\n"
    "HELPER f32 from_f16(u16 bits) { return vload_half(0, (const half *)&bits); }\n"
    "HELPER u32 to_f16(f32 x) {\n"
    "  u16 bits; vstore_half_rte(x, 0, (half *)&bits); return x != x ? 0x7fff : bits; }\n"
    "#define ATOMIC32(op) atomic_##op\n"
    "#define ATOMIC64(op) atom_##op\n"
    "#define ALL_MEMORY (CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)\n";

static const char *const patterns[PN_OPCODE_COUNT] = {
    [PN_K_ABS] = "$D fabs($0);",
    [PN_K_POPCNT] = "$D popcount($0);",
    [PN_K_CLZ] = "$D clz($0);",
    [PN_K_SQRT] = "$D sqrt($0);",
    [PN_K_FLOOR] = "$D floor($0);",
    [PN_K_CEIL] = "$D ceil($0);",
    [PN_K_TRUNC] = "$D trunc($0);",
    [PN_K_RINT] = "$D rint($0);",
    [PN_K_MULHI] = "$D mul_hi($0, $1);",
    // The native_ functions promise no accuracy at all.
    [PN_K_FAST_EXP2] = "$D exp2($0);",
    [PN_K_FAST_LOG2] = "$D log2($0);",
    [PN_K_FAST_RCP] = "$D 1 / $0;",
    [PN_K_FAST_RSQRT] = "$D rsqrt($0);",
    [PN_I_FMA] = "$D fma($0, $1, $2);",
    [PN_I_PACK_HALVES] = "$D to_f16($0) | to_f16($1) << 16;",
    [PN_I_UNPACK_F16] = "$D from_f16($0);",
    [PN_I_THREAD] = "$D get_local_id(0);",
    [PN_I_BLOCK] = "$D get_group_id(0);",
    [PN_I_SHARED] =
        "SHARED uint4 shared$i[($v + 15) / 16 + !$v]; SHARED char *$r = (SHARED char *)shared$i;",
    [PN_I_PRIVATE] = "uint4 private$i[($v + 15) / 16 + !$v]; char *$r = (char *)private$i;",
    [PN_I_BALLOT] = "$D sub_group_reduce_add((u32)$0 << get_sub_group_local_id());",
    [PN_I_WAVE_BARRIER] = "sub_group_barrier(ALL_MEMORY);",
    [PN_I_BARRIER] = "barrier(ALL_MEMORY);",
};

static const char *const wrapping[PN_OPCODE_COUNT] = {
    [PN_K_NEG] = "$D -(u$w)$0;",
    [PN_K_ADD] = "$D (u$w)$0 + (u$w)$1;",
    [PN_K_SUB] = "$D (u$w)$0 - (u$w)$1;",
    [PN_K_MUL] = "$D (u$w)$0 * (u$w)$1;",
};

#define SWAP_BITS(old, new) "ATOMIC$w(cmpxchg)((volatile $Q u$w *)$A, " old ", " new ")"

static const char *atomic(const pn_printer *printer) {
  static const char *const names[] = {"add", "min", "max", "and", "or", "xor", "xchg"};
  if (pn_is_float(pn_printing(printer)->type)) {
    return "$D *(volatile $Q $t *)$A; "
           "for (u$w seen; (seen = " SWAP_BITS("bits$w($r)", "bits$w($r + $1)") ") != bits$w($r);) "
           "$r = real$w(seen);";
  }
  return pn_format(printer->out->arena, "$D ATOMIC$w(%s)((volatile $Q $t *)$A, $1);",
                   names[pn_printing(printer)->variant]);
}

static const char *statement(const pn_printer *printer) {
  const pn_instruction *instruction = pn_printing(printer);
  bool is_float = pn_is_float(instruction->type);
  switch (instruction->op) {
  case PN_I_SHUFFLE: return "$D intel_sub_group_shuffle($0, $1);"; // Always PN_SHUFFLE_FROM.
  case PN_I_ATOMIC: return atomic(printer);
  case PN_I_COMPARE_AND_SWAP:
    return is_float ? "$D real$w(" SWAP_BITS("bits$w($1)", "bits$w($2)") ");"
                    : "$D " SWAP_BITS("(u$w)$1", "(u$w)$2") ";";
  default:
    if (pn_is_signed(instruction->type) && wrapping[instruction->op])
      return wrapping[instruction->op];
    return patterns[instruction->op];
  }
}

// The driver chooses the width of a kernel that has no use for waves.
static void print_heading(const pn_printer *printer) {
  const pn_kernel *kernel = printer->kernel;
  bool in_waves = false;
  for (const pn_instruction *at = kernel->code; at < kernel->code + kernel->count; at++)
    in_waves |= at->op == PN_I_SHUFFLE || at->op == PN_I_BALLOT || at->op == PN_I_WAVE_BARRIER;
  if (in_waves)
    pn_print(printer->out, "__attribute__((intel_reqd_sub_group_size(%d)))\n", kernel->wave_size);
  pn_print(printer->out, "__kernel __attribute__((reqd_work_group_size(%d, 1, 1)))\nvoid",
           kernel->block_threads);
}

static const pn_gpu_dialect opencl = {
    .tables = "TABLE u32 $k_tables[] __attribute__((aligned(16)))",
    .print_heading = print_heading,
    .statement = statement,
};

void pn_print_opencl_prelude(pn_text *out, const pn_target *target) {
  (void)target;
  pn_print(out, "%s", prelude);
}

void pn_print_opencl(pn_text *out, const pn_kernel *kernel, const pn_target *target,
                     const char *symbol) {
  if (kernel->shared_bytes > target->processor_shared_bytes) {
    pn_raise(out->arena, PN_RESOURCE_EXHAUSTED,
             "a kernel needs %d bytes of local memory, which %s lacks", kernel->shared_bytes,
             target->name);
  }
  pn_print_gpu_c(out, kernel, &opencl, symbol);
}
