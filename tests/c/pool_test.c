// The pool never hands out overlapping blocks, and merges what is freed.
#include "device/memory/pool.h"

#include "base/numbers.h"
#include "fixtures.h"

enum { BLOCKS = 200, LIMIT = 1 << 30 };

static void check_disjoint(pn_pool_block *const *blocks, const pn_pool_block *fresh) {
  for (int i = 0; i < BLOCKS; i++) {
    const pn_pool_block *other = blocks[i];
    if (!other || other == fresh) continue;
    CHECK(other->address + (uint64_t)other->size <= fresh->address ||
          fresh->address + (uint64_t)fresh->size <= other->address);
  }
}

int main(void) {
  pn_device *device = NULL;
  CHECK_OK(pn_host_backend.open(0, &device));
  static pn_pool pool;
  CHECK_OK(pn_pool_init(&pool, device, (pn_pool_options){.limit = LIMIT}));
  pn_pool_block *blocks[BLOCKS] = {0}, *refused = NULL;
  uint64_t seed = 1;
  for (int step = 0; step < 20000; step++) {
    pn_pool_block **block = &blocks[random_below(&seed, BLOCKS)];
    pn_pool_free(&pool, *block);
    int64_t size = random_below(&seed, 1 << random_below(&seed, 25));
    CHECK_OK(pn_pool_allocate(&pool, size, block));
    CHECK(*block && (*block)->size == pn_round_up(pn_max(size, 1), PN_BUFFER_ALIGNMENT));
    CHECK((*block)->address % PN_BUFFER_ALIGNMENT == 0);
    check_disjoint(blocks, *block);
  }
  CHECK_OK(pn_pool_allocate(&pool, LIMIT, &refused));
  CHECK(!refused);
  for (int i = 0; i < BLOCKS; i++) pn_pool_free(&pool, blocks[i]);
  pn_pool_trim(&pool);
  pn_memory_stats stats = pn_pool_stats(&pool);
  CHECK(stats.in_use == 0 && stats.reserved == 0 && stats.allocations == 20000);
  CHECK(stats.peak_reserved < 2 * stats.peak_in_use);
  pn_pool_destroy(&pool);
  pn_host_backend.close(device);
}
