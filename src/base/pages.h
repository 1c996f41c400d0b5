// Hints that make the first write to fresh host memory cheaper. The system may ignore them.
#pragma once

#include <stdint.h>

// Leaves a small range alone: clearing a huge page takes longer than a small program runs.
void pn_prefer_huge_pages(void *start, int64_t size);

void pn_populate_pages(void *start, int64_t size); // One system call instead of a fault a page.
