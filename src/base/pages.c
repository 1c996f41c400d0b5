#include "base/pages.h"

#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGES_ABOVE = 8 << 20 };

// Covers the whole pages within the range.
static void advise(char *start, int64_t size, int advice) {
  size_t page = (size_t)getpagesize(), skipped = -(uintptr_t)start % page;
  if ((size_t)size < skipped + page) return;
  madvise(start + skipped, ((size_t)size - skipped) / page * page, advice);
}

void pn_prefer_huge_pages(void *start, int64_t size) {
  if (size > HUGE_PAGES_ABOVE) advise(start, size, MADV_HUGEPAGE);
}

void pn_populate_pages(void *start, int64_t size) {
  enum { POPULATE_WRITE = 23 }; // Linux 5.14; older headers lack the name.
  advise(start, size, POPULATE_WRITE);
}
