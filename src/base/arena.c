#include "base/arena.h"

#include <assert.h>
#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/pages.h"

enum { ALIGNMENT = 16 };

// Blocks grow with the arena. One that has reserved HUGE_BLOCK goes on in blocks of that size.
enum { SMALLEST_BLOCK = 8 << 10, LARGEST_BLOCK = 1 << 20, HUGE_BLOCK = 32 << 20 };

struct pn_arena_block {
  struct pn_arena_block *older;
  alignas(ALIGNMENT) char bytes[];
};

void pn_arena_release(pn_arena *arena) {
  if (arena->scratch) pn_arena_release(arena->scratch);
  while (arena->blocks) {
    struct pn_arena_block *older = arena->blocks->older;
    pn_free(arena->blocks);
    arena->blocks = older;
  }
  *arena = (pn_arena){.escape = arena->escape, .parent = arena->parent};
}

static char *add_block(pn_arena *arena, size_t size) {
  struct pn_arena_block *block = pn_calloc(1, sizeof *block + size);
  if (!block) pn_raise_status(arena, pn_out_of_memory());
  // Page faults would otherwise take a quarter of the time to compile a large program.
  pn_prefer_huge_pages(block->bytes, (int64_t)size);
  block->older = arena->blocks;
  arena->blocks = block;
  arena->reserved += size;
  return block->bytes;
}

pn_arena *pn_arena_scratch(pn_arena *arena) {
  if (!arena->scratch)
    arena->scratch = PN_COPY_ARRAY(arena, pn_arena, &(pn_arena){.parent = arena}, 1);
  // It keeps one block, so that a brief use takes no call to the heap.
  pn_arena *scratch = arena->scratch;
  if (scratch->blocks && !scratch->blocks->older && scratch->next && !scratch->scratch) {
    memset(scratch->blocks->bytes, 0, (size_t)(scratch->next - scratch->blocks->bytes));
    scratch->next = scratch->blocks->bytes;
    return scratch;
  }
  size_t size = (size_t)pn_clamp(2 * (int64_t)scratch->reserved, SMALLEST_BLOCK, LARGEST_BLOCK);
  pn_arena_release(scratch);
  scratch->next = add_block(scratch, size);
  scratch->end = scratch->next + size;
  return scratch;
}

pn_status pn_arena_try(pn_arena *arena, void (*work)(pn_arena *, void *), void *context) {
  jmp_buf escape, *outer = arena->escape;
  arena->escape = &escape;
  if (setjmp(escape) == 0) work(arena, context);
  pn_status status = arena->raised;
  arena->escape = outer;
  arena->raised = NULL;
  return status;
}

pn_status pn_in_new_arena(void (*work)(pn_arena *, void *), void *context) {
  pn_arena arena = {0};
  pn_status status = pn_arena_try(&arena, work, context);
  pn_arena_release(&arena);
  return status;
}

void pn_raise_status(pn_arena *arena, pn_status status) {
  while (!arena->escape && arena->parent) arena = arena->parent;
  assert(arena->escape && status);
  arena->raised = status;
  longjmp(*arena->escape, 1);
}

void pn_raise(pn_arena *arena, pn_code code, const char *format, ...) {
  va_list values;
  va_start(values, format);
  pn_status status = pn_vfail(code, format, values);
  va_end(values);
  pn_raise_status(arena, status);
}

void *pn_arena_alloc(pn_arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2) {
    pn_raise_status(arena, pn_out_of_memory());
  }
  bytes = (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
  if (!arena->next || bytes > (size_t)(arena->end - arena->next)) {
    size_t block_size = (size_t)pn_clamp((int64_t)arena->reserved, SMALLEST_BLOCK, LARGEST_BLOCK);
    if (arena->reserved >= HUGE_BLOCK) block_size = HUGE_BLOCK;
    if (bytes > block_size / 2) return add_block(arena, bytes);
    arena->next = add_block(arena, block_size);
    arena->end = arena->next + block_size;
  }
  arena->next += bytes;
  return arena->next - bytes;
}

void *pn_arena_copy(pn_arena *arena, const void *items, size_t count, size_t size) {
  void *copy = pn_arena_alloc(arena, count, size);
  if (count) memcpy(copy, items, count * size);
  return copy;
}
