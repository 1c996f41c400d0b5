#include "codegen/fragments.h"

static const pn_square_layout *layout_of(const pn_target *target) {
  return pn_square_layout_of(pn_matrix_units_of(target));
}

void pn_gather_fragment(pn_kernel_builder *k, pn_dtype dtype, const pn_address *items,
                        pn_reg *out) {
  for (int i = 0; i < pn_fragment_words(layout_of(pn_k_target(k))); i++) {
    pn_k_load(k, *items++, dtype == PN_F32 ? PN_F32 : PN_U16, 1, &out[i]);
    if (dtype == PN_F32) continue;
    pn_reg high;
    pn_k_load(k, *items++, PN_U16, 1, &high);
    out[i] = pn_k_binary(k, PN_K_OR, out[i], pn_k_binary_int(k, PN_K_SHL, high, 16));
  }
}

typedef struct {
  pn_emitter *emitter;
  const pn_index *lane;
  pn_fragment fragment;
  int64_t row_stride, depth_stride;
  int depth; // In items.
} loader;

// Moves a place on by `scale` for each unit of a digit of the lane's number.
static const pn_index *by_lane(const loader *l, const pn_index *place, pn_lane_field digit,
                               int64_t scale) {
  pn_index_space *space = l->emitter->space;
  return pn_index_scale_add(space, pn_index_digit(space, l->lane, digit.stride, digit.size), scale,
                            place);
}

static pn_address address_of(const loader *l, const pn_index *place, int64_t further) {
  return pn_element_address(l->emitter, l->fragment.array, l->fragment.dtype,
                            pn_index_affine(l->emitter->space, place, 1, further));
}

// NVIDIA's fragments have a register for each quarter of 8 rows by half the depth. Rows vary first
// among the quarters of side 0, and the depth among those of side 1.
static void load_quarters(const loader *l, int side, pn_reg out[4]) {
  const pn_fragment *f = &l->fragment;
  int64_t lower_rows = 8 * l->row_stride, later_depths = l->depth / 2 * l->depth_stride;
  if (f->dtype == PN_F32 && !f->depth_minor) { // Only 16-bit items can be transposed.
    const pn_square_layout *layout = layout_of(l->emitter->target);
    const pn_index *own = by_lane(l, f->corner, layout->column, l->depth_stride);
    own = by_lane(l, own, layout->row, l->row_stride);
    for (int i = 0; i < 4; i++) {
      int64_t quarter = (side ? i / 2 : i % 2) * lower_rows + (side ? i % 2 : i / 2) * later_depths;
      pn_k_load(l->emitter->k, address_of(l, own, quarter), PN_F32, 1, &out[i]);
    }
    return;
  }
  // Eight adjacent lanes name the lines of one quarter.
  const pn_index *line = by_lane(l, f->corner, (pn_lane_field){side ? 16 : 8, 2}, lower_rows);
  line = by_lane(l, line, (pn_lane_field){side ? 8 : 16, 2}, later_depths);
  line = by_lane(l, line, (pn_lane_field){1, 8}, f->pitch);
  pn_k_load_matrices(l->emitter->k, address_of(l, line, 0), !f->depth_minor, out);
}

// In AMD's fragments, each thread has a part of one row.
static void load_parts(const loader *l, pn_reg *out) {
  const pn_square_layout *layout = layout_of(l->emitter->target);
  int items = l->depth / layout->column.size;
  const pn_index *own = by_lane(l, l->fragment.corner, layout->row, l->row_stride);
  own = by_lane(l, own, layout->column, items * l->depth_stride);
  if (l->fragment.depth_minor) {
    pn_k_load(l->emitter->k, address_of(l, own, 0), PN_U32, pn_fragment_words(layout), out);
    return;
  }
  pn_address from[2 * PN_MOST_FRAGMENT_WORDS] = {0};
  for (int i = 0; i < items; i++) from[i] = address_of(l, own, i * l->depth_stride);
  pn_gather_fragment(l->emitter->k, l->fragment.dtype, from, out);
}

void pn_load_fragment(pn_emitter *emitter, const pn_index *lane, int side, pn_fragment fragment,
                      pn_reg *out) {
  loader l = {emitter,
              lane,
              fragment,
              .row_stride = fragment.depth_minor ? fragment.pitch : 1,
              .depth_stride = fragment.depth_minor ? 1 : fragment.pitch,
              .depth = PN_FRAGMENT_BYTES / pn_dtype_bytes(fragment.dtype)};
  if (layout_of(emitter->target)->loads_matrices) {
    load_quarters(&l, side, out);
  } else {
    load_parts(&l, out);
  }
}

// Matrix units drop an f32's last 13 bits, so adding half of what they keep rounds to nearest.
// Added as a float, it leaves NaN and infinities what they are.
pn_reg pn_round_to_tf32(pn_kernel_builder *k, pn_reg x) {
  if (pn_units_take(pn_k_target(k), PN_F32, true)) return x;
  pn_reg power = pn_k_binary_int(k, PN_K_AND, pn_k_bitcast(k, x, PN_U32), 0xff800000);
  return pn_k_fma(k, pn_k_bitcast(k, power, PN_F32), pn_k_float(k, PN_F32, 0x1p-11), x);
}
