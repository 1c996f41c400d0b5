// A group: a matrix of scores, and everything that is computed on it. With a softmax it is
// attention. Without one it is a single pass in which every op rounds as it was written.
//
//   find.c     follows the scores through the graph, and states each use as a function of scalars
//   algebra.c  what can be proven about those functions
//   passes.c   which uses share a pass, and whether that pays, by the times of tiling.c
//   build.c    one pass as a node, results.c what follows it, and rewrite.c the graph around them
#pragma once

#include "plan/attention.h"
#include "plan/attention/axes.h"
#include "plan/planner.h"

enum { PN_MOST_SINKS = 32, PN_MOST_INPUTS = 48 };

typedef struct pn_sink pn_sink;
typedef struct pn_pass pn_pass;

// A parameter of the scalar graph: the exponential, a product or a side.
typedef struct {
  pn_value *parameter;
  pn_on_axes factors[2]; // Of a product, by axis.
  int64_t width;         // Of its factors; 0 for any other input.
  pn_dtype dtype;        // In which it multiplies.
  pn_on_axes side;
  bool reciprocal;
  const pn_sink *statistic; // The side is its result, before any rounding.
  uint64_t after;           // The sinks that it depends on.
} pn_input;

// The sum over keys of a weight that contains a product, from a mix that has the other terms:
// sum_k w[q,k] (a[q,:] . v[k,:]) = a[q,:] . (sum_k w[q,k] v[k,:]).
typedef struct {
  const pn_sink *mix;
  pn_on_axes factor;
  double coefficient;
  PN_LIST(const pn_input *) row_factors;
  bool undoes_scaling;
} pn_shortcut;

// A reduction or a product that consumes the domain.
struct pn_sink {
  enum { PN_SINK_MAX, PN_SINK_FOLD, PN_SINK_SUM, PN_SINK_MIX } kind;
  const pn_node *node;
  pn_value *weight;      // In the scalar graph.
  const void *init;      // Of a fold.
  int along;             // The axis that it sums.
  uint64_t also_along;   // Batch axes that it sums too.
  pn_on_axes matrix;     // Of a mix.
  uint64_t matrix_after; // The sinks that the matrix depends on.
  pn_dtype dtype;        // In which a mix multiplies.
  pn_on_axes product;    // The node's own result,
  pn_on_axes result;     // and that after the transposes and the rounding that follow a mix.
  uint64_t after;        // The sinks that it depends on.
  pn_scaling scaling;
  bool drops_nan; // A choice of zero stands between the exponential and the weight.
  pn_pass *pass;
  const pn_shortcut *shortcut;
  pn_value *unrounded; // Its result in the new graph.
  // If it drops NaN and its pass is split: each split's sum of the weights, had all of the
  // exponentials been NaN. That is zero where the choices clear every weight, and NaN elsewhere.
  pn_value *if_empty;
};

// What the model needs to know about a pass.
typedef struct {
  int64_t batch, rows, columns;
  int64_t result_words; // For each row.
  struct pn_panel_shape {
    int64_t width, element_bytes;
    bool fetched; // Otherwise a column factor is the same matrix.
  } products[PN_MOST_PRODUCTS], mixes[PN_MOST_MIXES];
  int product_count, mix_count, fold_count, row_sides, column_sides;
  double instructions; // At each point.
  bool finds_max, has_mask, skips, may_split;
} pn_pass_problem;

// The sinks that one node computes.
struct pn_pass {
  pn_sink *sinks[PN_MOST_SINKS];
  int count;
  uint64_t inputs; // Those that it uses.
  bool finds_max;
  pn_attention_tiling tiling;
  double seconds; // With those of joining its splits.
};

typedef struct {
  pn_planner *planner;
  int64_t sizes[PN_MOST_AXES]; // Of the domain, by axis.
  int axis_count;
  int keys;                        // Which of the first two axes.
  pn_input inputs[PN_MOST_INPUTS]; // The exponential comes first.
  int input_count;
  pn_sink sinks[PN_MOST_SINKS]; // A softmax's maximum comes first.
  int sink_count;
  const pn_graph *scalars; // Returns the score, and each sink's weight.
  pn_value *score;
  bool has_softmax;
  const pn_input *shift;      // The maximum, as the exponential uses it.
  double scale;               // The score of the scalar graph is that of the program over this.
  double fill, unscaled_fill; // A constant that the two scores can be; `fill` is NaN if none is.
  uint64_t *inputs_of;        // By the id of a scalar.

  const pn_sink *denominator; // The sum of the exponentials.
  const pn_input *mask;       // Where it is not `mask_keeps`, the score is `masked_score`.
  bool mask_keeps;
  double masked_score;
} pn_attention_group;

static inline pn_value *pn_init_of(pn_builder *builder, const pn_sink *fold) {
  pn_type type = fold->weight->type;
  return pn_constant(builder, type, (pn_bytes){fold->init, (size_t)pn_byte_size(type)});
}

static inline bool pn_is_normaliser(const pn_attention_group *group, const pn_input *input) {
  return input->reciprocal && input->statistic && input->statistic == group->denominator;
}

// find.c

typedef PN_LIST(pn_attention_group *) pn_attention_groups;
pn_attention_groups pn_find_attention_groups(pn_planner *planner, const pn_graph *graph);

// algebra.c

// These two build scalars. The first takes a positive constant factor out of the score, for the
// kernel to apply as it changes the exponential's base. The second makes p * (a + b) of
// p * a + p * b, which is how autodiff leaves a softmax's gradient; it returns NULL for other sums.
pn_value *pn_unscale_score(pn_builder *scalars, pn_attention_group *group, pn_value *score);
pn_value *pn_factor_sum(pn_builder *scalars, const pn_value *left, const pn_value *right);

// Whether a sink can be computed while the maximum is still being found. Sets its `scaling` and
// `drops_nan`.
bool pn_rescales(const pn_attention_group *group, pn_sink *sink);
const pn_shortcut *pn_find_shortcut(const pn_attention_group *group, const pn_sink *sum,
                                    const pn_sink *mix);
void pn_find_mask(pn_attention_group *group);

typedef enum { PN_IS_ZERO, PN_IS_ZERO_IF_EXPONENTIAL_IS, PN_IS_ANYTHING } pn_masked_weight;
pn_masked_weight pn_weights_where_masked(const pn_attention_group *group, const pn_pass *pass);

// passes.c

// Gives each sink a pass or a shortcut. False if the group is better left as it is.
bool pn_plan_passes(pn_attention_group *group);

// tiling.c

// Returns the pass's seconds, which are infinite if no tiling will do.
double pn_choose_attention_tiling(const pn_target *target, const pn_pass_problem *problem,
                                  pn_attention_tiling *out);

// build.c

// A graph on its way into a builder.
typedef struct {
  pn_builder *builder;
  pn_value **now; // By the id of an old value; NULL until it is built.
} pn_rebuilding;

// Builds the sink, with the others of its pass. False if something that they read is not built yet.
bool pn_build_sink(pn_rebuilding *to, const pn_attention_group *group, pn_sink *sink);

// The value of a side that is built, laid out as it is in the old graph.
pn_value *pn_side_value(const pn_rebuilding *to, const pn_input *input);

// results.c

// Gives `sinks` their values, from the results of the node that computes them.
void pn_bind_results(const pn_rebuilding *to, const pn_attention_group *group,
                     pn_sink *const *sinks, pn_values results);
void pn_build_shortcut(const pn_rebuilding *to, const pn_attention_group *group, pn_sink *sink);
