// Arenas: memory that is freed all at once, and the way out of work that only uses one.
//
// The compiler keeps everything in arenas, so it has nothing to clean up on failure. Its code runs
// under pn_arena_try and leaves by pn_raise, as allocation does when memory runs out. Code that
// holds anything else (a lock, a file, a device resource) returns a pn_status instead.
#pragma once

#include <setjmp.h>
#include <stddef.h>

#include "base/status.h"

// Zero-initialise. One thread at a time.
typedef struct pn_arena {
  struct pn_arena_block *blocks;     // The newest first.
  struct pn_arena *parent, *scratch; // Only a scratch arena has a parent.
  char *next, *end;                  // What is left of the block in use.
  size_t reserved;                   // The bytes of all blocks.
  jmp_buf *escape;                   // Into the innermost pn_arena_try.
  pn_status raised;
} pn_arena;

void pn_arena_release(pn_arena *arena);

// For short-lived things, and emptied by each call. It raises through `arena`, and goes with it.
pn_arena *pn_arena_scratch(pn_arena *arena);

// Runs `work` and returns the error that it raised on `arena`, if any. Calls may nest.
pn_status pn_arena_try(pn_arena *arena, void (*work)(pn_arena *, void *context), void *context);
// The same, for work that keeps nothing of its arena.
pn_status pn_in_new_arena(void (*work)(pn_arena *, void *context), void *context);

_Noreturn void pn_raise(pn_arena *arena, pn_code code, const char *format, ...) PN_PRINTF(3, 4);
_Noreturn void pn_raise_status(pn_arena *arena, pn_status status);

static inline void pn_raise_if(pn_arena *arena, pn_status status) {
  if (status) pn_raise_status(arena, status);
}

// Zeroed and 16-byte aligned. Only under pn_arena_try.
__attribute__((returns_nonnull)) void *pn_arena_alloc(pn_arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *pn_arena_copy(pn_arena *arena, const void *items,
                                                     size_t count, size_t size);

#define PN_NEW(arena, type) ((type *)pn_arena_alloc(arena, 1, sizeof(type)))
#define PN_NEW_ARRAY(arena, type, count) ((type *)pn_arena_alloc(arena, count, sizeof(type)))
#define PN_COPY_ARRAY(arena, type, items, count) \
  ((type *)pn_arena_copy(arena, items, count, sizeof(type)))
