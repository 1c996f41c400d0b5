// Facts about a group's weights, read off its scalar graph.
#include <float.h>
#include <math.h>

#include "base/numbers.h"
#include "plan/attention/group.h"

enum { MOST_FACTORS = 16 };

// A weight as a product. A choice between a value and zero is a factor too.
typedef struct {
  const pn_value *value;
  enum { TIMES, WHERE, WHERE_NOT } kind;
  bool under_choice;
} factor;

typedef struct {
  double coefficient;
  factor at[MOST_FACTORS];
  int count, steps;
} monomial;

static bool is_number(const pn_value *x, double *number) {
  const void *element = pn_splat_element(x);
  if (!element || !pn_is_float(x->type.dtype)) return false;
  *number = pn_float_at(x->type.dtype, element);
  return true;
}

static bool is_zero(const pn_value *x) {
  double number;
  return is_number(x, &number) && number == 0;
}

// A fill that would overflow stays finite, and stays below every score.
static double unscaled_fill(const pn_attention_group *group) {
  return isinf(group->fill) ? group->fill : fmax(group->fill / group->scale, -FLT_MAX);
}

static pn_value *unscale(pn_builder *scalars, pn_attention_group *group, pn_value *x) {
  double number;
  if (!x->node) return x;
  pn_value *const *in = x->node->operands.at;
  if (x->node->op == PN_OP_MULTIPLY && is_number(in[1], &number) && number > 0x1p-20 &&
      number <= 1) {
    group->scale = number;
    return in[0];
  }
  for (int arm = 1; arm <= 2 && x->node->op == PN_OP_SELECT; arm++) {
    if (!is_number(in[arm], &number) || !(number < 0)) continue;
    if (!isnan(group->fill) && number != group->fill) break;
    group->fill = number;
    pn_value *kept = unscale(scalars, group, in[3 - arm]);
    pn_value *fill = pn_full(scalars, x->type, unscaled_fill(group));
    return pn_select(scalars, in[0], arm == 1 ? fill : kept, arm == 1 ? kept : fill);
  }
  return x;
}

pn_value *pn_unscale_score(pn_builder *scalars, pn_attention_group *group, pn_value *score) {
  group->scale = 1;
  group->fill = NAN;
  pn_value *unscaled = unscale(scalars, group, score);
  group->unscaled_fill = unscaled_fill(group);
  return unscaled;
}

pn_value *pn_factor_sum(pn_builder *scalars, const pn_value *left, const pn_value *right) {
  if (!pn_defined_by(left, PN_OP_MULTIPLY) || !pn_defined_by(right, PN_OP_MULTIPLY)) return NULL;
  pn_value *const *a = left->node->operands.at, *const *b = right->node->operands.at;
  for (int i = 0; i < 4; i++) {
    if (a[i / 2] != b[i % 2]) continue;
    return pn_binary(scalars, PN_OP_MULTIPLY, a[i / 2],
                     pn_binary(scalars, PN_OP_ADD, a[!(i / 2)], b[!(i % 2)]));
  }
  return NULL;
}

static factor *find_factor(monomial *m, factor wanted) {
  PN_EACH (f, *m) {
    if (f->value == wanted.value && f->kind == wanted.kind) return f;
  }
  return NULL;
}

static bool take_factor(monomial *m, factor wanted) {
  factor *found = find_factor(m, wanted);
  if (found) *found = m->at[--m->count];
  return found;
}

// False if there are too many.
static bool gather_factors(monomial *m, const pn_value *x, bool under_choice) {
  if (++m->steps > 4 * MOST_FACTORS || m->count == MOST_FACTORS) return false;
  pn_op op = x->node ? x->node->op : PN_OP_COUNT;
  pn_value *const *in = x->node ? x->node->operands.at : NULL;
  double number;
  if (is_number(x, &number)) {
    m->coefficient *= number;
  } else if (op == PN_OP_NEGATE) {
    m->coefficient = -m->coefficient;
    return gather_factors(m, in[0], under_choice);
  } else if (op == PN_OP_MULTIPLY) {
    return gather_factors(m, in[0], under_choice) && gather_factors(m, in[1], under_choice);
  } else if (op == PN_OP_SELECT && (is_zero(in[1]) || is_zero(in[2]))) {
    factor choice = {in[0], is_zero(in[2]) ? WHERE : WHERE_NOT, false};
    if (!find_factor(m, choice)) m->at[m->count++] = choice;
    return gather_factors(m, in[is_zero(in[2]) ? 1 : 2], true);
  } else {
    m->at[m->count++] = (factor){x, TIMES, under_choice};
  }
  return true;
}

static bool factorise(const pn_value *weight, monomial *m) {
  *m = (monomial){.coefficient = 1};
  return gather_factors(m, weight, false);
}

// The input that a scalar is, apart from widening; or NULL.
static const pn_input *input_behind(const pn_attention_group *group, const pn_value *x) {
  if (pn_defined_by(x, PN_OP_CONVERT)) x = x->node->operands.at[0];
  return x->node || !pn_fits_f32(x->type.dtype) ? NULL : &group->inputs[x->position];
}

static factor *find_normaliser(const pn_attention_group *group, monomial *m) {
  PN_EACH (f, *m) {
    const pn_input *input = input_behind(group, f->value);
    if (f->kind == TIMES && input && pn_is_normaliser(group, input)) return f;
  }
  return NULL;
}

static bool is_free_of_statistics(const pn_attention_group *group, const pn_value *x) {
  for (int i = 0; i < group->input_count; i++) {
    if (pn_has_bit(group->inputs_of[x->id], i) && (!i || group->inputs[i].after)) return false;
  }
  return true;
}

// Whether the greatest term of the denominator is 1, as it is unless the exponentials are weighted
// or are masked after their maximum is taken.
static bool denominator_peaks_at_one(const pn_attention_group *group) {
  monomial m;
  if (!factorise(group->denominator->weight, &m)) return false;
  if (group->mask)
    take_factor(&m, (factor){group->mask->parameter, group->mask_keeps ? WHERE : WHERE_NOT, false});
  return m.count == 1 && m.coefficient == 1;
}

// A partial result can follow a rising maximum only if it is proportional to the exponential.
bool pn_rescales(const pn_attention_group *group, pn_sink *sink) {
  monomial m;
  if (sink->along != group->keys || sink->matrix_after || !factorise(sink->weight, &m))
    return false;
  const factor *exponential = find_factor(&m, (factor){.value = group->inputs[0].parameter});
  if (!exponential) return false;
  bool under_choice = exponential->under_choice;
  take_factor(&m, *exponential);
  pn_scaling scaling = PN_UNSCALED;
  const factor *normaliser = sink->kind == PN_SINK_MIX ? find_normaliser(group, &m) : NULL;
  if (normaliser) {
    // Until they are normalised, other weights may lie outside the range of f16.
    if (sink->dtype == PN_F16 && !denominator_peaks_at_one(group)) return false;
    scaling = normaliser->under_choice ? PN_NONZERO_OVER_FIRST_SUM : PN_OVER_FIRST_SUM;
    take_factor(&m, *normaliser);
  }
  PN_EACH (f, m) {
    if (!is_free_of_statistics(group, f->value)) return false;
  }
  sink->scaling = scaling;
  sink->drops_nan = under_choice && scaling != PN_OVER_FIRST_SUM;
  return true;
}

const pn_shortcut *pn_find_shortcut(const pn_attention_group *group, const pn_sink *sum,
                                    const pn_sink *mix) {
  pn_arena *arena = group->planner->arena;
  monomial terms, mixed;
  if (sum->along != group->keys || sum->also_along || mix->also_along ||
      !factorise(sum->weight, &terms) || !factorise(mix->weight, &mixed) ||
      !isnormal(mixed.coefficient)) {
    return NULL;
  }
  pn_shortcut shortcut = {mix, .coefficient = terms.coefficient / mixed.coefficient};
  const factor *normaliser = mix->scaling ? find_normaliser(group, &mixed) : NULL;
  PN_EACH (f, mixed) {
    if (take_factor(&terms, *f)) continue;
    if (f != normaliser) return NULL;
    shortcut.undoes_scaling = true;
  }
  PN_EACH (f, terms) {
    const pn_input *input = input_behind(group, f->value);
    if (f->kind != TIMES || !input) return NULL;
    if (input->side.value && !pn_varies_along(input->side, group->keys)) {
      PN_PUSH(arena, &shortcut.row_factors, input);
    } else if (!shortcut.factor.value &&
               input->width == pn_axis_size(mix->result.flat, PN_WIDTH_AXIS) &&
               pn_same_on_axes(input->factors[group->keys], mix->matrix)) {
      shortcut.factor = input->factors[!group->keys];
    } else {
      return NULL;
    }
  }
  return shortcut.factor.value ? PN_COPY_ARRAY(arena, pn_shortcut, &shortcut, 1) : NULL;
}

// Masks

// A scalar, where the mask does not keep the score. Zero times anything counts as zero.
typedef struct {
  enum { UNKNOWN, NUMBER, VANISHES } kind; // The last: with the exponential.
  double number;
} masked_value;

static bool is_nothing(masked_value x) { return x.kind == VANISHES || (x.kind && !x.number); }

static masked_value number_of(pn_dtype dtype, double number) {
  if (dtype == PN_PRED) return (masked_value){NUMBER, number != 0};
  if (!pn_is_float(dtype)) return (masked_value){0};
  return (masked_value){NUMBER, pn_decode_float(dtype, pn_encode_float(dtype, number))};
}

static masked_value evaluate(const pn_node *node, const masked_value *values) {
  masked_value in[3] = {0}, unknown = {0}, vanishes = {VANISHES, 0};
  for (int i = 0; i < node->operands.count; i++) in[i] = values[node->operands.at[i]->id];
  pn_dtype dtype = node->results.at[0]->type.dtype;
  bool numbers = in[0].kind == NUMBER && (node->operands.count == 1 || in[1].kind == NUMBER);
  double a = in[0].number, b = in[1].number;
  switch (node->op) {
  case PN_OP_CONSTANT: return is_number(node->results.at[0], &a) ? number_of(dtype, a) : unknown;
  case PN_OP_SELECT: return in[0].kind == NUMBER ? in[a ? 1 : 2] : unknown;
  case PN_OP_NOT: return numbers ? number_of(dtype, !a) : unknown;
  case PN_OP_CONVERT: return numbers ? number_of(dtype, a) : unknown;
  case PN_OP_NEGATE: return numbers ? number_of(dtype, -a) : in[0];
  case PN_OP_MULTIPLY:
    if (numbers) return number_of(dtype, a * b);
    if ((in[0].kind == NUMBER && !a) || (in[1].kind == NUMBER && !b)) return number_of(dtype, 0);
    return is_nothing(in[0]) || is_nothing(in[1]) ? vanishes : unknown;
  case PN_OP_ADD:
  case PN_OP_SUBTRACT:
    if (numbers) return number_of(dtype, node->op == PN_OP_ADD ? a + b : a - b);
    return is_nothing(in[0]) && is_nothing(in[1]) ? vanishes : unknown;
  default: return unknown;
  }
}

static const masked_value *where_masked(const pn_attention_group *group, const pn_input *mask,
                                        bool keeps) {
  masked_value *values =
      PN_NEW_ARRAY(group->planner->arena, masked_value, group->scalars->value_count);
  values[0].kind = VANISHES;
  values[mask->parameter->id] = number_of(PN_PRED, !keeps);
  PN_EACH (node, group->scalars->nodes) {
    values[(*node)->results.at[0]->id] = evaluate(*node, values);
  }
  return values;
}

void pn_find_mask(pn_attention_group *group) {
  for (const pn_input *input = group->inputs; input < group->inputs + group->input_count; input++) {
    if (input->parameter->type.dtype != PN_PRED || !pn_varies_along(input->side, group->keys))
      continue;
    for (int keeps = 0; keeps < 2; keeps++) {
      masked_value score = where_masked(group, input, keeps)[group->score->id];
      if (score.kind != NUMBER || !(score.number * group->scale < 2 * PN_VANISHING_EXPONENT))
        continue;
      group->mask = input;
      group->mask_keeps = keeps;
      group->masked_score = score.number;
      return;
    }
  }
}

pn_masked_weight pn_weights_where_masked(const pn_attention_group *group, const pn_pass *pass) {
  if (!group->mask) return PN_IS_ANYTHING;
  const masked_value *values = where_masked(group, group->mask, group->mask_keeps);
  pn_masked_weight worst = PN_IS_ZERO;
  for (int i = pass->finds_max; i < pass->count; i++) {
    masked_value weight = values[pass->sinks[i]->weight->id];
    if (!is_nothing(weight)) return PN_IS_ANYTHING;
    if (weight.kind == VANISHES) worst = PN_IS_ZERO_IF_EXPONENTIAL_IS;
  }
  return worst;
}
