// Fourier transforms of lines that are spread over the registers of a block.
//
// With T threads to a line, thread t has points t, t + T, t + 2T and so on, both before and after a
// transform. A point of a real signal is two neighbouring samples. Its spectrum has one point more,
// which comes last, and is only meaningful in thread 0.
#pragma once

#include "codegen/emitter.h"
#include "kernel/math/complex.h"
#include "plan/fourier.h"

enum { PN_MOST_LINE_POINTS = 32 };

typedef struct {
  pn_emitter *emitter;
  const pn_chain *chain;
  const pn_index *line, *thread; // Within the block, and within the line.
  pn_kernel_array buffers[2];
  int buffer_count, exchanges;
} pn_line;

pn_line pn_begin_lines(pn_emitter *emitter, const pn_chain *chain);

// Which point of the line is the thread's `nth`.
const pn_index *pn_line_point(const pn_line *line, int nth);

// In place. An inverse divides by the number of samples. The whole block must arrive.
void pn_transform_line(pn_line *line, pn_fft_kind kind, pn_complex *points);
