// The kernel IR: what one thread does, as typed SSA with structured control flow.
//
// Registers hold PRED, S32, U32, S64, U64, F32 or F64; kernel/element.h builds every other element
// type from these. What changes from trip to trip of a loop lives in a variable. A kernel runs as a
// one-dimensional grid of one-dimensional blocks, and takes 64-bit words as its parameters.
#pragma once

#include "base/dtype.h"
#include "base/list.h"
#include "target/units.h"

typedef uint32_t pn_reg; // 0 is none.

typedef struct {
  uint32_t id;
} pn_variable;

// A global buffer, a shared or private array, or a constant table.
typedef struct {
  uint32_t id;
} pn_kernel_array;

typedef struct pn_kernel_builder pn_kernel_builder;
typedef struct pn_kernel pn_kernel;

// Integers wrap. Floats are IEEE, rounded to nearest, with subnormals, and never contracted.
typedef enum {
  PN_K_NEG,
  PN_K_ABS,
  PN_K_NOT,
  PN_K_POPCNT,
  PN_K_CLZ,
  PN_K_SQRT,
  PN_K_FLOOR,
  PN_K_CEIL,
  PN_K_TRUNC,
  PN_K_RINT,
  PN_K_ADD,
  PN_K_SUB,
  PN_K_MUL,
  PN_K_MULHI,
  PN_K_DIV, // Integer division truncates. Its divisor is not 0, and it does not overflow.
  PN_K_REM, // Integers only.
  PN_K_MIN, // For floats NaN wins, and -0 is less than +0.
  PN_K_MAX,
  PN_K_AND,
  PN_K_OR,
  PN_K_XOR,
  PN_K_SHL, // The count is any integer register, below the width.
  PN_K_SHR, // Arithmetic for signed types.
  PN_K_EQ,
  PN_K_NE, // The only comparison that is true of NaN.
  PN_K_LT,
  PN_K_LE,
  PN_K_GT,
  PN_K_GE,
  // A GPU's quick f32 approximations, good to 2 ULP or 2^-22, with subnormals flushed to zero.
  PN_K_FAST_EXP2,
  PN_K_FAST_LOG2,
  PN_K_FAST_RCP,
  PN_K_FAST_RSQRT,
} pn_kernel_op;

typedef enum {
  PN_ATOMIC_ADD, // Integers, F32 and F64.
  PN_ATOMIC_MIN, // The rest take integers.
  PN_ATOMIC_MAX,
  PN_ATOMIC_AND,
  PN_ATOMIC_OR,
  PN_ATOMIC_XOR,
  PN_ATOMIC_EXCHANGE,
} pn_atomic_op;

typedef enum {
  PN_SHUFFLE_XOR,
  PN_SHUFFLE_UP,   // Lanes with no source keep their own value.
  PN_SHUFFLE_DOWN, // Likewise.
  PN_SHUFFLE_FROM,
} pn_shuffle_kind;

typedef enum {
  PN_READ_ONLY = 1 << 0, // Nothing writes this memory while the kernel runs.
  PN_INDIRECT = 1 << 1,  // The parameter points to a settled word that holds the buffer's address.
  PN_SETTLED = 1 << 2,   // No kernel that may still be running writes it.
  PN_STREAMED = 1 << 3,  // A hint that the caches should evict its lines first.
} pn_buffer_flags;

// A byte address: the array's start + index * scale + offset. `index` is an integer register whose
// value, taken as its type says, is multiplied in 64 bits; it may be none. The part of an S32 index
// that is a constant or a small multiple of a loop's counter may be added in 64 bits too.
typedef struct {
  pn_kernel_array array;
  pn_reg index;
  int scale;
  int64_t offset;
} pn_address;

// The builder folds constants and reuses equal pure instructions that are still in scope. It raises
// an error on operands that have the wrong type or are out of scope.
pn_kernel_builder *pn_kernel_begin(pn_arena *arena, const pn_target *target, int block_threads);
const pn_kernel *pn_kernel_finish(pn_kernel_builder *k); // Drops what is unused, but no parameter.
pn_arena *pn_k_arena(const pn_kernel_builder *k);
const pn_target *pn_k_target(const pn_kernel_builder *k);
pn_dtype pn_k_type(const pn_kernel_builder *k, pn_reg x);
bool pn_k_is_constant(const pn_kernel_builder *k, pn_reg x, uint64_t *bits); // Zero-extended.

// Limits a thread's registers so that `blocks` blocks fit on one processor.
void pn_k_resident_blocks(pn_kernel_builder *k, int blocks);

// Keeps the next kernel from starting early. Its blocks would crowd onto the first processors to
// come free, and leave the others idle.
void pn_k_fill_chip(pn_kernel_builder *k);

// Whether a register can still be used: the branch or loop that defined it has not ended.
bool pn_k_in_scope(const pn_kernel_builder *k, pn_reg x);

// Each call of the first two adds the next parameter. All five may be called at any point, and
// what they return is usable everywhere. Arrays are aligned to 16 bytes.
pn_kernel_array pn_k_buffer(pn_kernel_builder *k, unsigned flags);
pn_reg pn_k_scalar_parameter(pn_kernel_builder *k, pn_dtype type); // From the word's low bits.
pn_kernel_array pn_k_shared(pn_kernel_builder *k, int64_t bytes);
pn_kernel_array pn_k_private(pn_kernel_builder *k, int64_t bytes);
pn_kernel_array pn_k_table(pn_kernel_builder *k, pn_bytes contents);

// These too are usable everywhere.
pn_reg pn_k_bits(pn_kernel_builder *k, pn_dtype type, uint64_t bits);
pn_reg pn_k_int(pn_kernel_builder *k, pn_dtype type, int64_t value); // PRED too.
pn_reg pn_k_float(pn_kernel_builder *k, pn_dtype type, double value);
pn_reg pn_k_thread(pn_kernel_builder *k); // S32, within the block.
pn_reg pn_k_block(pn_kernel_builder *k);  // S32.

pn_reg pn_k_unary(pn_kernel_builder *k, pn_kernel_op op, pn_reg x);
pn_reg pn_k_binary(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, pn_reg b);
pn_reg pn_k_binary_int(pn_kernel_builder *k, pn_kernel_op op, pn_reg a, int64_t b); // As a's type.
pn_reg pn_k_fma(pn_kernel_builder *k, pn_reg a, pn_reg b, pn_reg c);
pn_reg pn_k_select(pn_kernel_builder *k, pn_reg condition, pn_reg yes, pn_reg no);

// PN_K_DIV or PN_K_REM by a positive constant, made cheaper by knowing that 0 <= x <= largest.
pn_reg pn_k_divide_index(pn_kernel_builder *k, pn_kernel_op op, pn_reg x, int64_t divisor,
                         int64_t largest);

// By value. Floats become integers by truncating and saturating, and NaN becomes 0.
pn_reg pn_k_convert(pn_kernel_builder *k, pn_reg x, pn_dtype type);
pn_reg pn_k_bitcast(pn_kernel_builder *k, pn_reg x, pn_dtype type);

// Two F32s rounded to `half` (F16 or BF16) in one U32, and the value of the F16 in a U32's low
// bits. Only GPUs take F16. A NaN loses its sign and payload both ways, as on NVIDIA's chips.
pn_reg pn_k_pack_halves(pn_kernel_builder *k, pn_dtype half, pn_reg low, pn_reg high);
pn_reg pn_k_unpack_f16(pn_kernel_builder *k, pn_reg bits);

// Moves `count` (1, 2 or 4) adjacent items of at most 16 bytes in all, aligned to their total.
// `type` is a register type other than PRED, or with a count of 1 also S8, U8, S16 or U16, which
// extend to and truncate from S32 and U32. A store happens only where `guard`, unless none, holds.
void pn_k_load(pn_kernel_builder *k, pn_address from, pn_dtype type, int count, pn_reg *out);
void pn_k_store(pn_kernel_builder *k, pn_address to, pn_dtype type, int count, const pn_reg *items,
                pn_reg guard);

// Relaxed, on 32 or 64 bits of a buffer or shared array. Both return the old contents. A GPU may
// flush subnormals in an F32 sum.
pn_reg pn_k_atomic(pn_kernel_builder *k, pn_atomic_op op, pn_address at, pn_reg x);
pn_reg pn_k_compare_and_swap(pn_kernel_builder *k, pn_address at, pn_reg expected, pn_reg x);

// Like pn_k_store, but adds each item, of 32 or 64 bits, atomically. Where the target allows,
// `type` may be F16 or BF16, and an item is then a U32 that holds two.
void pn_k_accumulate(pn_kernel_builder *k, pn_address to, pn_dtype type, int count,
                     const pn_reg *items, pn_reg guard);
bool pn_k_accumulates_halves(const pn_kernel_builder *k);

// Every thread of the wave, or of the block, must arrive. Barriers order memory among them.
// Unless the target has waves, every thread of the block must arrive at all four.
pn_reg pn_k_shuffle(pn_kernel_builder *k, pn_shuffle_kind kind, pn_reg x, pn_reg lane);
pn_reg pn_k_ballot(pn_kernel_builder *k, pn_reg condition); // U32, or U64 for waves of 64.
void pn_k_wave_barrier(pn_kernel_builder *k);
void pn_k_barrier(pn_kernel_builder *k);

// Matrix units, for which every thread of the wave must arrive. Adds a[16, K] b[16, K]' to a square
// of sums, in no set order. target/units.h says how a wave holds the fragments and the square.
void pn_k_multiply_fragments(pn_kernel_builder *k, pn_dtype input, const pn_reg *a, const pn_reg *b,
                             pn_reg *sums);

// NVIDIA's units multiply half a square at a time. Below, g is lane / 4 and t is lane % 4.
//
// out[16, 8] = a[16, K] b[K, 8] + c[16, 8], summed in no set order.
// Item i of `c` and `out` is the F32 at row g + 8 * (i / 2), column 2 * t + i % 2.
// - With `input` F16 or BF16, K is 16. A register is a U32 of two adjacent k, the lower in its low
//   half: a[i] has row g + 8 * (i % 2) from k = 2 * t + 8 * (i / 2), and b[i] has column g from
//   k = 2 * t + 8 * i.
// - With F32, K is 8. A register is an F32 whose low 13 bits are ignored (TF32): a[i] has row
//   g + 8 * (i % 2) at k = t + 4 * (i / 2), and b[i] has column g at k = t + 4 * i.
void pn_k_mma(pn_kernel_builder *k, pn_dtype input, const pn_reg a[4], const pn_reg b[2],
              const pn_reg c[4], pn_reg out[4]);

// Loads four 8 x 8 matrices of 16-bit items from a shared array. Lane 8 * i + r gives the address
// of row r of matrix i: 16 bytes, aligned. out[i] is a U32 of matrix i's items [g, 2 * t] and
// [g, 2 * t + 1], or if `transposed`, [2 * t, g] and [2 * t + 1, g].
void pn_k_load_matrices(pn_kernel_builder *k, pn_address row, bool transposed, pn_reg out[4]);

// Products by a team of four adjacent waves, on targets that have them. The whole team must arrive.
// Wave w of it has rows 16 * w on, in pieces of 8 columns that are laid out as for pn_k_mma.
//
// Their matrices lie in shared memory in squares of 8 lines by 8 chunks of 16 bytes, those along a
// line first. Chunk c of a square's line l is in place c ^ l. An address is that of a square, is
// aligned to one, and is the same for the whole team. A line of `width` items spans 1 to 4 squares.
enum { PN_TEAM_ROWS = 64, PN_SQUARE_LINES = 8, PN_SQUARE_BYTES = 1024 };

// out[64, columns] = a[64, width] b[columns, width]', for a multiple of 16 columns up to 256.
void pn_k_team_multiply(pn_kernel_builder *k, pn_dtype input, int width, pn_address a, pn_address b,
                        int columns, pn_reg *out);

// sums[64, width] += a[64, depth] b[depth, width], with four registers of `a` for each 16 of depth.
// It takes only F16 and BF16.
void pn_k_team_mix(pn_kernel_builder *k, pn_dtype input, int width, const pn_reg *a, pn_address b,
                   int depth, pn_reg *sums);

// Starts copying 16 aligned bytes from a buffer to a shared array. Where `guard`, unless none,
// fails, it writes zeros and reads nothing. A commit makes a group of the thread's copies since the
// last one, and a wait ends when all but its `pending` latest groups have landed. Other threads see
// the bytes after a further barrier.
void pn_k_copy_async(pn_kernel_builder *k, pn_address to, pn_address from, pn_reg guard);
void pn_k_commit_copies(pn_kernel_builder *k);
void pn_k_wait_copies(pn_kernel_builder *k, int pending);

// A variable is usable everywhere, wherever it was made. It must be set before it is read.
pn_variable pn_k_variable(pn_kernel_builder *k, pn_dtype type);
pn_variable pn_k_variable_from(pn_kernel_builder *k, pn_reg initial); // Makes one and sets it.
pn_reg pn_k_get(pn_kernel_builder *k, pn_variable variable);
void pn_k_set(pn_kernel_builder *k, pn_variable variable, pn_reg x);

typedef enum {
  // No trip needs what another writes, so a CPU may run them in the lanes of its vectors. Each lane
  // then has its own copy of the variables and private arrays that the loop writes.
  PN_INDEPENDENT_TRIPS = 1 << 0,
  PN_MERGES_LANES = 1 << 1, // Only for pn_k_merge_lanes.
  // Hints to take so many vectors of trips at a time, which hide one another's latency.
  PN_TWO_VECTORS = 1 << 2,
  PN_FOUR_VECTORS = 1 << 3,
} pn_loop_flags;

// Each of if, loop and for is closed by pn_k_end.
void pn_k_if(pn_kernel_builder *k, pn_reg condition);
void pn_k_else(pn_kernel_builder *k);
void pn_k_loop(pn_kernel_builder *k);
void pn_k_break_if(pn_kernel_builder *k, pn_reg condition); // Leaves the innermost pn_k_loop.
// Counts from `start` while below `end`, and returns the counter, which must not overflow. Loops
// are printed as they are built: unrolling is the emitter's decision.
pn_reg pn_k_for(pn_kernel_builder *k, pn_reg start, pn_reg end, pn_reg step, unsigned flags);
pn_reg pn_k_count_to(pn_kernel_builder *k, pn_reg end); // A for from 0, by ones.
void pn_k_end(pn_kernel_builder *k);

// Opens a loop that makes one value of the copies that lanes have of an accumulator. Each trip
// combines it with another lane's. Where there are no lanes, there are no trips.
void pn_k_merge_lanes(pn_kernel_builder *k);
pn_reg pn_k_get_other(pn_kernel_builder *k, pn_variable variable); // Before the trip sets it.

int pn_kernel_block_threads(const pn_kernel *kernel);
int64_t pn_kernel_shared_bytes(const pn_kernel *kernel);
int pn_kernel_instruction_count(const pn_kernel *kernel);

// Position-independent bytes, equal for equal kernels. A copy of them is a kernel.
pn_bytes pn_kernel_encode(pn_arena *arena, const pn_kernel *kernel);
