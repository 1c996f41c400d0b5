// PN_SHUFFLE(a, b, ...) picks lanes from two vectors, by constant numbers.
#pragma once

#ifdef __clang__
#define PN_SHUFFLE __builtin_shufflevector
#else
#define PN_LANE_NUMBER(a) __typeof__(__builtin_choose_expr(sizeof((a)[0]) == 4, 0, 0ll))
#define PN_SHUFFLE(a, b, ...) \
  __builtin_shuffle(a, b, (PN_LANE_NUMBER(a) __attribute__((vector_size(sizeof(a))))){__VA_ARGS__})
#endif
