// Direct convolution, which stands in for cuDNN when a GPU is simulated. Plans made for the host
// use matrix products instead.
#include "base/memory.h"
#include "device/host/halves.h"
#include "device/host/libraries.h"

// Adds to the unknown what one pixel of each array contributes. Filter rows are `row` apart.
static void accumulate(const pn_convolution_problem *p, float *input, float *filter, int64_t row,
                       float *output) {
  int64_t inputs = p->inputs / p->groups, outputs = p->outputs / p->groups;
  for (int64_t o = 0; o < p->outputs; o++) {
    float *x = input + o / outputs * inputs, *w = filter + o * row, *y = output + o;
    if (p->unknown == PN_CONVOLVED_INPUT) {
      for (int64_t i = 0; i < inputs; i++) x[i] += w[i] * *y;
    } else if (p->unknown == PN_CONVOLVED_FILTER) {
      for (int64_t i = 0; i < inputs; i++) w[i] += x[i] * *y;
    } else {
      for (int64_t i = 0; i < inputs; i++) *y += x[i] * w[i];
    }
  }
}

// The input pixel under a tap of the filter at an output pixel, or -1 in the padding.
static int64_t input_pixel(const pn_convolution_problem *p, int64_t output_pixel, int64_t tap) {
  int64_t pixel = 0, stride = 1;
  for (int i = 2; i >= 0; i--) {
    const pn_convolved_axis *axis = &p->axes[i];
    int64_t taps = axis->sizes[PN_CONVOLVED_FILTER], outputs = axis->sizes[PN_CONVOLVED_OUTPUT];
    int64_t at =
        output_pixel % outputs * axis->stride + tap % taps * axis->dilation - axis->padding;
    if (at < 0 || at >= axis->sizes[PN_CONVOLVED_INPUT]) return -1;
    pixel += at * stride;
    stride *= axis->sizes[PN_CONVOLVED_INPUT];
    output_pixel /= outputs;
    tap /= taps;
  }
  return pixel + output_pixel * stride;
}

pn_status pn_host_convolve(const pn_routine *routine, const pn_routine_call *call) {
  const pn_convolution_problem *p = &routine->convolution;
  int64_t counts[3];
  for (int array = 0; array < 3; array++) {
    int64_t sizes[5];
    pn_convolved_sizes(p, array, sizes);
    counts[array] = sizes[0] * sizes[1] * sizes[2] * sizes[3] * sizes[4];
  }
  float *input = pn_calloc((size_t)(counts[0] + counts[1] + counts[2]), sizeof *input);
  if (!input) return pn_out_of_memory();
  float *filter = input + counts[0], *output = filter + counts[1];
  float *const arrays[] = {input, filter, output};
  pn_dtype dtype = (pn_dtype)routine->dtype;
  for (int array = 0; array < 3; array++) {
    if (array == p->unknown) continue;
    pn_pointer operand = call->operands[pn_convolved_position(p, array)];
    pn_widen(arrays[array], (void *)operand, dtype, counts[array]);
  }
  int64_t row = counts[PN_CONVOLVED_FILTER] / p->outputs, inputs = p->inputs / p->groups;
  for (int64_t pixel = 0; pixel < counts[PN_CONVOLVED_OUTPUT] / p->outputs; pixel++) {
    for (int64_t tap = 0; tap < row / inputs; tap++) {
      int64_t under = input_pixel(p, pixel, tap);
      if (under < 0) continue;
      accumulate(p, input + under * p->inputs, filter + tap * inputs, row,
                 output + pixel * p->outputs);
    }
  }
  pn_narrow((void *)call->results[0], arrays[p->unknown], dtype, counts[p->unknown]);
  pn_free(input);
  return NULL;
}
