// The mesh axes of a program, cut into prime digits.
//
// A device's place is a number in mixed radix. Every axis and sub-axis is a run of its digits, so
// meshes of different shapes share digits, sets of axes are bit masks, and nothing here grows with
// the number of devices. Meshes that order the devices differently, or whose axes straddle each
// other's (2x3 and 3x2), form different *grids*. An array is only ever split within one grid.
#pragma once

#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "ir/annotations.h"
#include "ir/builder.h"

enum { PN_MOST_DIGITS = 64, PN_MOST_GRID_DIGITS = 16 };

typedef uint64_t pn_digit_set;

// Digits, major first. A device's values for them, read as one number, say which part it has.
// Unused entries are zero.
typedef struct {
  uint8_t count, at[PN_MOST_GRID_DIGITS];
} pn_split;

typedef struct {
  int64_t size, stride;
  pn_ints order;     // Of its grid.
  pn_digit_set grid; // All of that grid's.
} pn_digit;

// Digit 0 is of the grid whose places are the devices' indices.
typedef struct {
  pn_arena *arena;
  PN_LIST(pn_digit) digits;
  pn_map grids; // From the address of a mesh.
} pn_numbering;

const pn_numbering *pn_number_devices(pn_arena *arena, const pn_module *module);

// Within a manual region, where devices along those digits hold unrelated arrays, no grid has them.
const pn_numbering *pn_numbering_without(const pn_numbering *numbering, pn_digit_set manual);

pn_split pn_split_along(const pn_numbering *numbering, const pn_mesh *mesh, pn_mesh_axes axes);
pn_split pn_split_of_set(pn_digit_set set);
pn_split pn_split_part(pn_split split, int start, int count);
pn_split pn_splits_joined(pn_split major, pn_split minor);
pn_digit_set pn_digits_in(pn_split split);
int64_t pn_part_count(const pn_numbering *numbering, pn_split split);

// Its longest prefix without any of `barred`.
pn_split pn_split_avoiding(pn_split split, pn_digit_set barred);

// Its longest prefix whose number of parts divides `size`.
pn_split pn_split_dividing(const pn_numbering *numbering, pn_split split, int64_t size);

static inline bool pn_splits_equal(pn_split a, pn_split b) { return !memcmp(&a, &b, sizeof a); }

static inline bool pn_is_prefix(pn_split prefix, pn_split whole) {
  return prefix.count <= whole.count && !memcmp(prefix.at, whole.at, prefix.count);
}

// The grid that the digits of a set are in; that of digit 0 for none.
pn_digit_set pn_grid_of(const pn_numbering *numbering, pn_digit_set set);

// What cannot join a set: its own digits, and those of other grids.
pn_digit_set pn_clashing(const pn_numbering *numbering, pn_digit_set set);

// The groups in which a device's rank is its part.
pn_device_groups pn_groups_of(const pn_numbering *numbering, pn_split split);

// The scalar `first + step * part`, in s32 if that holds it with room to spare, and else in s64.
pn_value *pn_part_start(pn_builder *builder, const pn_numbering *numbering, pn_split split,
                        int64_t step, int64_t first);
