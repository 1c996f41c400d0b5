// How a kernel is stored: a header, a flat array of instructions and the contents of its tables.
//
// Nothing in it is a pointer or padding, so its bytes are its encoding. A register is the index of
// the instruction that defines it.
#pragma once

#include "kernel/kernel.h"

// These continue pn_kernel_op. The comments give operands, then the other fields in use.
enum {
  PN_I_NONE = PN_K_FAST_RSQRT + 1, // Instruction 0, and no other.
  PN_I_CONSTANT,                   // value: the bits, zero-extended.
  PN_I_PARAMETER,                  // value: which word.
  PN_I_THREAD,
  PN_I_BLOCK,
  PN_I_VARIABLE,
  PN_I_BUFFER, // value: which word; variant: pn_buffer_flags.
  PN_I_SHARED, // For these three, value: bytes; place: offset among those of the kind.
  PN_I_PRIVATE,
  PN_I_TABLE,
  PN_I_FMA,
  PN_I_SELECT,
  PN_I_CONVERT,
  PN_I_BITCAST,
  PN_I_PACK_HALVES,      // (low, high); variant: their type.
  PN_I_UNPACK_F16,       // (bits)
  PN_I_GROUP,            // Bundles `count` registers as one operand.
  PN_I_LIST,             // (group, list of the groups before it); count: of them all.
  PN_I_PART,             // An instruction with `count` results is followed by count - 1 of these.
  PN_I_ADDRESS,          // (array, index); value: scale. Its users add their `value` to it.
  PN_I_LOAD,             // (address); variant: the type in memory.
  PN_I_STORE,            // (address, group, guard); likewise.
  PN_I_ACCUMULATE,       // As a store, of several F32s to a buffer, or of pairs of halves in U32s.
  PN_I_ATOMIC,           // (address, x); variant: pn_atomic_op.
  PN_I_COMPARE_AND_SWAP, // (address, expected, x)
  PN_I_SHUFFLE,          // (x, lane); variant: pn_shuffle_kind.
  PN_I_BALLOT,
  PN_I_WAVE_BARRIER,
  PN_I_BARRIER,
  PN_I_MMA,        // (a, b, c), all groups; variant: the input type.
  PN_I_SQUARE_MMA, // AMD's: (a, b, c, any more of c); likewise; value: the pn_matrix_units.
  // (b, a) as addresses, or (b, none, a, addends) with two lists; variant: the input type;
  // value: the width.
  PN_I_TEAM_MMA,
  PN_I_LOAD_MATRICES, // (address); variant: whether transposed.
  PN_I_COPY_ASYNC,    // (from, to, guard); place: added to `to`.
  PN_I_COMMIT_COPIES,
  PN_I_WAIT_COPIES, // value: how many groups may remain.
  PN_I_GET,         // variant: whether it is another lane's.
  PN_I_SET,
  PN_I_IF,
  PN_I_ELSE,
  PN_I_LOOP,
  PN_I_BREAK_IF,
  PN_I_FOR, // (start, end, step); variant: pn_loop_flags. Its register is the counter.
  PN_I_END,
  PN_OPCODE_COUNT
};

enum { PN_MOST_OPERANDS = 4 };
enum { PN_HALF_NAN = 0x7fff }; // What PN_I_PACK_HALVES makes of every NaN.

typedef struct {
  uint8_t op, type, variant, count; // Without a result or stored value, `type` is PRED.
  int32_t place;
  pn_reg in[PN_MOST_OPERANDS];
  int64_t value;
} pn_instruction;

typedef enum {
  PN_I_VALUE = 1 << 0,      // Defines a register.
  PN_I_PURE = 1 << 1,       // Depends on its operands alone.
  PN_I_ARITHMETIC = 1 << 2, // pn_evaluate computes it.
  PN_I_COMMUTES = 1 << 3,
  PN_I_ASSOCIATES = 1 << 4, // On integers.
  PN_I_GLOBAL = 1 << 5,     // Usable everywhere. A finished kernel has these first.
  PN_I_STATIC = 1 << 6,     // The same in every thread of every run.
  PN_I_ARRAY = 1 << 7,
  PN_I_EFFECT = 1 << 8, // Stays even if nothing uses it.
  PN_I_OPENS = 1 << 9,  // Starts a scope.
  PN_I_WHOLE_WAVE = 1 << 10,
  PN_I_PARTS = 1 << 11, // Has `count` results.
} pn_opcode_traits;

typedef struct {
  const char *name;
  // A letter for each operand, in upper case if it may be none. A register: t of the instruction's
  // type, s of the first operand's, p PRED, u U32, f F32, i any integer, n any number. Or else:
  // m an array, a an address, g a group, l a list, v a variable of the instruction's type.
  const char *operands;
  uint64_t types; // A bit for each pn_dtype that `type` may be. 0 if the builder rewrites it away.
  unsigned traits;
} pn_opcode;

extern const pn_opcode pn_opcodes[PN_OPCODE_COUNT];

static inline bool pn_instruction_has(const pn_instruction *instruction, unsigned traits) {
  return pn_opcodes[instruction->op].traits & traits;
}

enum {
  PN_KERNEL_MAGIC = 0x044b4e50, // "PNK" and the format's version.
  PN_ARRAY_ALIGNMENT = 16,
  PN_MOST_SCRATCH_BYTES = 1 << 20, // Of a kernel's shared arrays, and of its private ones.
  PN_MOST_TABLE_BYTES = 1 << 28,
};

struct pn_kernel {
  uint32_t magic;
  int16_t wave_size;
  int8_t resident_blocks, fills_chip;
  int32_t block_threads, parameter_count, count;
  int32_t shared_bytes, private_bytes, table_bytes;
  pn_instruction code[];
};

static inline const char *pn_kernel_tables(const pn_kernel *kernel) {
  return (const char *)(kernel->code + kernel->count);
}

static inline size_t pn_kernel_size(const pn_kernel *kernel) {
  return sizeof *kernel + (size_t)kernel->count * sizeof(pn_instruction) +
         (size_t)kernel->table_bytes;
}

static inline bool pn_alters_flow(const pn_instruction *instruction) {
  return pn_instruction_has(instruction, PN_I_OPENS) || instruction->op == PN_I_BREAK_IF ||
         instruction->op == PN_I_END;
}

static inline bool pn_is_read_only(const pn_instruction *array) {
  return array->op == PN_I_TABLE || (array->op == PN_I_BUFFER && array->variant & PN_READ_ONLY);
}

// The array that an address points into.
static inline const pn_instruction *pn_array_of(const pn_instruction *code, pn_reg address) {
  return &code[code[address].in[0]];
}

static inline pn_reg pn_list_group(const pn_instruction *code, pn_reg list, int number) {
  while (code[list].count > number + 1) list = code[list].in[1];
  return code[list].in[0];
}

enum { PN_SQUARE_LINE_BYTES = PN_SQUARE_BYTES / PN_SQUARE_LINES, PN_MOST_TEAM_COLUMNS = 256 };

// Where byte `along` of a line of a team product's matrix would be, if chunks kept their places.
static inline int64_t pn_square_offset(const pn_instruction *product, int64_t line, int64_t along) {
  int64_t line_bytes = product->value * pn_dtype_bytes(product->variant);
  return line / PN_SQUARE_LINES * PN_SQUARE_LINES * line_bytes +
         along / PN_SQUARE_LINE_BYTES * PN_SQUARE_BYTES +
         line % PN_SQUARE_LINES * PN_SQUARE_LINE_BYTES + along % PN_SQUARE_LINE_BYTES;
}

static inline bool pn_is_wide(pn_dtype type) { return pn_dtypes[type].bits == 64; }

// The register type that an item in memory extends to.
static inline pn_dtype pn_item_register(pn_dtype item) {
  return pn_dtypes[item].bits >= 32 ? item : pn_is_signed(item) ? PN_S32 : PN_U32;
}
